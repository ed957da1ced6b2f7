"""Errors of single devices, and noise that grows with distance. They are slow to fit, so a score
test of the residuals comes first."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.noise import SHORTEST_LINK
from locmds.noise.fit import Fit, growth_of, refitted
from locmds.noise.model import NoiseModel, Setting
from locmds.noise.patterns import shows_patterns
from locmds.noise.robust import chi_square_limit, rejects_gaussian
from locmds.noise.shared import busy_devices
from locmds.numerics import trees
from locmds.numerics.sums import sum_by

_FALSE_ALARM = 2e-3  # a clean trial that fails the test loses only time
_LIKE_WALLS = 0.01  # a scale beyond what clocks explain: delays on the way, which vary by direction
_MANY, _SEVERAL = 0.15, 10  # wide readings, as a share and a number: the sigma was understated


def shows_device_errors(batch: Batch, model: NoiseModel, fit: Fit) -> Array:
    """(trials,). Readings that fit their stated sigma are not tested.

    A device's score is the sum of w r over its readings, with a variance of at most w (1 - h) each.
    """
    shown: Array = np.any(fit.setting.shared[:, model.shared.of_devices], axis=1)
    trials = np.flatnonzero(fit.setting.robust | model.fitted.any() | bool(batch.walls))
    if not len(trials):
        return shown
    batch, model, fit = batch.take(trials), model.take(trials), trees.take(fit, trials)
    problem, state = model.problem(fit.setting), fit.setting.state
    scores = problem.weight * model.undelayed(fit.setting, problem)
    variances = problem.weight * (1 - fit.assessment.spread.leverage)
    for kind, span in zip(batch.readings, problem.layout.spans, strict=True):
        score, variance = (
            sum(sum_by(ends, values[:, span], batch.nodes) for ends in problem.layout.links[span].T)
            for values in (scores, variances)
        )
        busy = busy_devices(batch, kind)
        total = (busy * score**2 / (variance + 1e-300)).sum(axis=1)
        shown[trials] |= total > chi_square_limit(busy.sum(axis=1), _FALSE_ALARM)
    shown[trials] |= shows_patterns(model, fit, problem) | _understated(model, fit.setting).any(
        axis=1
    )
    stretched = (fit.setting.shared[:, model.shared.names == "scale"] > _LIKE_WALLS).any(axis=1)
    shown[trials] |= stretched & busy_devices(batch, next(iter(batch.readings))).any(axis=1)
    if model.along is None:
        shown[trials] |= growth_of(model, fit, problem, _log_lengths(model, state)).any(axis=1)
    return shown


def fit_devices(batch: Batch, model: NoiseModel, setting: Setting) -> tuple[NoiseModel, Fit]:
    """With such errors, a stated sigma is only the least that the noise can be."""
    stated = not model.fitted.all()
    model = replace(model, fitted=model.fitted | True, least=np.where(model.fitted, model.least, 1))
    along = _log_lengths(model, setting.state) if model.along is None else model.along
    model = replace(
        model,
        shared=model.shared.with_devices(batch, model.given.layout, "device offsets"),
        along=along,
        patterned=True,
    )
    fit = refitted(model, setting)
    # Readings that were outliers under the stated sigma may be ordinary under the fitted one.
    if stated and len(trials := np.flatnonzero(setting.robust)):
        own, (start, _) = model.take(trials), trees.take(fit, trials)
        plain = own.plain(start.state, start.converged)
        again = refitted(own, plain._replace(shared=start.shared, factors=start.factors))
        clean = np.flatnonzero(~rejects_gaussian(own, again))
        trees.put(fit, trials[clean], trees.take(again, clean))
    return model, fit


def _understated(model: NoiseModel, setting: Setting) -> Array:
    """(trials, kinds): whether a stated sigma fails to describe many of the good readings."""
    count = model.given.layout.sum_by_term(
        setting.beliefs.wide * setting.beliefs.inlier * model.present
    )
    return np.asarray(~model.fitted & (setting.mixture.wide > _MANY) & (count > _SEVERAL))


def _log_lengths(model: NoiseModel, state: Array) -> Array:
    """(trials, m), for lengths whose sigma is fitted."""
    given = model.given
    able = given.layout.metric & model.fitted[given.layout.term_of]
    return np.asarray(able * np.log(np.maximum(given.lengths(state) / given.size, SHORTEST_LINK)))
