"""An explanation is a local minimum together with the readings that it takes for outliers.

Its score is -2 ln of its posterior weight, by Laplace's approximation:

    chi-square(kept) + ln det H(kept) - ln det H(all) - 2 sum(ln odds(outlier))

where H is the information J'J. `work` keeps those with the lowest scores.
"""

import numpy as np

from locmds.arrays import Array, formula
from locmds.device.descent import NO_AXIS, descend, linearise, residual
from locmds.device.layout import (
    ANGLE_SCALE,
    BEST_DECREMENT,
    BEST_OUTLIERS,
    BEST_RANKS,
    COUNT,
    DECREMENT,
    EXPLANATION_SIZE,
    EXPLANATIONS,
    INFORMATION,
    MEAN_LINK,
    MOST_EXPLANATIONS,
    RANGE,
    RANGE_SCALE,
    SCORE,
    TRIAL_INDICES,
    TRIAL_RANKS,
    TRIAL_READINGS,
    Z_MAX,
    Z_MIN,
    Site,
    X,
    Y,
    Z,
)
from locmds.device.matrices import add_outer, add_ridge, quadratic, solve, trace
from locmds.device.start import linear_start
from locmds.models.odds import AS_GOOD

RIDGE = 1e-6  # of the information's trace: about the least that float32 can tell from zero
_PRIOR_ODDS = 0.05  # that a reading is an outlier
_LONG_SHARE = 0.8  # of outlying ranges: a blocked signal takes a detour
_DETOUR = 0.5  # of a typical link: the mean of those detours
_PI, _ROOT_TWO_PI = float(np.pi), float(np.sqrt(2 * np.pi))
# Of det H. Where less is left, the posterior is far narrower than Laplace's approximation says.
_LEAST_KEPT = 0.01
_MIRROR_SLACK = 4.0  # a descent from a mirror image seldom divides its chi-square by more
_SAME_MINIMUM = 4.0  # squared Mahalanobis distance: minima within 2 sd have hardly a crest between
_TIE = 0.01  # of score, against a mirror image, so that rounding does not choose the side


@formula
def outlier_odds(site: Site, kind: int, miss: float, link: float) -> float:
    """Prior odds x the outliers' density / the noise's peak density, at a residual in sigmas.

    An outlying angle is uniform. An outlying range is exponential on the long side, or else
    Cauchy with the scale of a typical link.
    """
    if kind == RANGE:
        width = link * site[RANGE_SCALE] + 1.0
        density = (1.0 - _LONG_SHARE) * width / (_PI * (width * width + miss * miss))
        if miss > 0.0:
            density += _LONG_SHARE * np.exp(-miss / (_DETOUR * width)) / (_DETOUR * width)
    else:
        density = 1.0 / (2.0 * _PI * site[ANGLE_SCALE])
    odds: float = _PRIOR_ODDS * density * _ROOT_TWO_PI
    return odds


@formula
def _penalty(site: Site, work: Array, outliers: int, x: float, y: float, z: float) -> float:
    """The score less chi-square, with det(H + g g') = det(H) (1 + g' inv(H) g) for each outlier."""
    linearise(site, work, x, y, z)
    add_ridge(work, INFORMATION, RIDGE * trace(work, INFORMATION))
    count, penalty, kept = int(site[COUNT]), 0.0, 1.0
    for slot in range(outliers):
        index, reading = int(work[TRIAL_INDICES + slot]), work[TRIAL_READINGS + slot]
        _, miss, gx, gy, gz, _ = residual(site, index // count, index % count, reading, x, y, z)
        penalty -= 2.0 * np.log(outlier_odds(site, index // count, miss, work[MEAN_LINK]))
        u, v, w = solve(work, INFORMATION, gx, gy, gz)
        kept /= 1.0 + abs(gx * u + gy * v + gz * w)
        add_outer(work, INFORMATION, 1.0, gx, gy, gz)
    return penalty + float(np.log(max(kept, _LEAST_KEPT)))


@formula
def _record(
    site: Site, work: Array, outliers: int, x: float, y: float, z: float, score: float
) -> None:
    """Add the outliers' penalty to a minimum's chi-square, and insert it in order of score."""
    if outliers > 0 and score < work[EXPLANATIONS + SCORE] + AS_GOOD:
        score += _penalty(site, work, outliers, x, y, z)
    if not score < work[EXPLANATIONS + SCORE] + AS_GOOD:
        return
    if score < work[EXPLANATIONS + SCORE]:
        work[BEST_OUTLIERS], work[BEST_DECREMENT] = outliers, work[DECREMENT]
        for slot in range(outliers):
            work[BEST_RANKS + slot] = work[TRIAL_RANKS + slot]
    for row in range(MOST_EXPLANATIONS):
        at = EXPLANATIONS + EXPLANATION_SIZE * row
        if score < work[at + SCORE]:
            work[at + X], x = x, work[at + X]
            work[at + Y], y = y, work[at + Y]
            work[at + Z], z = z, work[at + Z]
            work[at + SCORE], score = score, work[at + SCORE]


@formula
def explain(site: Site, work: Array, outliers: int) -> None:
    """Record the minima of the readings that are left, on either side of their anchors' plane."""
    px, py, pz, nx, ny, nz, along = linear_start(site, work)
    x, y, z, cost = descend(site, work, NO_AXIS, px + along * nx, py + along * ny, pz + along * nz)
    _record(site, work, outliers, x, y, z, cost)
    height = (x - px) * nx + (y - py) * ny + (z - pz) * nz
    if site[Z_MIN] < site[Z_MAX] and (z <= site[Z_MIN] or z >= site[Z_MAX]):
        height = along  # a limit stopped the descent short of that side's minimum
    mx, my, mz = x - 2.0 * height * nx, y - 2.0 * height * ny, z - 2.0 * height * nz
    if linearise(site, work, mx, my, mz) < _MIRROR_SLACK * (cost + AS_GOOD):
        mx, my, mz, mirror_cost = descend(site, work, NO_AXIS, mx, my, mz)
        apart = quadratic(work, INFORMATION, mx - x, my - y, mz - z)
        if apart > _SAME_MINIMUM or mirror_cost + _TIE < cost:
            _record(site, work, outliers, mx, my, mz, mirror_cost + _TIE)
