"""The cheap tests that spare sound sites a closer look: do the misses gather at one anchor, or is
the whole fit as bad as a swap makes it?"""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, betainc

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.inference.pulls import pulls
from locmds.models.kinds import KINDS
from locmds.noise.fit import Fit, left_out
from locmds.noise.model import SET_ASIDE, NoiseModel
from locmds.numerics import trees

# The chance that a sound trial is looked at closely. That costs only time, but as much as a hundred
# clean trials, or ten that have outliers or shared errors.
_FALSE_ALARM, _FALSE_ALARM_IF_SPOILED = 2e-4, 1e-3
_STRAINED = 3.0  # standard deviations of chi-square, below which stated sigmas explain everything
_CLIP = 3.0  # sigmas: so that a few blocked links cannot accuse their anchor
_USUALLY_ASIDE, _USUAL_WEIGHT = 0.05, 10  # a share, which counts as so many readings
_RIDGE = 1e-6  # of the information: a direction that no reading sees adds nothing to the score
# A wide miss, as a share of a link or in radians, and the share of them that is a bad fit.
_WIDE_LENGTH, _WIDE_ANGLE, _MANY = 0.15, 0.3, 0.25
_MANY_SHORT = 0.06  # it takes fewer ranges that are short, since no blocked link is
_STRAY = 10.0  # times an anchor's usual distance from the middle of them all
_ODD_SCALE = 0.08  # more than clocks or the weather stretch a length


class Suspicion(NamedTuple):
    doubtful: Array  # (trials,): whether a closer look is due
    # (trials, n): the chance that noise alone makes an anchor look so bad; infinite if untested
    chance: Array


def suspicion(batch: Batch, model: NoiseModel, fit: Fit, spared: list[int]) -> Suspicion:
    """Of all anchors but the `spared`. With no source to find, a closer look is always due."""
    found = Suspicion(np.zeros(batch.trials, bool), np.full(batch.known.shape[:2], np.inf))
    spoiled = fit.setting.robust | fit.setting.shared[:, ~model.shared.required].any(axis=1)
    trials = np.flatnonzero(spoiled | _strained(fit) | model.fitted.any())
    if not len(trials):
        return found
    if len(anchors := np.setdiff1d(np.flatnonzero(batch.is_anchor), spared)) <= batch.dim:
        return found
    if len(trials) < batch.trials:
        model, fit = model.take(trials), trees.take(fit, trials)
    readings = model.given.layout.count_at_nodes(model.present)[:, anchors]
    tested = readings > batch.dim  # or any place would fit them
    if not tested.any():
        return found
    misses, doubt, variance = left_out(model, fit, model.problem(fit.setting))
    sigma = np.sqrt(variance + doubt)
    if model.shared.of_devices.any():  # their offsets may have taken up most of a move
        misses += model.present * model.shared.border.added(
            fit.setting.shared * model.shared.of_devices
        )
    chance = np.minimum(
        _pulled(model, fit, anchors, misses, sigma), _set_aside(model, fit, anchors, readings)
    )
    chance = np.where(tested, chance, np.inf)
    alarm = np.where(spoiled[trials], _FALSE_ALARM_IF_SPOILED, _FALSE_ALARM)
    due = chance.min(axis=1) * tested.sum(axis=1).clip(1) < alarm
    due |= _fits_badly(batch, model, fit, misses, variance) | batch.is_anchor.all()
    due |= _has_a_stray(batch.known[np.ix_(trials, anchors)])
    found.chance[np.ix_(trials, anchors)] = chance
    found.doubtful[trials] = due & np.isfinite(chance).any(axis=1)
    return found


def _pulled(model: NoiseModel, fit: Fit, anchors: Array, misses: Array, sigma: Array) -> Array:
    """The score test of a move: the share g'I⁻¹g / v of the v spare readings' cost that it would
    take away has the law Beta(d / 2, (v - d) / 2)."""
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
    spare = np.maximum(fit.assessment.summary.freedom[:, None], layout.dim + 1)
    left = np.clip(1 - gain / spare, 1 / spare**2, 1)  # I is approximate, and so may overshoot
    return np.asarray(betainc((spare - layout.dim) / 2, layout.dim / 2, left))


def _set_aside(model: NoiseModel, fit: Fit, anchors: Array, readings: Array) -> Array:
    """The binomial test of an anchor's share of outliers against that of the other readings."""
    if not fit.setting.robust.any():
        return np.ones(readings.shape)
    aside = model.present & (fit.setting.beliefs.inlier < SET_ASIDE)
    own = model.given.layout.count_at_nodes(aside)[:, anchors]
    others = aside.sum(axis=1, keepdims=True) - own + _USUALLY_ASIDE * _USUAL_WEIGHT
    share = others / (model.present.sum(axis=1, keepdims=True) - readings + _USUAL_WEIGHT)
    return np.asarray(bdtrc(own - 1, readings.astype(int), share))


def _fits_badly(batch: Batch, model: NoiseModel, fit: Fit, misses: Array, variance: Array) -> Array:
    """(trials,). A swap can bend a site so far that its misses fall on every anchor alike."""
    layout = model.given.layout
    judged = model.present & batch.is_anchor[layout.members].any(axis=1)
    judged &= layout.metric | layout.angular  # signal strengths always miss widely
    wide = np.abs(misses) > np.where(layout.angular, _WIDE_ANGLE, _WIDE_LENGTH * model.given.size)
    wide &= judged & (model.fitted[layout.term_of] | (misses**2 > _CLIP**2 * variance))
    # Gaussian noise that wide is common enough in angles, or on one side of a range.
    robust, total = fit.setting.robust[:, None], judged.sum(axis=1)
    short = wide & robust & (misses < 0) & model.can_be_late[layout.term_of]
    bad: Array = (wide & (robust | layout.metric)).sum(axis=1) > _MANY * total
    bad |= short.sum(axis=1) > _MANY_SHORT * total
    lengths = [KINDS[kind].model.metric for kind in batch.readings]
    bad |= (np.abs(model.stretch(fit.setting)[:, lengths] - 1) > _ODD_SCALE).any(axis=1)
    if list(batch.readings) == ["rss"]:
        bad |= _strained(fit) | model.patterned
    return bad


def _has_a_stray(anchors: Array) -> Array:
    """(trials,). A lost decimal point can leave a fit that looks good at its own scale."""
    reach = np.linalg.norm(anchors - np.median(anchors, axis=1, keepdims=True), axis=2)
    return np.asarray(reach.max(axis=1) > _STRAY * np.median(reach, axis=1))


def _strained(fit: Fit) -> Array:
    """Whether each trial (trials,) costs more than its sigmas allow."""
    cost, freedom = fit.assessment.summary.cost, fit.assessment.summary.freedom
    return np.asarray(cost > freedom + _STRAINED * np.sqrt(2 * freedom))
