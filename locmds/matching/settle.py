"""The last level for a part that fits closely: a few landmarks, on exact geodesics.

A smooth part can slide far at less cost than the error of fast marching. Exact distances on two
meshings of one surface agree about ten times better, which is enough to pin it.
"""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.matching.chart import Chart, Points, moved
from locmds.matching.distances import from_vertices
from locmds.matching.refine import Layout
from locmds.matching.stress import Wanted, cost, linearised
from locmds.surfaces.base import normalised
from locmds.surfaces.mesh import Mesh

LANDMARKS, PARTNERS, STEPS = 24, 14, 30
ANCHORS, ANCHOR_PARTNERS = 12, 4
# Shares of the source's reach:
STRIDE = 0.06  # the longest step
MESHING = 3e-4  # errors up to this come from meshing alone


class Ties(NamedTuple):
    """Pairs of landmarks, with their exact distances on the source."""

    first: Array
    second: Array
    want: Wanted


def ties(mesh: Mesh, unit: float, places: Array, rough: Wanted) -> Ties:
    """Tie each place to its nearest landmarks: short paths are cheap, and seldom cut off.

    `rough` has a row for each place and a column for each landmark. Later places are anchors.
    """
    near, count = np.zeros((len(places),) * 2, bool), rough.distances.shape[1]
    order = np.argsort(rough.distances)
    np.put_along_axis(near[:count], order[:count, : PARTNERS + 1], True, axis=1)
    np.put_along_axis(near[count:], order[count:, :ANCHOR_PARTNERS], True, axis=1)
    pairs = first, second = np.nonzero(np.tril(near | near.T, -1))
    lengths = mesh.geodesics(places[first], places[second]).length / unit
    weights = rough.weights[pairs]
    return Ties(first, second, Wanted(lengths, rough.slack[pairs], weights / weights.sum()))


def anchors(chart: Chart, rim: Array, rows: Array) -> tuple[Array, Array]:
    """Vertices spread along the part's rim, which keep it from overhanging the target's, and
    whether the path from each to each landmark of `rows` stays clear of the rim."""
    chosen, clear = [], []
    gap = rows[:, rim].mean(axis=0)
    for k in range(min(ANCHORS, len(rim))):
        chosen.append(rim[gap.argmax()])
        along = from_vertices(chart, np.array(chosen[-1:]))[rim]
        gap = np.minimum(gap, along) if k else along
        direct = rows[:, chosen[-1], None]
        touches = (along > 0.25 * direct) & (along + rows[:, rim] < 1.02 * direct)
        clear.append(~touches.any(axis=1))
    return np.array(chosen), np.array(clear)


def settled(
    mesh: Mesh, chart: Chart, unit: float, tied: Ties, points: Points, reach: float
) -> Layout:
    """Gauss-Newton steps on the target, almost undamped, since the valley is almost level."""
    first, second, want = tied
    count, each = len(points.faces), np.arange(len(first))
    best, failures = Layout(points, np.inf), 0
    for _ in range(STEPS):
        faces = chart.mesh_faces[points.faces]
        places = mesh.points(faces, points.weights)
        paths = mesh.geodesics(places[first], places[second])
        error = paths.length / unit - want.distances
        stress = float(want.weights @ cost(error, want.slack, 10 * MESHING * reach)) ** 0.5
        failures = failures + 1 if stress > 0.97 * best.stress else 0
        if stress < best.stress:
            best = Layout(points, stress)
        if failures == 4:
            break
        axes = _axes(mesh, faces)
        slopes: Array = np.zeros((len(each), count, 2))
        slopes[each, first] = np.vecdot(axes[first], paths.at_start[:, None])
        slopes[each, second] = np.vecdot(axes[second], paths.at_end[:, None])
        slopes = slopes.reshape(len(each), -1)
        # Only a shortfall well beyond the present errors is a path that was cut off.
        cap = max(5 * float(np.median(np.abs(error))), MESHING * reach)
        residuals, trust = linearised(error, want.slack, cap)
        pulls = slopes.T * (want.weights * trust)
        damping = (10 * (stress / reach) ** 2 + 1e-7) / count
        normal, force = pulls @ slopes + damping * np.eye(2 * count), -pulls @ residuals
        for _ in range(4):
            steps = np.linalg.solve(normal, force).reshape(-1, 2)
            longest = np.abs(steps).max()
            steps *= STRIDE * reach / max(longest, STRIDE * reach)
            trial = moved(chart, points, steps)
            # A point that the target's rim stops is held there, so the others give way instead.
            made = mesh.points(chart.mesh_faces[trial.faces], trial.weights) - places
            made = np.vecdot(axes, made[:, None]) / unit
            lost = np.linalg.norm(steps - made, axis=1)
            on_rim = (chart.neighbours[trial.faces] < 0).any(axis=1)
            stopped = on_rim & (lost > 0.2 * np.linalg.norm(steps, axis=1) + 1e-6)
            if not stopped.any():
                break
            for k in np.flatnonzero(stopped):
                outward, own = (steps[k] - made[k]) / lost[k], slice(2 * k, 2 * k + 2)
                normal[own, own] += np.outer(outward, outward)
                force[own] += outward * (outward @ made[k])
        if longest < MESHING * reach:
            break
        points = trial
    return best


def _axes(mesh: Mesh, faces: Array) -> Array:
    """The (n, 2, 3) directions in space of the axes that a chart gives these faces."""
    a, b, _ = mesh.vertices[mesh.faces[faces].T]
    along = normalised(b - a)
    return np.stack([along, np.cross(mesh.normals[faces], along)], axis=1)
