"""Starts for maximum likelihood, made from the readings alone."""

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.likelihood.build import state_of, with_best_headings
from locmds.likelihood.problem import Problem
from locmds.likelihood.search import keep_better
from locmds.mds.classical import rough_coordinates
from locmds.solvers.classical_mds import map_ranges
from locmds.solvers.edges import Pooling, edge_problem, solve_edges
from locmds.solvers.headings import common_frame_edges


def first_minimum(batch: Batch, problem: Problem) -> tuple[Array, Array]:
    """The lowest minimum (state, cost) below the starts that suit the batch's readings."""
    linear = _from_bearings(batch)
    if linear is not None and not np.isnan(linear).any():
        return problem.minimise(with_best_headings(problem, state_of(batch, linear)))
    mapped = _range_map(batch)
    state, cost = problem.minimise(with_best_headings(problem, state_of(batch, mapped)))
    if linear is not None:
        start = state_of(batch, np.where(np.isnan(linear), mapped, linear))
        state, cost = keep_better(problem, state, cost, start)
    # Where the map was far from the minimum, its thinnest direction may have been mostly noise.
    positions = problem.layout.positions(state)
    moves = np.einsum("tnd,tnd->tn", positions - mapped, positions - mapped)
    doubtful = np.flatnonzero(moves.max(axis=1) > (0.08 * batch.size) ** 2)
    if len(doubtful):
        doubtful, flat = _flattened(batch, doubtful, positions[doubtful])
    if len(doubtful):
        start = state_of(batch.take(doubtful), flat)
        better = keep_better(problem.take(doubtful), state[doubtful], cost[doubtful], start)
        state[doubtful], cost[doubtful] = better
    return state, cost


def _from_bearings(batch: Batch) -> Array | None:
    """The linear solution on edges, with NaN for the nodes that it does not reach."""
    if not batch.readings.keys() & {"azimuth", "local_azimuth"}:
        return None
    rooted = batch if batch.is_anchor.any() else batch.with_origin()
    edges = common_frame_edges(Pooling(rooted), rough=True)
    return solve_edges(edge_problem(edges, rooted.unknown, batch.size), rooted.known)


def _range_map(batch: Batch) -> Array:
    """Classical MDS, nudged so that no node starts on a saddle in the plane of its neighbours."""
    nudge = np.random.default_rng(0).normal(0, 1e-3 * batch.size, batch.unknown.shape)
    if "range" in batch.readings:
        return map_ranges(batch, rough_coordinates) + nudge * batch.unknown
    return np.where(batch.unknown, 100 * nudge, batch.known)


def _flattened(batch: Batch, trials: Array, positions: Array) -> tuple[Array, Array]:
    """The trials whose network is thin, pressed flat so that its anchors choose each node's
    side."""
    centred = positions - positions.mean(axis=1, keepdims=True)
    spreads, axes = np.linalg.eigh(centred.mT @ centred)
    normal = axes[:, None, :, 0]
    flat = positions - 0.99 * np.vecdot(centred, normal)[:, :, None] * normal * batch.unknown
    thin = spreads[:, 0] < 0.25 * spreads[:, -1]
    return trials[thin], flat[thin]
