"""Which nodes the readings pin down, and each node's covariance within its own mode."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.noise.model import NoiseModel
from locmds.problem.minimise import around
from locmds.problem.problem import RIDGE, Problem
from locmds.problem.spread import Spread, spare_rows, spread
from locmds.search.loop import LARGE

# Dilutions above which a node is looked at more closely; above which only the ridge can be holding
# it; and above which not even the curvature of its ranges does.
_DOUBTFUL, _FREE, _LOST = 1e3, 1e7, 1e10
_FEW_LOOSE = 0.05  # of a large network's nodes: then their surroundings are enough to look at
_FLAT = 30.0  # a variance that curvature lowers by this factor was that of a flat direction
_FIRMER = 100.0  # times the ridge: it halves only a variance that is diluted ten billion times
_SHAKE = 0.2  # of a typical link
_SHORTEST = 1e-3  # of a typical link: keeps the curvature of a range finite


def pinned_down(problem: Problem, state: Array, found: Spread) -> tuple[Array, Array]:
    """The covariance (trials, n, d, d), and which nodes (trials, n) have one."""
    covariance, placed = found.covariance.copy(), found.dilution < _DOUBTFUL
    doubtful = np.flatnonzero(~placed.all(axis=1))
    if not len(doubtful):
        return covariance, placed
    problem, state, loose = problem.take(doubtful), state[doubtful], ~placed[doubtful]
    local = len(state) == 1 and problem.layout.nodes > LARGE and loose.mean() < _FEW_LOOSE
    if local:
        problem = around(problem, loose[0])
    rigid = spread(*_generic(problem, state)).dilution < _FREE
    curved = spread(_with_curvature(problem, state, loose & rigid), state)
    flat = loose & (found.dilution[doubtful] > _FLAT * curved.dilution) if local else loose | True
    covariance[doubtful] = np.where(flat[:, :, None, None], curved.covariance, covariance[doubtful])
    placed[doubtful] = (rigid & (curved.dilution < _LOST)) | (local & ~loose)
    return covariance, placed


def singular(problem: Problem, state: Array, found: Spread) -> Array:
    """The nodes (trials, n) that can move without changing any reading, to first order.

    Only the ridge holds such a node, so a firmer one lowers its variance. Weights that differ
    widely would pass for a ridge, so they are evened out first.
    """
    free, layout = np.zeros(found.dilution.shape, bool), problem.layout
    if len(doubtful := np.flatnonzero(~(found.dilution < _DOUBTFUL).all(axis=1))):
        state = state[doubtful]
        even = _generic(problem.take(doubtful), state)[0]
        loose, weight = spread(even, state), np.zeros(state.shape)
        variance = np.einsum("tnaa->tn", loose.covariance)
        stiffness = loose.dilution / (variance + 1e-300)
        layout.positions(weight)[:] = _FIRMER * RIDGE * stiffness[:, :, None]
        held = spread(even.with_prior(state, weight), state).covariance
        free[doubtful] = variance > 2 * np.einsum("tnaa->tn", held)
    return free


def hangs_on_the_path_loss(model: NoiseModel, problem: Problem, state: Array) -> Array:
    """The nodes (trials, n) that move with a part of the path loss that no reading shows."""
    required, layout = model.shared.path_loss, problem.layout
    hanging = np.zeros((len(state), layout.nodes), bool)
    if not required.any():
        return hanging
    if len(trials := np.flatnonzero(spare_rows(problem).sum(axis=1) < required.sum())):
        generic, shaken = _generic(problem.take(trials), state[trials])
        found = spread(generic, shaken, model.shared.border)
        information = found.border_information[:, required][:, :, required]
        moment = np.linalg.inv(information + np.eye(required.sum()) / _FREE)
        moves = model.shared.border.unpacked(found.moves)[:, required]
        moved = through_the_border(generic, moves, moment)
        hanging[trials] = np.einsum("tnaa->tn", moved) > _DOUBTFUL * generic.size**2
    return hanging


def through_the_border(problem: Problem, moves: Array, moment: Array) -> Array:
    """M' C M: what shared errors with the second moment C add (trials, n, d, d) to each node's."""
    layout = problem.layout
    first, second = (layout.positions(layout.as_state(m)) for m in (moves, moment @ moves))
    added = np.empty((len(moves), layout.nodes, layout.dim, layout.dim))
    for a, b in np.ndindex(added.shape[2:]):
        added[:, :, a, b] = np.einsum("tkn,tkn->tn", first[..., a], second[..., b])
    return added


def _generic(problem: Problem, state: Array) -> tuple[Problem, Array]:
    """The pattern of the readings, whatever their values and weights.

    The nodes are shaken, because a fit often ends in a special place: a node whose two circles miss
    each other lies on the line through their centres.
    """
    layout = problem.layout
    shake = np.random.default_rng(0).standard_normal(state.shape[1]) * (layout.part_of >= 0)
    return problem.evened(), state + _SHAKE * problem.size * shake


def _with_curvature(problem: Problem, state: Array, loose: Array) -> Problem:
    """Let the ranges of loose nodes resist sideways too, as they do to second order.

    A step t across a range of length d changes it by t² / 2d, which reaches 2 sigma at t² = 4 d
    sigma. That is taken as the variance across it.
    """
    layout = problem.layout
    rows = layout.ranging & loose[:, layout.links].any(axis=2)
    length = np.maximum(problem.predicted(state), _SHORTEST * problem.size)
    return replace(
        problem, spring=np.ascontiguousarray(rows * np.sqrt(problem.weight) / (4 * length))
    )
