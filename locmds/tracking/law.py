"""The noise of one kind of reading along a track.

It is Student's t, with a width and a tail of its own on either side, since obstacles lengthen a
range and nothing shortens it. Each side's variance may grow as a power of the reading:

    p(e) = 2 t(e / s) / t(0) / (s₋ / t₋(0) + s₊ / t₊(0)),     s² = variance × reading^growth

A link's errors also last. If each is correlated by ρ with the one before, n of them are worth
n (1 - ρ) / (1 + ρ) independent ones, and weigh so much.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD

_TAILS = np.array([1.0, 2.0, 3.0, 5.0, 10.0, 30.0, 300.0])  # degrees of freedom
_LOG_PEAKS = gammaln((_TAILS + 1) / 2) - gammaln(_TAILS / 2) - np.log(np.pi * _TAILS) / 2
# The heaviest tails: of a range that is early, and of other kinds, which obstacles spoil either way.
_EARLY, _EITHER = 3, 2
_ALIKE = 20.0  # readings by which the two sides are taken to be alike before any is seen
_STEEPEST = 4.0
_SAMPLE = 2000  # readings, which settle a law to a few per cent
_BLOCKS = 8  # of each link's readings, whose sums show how long its errors last
_MOST_CORRELATION = 0.98


class Residuals(NamedTuple):
    """Of one term's readings, in the sigmas that they came with."""

    misses: Array
    spare: Array  # one less the leverage, and zero for a missing reading
    along: Array  # the logarithm of a range over a typical one


