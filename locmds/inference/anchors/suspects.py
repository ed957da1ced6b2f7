"""The cheap test that spares sound sites any closer look: do the misses gather at one anchor?"""

import numpy as np
from scipy.special import bdtrc, chdtrc

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.inference.pulls import pulls
from locmds.noise.fit import Fit, left_out
from locmds.noise.model import SET_ASIDE, NoiseModel
from locmds.numerics import trees

FALSE_ALARM = 1e-3  # the chance that a sound trial is looked at closely, which costs only time
_STRAINED = 3.0  # standard deviations of chi-square, below which stated sigmas explain everything
_CLIP = 3.0  # sigmas: so that a few blocked links cannot accuse their anchor
_USUALLY_ASIDE, _USUAL_WEIGHT = 0.05, 10  # a share, which counts as so many readings
_RIDGE = 1e-6  # of the information: a direction that no reading sees adds nothing to the score


def innocence(batch: Batch, model: NoiseModel, fit: Fit) -> Array:
    """(trials, n): the chance that noise alone makes any anchor look as bad as this one does.

    It is infinite for a node that cannot be accused.
    """
    chance = np.full(batch.known.shape[:2], np.inf)
    cost, freedom = fit.assessment.summary.cost, fit.assessment.summary.freedom
    strained = cost > freedom + _STRAINED * np.sqrt(2 * freedom)
    trials = np.flatnonzero(strained | fit.setting.corrected)
    anchors = np.flatnonzero(batch.is_anchor)
    if not len(trials) or len(anchors) <= batch.dim:
        return chance
    if len(trials) < batch.trials:
        model, fit = model.take(trials), trees.take(fit, trials)
    readings = model.given.layout.count_at_nodes(model.present)[:, anchors]
    checked = readings > batch.dim  # or any place would fit them
    if checked.any():
        least = np.minimum(_pulled(model, fit, anchors), _set_aside(model, fit, anchors, readings))
        tests = 2 * checked.sum(axis=1, keepdims=True)
        chance[np.ix_(trials, anchors)] = np.where(checked, tests * least, np.inf)
    return chance


def _pulled(model: NoiseModel, fit: Fit, anchors: Array) -> Array:
    """The score test of a move: g'I⁻¹g is chi-square with a degree of freedom for each axis."""
    problem, layout = model.problem(fit.setting), model.given.layout
    misses, doubt, variance = left_out(model, fit, problem)
    sigma, count = np.sqrt(variance + doubt), np.maximum(layout.sum_by_term(model.present), 1)
    scores = np.clip(misses / sigma, -_CLIP, _CLIP)
    scores -= (layout.sum_by_term(scores) / count)[:, layout.term_of] * model.present
    scatter = np.maximum(layout.sum_by_term(scores**2) / count, 1)[:, layout.term_of]
    weight = model.present / (sigma**2 * scatter)
    pull, information = pulls(problem, fit.setting.state, anchors, scores * sigma, weight)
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
