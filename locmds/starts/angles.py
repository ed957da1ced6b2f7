"""A start in plan from angles between edges, with or without their lengths.

Angles give the directions of each group of edges that they join, up to one turn of the group. The
nodes that are placed already settle that turn, and the rest is linear.
"""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.edge_pairs import edge_pairs
from locmds.numerics.graphs import connected_groups
from locmds.numerics.sums import sum_by
from locmds.starts.edges import Edges, Pooling, edge_problem, solve_edges, unit
from locmds.starts.headings import top_eigenvector

_TURNS = np.exp(1j * np.radians(np.arange(0, 360, 0.5)))  # that are tried for a group
_TELLING = 1e-6  # of the placed nodes' scatter: by less, the misfit does not depend on the turn
_SHORTEST = 0.1  # of a typical link: a shorter edge between placed nodes has no sure direction


class _Graph(NamedTuple):
    """Places and directions are complex numbers."""

    edges: Array  # (e, 2)
    pairs: Array  # (m, 2) edges
    turns: Array  # (trials, m) from one to the other, or zero
    lengths: Array  # (trials, e) in plan, or NaN
    size: Array

    def take(self, trials: Array) -> "_Graph":
        return _Graph(self.edges, self.pairs, *(array[trials] for array in self[2:]))


def from_edge_angles(batch: Batch, positions: Array) -> Array:
    """The positions (trials, n, d), with x and y filled in for more of the nodes that have NaN."""
    graph, plan = _graph(batch), positions[..., 0] + 1j * positions[..., 1]
    trials = np.arange(batch.trials)
    while len(trials):
        plan[trials] = _grown(graph.take(trials), plan[trials])
        trials = trials[np.isnan(plan[trials]).any(axis=1)]
        if not len(trials):
            break
        # No group holds enough placed nodes, but several may once they are joined to each other.
        own = graph.take(trials)
        before, shape = plan[trials], _grown(own, _seed(own, plan[trials]))
        plan[trials] = np.where(np.isnan(before), _laid(batch.take(trials), shape, before), before)
        trials = trials[np.isnan(plan[trials]).sum(axis=1) < np.isnan(before).sum(axis=1)]
    flat = np.where(np.isnan(plan)[..., None], np.nan, np.stack([plan.real, plan.imag], axis=2))
    return np.concatenate([flat, positions[..., 2:]], axis=2)


def _graph(batch: Batch) -> _Graph:
    edges, kinds = edge_pairs(batch)
    turns = [batch.readings[kind].phasors * (1 - 2 * kinds[kind].reversed) for kind in kinds]
    lengths, weights = Pooling(batch).lengths_of(edges)
    rises = np.nan_to_num(np.diff(batch.known[:, edges, 2:], axis=2)).sum(axis=(2, 3))
    lengths = np.where(weights > 0, np.sqrt(np.maximum(lengths**2 - rises**2, 0)), np.nan)
    pairs = np.vstack([each.pairs for each in kinds.values()])
    return _Graph(edges, pairs, np.hstack(turns), lengths, batch.size)


def _grown(graph: _Graph, plan: Array) -> Array:
    plan, trials = plan.copy(), np.flatnonzero(np.isfinite(plan).sum(axis=1) > 1)
    while len(trials):
        before = plan[trials]
        plan[trials] = _placed_by_groups(graph.take(trials), before)
        left = np.isnan(plan[trials]).sum(axis=1)
        trials = trials[(left > 0) & (left < np.isnan(before).sum(axis=1))]
    return plan


def _directions(graph: _Graph, plan: Array) -> tuple[Array, Array]:
    """Each edge's direction (trials, e) and group. Group 0 has an edge between placed nodes, and so
    needs no turn. An edge without an angle has the group -1."""
    count, spans = len(graph.edges), np.nan_to_num(np.diff(plan[:, graph.edges])[:, :, 0])
    spans = unit(spans) * (np.abs(spans) > _SHORTEST * graph.size)
    to_frame = np.column_stack([np.zeros(count, np.int64), np.arange(1, count + 1)])
    links, turns = np.vstack([to_frame, graph.pairs + 1]), np.hstack([spans, graph.turns])
    group = connected_groups(links, np.abs(turns), np.ones(count + 1, bool))
    angles = sum(sum_by(ends, graph.turns != 0, count) for ends in graph.pairs.T)
    return top_eigenvector(links, turns, group)[:, 1:], np.where(angles, group[:, 1:], -1)


