"""A variance that is fitted, and what it leaves uncertain.

Residuals with weighted sum of squares S and v degrees of freedom have the restricted likelihood
s^-v exp(-S / 2 s²), where s² multiplies their assumed variances. The prior on s is flat up to a
limit: under a prior on ln s, a kind with little redundancy would sink to a sigma of zero.
"""

from typing import Any

import numpy as np
from scipy.special import chdtri, gammaincc, gammaln

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD
from locmds.problem.problem import Problem
from locmds.problem.spread import spare_rows

SOME_FREEDOM = 0.5  # degrees: with fewer, the residuals say nothing of a sigma
_ELLIPSE = -2 * np.log(0.05)  # the chi-square of a 95 % ellipse
_FAR_OFF = 25.0  # and of five standard deviations
_AT_THE_TOP = 6.0  # degrees of freedom that such a kind counts as: a widening of 1.7
_LEAST_FREEDOM = 1e-3  # bounds the step of a kind with none
_LEAST_SHAPE = 0.01  # stands for (v - 1) / 2 where that is not positive
_FITTED_EXACTLY = 0.8  # readings for each unknown, whose residuals a robust fit brings near zero
_LEAST_FACTOR = 1e-14  # exact readings have no noise to fit


def fitted_factors(cost: Array, freedom: Array, fitted: Array) -> Array:
    """The factor (trials, kinds) on each kind's variance; one where it is not `fitted`.

    Together they give restricted maximum likelihood, S / v. Among themselves they go toward the
    mode of ln s under the flat prior, where v = S / s² + 1.
    """
    total = (freedom * fitted).sum(axis=1, keepdims=True)
    pooled = (cost * fitted).sum(axis=1, keepdims=True) / np.maximum(total, SOME_FREEDOM)
    pooled = np.where(fitted.all(), np.maximum(pooled, _LEAST_FACTOR), 1.0)
    factors = (cost + pooled) / np.maximum(freedom, _LEAST_FREEDOM)
    if fitted.all():
        rescaled = (cost / factors).sum(axis=1, keepdims=True) / np.maximum(total, SOME_FREEDOM)
        factors *= np.maximum(rescaled, _LEAST_FACTOR)
    return np.where(fitted & (freedom.sum(axis=1, keepdims=True) > SOME_FREEDOM), factors, 1.0)


def deviance(cost: Array, freedom: Array, most: Any) -> Array:
    """-2 ln of the likelihood with s integrated out, for s² up to `most`:

        the mean of s^-v exp(-S / 2 s²) = Gamma(a, S / 2 most) / (2 sqrt(most) (S / 2)^a)

    with a = (v - 1) / 2. With a stated sigma its place is taken by S itself.
    """
    half = np.maximum(cost, _LEAST_FACTOR) / 2
    a, x = np.broadcast_arrays(np.maximum((freedom - 1) / 2, _LEAST_SHAPE), half / most)
    whole = gammaln(a)
    upper = np.array(whole)
    cut = (x > a) | (a * np.log(x) - whole - np.log(a) > -AS_GOOD)  # elsewhere the limit is idle
    share, asymptote = gammaincc(a[cut], x[cut]), (a[cut] - 1) * np.log(x[cut]) - x[cut]
    upper[cut] = np.where(share > 1e-300, whole[cut] + np.log(share + 1e-300), asymptote)
    return np.asarray(2 * (a * np.log(half) - upper) + np.log(4 * most))


def widening(freedom: Array) -> Array:
    """The least factor on a covariance with a fitted sigma that keeps both promises under Student's
    t: the 95 % ellipse holds 95 %, and beyond five standard deviations lies 1 in 245.

    A squared distance exceeds c with the chance (1 + c / v)^(-v / 2).
    """
    v = np.clip(freedom, 1, 1e9)
    return np.asarray(
        v * np.maximum(np.expm1(_ELLIPSE / v) / _ELLIPSE, np.expm1(AS_GOOD / v) / _FAR_OFF)
    )


def tie_factor(freedom: Array) -> Array:
    """The variance, over the fitted one, at which `AS_GOOD` of cost is `AS_GOOD` of deviance."""
    shape = np.maximum(freedom - 1, SOME_FREEDOM)
    return np.asarray(np.maximum(freedom, 1) * np.expm1(AS_GOOD / shape) / AS_GOOD)


def effective_freedom(freedom: Array, fitted: Array, share: Array) -> Array:
    """Satterthwaite's degrees of freedom (trials,) of a sum of variances (trials, kinds) with these
    shares. A stated sigma has infinitely many.

    A kind with few of its own already lies at the top of its range, by `fitted_factors`, and is not
    widened for that again.
    """
    lent = np.minimum(freedom.sum(axis=1, keepdims=True), _AT_THE_TOP)
    doubt = fitted * share**2 / np.maximum(np.maximum(freedom, lent), 1)
    return np.asarray(1 / np.maximum(doubt.sum(axis=1), 1e-300))


def robust_factors(problem: Problem, state: Array, quantile: float = 0.5) -> Array:
    """A first guess (trials, terms) at those factors that outliers do not spoil, from a quantile of
    the costs. The lowest are left out, since as many residuals as unknowns can be zero."""
    costs = np.where(problem.weight > 0, problem.weight * problem.chords(state) ** 2, np.inf)
    spare = spare_rows(problem).sum(axis=1, keepdims=True)
    used = 1 - spare / np.maximum(np.count_nonzero(problem.weight, axis=1, keepdims=True), 1)
    share, usual = quantile + (1 - quantile) * _FITTED_EXACTLY * used, chdtri(1, 1 - quantile)
    found = []
    for span in problem.layout.spans:
        ranked = np.sort(costs[:, span], axis=1)
        count = np.isfinite(ranked).sum(axis=1, keepdims=True)
        rank = ((count - 1).clip(0) * share).astype(int)
        found.append(np.where(count, np.take_along_axis(ranked, rank, 1), usual))
    return np.asarray(np.maximum(np.hstack(found) / usual, _LEAST_FACTOR))
