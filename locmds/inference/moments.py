"""The second moment of a posterior that is far from Gaussian, as with RSS or bearings from afar."""

from dataclasses import replace
from functools import cache

import numpy as np

from locmds.arrays import Array
from locmds.problem.cut_out import CutOut, cut_out
from locmds.problem.minimise import with_best_offsets
from locmds.problem.problem import Problem
from locmds.problem.spread import spread

_POINTS = 256
_TAIL = 3.0  # degrees of freedom of the Student's t that the points follow
_BENT = 0.15  # the share of a link that three standard deviations may span in a linear model
_PASSES = 2  # the second samples where the first found the mass


def excess_moment(
    problem: Problem, state: Array, covariance: Array, chosen: Array, scale: Array
) -> Array:
    """What to add (trials, n, d, d) to the covariance of the chosen nodes, where the model bends
    within their ellipses: the posterior's second moment, less that of its Gaussian approximation.

    The covariance is for variances that are `scale` (trials,) times the problem's.
    """
    excess = np.zeros(covariance.shape)
    reach = 3 * np.sqrt(np.einsum("tnaa->tn", covariance).clip(0))
    trial, node = np.nonzero(chosen & (reach > _BENT * problem.size))
    if problem.held_axes or not len(trial):
        return excess
    problem = replace(problem, weight=problem.weight / scale[:, None])
    for alone in cut_out(problem, state, trial, node, _POINTS):
        at, free = (trial[alone.chosen], node[alone.chosen]), alone.problem.layout.free[0]
        block = np.ix_(np.arange(len(alone.chosen)), free, free)
        # With its neighbours held a node is surer, unless only curvature holds it.
        gaussian = _lesser(
            spread(alone.problem, alone.state).covariance[:, 0][block], covariance[at][block]
        )
        moment = gaussian
        for _ in range(_PASSES):
            moment = _sampled_moment(alone, _greater(moment, gaussian))
        added = np.zeros((len(moment), *covariance.shape[2:]))
        added[block] = _greater(moment, gaussian) - gaussian
        excess[at] = added
    return excess


def _sampled_moment(alone: CutOut, shape: Array) -> Array:
    """By importance sampling, from fixed points of this covariance about each node."""
    count, free = len(shape), alone.problem.layout.free[0]
    points, density = _points(shape.shape[1])
    variances, axes = np.linalg.eigh(shape)
    gaps = points @ (axes * np.sqrt(variances.clip(0))[:, None]).mT
    copies = alone.take(np.repeat(np.arange(count), _POINTS))
    state = copies.state
    copies.position(state)[:, free] += gaps.reshape(count * _POINTS, -1)
    cost = copies.problem.costs(with_best_offsets(copies.problem, state)).sum(axis=1)
    if copies.problem.bounds:
        back, stiffness = copies.problem.outside(state)
        cost += (stiffness * back**2).sum(axis=(1, 2))
    cost = (cost + _remoteness(copies, state)).reshape(count, _POINTS)
    weight = np.exp((cost.min(axis=1, keepdims=True) - cost) / 2) / density
    return np.asarray((gaps * (weight / weight.sum(axis=1, keepdims=True))[..., None]).mT @ gaps)


def _remoteness(copies: CutOut, state: Array) -> Array:
    """-2 ln of a Student's t prior that a node lies within a few links of its neighbours. Bearings
    and TDoAs fit equally well however far away it is, so a flat prior would have no moment."""
    problem = copies.problem
    present, axes = problem.weight > 0, problem.layout.free[0].sum()
    squares = (present * problem.lengths(state) ** 2).sum(axis=1) / present.sum(axis=1)
    return np.asarray((_TAIL + axes) * np.log1p(squares / (_TAIL * problem.size[:, 0] ** 2)))


@cache
def _points(dim: int) -> tuple[Array, Array]:
    """Points spread evenly under Student's t, and its density there. Directions and radii come from
    the additive sequence of the plastic number."""
    from scipy.special import fdtri

    steps = np.arange(_POINTS)
    turn, rise = 2 * np.pi * (steps * 0.7548776662 % 1), 2 * ((0.5 + steps * 0.5698402910) % 1) - 1
    rise *= dim == 3
    ways = np.column_stack([np.cos(turn), np.sin(turn), rise / np.sqrt(1 - rise**2)])[:, :dim]
    squares = dim * fdtri(dim, _TAIL, (steps + 0.5) / _POINTS)
    points = ways * (np.sqrt(squares) / np.linalg.norm(ways, axis=1))[:, None]
    return points, (1 + squares / _TAIL) ** (-(_TAIL + dim) / 2)


def _positive_part(matrices: Array) -> Array:
    values, axes = np.linalg.eigh(matrices)
    return np.asarray((axes * values.clip(0)[:, None]) @ axes.mT)


def _greater(first: Array, second: Array) -> Array:
    return np.asarray(second + _positive_part(first - second))


def _lesser(first: Array, second: Array) -> Array:
    smaller = np.einsum("kaa->k", first) <= np.einsum("kaa->k", second)
    return np.where(smaller[:, None, None], first, second)
