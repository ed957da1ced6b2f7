"""Find where a sparse network is folded over itself, and lay those regions out anew.

A fold shows as residuals that cluster, or as nodes that crowd without hearing each other.
"""

from collections.abc import Iterator

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.numerics.graphs import widen
from locmds.numerics.growth import Graph, grow
from locmds.problem.problem import Problem
from locmds.problem.statistics import noise_level
from locmds.search.crowding import Spacing
from locmds.search.limbs import limbs
from locmds.search.loop import AS_GOOD, Rivals, search
from locmds.search.mirrors import mirrors
from locmds.search.nearby import adopt, compare
from locmds.starts.sparse import bent_onto, range_graphs

_NECKS = (0.15, 0.3)  # widths to look for, in typical links


def unfold(
    batch: Batch, problem: Problem, state: Array, cost: Array
) -> tuple[Array, Array, Rivals]:
    """From a minimum to one without folds, its cost, and the layouts that are about as good."""
    before, state, spacing = state, state.copy(), Spacing.of(problem, state, batch)
    rivals = Rivals.none(batch.known.shape)
    graphs, dim = range_graphs(batch)
    for trial, graph in enumerate(graphs):
        if len(graph.lengths):
            one = np.array([trial])
            own = Rivals(*(array[trial : trial + 1] for array in rivals))
            repair = _Repair(batch, problem.take(one), state[one], spacing.take(one), own)
            repair.run(graph, 2 if batch.surface else dim)
            state[one] = repair.state
    if len(trials := np.flatnonzero((state != before).any(axis=1))):
        cost = cost.copy()
        state[trials], cost[trials] = problem.take(trials).minimise(state[trials])
    return search(problem, state, cost, batch, rivals)


class _Repair:
    """One trial's state, as new layouts are tried on it."""

    def __init__(
        self, batch: Batch, problem: Problem, state: Array, spacing: Spacing, rivals: Rivals
    ) -> None:
        self.problem, self.state, self.spacing, self.rivals = problem, state, spacing, rivals
        self.layout, self.is_anchor = problem.layout, batch.is_anchor
        level = float(noise_level(problem, state)[0])
        level = min(level, 4.0) if batch.nodes < 100 else level
        stated = batch.readings["range"].noise is not None
        self.unit = 1.0 if stated and level < 2 else level
        rows = self.layout.count_at_nodes(problem.weight > 0)[0]
        self.most_cost = level * (rows + 3 * np.sqrt(2 * rows))
        if problem.cap:  # the usual share of outliers is no sign of a fold
            usual = rows * (problem.costs(state) > 0.75 * problem.cap).sum() / (rows.sum() / 2)
            self.most_cost += problem.cap * (usual + np.sqrt(usual))
        self.suspect = self.crowded = np.zeros(batch.nodes, bool)
        self.stale = np.ones(batch.nodes, bool)  # whose surroundings have changed since

    @property
    def here(self) -> Array:
        return np.asarray(self.layout.positions(self.state)[0])

    def run(self, graph: Graph, dim: int) -> None:
        for _ in range(4):
            self._regrow(graph, dim)
            gains = [self._try(start, True).min() for start in self._flips(graph, dim)]
            if min(gains, default=0) > -AS_GOOD:
                break

    def _regrow(self, graph: Graph, dim: int) -> None:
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
            tries[self._try(_grown(graph, self.here, removed, dim)) < -AS_GOOD] = 0

    def _flips(self, graph: Graph, dim: int) -> Iterator[Array]:
        """Changes that no repair on the spot would make, since they move a whole limb."""
        links, plan = graph.links, np.ascontiguousarray(self.here[:, :dim])
        found = [part for width in _NECKS for part in limbs(graph, plan, width * self.layout.size)]
        for part in {part.tobytes(): part for part in found}.values():
            moving = part & ~self.is_anchor
            plane = mirrors(self.problem, self.state, moving[None] - 1)
            if moving.any() and plane.thickness < plane.pull * (0.6 * self.layout.size) ** 2:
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
                if np.linalg.norm(grown[anchor] - self.here[anchor]) > 0.3 * self.layout.size:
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

    def _try(self, positions: Array, whole: bool = False) -> Array:
        """Keep what is better about the minimum below these positions, and remember what is about
        as good. Returns each node's change in chi-square."""
        start, here = self.state.copy(), self.here
        self.layout.positions(start)[0] = positions
        other, excess, merit = compare(self.problem, self.state, start, self.spacing, whole)
        there, excess = self.layout.positions(other), excess / self.unit
        better = merit < -0.1 * self.unit
        self.rivals.record(np.zeros(1, int), here[None], there, excess, better, self.layout.size)
        self.state = adopt(self.problem, self.state, other, better)
        moved = np.linalg.norm(self.here - here, axis=1) > 0.1 * self.layout.size
        self.stale |= widen(self.layout.links, moved, 2)
        return np.asarray(excess[0] * better[0])


def _grown(graph: Graph, positions: Array, removed: Array, dim: int) -> Array:
    positions = positions.copy()
    grown = grow(graph, np.where(removed[:, None], np.nan, positions[:, :dim]), ~removed, 0.5)
    np.copyto(positions[:, :dim], grown, where=~np.isnan(grown))
    return positions
