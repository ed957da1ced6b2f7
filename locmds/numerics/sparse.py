"""LDL' factorisation of one large sparse symmetric matrix, and chosen entries of its inverse."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import qdldl
from scipy.sparse import csc_matrix

from locmds.arrays import Array, kernel
from locmds.numerics.graphs import grouped


class _Pattern(NamedTuple):
    """Where the factor L has entries, with the unknowns in an order that keeps them few."""

    order: Array
    starts: Array  # of each column of L, below its diagonal, in `rows`
    rows: Array
    row_starts: Array  # of each row of L in `columns`
    columns: Array
    entry_starts: Array  # of each column of the matrix in `entries`
    entries: Array
    entry_row: Array  # of each of the matrix's entries, in that order of the unknowns
    entry_column: Array

    @classmethod
    def of(cls, starts: Array, first: Array) -> "_Pattern":
        """qdldl finds it, from a matrix with these entries that is sure to be definite."""
        size = len(starts) - 1
        second = np.arange(size).repeat(np.diff(starts))
        upper = csc_matrix((np.where(first == second, size, 1.0), first, starts), (size, size))
        lower, _, order = qdldl.Solver(upper, upper=True).factors()
        place, by_row = np.argsort(order), lower.tocsr()
        row, column = (end(place[first], place[second]) for end in (np.maximum, np.minimum))
        lists = lower.indptr, lower.indices, by_row.indptr, by_row.indices
        indices = order, *lists, *grouped(column, len(order)), row, column
        return cls(*(each.astype(np.uint32) for each in indices))  # numba tests signed ones


class SparseFactor:
    """Factorises matrices of one pattern, each given as the values of its lower triangle's entries.

    Arrays have a last axis of one lane, to match `DenseFactor`. qdldl would do the arithmetic too,
    but it shows its pivots only with a copy of the whole factor, and each Newton step needs them.
    """

    def __init__(self, starts: Array, columns: Array) -> None:
        self._starts, self._columns = starts, columns  # of the entries, row by row
        self._lower = self._pivots = np.empty(0)

    @cached_property
    def _pattern(self) -> _Pattern:
        return _Pattern.of(self._starts, self._columns)

    @classmethod
    def holding(cls, size: int, cells: list[tuple[Array, Array]]) -> tuple[Self, list[Array]]:
        """One whose pattern has these (rows, columns), with the whole diagonal among them; and the
        number of each cell's entry. A cell in column -1 is left out, and gets -1."""
        rows, columns = (
            np.concatenate([part.ravel() for part in axis], dtype=np.int32)
            for axis in zip(*cells, strict=True)
        )
        starts, indices, numbers = _number_entries(rows, columns, size)
        slots = np.split(numbers, np.cumsum([row.size for row, _ in cells])[:-1])
        shaped = [slot.reshape(row.shape) for slot, (row, _) in zip(slots, cells, strict=True)]
        return cls(starts, indices), shaped

    def update(self, values: Array) -> Self:
        pattern = self._pattern
        if not len(self._pivots):
            self._lower, self._pivots = np.empty(len(pattern.rows)), np.empty(len(pattern.order))
        _factorise(*pattern[1:-1], np.ascontiguousarray(values[:, 0]), self._lower, self._pivots)
        return self

    def definite(self) -> Array:
        """Whether each unknown's pivot is positive."""
        positive = np.empty(len(self._pivots), bool)
        positive[self._pattern.order] = self._pivots > 0
        return positive[:, None]

    def solve(self, vector: Array) -> Array:
        order, starts, rows = self._pattern[:3]
        solution, ordered = np.empty(len(order)), vector[:, 0].take(order)
        _solve(starts, rows, self._lower, self._pivots, ordered)
        solution[order] = ordered
        return solution[:, None]

    def inverse(self, entries: Array) -> Array:
        """The inverse at the given entries of the pattern."""
        pattern = self._pattern
        wanted = pattern.entry_row[entries], pattern.entry_column[entries]
        return _takahashi(pattern.starts, pattern.rows, self._lower, self._pivots, *wanted)[:, None]


