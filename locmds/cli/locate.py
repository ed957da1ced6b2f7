"""`locmds locate`."""

import math
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from locmds.cli.common import (
    INPUT,
    OUTPUT,
    Finite,
    announce_compiling,
    check_figures,
    keep_apart,
    say,
)
from locmds.errors import InputError

if TYPE_CHECKING:
    from locmds.arrays import Array
    from locmds.core.estimate import Estimate
    from locmds.core.network import Network


def _renames(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, str]:
    pairs = [item.partition("=") for item in text.split(",")] if text else []
    if not all(ours and theirs for ours, _, theirs in pairs):
        raise click.BadParameter("write it as from=node,to=anchor,range=dist")
    return {ours.strip().lower(): theirs for ours, _, theirs in pairs}


@click.command()
@click.argument("measurements", type=INPUT)
@click.option("--nodes", type=INPUT, help="Anchors, known heights and known headings.")
@click.option("--out", type=OUTPUT, help="File for the positions.  [default: standard output]")
@click.option("--truth", type=INPUT, help="True positions to score against.")
@click.option("--plot", type=OUTPUT, help="File for a figure of the result.")
@click.option(
    "--solver", default="ml", show_default=True, help="A name, or package.module:function."
)
@click.option("--range-sigma", type=Finite(min=0), help="Metres.  [default: fitted]")
@click.option("--angle-sigma", type=Finite(min=0), help="Degrees.  [default: fitted]")
@click.option("--range-unit", type=click.Choice(["m", "cm", "mm", "km", "ft"]))
@click.option("--angle-unit", type=click.Choice(["deg", "rad"]))
@click.option(
    "--angles",
    type=click.Choice(["math", "compass"]),
    default="math",
    help="Counter-clockwise from +x, or clockwise from +y.",
)
@click.option("--columns", callback=_renames, help="The files' own names: from=node,range=dist.")
@click.option("--surface", help="A mesh or terrain file, wgs84, sphere:RADIUS or cylinder:RADIUS.")
@click.option(
    "--cell-size",
    type=Finite(min=0, min_open=True),
    help="Of a surface that is a plain .npy array.",
)
@click.option(
    "--range-path",
    type=click.Choice(["straight", "geodesic"]),
    default="straight",
    show_default=True,
)
@click.option(
    "--height-sigma", type=Finite(min=0), default=0.0, help="The error of the surface's heights."
)
def locate(
    measurements: Path,
    nodes: Path | None,
    out: Path | None,
    truth: Path | None,
    plot: Path | None,
    solver: str,
    angles: str,
    angle_sigma: float | None,
    surface: str | None,
    cell_size: float | None,
    **reading: Any,
) -> None:
    """Find positions from a file of measurements."""
    from locmds.io import networks
    from locmds.io.tables import write_table
    from locmds.solvers import locate as solving

    keep_apart([measurements, nodes, truth, Path(surface) if surface else None], [out, plot])
    check_figures(plot)
    announce_compiling()
    compass, angle_sigma = (
        angles == "compass",
        None if angle_sigma is None else math.radians(angle_sigma),
    )
    if surface:
        from locmds.io.surfaces import read_surface

        reading["surface"] = read_surface(surface, cell_size)
    network = networks.read_network(
        measurements, nodes, angle_sigma=angle_sigma, compass=compass, **reading
    )
    places = networks.read_places(truth, reading["columns"], timed=True) if truth else None
    if places and not set(places.ids) & set(network.ids):
        raise InputError(f"{truth}: none of its ids is in {measurements}")
    estimate = solving.locate(network, solver)
    write_table(out, networks.positions_table(estimate, compass))

    counts = Counter(estimate.status)
    say(", ".join(f"{count} {status}" for status, count in counts.items()))
    for finding in estimate.findings:
        say(finding)
    true = _score(estimate, networks.truth_for(estimate, places), network) if places else None
    if plot:
        _plot(plot, network, estimate, true, measurements.name)
    if counts.keys() <= {"anchor", "underdetermined"}:
        say("No node could be placed.")
        sys.exit(1)


def _score(estimate: "Estimate", truth: "Array", network: "Network") -> "Array":
    """Report the errors, and return the truth in the estimate's frame."""
    import numpy as np

    from locmds.analysis.scores import aligned, errors

    anchored, positions = bool(network.is_anchor.any()), estimate.positions[:, : truth.shape[1]]
    truth = aligned(truth, positions, anchored)
    scored = (estimate.status != "anchor") & np.isfinite(truth).all(axis=1)
    error = errors(positions, truth)[scored]
    error = error[np.isfinite(error)]
    fitted = "" if anchored else ", after a rigid fit"
    report = f"Against the truth{fitted}: {len(error)} of {scored.sum()} placed"
    if len(error):
        median, p95 = np.percentile(error, [50, 95])
        report += (
            f", RMSE {np.sqrt(np.mean(error**2)):.4g} m, median {median:.4g} m, p95 {p95:.4g} m"
        )
    say(report)
    return truth


def _plot(
    path: Path, network: "Network", estimate: "Estimate", truth: "Array | None", title: str
) -> None:
    import numpy as np

    from locmds.core.convert import to_batch
    from locmds.plot.network import NetworkView
    from locmds.plot.style import save
    from locmds.plot.surface import plot_on

    links = np.concatenate([readings.links for readings in to_batch(network)[0].readings.values()])
    codes = np.array([status.code for status in estimate.status])
    view = NetworkView(
        estimate.ids, estimate.positions, estimate.covariance, codes, estimate.other, links, truth
    )
    save(plot_on(view, title, network.surface), path)
