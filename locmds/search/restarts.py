"""The first minimum: from the start that suits the readings, and more while the fit is poor."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.numerics import trees
from locmds.numerics.levenberg import Minimum
from locmds.problem.build import as_ranges, likelihood, state_of
from locmds.problem.minimise import minimise, with_best_offsets
from locmds.problem.problem import Problem
from locmds.problem.spread import spare_rows
from locmds.search.folds import mend_folds
from locmds.search.loop import LARGE, search
from locmds.starts.simple import amid_the_anchors, flattened, from_bearings, range_map
from locmds.starts.sparse import GROWN, growable, sparse_map
from locmds.starts.surfaces import by_candidates, through_plane, through_space
from locmds.starts.traits import traits_of

Start = Callable[[Batch], Array]

_SAME = 1e-3  # of the cost: two minima that differ by less are one
_CONFIRMED = 2  # other starts that must reach a minimum before it is believed despite its cost
_ABSURD, _CUT_DOWN = 20, 3  # typical links; times the upper quartile of the ranges
_SMALL, _SMALL_ON_A_SURFACE = 100, 60  # sources that classical MDS can map despite gaps
_ATTEMPTS, _ATTEMPTS_IF_HUGE, _ATTEMPTS_ON_A_SURFACE, _HUGE = 5, 2, 8, 2000
_CANDIDATES_IF_LEVEL = 2  # the attempt at which a surface that seems level is searched all over
_MEAN_OVER_MEDIAN = 3.3  # of the rows' costs: 2.2 for Gaussian noise, and more with a large fold
_SMALL_FOLDS = 1.02  # of the expected cost: such folds are mended later, where they lie
_SLOW_SLACK = 4  # standard deviations of chi-square, where another start would take long


def first_minimum(batch: Batch, problem: Problem, restarts: bool = True) -> Minimum:
    batch = for_starts(batch)
    linear, (first, *others) = from_bearings(batch), starts_for(batch)
    unreached = np.asarray(np.isnan(linear).any(axis=(1, 2)))
    mapped, trials = linear.copy(), np.flatnonzero(unreached)
    if len(trials):
        mapped[trials] = first(batch if unreached.all() else batch.take(trials))
    best = descend(batch, problem, mapped)

    def retry(trials: Array, positions: Array) -> Array:
        """Returns how the cost from there differs, as a share of the one before."""
        before = trees.take(best, trials)
        other = descend(batch.take(trials), problem.take(trials), positions)
        trees.put(best, trials, lower(problem, before, other))
        return np.asarray((other.cost.sum(axis=1) + 1e-6) / (before.cost.sum(axis=1) + 1e-6) - 1)

    reached = ~np.isnan(linear[:, batch.unknown]).all(axis=1)
    if len(trials := np.flatnonzero(unreached & reached)):
        retry(trials, np.where(np.isnan(linear), mapped, linear)[trials])
    trials, flat = flattened(batch, mapped, problem.layout.positions(best.state))
    if unreached[trials].any() and "range" in batch.readings:
        retry(trials[unreached[trials]], flat[unreached[trials]])
    confirmed = np.where(unreached, 0, _CONFIRMED)
    for start in others if restarts else ():
        trials = np.flatnonzero(~_plausible(batch, problem, best) & (confirmed < _CONFIRMED))
        if not len(trials):
            break
        change = retry(trials, start(batch.take(trials)))
        confirmed[trials] = np.where(change < -_SAME, 0, confirmed[trials] + (change <= _SAME))
    return best


def lower(problem: Problem, first: Minimum, second: Minimum) -> Minimum:
    """Part by part, the lower of two minima."""
    better = second.cost < first.cost
    return Minimum(
        np.where(better[:, problem.layout.part_of], second.state, first.state),
        np.minimum(first.cost, second.cost),
        np.where(better, second.stop, first.stop),
        first.steps + second.steps,
    )


def descend(batch: Batch, problem: Problem, positions: Array) -> Minimum:
    return minimise(problem, with_best_offsets(problem, state_of(problem, batch, positions)))


def for_starts(batch: Batch) -> Batch:
    """The batch with ranges from RSS if need be, and with absurd ranges cut down to size."""
    batch = as_ranges(batch)
    ranges = batch.readings.get("range")
    if ranges is None or not (absurd := (ranges.value > _ABSURD * batch.size).any(axis=1)).any():
        return batch
    value = ranges.value.copy()
    longest = _CUT_DOWN * np.nanquantile(value[absurd], 0.75, axis=1, keepdims=True)
    value[absurd] = np.minimum(value[absurd], longest)
    return batch.with_values("range", value)


def starts_for(batch: Batch) -> Iterator[Start]:
    """The likeliest first."""
    if "range" not in batch.readings:
        yield amid_the_anchors
        return
    sources, traits = np.count_nonzero(~batch.is_anchor), traits_of(batch)
    sparse = traits.relayed and not traits.dense
    if surface := batch.surface:
        skipped = int(sources <= _SMALL_ON_A_SURFACE or not sparse)
        for attempt in range(_ATTEMPTS_ON_A_SURFACE):
            start = (
                partial(sparse_map, attempt=attempt - skipped) if attempt >= skipped else range_map
            )
            if traits.curved or attempt == _CANDIDATES_IF_LEVEL:
                yield partial(by_candidates, surface=surface, attempt=attempt)
            if traits.curved and traits.relayed:
                yield partial(through_space, surface=surface, solve=start)
            # A descent with geodesics is slow, so it had better start without folds.
            solve = partial(_solved, start=start, mended=batch.geodesic and not traits.curved)
            yield partial(through_plane, surface=surface, solve=solve)
        return
    mapped = traits.complete or not sparse or sources <= _SMALL
    others: list[Start] = []
    if traits.relayed and not traits.complete:
        attempts = range(_ATTEMPTS_IF_HUGE if batch.nodes > _HUGE else _ATTEMPTS)
        others = [partial(sparse_map, attempt=attempt) for attempt in attempts]
    # Growth is quick, and it is the least likely to fold where the first start has.
    if len(others) > GROWN and growable(batch):
        others.insert(0 if mapped else 1, others.pop(GROWN))
    yield from [range_map, *others] if mapped else others


def _plausible(batch: Batch, problem: Problem, found: Minimum) -> Array:
    """Whether each trial fits as well as its stated noise leads one to expect."""
    unstated = batch.fitted.any()
    spare, cost = np.maximum(spare_rows(problem).sum(axis=1), 1), found.cost.sum(axis=1)
    if batch.nodes > LARGE and not batch.surface:
        costs = np.where(problem.weight > 0, problem.costs(found.state), np.nan)
        even = np.nanmean(costs, axis=1) < _MEAN_OVER_MEDIAN * np.nanmedian(costs, axis=1) + 1e-12
        expected = _SMALL_FOLDS * spare + _SLOW_SLACK * np.sqrt(2 * spare)
        return np.asarray(even & (unstated | (cost < expected)))
    expected = spare + (_SLOW_SLACK if batch.geodesic else 1) * np.sqrt(2 * spare)
    return np.asarray(cost < (1e-12 if unstated else expected))


def _solved(batch: Batch, start: Start, mended: bool) -> Array:
    problem = likelihood(batch)
    found = descend(batch, problem, start(batch))
    if mended and traits_of(batch).may_fold:
        found = search(batch, problem, found, [mend_folds], rounds=1)[0]
    return problem.layout.positions(found.state)
