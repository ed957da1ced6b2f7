"""`locmds locate`."""

import math
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from locmds.cli.common import (
    INPUT,
    LOG_FORMATS,
    OUTPUT,
    POSITIVE,
    RANGE_UNITS,
    SPEED,
    Finite,
    announce_compiling,
    check_figures,
    id_list,
    keep_apart,
    say,
    show_progress,
)
from locmds.errors import InputError

if TYPE_CHECKING:
    from locmds.core.estimate import Estimate
    from locmds.core.network import Network
    from locmds.io.places import Places


def _renames(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, str]:
    pairs = [item.partition("=") for item in text.split(",")] if text else []
    if not all(ours and theirs for ours, _, theirs in pairs):
        raise click.BadParameter("write it as from=node,to=anchor,range=dist")
    return {ours.strip().lower(): theirs for ours, _, theirs in pairs}


def _solver_spec(text: str, loss: str | None) -> Any:
    from locmds.io.yaml_file import parse_yaml

    spec = parse_yaml(text, "--solver").data if "{" in text else {text: {}}
    for options in spec.values() if loss and isinstance(spec, dict) else ():
        if isinstance(options, dict) and options.setdefault("loss", loss) != loss:
            raise InputError(f"--loss says {loss}, but --solver says {options['loss']}")
    return spec


@click.command()
@click.argument("measurements", type=INPUT)
@click.option("--nodes", type=INPUT, help="Anchors, and known heights, headings and tilts.")
@click.option(
    "--out", type=OUTPUT, help="Positions as .csv or .geojson.  [default: standard output]"
)
@click.option("--residuals", type=OUTPUT, help="File for every reading's residual and weight.")
@click.option("--devices", type=OUTPUT, help="File for each device's health.")
@click.option("--truth", type=INPUT, help="True positions to score against.")
@click.option("--plot", type=OUTPUT, help="File for a figure of the result.")
@click.option(
    "--solver",
    default="ml",
    show_default=True,
    help="A name, '{name: {option: value}}' as in a scenario, or package.module:function.",
)
@click.option(
    "--loss",
    type=click.Choice(["auto", "squared", "huber", "cauchy"]),
    help="Of ml and gmds.  [default: auto]",
)
@click.option("--range-sigma", type=Finite(min=0), help="Metres.  [default: fitted]")
@click.option("--angle-sigma", type=Finite(min=0), help="Degrees.  [default: fitted]")
@click.option("--rss-sigma", type=Finite(min=0), help="Decibels.  [default: fitted]")
@click.option(
    "--tdoa-sigma", type=Finite(min=0), help="Of one arrival.  [default: the range sigma]"
)
@click.option("--anchor-sigma", type=Finite(min=0), help="Of each coordinate of an anchor.")
@click.option("--rss-p0", type=Finite(), help="dBm at 1 m.  [default: fitted]")
@click.option("--rss-exponent", type=POSITIVE, help="Of the path loss.  [default: fitted]")
@click.option("--range-unit", type=RANGE_UNITS)
@SPEED
@click.option("--angle-unit", type=click.Choice(["deg", "rad", "gon", "dms"]))
@click.option(
    "--angles",
    type=click.Choice(["math", "compass"]),
    default="math",
    help="Counter-clockwise from +x, or clockwise from +y.",
)
@click.option("--columns", callback=_renames, help="The files' own names: from=node,range=dist.")
@click.option(
    "--anchors", callback=id_list, help="ID,ID,...: only these nodes are known; the rest are truth."
)
@click.option(
    "--static", callback=id_list, help="ID,ID,...: unknown nodes that stay put over all epochs."
)
@click.option("--format", "log_format", type=LOG_FORMATS, help="The file is a device log.")
@click.option("--calibration", type=INPUT, help="A file from `locmds calibrate`.")
@click.option("--wide", is_flag=True, help="A column per anchor, and an epoch per row.")
@click.option("--no-signal", type=float, multiple=True, help="A value that means no reading.")
@click.option("--z-min", type=Finite(), help="No node is lower.")
@click.option("--z-max", type=Finite(), help="No node is higher.")
@click.option("--inside", help="A WKT polygon that holds every node.")
@click.option("--walls", type=INPUT, help="The floor plan: GeoJSON, WKT or DXF.")
@click.option("--link-radius", type=POSITIVE, help="Nodes nearer than this always have a link.")
@click.option(
    "--frame", callback=id_list, help="Without anchors: the ids at the origin, on +x and at +y."
)
@click.option("--surface", help="A mesh or terrain file, wgs84, sphere:RADIUS or cylinder:RADIUS.")
@click.option("--cell-size", type=POSITIVE, help="Of a surface that is a plain .npy array.")
@click.option(
    "--range-path",
    type=click.Choice(["straight", "geodesic"]),
    help="On a surface, or on the Earth.",
)
@click.option("--height-sigma", type=Finite(min=0), help="The error of the surface's heights.")
def locate(
    measurements: Path,
    nodes: Path | None,
    out: Path | None,
    residuals: Path | None,
    devices: Path | None,
    truth: Path | None,
    plot: Path | None,
    solver: str,
    loss: str | None,
    angles: str,
    cell_size: float | None,
    **options: Any,
) -> None:
    """Find positions from a file of measurements."""
    from locmds.io import results
    from locmds.io.networks import read_network
    from locmds.io.places import read_places
    from locmds.io.tables import write_table
    from locmds.solvers import locate as solving

    options = {name: value for name, value in options.items() if value is not None}
    keep_apart(
        [
            measurements,
            nodes,
            truth,
            options.get("calibration"),
            options.get("walls"),
            Path(options.get("surface", measurements)),
        ],
        [out, residuals, devices, plot],
    )
    check_figures(plot)
    spec = _solver_spec(solver, loss)
    announce_compiling()
    if "angle_sigma" in options:
        options["angle_sigma"] = math.radians(options["angle_sigma"])
    if "surface" in options:
        from locmds.io.surfaces import read_surface

        options["surface"] = read_surface(options["surface"], cell_size)
    compass = angles == "compass"
    network = read_network(measurements, nodes, compass=compass, **options)
    truth = truth or (nodes if "anchors" in options else None)
    places = read_places(truth, options["columns"], timed=True) if truth else None
    if places and (
        not set(places.ids) & set(network.ids) or places.geographic != network.geographic
    ):
        raise InputError(
            f"{truth}: it needs the ids of {measurements}, in the coordinates of the nodes"
        )
    geojson = out is not None and out.suffix.lower() in (".geojson", ".json")
    if geojson and not network.geographic:
        raise InputError(f"{out}: GeoJSON needs anchors in lat and lon")

    show_progress()
    estimate = solving.locate(network, spec)
    table = results.positions_table(estimate, compass)
    if out and geojson:
        results.write_geojson(out, table)
    else:
        write_table(out, table)
    if residuals:
        write_table(residuals, results.residuals_table(estimate, compass))
    if devices:
        write_table(devices, estimate.devices)
    counts = Counter(estimate.status)
    say(", ".join(f"{count} {status}" for status, count in counts.items()))
    for finding in estimate.findings:
        say(finding)
    if places or plot:
        _score_and_plot(network, estimate, places, plot, measurements.name)
    if counts.keys() - {"anchor"} == {"underdetermined"}:
        say("No node could be placed.")
        sys.exit(1)


