"""Which figures a study gets, and what goes into them."""

from pathlib import Path

import numpy as np

from locmds.core.estimate import Estimates
from locmds.io.scenarios import Point
from locmds.numerics.procrustes import procrustes
from locmds.plot.network import NetworkView
from locmds.plot.study import plot_cdf, plot_rmse
from locmds.plot.style import save
from locmds.plot.surface import plot_on
from locmds.simulation.deployment import Site
from locmds.simulation.scene import chunks, draw
from locmds.study.chunk import solve_all
from locmds.study.summary import Study


def draw_figures(study: Study, folder: Path) -> None:
    """The RMSE over the sweep; and for its middle point, the error CDF and the first trial."""
    middle = len(study.points) // 2
    point = study.points[middle]
    where = ", ".join(f"{key} = {value}" for key, value in point.values.items())
    keys = list(point.values)
    ranging = point.scenario.measurements.range
    metric = bool(ranging and ranging.law in ("gaussian", "gamma"))
    figures = {
        "rmse": plot_rmse(study.summary, keys, study.scenario.title, metric),
        "cdf": plot_cdf(study.errors[middle], where),
        "network": plot_on(*_first_trial(point, where), point.surface),
    }
    for name, figure in figures.items():
        save(figure, folder / f"{name}.png", folder / f"{name}.pdf")


def _first_trial(point: Point, where: str) -> tuple[NetworkView, str]:
    scene = draw(point.scenario, chunks(point.scenario)[0], point.surface).take(slice(1))
    label = next(
        (name for name in ("ml", "gmds") if name in point.solvers), list(point.solvers)[-1]
    )
    batch = scene.batch
    found: Estimates = solve_all({label: point.solvers[label]}, batch)[1][label].estimates
    positions, covariance, other = found.positions[0], found.covariance[0], found.other[0]
    if not batch.is_anchor.any():
        fit = procrustes(positions, scene.positions[0])
        positions, other = fit.apply(positions), fit.apply(other)
        covariance = fit.rotation.T @ covariance @ fit.rotation
    links = np.concatenate([r.links[r.present[0]][:, [0, -1]] for r in batch.readings.values()])
    barriers = [] if point.surface else Site(point.scenario.region).walls.lines
    view = NetworkView(
        batch.ids,
        positions,
        covariance,
        found.status[0],
        other,
        links,
        scene.positions[0],
        barriers,
    )
    return view, ", ".join(filter(None, [label, "trial 0", where]))
