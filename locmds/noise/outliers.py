"""Find the layout that outliers have not bent."""

from dataclasses import replace
from typing import Literal

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.problem.assembly import CAP
from locmds.problem.build import spans
from locmds.problem.problem import Problem
from locmds.problem.statistics import spare_rows
from locmds.search.loop import keep_better, scattered_starts, search
from locmds.search.single_node import solve_alone

Loss = Literal["auto", "squared", "huber", "cauchy"]


def robust_descent(
    problem: Problem, state: Array, batch: Batch, loss: Loss, rounds: int
) -> tuple[Problem, Array, Array, Array]:
    """Reweighted least squares. Also returns each row's variance over the one that it came with."""
    for left in range(rounds - 1, -1, -1):
        costs = problem.costs(state)
        scale = robust_scale(batch, problem, costs, left <= 1)
        squares = costs / scale / (problem.sternness(state) if loss == "auto" else 1)
        trust = (
            1 / (1 + squares / 2.385**2)
            if loss != "huber"
            else 1.345 / np.maximum(squares**0.5, 1.345)
        )
        weighed = replace(problem, weight=problem.weight * trust / scale)
        state, cost = weighed.minimise(state, steps=8 if left else 50)
    return weighed, state, cost, scale


def robust_scale(batch: Batch, problem: Problem, costs: Array, as_stated: bool) -> Array:
    """Each row's variance over the one that it came with, from the median cost of its kind.

    A stated sigma is never narrowed, and if `as_stated` it is not widened either.
    """
    scale = np.ones(costs.shape)
    spare = spare_rows(problem, batch.surface is not None).sum(axis=1, keepdims=True)
    used = 1 - spare / np.maximum((problem.weight > 0).sum(axis=1, keepdims=True), 1)
    for kind, span in spans(batch).items():
        # As many residuals as there are unknowns can be zero, so the median is of the others.
        ranked = np.sort(np.where(problem.weight[:, span] > 0, costs[:, span], np.inf), axis=1)
        count = np.isfinite(ranked).sum(axis=1, keepdims=True)
        rank = ((count - 1).clip(0) * (0.5 + 0.4 * used)).astype(int)
        middle = np.where(count, np.take_along_axis(ranked, rank, 1), 1) / 0.45
        if batch.readings[kind].noise is None:
            scale[:, span] = np.maximum(middle, 1e-14)
        elif not as_stated:
            scale[:, span] = np.maximum(middle, 1)
    return scale


def _forgive_long_ranges(problem: Problem, state: Array) -> Array:
    """Squares for short ranges and ever less for long ones, which holds even where half of the
    links are blocked."""
    for power in (1,) * 6 + (1.5,) * 6:
        late = np.maximum(problem.residuals(state), 0) * np.sqrt(problem.weight)
        state = replace(problem, weight=problem.weight / (1 + late) ** power).minimise(state, 2)[0]
    return state


def least_capped(batch: Batch, problem: Problem, robust: Array, plain: Array) -> Array:
    """The least capped cost within reach of a robust state, or of the least-squares one."""
    # A sigma that was fitted to a bent layout is far too wide.
    sharp = 1 if batch.readings["range"].noise else 16
    start = _forgive_long_ranges(replace(problem, weight=sharp * problem.weight), plain)
    scale = np.minimum(robust_scale(batch, problem, problem.costs(start), True), 1)
    forgiving = replace(problem, weight=problem.weight / scale, cap=CAP)
    return search(forgiving, *keep_better(forgiving, *forgiving.minimise(robust), start), batch)[0]


def rescue_nodes(batch: Batch, problem: Problem, state: Array) -> Array:
    """Outliers give a node false minima. Try those with doubtful readings from other starts."""
    layout = problem.layout
    doubtful = layout.count_at_nodes(problem.costs(state) > 16)
    few = doubtful >= 0.2 * layout.count_at_nodes(problem.weight > 0)
    trial, node = np.nonzero((doubtful > 0) & few & ~batch.is_anchor)
    if not len(trial) or batch.geodesic:
        return state
    state, here = state.copy(), layout.positions(state)[trial, node]
    starts = np.concatenate([here[:, None], scattered_starts(problem, state, trial, node)], axis=1)
    minima, costs = solve_alone(problem, state, trial, node, starts, robust=True)
    costs[:, 0] -= 1  # stay unless it is clearly better
    layout.positions(state)[trial, node] = minima[np.arange(len(trial)), costs.argmin(axis=1)]
    return state
