"""Dissimilarities as a weighted list of pairs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from locmds.arrays import Array, kernel


@dataclass(frozen=True)
class Pairs:
    """Pairs may repeat. A value or weight with one row serves every trial."""

    points: int
    links: Array  # (m, 2)
    value: Array  # (trials, m)
    weight: Array  # (trials, m), zero for a gap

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

    def laplacian_solver(self, movable: Array) -> Callable[[Array, Array], Array]:
        """solve(trials, vectors (t, n, d)) applies the inverse of the movable points' Laplacian."""
        weight, n = self.weight, self.points
        if (weight == weight[:1]).all():
            weight = weight[:1]
        i, j = self.links.T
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
