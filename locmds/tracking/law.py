"""The noise of one kind of reading along a track.

It is Student's t, with a width s and a tail of its own on either side, since obstacles lengthen a
range and nothing shortens it. Each side's variance may grow as a power of the reading. Gross errors
lie beyond both, and have no say in their shape:

    p(e) = 2 t(e / s) / t(0) / (s₋ / t₋(0) + s₊ / t₊(0))

A link's errors also last. If each has the correlation c with the one before, n of them are worth
n (1 - c) / (1 + c) independent ones, and weigh so much.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri, stdtrit

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD

_TAILS = np.array([1.0, 2.0, 3.0, 5.0, 10.0, 30.0, 300.0])  # degrees of freedom
_PEAKS = np.exp(gammaln((_TAILS + 1) / 2) - gammaln(_TAILS / 2)) / np.sqrt(np.pi * _TAILS)  # t(0)
# s² over the variance of the Gaussian that fits alike, which has about the same 85 % quantile.
_NARROWING = (ndtri(0.85) / stdtrit(_TAILS, 0.85)) ** 2
# The heaviest tails: of an early range, and of other kinds, which obstacles spoil either way.
_EARLY, _EITHER = 3, 2
_GROSS = 50.0  # a squared error over that variance: seven sigmas
_ALIKE = 20.0  # readings by which the two sides are taken to be alike before any is seen
_STEEPEST = 4.0
_SAMPLE = 3000  # readings, which settle a law to a few per cent
_GOLDEN = (5**0.5 - 1) / 2  # a step that samples evenly, and never one link alone
_BLOCKS = 8  # of each link's readings, whose sums show how long its errors last
_MOST_CORRELATION, _MOST_INEFFICIENCY = 0.98, 3.0


class Residuals(NamedTuple):
    """Of one term's readings, in the sigmas that they came with."""

    misses: Array
    spare: Array  # one less the leverage, and zero for a missing reading
    along: Array  # the logarithm of a range over a typical one

    def take(self, rows: Array) -> "Residuals":
        return Residuals(*(values[rows] for values in self))


class _Scores(NamedTuple):
    side: Array
    variance: Array
    squares: Array  # studentised, over that variance
    weight: Array  # (v + 1) / (v s² + e²), times the variance


