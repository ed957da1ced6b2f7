"""Where a layout looks folded: its residuals cluster, or nodes crowd without hearing each other."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from locmds.arrays import Array
from locmds.models.losses import Capped
from locmds.noise.robust import BELIEVED
from locmds.noise.variance import robust_factors
from locmds.numerics.graphs import widen
from locmds.numerics.growth import Facets, Graph, grow, relaxed
from locmds.search.loop import Proposal, Search
from locmds.search.modes import MOVED
from locmds.starts.sparse import REPULSION, range_graphs
from locmds.starts.surfaces import facets_near

_STRAINED = 3.0  # standard deviations of a node's chi-square
_SWEEPS = 30  # of relaxation, which cost about as much as one step of a descent
_ASTRAY = 0.2  # of a typical link: outliers that are left in the ranges shift a node by less
_IGNORED = 0.75  # of a loss's cap: a reading that costs more is an outlier


class Site:
    """One trial of a search, with its suspects kept up to date as proposals are taken."""

    def __init__(self, search: Search, trial: int, graph: Graph, axes: int, limits: Array) -> None:
        self.search, self.trial, self.one = search, trial, np.array([trial])
        self.graph, self.links, self.axes = graph, graph.links, axes
        self.dim = 2 if search.batch.surface else axes  # in which a node can move
        self.problem, self.spacing = search.problem.take(self.one), search.spacing.take(self.one)
        self.layout, self.is_anchor = search.layout, search.batch.is_anchor
        self.size = float(self.problem.size[0, 0])
        self._most_cost = limits
        self._suspect = self._crowded = np.zeros(self.layout.nodes, bool)
        self._stale = np.ones(self.layout.nodes, bool)  # whose surroundings have changed since

    @classmethod
    def each(cls, search: Search) -> Iterator["Site"]:
        (graphs, axes), limits = range_graphs(search.batch), _cost_limits(search)
        for trial, graph in enumerate(graphs):
            if len(graph.lengths):
                yield cls(search, trial, graph, axes, limits[trial])

    @property
    def state(self) -> Array:
        return np.asarray(self.search.state[self.one])

    @property
    def here(self) -> Array:
        return np.asarray(self.layout.positions(self.state)[0])

    @property
    def gain(self) -> Array:
        """Of each node's region (n,), by the last proposal."""
        return np.asarray(self.search.gain[self.trial])

    @property
    def suspects(self) -> Array:
        """The nodes (n,) whose residuals stand out, or that are crowded."""
        if self._stale.any():
            costs = self.layout.count_at_nodes(self.problem.costs(self.state))[0]
            crowded = self.spacing.crowded(self.problem, self.state, self._stale)[0]
            self._crowded = np.where(self._stale, crowded, self._crowded)
            self._suspect, self._stale[:] = self._crowded | (costs > self._most_cost), False
        return self._suspect

    def propose(self, positions: Array, whole: bool = False) -> Iterator[Proposal]:
        """Only what would not slide back is tried, so that nothing else joins its regions."""
        before = self.here
        positions = np.where(self.layout.free, positions, before)
        astray = self._astray(positions, before)
        if not astray.any():
            self.search.gain[self.trial] = 0
            return
        if not whole:
            positions = np.where(widen(self.links, astray, 1)[:, None], positions, before)
        yield Proposal(self.one, positions[None], whole)
        moved = np.linalg.norm(self.here - before, axis=1) > MOVED * self.size
        if moved.any():
            self._stale |= widen(self.links, moved, 2)  # a stranger is two links away

    def _astray(self, positions: Array, before: Array) -> Array:
        """The nodes (n,) that are still elsewhere once the moved ones have relaxed."""
        moved = (positions != before).any(axis=1)
        if self.search.batch.surface:  # which relaxing would leave
            return np.asarray(moved)
        eased = relaxed(self.graph, positions[:, : self.axes], moved, _SWEEPS)
        gaps = np.linalg.norm(eased - before[:, : self.axes], axis=1)
        return np.asarray(gaps > _ASTRAY * self.size)

    def regrown(self, positions: Array, removed: Array) -> Array:
        """The positions (n, d), with the `removed` nodes grown anew from the others."""
        kept = np.where(removed[:, None], np.nan, positions[:, : self.axes])
        grown, positions = (
            grow(self.graph, kept, ~removed, REPULSION, self._facets),
            positions.copy(),
        )
        np.copyto(positions[:, : self.axes], grown, where=~np.isnan(grown))
        return positions

    @cached_property
    def _facets(self) -> Facets | None:
        surface = self.search.batch.surface
        return facets_near(surface, self.here, self.size) if surface and self.axes == 3 else None


def _cost_limits(search: Search) -> Array:
    """(trials, n): what a node's readings may cost before it is suspected."""
    problem, term = search.problem, list(search.batch.readings).index("range")
    level = np.minimum(robust_factors(problem, search.state)[:, [term]], BELIEVED)
    rows = search.layout.count_at_nodes(problem.weight > 0)
    limits: Array = level * (rows + _STRAINED * np.sqrt(2 * rows))
    if isinstance(problem.loss, Capped):  # the usual share of outliers is no sign of a fold
        cap = problem.loss.width
        ignored = (problem.costs(search.state) > _IGNORED * cap).sum(axis=1, keepdims=True)
        usual = rows * ignored / np.maximum(rows.sum(axis=1, keepdims=True) / 2, 1)
        limits += cap * (usual + np.sqrt(usual))
    return limits
