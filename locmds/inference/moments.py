"""The second moment of a posterior that is far from Gaussian, as with RSS or bearings from afar."""

from functools import cache

import numpy as np

from locmds.arrays import Array
from locmds.problem.cut_out import CutOut, cut_out
from locmds.problem.minimise import with_best_offsets
from locmds.problem.problem import Problem
from locmds.problem.spread import spread

_POINTS = 128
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
    for alone in cut_out(problem, state, trial, node, _POINTS):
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
    count, points, axes = gaps.shape
    copies = alone.take(np.repeat(np.arange(count), points))
    problem, state = copies.problem, copies.state
    copies.position(state)[:, problem.layout.free[0]] += gaps.reshape(count * points, axes)
    cost = problem.costs(with_best_offsets(problem, state)).sum(axis=1) + _remoteness(copies, state)
    if problem.bounds:
        back, stiffness = problem.outside(state)
        cost += (stiffness * back**2).sum(axis=(1, 2))
    return np.asarray(cost.reshape(count, points))


def _remoteness(copies: CutOut, state: Array) -> Array:
    """-2 ln of a Student's t prior that a node lies within a few links of its neighbours. Bearings
    and TDoAs fit equally well however far away it is, so a flat prior would have no moment."""
    problem = copies.problem
    present, axes = problem.weight > 0, problem.layout.free[0].sum()
    squares = (present * problem.lengths(state) ** 2).sum(axis=1) / present.sum(axis=1)
    return np.asarray((_TAIL + axes) * np.log1p(squares / (_TAIL * problem.size[:, 0] ** 2)))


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
