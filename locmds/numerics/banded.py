"""Least squares whose normal equations are a band with a dense border, as those of a path are.

[H  C]      H = L D L' is the band, of n unknowns.
[C' E]      The border's k unknowns have the information S = E - C'M, with M = H⁻¹C.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel

_RIDGE = 1e-12  # of the diagonal: a free unknown shows as a huge variance, and not as a failure


class Rows(NamedTuple):
    """Linear equations: the sum of slope * step[column] should equal the miss."""

    columns: Array  # (m, w) int32, or -1
    slopes: Array  # (m, w)
    misses: Array  # (m,)
    weight: Array

    def pull(self, misses: Array, size: int) -> Array:
        """J'W times misses (m, c): (size, c)."""
        return _pull(self.columns, self.slopes, self.weight, np.ascontiguousarray(misses), size)

    def times(self, steps: Array) -> Array:
        """J times steps (size, c): (m, c)."""
        return _times(self.columns, self.slopes, np.ascontiguousarray(steps))


def band_width(columns: Array, n: int) -> int:
    """The most unknowns of the band that any row spans."""
    return int(_width(columns, n))


class BandedFactor:
    """The factorised normal equations of some rows."""

    def __init__(self, terms: Iterable[Rows], n: int, k: int, width: int) -> None:
        self.n, self.band, self.corner = n, np.zeros((n, width)), np.zeros((k, k + 1))
        right = np.zeros((n, k + 1))  # C, and then the band's pull
        for rows in terms:
            _add_rows(*rows, self.band, right, self.corner)
        self.corner[:, :k] += np.tril(self.corner[:, :k], -1).T
        self.band[:, -1] = self.band[:, -1] * (1 + _RIDGE) + 1e-100
        _factorise(self.band)
        solved = self.solve(right)
        self.moves, self.step = solved[:, :k], solved[:, k]
        self._gain = float(right[:, k] @ self.step)
        reduced = self.corner - right[:, :k].T @ solved
        self.information, self.pull = reduced[:, :k], reduced[:, k]

    def solve(self, vectors: Array) -> Array:
        """H⁻¹ times vectors (n, c)."""
        solved = vectors.copy()
        _solve(self.band, solved)
        return solved

    def squared_length(self, step: Array) -> float:
        """The chi-square of the band's own step, and of a step (n + k,) of the border."""
        return self._gain + float(step[self.n :] @ self.information @ step[self.n :])

    def inverse(self) -> Array:
        """The band of H⁻¹, for `quadratic_forms`."""
        return _invert(self.band)


@kernel
def _width(columns: Array, n: int) -> int:
    widest = 1
    for row in range(len(columns)):
        low, high = n, -1
        for column in columns[row]:
            if 0 <= column < n:
                low, high = min(low, column), max(high, column)
        widest = max(widest, high - low + 1)
    return widest


@kernel
def _add_rows(
    columns: Array,
    slopes: Array,
    misses: Array,
    weight: Array,
    band: Array,
    right: Array,
    corner: Array,
) -> None:
    """Entry (i, j <= i) of the band is kept at [i, width - 1 - (i - j)]."""
    (n, width), k = band.shape, len(corner)
    dense, shared, own = np.zeros(width), np.empty(columns.shape[1], np.int64), np.zeros(k + 1)
    for row in range(len(columns)):
        low, high, count = n, -1, 0
        for a in range(columns.shape[1]):
            if 0 <= columns[row, a] < n:
                low, high = min(low, columns[row, a]), max(high, columns[row, a])
        for a in range(columns.shape[1]):
            column = columns[row, a]
            if column >= n:
                if own[column - n] == 0 and slopes[row, a] != 0:
                    shared[count], count = column - n, count + 1
                own[column - n] += slopes[row, a]
            elif column >= 0:
                dense[column - low] += slopes[row, a]
        shared[count:], own[k] = k, misses[row]
        for a in range(high - low + 1):
            if dense[a] != 0:
                lever, i, first = weight[row] * dense[a], np.uintp(low + a), width - 1 - a
                for b in range(a + 1):
                    band[i, np.uintp(first + b)] += lever * dense[b]
                for b in range(count):
                    right[i, shared[b]] += lever * own[shared[b]]
                right[i, k] += lever * own[k]
        for a in range(count):
            lever = weight[row] * own[shared[a]]
            corner[shared[a], k] += lever * own[k]
            for b in range(count):
                if shared[b] <= shared[a]:
                    corner[shared[a], shared[b]] += lever * own[shared[b]]
        for a in range(high - low + 1):
            dense[a] = 0.0
        for a in range(count):
            own[shared[a]] = 0.0


