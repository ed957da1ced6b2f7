"""LDL' factorisation of one large sparse symmetric matrix, and chosen entries of its inverse."""

import numpy as np
import qdldl
from scipy.sparse import csc_matrix

from locmds.arrays import Array, kernel


class SparseFactor:
    """Factorises matrices of one pattern: the entries (rows, columns) of a lower triangle.

    The entries are sorted by row and then by column, and include the whole diagonal. Arrays have
    a last axis of one lane, to match `DenseFactor`.
    """

    def __init__(self, rows: Array, columns: Array) -> None:
        size = int(rows[-1]) + 1
        starts = np.searchsorted(rows, np.arange(size + 1))
        identity = (rows == columns).astype(float)
        self._matrix = csc_matrix((identity, columns, starts), shape=(size, size))
        self._solver = qdldl.Solver(self._matrix, upper=True)
        self._rows, self._columns = rows, columns

    def update(self, values: Array) -> "SparseFactor":
        self._matrix.data[:] = values[:, 0]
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
        i, j = place[self._rows[entries]], place[self._columns[entries]]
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
