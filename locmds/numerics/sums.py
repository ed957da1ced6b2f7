"""Sums and medians over a batch."""

import numpy as np

from locmds.arrays import Array, kernel


def sum_by(labels: Array, values: Array, count: int) -> Array:
    """Sums (trials, count) of real or complex values (trials, m) by label (m,); -1 is left out."""
    if values.dtype.kind == "c":
        channels = (2 * labels[:, None] + (0, 1)).ravel()
        return sum_by(channels, np.ascontiguousarray(values).view(float), 2 * count).view(complex)
    return _sums(np.ascontiguousarray(labels, np.int64), np.ascontiguousarray(values, float), count)


def finite_median(values: Array) -> Array:
    """The upper median (trials,) of what is not NaN in each row, or NaN if all is."""
    count = np.count_nonzero(values == values, axis=1)
    return np.asarray(np.sort(values, axis=1)[np.arange(len(values)), count // 2])


@kernel
def _sums(labels: Array, values: Array, count: int) -> Array:
    sums = np.zeros((len(values), count))
    for trial in range(len(values)):
        total = 0.0  # of a run of one label, which would else wait on memory for each term
        for k in range(len(labels)):
            total += values[trial, k]
            if k + 1 == len(labels) or labels[k + 1] != labels[k]:
                if labels[k] >= 0:
                    sums[trial, np.uintp(labels[k])] += total
                total = 0.0
    return sums
