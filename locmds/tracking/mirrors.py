"""Stretches of a path that have a second course, such as a mirror image in a line of anchors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD
from locmds.tracking.fit import Fit, descended, linearised, residuals
from locmds.tracking.sketch import Sketch

_STEPS = 8
_APART = 3.0  # standard deviations, from which two courses are not one
_GAIN = 2.0  # of chi-square; less is no reason to change course
_MARGIN = 2  # knots on either side of a stretch, which its change of course costs too


class SecondCourse(NamedTuple):
    path: Array  # (k, 2, d), on the fit's knots
    as_good: Array  # (k,): where it differs, and fits about as well


def second_course(fit: Fit, sketch: Sketch, keep: bool = False) -> tuple[Fit | None, SecondCourse]:
    """The fit with the better course in each stretch where the sketch leads to another, or
    None if that is nowhere better; and the other course."""
    knots, free = fit.unknowns.knots, fit.unknowns.columns.path[:, 0] >= 0
    path = fit.values.path.copy()
    places = sketch.at(*knots)
    moved = np.linalg.norm((places - path[:, 0]) * free, axis=1) > _APART * np.sqrt(fit.variance)
    path[moved, 0], path[moved, 1] = np.where(free, places, path[:, 0])[moved], 0
    other = descended(replace(fit, values=fit.values._replace(path=path)), _STEPS)

    gaps = other.values.path[:, 0] - fit.values.path[:, 0]
    apart = np.einsum("kd,kd->k", gaps, gaps) > _APART**2 * fit.variance
    near = np.convolve(apart, np.ones(2 * _MARGIN + 1))[_MARGIN:-_MARGIN] > 0
    stretch = np.cumsum(np.diff(near, prepend=False) | (np.diff(knots.tag, prepend=0) > 0))
    excess = np.bincount(stretch, _costs(other) - _costs(fit))[stretch] / fit.persistence
    better = (near & (excess < -_GAIN) & (not keep))[:, None, None]
    best, second = (
        np.where(better, other.values.path, fit.values.path),
        np.where(better, fit.values.path, other.values.path),
    )
    chosen = replace(fit, values=fit.values._replace(path=best)) if better.any() else None
    return chosen, SecondCourse(
        second, near & (np.where(better[:, 0, 0], -excess, excess) < AS_GOOD)
    )


def _costs(fit: Fit) -> Array:
    """(k,): of all rows, each counted at a knot of its own."""
    unknowns, system = fit.unknowns, linearised(fit)
    knots, run, count = unknowns.knots, unknowns.run, len(fit.q)
    first = knots.intervals
    costs, motion = np.zeros(count), system.motion.weight * system.motion.misses**2
    costs[first] = motion.reshape(len(first), -1).sum(axis=1)
    for term, (rows, span) in enumerate(
        zip(system.readings, run.problem.layout.spans, strict=True)
    ):
        own = (
            fit.laws[term].costs(residuals(fit, term, rows.misses))
            * fit.spare[term]
            / fit.laws[term].tempering
        )
        costs += np.bincount(unknowns.knot_of_row[span] + 1, own, count + 1)[1:]
    for (tag, steps), rows in zip(unknowns.steps.items(), system.odometry, strict=True):
        costs[knots.span(tag).start + steps.first] += steps.costs(rows, fit.slip[tag])
    return costs
