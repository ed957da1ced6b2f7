"""`locmds locate`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from locmds.cli.common import FRAME, POSITIVE, Finite, say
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
@click.option("--link-radius", type=POSITIVE, help="Nodes nearer than this always have a link.")
@FRAME
@click.option("--surface", help="A mesh or terrain file, wgs84, sphere:RADIUS or cylinder:RADIUS.")
@click.option("--cell-size", type=POSITIVE, help="Of a surface that is a plain .npy array.")
@click.option("--height-sigma", type=Finite(min=0), help="The error of the surface's heights.")
def locate(solver: str, loss: str | None, **options: Any) -> None:
    """Find positions from a file of measurements."""
    from locmds.cli.job import Job, exit_if_unplaced
    from locmds.io.places import read_places
    from locmds.solvers import locate as solving

    spec, job = _solver_spec(solver, loss), Job(options)
    places = job.truth and job.checked_truth(read_places(job.truth, options["columns"], timed=True))
    estimate = solving.locate(job.network, spec)
    job.write(estimate)
    if places or job.plot or job.report:
        _score_and_show(job, estimate, places)
    exit_if_unplaced(estimate)


def _score_and_show(job: "Job", estimate: "Estimate", places: "Places | None") -> None:
    from locmds.core.convert import to_batch
    from locmds.io.places import truth_for
    from locmds.simulation.scores import aligned, report

    network, view, scores = job.network, job.view(estimate), []
    if places:
        truth, anchored = job.in_metres(truth_for(estimate, places)), bool(network.is_anchor.any())
        truth = aligned(truth, view.positions[:, : truth.shape[1]], anchored)
        view, sources = replace(view, truth=truth), ~view.is_anchor
        fitted = "" if anchored else ", after a rigid fit"
        scores = [f"Against the truth{fitted}: {report(view.positions[sources], truth[sources])}"]
        say(scores[0])
    if job.plot or job.report:
        view = replace(view, links=to_batch(network).ends[:, :2])
    if job.plot:
        from locmds.plot.style import save
        from locmds.plot.surface import plot_on

        save(plot_on(view, job.measurements.name, network.surface), job.plot)
    if job.report:
        from locmds.report.site import Solved, write_site_report

        solved = Solved(job.measurements.name, network, estimate, scores, job.compass)
        write_site_report(job.report, solved, view)
