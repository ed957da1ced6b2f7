"""Dissimilarities as a weighted list of pairs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from locmds.arrays import Array, kernel
from locmds.numerics.growth import Graph


@dataclass(frozen=True)
class Pairs:
    """Pairs may repeat. A value or weight with one row serves every trial."""

    points: int
    links: Array  # (m, 2)
    value: Array  # (trials, m)
    weight: Array  # (trials, m), zero for a gap

    @classmethod
    def from_matrix(cls, matrix: Array, weights: Array | None = None) -> "Pairs":
        """The cells below the diagonal that are known and have weight."""
        used = np.tri(len(matrix), k=-1, dtype=bool) & ~np.isnan(matrix)
        if weights is not None:
            used &= weights > 0
        value = matrix[used].astype(float, copy=False)[None]
        weight = np.ones_like(value) if weights is None else weights[used][None]
        ends = np.indices(used.shape, np.int32, sparse=True)
        links = np.stack([np.broadcast_to(end, used.shape)[used] for end in ends], axis=1)
        return cls(len(matrix), links, value, weight)

    @property
    def total(self) -> float:
        """The first trial's weighted sum of squared values."""
        return float(np.einsum("m,m,m", self.weight[0], self.value[0], self.value[0]))

    def distances(self, x: Array) -> Array:
        """Each pair's distance (t, m) in configurations (t, n, d)."""
        distances = np.zeros((len(x), len(self.links)))
        _distances(self.links, np.ascontiguousarray(x.mT), distances)
        return distances

    def gradient(self, x: Array, distances: Array, slopes: Array) -> Array:
        """Of a function (t, n, d) of these distances (t, m), from its slopes for them."""
        by_axis = np.ascontiguousarray(x.mT)
        gradient = np.zeros(by_axis.shape)
        _add_forces(self.links, by_axis, distances, slopes, gradient, np.empty(len(self.links)))
        return gradient.mT.copy()

    def stress(self, trials: Array, x: Array) -> tuple[Array, Array]:
        """The raw stress of configurations (t, n, d), and half of its gradient."""
        distances = self.distances(x)
        excess = distances - of_trials(self.value, trials)
        slopes = excess * of_trials(self.weight, trials)
        return np.vecdot(slopes, excess), self.gradient(x, distances, slopes)

    def matrices(self, layer: Array | None = None) -> Array:
        """(trials, n, n): the weighted mean of each pair's values, and NaN for a gap.

        `layer` (m,) deals the pairs out to several matrices a trial.
        """
        layer = np.zeros(len(self.links), np.int64) if layer is None else layer
        n, layers = self.points, int(layer.max(initial=0)) + 1
        means: Array = np.full((len(self.value), layers * n * n), np.nan)
        cells = (layer[:, None] * n + self.links) * n + self.links[:, ::-1]
        value, weight = np.ascontiguousarray(self.value), np.ascontiguousarray(self.weight)
        _weighted_means(
            cells.astype(np.uintp, order="C"), value, weight, means, np.zeros(means.shape[1])
        )
        means = means.reshape(-1, n, n)
        means[:, np.arange(n), np.arange(n)] = 0
        return means

    def graph(self, trial: int, chosen: Array | bool = True) -> Graph:
        """One trial's chosen pairs, with their repeats averaged."""
        used = (self.weight[trial] > 0) & chosen
        i, j = self.links[used].T
        keys = np.minimum(i, j) * self.points + np.maximum(i, j)
        keys, edge = np.unique(keys, return_inverse=True)
        weight = self.weight[trial, used]
        lengths = np.bincount(edge, weight * self.value[trial, used]) / np.bincount(edge, weight)
        return Graph.of(self.points, np.stack(np.divmod(keys, self.points), axis=1), lengths)

    def laplacian_solver(self, movable: Array) -> Callable[[Array, Array], Array]:
        """solve(trials, vectors (t, n, d)) applies the inverse of the movable points' Laplacian."""
        weight, n = self.weight, self.points
        if (weight == weight[:1]).all():
            weight = weight[:1]
        i, j = self.links.T
        if movable.all() and 2 * len(i) == n * (n - 1) and weight.min() == weight.max() > 0:
            return lambda _, vectors: vectors / (n * weight[0, 0])  # all pairs, weighed alike
        rows, columns = np.concatenate([i, j, i, j]), np.concatenate([j, i, i, j])
        signs = np.repeat([-1.0, -1.0, 1.0, 1.0], len(i))
        signs *= (movable[rows] & movable[columns]) | (rows == columns)
        # The ridge settles where a group without pinned points goes, which changes no distance.
        ridge = 1e-9 * float(weight.max(initial=0)) or 1.0
        if n <= 200 or len(i) > n * n / 40:
            flat = rows * n + columns
            sums = [np.bincount(flat, signs * np.tile(w, 4), n * n) for w in weight]
            inverse = np.linalg.inv(np.reshape(sums, (-1, n, n)) + ridge * np.eye(n))
            return lambda trials, vectors: inverse[trials if len(weight) > 1 else 0] @ vectors

        from scipy.sparse import csc_array, eye_array
        from scipy.sparse.linalg import splu

        sparse = [csc_array((signs * np.tile(w, 4), (rows, columns)), (n, n)) for w in weight]
        options = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
        factors = [
            splu(matrix + ridge * eye_array(n, format="csc"), **options) for matrix in sparse
        ]
        return lambda trials, vectors: np.stack(
            [factors[t % len(factors)].solve(v) for t, v in zip(trials, vectors, strict=True)]
        )


def of_trials(rows: Array, trials: Array) -> Array:
    """Their rows, unless one serves them all."""
    return rows[trials] if len(rows) > 1 else rows


@kernel
def _weighted_means(cells: Array, value: Array, weight: Array, means: Array, totals: Array) -> None:
    for trial in range(len(value)):
        for row in range(len(cells)):
            share, cell, opposite = weight[trial, row], cells[row, 0], cells[row, 1]
            if share > 0:
                mean, total = value[trial, row], share
                if not np.isnan(means[trial, cell]):
                    total += totals[cell]
                    mean = means[trial, cell] + (mean - means[trial, cell]) * share / total
                means[trial, cell] = means[trial, opposite] = mean
                totals[cell] = totals[opposite] = total


@kernel
def _distances(links: Array, x: Array, distances: Array) -> None:
    for t in range(len(x)):
        for axis in range(x.shape[1]):
            for pair in range(len(links)):
                i, j = np.uintp(links[pair, 0]), np.uintp(links[pair, 1])
                distances[t, pair] += (x[t, axis, i] - x[t, axis, j]) ** 2
        for pair in range(len(links)):
            distances[t, pair] = np.sqrt(distances[t, pair])


@kernel
def _add_forces(
    links: Array, x: Array, distances: Array, slopes: Array, gradient: Array, tension: Array
) -> None:
    for t in range(len(x)):
        for pair in range(len(links)):
            tension[pair] = slopes[t, pair] / distances[t, pair] if distances[t, pair] > 0 else 0.0
        for axis in range(x.shape[1]):
            for pair in range(len(links)):
                i, j = np.uintp(links[pair, 0]), np.uintp(links[pair, 1])
                force = tension[pair] * (x[t, axis, i] - x[t, axis, j])
                gradient[t, axis, i] += force
                gradient[t, axis, j] -= force
