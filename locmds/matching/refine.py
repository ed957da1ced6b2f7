"""Damped Gauss-Newton steps on the target, with two tangent unknowns a point."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.matching.chart import Chart, Points, moved, nearest_corners
from locmds.matching.distances import read
from locmds.matching.stress import Wanted, cost, linearised


class Stations(NamedTuple):
    """The points of the target whose rows of distances are known."""

    rows: Array  # (m, v)
    between: Array  # (m, m)
    nearest: Array  # (v,)


class Layout(NamedTuple):
    points: Points
    stress: float  # the root of the weighted mean cost


def together(
    chart: Chart,
    stations: Stations | Callable[[Points], Array],
    points: Points,
    want: Wanted,
    cap: float,
) -> Layout:
    """Move all landmarks at once. A function in place of stations measures rows at every step,
    which is slow, but lets a layout slide along a shallow valley where stations would pin it."""
    count = len(points.faces)
    each = np.arange(count)
    weights = want.weights * (1 - np.eye(count))
    weights /= weights.sum()

    def measure(points: Points) -> tuple[float, Array, Array]:
        if callable(stations):
            distances, gradients = read(chart, stations(points), each, points)
            between = (distances + distances.T) / 2
        else:
            near = stations.nearest[nearest_corners(chart, points)]
            distances, gradients = read(chart, stations.rows, near, points)
            # With stations s and t near p and q, d(p, q) = d(p, t) + d(s, q) - d(s, t) to
            # first order, so a step needs no new rows.
            between = distances + distances.T - stations.between[near[:, None], near]
        error = between - want.distances
        return float((weights * cost(error, want.slack, cap)).sum()), error, gradients

    total, error, gradients = measure(points)
    best, failures = Layout(points, total**0.5), 0
    for _ in range(4 if callable(stations) else 25):
        residuals, trust = linearised(error, want.slack, cap)
        pulls = (weights * trust)[..., None] * gradients
        normal = np.einsum("ija,jib->iajb", pulls, gradients)
        normal[each, :, each] = pulls.transpose(0, 2, 1) @ gradients
        # The linear model is poor where errors are large, so the damping follows them.
        damping = 0.3 * total**0.5 / want.distances.max() + 1e-6
        normal = normal.reshape(2 * count, -1) + damping / count * np.eye(2 * count)
        steps = np.linalg.solve(normal, -(residuals[:, None] @ pulls).ravel())
        # A long slide leaves the curved valley and the next step returns to it, so a rise in
        # stress is not refused.
        points = moved(chart, points, steps.reshape(-1, 2))
        total, error, gradients = measure(points)
        failures = failures + 1 if total**0.5 > 0.98 * best.stress else 0
        if total**0.5 < best.stress:
            best = Layout(points, total**0.5)
        if failures == 3 or np.abs(steps).max() < 1e-3 * want.distances.max():
            break
    return best


def separately(
    chart: Chart, rows: Array, points: Points, want: Wanted, cap: float
) -> tuple[Points, Array]:
    """Move each point to fit its distances to fixed landmarks. Also returns their errors."""
    landmarks = np.arange(len(rows))
    weights = want.weights / want.weights.sum(axis=1, keepdims=True)
    faces, places = points.faces.copy(), points.weights.copy()
    distances, gradients = read(chart, rows, landmarks, points)
    error = distances - want.distances
    totals = (weights * cost(error, want.slack, cap)).sum(axis=1)
    damping, live = np.full(len(faces), 1e-2), np.arange(len(faces))
    for _ in range(15):
        residuals, trust = linearised(error[live], want.slack[live], cap)
        pulls = ((weights[live] * trust)[..., None] * gradients[live]).transpose(0, 2, 1)
        normal = pulls @ gradients[live] + damping[live, None, None] * np.eye(2)
        steps = np.linalg.solve(normal, -pulls @ residuals[..., None]).reshape(-1, 2)
        trial = moved(chart, Points(faces[live], places[live]), steps)
        distances, slopes = read(chart, rows, landmarks, trial)
        misses = distances - want.distances[live]
        sums = (weights[live] * cost(misses, want.slack[live], cap)).sum(axis=1)
        better = sums < totals[live]
        won = live[better]
        faces[won], places[won] = trial.faces[better], trial.weights[better]
        error[won], gradients[won], totals[won] = misses[better], slopes[better], sums[better]
        damping[live] *= np.where(better, 0.5, 20)
        live = live[np.linalg.norm(steps, axis=1) > np.maximum(0.05 * totals[live] ** 0.5, 1e-6)]
        if not len(live):
            break
    return Points(faces, places), error
