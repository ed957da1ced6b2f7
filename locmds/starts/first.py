"""Starts for maximum likelihood, made from the readings alone."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.mds.classical import rough_coordinates
from locmds.problem.build import as_ranges, likelihood, state_of, with_best_offsets
from locmds.problem.problem import Problem
from locmds.problem.statistics import spare_rows
from locmds.search.crowding import may_fold
from locmds.search.folds import unfold
from locmds.search.loop import keep_better
from locmds.search.nearby import LARGE
from locmds.solvers.device import fix_tags, tag_ranges
from locmds.starts.classical import map_ranges
from locmds.starts.edges import Pooling, edge_problem, solve_edges
from locmds.starts.headings import common_frame_edges
from locmds.starts.sparse import sparse_map
from locmds.starts.surfaces import by_candidates, plane_of_anchors, through_plane

Start = Callable[[Batch], Array]


def first_minimum(batch: Batch, problem: Problem, restarts: bool = True) -> tuple[Array, Array]:
    """The lowest minimum (state, cost) below the starts that suit the batch's readings."""
    batch = _for_starts(batch)
    linear = _from_bearings(batch)
    if linear is not None and "range" not in batch.readings:
        linear = np.where(np.isnan(linear), _scattered(batch), linear)
    if linear is not None and not np.isnan(linear).any():
        return problem.minimise(with_best_offsets(problem, state_of(batch, linear)))
    first, *others = _starts(batch, problem)
    mapped = first(batch)
    state, cost = problem.minimise(with_best_offsets(problem, state_of(batch, mapped)))

    def retry(trials: Array, positions: Array) -> None:
        start = state_of(batch.take(trials), positions)
        state[trials], cost[trials] = keep_better(
            problem.take(trials), state[trials], cost[trials], start
        )

    if linear is not None:
        retry(np.arange(batch.trials), np.where(np.isnan(linear), mapped, linear))
    doubtful, flat = _flattened(batch, mapped, problem.layout.positions(state))
    if len(doubtful):
        retry(doubtful, flat)
    confirmed = np.zeros(batch.trials, int)
    for start in others if restarts else ():
        trials = np.flatnonzero(~_plausible(batch, problem, state, cost) & (confirmed < 2))
        if not len(trials):
            break
        open_batch, open_problem = batch.take(trials), problem.take(trials)
        start_state = with_best_offsets(open_problem, state_of(open_batch, start(open_batch)))
        other, other_cost = open_problem.minimise(start_state)
        # A minimum that other starts reach again is believed, however badly it fits.
        before, after = cost[trials].sum(axis=1), other_cost.sum(axis=1)
        same = np.abs(after - before) <= 1e-3 * before + 1e-9
        confirmed[trials] = np.where(
            same, confirmed[trials] + 1, confirmed[trials] * (after > before)
        )
        better = (other_cost < cost[trials])[:, problem.layout.part_of]
        state[trials], cost[trials] = (
            np.where(better, other, state[trials]),
            np.minimum(cost[trials], other_cost),
        )
    return state, cost


def _for_starts(batch: Batch) -> Batch:
    """The batch with ranges from RSS if need be, and with absurd ranges cut down to size."""
    batch = as_ranges(batch)
    ranges = batch.readings.get("range")
    if ranges is None or not (ranges.value > 20 * batch.size).any():
        return batch
    longest = 3 * np.nanquantile(ranges.value, 0.75)
    return replace(
        batch,
        readings=batch.readings
        | {"range": replace(ranges, value=np.minimum(ranges.value, longest))},
    )


