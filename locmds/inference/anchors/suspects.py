"""The cheap tests that spare sound sites a closer look: do the misses gather at one anchor, or is
the whole fit as bad as a swap makes it?"""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, chdtrc

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.inference.pulls import pulls
from locmds.noise.fit import Fit, left_out
from locmds.noise.model import SET_ASIDE, NoiseModel
from locmds.numerics import trees

_FALSE_ALARM = 1e-3  # the chance that a sound trial is looked at closely, which costs only time
_STRAINED = 3.0  # standard deviations of chi-square, below which stated sigmas explain everything
_CLIP = 3.0  # sigmas: so that a few blocked links cannot accuse their anchor
_USUALLY_ASIDE, _USUAL_WEIGHT = 0.05, 10  # a share, which counts as so many readings
_RIDGE = 1e-6  # of the information: a direction that no reading sees adds nothing to the score
# A wide miss, as a share of a link or in radians, and the share of them that is a bad fit.
_WIDE_LENGTH, _WIDE_ANGLE, _MANY = 0.15, 0.3, 0.25


class Suspicion(NamedTuple):
    doubtful: Array  # (trials,): whether a closer look is due
    # (trials, n): the chance that noise alone makes an anchor look so bad; infinite if untested
    chance: Array


def suspicion(batch: Batch, model: NoiseModel, fit: Fit, spared: list[int]) -> Suspicion:
    """Of all anchors but the `spared`. With no source to find, a closer look is always due."""
    found = Suspicion(np.zeros(batch.trials, bool), np.full(batch.known.shape[:2], np.inf))
    cost, freedom = fit.assessment.summary.cost, fit.assessment.summary.freedom
    strained = cost > freedom + _STRAINED * np.sqrt(2 * freedom)
    trials = np.flatnonzero(strained | fit.setting.corrected)
    anchors = np.setdiff1d(np.flatnonzero(batch.is_anchor), spared)
    if not len(trials) or len(anchors) <= batch.dim:
        return found
    if len(trials) < batch.trials:
        model, fit = model.take(trials), trees.take(fit, trials)
    readings = model.given.layout.count_at_nodes(model.present)[:, anchors]
    tested = readings > batch.dim  # or any place would fit them
    if not tested.any():
        return found
    misses, doubt, variance = left_out(model, fit, model.problem(fit.setting))
    sigma = np.sqrt(variance + doubt)
    chance = np.minimum(
        _pulled(model, fit, anchors, misses, sigma), _set_aside(model, fit, anchors, readings)
    )
    chance = np.where(tested, chance, np.inf)
    singled_out = chance.min(axis=1) * 2 * np.maximum(tested.sum(axis=1), 1) < _FALSE_ALARM
    due = singled_out | _fits_badly(batch, model, misses, variance) | batch.is_anchor.all()
    found.chance[np.ix_(trials, anchors)], found.doubtful[trials] = chance, due & tested.any(axis=1)
    return found


def _pulled(model: NoiseModel, fit: Fit, anchors: Array, misses: Array, sigma: Array) -> Array:
    """The score test of a move: g'I⁻¹g is chi-square with a degree of freedom for each axis."""
    layout = model.given.layout
    count = np.maximum(layout.sum_by_term(model.present), 1)
    scores = np.clip(misses / sigma, -_CLIP, _CLIP)
    scores -= (layout.sum_by_term(scores) / count)[:, layout.term_of] * model.present
    scatter = np.maximum(layout.sum_by_term(scores**2) / count, 1)[:, layout.term_of]
    weight = model.present / (sigma**2 * scatter)
    pull, information = pulls(model.given, fit.setting.state, anchors, scores * sigma, weight)
    ridge = _RIDGE * np.einsum("tnaa->tn", information) + 1e-300
    information += ridge[:, :, None, None] * np.eye(layout.dim)
    gain = np.vecdot(pull, np.linalg.solve(information, pull[..., None])[..., 0])
    return np.asarray(chdtrc(layout.dim, gain))


def _set_aside(model: NoiseModel, fit: Fit, anchors: Array, readings: Array) -> Array:
    """The binomial test of an anchor's share of outliers against that of the other readings."""
    if not fit.setting.robust.any():
        return np.ones(readings.shape)
    aside = model.present & (fit.setting.beliefs.inlier < SET_ASIDE)
    own = model.given.layout.count_at_nodes(aside)[:, anchors]
    others = aside.sum(axis=1, keepdims=True) - own + _USUALLY_ASIDE * _USUAL_WEIGHT
    share = others / (model.present.sum(axis=1, keepdims=True) - readings + _USUAL_WEIGHT)
    return np.asarray(bdtrc(own - 1, readings.astype(int), share))


def _fits_badly(batch: Batch, model: NoiseModel, misses: Array, variance: Array) -> Array:
    """(trials,). A swap can bend a site so far that its misses fall on every anchor alike."""
    layout = model.given.layout
    judged = model.present & batch.is_anchor[layout.links].any(axis=1)
    judged &= layout.metric | layout.angular  # signal strengths always miss widely
    wide = np.abs(misses) > np.where(layout.angular, _WIDE_ANGLE, _WIDE_LENGTH * model.given.size)
    wide &= model.fitted[layout.term_of] | (misses**2 > _CLIP**2 * variance)
    return np.asarray((wide & judged).sum(axis=1) > _MANY * judged.sum(axis=1))
