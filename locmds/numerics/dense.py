"""LDL' factorisation of many small symmetric matrices at once.

A matrix is its lower triangle, packed row by row. The last axis of every array is the lane:
one matrix a lane, so that the innermost loops fill the processor's vector registers.
"""

from copy import copy
from typing import Any

import numpy as np

from locmds.arrays import Array, formula, kernel


@formula
def packed(row: Any, column: Any) -> Any:
    """Where entry (row, column), row >= column, is stored."""
    return row * (row + 1) // 2 + column


class DenseFactor:
    """Factorises `matrix` (entries, lanes) in place. A pivot below `least` is raised to it."""

    def __init__(self, matrix: Array, least: Array) -> None:
        self._factor, self._definite = matrix, np.empty(least.shape, bool)
        self._work: Array = np.empty(least.shape)
        _factorise(matrix, least, self._definite, self._work)

    def take(self, lanes: Array) -> "DenseFactor":
        chosen = copy(self)
        chosen._factor, chosen._definite, chosen._work = (
            values.take(lanes, axis=1) for values in (self._factor, self._definite, self._work)
        )
        return chosen

    def definite(self) -> Array:
        """Whether each unknown's pivot (size, lanes) was positive."""
        return self._definite

    def log_determinant(self) -> Array:
        """(lanes,). It must be asked for before the inverse."""
        diagonal = np.arange(len(self._definite))
        return np.asarray(-np.log(self._factor[packed(diagonal, diagonal)]).sum(axis=0))

    def solve(self, vector: Array) -> Array:
        solution = vector.copy()
        _solve(self._factor, solution)
        return solution

    def inverse(self, entries: Array) -> Array:
        """The inverse at the given entries. This uses the factor up."""
        _invert(self._factor, self._work, np.empty(self._work.shape[1]))
        return self._factor[entries]


@kernel
def _factorise(matrix: Array, least: Array, definite: Array, scaled: Array) -> None:
    """Overwrite the matrix with L, and its diagonal with 1 / D."""
    size, lanes = least.shape
    for i in range(size):
        row = packed(i, 0)
        for j in range(i + 1):
            other = packed(j, 0)
            for t in range(lanes):
                scaled[j, t] = matrix[row + j, t]
            # Four terms a pass: the loop is limited by loads and stores, not by arithmetic.
            for k in range(0, j - 3, 4):
                for t in range(lanes):
                    scaled[j, t] -= (
                        scaled[k, t] * matrix[other + k, t]
                        + scaled[k + 1, t] * matrix[other + k + 1, t]
                        + scaled[k + 2, t] * matrix[other + k + 2, t]
                        + scaled[k + 3, t] * matrix[other + k + 3, t]
                    )
            for k in range(j - j % 4, j):
                for t in range(lanes):
                    scaled[j, t] -= scaled[k, t] * matrix[other + k, t]
            for t in range(lanes if j < i else 0):
                matrix[row + j, t] = scaled[j, t] * matrix[other + j, t]
        for t in range(lanes):
            pivot = scaled[i, t]
            definite[i, t] = pivot > 0
            matrix[row + i, t] = 1.0 / (abs(pivot) if abs(pivot) > least[i, t] else least[i, t])


@kernel
def _solve(factor: Array, vector: Array) -> None:
    size, lanes = vector.shape
    for i in range(size):
        for k in range(i):
            entry = packed(i, k)
            for t in range(lanes):
                vector[i, t] -= factor[entry, t] * vector[k, t]
    for i in range(size - 1, -1, -1):
        entry = packed(i, i)
        for t in range(lanes):
            vector[i, t] *= factor[entry, t]
        for k in range(i + 1, size):
            entry = packed(k, i)
            for t in range(lanes):
                vector[i, t] -= factor[entry, t] * vector[k, t]


@kernel
def _invert(factor: Array, column: Array, total: Array) -> None:
    """Overwrite the factor with the inverse of its matrix, by Takahashi's recurrence."""
    size, lanes = column.shape
    for j in range(size - 1, -1, -1):
        for i in range(j + 1, size):
            entry = packed(i, j)
            for t in range(lanes):
                column[i, t] = factor[entry, t]
        for i in range(size - 1, j - 1, -1):
            entry = packed(i, j)
            for t in range(lanes):
                total[t] = factor[entry, t] if i == j else 0.0
            rest = size - (size - j - 1) % 4
            for k in range(j + 1, rest, 4):
                a, b, c, d = _either(i, k), _either(i, k + 1), _either(i, k + 2), _either(i, k + 3)
                for t in range(lanes):
                    total[t] -= (
                        factor[a, t] * column[k, t]
                        + factor[b, t] * column[k + 1, t]
                        + factor[c, t] * column[k + 2, t]
                        + factor[d, t] * column[k + 3, t]
                    )
            for k in range(rest, size):
                a = _either(i, k)
                for t in range(lanes):
                    total[t] -= factor[a, t] * column[k, t]
            for t in range(lanes):
                factor[entry, t] = total[t]


@formula
def _either(i: int, j: int) -> Any:
    return packed(i, j) if i > j else packed(j, i)
