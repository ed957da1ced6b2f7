"""`locmds plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from locmds.cli.common import FOLDER, INPUT, POSITIVE, Finite, announce_compiling, keep_apart, say
from locmds.errors import InputError

if TYPE_CHECKING:
    from locmds.simulation.scenario import Scenario
    from locmds.site.planning import Plan

_KEYS = {  # the key of the scenario that each option sets
    "walls": "region.walls",
    "range_sigma": "measurements.range.sigma",
    "tdoa_sigma": "measurements.tdoa.sigma",
    "rss_sigma": "measurements.rss.sigma_db",
    "angle_sigma": "measurements.aoa.sigma_deg",
    "wall_delay": "region.wall_delay",
    "wall_loss": "region.wall_loss_db",
    "link_radius": "links.radius",
    "tag_height": "sources.z",
}
# What a floor plan does not say. A wall of 0.1 m, in which radio travels at half its speed, adds
# 0.1 m; and it is taken to halve the power.
_RANGE_SIGMA, _WALL_DELAY, _WALL_LOSS = 0.1, 0.1, 3.0


@click.command()
@click.argument("site", type=INPUT)
@click.option(
    "--out", type=FOLDER, required=True, help="Folder for the map, its table and nodes.csv."
)
@click.option(
    "--add", type=click.IntRange(0, 32), default=0, help="Suggest places for so many more anchors."
)
@click.option("--nodes", type=INPUT, help="The anchors that are there already.")
@click.option("--walls", type=INPUT, help="A floor plan, in place of the scenario's walls.")
@click.option(
    "--mount",
    default="walls",
    metavar="walls|ceiling|FILE",
    help="Where new anchors may go. FILE lists spots as a nodes file does.  [default: walls]",
)
@click.option(
    "--anchor-height",
    type=Finite(min=0),
    multiple=True,
    help="Of new anchors; repeat it to offer several.  [default: the others']",
)
@click.option("--tag-height", type=Finite(min=0), help="Metres.  [default: 1]")
@click.option("--range-sigma", type=POSITIVE, help="Metres.")
@click.option("--tdoa-sigma", type=POSITIVE, help="Of each arrival, in metres.")
@click.option("--rss-sigma", type=POSITIVE, help="Decibels.")
@click.option("--angle-sigma", type=POSITIVE, help="Degrees.")
@click.option("--wall-delay", type=Finite(min=0), help="Metres that each wall adds to a link.")
@click.option("--wall-loss", type=Finite(min=0), help="Decibels that each wall takes from RSS.")
@click.option("--link-radius", type=POSITIVE, help="The longest link.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier plan.")
def plan(
    site: Path,
    out: Path,
    add: int,
    nodes: Path | None,
    mount: str,
    anchor_height: tuple[float, ...],
    overwrite: bool,
    **options: Any,
) -> None:
    """Map the error to expect over a site, and suggest anchors.

    SITE is a scenario, whose keys the options replace, or a floor plan: GeoJSON, WKT or DXF.
    """
    import numpy as np

    from locmds.io.floor_plans import SUFFIXES
    from locmds.io.scenarios import read_site
    from locmds.io.text import naming
    from locmds.site import planning

    listed = None if mount in ("walls", "ceiling") else Path(mount)
    keep_apart([nodes, listed], [out / "nodes.csv", out / "map.csv"])
    if not overwrite and (out / "nodes.csv").exists():
        raise InputError(f"{out / 'nodes.csv'} exists. Choose another folder, or use --overwrite.")
    if listed and not listed.exists():
        raise InputError(f"--mount is walls, ceiling or a file of spots; there is no file {listed}")
    spots = np.array(list(_places(listed).values())) if listed else None
    options["walls"] = options["walls"] and options["walls"].resolve()
    changes = {_KEYS[name]: value for name, value in options.items() if value is not None}
    anchors = _places(nodes) if nodes else {}
    if anchors:
        changes["anchors"] = {"at": anchors}
    if site.suffix.lower() in SUFFIXES and not _is_scenario(site):
        points = [*anchors.values(), *([] if spots is None else spots)]
        heights = [*anchor_height, *(z for point in points for z in point[2:])]
        scenario = read_site(_scenario_of(site, heights, options), changes, str(site))
        say(_assumptions(scenario))
    else:
        scenario = read_site(site, changes)
    announce_compiling()
    with naming(site):
        found = planning.plan(scenario, add, mount if spots is None else spots, anchor_height)
    _write(found, out)
    _summarise(found)


def _is_scenario(path: Path) -> bool:
    """YAML may be saved as .txt or written as .json, as a floor plan is."""
    from locmds.io.yaml_file import read_yaml

    try:
        data = read_yaml(path).data if path.suffix.lower() in (".json", ".txt") else None
    except InputError:
        return False
    return isinstance(data, dict) and "type" not in data


def _places(path: Path) -> dict[str, Any]:
    """The rows of a nodes file that have coordinates."""
    from locmds.io.places import read_places

    places = read_places(path)
    if places.geographic or not places.anchors:
        raise InputError(
            f"{path}: plan needs rows with all their coordinates, as x and y in metres"
        )
    return places.anchors


def _scenario_of(floor_plan: Path, heights: list[float], options: dict[str, Any]) -> dict[str, Any]:
    """It is 3-D if any anchor has a height. The tags' height is then known."""
    from locmds.site.coverage import TAG_HEIGHT

    region = {"walls": floor_plan, "wall_delay": _WALL_DELAY, "wall_loss_db": _WALL_LOSS}
    scenario: dict[str, Any] = {"region": region, "measurements": {}}
    if not any(value for name, value in options.items() if name.endswith("_sigma")):
        scenario["measurements"]["range"] = {"sigma": _RANGE_SIGMA}
    if options["angle_sigma"]:
        scenario["measurements"]["aoa"] = {"at": "anchors"}
    if heights:
        region["height"] = max(*heights, options["tag_height"] or TAG_HEIGHT)
        scenario["sources"] = {"z": TAG_HEIGHT, "known_height": True}
    elif options["tag_height"] is not None:
        raise InputError("--tag-height needs the anchors' too: --anchor-height, or a column z")
    return scenario


