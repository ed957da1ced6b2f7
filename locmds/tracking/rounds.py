"""A Gauss-Newton step of the paths, and with it a step of all that is fitted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.numerics.banded import Rows, quadratic_forms
from locmds.tracking import errors
from locmds.tracking.fit import Fit
from locmds.tracking.law import Law, long_run_factor
from locmds.tracking.system import solved

_LEAST_SPARE = 0.05  # of a reading: a fit that follows it so closely says nothing of its error
_FINEST = 1e-12  # of a usual variance: exact readings have no noise to fit
# A knot whose step undoes this share of the one before, which was this share of its variance, gets
# a spring. That grows while it goes on rebounding, and then fades.
_REBOUND, _NOTABLE, _SPRING_GROWTH, _SPRING_DECAY = 0.5, 0.25, 4.0, 0.5


class Stage(NamedTuple):
    """What a round may fit. Until the paths have settled, their own errors would pass for these."""

    lasting: bool = True
    shared: bool = True
    skewed: bool = True


def descended(fit: Fit, steps: int) -> Fit:
    """With the noise and the shared errors held."""
    for _ in range(steps):
        fit = _stepped(fit, solved(fit, damped=True).held_step[:, 0])
    return fit


def improved(fit: Fit, stage: Stage) -> tuple[Fit, float]:
    """One round, and the chi-square of its step for each degree of freedom of the paths."""
    unknowns, found = fit.unknowns, solved(fit, damped=True)
    system, inverse = found.system, found.factor.inverse()

    def spare_of(rows: Rows) -> Array:
        leverage = rows.weight * quadratic_forms(rows.columns, rows.slopes, inverse)
        return np.asarray(np.maximum(1 - leverage, 0))

    spare = [spare_of(rows).clip(_LEAST_SPARE) * (rows.weight > 0) for rows in system.readings]
    diagonal = np.append(inverse[:, inverse.shape[1] // 2], 0)
    fit = replace(fit, spare=spare, variance=diagonal[unknowns.columns.path[:, 0]].sum(axis=1))
    change = (errors.to_apply(fit, found) - fit.errors) * (fit.shared.required | stage.shared)
    steps = found.step(np.column_stack([change, errors.freed(fit, found)]))

    def after(rows: Rows) -> tuple[Rows, Array]:
        return rows._replace(misses=rows.misses - rows.times(steps[:, :1])[:, 0]), spare_of(rows)

    noise = [_noise(fit, term, rows, steps, stage) for term, rows in enumerate(system.readings)]
    slip = {
        tag: own.fitted(*after(rows), fit.slip[tag])
        for (tag, own), rows in zip(unknowns.steps.items(), system.odometry, strict=True)
    }
    fit = replace(
        fit,
        laws=[law for law, _ in noise],
        persistence=max(persistence for _, persistence in noise),
        q=unknowns.knots.fitted(*after(system.motion), fit.q),
        slip=slip,
    )
    gain = found.factor.squared_length(steps[:, 0])
    return _stepped(fit, steps[:, 0]), gain / (fit.used.sum() + 1)


def _noise(fit: Fit, term: int, rows: Rows, steps: Array, stage: Stage) -> tuple[Law, float]:
    """A term's law after the first of two steps, and its persistence after the second. That frees
    the common errors, so that the lack of one does not pass for errors that last."""
    run, before = fit.run, fit.laws[term]
    misses, (order, link) = rows.misses[:, None] - rows.times(steps), run.series[term]
    least = _FINEST if run.batch.fitted[term] else 1.0
    found = fit.residuals(term, misses[:, 0])
    law = before.fitted(found, run.can_be_late[term], stage.skewed, least)
    scores = (misses * np.sqrt(rows.weight)[:, None]).take(order, axis=0).T.copy()
    if stage.lasting:
        law = law.with_correlation(scores[0], link)
    if term not in fit.shared.term:
        return law, 1.0
    counted = before.tempering / before.inefficiency
    return law, max(long_run_factor(scores[1], run.blocks[term]) / counted, 1.0)


def _stepped(fit: Fit, step: Array) -> Fit:
    values = fit.values.moved(fit.unknowns.columns, step)
    moved = values.path[:, 0] - fit.values.path[:, 0]
    last, along = (np.einsum("kd,kd->k", fit.last_step, each) for each in (fit.last_step, moved))
    rebounds = (along < -_REBOUND * last) & (last > _NOTABLE * fit.variance)
    firmer = np.maximum(_SPRING_GROWTH * fit.springs, 1 / fit.variance)
    return replace(
        fit,
        values=values,
        errors=fit.errors + step[fit.unknowns.size :],
        springs=np.where(rebounds, firmer, _SPRING_DECAY * fit.springs),
        last_step=moved,
    )
