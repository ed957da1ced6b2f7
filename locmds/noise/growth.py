"""Noise that grows along a link: variance = sigma² exp(growth x).

x is ln(length), or with a floor plan ln(1 + the walls crossed). The growth is fitted by Fisher
scoring, in which a reading of standardised residual z and redundancy c adds c x (z² - 1) / 2 to the
score and c x² / 2 to the information.
"""

import numpy as np

from locmds.arrays import Array
from locmds.problem.layout import Layout

_STEEPEST = 2.0  # a sigma in proportion to the length
_WILDEST = 9.0  # the most that one z² may count, so that an outlier is not taken for growth


def fitted_growth(
    layout: Layout,
    growth: Array,
    x: Array,
    squares: Array,
    redundancy: Array,
    fitted: Array,
    evidence: float,
) -> Array:
    """The next value (trials, kinds), or zero without this `evidence` (a chi-square) for it. A
    fitted sigma takes up the mean of x."""
    mean = layout.sum_by_term(redundancy * x) / (layout.sum_by_term(redundancy) + 1e-300)
    x = x - (mean * fitted)[:, layout.term_of]
    information = layout.sum_by_term(redundancy * x * x) / 2 + 1e-300
    score = layout.sum_by_term(redundancy * x * (np.minimum(squares, _WILDEST) - 1)) / 2
    estimate = np.clip(growth + score / information, 0, _STEEPEST)
    # Once it is in use, it stays on less evidence, or it would come and go in turn.
    return np.where(estimate**2 * information > np.where(growth > 0, 1, evidence), estimate, 0.0)