def _assumptions(scenario: "Scenario") -> str:
    region, measured = scenario.region, scenario.measurements
    said = [f"ranges good to {measured.range.sigma:g} m"] if measured.range else []
    if (measured.range or measured.tdoa) and region.wall_delay:
        said.append(f"walls that add {region.wall_delay[0]:g} m each")
    if measured.rss and region.wall_loss_db:
        said.append(f"walls that take {region.wall_loss_db[0]:g} dB each")
    if scenario.sources.z:
        said.append(f"tags at a known height of {scenario.sources.z[0]:g} m")
    radius = scenario.links.radius
    said.append(f"links of up to {radius:g} m" if radius else "links of any length")
    return f"Assuming {', '.join(said)}. See --help to change that."


def _write(found: "Plan", out: Path) -> None:
    from locmds.io.tables import write_table
    from locmds.io.text import staged
    from locmds.plot.plan import plot_plan
    from locmds.plot.style import save

    anchors, points = (dict(zip("xyz", a.T, strict=False)) for a in (found.anchors, found.points))
    verdicts = {"ambiguous": found.ambiguous.astype(int), "anchors": found.heard}
    figure = plot_plan(
        found.points,
        found.errors,
        found.ambiguous,
        found.ids,
        found.anchors,
        found.given,
        found.site.walls.lines,
    )
    with staged(out) as aside:
        write_table(aside / "nodes.csv", {"id": found.ids, **anchors})
        write_table(aside / "map.csv", points | found.errors | verdicts)
        save(figure, aside / "plan.png", aside / "plan.pdf")


def _summarise(found: "Plan") -> None:
    import numpy as np

    fixed = np.isfinite(found.errors["horizontal"])
    click.echo(
        f"No fix over {1 - fixed.mean():.1%} of the floor, and an ambiguous one over "
        f"{found.ambiguous.mean():.1%}."
    )
    for name, values in found.errors.items() if fixed.any() else ():
        median, most = np.quantile(values[fixed], [0.5, 0.95])
        click.echo(f"{name.title()} error: median {median:.3g} m, 95 % within {most:.3g} m")
    for name, point in zip(found.ids[found.given :], found.anchors[found.given :], strict=True):
        click.echo(f"Put {name} at {', '.join(f'{value:.2f}' for value in point)}")
    if not found.ids:
        say("There are no anchors. Give some with --nodes, or have some placed with --add.")
    elif "vertical" in found.errors and found.ambiguous.any() and not np.ptp(found.anchors[:, 2]):
        say(
            "Anchors at one height cannot tell a tag below them from one above. Offer another "
            "--anchor-height, or set sources.known_height."
        )
