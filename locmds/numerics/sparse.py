"""LDL' factorisation of one large sparse symmetric matrix, and chosen entries of its inverse."""

from typing import Any, Self, cast

import numpy as np
import qdldl
from scipy.sparse import csc_matrix

from locmds.arrays import Array, kernel


class SparseFactor:
    """Factorises matrices of one pattern, each given as the values of its lower triangle's entries.

    Arrays have a last axis of one lane, to match `DenseFactor`.
    """

    def __init__(self, upper: csc_matrix) -> None:
        self._matrix, self._solver = upper, cast(Any, None)

    @classmethod
    def holding(cls, size: int, cells: list[tuple[Array, Array]]) -> tuple[Self, list[Array]]:
        """One whose pattern has these (rows, columns), with the whole diagonal among them; and the
        number of each cell's entry. A cell in column -1 is left out, and gets -1."""
        used = [column >= 0 for _, column in cells]
        rows, columns = (
            np.concatenate([a[kept] for a, kept in zip(axis, used, strict=True)], dtype=np.int32)
            for axis in zip(*cells, strict=True)
        )
        upper = csc_matrix((np.ones(len(rows), bool), (columns, rows)), (size, size))
        upper.data = np.arange(upper.nnz)
        ends = np.cumsum([np.count_nonzero(kept) for kept in used])
        entries = np.split(np.asarray(upper[columns, rows]).ravel(), ends[:-1])
        slots = [np.full(kept.shape, -1) for kept in used]
        for slot, kept, entry in zip(slots, used, entries, strict=True):
            slot[kept] = entry
        return cls(upper.astype(float)), slots

    def update(self, values: Array) -> Self:
        self._matrix.data[:] = values[:, 0]
        if self._solver is None:
            self._solver = qdldl.Solver(self._matrix, upper=True)
        else:
            self._solver.update(self._matrix, upper=True)
        return self

    def definite(self) -> Array:
        """Whether each unknown's pivot is positive."""
        _, pivots, order = self._solver.factors()
        positive = np.empty(len(order), bool)
        positive[order] = pivots > 0
        return positive[:, None]

    def solve(self, vector: Array) -> Array:
        return np.asarray(self._solver.solve(vector[:, 0]))[:, None]

    def inverse(self, entries: Array) -> Array:
        """The inverse at the given entries of the pattern."""
        lower, pivots, order = self._solver.factors()
        place = np.argsort(order)
        row = self._matrix.indptr.searchsorted(entries, "right") - 1
        i, j = place[row], place[self._matrix.indices[entries]]
        starts, rows = lower.indptr.astype(np.int64), lower.indices.astype(np.int64)
        found = _takahashi(starts, rows, lower.data, pivots, np.maximum(i, j), np.minimum(i, j))
        return found[:, None]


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
            for q in range(np.uintp(starts[k]), np.uintp(starts[k + 1])):
                i = np.uintp(rows[q])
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