class Law(NamedTuple):
    """Pairs are for the early side and then the late one."""

    variance: Array  # of a Gaussian that fits alike, at a typical reading
    growth: Array
    tail: Array  # places in `_TAILS`
    gross: float = np.inf  # until a path has settled, its own errors would pass for such
    correlation: float = 0.0
    inefficiency: float = 1.0  # by which least squares with these weights overrates a reading

    @classmethod
    def first(cls, variance: float) -> "Law":
        return cls(np.full(2, variance), np.zeros(2), np.full(2, _EITHER))

    @property
    def tempering(self) -> float:
        """How many readings are worth one that is independent and Gaussian."""
        return self.inefficiency * (1 + self.correlation) / (1 - self.correlation)

    def weights(self, found: Residuals) -> tuple[Array, Array]:
        """Each reading's weight before tempering, and its trust: one for a perfect reading."""
        side, variance, squares, weight = self._scores(found)
        weight /= np.maximum(squares / self.gross, 1) ** 2
        return weight / variance, weight * (_NARROWING * _TAILS / (_TAILS + 1))[self.tail][side]

    def costs(self, found: Residuals) -> Array:
        """-2 ln p(e) / p(0)."""
        side, _, squares, _ = self._scores(found)
        return _costs(np.minimum(squares, 2 * self.gross), self.tail[side])

    def deviance(self, found: Residuals) -> float:
        """-2 ln of the readings' density, as if they were independent."""
        spread = 2 * np.log(self._widths(found) @ np.ones(2)) @ (found.spare > 0)
        return float(self.costs(found).sum() + spread)

    def fitted(self, found: Residuals, ranges: bool, settled: bool, least: float) -> "Law":
        """A step of expectation and maximisation. Only `ranges` are skewed, once `settled`."""
        rows = np.flatnonzero(found.spare > 0)
        if len(rows) > _SAMPLE:
            rows = rows[(np.arange(_SAMPLE) * _GOLDEN % 1 * len(rows)).astype(np.intp)]
        law = self._replace(gross=_GROSS if settled else np.inf)
        found, skewed = found.take(rows), ranges and settled
        found = found.take(law._scores(found).squares < law.gross)
        law = law._with_tails(found, _EARLY if ranges else _EITHER, skewed)
        law = law._with_widths(found, skewed, least)
        if found.along.any():
            law = law._with_growth(found, skewed)
        return law._with_inefficiency(found)

    def _scores(self, found: Residuals) -> _Scores:
        side = (found.misses > 0).astype(np.intp)
        variance = self.variance[side]
        if self.growth.any():
            variance *= np.exp(self.growth[side] * found.along)
        squares = found.misses**2 / (variance * found.spare + 1e-300) * (found.spare > 0)
        freedom, narrowing = _TAILS[self.tail], _NARROWING[self.tail]
        weight = (freedom + 1)[side] / ((freedom * narrowing)[side] + squares)
        return _Scores(side, variance, squares, weight)

    def _widths(self, found: Residuals) -> Array:
        """s / t(0), by reading and side."""
        variance = self.variance * np.exp(self.growth * found.along[:, None])
        return np.asarray(np.sqrt(variance * _NARROWING[self.tail]) / _PEAKS[self.tail])

    def _with_tails(self, found: Residuals, heaviest: int, skewed: bool) -> "Law":
        """The likeliest pair. They differ only on clear evidence."""
        side, _, squares, _ = self._scores(found)
        early, late = np.indices((len(_TAILS),) * 2)
        costs = _costs(squares, early[:, :1]) @ np.eye(2)[side]
        widths = np.sqrt(self.variance[:, None] * _NARROWING) / _PEAKS
        total = costs[early, 0] + costs[late, 1] + AS_GOOD * (late != early)
        total += 2 * len(side) * np.log(widths[0, early] + widths[1, late])
        allowed = (early >= heaviest) & ((late == early) | (skewed & (late < early)))
        best = np.where(allowed, total, np.inf)[::-1, ::-1].argmin()  # the lightest of equals
        return self._replace(tail=len(_TAILS) - 1 - np.array(divmod(best, len(_TAILS))))

    def _with_widths(self, found: Residuals, skewed: bool, least: float) -> "Law":
        """With sums of squares S, v degrees of freedom, and a = s / (sigma t(0)):

        sigma³ = S (Σ sigma a) / (v a)
        """
        side, _, squares, weight = self._scores(found)
        sums = self.variance * np.bincount(side, weight * squares * found.spare, 2)
        spare = found.spare.sum()
        pooled = (sums.sum() + self.variance.mean()) / (spare + 1)
        sums, spare = sums + pooled * _ALIKE / 2, spare + _ALIKE
        a = np.sqrt(_NARROWING[self.tail]) / _PEAKS[self.tail]
        variance = np.cbrt(sums / (spare * a)) ** 2 * np.cbrt(sums * a**2 / spare).sum()
        if not skewed or variance[0] > variance[1]:
            variance[:] = pooled
        return self._replace(variance=np.maximum(variance, least))

    def _with_growth(self, found: Residuals, skewed: bool) -> "Law":
        """By Fisher scoring, and zero unless the evidence for it is clear."""
        (side, _, squares, weight), widths = self._scores(found), self._widths(found)
        chances, lever = widths / (widths[:, :1] + widths[:, 1:]), found.spare * found.along
        score = lever @ ((weight * squares)[:, None] * np.eye(2)[side] - chances) / 2
        information = lever * found.along @ chances / 2 + 1e-100
        growth = self.growth + score / information
        if not skewed or growth[0] > growth[1]:
            growth[:], information[:] = growth @ information / information.sum(), information.sum()
        growth = np.clip(growth, 0, _STEEPEST)
        # Once it is in use, it stays on less evidence, or it would come and go in turn.
        clear = growth**2 * information > np.where(self.growth > 0, AS_GOOD / 2, AS_GOOD)
        return self._replace(growth=growth * clear)

    def _with_inefficiency(self, found: Residuals) -> "Law":
        """Huber's sandwich, for scores ψ = w e: Σψ² Σw / (Σψ')²."""
        side, variance, squares, weight = self._scores(found)
        slopes = weight * (1 - 2 * weight * squares / (_TAILS[self.tail][side] + 1))
        scores, weights, slope = (
            np.sum(each / variance) for each in (weight**2 * squares, weight, slopes)
        )
        sandwich = scores * weights / (slope**2 + 1e-300)
        return self._replace(inefficiency=float(np.clip(sandwich, 1, _MOST_INEFFICIENCY)))

    def with_correlation(self, scores: Array, link: Array) -> "Law":
        """From the readings' weighted misses, in the order of link and time."""
        lagged = lagged_product(scores, link) / (scores @ scores + 1e-300)
        beyond_chance = lagged**2 * len(scores) > AS_GOOD
        return self._replace(
            correlation=float(np.clip(lagged, 0, _MOST_CORRELATION)) * beyond_chance
        )


def _costs(squares: Array, tail: Array) -> Array:
    return np.asarray((_TAILS[tail] + 1) * np.log1p(squares / (_TAILS * _NARROWING)[tail]))


def lagged_product(scores: Array, link: Array) -> float:
    """The sum of each score times the one before on its link."""
    return float((scores[:-1] * (link[:-1] == link[1:])) @ scores[1:])


def blocks_of(link: Array) -> Array:
    """A number for each long stretch of a link's readings, in the order of link and time."""
    counts = np.bincount(link)
    rank = np.arange(len(link)) - (counts.cumsum() - counts)[link]
    return np.asarray(link * _BLOCKS + rank * _BLOCKS // counts[link])


def long_run_factor(scores: Array, blocks: Array) -> float:
    """By the method of batch means: the variance of a long sum, over that of independent terms."""
    return float((np.bincount(blocks, scores) ** 2).sum() / (scores @ scores + 1e-300))