@kernel
def _factorise(band: Array) -> None:
    """Overwrite it with L, and its diagonal with 1 / D."""
    n, width = band.shape
    last, scaled = width - 1, np.zeros(width)
    for i in range(n):
        first, pivot = max(last - i, 0), band[i, last]
        while first < last and band[i, first] == 0:
            first += 1
        for a in range(first, last):
            j, total = np.uintp(i - last + a), band[i, a]
            for b in range(first, a):
                total -= scaled[np.uintp(b)] * band[j, np.uintp(last - a + b)]
            scaled[a], band[i, a] = total, total * band[j, last]
            pivot -= total * band[i, a]
        band[i, last] = 1 / max(pivot, _RIDGE * band[i, last])


@kernel
def _solve(band: Array, vectors: Array) -> None:
    n, count, last = len(band), vectors.shape[1], band.shape[1] - 1
    for i in range(n):
        for a in range(max(last - i, 0), last):
            factor, j = band[i, a], i - last + a
            if factor != 0:
                for c in range(count):
                    vectors[i, c] -= factor * vectors[j, c]
    for i in range(n):
        for c in range(count):
            vectors[i, c] *= band[i, last]
    for i in range(n - 1, -1, -1):
        for a in range(max(last - i, 0), last):
            factor, j = band[i, a], i - last + a
            if factor != 0:
                for c in range(count):
                    vectors[j, c] -= factor * vectors[i, c]


@kernel
def _invert(band: Array) -> Array:
    """Takahashi's recurrence. Entry (i, j) of the inverse is at [i, width - 1 + j - i]."""
    n, width = band.shape
    last, inverse, column = width - 1, np.zeros((n, 2 * width - 1)), np.zeros(width)
    for j in range(n - 1, -1, -1):
        reach, diagonal = min(last, n - 1 - j), band[j, last]
        for a in range(1, reach + 1):
            column[a] = band[j + a, last - a]
        for a in range(1, reach + 1):
            i, total = np.uintp(j + a), 0.0
            for b in range(1, reach + 1):
                total -= column[np.uintp(b)] * inverse[i, np.uintp(last - a + b)]
            inverse[i, last - a] = inverse[j, last + a] = total
            diagonal -= column[a] * total
        inverse[j, last] = diagonal
    return inverse


@kernel
def quadratic_forms(columns: Array, slopes: Array, inverse: Array) -> Array:
    """j'H⁻¹j (m,) for each row's slopes j within the band."""
    n, middle = len(inverse), inverse.shape[1] // 2
    forms, used = np.zeros(len(columns)), np.empty(columns.shape[1], np.int64)
    values = np.empty(columns.shape[1])
    for row in range(len(columns)):
        count, total = 0, 0.0
        for a in range(columns.shape[1]):
            if 0 <= columns[row, a] < n:
                used[count], values[count], count = columns[row, a], slopes[row, a], count + 1
        for a in range(count):
            i, inner = used[a], 0.0
            for b in range(a):
                inner += values[b] * inverse[np.uintp(i), np.uintp(middle + used[b] - i)]
            total += values[a] * (2 * inner + values[a] * inverse[i, middle])
        forms[row] = total
    return forms


@kernel
def _pull(columns: Array, slopes: Array, weight: Array, misses: Array, size: int) -> Array:
    pull = np.zeros((size, misses.shape[1]))
    for row in range(len(columns)):
        for a in range(columns.shape[1]):
            column = columns[row, a]
            if column >= 0:
                lever = weight[row] * slopes[row, a]
                for c in range(misses.shape[1]):
                    pull[column, c] += lever * misses[row, c]
    return pull


@kernel
def _times(columns: Array, slopes: Array, steps: Array) -> Array:
    values = np.zeros((len(columns), steps.shape[1]))
    for row in range(len(columns)):
        for a in range(columns.shape[1]):
            column = columns[row, a]
            if column >= 0:
                for c in range(steps.shape[1]):
                    values[row, c] += slopes[row, a] * steps[column, c]
    return values
