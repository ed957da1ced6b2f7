"""Which figures a study gets, and what goes into them."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from locmds.arrays import Array
from locmds.errors import InputError, suggestion
from locmds.io.scenarios import Point
from locmds.numerics.procrustes import procrustes
from locmds.plot import study as curves
from locmds.plot.paths import TrackView
from locmds.plot.style import save, styled
from locmds.plot.surface import plot_on
from locmds.plot.sweep import Sweep, distributions, share_placed
from locmds.plot.track import plot_track
from locmds.plot.view import NetworkView
from locmds.plot.words import setting
from locmds.simulation.deployment import Site
from locmds.simulation.track_scores import Paths, compare
from locmds.study.chunk import attempt
from locmds.study.summary import Study
from locmds.study.trial import check_number, scene_of
from locmds.study.truth import Truth


def draw_figures(study: Study, folder: Path, style: Any, scenario: str) -> None:
    """The RMSE over the sweep; and for its middle point, the error CDF and the first trial. The
    report has them too, with the text of the `scenario`."""
    from locmds.report.study import write_study_report

    middle = _number(study, None)
    point = study.points[middle]
    trial = _trial(point, 0, None)
    with styled(style):
        figures = {
            "rmse": plot_rmse(study),
            "cdf": plot_cdf(study),
            "network": _drawn(point, *trial),
        }
        for name, figure in figures.items():
            save(figure, folder / f"{name}.png", folder / f"{name}.pdf")
    title, sweep = study.scenario.title or "A study", Sweep(study.summary, _metric(study.points[0]))
    errors = _distributions(study, middle), _where(point)
    write_study_report(folder / "report.html", title, sweep, study.notes, errors, trial, scenario)


def plot_rmse(study: Any, *, title: str | None = None, style: Any = None) -> Figure:
    """RMSE against the first swept key, with each solver's bound.

    `study` is a `Study`, or rows of its summary as a DataFrame or a dict of columns.
    """
    metric = False
    if isinstance(study, Study):
        metric = _metric(study.points[0])
        study, title = study.summary, study.scenario.title if title is None else title
    summary = {name: np.asarray(study[name]) for name in study}
    if not len(summary.get("solver", ())) or "crlb" not in summary:
        raise InputError("plot_rmse takes a Study, or rows of its summary with all their columns")
    summary = {name: c.astype(object) if c.dtype.kind == "U" else c for name, c in summary.items()}
    if "crlb_own" not in summary:  # version 0.1.0 wrote only the bound of all readings
        summary |= {"crlb_own": summary["crlb"], "bound": summary["bound"] + " on all readings"}
    with styled(style):
        return curves.plot_rmse(Sweep(summary, metric), title)


def plot_cdf(study: Study, point: int | None = None, *, style: Any = None) -> Figure:
    """The distribution of the errors at one sweep point, by default the middle one."""
    point = _number(study, point)
    with styled(style):
        return curves.plot_cdf(_distributions(study, point), _where(study.points[point]))


def plot_trial(
    study: Study,
    point: int | None = None,
    trial: int = 0,
    solver: str | None = None,
    *,
    style: Any = None,
) -> Figure:
    """One trial's truth, and what the solver with this label made of it."""
    chosen = study.points[_number(study, point)]
    view, title = _trial(chosen, trial, solver)
    with styled(style):
        return _drawn(chosen, view, title)


def _trial(point: Point, trial: int, solver: str | None) -> tuple[NetworkView | TrackView, str]:
    """What to draw, and its title."""
    labels = list(point.solvers)
    solver = solver or next(
        (name for name in ("smoother", "ml", "gmds") if name in labels), labels[-1]
    )
    if solver not in labels:
        raise InputError(f"the study has no solver '{solver}'. {suggestion(solver, labels)}")
    view = (_tracks if point.scenario.motion else _view)(point, trial, solver)
    return view, ", ".join(filter(None, [solver, f"trial {trial}", _where(point)]))


def _drawn(point: Point, view: NetworkView | TrackView, title: str) -> Figure:
    if isinstance(view, TrackView):
        return plot_track(view, title)
    return plot_on(view, title, point.surface)


def _number(study: Study, point: int | None) -> int:
    point = len(study.points) // 2 if point is None else point
    check_number("sweep point", point, len(study.points))
    return point


def _metric(point: Point) -> bool:
    ranging = point.scenario.measurements.range
    return bool(ranging and ranging.law in ("gaussian", "gamma"))


def _where(point: Point) -> str:
    return setting(point.values, _metric(point))


def _distributions(study: Study, point: int) -> dict[str, Array]:
    errors, first = study.errors[point], sum(len(p.solvers) for p in study.points[:point])
    return distributions(errors, share_placed(study.summary)[first : first + len(errors)])


def _tracks(point: Point, trial: int, label: str) -> TrackView:
    scene, solver = scene_of(point, trial), point.solvers[label]
    batch, walls = scene.batch, Site(point.scenario.region).walls.lines
    found = Truth(scene).judged(solver, attempt(solver, batch).estimates)
    assert batch.time is not None
    paths, truth = (Paths(batch.ids, batch.time, p[0]) for p in (found.positions, scene.positions))
    comparison = compare(paths, truth, point.scenario.anchors.ids("A"), reflection=False)
    columns = found.positions[0], found.covariance[0], found.status[0], found.other[0]
    return TrackView(NetworkView(batch.ids, *columns, barriers=walls), batch.time, comparison)


def _view(point: Point, trial: int, label: str) -> NetworkView:
    scene, solver = scene_of(point, trial), point.solvers[label]
    batch = solver.restricted(scene.batch)
    found = Truth(scene).judged(solver, attempt(solver, batch).estimates)
    positions, covariance, other = found.positions[0], found.covariance[0], found.other[0]
    if not batch.is_anchor.any():
        fit = procrustes(positions, scene.positions[0])
        positions, other = fit.apply(positions), fit.apply(other)
        covariance = fit.rotation.T @ covariance @ fit.rotation
    links = np.unique(batch.link_ends(0), axis=0)
    barriers = [] if point.surface else Site(point.scenario.region).walls.lines
    return NetworkView(
        batch.ids,
        positions,
        covariance,
        found.status[0],
        other,
        links,
        scene.positions[0],
        barriers,
    )