def _placed_by_groups(graph: _Graph, plan: Array) -> Array:
    """In a group's own frame the placed nodes are at c a, for a turn c. Its solution is linear in
    (Re c, Im c, 1), so three solves give the misfit of every turn."""
    (direction, group), n = _directions(graph, plan), plan.shape[1]
    trial, edge = np.nonzero(group >= 0)
    if not len(edge):
        return plan
    width = group.max() + 1
    labels, owner = np.unique(trial * width + group[trial, edge], return_inverse=True)
    # Every group gets its own copy of its nodes.
    keys, links = np.unique(owner[:, None] * n + graph.edges[edge], return_inverse=True)
    (home, node), count = np.divmod(keys, n), len(labels)
    given = plan[labels[home] // width, node]
    held = np.bincount(home, np.isfinite(given), count)
    centre = sum_by(home, np.nan_to_num(given)[None], count)[0] / np.maximum(held, 1)
    given -= centre[home]

    way, length = direction[trial, edge], graph.lengths[trial, edge]
    ranged, wanted = np.isfinite(length), np.outer([0, 0, 1], np.nan_to_num(length))
    shapes = _solved(links, way, wanted, ranged, np.outer([1, 1j, 0], given))
    along = np.nan_to_num(np.diff(shapes[:, links])[:, :, 0]) * way.conj()
    misses = 1j * along.imag + ranged * (along.real - wanted) * np.isfinite(shapes[0, links].sum(1))
    gram = sum_by(owner, (misses[:, None] * misses.conj()).real.reshape(9, -1), count)
    mixes = np.stack([_TURNS.real, _TURNS.imag, np.ones(len(_TURNS))])
    misfit = gram.T @ (mixes[:, None] * mixes).reshape(9, -1)
    scatter = np.bincount(home, np.nan_to_num(np.abs(given)) ** 2, count)
    settled = (held > 1) & (np.ptp(misfit, axis=1) > _TELLING * scatter)
    # Directions alone fit as well with every edge pointing backward.
    misfit[sum_by(owner, along.real, count).T @ mixes < 0] = np.inf
    best = np.where(labels % width == 0, 0, misfit.argmin(axis=1))[home]

    found = (shapes * mixes[:, best]).sum(axis=0) * _TURNS[best].conj() + centre[home]
    new = np.flatnonzero((settled | (labels % width == 0))[home] & np.isnan(given))[::-1]
    new, plan = new[np.isfinite(found[new])], plan.copy()
    plan[labels[home[new]] // width, node[new]] = found[new]
    return plan


def _solved(links: Array, way: Array, lengths: Array, ranged: Array, given: Array) -> Array:
    """The places (3, nodes) for three sets of lengths and of given places, or NaN."""
    ones, known = np.ones(lengths.shape), np.stack([given.real, given.imag], axis=2)
    edges = Edges(links, lengths, ones * ranged, ones * way, ones, ones + 0j, ones)
    problem = edge_problem(edges, np.isnan(known[0]), np.ones((3, 1)), weighted=False)
    return np.asarray(solve_edges(problem, known) @ [1, 1j])


def _seed(graph: _Graph, plan: Array) -> Array:
    """A frame of its own, on the edge that has the most angles and an end that is not placed."""
    angles = sum(sum_by(ends, graph.turns != 0, len(graph.edges)) for ends in graph.pairs.T)
    merit = angles * np.isnan(plan[:, graph.edges].sum(axis=2))
    merit += (merit > 0) * np.isfinite(graph.lengths) * merit.max()  # a length sets the scale
    trials, edge = np.arange(len(plan)), merit.argmax(axis=1)
    length = np.nan_to_num(graph.lengths[trials, edge])
    seed = np.full(plan.shape, complex(np.nan, np.nan))
    seed[trials, graph.edges[edge, 0]] = 0
    seed[trials, graph.edges[edge, 1]] = np.where(length > 0, length, graph.size[:, 0])
    return seed


def _laid(batch: Batch, shape: Array, plan: Array) -> Array:
    """The shape, turned and scaled onto the placed nodes in it. If it has fewer than two, azimuths
    turn it; and with nothing else to go by, it is as good in one frame as in another."""
    both = np.isfinite(shape + plan)
    held = both.sum(axis=1, keepdims=True)
    here, there = (
        np.where(both, each, 0).sum(axis=1, keepdims=True) / np.maximum(held, 1)
        for each in (shape, plan)
    )
    own, wanted = np.where(both, shape - here, 0), np.where(both, plan - there, 0)
    factor = np.vecdot(own, wanted) / (np.vecdot(own, own).real + 1e-300)
    turn = np.zeros(len(plan), complex)
    if azimuths := batch.readings.get("azimuth"):
        turn = np.vecdot(np.nan_to_num(np.diff(shape[:, azimuths.links])[..., 0]), azimuths.phasors)
    free = np.isfinite(plan).sum(axis=1) < 2
    loose = np.where(free | ((turn != 0) & both.any(axis=1)), unit(turn), np.nan)
    return np.asarray((shape - here) * np.where(held[:, 0] > 1, factor, loose)[:, None] + there)
