"""The second moment of a posterior that is far from Gaussian, as with RSS or bearings from afar."""

from functools import cache

import numpy as np

from locmds.arrays import Array
from locmds.problem.cut_out import CutOut, cut_out
from locmds.problem.minimise import with_best_offsets
from locmds.problem.problem import Problem
from locmds.problem.spread import spread

_POINTS = 128
_ROWS_IN_CACHE = 30_000
_COPIES = 16  # of a node: about as many values as its points
_TAIL = 3.0  # degrees of freedom of the Student's t that the points follow
_WIDER = 2.0  # than the ellipse, so that the first pass finds a long tail
# Over three standard deviations t, a reading bends by about t² / 2 links. A node is looked at if
# that is this share of what its readings can resolve.
_BENT = 0.3
# It is then probed this many standard deviations along each axis of its ellipse, and is sampled if
# the cost there is off the Gaussian's by more than this factor.
_PROBE, _NOT_GAUSSIAN = 2.5, 1.5


def second_moments(
    problem: Problem, state: Array, covariance: Array, dilution: Array, chosen: Array
) -> tuple[Array, Array]:
    """The covariance (trials, n, d, d), and the chosen nodes whose model bends within it. Their
    posterior's second moment about the state takes the place of its Gaussian approximation."""
    variance, sampled = np.einsum("tnaa->tn", covariance).clip(0), np.zeros(chosen.shape, bool)
    bend, resolution = 9 * variance / (2 * problem.size), np.sqrt(variance / dilution.clip(1))
    trial, node = np.nonzero(chosen & (bend > _BENT * resolution) & (not problem.held_axes))
    covariance = covariance.copy() if len(trial) else covariance
    for alone in cut_out(problem, state, trial, node, _COPIES):
        free = alone.problem.layout.free[0]
        whole = covariance[trial[alone.chosen], node[alone.chosen]][:, free][:, :, free]
        # With its neighbours held a node is surer, unless only curvature holds it.
        held = spread(alone.problem, alone.state).covariance[:, 0][:, free][:, :, free]
        through_others = _positive_part(whole - held)
        root = _root(whole - through_others)
        cost = _costs(alone, _PROBE * np.concatenate([0 * root[:, :1], root, -root], axis=1))
        rise = (cost[:, 1:] - cost[:, :1]) / _PROBE**2
        bent = np.flatnonzero(((rise < 1 / _NOT_GAUSSIAN) | (rise > _NOT_GAUSSIAN)).any(axis=1))
        alone, root = alone.take(bent), root[bent]
        # The second pass also samples where the first found the mass.
        moment = _sampled_moment(
            alone, _root(root.mT @ root + _sampled_moment(alone, _WIDER * root))
        )
        at, axes = (trial[alone.chosen], node[alone.chosen]), np.flatnonzero(free)
        block = at[0][:, None, None], at[1][:, None, None], axes[:, None], axes
        covariance[block], sampled[at] = through_others[bent] + moment, True
    return covariance, sampled


def _sampled_moment(alone: CutOut, root: Array) -> Array:
    """By importance sampling, from fixed points about each node with the covariance root' root."""
    points, density = _points(root.shape[1])
    gaps = points @ root
    cost = _costs(alone, gaps)
    weight = np.exp((cost.min(axis=1, keepdims=True) - cost) / 2) / density
    return np.asarray((gaps * (weight / weight.sum(axis=1, keepdims=True))[..., None]).mT @ gaps)


def _costs(alone: CutOut, gaps: Array) -> Array:
    """-2 ln of the posterior (nodes, points) at these gaps (nodes, points, free axes)."""
    (count, points, axes), cost = gaps.shape, _remoteness(alone, gaps)
    at_once = 1 + _ROWS_IN_CACHE // (points * alone.rows.shape[1])
    for first in range(0, count, at_once):
        nodes = np.arange(first, min(first + at_once, count))
        lanes = np.repeat(nodes, points)
        problem, state = alone.problem.take(lanes), alone.state.take(lanes, axis=0)
        state[:, problem.layout.unknowns[:axes]] += gaps[nodes].reshape(-1, axes)
        own = np.einsum("km->k", problem.costs(with_best_offsets(problem, state)))
        if problem.bounds:
            back, stiffness = problem.outside(state)
            own += (stiffness * back**2).sum(axis=(1, 2))
        cost[nodes] += own.reshape(-1, points)
    return cost


def _remoteness(alone: CutOut, gaps: Array) -> Array:
    """-2 ln of a Student's t prior that a node lies within a few links of its neighbours. Bearings
    and TDoAs fit equally well however far away it is, so a flat prior would have no moment."""
    centre, scatter = alone.neighbourhood()
    away, free = alone.position(alone.state) - centre, alone.problem.layout.free[0]
    squares = np.einsum("kpd,kpd->kp", gaps, gaps + 2 * away[:, None, free])
    squares += scatter + np.vecdot(away, away)[:, None]
    return np.asarray((_TAIL + free.sum()) * np.log1p(squares / (_TAIL * alone.problem.size**2)))


@cache
def _points(dim: int) -> tuple[Array, Array]:
    """Points spread evenly under Student's t, and its density there. They turn by the golden angle,
    as a sunflower's seeds do, and rise by another irrational step."""
    from scipy.special import fdtri

    steps = np.arange(_POINTS)
    turn, rise = np.pi * (3 - np.sqrt(5)) * steps, 2 * ((0.5 + np.sqrt(2) * steps) % 1) - 1
    rise *= dim == 3
    ways = np.column_stack([np.cos(turn), np.sin(turn), rise / np.sqrt(1 - rise**2)])[:, :dim]
    squares = dim * fdtri(dim, _TAIL, (steps + 0.5) / _POINTS)
    points = ways * (np.sqrt(squares) / np.linalg.norm(ways, axis=1))[:, None]
    return points, (1 + squares / _TAIL) ** (-(_TAIL + dim) / 2)


def _root(matrices: Array) -> Array:
    """R such that R'R is each matrix, without its negative part."""
    values, axes = np.linalg.eigh(matrices)
    return np.asarray((axes * np.sqrt(values.clip(0))[:, None]).mT)


def _positive_part(matrices: Array) -> Array:
    root = _root(matrices)
    return np.asarray(root.mT @ root)
