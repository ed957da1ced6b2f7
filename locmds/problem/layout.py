"""Which entries of a state are unknown, and where they sit in the normal equations."""

from functools import cached_property

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import AZIMUTH, ELEVATION, RANGE
from locmds.numerics.dense import packed
from locmds.numerics.graphs import grouped, groups_of
from locmds.numerics.sums import sum_by
from locmds.problem.assembly import Structure

_PAIRS = {dim: np.tril_indices(2 * dim + 1) for dim in (2, 3)}


class Layout:
    """The structure of a least-squares problem, shared by its trials.

    `ends` (m, 3) holds each row's two nodes and its offset. `free` (n, d) and `free_offsets` mark
    the unknowns. A *part* is a set of unknowns that no row ties to any other.
    """

    def __init__(
        self, model: Array, ends: Array, free: Array, free_offsets: Array, size: float, trials: int
    ) -> None:
        self.nodes, self.dim = nodes, dim = free.shape
        self.model, self.ends, self.size, self.trials = model, ends, size, trials
        self.derived: Layout | None = None  # kept here by whoever needs one, to be built once
        self.links = np.ascontiguousarray(ends[:, :2])
        self.free, self.free_offsets = free, free_offsets
        self.angular = (model == AZIMUTH) | (model == ELEVATION)
        self.ranging = (model == RANGE) & (ends[:, 2] == 0)  # plain ranges, without a clock
        self.free_headings = free_offsets.copy()
        self.free_headings[ends[model == RANGE, 2]] = False
        self.movable: Array = np.any(free, axis=1)
        self.unknowns = np.flatnonzero(np.concatenate([free.ravel(), free_offsets]))
        count = len(self.unknowns)
        self.dense = count <= (64 if trials < 8 else 160)
        # The trials in a tile: enough to hide Python's overhead, and few enough for the cache.
        self.lanes = 1 if not self.dense else 128 if count > 8 else 1024
        self.column = np.full(free.size + len(free_offsets), -1)
        self.column[self.unknowns] = np.arange(count)
        coordinates = (self.links[:, :, None] * dim + np.arange(dim)).reshape(-1, 2 * dim)
        entries = np.concatenate([coordinates, ends[:, 2:] + free.size], axis=1)
        columns = self.column[entries]

        # An owner is a node or an offset.
        owner = np.concatenate([np.arange(free.size) // dim, nodes + np.arange(len(free_offsets))])
        owners = ends + np.array([0, 0, nodes])
        ties = np.concatenate([self.links, owners[:, 1:], owners[:, ::2]])
        part = groups_of(ties, np.concatenate([self.movable, free_offsets]))
        self.parts = max(int(part.max()) + 1, 1)
        self.part_of = np.where(self.column >= 0, part[owner], -1)
        self.row_part = np.maximum.reduce(part[owners.T.copy()], initial=-1)
        owner = owner[self.unknowns]
        first_sibling, after = owner.searchsorted(owner), owner.searchsorted(owner, "right")
        self.siblings = np.minimum(first_sibling + np.arange(dim)[:, None], after - 1)

        by_node = self.column[: free.size].reshape(nodes, dim)
        first, second = _PAIRS[dim]
        pairs = [
            (columns[:, first], columns[:, second]),
            (by_node[:, :, None], by_node[:, None, :]),
            (self.column, self.column),
        ]
        cells = [(np.maximum(*pair), np.minimum(*pair)) for pair in pairs]
        if self.dense:
            slots = [np.where(column < 0, -1, packed(row, column)) for row, column in cells]
        else:
            from locmds.numerics.sparse import SparseFactor

            self.factor, slots = SparseFactor.holding(count, cells)
        row_slots, self.node_slots, self.entry_slots = slots
        self.diagonal = self.entry_slots[self.unknowns]
        self.slot_count = int(self.diagonal.max(initial=-1)) + 1
        self.column_part = self.part_of[self.unknowns]
        tables = entries, np.ascontiguousarray(columns), np.ascontiguousarray(row_slots)
        self.structure = Structure(dim, free.size, 1e-5 * size, model, *tables, self.row_part)

    @cached_property
    def by_model(self) -> list[tuple[int, Array | slice]]:
        """Each model that is in use, with its rows."""
        used = np.flatnonzero(np.bincount(self.model)).tolist()
        return [(k, np.flatnonzero(self.model == k) if used[1:] else slice(None)) for k in used]

    @cached_property
    def incidence(self) -> tuple[Array, Array]:
        """Where each node's list starts, and the lists: indices into the flattened links."""
        return grouped(self.links.ravel(), self.nodes)

    def rows_at(self, nodes: Array) -> tuple[Array, Array, Array]:
        """For every row at a listed node: its place in the list, the row, and if it starts
        there."""
        starts, order = self.incidence
        degree = starts[nodes + 1] - starts[nodes]
        lane = np.repeat(np.arange(len(nodes)), degree)
        found = order[np.arange(len(lane)) + (starts[nodes] - np.cumsum(degree) + degree)[lane]]
        return lane, found // 2, found % 2 == 0

    def count_at_nodes(self, values: Array) -> Array:
        """Sums (trials, n) of values (trials, m) over each node's rows."""
        first, second = (sum_by(self.links[:, end], values, self.nodes) for end in (0, 1))
        first += second
        return first

    @property
    def squared_slopes(self) -> Array:
        """(m,): times a row's weight, about how stiffly it holds its nodes."""
        return np.where(self.model == RANGE, 1, self.size**-2)

    def unknowns_at_nodes(self, on_surface: bool) -> Array:
        """How many readings each node (n,) needs for its coordinates, heading and clocks."""
        owner = np.zeros(len(self.free_offsets), int)
        owner[self.ends[:, 2]] = self.ends[:, 0]
        own = np.bincount(owner[self.free_offsets], minlength=self.nodes)
        return np.asarray(self.free.sum(axis=1) - on_surface + own)

    def sum_by_part(self, values: Array) -> Array:
        """Sums (parts, lanes) of values (unknowns, lanes)."""
        if self.parts == 1:
            return np.add.reduce(values, axis=0, keepdims=True)
        return sum_by(self.column_part, values.T, self.parts).T

    def positions(self, state: Array) -> Array:
        """A view of the coordinates (trials, n, d) in a state."""
        return state[:, : self.free.size].reshape(len(state), self.nodes, self.dim)

    def offsets(self, state: Array) -> Array:
        return state[:, self.free.size :]
