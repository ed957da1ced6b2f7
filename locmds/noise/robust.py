"""Whether residuals reject Gaussian noise, and a descent that outliers do not bend."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri, stdtrit

from locmds.arrays import Array
from locmds.models.losses import Huber, Loss
from locmds.noise.fit import Fit, left_out
from locmds.noise.model import NoiseModel
from locmds.noise.shared import named
from locmds.noise.variance import SOME_FREEDOM, robust_factors
from locmds.numerics import trees
from locmds.numerics.levenberg import Minimum
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem

# The chance that a clean trial fails a test, and so takes the slow way to the same answer. It is
# higher for few readings: there a small outlier matters, and a closer look is cheap.
_FALSE_ALARM, _FALSE_ALARM_IF_FEW = 2e-5, 0.01
_FEW = 20  # spare readings: too few to show the shape of their own noise
_ROUGH = 0.04  # of the largest variance: outliers may be so many that they pass for noise
_CHECKED = 0.05  # the least redundancy at which a reading's own residual says anything

# Squares for short ranges and only their size for long ones, which holds even where nearly half of
# the links are blocked. It is convex in the residuals, so it comes before any loss that is not.
FORGIVES_LATE, FORGIVES_ALL, _STEPS = Huber(1.0, short_factor=1e4), Huber(1.0), 15
_SHARPENING = 64.0  # of a variance that was fitted to a bent layout, and so is far too wide
_RESCALINGS = 5
BELIEVED = 4.0  # times a stated variance: up to this, high costs are put down to a bent layout
BEST_THIRD = 1 / 3  # the quantile of the costs that is still of good readings when half are not


def chi_square_limit(freedom: Array, chance: Array | float) -> Array:
    """What chi-square exceeds with this chance. Few of the arguments differ, and each is slow."""
    pairs = np.maximum(freedom, 1) + 1j * np.asarray(chance)
    if pairs.size and (pairs == (first := pairs.flat[0])).all():
        return np.full(pairs.shape, chdtri(first.real, first.imag))
    distinct, place = np.unique(pairs, return_inverse=True)
    return np.asarray(chdtri(distinct.real, distinct.imag)[place].reshape(pairs.shape))


def rejects_gaussian(model: NoiseModel, fit: Fit) -> Array:
    """Whether each trial (trials,) may have outliers.

    Late readings can pass for an offset or a scale: if they are few, or if the sigma can widen too.
    """
    common = named(model.shared.names, "offset", "scale")
    corrected: Array = np.any(fit.setting.shared[:, common], axis=1)
    few = fit.assessment.summary.freedom < _FEW
    if model.fitted.any():
        noisy = np.any(~model.fitted | (fit.setting.factors > model.least), axis=1)
        rough = np.any(model.can_be_late & (fit.setting.factors > _ROUGH * model.most), axis=1)
        untestable = few & (fit.assessment.cost > SOME_FREEDOM).any(axis=1)
        return np.asarray(noisy & (corrected | rough | untestable | _fails_students_t(model, fit)))
    return np.asarray((corrected & few) | _fails_chi_square(model, fit))


def _fails_chi_square(model: NoiseModel, fit: Fit) -> Array:
    """The test of each part's cost, and of the worst reading's."""
    found, spare, rows = fit.assessment, model.spare, model.readings.sum(axis=1)
    chance = np.where(spare < _FEW, _FALSE_ALARM_IF_FEW, _FALSE_ALARM) / spare.shape[1]
    fails: Array = np.any(found.spread.cost[:, :-1] > chi_square_limit(spare, chance), axis=1)
    # One outlier hides in the sum of many squares, but only if that sum is not a low one.
    limit = chi_square_limit(np.ones(len(rows)), _FALSE_ALARM / np.maximum(rows, 1))
    if len(able := np.flatnonzero(~fails & (found.summary.cost > spare.sum(axis=1) + limit / 2))):
        setting = trees.take(fit.setting, able)
        worst = model.take(able).problem(setting).costs(setting.state).max(axis=1, initial=0)
        fails[able] = worst > limit[able]
    return fails


def _fails_students_t(model: NoiseModel, fit: Fit) -> Array:
    """The test of the worst reading, against the sigma of the others."""
    misses, doubt, variance = left_out(model, fit, model.problem(fit.setting))
    checked = model.present & (variance > _CHECKED * (variance + doubt))
    worst = (checked * misses**2 / (variance + doubt)).max(axis=1)
    others = np.maximum(fit.assessment.summary.freedom - 1, 1)
    chance = _FALSE_ALARM_IF_FEW / (2 * np.maximum(checked.sum(axis=1), 1))
    return np.asarray(worst * others > stdtrit(others, chance) ** 2 * (others + 1 - worst))


def in_sigmas(
    problem: Problem, state: Array, fitted: Array, believed: float = BELIEVED, quantile: float = 0.5
) -> Problem:
    """The problem with each kind's weights set by `robust_factors`. A stated sigma is kept unless
    the residuals show more than `believed` times its variance."""
    factors = robust_factors(problem, state, quantile)
    factors = np.where(fitted | (factors > believed), factors, 1.0)
    return replace(problem, weight=problem.weight / factors[:, problem.layout.term_of])


def unbent(problem: Problem, state: Array, fitted: Array, loss: Loss = FORGIVES_LATE) -> Array:
    """From a least-squares state, one that fits most readings well and ignores the rest."""
    scaled = in_sigmas(problem, state, fitted, believed=np.inf)
    sharpening = np.where(fitted, _SHARPENING, 1)[problem.layout.term_of]
    sharp = replace(scaled, weight=scaled.weight * sharpening, loss=loss)
    return minimise(sharp, state, _STEPS).state


def under_fixed_loss(
    problem: Problem, state: Array, fitted: Array, loss: Loss
) -> tuple[Problem, Minimum]:
    """The minimum under a loss that the user chose, at the sigmas that its residuals show."""
    for believed in (1.0,) * _RESCALINGS + (np.inf,):
        scaled = replace(in_sigmas(problem, state, fitted, believed), loss=loss)
        found = minimise(scaled, state)
        state = found.state
    return scaled, found
