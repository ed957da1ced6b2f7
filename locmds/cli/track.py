"""`locmds track`."""

from typing import TYPE_CHECKING, Any

import click

from locmds.cli.common import INPUT, Finite, say
from locmds.cli.options import network_options

if TYPE_CHECKING:
    from locmds.arrays import Array
    from locmds.cli.job import Job
    from locmds.core.estimate import Estimate
    from locmds.core.network import Network
    from locmds.io.places import Places


@click.command()
@network_options
@click.option("--odometry", type=INPUT, help="time,id,forward,turn: what the wheels say.")
@click.option("--causal", is_flag=True, help="Let no row depend on a later reading.")
@click.option(
    "--rate",
    type=Finite(min=0, min_open=True, max=100_000),
    help="Rows a second for each tag.  [default: a row at each reading]",
)
def track(causal: bool, rate: float | None, **options: Any) -> None:
    """Find the paths of moving tags from time-stamped measurements."""
    from locmds.cli.job import Job, exit_if_unplaced
    from locmds.io.places import read_paths
    from locmds.solvers import track as solving

    job = Job(options)
    network = job.network
    network.checked_time()
    at = None if rate is None else _regular_times(network, rate)
    truth = job.truth and job.checked_truth(
        read_paths(job.truth, network, options["columns"], options["time_unit"])
    )
    estimate = solving.track(network, at=at, causal=causal)
    job.write(estimate)
    if truth or job.plot or job.report:
        _score_and_show(job, estimate, truth)
    exit_if_unplaced(estimate)


def _regular_times(network: "Network", rate: float) -> "Array":
    """From the first reading to the last, in whole microseconds."""
    import numpy as np

    from locmds.limits import check_limit

    times = np.append(network.checked_time(), network.odometry.time if network.odometry else [])
    first, span = times.min(), np.ptp(times)
    count = np.floor((span + 1e-6) * rate) + 1
    check_limit(
        "rows at a rate",
        count * max(np.count_nonzero(~network.is_static), 1),
        f"--rate {rate:g} over {span:,.0f} s",
    )
    return np.asarray(np.maximum(np.round((first + np.arange(count) / rate) * 1e6) / 1e6, first))


def _score_and_show(job: "Job", estimate: "Estimate", places: "Places | None") -> None:
    from locmds.plot.paths import TrackView
    from locmds.simulation.track_scores import Paths, compare

    network, nodes, comparison = job.network, job.view(estimate), None
    assert estimate.times is not None
    found = Paths(estimate.ids, estimate.times, nodes.positions)
    if places:
        assert places.times is not None
        truth = Paths(places.ids, places.times, job.in_metres(places.coordinates))
        # Turns have a sense, so a track with odometry is no mirror image.
        comparison = compare(found, truth, network.anchors.keys(), not network.odometry)
    view = TrackView(nodes, estimate.times, comparison)
    scores = list(comparison.report()) if comparison else []
    for line in scores:
        say(line)
    if job.plot:
        from locmds.plot.style import save
        from locmds.plot.track import plot_track

        save(plot_track(view, job.measurements.name), job.plot)
    if job.report:
        from locmds.report.site import Solved
        from locmds.report.track import write_track_report

        solved = Solved(job.measurements.name, network, estimate, scores, job.compass)
        write_track_report(job.report, solved, view)