class Law(NamedTuple):
    """Pairs are for the early side and then the late one."""

    variance: Array
    growth: Array
    tail: Array  # places in `_TAILS`
    correlation: float = 0.0
    inefficiency: float = 1.0  # by which least squares with these weights overrates a reading

    @classmethod
    def first(cls, variance: float) -> "Law":
        return cls(np.full(2, variance), np.zeros(2), np.full(2, _EITHER))

    @property
    def tempering(self) -> float:
        """How many readings are worth one that is independent and Gaussian."""
        return self.inefficiency * (1 + self.correlation) / (1 - self.correlation)

    def standardised(self, found: Residuals) -> tuple[Array, Array, Array]:
        """Each reading's variance, its degrees of freedom, and its studentised square."""
        late = (found.misses > 0).astype(np.intp)
        variance = self.variance[late]
        if self.growth.any():
            variance *= np.exp(self.growth[late] * found.along)
        return (
            variance,
            _TAILS[self.tail][late],
            found.misses**2 / (variance * found.spare + 1e-300),
        )

    def weights(self, found: Residuals) -> tuple[Array, Array]:
        """Each reading's weight before tempering, and its trust: one for a perfect reading."""
        variance, freedom, squares = self.standardised(found)
        trust = freedom / (freedom + squares)
        return trust * (1 + 1 / freedom) / variance, trust

    def costs(self, found: Residuals) -> Array:
        _, freedom, squares = self.standardised(found)
        return np.asarray((freedom + 1) * np.log1p(squares / freedom) / self.tempering)

    def deviance(self, found: Residuals) -> float:
        """-2 ln of the readings' density, as if they were independent."""
        widths = self._widths(found)
        spread = 2 * np.log(widths[:, 0] + widths[:, 1]) @ (found.spare > 0)
        return float(self.costs(found).sum() * self.tempering + spread)

    def _widths(self, found: Residuals) -> Array:
        """s / t(0), by reading and side."""
        return np.asarray(
            np.sqrt(
                self.variance
                * np.exp(self.growth * found.along[:, None] - 2 * _LOG_PEAKS[self.tail])
            )
        )

    def fitted(self, found: Residuals, ranges: bool, skewed: bool, least: float) -> "Law":
        """A step of expectation and maximisation. Only `ranges` may be `skewed`."""
        skewed = skewed and ranges
        rows = np.flatnonzero(found.spare > 0)
        if len(rows) > _SAMPLE:  # at irregular steps, lest they all be of one link
            rows = rows[(np.arange(_SAMPLE) * 0.6180339887 % 1 * len(rows)).astype(np.intp)]
        found = Residuals(*(values[rows] for values in found))
        law = self._with_tails(found, _EARLY if ranges else _EITHER, skewed)._with_widths(
            found, skewed, least
        )
        law = law._with_growth(found, skewed) if found.along.any() else law
        variance, freedom, squares = law.standardised(found)
        weight = (freedom + 1) / (freedom + squares) / variance
        slope = (weight * (freedom - squares) / (freedom + squares)).sum()
        sandwich = (weight**2 * squares * variance).sum() * weight.sum() / (slope**2 + 1e-300)
        return law._replace(inefficiency=float(np.clip(sandwich, 1, 3)))

    def _with_tails(self, found: Residuals, heaviest: int, skewed: bool) -> "Law":
        """The likeliest pair, with each side's width kept at its peak."""
        late, (_, freedom, squares) = found.misses > 0, self.standardised(found)
        curvature = (1 + 1 / _TAILS[self.tail, None]) / (1 + 1 / _TAILS)  # of -ln p, at zero
        scaled = squares * (1 + 1 / freedom) / (_TAILS[:, None] + 1)
        costs = (_TAILS[:, None] + 1) * np.log1p(scaled) @ np.column_stack([~late, late])
        widths = np.sqrt(self.variance[:, None] / curvature) * np.exp(-_LOG_PEAKS)
        total = (
            costs[:, 0, None] + costs[:, 1] + 2 * len(late) * np.log(widths[0, :, None] + widths[1])
        )
        early, later = np.indices(total.shape)
        allowed = (early >= heaviest) & ((later == early) | (skewed & (later < early)))
        total += AS_GOOD * (later != early)
        tail = np.array(np.unravel_index(np.where(allowed, total, np.inf).argmin(), total.shape))
        return self._replace(tail=tail, variance=self.variance / curvature[[0, 1], tail])

    def _with_widths(self, found: Residuals, skewed: bool, least: float) -> "Law":
        """With sums of squares S, v degrees of freedom and a = 1 / t(0): s³ = S (Σ s a) / (v a)."""
        late, (_, freedom, squares) = (found.misses > 0).astype(np.intp), self.standardised(found)
        costs = (freedom + 1) / (freedom + squares) * squares * found.spare
        sums, spare = self.variance * np.bincount(late, costs, 2), found.spare.sum()
        pooled = (sums.sum() + self.variance.mean()) / (spare + 1)
        sums, spare, a = sums + pooled * _ALIKE / 2, spare + _ALIKE, np.exp(-_LOG_PEAKS[self.tail])
        variance = (sums / (spare * a)) ** (2 / 3) * ((sums * a**2 / spare) ** (1 / 3)).sum()
        if not skewed or variance[0] > variance[1]:
            variance[:] = pooled
        return self._replace(variance=np.maximum(variance, least))

    def _with_growth(self, found: Residuals, skewed: bool) -> "Law":
        """By Fisher scoring, and zero unless the evidence for it is clear."""
        late, (_, freedom, squares) = found.misses > 0, self.standardised(found)
        widths = self._widths(found)
        chances = widths / (widths[:, :1] + widths[:, 1:])
        costs = ((freedom + 1) / (freedom + squares) * squares)[:, None] * np.column_stack(
            [~late, late]
        )
        lever = found.spare * found.along
        score, information = (
            lever @ (costs - chances) / 2,
            lever * found.along @ chances / 2 + 1e-300,
        )
        growth = self.growth + score / information
        if not skewed or growth[0] > growth[1]:
            growth[:], information[:] = growth @ information / information.sum(), information.sum()
        growth = np.clip(growth, 0, _STEEPEST)
        clear = growth**2 * information > np.where(self.growth > 0, AS_GOOD / 2, AS_GOOD)
        return self._replace(growth=growth * clear)

    def with_correlation(self, scores: Array, link: Array) -> "Law":
        """From the readings' weighted misses, in the order of link and time."""
        lagged = lagged_product(scores, link) / (scores @ scores + 1e-300)
        beyond_chance = lagged**2 * len(scores) > AS_GOOD
        return self._replace(
            correlation=float(np.clip(lagged, 0, _MOST_CORRELATION)) * beyond_chance
        )


def lagged_product(scores: Array, link: Array) -> float:
    """The sum of each score times the one before on its link."""
    return float((scores[:-1] * (link[:-1] == link[1:])) @ scores[1:])


def blocks_of(link: Array) -> Array:
    """A number for each long stretch of a link's readings, which are in the order of link and time."""
    counts = np.bincount(link)
    rank = np.arange(len(link)) - (counts.cumsum() - counts)[link]
    return np.asarray(link * _BLOCKS + rank * _BLOCKS // counts[link])


def long_run_factor(scores: Array, blocks: Array) -> float:
    """By the method of batch means: the variance of a long sum, over that of independent terms."""
    return float((np.bincount(blocks, scores) ** 2).sum() / (scores @ scores + 1e-300))
