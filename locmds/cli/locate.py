"""`locmds locate`."""

from typing import TYPE_CHECKING, Any

import click

from locmds.cli.common import say
from locmds.cli.options import network_options
from locmds.errors import InputError

if TYPE_CHECKING:
    from locmds.cli.job import Job
    from locmds.core.estimate import Estimate
    from locmds.io.places import Places


def _solver_spec(text: str, loss: str | None) -> Any:
    from locmds.io.yaml_file import parse_yaml

    spec = parse_yaml(text, "--solver").data if "{" in text else {text: {}}
    for options in spec.values() if loss and isinstance(spec, dict) else ():
        if isinstance(options, dict) and options.setdefault("loss", loss) != loss:
            raise InputError(f"--loss says {loss}, but --solver says {options['loss']}")
    return spec


@click.command()
@network_options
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
def locate(solver: str, loss: str | None, **options: Any) -> None:
    """Find positions from a file of measurements."""
    from locmds.cli.job import Job, exit_if_unplaced
    from locmds.io.places import read_places
    from locmds.solvers import locate as solving

    spec, job = _solver_spec(solver, loss), Job(options)
    places = job.truth and job.checked_truth(read_places(job.truth, options["columns"], timed=True))
    estimate = solving.locate(job.network, spec)
    job.write(estimate)
    if places or job.plot:
        _score_and_plot(job, estimate, places)
    exit_if_unplaced(estimate)


def _score_and_plot(job: "Job", estimate: "Estimate", places: "Places | None") -> None:
    import numpy as np

    from locmds.core.convert import to_batch
    from locmds.io.places import truth_for
    from locmds.simulation.scores import aligned, report

    network, in_metres = job.network, job.in_metres
    positions, other, truth = in_metres(estimate.positions), in_metres(estimate.other), None
    if places:
        truth, anchored = in_metres(truth_for(estimate, places)), bool(network.is_anchor.any())
        truth = aligned(truth, positions[:, : truth.shape[1]], anchored)
        sources = estimate.status != "anchor"
        fitted = "" if anchored else ", after a rigid fit"
        say(f"Against the truth{fitted}: {report(positions[sources], truth[sources])}")
    if job.plot:
        from locmds.plot.style import save
        from locmds.plot.surface import plot_on
        from locmds.plot.view import NetworkView

        codes, links = (
            np.array([status.code for status in estimate.status]),
            to_batch(network).ends[:, :2],
        )
        walls = network.walls.lines if network.walls else ()
        view = NetworkView(
            estimate.ids, positions, estimate.covariance, codes, other, links, truth, walls
        )
        save(plot_on(view, job.measurements.name, network.surface), job.plot)
