"""Errors against the truth, and their distribution in bounded memory."""

from dataclasses import dataclass, field

import numpy as np

from locmds.arrays import Array
from locmds.numerics.procrustes import procrustes

_INFINITE = 1e38  # stands for it in a float32, and in sums


def aligned(positions: Array, truth: Array, anchored: bool) -> Array:
    """The positions as they are scored: unmoved if there are anchors, else rigidly fitted."""
    return positions if anchored else procrustes(positions, truth).apply(positions)


def errors(positions: Array, truth: Array) -> Array:
    """Distances (..., n), with NaN for a node that was not placed."""
    miss = positions - truth
    return np.asarray(np.sqrt(np.einsum("...d,...d->...", miss, miss)))


def report(positions: Array, truth: Array) -> str:
    """The errors in words, over the nodes and coordinates that have a truth."""
    scored = np.isfinite(truth).all(axis=1)
    error = errors(positions[scored, : truth.shape[1]], truth[scored])
    error = error[np.isfinite(error)]
    text = f"{len(error)} of {scored.sum()} placed"
    if len(error):
        median, p95 = np.percentile(error, [50, 95])
        text += f", RMSE {np.sqrt(np.mean(error**2)):.4g} m, median {median:.4g} m, p95 {p95:.4g} m"
    return text


@dataclass(frozen=True)
class Distribution:
    """Values from zero to infinity, in bins 0.05 % wide. Only bins that are hit are kept."""

    bins: Array = field(default_factory=lambda: np.empty(0, np.int32))
    counts: Array = field(default_factory=lambda: np.empty(0))
    sums: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, values: Array) -> "Distribution":
        values = np.sort(values[~np.isnan(values)]).clip(0, _INFINITE)
        # The leading bits of a float are its logarithm, near enough.
        return cls._pooled(
            values.astype(np.float32).view(np.int32) >> 12, np.ones(len(values)), values
        )

    @classmethod
    def _pooled(cls, bins: Array, counts: Array, sums: Array) -> "Distribution":
        first = np.flatnonzero(np.diff(bins, prepend=-1))
        return cls(bins[first], np.add.reduceat(counts, first), np.add.reduceat(sums, first))

    def __add__(self, other: "Distribution") -> "Distribution":
        bins, counts, sums = map(
            np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)
        )
        order = np.argsort(bins, kind="stable")
        return self._pooled(bins[order], counts[order], sums[order])

    def quantile(self, share: float | Array) -> Array:
        """As numpy's, with each value replaced by the mean of its bin."""
        if not len(self.bins):
            return np.full(np.shape(share), np.nan)
        last = self.counts.cumsum() - 1
        ranks = np.stack([last - self.counts + 1, last], axis=1).ravel()
        found = np.interp(share * last[-1], ranks, np.repeat(self.sums / self.counts, 2))
        return np.where(found > _INFINITE**0.5, np.inf, found)
