"""The layout of a network with so few links that it could fold."""

import logging
from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.problem.assembly import CAP
from locmds.problem.build import likelihood
from locmds.problem.problem import Problem
from locmds.problem.statistics import noise_level
from locmds.search.folds import unfold
from locmds.search.loop import Rivals
from locmds.starts.first import first_minimum
from locmds.starts.sparse import without_long_ranges

_progress = logging.getLogger("locmds").info
_OUTLIER = 30  # the chi-square that shows one reading to be wrong


def sparse_layout(batch: Batch, problem: Problem) -> tuple[Array, Array, Rivals, Array]:
    """The least-squares state, its cost and the rivals; and in the trials with outliers, the state
    that they have not bent (NaN in the others)."""
    tamed = without_long_ranges(batch)
    plain = problem if tamed is batch else likelihood(tamed)
    state, cost = first_minimum(tamed, plain)
    rivals, robust = Rivals.none(batch.known.shape), np.full_like(state, np.nan)
    can_cap = not batch.surface and not problem.layout.angular.any()
    dirty = (plain.target != problem.target).any(axis=(1, 2)) & can_cap

    def repair(trials: Array, some: Problem) -> None:
        _progress("looking for folds")
        state[trials], cost[trials], found = unfold(
            tamed.take(trials), some, state[trials], cost[trials]
        )
        rivals.position[trials], rivals.excess[trials] = found

    if len(trials := np.flatnonzero(~dirty)):
        repair(trials, plain.take(trials))
    if can_cap:
        dirty |= problem.costs(state).max(axis=1) > _OUTLIER * _unit(batch, problem, state)[:, 0]
    if len(trials := np.flatnonzero(dirty)):
        forgiving = problem.take(trials)
        for cap in (3.3 * CAP, CAP):  # gently at first, while good ranges are still bent
            unit = _unit(batch, problem.take(trials), state[trials])
            forgiving = replace(forgiving, weight=problem.weight[trials] / unit, cap=cap)
            state[trials], cost[trials] = forgiving.minimise(state[trials])
        repair(trials, forgiving)
        robust[trials] = state[trials]
    if dirty.any() or plain is not problem:
        state, cost = problem.minimise(state)
    return state, cost, rivals, robust


def _unit(batch: Batch, problem: Problem, state: Array) -> Array:
    """The cost (trials, 1) of a unit of chi-square: 1, if a stated sigma nearly fits."""
    level = noise_level(problem, state)[:, None]
    return level if batch.readings["range"].noise is None else np.where(level > 4, level, 1.0)
