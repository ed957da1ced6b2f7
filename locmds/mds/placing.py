"""Place new points in a map that stays as it is."""

import numpy as np

from locmds.arrays import Array
from locmds.numerics.quasi_newton import descend


def project(positions: Array, distances: Array, norms: Array) -> Array:
    """Gower's formula. `norms` are the old points' squared distances from their centroid."""
    centre = positions.mean(axis=0)
    placed: Array = centre + (norms - distances**2) @ np.linalg.pinv(positions - centre, 1e-7).T / 2
    return placed


def place_by_stress(positions: Array, distances: Array) -> Array:
    """The positions (k, d) of least stress, for distances (k, n) with NaN for a gap."""
    known = ~np.isnan(distances)
    weight, wanted = known / known.sum(axis=1, keepdims=True), np.nan_to_num(distances)
    centred = positions - positions.mean(axis=0)
    norms = np.vecdot(centred, centred)
    nearest = positions[np.argsort(distances, axis=1)[:, :3]]
    guess = np.linalg.norm(nearest[:, :1] - positions, axis=2)
    linear = project(positions, np.where(known, distances, guess), norms)
    nudge = np.random.default_rng(0).normal(0, 1e-2 * np.sqrt(norms.mean()), nearest.shape[1:])
    starts = np.concatenate([linear[:, None], nearest + nudge], axis=1)
    tries = starts.shape[1]

    def evaluate(trials: Array, x: Array) -> tuple[Array, Array, Array]:
        rows = trials // tries
        lengths = np.sqrt(sum((x[:, [a]] - positions[:, a]) ** 2 for a in range(x.shape[1])))
        excess = lengths - wanted[rows]
        tension = weight[rows] * excess / (lengths + 1e-150)
        gradient = x * tension.sum(axis=1, keepdims=True) - tension @ positions
        return np.vecdot(weight[rows] * excess, excess), gradient, gradient.copy()

    flat = starts.reshape(-1, positions.shape[1])
    ends, stress, _ = descend(evaluate, flat, 1e-10, 1e-28 * norms.mean(), 500)
    placed: Array = ends.reshape(starts.shape)[
        np.arange(len(starts)), stress.reshape(-1, tries).argmin(axis=1)
    ]
    return placed