def _starts(batch: Batch, problem: Problem) -> Iterator[Start]:
    ranges = batch.readings.get("range")
    if ranges is None:
        yield _scattered
        return
    sources = int((~batch.is_anchor).sum())
    between = ranges.present[:, ~batch.is_anchor[ranges.links].any(axis=1)].sum(axis=1).min()
    if surface := batch.surface:
        curved = plane_of_anchors(batch, surface) is None
        dense = int(sources <= 60 or not 0 < between <= 20 * sources)
        for attempt in range(8):
            if curved or attempt == 2:
                yield partial(by_candidates, surface=surface, attempt=attempt)
            start = partial(sparse_map, attempt=attempt - dense) if attempt >= dense else _range_map
            # Folds are mended in the plane where that would take too long on the surface.
            solve = partial(_planar, start=start, repair=batch.geodesic and not curved)
            yield partial(through_plane, surface=surface, solve=solve)
        return
    complete = ranges.present.sum(axis=1).min() >= 0.9 * batch.nodes * (batch.nodes - 1) / 2
    if not between and batch.trials == 1 and 0 < batch.is_anchor.sum() <= 64:
        yield _tag_fixes
    if complete or not between or sources <= 100 or between > 20 * sources:
        yield _range_map
    if between and not complete:
        yield from (
            partial(sparse_map, attempt=attempt)
            for attempt in range(2 if batch.nodes > 2000 else 6)
        )


def _plausible(batch: Batch, problem: Problem, state: Array, cost: Array) -> Array:
    """Whether each trial fits as well as its stated noise leads one to expect."""
    unstated = any(readings.noise is None for readings in batch.readings.values())
    spare = np.maximum(spare_rows(problem, batch.surface is not None).sum(axis=1), 1)
    if batch.nodes > LARGE and not batch.surface:  # small folds are mended later, where they lie
        costs = np.where(problem.weight > 0, problem.costs(state), np.nan)
        even = np.nanmean(costs, axis=1) < 3.3 * np.nanmedian(costs, axis=1) + 1e-12
        return np.asarray(
            even & (unstated | (cost.sum(axis=1) < 1.02 * spare + 4 * np.sqrt(2 * spare)))
        )
    return np.asarray(
        cost.sum(axis=1)
        < (1e-12 if unstated else spare + (4 if batch.geodesic else 1) * np.sqrt(2 * spare))
    )


def _planar(batch: Batch, start: Start, repair: bool) -> Array:
    problem = likelihood(batch)
    state, cost = problem.minimise(state_of(batch, start(batch)))
    if repair and may_fold(batch):
        state = unfold(batch, problem, state, cost)[0]
    return problem.layout.positions(state)


def _from_bearings(batch: Batch) -> Array | None:
    """The linear solution on edges, with NaN for the nodes that it does not reach."""
    if not batch.readings.keys() & {"azimuth", "local_azimuth"}:
        return None
    rooted = batch if batch.is_anchor.any() else batch.with_origin()
    edges = common_frame_edges(Pooling(rooted), rough=True)
    return solve_edges(edge_problem(edges, rooted.unknown, batch.size), rooted.known)


def _nudge(batch: Batch) -> Array:
    return np.asarray(
        np.random.default_rng(0).normal(0, 1e-3 * batch.size, batch.unknown.shape) * batch.unknown
    )


def _range_map(batch: Batch) -> Array:
    """Classical MDS, nudged so that no node starts on a saddle in the plane of its neighbours."""
    return map_ranges(batch, rough_coordinates) + _nudge(batch)


def _tag_fixes(batch: Batch) -> Array:
    """Tags that hear only anchors are each fixed by the embedded kernel."""
    positions = fix_tags(batch, tag_ranges(batch))
    return np.asarray(np.where(np.isnan(positions), _scattered(batch), positions + _nudge(batch)))


def _scattered(batch: Batch) -> Array:
    return np.where(batch.unknown, batch.middle + 100 * _nudge(batch), batch.known)


def _flattened(batch: Batch, mapped: Array, positions: Array) -> tuple[Array, Array]:
    """Where the map was far from the minimum, its thinnest direction may have been mostly noise.

    Returns those trials, pressed flat so that the anchors choose each node's side.
    """
    moves = np.einsum("tnd,tnd->tn", positions - mapped, positions - mapped).max(axis=1)
    trials = np.flatnonzero(
        (moves > (0.08 * batch.size) ** 2) & (batch.nodes <= 200) & (not batch.surface)
    )
    centred = positions[trials] - positions[trials].mean(axis=1, keepdims=True)
    spreads, axes = np.linalg.eigh(centred.mT @ centred)
    normal = axes[:, None, :, 0]
    flat = (
        positions[trials] - 0.99 * np.vecdot(centred, normal)[:, :, None] * normal * batch.unknown
    )
    thin = spreads[:, 0] < 0.25 * spreads[:, -1]
    return trials[thin], flat[thin]
