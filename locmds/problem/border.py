"""Variables that many rows share, such as a scale or the delays of walls."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.problem.layout import Layout

_WORTH_PACKING = 0.5  # of the variables: if a part meets more, dense products are faster


class Border(NamedTuple):
    """A row's slope for its first variable is the value that it measures, as for a scale, and for
    its others one.

    An epoch meets few of a site's walls. So arrays by variable and unknown may be *packed*: each
    part numbers only the variables that it meets, and parts are solved for different ones at once.
    """

    columns: Array  # (m, q), or -1
    size: int
    places: Array  # (m, q): the same in the numbering of the row's part
    variables: Array | None  # (depth, unknowns): what each place stands for, or -1; None if itself

    @classmethod
    def of(cls, columns: Array, size: int, layout: Layout | None = None) -> "Border":
        """With a layout it is packed for that one, if it pays."""
        columns = np.ascontiguousarray(columns)
        if layout and not layout.dense:
            order = np.argsort(layout.row_part, kind="stable")
            places = _numbered_by_part(columns, layout.row_part, order, size)
            if (depth := places.max(initial=0) + 1) <= _WORTH_PACKING * size:
                variables, (row, slot) = np.full((depth, layout.parts), -1), np.nonzero(places >= 0)
                variables[places[row, slot], layout.row_part[row]] = columns[row, slot]
                return cls(columns, size, places, variables.take(layout.column_part, axis=1))
        return cls(columns, size, columns, None)

    @property
    def depth(self) -> int:
        return self.size if self.variables is None else len(self.variables)

    def with_idle_rows(self, count: int) -> "Border":
        columns, places = (
            np.pad(numbers, ((0, count), (0, 0)), constant_values=-1)
            for numbers in (self.columns, self.places)
        )
        return self._replace(columns=columns, places=places)

    def by_place(self, values: Array) -> Array:
        """Values (trials, size), shaped to go with an array (trials, depth, unknowns)."""
        return values[:, :, None] if self.variables is None else values[:, self.variables]

    def unpacked(self, packed: Array) -> Array:
        """(trials, size, unknowns) from (trials, depth, unknowns)."""
        if self.variables is None:
            return packed
        whole = np.zeros((len(packed), self.size + 1, packed.shape[2]))
        whole[:, self.variables, np.arange(packed.shape[2])] = packed
        return whole[:, :-1]

    def products(self, moves: Array, coupling: Array, pull: Array) -> Array:
        """M [C' p] (lanes, size, size + 1), for M (lanes, depth, unknowns) and a tile's C and p."""
        if self.variables is None:
            right = np.concatenate([coupling, pull[None]]).T
            return np.asarray(moves @ np.ascontiguousarray(right))
        return _packed_products(self.variables, moves[0], coupling[..., 0], pull[:, 0], self.size)[
            None
        ]


@kernel
def _numbered_by_part(columns: Array, row_part: Array, order: Array, size: int) -> Array:
    places, place, seen_in = np.full(columns.shape, -1), np.zeros(size, np.int64), np.full(size, -1)
    last, count = -1, 0
    for row in order:
        part = row_part[row]
        if part != last:
            last, count = part, 0
        for slot, variable in enumerate(columns[row]):
            if variable >= 0 and part >= 0:
                if seen_in[variable] != part:
                    seen_in[variable], place[variable] = part, count
                    count += 1
                places[row, slot] = place[variable]
    return places


@kernel
def _packed_products(variables: Array, left: Array, right: Array, pull: Array, size: int) -> Array:
    products = np.zeros((size, size + 1))
    for unknown in range(len(pull)):
        count = 0
        while count < len(variables) and variables[count, unknown] >= 0:
            count += 1
        for a in range(count):
            row, factor = variables[a, unknown], left[a, unknown]
            products[row, size] += factor * pull[unknown]
            for b in range(count):
                products[row, variables[b, unknown]] += factor * right[b, unknown]
    return products
