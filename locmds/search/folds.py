"""Find where a sparse network is folded over itself, and lay those regions out anew.

A fold shows as residuals that cluster, or as nodes that crowd without hearing each other.
"""

from collections.abc import Iterator

import numpy as np

from locmds.arrays import Array
from locmds.models.losses import Capped
from locmds.models.odds import AS_GOOD
from locmds.noise.variance import robust_factors
from locmds.numerics.graphs import widen
from locmds.numerics.growth import Graph, grow
from locmds.search.loop import Proposal, Search
from locmds.search.mirrors import mirrors
from locmds.search.modes import MOVED
from locmds.starts.limbs import limbs
from locmds.starts.sparse import bent_onto, range_graphs

_NECKS = (0.15, 0.3)  # widths to look for, in typical links


def mend_folds(search: Search) -> Iterator[Proposal]:
    graphs, dim = range_graphs(search.batch)
    for trial, graph in enumerate(graphs):
        if len(graph.lengths):
            yield from _Repair(search, trial).run(graph, 2 if search.batch.surface else dim)


class _Repair:
    """Proposes new layouts for one trial, and watches what becomes of them."""

    def __init__(self, search: Search, trial: int) -> None:
        self.search, self.trial, self.one = search, trial, np.array([trial])
        self.problem, self.spacing = search.problem.take(self.one), search.spacing.take(self.one)
        self.layout, self.is_anchor = search.layout, search.batch.is_anchor
        self.size, problem = float(self.problem.size[0, 0]), self.problem
        term = list(search.batch.readings).index("range")
        level = min(float(robust_factors(problem, self.state)[0, term]), 4.0)
        rows = self.layout.count_at_nodes(problem.weight > 0)[0]
        self.most_cost = level * (rows + 3 * np.sqrt(2 * rows))
        if isinstance(problem.loss, Capped):  # the usual share of outliers is no sign of a fold
            cap = problem.loss.width
            usual = rows * (problem.costs(self.state) > 0.75 * cap).sum() / (rows.sum() / 2)
            self.most_cost += cap * (usual + np.sqrt(usual))
        self.suspect = self.crowded = np.zeros(self.layout.nodes, bool)
        self.stale = np.ones(self.layout.nodes, bool)  # whose surroundings have changed since

    @property
    def state(self) -> Array:
        return np.asarray(self.search.state[self.one])

    @property
    def here(self) -> Array:
        return np.asarray(self.layout.positions(self.state)[0])

    def run(self, graph: Graph, dim: int) -> Iterator[Proposal]:
        for _ in range(4):
            yield from self._regrow(graph, dim)
            gain = 0.0
            for start in self._flips(graph, dim):
                yield from self._try(start, True)
                gain = max(gain, self.search.gain[self.trial].max())
            if gain < AS_GOOD:
                break

    def _regrow(self, graph: Graph, dim: int) -> Iterator[Proposal]:
        links, source, rng = graph.links, ~self.is_anchor, np.random.default_rng(0)
        between, tries = links[source[links].all(axis=1)], np.zeros(len(source), int)
        for attempt in range(14):
            suspect = self._suspects(source & (tries < 6))
            if not suspect.any():
                break
            tries += widen(between, suspect, 1)
            removed = widen(between, suspect, (0, 1, 2, 0, 1, 3)[attempt % 6])
            if attempt > 1:  # a different front, and so a different order, each time
                removed |= widen(between, removed, 1) & (rng.random(len(source)) < 0.4)
            yield from self._try(_grown(graph, self.here, removed, dim))
            tries[self.search.gain[self.trial] > AS_GOOD] = 0

    def _flips(self, graph: Graph, dim: int) -> Iterator[Array]:
        """Changes that no repair on the spot would make, since they move a whole limb."""
        links, plan = graph.links, np.ascontiguousarray(self.here[:, :dim])
        found = [part for width in _NECKS for part in limbs(graph, plan, width * self.size)]
        for part in {part.tobytes(): part for part in found}.values():
            moving = part & ~self.is_anchor
            plane = mirrors(self.problem, self.state, moving[None] - 1)
            if moving.any() and plane.thickness < plane.pull * (0.6 * self.size) ** 2:
                flipped = plane.reflect(np.zeros(1, int), np.zeros(1, int), self.here)
                flipped = np.where(moving[:, None] & self.layout.free, flipped, self.here)
                yield flipped
                neck = widen(links, part, 1) & widen(links, ~part, 1)
                for hops in (0, 1):  # a strained neck may hold nodes that belong to the other side
                    if self._suspects(neck).sum() > 2:
                        yield _grown(
                            graph, flipped, widen(links, neck, hops) & ~self.is_anchor, dim
                        )
        if self.is_anchor.mean() > 0.03 and self.is_anchor.sum() > 12:
            return
        # A lone anchor on the wrong side of its neighbours has dragged a limb along.
        for anchor in np.flatnonzero(self.is_anchor)[:12]:
            lone = np.arange(len(self.is_anchor)) == anchor
            for hops in (0, 1, 2):
                if not self._suspects(widen(links, lone, 2)).any():
                    break
                grown = _grown(graph, self.here, widen(links, lone, hops), dim)
                if np.linalg.norm(grown[anchor] - self.here[anchor]) > 0.3 * self.size:
                    known = np.where(self.is_anchor[:, None], self.here, np.nan)
                    yield np.where(self.layout.free, bent_onto(grown, known), self.here)

    def _suspects(self, chosen: Array) -> Array:
        """The chosen nodes whose residuals stand out, or that are crowded."""
        if self.stale.any():
            costs = self.layout.count_at_nodes(self.problem.costs(self.state))[0]
            crowded = self.spacing.crowded(self.problem, self.state, self.stale)[0]
            self.crowded = np.where(self.stale, crowded, self.crowded)
            self.suspect, self.stale[:] = self.crowded | (costs > self.most_cost), False
        return np.asarray(chosen & self.suspect)

    def _try(self, positions: Array, whole: bool = False) -> Iterator[Proposal]:
        before = self.here
        yield Proposal(self.one, positions[None], whole)
        moved = np.linalg.norm(self.here - before, axis=1) > MOVED * self.size
        self.stale |= widen(self.layout.links, moved, 2)


def _grown(graph: Graph, positions: Array, removed: Array, dim: int) -> Array:
    positions = positions.copy()
    grown = grow(graph, np.where(removed[:, None], np.nan, positions[:, :dim]), ~removed, 0.5)
    np.copyto(positions[:, :dim], grown, where=~np.isnan(grown))
    return positions