def _score_and_plot(
    network: "Network", estimate: "Estimate", places: "Places | None", plot: Path | None, title: str
) -> None:
    import numpy as np

    from locmds.core.convert import to_batch
    from locmds.io.places import truth_for
    from locmds.simulation.scores import aligned, report
    from locmds.solvers.geographic import LocalFrame

    in_metres = (
        LocalFrame(network.known[network.is_anchor]).flat if network.geographic else np.asarray
    )
    positions, other, truth = in_metres(estimate.positions), in_metres(estimate.other), None
    if places:
        truth, anchored = in_metres(truth_for(estimate, places)), bool(network.is_anchor.any())
        truth = aligned(truth, positions[:, : truth.shape[1]], anchored)
        sources = estimate.status != "anchor"
        fitted = "" if anchored else ", after a rigid fit"
        say(f"Against the truth{fitted}: {report(positions[sources], truth[sources])}")
    if plot:
        from locmds.plot.network import NetworkView
        from locmds.plot.style import save
        from locmds.plot.surface import plot_on

        codes, links = (
            np.array([status.code for status in estimate.status]),
            to_batch(network).ends[:, :2],
        )
        walls = network.walls.lines if network.walls else ()
        view = NetworkView(
            estimate.ids, positions, estimate.covariance, codes, other, links, truth, walls
        )
        save(plot_on(view, title, network.surface), plot)
