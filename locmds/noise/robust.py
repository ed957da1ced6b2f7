"""Whether residuals reject Gaussian noise, and a descent that outliers do not bend."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri, stdtrit

from locmds.arrays import Array
from locmds.models.losses import Cauchy, Huber, Loss
from locmds.noise.fit import Fit, left_out
from locmds.noise.model import NoiseModel
from locmds.noise.variance import SOME_FREEDOM, robust_factors
from locmds.numerics.levenberg import Minimum
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem
from locmds.problem.spread import spare_rows

# The chance that a clean trial fails a test, and so takes the slow way to the same answer. It is
# higher for few readings: there a small outlier matters, and a closer look is cheap.
_FALSE_ALARM, _FALSE_ALARM_IF_FEW = 2e-5, 0.01
_FEW = 20  # spare readings: too few to show the shape of their own noise
_MOMENT_ALARM = 3.0  # standard errors of a skewness or a kurtosis
_ROUGH = 0.04  # of the largest variance: outliers may be so many that they pass for noise
_CHECKED = 0.05  # the least redundancy at which a reading's own residual says anything

# Graduated non-convexity: each loss forgives more than the last. Both keep squares for short
# ranges, which holds even where nearly half of the links are blocked.
_SCHEDULE = Huber(1.0, short_factor=1e4), Cauchy(2.0, short_factor=1e4)
_STEPS_A_STAGE = 10
_SHARPENING = 64.0  # of a variance that was fitted to a bent layout, and so is far too wide
_RESCALINGS = 5
BELIEVED = 4.0  # times a stated variance: up to this, high costs are put down to a bent layout
BEST_THIRD = 1 / 3  # the quantile of the costs that is still of good readings when half are not


def chi_square_limit(freedom: Array, chance: Array | float) -> Array:
    """What chi-square exceeds with this chance. Few of the arguments differ, and each is slow."""
    pairs = np.maximum(freedom, 1) + 1j * np.asarray(chance)
    distinct, place = np.unique(pairs, return_inverse=True)
    return np.asarray(chdtri(distinct.real, distinct.imag)[place].reshape(pairs.shape))


def rejects_gaussian(model: NoiseModel, fit: Fit) -> Array:
    """Whether each trial (trials,) may have outliers."""
    problem, (setting, found) = model.problem(fit.setting), fit
    # Late readings can pass for a shared error: if they are few, or if the sigma can widen too.
    corrected: Array = np.any(
        setting.shared[:, np.isin(model.shared.names, ("offset", "scale"))], axis=1
    )
    if not model.fitted.any():
        corrected &= found.summary.freedom < _FEW
        spare, cost = spare_rows(problem), found.spread.cost[:, :-1]
        chance = np.where(spare < _FEW, _FALSE_ALARM_IF_FEW, _FALSE_ALARM) / spare.shape[1]
        rejected = corrected | (cost > chi_square_limit(spare, chance)).any(axis=1)
        # One outlier hides in the sum of many squares, but only if that sum is not a low one.
        rows = np.count_nonzero(problem.weight, axis=1)
        limit = chi_square_limit(np.ones(len(rows)), _FALSE_ALARM / np.maximum(rows, 1))
        able = np.flatnonzero(~rejected & (found.summary.cost > spare.sum(axis=1) + limit / 2))
        worst = problem.take(able).costs(setting.state[able]).max(axis=1, initial=0)
        rejected[able] = worst > limit[able]
        return np.asarray(rejected)

    layout, (misses, doubt, variance) = problem.layout, left_out(model, fit, problem)
    checked = model.present & (variance > _CHECKED * (variance + doubt))
    scores = checked * misses / np.sqrt(variance + doubt)
    count, freedom = (
        np.maximum(layout.sum_by_term(checked), 1),
        np.maximum(found.summary.freedom[:, None], 2),
    )
    worst = np.stack([(scores[:, span] ** 2).max(axis=1) for span in layout.spans], axis=1)
    # The worst reading has widened the sigma that it is measured in.
    worst *= np.where(model.fitted, (freedom - 1) / np.maximum(freedom - worst, 1e-9), 1)
    limit = stdtrit(np.where(model.fitted, freedom - 1, 1e9), _FALSE_ALARM_IF_FEW / (2 * count))
    skewness = layout.sum_by_term(scores**3) / np.sqrt(6 * count)
    kurtosis = (layout.sum_by_term(scores**4) - 3 * count) / np.sqrt(24 * count)
    rejected = (worst > limit**2) | (np.maximum(skewness, kurtosis) > _MOMENT_ALARM)
    rejected |= model.can_be_late & (setting.factors > _ROUGH * model.most)
    rejected |= (found.freedom.sum(axis=1, keepdims=True) < _FEW) & (found.cost > SOME_FREEDOM)
    noisy = ~model.fitted | (setting.factors > model.least)
    return np.asarray(((rejected | corrected[:, None]) & noisy).any(axis=1))


def in_sigmas(
    problem: Problem, state: Array, fitted: Array, believed: float = BELIEVED, quantile: float = 0.5
) -> Problem:
    """The problem with each kind's weights set by `robust_factors`. A stated sigma is kept unless
    the residuals show more than `believed` times its variance."""
    factors = robust_factors(problem, state, quantile)
    factors = np.where(fitted | (factors > believed), factors, 1.0)
    return replace(problem, weight=problem.weight / factors[:, problem.layout.term_of])


def unbent(problem: Problem, state: Array, fitted: Array) -> Array:
    """From a least-squares state, one that fits most readings well and ignores the rest."""
    scaled = in_sigmas(problem, state, fitted, believed=np.inf)
    sharpening = np.where(fitted, _SHARPENING, 1)[problem.layout.term_of]
    scaled = replace(scaled, weight=scaled.weight * sharpening)
    for loss in _SCHEDULE:
        state = minimise(replace(scaled, loss=loss), state, _STEPS_A_STAGE).state
    return state


def under_fixed_loss(
    problem: Problem, state: Array, fitted: Array, loss: Loss
) -> tuple[Problem, Minimum]:
    """The minimum under a loss that the user chose, at the sigmas that its residuals show."""
    for believed in (1.0,) * _RESCALINGS + (np.inf,):
        scaled = replace(in_sigmas(problem, state, fitted, believed), loss=loss)
        found = minimise(scaled, state)
        state = found.state
    return scaled, found
