"""How a direction finder is mounted, from its angles toward nodes whose positions are known.

    sign * local_azimuth = azimuth(A v)        elevation = elevation(A v)

A is the device's axes (models/tilt.py), and v leads to the other node. In the least-squares
problem, node 0 is the device, node 1 has the heading, pitch and roll as its coordinates, and the
others are the vectors v.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import AZIMUTH, ELEVATION, Model, wrap
from locmds.models.losses import Cauchy
from locmds.models.odds import AS_GOOD
from locmds.models.tilt import angles_of, direction, level, own_axes
from locmds.noise.variance import robust_factors
from locmds.problem.layout import Layout, Term
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem
from locmds.problem.spread import spread

_SIGNS = np.array([1.0, -1.0])
_FEWEST_FOR_A_TILT = 3  # pairs of angles: two fit either sign
_FINEST = 1e-3  # radians: finer readings tell two explanations apart no better
_RESCALINGS = 3  # of the sigma, which outliers widen at first


class Orientation(NamedTuple):
    angles: Array  # heading, pitch and roll; NaN where the readings do not tell
    sd: Array
    sign: float


UNKNOWN = Orientation(np.full(3, np.nan), np.full(3, np.nan), np.nan)


@dataclass(frozen=True)
class Sightings:
    """What one device read."""

    vectors: Array  # (m, 3)
    azimuth: Array  # (m,)
    elevation: Array  # (m,), NaN for a gap


def orientation(seen: Sightings, stated_tilt: Array) -> Orientation:
    """The stated tilt stands unless a fitted one is clearly better. One sign must be so too."""
    if len(seen.vectors) < len(_SIGNS):
        return UNKNOWN
    fits = [_fit(_problem(seen, tilt_is_free=False), _turned(seen, stated_tilt))]
    if np.isfinite(seen.elevation).sum() >= _FEWEST_FOR_A_TILT:
        fits.append(_fit(_problem(seen, tilt_is_free=True), _aligned(seen)))
    variance = min(fit.variance.min() for fit in fits)
    costs = np.array([fit.cost_at(max(variance, _FINEST**2)) for fit in fits])
    choice = np.argmin(costs.min(axis=1) + AS_GOOD * np.arange(len(fits)))
    if np.ptp(costs[choice]) < AS_GOOD:
        return UNKNOWN
    fit, sign = fits[choice], costs[choice].argmin()
    angles, sd = fit.problem.layout.positions(fit.state)[sign, 1], fit.sd(fit.state)[sign]
    if fit is not fits[-1]:  # how far the stated tilt is borne out
        sd[1:] = fits[-1]._replace(variance=fit.variance).sd(fit.state)[sign, 1:]
    told = np.array([True, *[len(fits) > 1] * 2])
    angles, sd = np.where(told, [wrap(angles), sd], np.nan)
    return Orientation(angles, sd, _SIGNS[sign])


class _Fit(NamedTuple):
    """A trial for each sign."""

    problem: Problem  # with weights of one
    state: Array
    variance: Array  # (signs, 1)

    def cost_at(self, variance: float) -> Array:
        scaled = replace(self.problem, weight=self.problem.weight / variance, loss=Cauchy())
        return np.asarray(minimise(scaled, self.state).cost[:, 0])

    def sd(self, state: Array) -> Array:
        scaled = replace(self.problem, weight=self.problem.weight / self.variance, loss=Cauchy())
        kept = scaled.weight * scaled.under_loss(scaled.chords(state))[1]
        blocks = spread(replace(scaled, weight=kept, loss=None), state).covariance[:, 1]
        return np.asarray(np.sqrt(np.einsum("taa->ta", blocks)))


def _fit(posed: tuple[Problem, Array], starts: Array) -> _Fit:
    """Under a Cauchy loss, from the angles `starts` (signs, 3)."""
    problem, state = posed
    problem.layout.positions(state)[:, 1] = starts
    for _ in range(_RESCALINGS):
        variance = robust_factors(problem, state)
        variance = variance.mean(
            axis=1, keepdims=True, where=problem.layout.sum_by_term(problem.weight) > 0
        )
        state = minimise(
            replace(problem, weight=problem.weight / variance, loss=Cauchy()), state
        ).state
    return _Fit(problem, state, variance)


def _problem(seen: Sightings, tilt_is_free: bool) -> tuple[Problem, Array]:
    """The problem, and a state that lacks only the angles."""
    count, terms, targets = len(seen.vectors), [], []
    nodes = np.column_stack([np.zeros(count, int), 2 + np.arange(count), np.ones(count, int)])
    read = {AZIMUTH: np.outer(_SIGNS, seen.azimuth), ELEVATION: np.outer([1, 1], seen.elevation)}
    for model, angles in read.items():
        if len(rows := np.flatnonzero(np.isfinite(angles[0]))):
            mounted = Model(partial(_as_mounted, model), angular=True)
            terms.append(Term(mounted, nodes[rows], 0 * rows))
            targets.append(angles[:, rows])
    free = np.zeros((2 + count, 3), bool)
    free[1] = True, tilt_is_free, tilt_is_free
    layout, angles = Layout(terms, free, np.zeros(1, bool), len(_SIGNS)), np.hstack(targets)
    state = np.zeros((len(_SIGNS), len(layout.column)))
    layout.positions(state)[:, 2:] = seen.vectors / np.linalg.norm(seen.vectors, axis=1)[:, None]
    target = np.stack([np.cos(angles), np.sin(angles)], axis=2)
    return Problem(layout, target, np.ones(angles.shape), np.ones((len(_SIGNS), 1))), state


def _as_mounted(model: Model, *arguments: Any) -> tuple[Array, ...]:
    """A `Model.evaluate` of a vector and the three angles. Turning the device about an axis u
    changes a reading by u · (g x v), where g is its gradient for the vector v."""
    x, y, z, heading, pitch, roll, near = arguments
    vector, axes = np.stack([x, y, z]), own_axes(heading, pitch, roll)
    cos, sin, *own = model.evaluate(*np.einsum("ab...,b...->a...", axes, vector), near)
    gradient = np.einsum("ab...,a...->b...", axes, np.stack(own))
    torque = np.cross(gradient, vector, axis=0)
    nose_up = torque[0] * np.sin(heading) - torque[1] * np.cos(heading)
    return cos, sin, *gradient, torque[2], nose_up, (torque * axes[0]).sum(axis=0)


def _turned(seen: Sightings, tilt: Array) -> Array:
    """For each sign, the angles with this tilt and the mean heading that the readings imply."""
    turns = level(
        np.outer(_SIGNS, seen.azimuth), np.outer([1, 1], seen.elevation), tilt[None, None]
    )
    headings = np.angle(np.exp(1j * (angles_of(seen.vectors.T)[0] - turns[0])).sum(axis=1))
    return np.column_stack([headings, np.tile(tilt, (len(_SIGNS), 1))])


def _aligned(seen: Sightings) -> Array:
    """For each sign, the angles that lay the directions read on the true ones (Wahba's problem)."""
    whole, starts = np.isfinite(seen.elevation), []
    true = direction(*angles_of(seen.vectors[whole].T))
    for sign in _SIGNS:
        left, _, right = np.linalg.svd(
            direction(sign * seen.azimuth, seen.elevation)[:, whole] @ true.T
        )
        axes = left * [1, 1, np.linalg.det(left @ right)] @ right
        heading, pitch = angles_of(axes[0])
        _, level_left, level_up = own_axes(heading, pitch, 0.0)
        starts.append([heading, pitch, np.arctan2(axes[1] @ level_up, axes[1] @ level_left)])
    return np.array(starts)
