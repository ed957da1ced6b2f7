"""Isotonic regression: the rising series nearest to a given one, in weighted least squares."""

import numpy as np

from locmds.arrays import Array, kernel

_WORTH_A_PASS = 0.8  # the share of the blocks that a pass may leave, for another to follow


def isotonic(series: Array, weight: Array | None = None) -> Array:
    """Adjacent violators may be pooled in any order. scipy's order takes a branch at each value
    that noise makes unforeseeable, so passes without branches do most of the pooling first."""
    from scipy.optimize import isotonic_regression

    count = len(series)
    sums, totals = (series.copy(), np.ones(count)) if weight is None else (series * weight, +weight)
    ends = np.arange(1, count + 1, dtype=np.uint32)
    while (left := _pool_falling_runs(sums, totals, ends, count)) < _WORTH_A_PASS * count:
        count = left
    levels = isotonic_regression(sums[:left] / totals[:left], weights=totals[:left]).x
    return np.repeat(levels, np.diff(ends[:left], prepend=0))


@kernel
def _pool_falling_runs(sums: Array, totals: Array, ends: Array, count: int) -> int:
    """Of the first `count` blocks, in place. Returns how many are left."""
    if not count:
        return 0
    block, last_sum, last_total = np.uintp(0), sums[0], totals[0]
    run_sum, run_total = last_sum, last_total
    for k in range(np.uintp(1), np.uintp(count)):
        rises = sums[k] * last_total > last_sum * totals[k]
        block += np.uintp(rises)
        last_sum, last_total, kept = sums[k], totals[k], 1.0 - rises
        run_sum, run_total = kept * run_sum + last_sum, kept * run_total + last_total
        sums[block], totals[block], ends[block] = run_sum, run_total, ends[k]
    return int(block) + 1
