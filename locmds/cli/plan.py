"""`locmds plan`."""

from pathlib import Path

import click

from locmds.cli.common import (
    FOLDER,
    INPUT,
    announce_compiling,
)
from locmds.errors import InputError


@click.command()
@click.argument("scenario", type=INPUT)
@click.option(
    "--out", type=FOLDER, required=True, help="Folder for the map, its table and nodes.csv."
)
@click.option(
    "--add", type=click.IntRange(0, 32), default=0, help="Suggest places for so many more anchors."
)
@click.option("--overwrite", is_flag=True, help="Replace an earlier plan.")
def plan(scenario: Path, out: Path, add: int, overwrite: bool) -> None:
    """Map the error to expect over a site, and suggest anchors."""
    import numpy as np

    from locmds.io.scenarios import read_scenario
    from locmds.io.tables import write_table
    from locmds.io.text import naming, staged
    from locmds.plot.plan import plot_plan
    from locmds.plot.style import save
    from locmds.site import planning

    site = read_scenario(scenario, defaults={"sources": {"count": 2}})[0]
    if not overwrite and (out / "nodes.csv").exists():
        raise InputError(f"{out / 'nodes.csv'} exists. Choose another folder, or use --overwrite.")
    announce_compiling()
    with naming(scenario):
        found = planning.plan(site, add)
    errors = {"horizontal": found.horizontal} | (
        {"vertical": found.vertical} if np.nansum(found.vertical) else {}
    )
    ids = site.anchors.ids("A") + [f"new{k + 1}" for k in range(add)]
    with staged(out) as aside:
        write_table(
            aside / "nodes.csv", {"id": ids, **dict(zip("xyz", found.anchors.T, strict=False))}
        )
        points = dict(zip("xyz", found.points.T, strict=False))
        write_table(aside / "map.csv", points | errors | {"ambiguous": found.ambiguous.astype(int)})
        figure = plot_plan(
            found.points, errors, found.ambiguous, found.anchors, found.given, found.site.barriers
        )
        save(figure, aside / "plan.png", aside / "plan.pdf")
    fixed = np.isfinite(found.horizontal)
    click.echo(
        f"No fix over {1 - fixed.mean():.1%} of the floor, and an ambiguous one over "
        f"{found.ambiguous.mean():.1%}."
    )
    for name, values in errors.items() if fixed.any() else ():
        click.echo(
            "{} error: median {:.3g} m, 95 % within {:.3g} m".format(
                name.title(), *np.quantile(values[fixed], [0.5, 0.95])
            )
        )
    for name, point in zip(ids[found.given :], found.anchors[found.given :], strict=True):
        click.echo(f"Put {name} at {', '.join(f'{value:.2f}' for value in point)}")
