"""Variables that many rows share, such as a scale or the delays of walls."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.problem.layout import Layout

_WORTH_PACKING = 0.5  # of the variables: if a part meets more, dense products are faster


class Border(NamedTuple):
    """A row's slope for its first variable is the value that it measures, as for a scale, and for
    each of its others the number of times that it has it.

    An epoch meets few of a site's walls. So arrays by variable and unknown may be *packed*: each
    part numbers only the variables that it meets, and parts are solved for different ones at once.
    """

    columns: Array  # (m, q), or -1
    size: int
    times: Array  # (m, q)
    places: Array  # (m, q): the same in the numbering of the row's part
    variables: Array | None  # (unknowns, depth): what each place stands for, or -1; None if itself

    @classmethod
    def of(
        cls, columns: Array, size: int, times: Array | None = None, layout: Layout | None = None
    ) -> "Border":
        """With a layout it is packed for that one, if it pays."""
        columns = np.ascontiguousarray(columns)
        times = np.ones(columns.shape) if times is None else np.ascontiguousarray(times, float)
        if layout and not layout.dense:
            order = np.argsort(layout.row_part, kind="stable")
            met = np.full((layout.parts, int(_WORTH_PACKING * size)), -1, np.int32)
            places = np.zeros(columns.shape, np.int64)
            if depth := _number_by_part(columns, size, layout.row_part, order, places, met):
                return cls(columns, size, times, places, met[layout.column_part, :depth])
        return cls(columns, size, times, columns, None)

    @property
    def depth(self) -> int:
        return self.size if self.variables is None else self.variables.shape[1]

    def with_idle_rows(self, count: int) -> "Border":
        columns, times, places = (
            np.pad(numbers, ((0, count), (0, 0)), constant_values=-1)
            for numbers in (self.columns, self.times, self.places)
        )
        return self._replace(columns=columns, times=times, places=places)

    def added(self, values: Array) -> Array:
        """What all but the first variable add (trials, m) to each row, at values (trials, size)."""
        return _added(self.columns, self.times, np.ascontiguousarray(values))

    def by_place(self, values: Array) -> Array:
        """Values (trials, size), shaped to go with an array (trials, depth, unknowns)."""
        return values[:, :, None] if self.variables is None else values[:, self.variables.T]

    def unpacked(self, packed: Array) -> Array:
        """(trials, size, unknowns) from (trials, depth, unknowns)."""
        if self.variables is None:
            return packed
        whole = np.zeros((len(packed), self.size + 1, packed.shape[2]))
        whole[:, self.variables.T, np.arange(packed.shape[2])] = packed
        return whole[:, :-1]

    def products(self, moves: Array, coupling: Array, pull: Array) -> Array:
        """M [C' p] (lanes, size, size + 1), for M (lanes, depth, unknowns) and a tile's C and p."""
        if self.variables is None:
            right = np.concatenate([coupling, pull[None]]).T
            return np.asarray(moves @ np.ascontiguousarray(right))
        left, right = moves[0].T.copy(), coupling[:, :, 0].T.copy()
        half = _half_products(self.variables, left, right, pull[:, 0].copy(), self.size)
        return symmetric(half)[None]


def symmetric(half: Array) -> Array:
    """[S + S' p] from [S p] (k, k + 1, ...), in place."""
    half[:, :-1] += half[:, :-1].swapaxes(0, 1).copy()
    return half


@kernel
def _added(columns: Array, times: Array, values: Array) -> Array:
    sums = np.zeros((len(values), len(columns)))
    for trial in range(len(values)):
        for row in range(len(columns)):
            for slot in range(1, columns.shape[1]):
                if columns[row, slot] >= 0:
                    sums[trial, row] += times[row, slot] * values[trial, columns[row, slot]]
    return sums


@kernel
def _number_by_part(
    columns: Array, size: int, row_part: Array, order: Array, places: Array, met: Array
) -> int:
    """Fill in the places, and the variables that each part meets. Returns the most that one does,
    or zero if there is no room for them."""
    place, seen_in = np.zeros(size, np.int64), np.full(size, -1)
    last, count, depth = -1, 0, 0
    for row in order:
        part = row_part[row]
        if part != last:
            last, count = part, 0
        for slot in range(columns.shape[1]):
            variable = columns[row, slot]
            if variable < 0 or part < 0:
                continue
            if seen_in[variable] != part:
                if count == met.shape[1]:
                    return 0
                seen_in[variable], place[variable], met[part, count] = part, count, variable
                count += 1
            places[row, slot] = place[variable]
        depth = max(depth, count)
    return depth


@kernel
def _half_products(variables: Array, left: Array, right: Array, pull: Array, size: int) -> Array:
    half = np.zeros((size, size + 1))
    for unknown in range(len(pull)):
        for a in range(variables.shape[1]):
            row, factor = variables[unknown, a], left[unknown, a]
            if row < 0:
                break
            half[row, size] += factor * pull[unknown]
            half[row, row] += factor * right[unknown, a] / 2
            for b in range(a):
                half[row, np.uintp(variables[unknown, b])] += factor * right[unknown, b]
    return half
