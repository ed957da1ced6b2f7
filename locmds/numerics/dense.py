"""LDL' factorisation of many small symmetric matrices at once.

A matrix is its lower triangle, packed row by row. The last axis of every array is the lane:
one matrix a lane, so that the innermost loops fill the processor's vector registers.
"""

import math
from copy import copy
from typing import Any

import numpy as np

from locmds.arrays import Array, formula, kernel

_VECTOR = 8  # floats in a cache line


def lane_zeros(*shape: int) -> Array:
    """Zeros that start on a cache line: a vector that straddles two takes half as long again."""
    if shape[-1] % _VECTOR or not (size := math.prod(shape)):
        return np.zeros(shape)
    room = np.zeros(size + _VECTOR)
    first = -room.ctypes.data // room.itemsize % _VECTOR
    return room[first : first + size].reshape(shape)


@formula
def packed(row: Any, column: Any) -> Any:
    """Where entry (row, column), row >= column, is stored."""
    return row * (row + 1) // 2 + column


class DenseFactor:
    """Factorises `matrix` (entries, lanes) in place. A pivot below `least` is raised to it."""

    def __init__(self, matrix: Array, least: Array) -> None:
        self._factor = matrix
        self._definite: Array = np.empty(least.shape, bool)
        _factorise(matrix, least, self._definite, lane_zeros(*least.shape))

    def take(self, lanes: Array) -> "DenseFactor":
        chosen = copy(self)
        chosen._factor = self._factor.take(lanes, axis=1)
        chosen._definite = self._definite.take(lanes, axis=1)
        return chosen

    def definite(self) -> Array:
        """Whether each unknown's pivot (size, lanes) was positive."""
        return self._definite

    def log_determinant(self) -> Array:
        """(lanes,). It must be asked for before the inverse."""
        diagonal = np.arange(len(self._definite))
        return np.asarray(-np.log(self._factor[packed(diagonal, diagonal)]).sum(axis=0))

    def solve(self, vector: Array) -> Array:
        solution = lane_zeros(*vector.shape)
        solution[:] = vector
        _solve(self._factor, solution)
        return solution

    def inverse(self, entries: Array) -> Array:
        """The inverse at the given entries. This uses the factor up."""
        size, lanes = self._definite.shape
        found = lane_zeros(entries.size, lanes)
        _invert(self._factor, size, lane_zeros(lanes))
        _inverse_at(self._factor, size, entries.ravel(), found)
        return found.reshape(*entries.shape, lanes)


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
def _invert(factor: Array, size: int, total: Array) -> None:
    """Overwrite L with its inverse X."""
    lanes = len(total)
    for i in range(size):
        row = packed(i, 0)
        for j in range(i):
            for t in range(lanes):
                total[t] = factor[row + j, t]
            rest = i - (i - j - 1) % 4
            for k in range(j + 1, rest, 4):
                a, b, c, d = packed(k, j), packed(k + 1, j), packed(k + 2, j), packed(k + 3, j)
                for t in range(lanes):
                    total[t] += (
                        factor[row + k, t] * factor[a, t]
                        + factor[row + k + 1, t] * factor[b, t]
                        + factor[row + k + 2, t] * factor[c, t]
                        + factor[row + k + 3, t] * factor[d, t]
                    )
            for k in range(rest, i):
                a = packed(k, j)
                for t in range(lanes):
                    total[t] += factor[row + k, t] * factor[a, t]
            for t in range(lanes):
                factor[row + j, t] = -total[t]


@kernel
def _inverse_at(factor: Array, size: int, entries: Array, found: Array) -> None:
    """The entries of X' D⁻¹ X, where X has a diagonal of ones."""
    lanes = found.shape[1]
    for place, entry in enumerate(entries):
        i = int((np.sqrt(8.0 * entry + 2) - 1) / 2)
        j, pivot = entry - packed(i, 0), packed(i, i)
        for t in range(lanes):
            found[place, t] = factor[pivot, t] * (factor[entry, t] if j < i else 1.0)
        rest = size - (size - i - 1) % 2
        for k in range(i + 1, rest, 2):
            a, b = packed(k, 0), packed(k + 1, 0)
            for t in range(lanes):
                found[place, t] += (
                    factor[a + i, t] * factor[a + k, t] * factor[a + j, t]
                    + factor[b + i, t] * factor[b + k + 1, t] * factor[b + j, t]
                )
        for k in range(rest, size):
            a = packed(k, 0)
            for t in range(lanes):
                found[place, t] += factor[a + i, t] * factor[a + k, t] * factor[a + j, t]
