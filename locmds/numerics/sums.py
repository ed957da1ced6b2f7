"""Sums and medians over a batch."""

import numpy as np

from locmds.arrays import Array, kernel


def sum_by(labels: Array, values: Array, count: int) -> Array:
    """Sums (trials, count) of real or complex values (trials, m) by label (m,); -1 is left out."""
    kind, channels = (complex, 2) if values.dtype.kind == "c" else (float, 1)
    flat = np.ascontiguousarray(values, kind).view(float)
    spread = (labels[:, None] * channels + np.arange(channels)).ravel()
    sums = np.zeros((len(values), count * channels))
    _add(spread, flat, sums)
    return sums.view(kind)


def finite_median(values: Array) -> Array:
    """The upper median (trials,) of what is not NaN in each row, or NaN if all is."""
    count = np.count_nonzero(values == values, axis=1)
    return np.asarray(np.sort(values, axis=1)[np.arange(len(values)), count // 2])


@kernel
def _add(labels: Array, values: Array, sums: Array) -> None:
    for trial in range(len(values)):
        for k in range(len(labels)):
            if labels[k] >= 0:
                sums[trial, labels[k]] += values[trial, k]
