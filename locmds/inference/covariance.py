"""Which nodes the readings pin down, and how well."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import RANGE
from locmds.problem.problem import Problem, Spread
from locmds.search.nearby import LARGE

_DOUBTFUL = 1e3  # dilution above which a node is looked at more closely
_FREE = 1e7  # and above which only the ridge can be holding it


def uncertainty(problem: Problem, state: Array) -> tuple[Spread, Array]:
    """The spread of a fitted state, and which nodes (trials, n) are pinned down."""
    spread = problem.spread(state)
    placed = spread.dilution < _DOUBTFUL
    doubtful = np.flatnonzero(~placed.all(axis=1))
    if len(doubtful):
        problem, state, loose = problem.take(doubtful), state[doubtful], ~placed[doubtful]
        if len(spread.dilution) == 1 and problem.layout.nodes > LARGE and loose.mean() < 0.05:
            return _with_few_loose(problem.around(loose[0]), state, spread, loose)
        rigid = _rigid(problem, state)
        second = _with_curvature(problem, state, loose & rigid).spread(state)
        for whole, part in zip(spread, second, strict=True):
            whole[doubtful] = part
        placed[doubtful] = rigid & (second.dilution < 1e3 * _FREE)
    return spread, placed


def _with_few_loose(
    nearby: Problem, state: Array, spread: Spread, loose: Array
) -> tuple[Spread, Array]:
    """In a large network, what looseness there is comes from the nodes' own surroundings."""
    rigid = _rigid(nearby, state)
    second = _with_curvature(nearby, state, loose & rigid).spread(state)
    flat = loose & (spread.dilution > 30 * second.dilution)  # the rest keep their full covariance
    spread.covariance[flat] = second.covariance[flat]
    return spread, ~loose | (rigid & (second.dilution < 1e3 * _FREE))


def _rigid(problem: Problem, state: Array) -> Array:
    """Whether each node is held by the pattern of its readings, whatever their values and weights.

    The nodes are shaken first, because a fit often ends in a special place: a node whose two
    circles miss each other lies on the line through their centres.
    """
    layout = problem.layout
    shake = np.random.default_rng(0).normal(0, 0.2 * layout.size, state.shape[1])
    even = (problem.weight > 0) * np.where(layout.model == RANGE, 1, layout.size**2)
    held = (problem.prior_weight > 0).astype(float)
    shaken = state + shake * (layout.part_of >= 0)
    spread = replace(problem, weight=even, prior_weight=held).spread(shaken)
    return spread.dilution < _FREE


def _with_curvature(problem: Problem, state: Array, loose: Array) -> Problem:
    """Let the ranges of loose nodes resist sideways too, as they do to second order.

    A step t across a range of length d changes it by t² / 2d, which reaches 2 sigma at t² = 4 d
    sigma. That is taken as the variance across it.
    """
    layout = problem.layout
    rows = layout.ranging & loose[:, layout.links].any(axis=2)
    length = np.maximum(problem.predicted(state), 1e-3 * layout.size)
    return replace(
        problem, spring=np.ascontiguousarray(rows * np.sqrt(problem.weight) / (4 * length))
    )
