"""The difference between two solvers' RMSEs, on the sources that both placed in the same draws.

Trial i has c such sources, whose squared errors add up to a and b. The difference is
sqrt(A / C) - sqrt(B / C) of the totals, and its variance follows by the delta method.
"""

from typing import Any

import numpy as np

from locmds.arrays import Array


def moments(first: Array, second: Array) -> Array:
    """The sum (4, 4) of v v' for v = (1, c, a, b), from errors (trials, sources). Chunks add up."""
    both = ~np.isnan(first + second)
    squares = (np.where(both, error, 0) ** 2 for error in (first, second))
    rows = np.stack([both.any(axis=1), both.sum(axis=1), *(each.sum(axis=1) for each in squares)])
    return np.asarray(np.einsum("at,bt->ab", rows, rows))


def difference(sums: Array) -> dict[str, Any]:
    """A row of differences.csv."""
    trials, count, *totals = sums[0]
    gap = margin = np.nan
    if trials:
        first, second = np.sqrt(np.array(totals) / count)
        gap = first - second
    if trials > 1:
        slopes = [1 / rmse if rmse else 0.0 for rmse in (first, -second)]
        gradient = np.array([0, -gap, *slopes]) / (2 * count)
        variance = max(gradient @ sums @ gradient, 0) * trials / (trials - 1)
        margin = student_t(int(trials) - 1) * np.sqrt(variance)
    return {
        "trials": int(trials),
        "sources": int(count),
        "difference": gap,
        "difference_low": gap - margin,
        "difference_high": gap + margin,
    }


def student_t(freedom: int) -> float:
    """Half the width of a 95 % interval, in standard errors."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))
