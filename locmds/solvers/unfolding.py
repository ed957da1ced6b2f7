"""Find where a sparse network is folded over itself, and grow those regions anew.

A fold shows as residuals that cluster, or as nodes that crowd without hearing each other. The
second sign only says where to look: the readings alone decide.
"""

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.likelihood.nearby import adopt, compare
from locmds.likelihood.problem import Problem
from locmds.likelihood.search import AS_GOOD, Rivals, keep_better
from locmds.numerics.graphs import groups_of, widen
from locmds.numerics.growth import Graph, grow
from locmds.solvers.sparse_starts import bent_onto, range_graphs


def may_fold(batch: Batch) -> bool:
    """Whether sources range to each other, but to so few that a region could fold."""
    ranges = batch.readings.get("range")
    if ranges is None or (batch.surface and (batch.geodesic or not batch.surface.level)):
        return False
    between = ~batch.is_anchor[ranges.links].any(axis=1)
    return bool(between.any()) and ranges.present.sum(axis=1).min() < batch.nodes**2 / 5


def unfold(batch: Batch, problem: Problem, state: Array) -> tuple[Array, Rivals]:
    """The state with its folds undone, and the layouts that were about as good."""
    layout, state = problem.layout, state.copy()
    rivals = Rivals(np.zeros(batch.known.shape), np.full(batch.known.shape[:2], np.inf))
    graphs, dim = range_graphs(batch)
    for trial, graph in enumerate(graphs):
        if len(graph.lengths):
            one = slice(trial, trial + 1)
            own = Rivals(rivals.position[one], rivals.excess[one])
            state[one] = _unfold_one(
                batch,
                problem.take(np.array([trial])),
                state[one],
                graph,
                2 if batch.surface else dim,
                own,
            )
    rivals.position[~np.isfinite(rivals.excess)] = layout.positions(state)[
        ~np.isfinite(rivals.excess)
    ]
    return state, rivals


def _unfold_one(
    batch: Batch, problem: Problem, state: Array, graph: Graph, dim: int, rivals: Rivals
) -> Array:
    layout, source, rng = problem.layout, ~batch.is_anchor, np.random.default_rng(0)
    links = graph.links
    between, group = links[source[links].all(axis=1)], groups_of(links, source)
    tries, stated = np.zeros(batch.nodes, int), batch.readings["range"].noise is not None
    for attempt in range(14):
        here = layout.positions(state)[0]
        strained, level = _strained(problem, state)
        suspect = (strained | _crowded(graph, here[:, :dim], group)) & source & (tries < 6)
        if not suspect.any():
            break
        tries += widen(between, suspect, 1)
        removed = widen(between, suspect, (0, 1, 2, 0, 1, 3)[attempt % 6])
        kept = np.where(removed[:, None], np.nan, here[:, :dim])
        if attempt > 1:  # a different front, and so a different order, each time
            kept[widen(between, removed, 1) & (rng.random(batch.nodes) < 0.4)] = np.nan
        grown = grow(graph, kept, ~np.isnan(kept[:, 0]), 0.5)
        start = state.copy()
        np.copyto(layout.positions(start)[0, :, :dim], grown, where=~np.isnan(grown))
        other, excess = compare(problem, state, start)
        there, excess = (
            layout.positions(other)[0],
            excess[0] / (1.0 if stated and level < 2 else level),
        )
        better = excess < -0.1
        moved = np.linalg.norm(there - here, axis=1) > 0.1 * batch.size
        rivals.excess[0, better & moved] = np.inf
        tied = np.flatnonzero(moved & (np.abs(excess) < AS_GOOD))
        rivals.offer(
            0 * tied, tied, np.where(better[:, None], here, there)[tied], np.abs(excess[tied])
        )
        state = adopt(problem, state, other, better[None])
        tries[excess < -AS_GOOD] = 0
    here = layout.positions(state)[0, :, :dim]
    suspect = _strained(problem, state)[0] | _crowded(graph, here, np.zeros(batch.nodes, int))
    return _free_anchors(problem, state, graph, dim, suspect, batch.is_anchor)


def _free_anchors(
    problem: Problem, state: Array, graph: Graph, dim: int, suspect: Array, is_anchor: Array
) -> Array:
    """A lone anchor on the wrong side of its neighbours has dragged a whole limb along, which no
    local change undoes. Grow its surroundings with the anchor loose, and bend the map back to
    it."""
    links, layout = graph.links, problem.layout
    lone = is_anchor & widen(links, suspect, 1)
    for hops in (1, 2) if lone.any() and is_anchor.mean() < 0.03 else ():
        here = layout.positions(state)[0, :, :dim]
        removed = widen(links, lone, hops)
        grown = grow(graph, np.where(removed[:, None], np.nan, here), ~removed, 0.5)
        start = state.copy()
        known = np.where(is_anchor[:, None], here, np.nan)
        layout.positions(start)[0, :, :dim] = bent_onto(
            np.where(np.isnan(grown), here, grown), known
        )
        state = keep_better(problem, *problem.minimise(state), start)[0]
    return state


def _strained(problem: Problem, state: Array) -> tuple[Array, float]:
    """The nodes whose residuals stand out, and the typical cost of a degree of freedom."""
    layout, present = problem.layout, problem.weight > 0
    costs, rows = problem.costs(state), layout.count_at_nodes(present)[0]
    spare = max(1 - 2 * layout.movable.sum() / present.sum(), 0.2)
    level = float(np.median(costs[present])) / (0.455 * spare) + 1e-12
    level = min(level, 4.0) if layout.nodes < 100 else level
    return layout.count_at_nodes(costs)[0] > level * (rows + 3 * np.sqrt(2 * rows)), level


def _crowded(graph: Graph, positions: Array, group: Array) -> Array:
    """The nodes that lie well within range of another one of their group, yet have no link to
    it."""
    from scipy.spatial import KDTree

    n, reach, crowded = len(positions), 0.75 * graph.reach, np.zeros(len(positions), bool)
    # Groups, such as epochs, are set apart along one more axis.
    tree = KDTree(
        np.column_stack([positions, np.where(group < 0, -1 - np.arange(n), group) * 2 * reach])
    )
    if tree.count_neighbors(tree, reach) > 6 * len(graph.lengths) + n:
        return crowded
    pairs, linked = tree.query_pairs(reach, output_type="ndarray"), np.sort(graph.links @ [n, 1])
    keys = pairs @ [n, 1]
    unheard = linked[np.minimum(linked.searchsorted(keys), len(linked) - 1)] != keys
    if unheard.sum() < 0.1 * len(pairs) + 10:  # else links are being lost for some other reason
        crowded[pairs[unheard]] = True
    return crowded
