"""Stretches of a path that have a second course, such as a mirror image in a line of anchors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD
from locmds.tracking.fit import Fit
from locmds.tracking.rounds import descended
from locmds.tracking.sketch import Sketch
from locmds.tracking.smoother import settled
from locmds.tracking.system import linearised, weighted_readings

_STEPS = 8
_APART = 3.0  # standard deviations, from which two courses are not one
_GAIN = 2.0  # of chi-square; less is no reason to change course
_MARGIN = 2  # knots on either side of a stretch, which its change of course costs too


class SecondCourse(NamedTuple):
    path: Array  # (k, 2, d), on the fit's knots
    excess: Array  # (k,): of the cost of its stretch; infinite where it is the first course

    @property
    def as_good(self) -> Array:
        return np.asarray(self.excess < AS_GOOD)


def second_course(fit: Fit, sketch: Sketch) -> tuple[Fit, SecondCourse]:
    """The fit with the better course in each stretch where a sketch leads to another, and the
    worse one."""
    second = _from(fit, sketch)
    if not (better := (second.excess < -_GAIN)[:, None, None]).any():
        return fit, second
    best = np.where(better, second.path, fit.values.path)
    worse = Sketch(*fit.unknowns.knots, np.where(better, fit.values.path, second.path)[:, 0])
    fit = settled(replace(fit, values=fit.values._replace(path=best)), stages=())
    return fit, _from(fit, worse)


def deviance(fit: Fit) -> float:
    """Of the readings, under the laws that were fitted to them."""
    terms = enumerate(zip(fit.laws, weighted_readings(fit), strict=True))
    return sum(law.deviance(fit.residuals(term, rows.misses)) for term, (law, rows) in terms)


def _from(fit: Fit, sketch: Sketch) -> SecondCourse:
    knots, path = fit.unknowns.knots, fit.values.path.copy()
    places = np.where(fit.unknowns.columns.path[:, 0] >= 0, sketch.at(*knots), path[:, 0])
    moved = _are_apart(fit, places)
    path[moved, 0], path[moved, 1] = places[moved], 0
    if not moved.any():
        return SecondCourse(path, np.full(len(path), np.inf))
    other = descended(replace(fit, values=fit.values._replace(path=path)), _STEPS)
    apart = _are_apart(fit, other.values.path[:, 0])
    near = np.convolve(apart, np.ones(2 * _MARGIN + 1))[_MARGIN:-_MARGIN] > 0
    stretch = np.cumsum(np.diff(near, prepend=False) | (np.diff(knots.tag, prepend=0) > 0))
    excess = np.bincount(stretch, _costs(other) - _costs(fit))[stretch] / fit.persistence
    return SecondCourse(other.values.path, np.where(near, excess, np.inf))


def _are_apart(fit: Fit, places: Array) -> Array:
    gaps = places - fit.values.path[:, 0]
    return np.asarray(np.einsum("kd,kd->k", gaps, gaps) > _APART**2 * fit.variance)


def _costs(fit: Fit) -> Array:
    """(k,): of all rows, each counted at a knot of its own."""
    unknowns, system = fit.unknowns, linearised(fit)
    costs, first = np.zeros(len(fit.q)), unknowns.knots.intervals
    motion = system.motion.weight * system.motion.misses**2
    costs[first] = motion.reshape(len(first), -1).sum(axis=1)
    by_row = [
        law.costs(fit.residuals(term, rows.misses)) * fit.spare[term] / law.tempering
        for term, (law, rows) in enumerate(zip(fit.laws, system.readings, strict=True))
    ]
    costs += unknowns.sum_at_knots(np.concatenate(by_row))
    for (tag, steps), rows in zip(unknowns.steps.items(), system.odometry, strict=True):
        costs[unknowns.knots.span(tag).start + steps.first] += steps.costs(rows, fit.slip[tag])
    return costs