@kernel
def _number_entries(rows: Array, columns: Array, size: int) -> tuple[Array, Array, Array]:
    """Where each row starts among the distinct cells, their columns, and each cell's number."""
    newest, earlier = np.full(size, -1), np.empty(len(rows), np.int32)  # a list for each column
    for cell in range(len(rows)):
        if columns[cell] >= 0:
            earlier[cell], newest[columns[cell]] = newest[columns[cell]], cell
    numbers, last, starts = np.full(len(rows), -1), np.full(size, -1), np.zeros(size + 1, np.int64)
    for column in range(size):
        cell = newest[column]
        while cell >= 0:
            row = rows[cell]
            starts[row + 1] += last[row] != column
            last[row], numbers[cell] = column, starts[row + 1] - 1
            cell = earlier[cell]
    for row in range(size):
        starts[row + 1] += starts[row]
    distinct = np.empty(starts[size], np.int32)
    for cell in range(len(rows)):
        if columns[cell] >= 0:
            numbers[cell] += starts[rows[cell]]
            distinct[numbers[cell]] = columns[cell]
    return starts, distinct, numbers


@kernel
def _factorise(
    starts: Array,
    rows: Array,
    row_starts: Array,
    columns: Array,
    entry_starts: Array,
    entries: Array,
    entry_row: Array,
    values: Array,
    lower: Array,
    pivots: Array,
) -> None:
    """Each column is the matrix's, less a multiple of each earlier one that reaches its row."""
    column, reached, one = np.zeros(len(pivots)), starts.astype(np.uintp), np.uintp(1)
    for j in range(len(pivots)):
        for at in range(entry_starts[j], entry_starts[j + 1]):
            column[entry_row[entries[at]]] = values[entries[at]]
        e, last = np.uintp(row_starts[j]), np.uintp(row_starts[j + 1])
        while e < last:
            k = np.uintp(columns[e])
            p, twin = reached[k], reached[k + one]
            count, multiple = starts[k + one] - p, lower[p] * pivots[k]
            # A node's x and y have columns of one shape, which go in one pass.
            if k + one < j and rows[starts[k]] == k + one and starts[k + one + one] - twin == count:
                second = lower[twin] * pivots[k + one]
                for q in range(count):
                    column[rows[p + q]] -= multiple * lower[p + q] + second * lower[twin + q]
                reached[k + one] += one
                e += one
            else:
                for q in range(count):
                    column[rows[p + q]] -= multiple * lower[p + q]
            reached[k] += one
            e += one
        pivots[j], column[j] = column[j], 0.0
        for p in range(starts[j], starts[j + 1]):
            lower[p], column[rows[p]] = column[rows[p]] / pivots[j], 0.0


@kernel
def _solve(starts: Array, rows: Array, lower: Array, pivots: Array, vector: Array) -> None:
    for j in range(len(pivots)):
        own = vector[j]
        for p in range(starts[j], starts[j + 1]):
            vector[rows[p]] -= lower[p] * own
    for j in range(len(pivots) - 1, -1, -1):
        own = vector[j] / pivots[j]
        for p in range(starts[j], starts[j + 1]):
            own -= lower[p] * vector[rows[p]]
        vector[j] = own


@kernel
def _takahashi(
    starts: Array, rows: Array, lower: Array, pivots: Array, want_row: Array, want_column: Array
) -> Array:
    """Work out the inverse on the factor's own pattern, from the last column to the first."""
    size = len(pivots)
    below, diagonal = np.empty(len(lower)), np.empty(size)
    column, total = np.zeros(size), np.zeros(size)
    for j in range(size - 1, -1, -1):
        for p in range(starts[j], starts[j + 1]):
            column[rows[p]] = lower[p]
            total[rows[p]] = 0.0
        for p in range(starts[j], starts[j + 1]):
            k, gathered = rows[p], 0.0
            for q in range(starts[k], starts[k + 1]):
                i = rows[q]
                total[i] -= below[q] * lower[p]
                gathered += below[q] * column[i]
            total[k] -= gathered + diagonal[k] * lower[p]
        diagonal[j] = 1.0 / pivots[j]
        for p in range(starts[j], starts[j + 1]):
            below[p] = total[rows[p]]
            diagonal[j] -= lower[p] * below[p]
            column[rows[p]] = 0.0
    found = np.empty(len(want_row))
    for e in range(len(found)):
        j = want_column[e]
        found[e] = diagonal[j]
        for p in range(starts[j], starts[j + 1]):
            if rows[p] == want_row[e]:
                found[e] = below[p]
                break
    return found
