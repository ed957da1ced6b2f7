"""Which variables each reading depends on, and where they sit in the normal equations."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import RANGE, Model
from locmds.numerics.dense import packed
from locmds.numerics.graphs import grouped, groups_of
from locmds.numerics.sums import sum_by

if TYPE_CHECKING:
    from locmds.numerics.sparse import SparseFactor

# The most unknowns for which a dense factorisation beats a sparse one: alone, and in vector lanes.
_DENSE_ALONE, _DENSE_IN_LANES, _FEWEST_LANES = 64, 160, 8
# The trials in a tile: enough to hide Python's overhead, and few enough for the cache.
_LANES, _LANES_IF_TINY, _TINY = 128, 1024, 8


class Term(NamedTuple):
    """Rows of one model. Each reads any number of nodes, and has one offset taken off it."""

    model: Model | None  # None if linear: then a row's slopes are part of its data
    nodes: Array  # (m, k)
    offset: Array  # (m,): a heading or a clock; offset 0 is the constant zero
    # Whether the heading turns a tilted frame, and so is not simply taken off. A row's data then
    # include its pitch and roll, or if it is linear its slope for the heading.
    tilted: bool = False

    def take(self, rows: Array) -> "Term":
        return self._replace(nodes=self.nodes[rows], offset=self.offset[rows])


class Block(NamedTuple):
    """The places of a term's variables: its nodes' coordinates, then its offset."""

    entries: Array  # (m, width) in the state
    columns: Array  # (m, width) among the unknowns, or -1 for a constant
    slots: Array  # (m, pairs of columns) where their product goes in the matrix, or -1


class Layout:
    """The structure of a least-squares problem, shared by its trials.

    A state is n * d coordinates, then the offsets. `free` (n, d) and `free_offsets` mark the
    unknowns. A *part* is a set of unknowns that no row ties to any other.
    """

    def __init__(
        self, terms: Sequence[Term], free: Array, free_offsets: Array, trials: int
    ) -> None:
        self.terms, self.free, self.free_offsets, self.trials = terms, free, free_offsets, trials
        self.nodes, self.dim = free.shape
        self.movable: Array = np.any(free, axis=1)
        self.unknowns = np.flatnonzero(np.concatenate([free.ravel(), free_offsets]))
        count = len(self.unknowns)
        self.column = np.full(free.size + len(free_offsets), -1)
        self.column[self.unknowns] = np.arange(count)
        self.dense = count <= (_DENSE_ALONE if trials < _FEWEST_LANES else _DENSE_IN_LANES)
        self.lanes = 1 if not self.dense else _LANES if count > _TINY else _LANES_IF_TINY
        self.linearised: Layout | None = None  # kept here by a surface, to be built once
        self._describe_rows()
        self._find_parts()

    def _describe_rows(self) -> None:
        counts = [len(term.nodes) for term in self.terms]
        ends = np.cumsum([0, *counts]).tolist()
        self.spans = [slice(ends[k], ends[k + 1]) for k in range(len(counts))]
        self.term_of = np.repeat(np.arange(len(counts)), counts)
        self.links = np.concatenate([term.nodes.take([0, -1], axis=1) for term in self.terms])
        self.offset = np.concatenate([term.offset for term in self.terms])
        # All nodes of each row (m, widest): its first, its last, and then any others. A row with
        # fewer has -1 for the rest in `_places`, and its last node again in `members`.
        self.members = self._places = self.links
        if (widest := max(term.nodes.shape[1] for term in self.terms)) > 2:
            self._places = np.pad(self.links, ((0, 0), (0, widest - 2)), constant_values=-1)
            for term, span in zip(self.terms, self.spans, strict=True):
                self._places[span, 2 : term.nodes.shape[1]] = term.nodes[:, 1:-1]
            self.members = np.where(self._places < 0, self.links[:, 1:], self._places)
        models = [term.model for term in self.terms]
        self.angular = np.repeat([bool(model and model.angular) for model in models], counts)
        self.metric = np.repeat([not model or model.metric for model in models], counts)
        self.ranging = np.repeat([model == RANGE for model in models], counts) & (self.offset == 0)
        self.tilted = any(term.tilted for term in self.terms)
        self.free_headings = self.free_offsets.copy()
        self.free_headings[self.offset[~self.angular]] = False

    def _find_parts(self) -> None:
        """An owner is a node or an offset."""
        nodes, dim = self.nodes, self.dim
        owners = [np.column_stack([term.nodes, nodes + term.offset]) for term in self.terms]
        ties = [row[:, [a, b]] for row in owners for a in range(row.shape[1]) for b in range(a)]
        part = groups_of(np.concatenate(ties), np.concatenate([self.movable, self.free_offsets]))
        owner = np.append(np.arange(nodes * dim) // dim, nodes + np.arange(len(self.free_offsets)))
        self.parts, self.node_part = max(int(part.max()) + 1, 1), part[:nodes]
        self.part_of = np.where(self.column >= 0, part[owner], -1)
        self.column_part = self.part_of[self.unknowns]
        self.row_part = np.concatenate([part[row.T.copy()].max(axis=0) for row in owners])
        owner = owner[self.unknowns]
        first_sibling, after = owner.searchsorted(owner), owner.searchsorted(owner, "right")
        self.siblings = np.minimum(first_sibling + np.arange(dim)[:, None], after - 1)

    @cached_property
    def _slots(self) -> tuple[Any, list[Array], list[Block]]:
        """Made only when they are asked for: they are most of a layout, and a track needs none."""
        size, by_node = self.free.size, np.arange(self.free.size).reshape(self.free.shape)
        entries = [
            np.column_stack([*by_node[term.nodes.T], size + term.offset]) for term in self.terms
        ]
        columns, of_node = [self.column[each] for each in entries], self.column[by_node]
        pairs = [(of_node[:, :, None], of_node[:, None, :]), (self.column, self.column)]
        for each in columns:
            first, second = np.nonzero(np.tri(each.shape[1], dtype=bool))
            pairs.append((each.take(first, axis=1), each.take(second, axis=1)))
        cells = [(np.maximum(*pair), np.minimum(*pair)) for pair in pairs]
        if self.dense:
            factor = None
            slots = [np.where(column < 0, -1, packed(row, column)) for row, column in cells]
        else:
            from locmds.numerics.sparse import SparseFactor

            factor, slots = SparseFactor.holding(len(self.unknowns), cells)
        tables = zip(entries, columns, slots[2:], strict=True)
        return factor, slots[:2], [Block(*map(np.ascontiguousarray, each)) for each in tables]

    @property
    def factor(self) -> "SparseFactor":
        return cast("SparseFactor", self._slots[0])

    @property
    def node_slots(self) -> Array:
        return self._slots[1][0]

    @property
    def entry_slots(self) -> Array:
        return self._slots[1][1]

    @property
    def blocks(self) -> list[Block]:
        return self._slots[2]

    @cached_property
    def diagonal(self) -> Array:
        return np.asarray(self.entry_slots[self.unknowns])

    @cached_property
    def slot_count(self) -> int:
        return int(self.diagonal.max(initial=-1)) + 1

    def terms_of(self, rows: Array) -> list[Term]:
        """The terms with only these rows, which are in ascending order."""
        return [
            term.take(rows[self.term_of[rows] == k] - span.start)
            for k, (term, span) in enumerate(zip(self.terms, self.spans, strict=True))
        ]

    @cached_property
    def link_incidence(self) -> tuple[Array, Array]:
        """Where each node's list starts, and the lists: indices into the flattened links."""
        return grouped(self.links.ravel(), self.nodes)

    @cached_property
    def incidence(self) -> tuple[Array, Array]:
        """Likewise, into the flattened members."""
        if self.members is self.links:
            return self.link_incidence
        used = np.flatnonzero(self._places >= 0)
        starts, order = grouped(self._places.ravel()[used], self.nodes)
        return starts, used[order]

    def rows_at(self, nodes: Array) -> tuple[Array, Array, Array]:
        """For every row at a listed node: its place in the list, the row, and the node's place
        among the row's members."""
        starts, order = self.incidence
        degree = starts[nodes + 1] - starts[nodes]
        lane = np.repeat(np.arange(len(nodes)), degree)
        found = order[np.arange(len(lane)) + (starts[nodes] - np.cumsum(degree) + degree)[lane]]
        row, place = np.divmod(found, self.members.shape[1])
        return lane, row, place

    def count_at_nodes(self, values: Array) -> Array:
        """Sums (trials, n) of values (trials, m) over each node's rows."""
        total, *others = (sum_by(column, values, self.nodes) for column in self._places.T)
        for other in others:
            total += other
        return total

    def by_row(self, values: Array) -> Array:
        """Values (trials, terms), shaped to go with an array (trials, m)."""
        return values if len(self.terms) == 1 else values.take(self.term_of, axis=1)

    def sum_by_term(self, values: Array) -> Array:
        """Sums (trials, terms) of values (trials, m)."""
        sums = np.empty((len(values), len(self.spans)), np.result_type(values, np.int64))
        for term, span in enumerate(self.spans):
            np.add.reduce(values[:, span], axis=1, out=sums[:, term])
        return sums

    def sum_by_part(self, values: Array) -> Array:
        """Sums (parts, lanes) of values (unknowns, lanes)."""
        if self.parts == 1:
            return np.add.reduce(values, axis=0, keepdims=True)
        return sum_by(self.column_part, values.T, self.parts).T

    def positions(self, state: Array) -> Array:
        """A view of the coordinates (..., n, d) in a state (..., s)."""
        return state[..., : self.free.size].reshape(*state.shape[:-1], self.nodes, self.dim)

    def offsets(self, state: Array) -> Array:
        return state[..., self.free.size :]

    def as_state(self, values: Array) -> Array:
        """Values (..., unknowns) at their places (..., s) in a state of zeros."""
        state = np.zeros((*values.shape[:-1], len(self.column)))
        state[..., self.unknowns] = values
        return state
