"""Which sets of readings to try as outliers, and whether to try any."""

import numpy as np

from locmds.arrays import Array, formula
from locmds.device.descent import residual
from locmds.device.explanations import explain, outlier_odds
from locmds.device.layout import (
    BEST_OUTLIERS,
    BEST_RANKS,
    COUNT,
    COVARIANCE,
    KINDS,
    MEAN_LINK,
    READINGS,
    TRIAL_INDICES,
    TRIAL_RANKS,
    TRIAL_READINGS,
    Site,
)
from locmds.device.matrices import quadratic

MOST_SETS = 56  # of one size. It is every three of eight readings, and bounds the time of a fix.
_PREDICTED = 3.0  # sigmas: a reading that the others predict as closely is no outlier
_LEAST_REDUNDANCY = 0.01  # 1 - leverage: below it the others do not check a reading at all


@formula
def set_aside(site: Site, work: Array, outliers: int) -> int:
    """Turn the readings of the ranks on trial into NaN. Returns how many differ."""
    rank, taken = 0.0, 0
    for index in range(int(site[COUNT] * site[KINDS])):
        reading = work[READINGS + index]
        if reading == reading:
            for slot in range(outliers):
                if work[TRIAL_RANKS + slot] == rank:
                    work[TRIAL_INDICES + taken], work[TRIAL_READINGS + taken] = index, reading
                    work[READINGS + index] = np.nan
                    taken += 1
                    break
            rank += 1.0
    return taken


@formula
def put_back(work: Array, outliers: int) -> None:
    for slot in range(outliers):
        work[READINGS + int(work[TRIAL_INDICES + slot])] = work[TRIAL_READINGS + slot]


@formula
def _next_set(work: Array, outliers: int, heard: int) -> None:
    """Advance the ranks on trial to the next combination, in lexicographic order."""
    for back in range(outliers):
        slot = outliers - 1 - back
        if int(work[TRIAL_RANKS + slot]) < heard - 1 - back:
            work[TRIAL_RANKS + slot] += 1.0
            for later in range(slot + 1, outliers):
                work[TRIAL_RANKS + later] = work[TRIAL_RANKS + later - 1] + 1.0
            return


@formula
def try_sets(site: Site, work: Array, outliers: int, heard: int) -> None:
    """Explain the readings without each set of this size.

    Where those are too many, the sets are the best explanation's outliers and any one more.
    """
    sets = 1.0
    for slot in range(outliers):
        sets = sets * float(heard - slot) / float(slot + 1)
        work[TRIAL_RANKS + slot] = slot
    if sets > float(MOST_SETS) + 0.5:
        if int(work[BEST_OUTLIERS]) < outliers - 1:
            return
        for slot in range(outliers - 1):
            work[TRIAL_RANKS + slot] = work[BEST_RANKS + slot]
        work[TRIAL_RANKS + outliers - 1], sets = 0.0, float(heard)
    for _ in range(int(sets + 0.5)):
        taken = set_aside(site, work, outliers)
        if taken == outliers:
            explain(site, work, outliers)
        put_back(work, taken)
        _next_set(work, outliers, heard)


@formula
def any_suspect(site: Site, work: Array, x: float, y: float, z: float) -> bool:
    """Whether one more outlier could change the fix, by the deletion formulas of linear regression.

    Without a reading of residual r and leverage h = g' C g, chi-square falls by t^2 = r^2 / (1 - h)
    and the position moves by D^2 = t^2 h / (1 - h). That explanation has the relative weight
    p = odds exp(t^2 / 2) / sqrt(1 - h), and matters if p or p D^2 is over 1.
    """
    count = int(site[COUNT])
    for kind in range(int(site[KINDS])):
        for anchor in range(count):
            reading = work[READINGS + kind * count + anchor]
            if reading == reading:
                _, miss, gx, gy, gz, _ = residual(site, kind, anchor, reading, x, y, z)
                left = max(1.0 - quadratic(work, COVARIANCE, gx, gy, gz), _LEAST_REDUNDANCY)
                if abs(miss) > _PREDICTED * left:
                    gain = miss * miss / left
                    odds = outlier_odds(site, kind, miss / left, work[MEAN_LINK])
                    weight = odds * np.exp(0.5 * gain) / np.sqrt(left)
                    if weight * max(gain * (1.0 - left) / left, 1.0) > 1.0:
                        return True
    return False
