"""Dissimilarities as a full matrix with equal weights. Its diagonal is never read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from locmds.arrays import Array, kernel


@dataclass(frozen=True)
class Complete:
    """The counterpart of `Pairs` for the commonest input, whose loops are vectorised."""

    matrix: Array

    @cached_property
    def total(self) -> float:
        """The sum of squared values, which is the stress of points on one spot."""
        return float(self.stress(np.zeros(1, int), np.zeros((1, len(self.matrix), 1)))[0][0])

    def inner_product(self, vectors: Array) -> Array:
        """B v for each row v, without forming B = -J D² J / 2."""
        centred = np.ascontiguousarray(vectors - vectors.mean(axis=1, keepdims=True))
        products = np.zeros(centred.shape)
        _squares_times(self.matrix, centred, products, np.empty(len(self.matrix)))
        products -= products.mean(axis=1, keepdims=True)
        return -0.5 * products

    def likely_axes(self, least: int) -> Array:
        """Rows that roughly span B's top eigenvectors, from a sample of the points."""
        chosen = np.linspace(0, len(self.matrix) - 1, min(4 * least + 56, len(self.matrix))).astype(
            int
        )
        rows = self.matrix[chosen].astype(float) ** 2
        rows[np.arange(len(chosen)), chosen] = 0
        rows -= rows.mean(axis=0)
        rows -= rows.mean(axis=1, keepdims=True)
        strengths, mixes = np.linalg.eigh(rows @ rows.T)
        strong = int((strengths > 0.02 * strengths[-1]).sum())
        axes: Array = mixes[:, -(strong if least < strong < least + 12 else least) :].T @ rows
        return axes

    def stress(self, trials: Array, x: Array) -> tuple[Array, Array]:
        """The raw stress of configurations (t, n, d), and half of its gradient."""
        by_axis = np.ascontiguousarray(x.mT)
        stress, gradient = np.zeros(len(x)), np.zeros(by_axis.shape)
        _stress(self.matrix, by_axis, stress, gradient, np.empty(len(self.matrix)))
        return stress, gradient.mT.copy()

    def laplacian_solver(self, movable: Array) -> Callable[[Array, Array], Array]:
        n, pinned = len(movable), int((~movable).sum())
        share = 1 / pinned if pinned else 0.0
        return lambda _, vectors: (vectors + np.full((1, n), share) @ vectors) / n


@kernel
def _squares_times(matrix: Array, vectors: Array, products: Array, squares: Array) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            squares[j] = np.float64(matrix[i, j]) ** 2
        for k in range(len(vectors)):
            own, total = vectors[k, i], 0.0
            for j in range(i):
                total += squares[j] * vectors[k, j]
                products[k, j] += squares[j] * own
            products[k, i] += total


@kernel
def _stress(matrix: Array, x: Array, stress: Array, gradient: Array, work: Array) -> None:
    last = x.shape[1] - 1
    for t in range(len(x)):
        for i in range(len(matrix)):
            own = x[t, 0, i]
            for j in range(i):
                work[j] = 1e-300 + ((own - x[t, 0, j]) ** 2 if last else 0.0)
            for axis in range(1, last):
                own = x[t, axis, i]
                for j in range(i):
                    work[j] += (own - x[t, axis, j]) ** 2
            # The last axis goes with the roots, which leave the other arithmetic idle.
            own, total, pushed = x[t, last, i], 0.0, 0.0
            for j in range(i):
                gap = own - x[t, last, j]
                distance = np.sqrt(work[j] + gap * gap)
                excess = distance - matrix[i, j]
                tension = excess / distance
                total, pushed, work[j] = total + excess * excess, pushed + tension * gap, tension
                gradient[t, last, j] -= tension * gap
            stress[t] += total
            gradient[t, last, i] += pushed
            for axis in range(last):
                own, pushed = x[t, axis, i], 0.0
                for j in range(i):
                    force = work[j] * (own - x[t, axis, j])
                    pushed += force
                    gradient[t, axis, j] -= force
                gradient[t, axis, i] += pushed
