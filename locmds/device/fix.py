"""One tag's position, covariance and verdict, in fixed memory and a bounded number of steps.

`export-c` prints `fix` and all that it calls as C, so they keep to a small part of Python: floats,
integers, flat arrays, `range` loops and tuples of floats. `layout` names the arrays' entries.
A 2-D problem is one whose height is known to be 0.
"""

import numpy as np
from numba.extending import register_jitable

from locmds.arrays import Array, formula
from locmds.device.covariance import add_gaussian, refine
from locmds.device.descent import NO_AXIS, linearise
from locmds.device.explanations import explain, outlier_odds
from locmds.device.layout import (
    AMBIGUOUS,
    BEST_DECREMENT,
    BEST_OUTLIERS,
    BEST_RANKS,
    COUNT,
    COVARIANCE,
    EXPLANATION_SIZE,
    EXPLANATIONS,
    HUGE,
    INCONSISTENT,
    INFORMATION,
    KINDS,
    LARGEST_READING,
    MATRIX_SIZE,
    MEAN_LINK,
    MOST_EXPLANATIONS,
    MOST_OUTLIERS,
    OTHER,
    POSITION,
    RANGE,
    READINGS,
    RESULT_SIZE,
    SCORE,
    STATUS,
    TRIAL_RANKS,
    UNDERDETERMINED,
    UNIQUE,
    XZ,
    YZ,
    Z_MAX,
    Z_MIN,
    ZZ,
    Site,
    X,
    Y,
    Z,
)
from locmds.device.matrices import add_outer, clear, solve
from locmds.device.outliers import any_suspect, put_back, set_aside, try_sets
from locmds.models.odds import AS_GOOD

_LIMIT_BASE, _LIMIT_SLOPE = 7.0, 4.5  # fitted to chi-square's quantile: see _fits
_FEW_SPARE = 3  # with no more spare readings, the wrong outliers can fit by chance
_CONVERGED = 0.1  # of chi-square still to be gained: the minimum is within a third of an sd
_APART = 2.0  # p D^2 above which a rival would triple a variance, and so is named instead


@formula
def _fits(cost: float, spare: int) -> bool:
    """The chi-square test, with a limit that good readings exceed about once in 2,000 times."""
    return cost < _LIMIT_BASE + float(spare) + _LIMIT_SLOPE * float(np.sqrt(float(spare)))


@formula
def _adopt_best(site: Site, work: Array) -> float:
    """Set the best explanation's outliers aside, and linearise there. Returns chi-square."""
    outliers = int(work[BEST_OUTLIERS])
    for slot in range(outliers):
        work[TRIAL_RANKS + slot] = work[BEST_RANKS + slot]
    if outliers > 0:
        set_aside(site, work, outliers)
    return linearise(site, work, work[POSITION + X], work[POSITION + Y], work[POSITION + Z])


@formula
def _needs_more(site: Site, work: Array, cost: float, spare: int, tried: int) -> bool:
    """Whether to try sets of more than `tried` outliers. Clean readings need none."""
    outliers = int(work[BEST_OUTLIERS])
    if not _fits(cost, spare - outliers):
        return True
    if outliers > 0 and spare - outliers <= _FEW_SPARE:
        cheapest = -2.0 * np.log(outlier_odds(site, RANGE, 1.0, work[MEAN_LINK]))
        if float(tried + 1) * cheapest < work[EXPLANATIONS + SCORE] + AS_GOOD:
            return True
    return outliers == tried and any_suspect(
        site, work, work[POSITION + X], work[POSITION + Y], work[POSITION + Z]
    )


@formula
def _weigh_rivals(work: Array) -> int:
    """The verdict among the explanations within AS_GOOD of the best.

    Each has a posterior weight p, and a gap g to the best with D^2 = g' inv(C) g. The likeliest
    with p D^2 over _APART is the other position. Those under it add p g g' to the covariance C.
    """
    best, total, rows, status = work[EXPLANATIONS + SCORE], 1.0, 1, UNIQUE
    for row in range(1, MOST_EXPLANATIONS):
        at = EXPLANATIONS + EXPLANATION_SIZE * row
        if work[at + SCORE] < best + AS_GOOD:
            total, rows = total + np.exp(0.5 * (best - work[at + SCORE])), rows + 1
    for entry in range(MATRIX_SIZE):  # a copy of C, which stays as it is
        work[INFORMATION + entry] = work[COVARIANCE + entry]
    for row in range(1, rows):
        at = EXPLANATIONS + EXPLANATION_SIZE * row
        weight = np.exp(0.5 * (best - work[at + SCORE])) / total
        gx = work[at + X] - work[POSITION + X]
        gy = work[at + Y] - work[POSITION + Y]
        gz = work[at + Z] - work[POSITION + Z]
        u, v, w = solve(work, INFORMATION, gx, gy, gz)
        if weight * (gx * u + gy * v + gz * w) <= _APART:
            add_outer(work, COVARIANCE, weight, gx, gy, gz)
        elif status == UNIQUE:
            status = AMBIGUOUS
            for axis in range(3):
                work[OTHER + axis] = work[at + axis]
    return status


@formula
def _judge(site: Site, work: Array, heard: int) -> int:
    """Search for explanations, with ever more outliers while that may help. Returns the status."""
    spare = heard - (2 if site[Z_MIN] == site[Z_MAX] else 3)
    if spare < 0:
        return UNDERDETERMINED
    for row in range(MOST_EXPLANATIONS):
        work[EXPLANATIONS + EXPLANATION_SIZE * row + SCORE] = HUGE
    explain(site, work, 0)
    if not work[EXPLANATIONS + SCORE] < HUGE:
        return UNDERDETERMINED
    for tried in range(MOST_OUTLIERS + 1):
        cost = _adopt_best(site, work)
        clear(work, COVARIANCE)
        regular = add_gaussian(site, work, NO_AXIS)
        # The readings that are left must have one to spare, or any set would fit.
        if tried == MOST_OUTLIERS or spare - tried < 2:
            break
        if not _needs_more(site, work, cost, spare, tried):
            break
        put_back(work, int(work[BEST_OUTLIERS]))
        try_sets(site, work, tried + 1, heard)
    if not refine(site, work, cost, regular):
        return UNDERDETERMINED
    if _fits(cost, spare - int(work[BEST_OUTLIERS])) and work[BEST_DECREMENT] < _CONVERGED:
        return _weigh_rivals(work)
    return INCONSISTENT


# Nothing from here down allocates, so numba need not count references to the arrays at each call.
@register_jitable(_nrt=False)  # type: ignore[untyped-decorator]
def fix(site: Site, work: Array) -> int:
    """Put the result in `work`, and turn the readings that are set aside into NaN."""
    heard = 0
    for index in range(int(site[COUNT] * site[KINDS])):
        if abs(work[READINGS + index]) < LARGEST_READING:
            heard += 1
        else:
            work[READINGS + index] = np.nan
    for axis in range(3):
        work[OTHER + axis] = np.nan
    status = _judge(site, work, heard)
    if site[Z_MIN] == site[Z_MAX]:
        work[COVARIANCE + XZ] = work[COVARIANCE + YZ] = work[COVARIANCE + ZZ] = 0.0
    if status == UNDERDETERMINED:
        for entry in range(RESULT_SIZE):
            work[entry] = np.nan
    work[STATUS] = status
    return status
