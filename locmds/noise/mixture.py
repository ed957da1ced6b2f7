"""The law of readings that are not all Gaussian, fitted by expectation and maximisation.

    inlier:  N(0, 1) or, with a share of its own, a wide N(delay, 1 + extra), in typical sigmas
    outlier: late by an exponential amount, or else anywhere (Cauchy)

A reading is judged by its leave-one-out residual, so it cannot hide by pulling the fit to itself.
"""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.problem.layout import Layout

# Each parameter starts at its prior mean, which counts as so many readings beside the real ones.
_OUTLIERS, _OUTLIERS_WEIGHT = 0.05, 10.0
_LATE, _LATE_WEIGHT = 0.8, 2.0
_LATENESS, _LATENESS_WEIGHT = 0.5, 2.0  # of the scale of the Cauchy law
_WIDE, _WIDE_WEIGHT = 0.25, 4.0
_DELAY, _EXTRA, _SHAPE_WEIGHT = 3.0, 3.0, 1.0
_FEWEST_FOR_WIDE = 20  # readings: with fewer it cannot be told from a larger sigma
_MOST_WIDE, _MOST_OUTLIERS = 0.6, 0.5  # or they would take the place of the core
# The wide part stays apart from the core, and short of the outliers.
_LEAST_DELAY, _MOST_DELAY, _LEAST_EXTRA, _MOST_EXTRA = 1.0, 6.0, 1.0, 36.0


class Beliefs(NamedTuple):
    """By trial and reading."""

    inlier: Array  # the chance that it is one
    wide: Array  # the chance, if so, that it is of the wide part


class Mixture(NamedTuple):
    """By trial and kind."""

    outliers: Array  # their share of all readings
    late: Array  # the share of those that are late
    lateness: Array  # by how much on average
    gross: Array  # the scale of the others
    wide: Array  # its share of the inliers
    delay: Array
    extra: Array

    @classmethod
    def prior(cls, gross: Array, can_be_late: Array, readings: Array) -> "Mixture":
        ones, late = np.ones(gross.shape), can_be_late * np.ones(gross.shape)
        wide = _WIDE * (readings >= _FEWEST_FOR_WIDE)
        lateness = _LATENESS * gross
        return cls(
            _OUTLIERS * ones, _LATE * late, lateness, gross, wide, _DELAY * late, _EXTRA * ones
        )

    def by_row(self, layout: Layout, precision: Array) -> "Mixture":
        """In each row's own sigmas. `precision` is its weight over a typical one of its kind."""
        rows = Mixture(*map(layout.by_row, self))
        return rows._replace(delay=rows.delay * np.sqrt(precision), extra=rows.extra * precision)

    def outlier_odds(self, misses: Array, doubt: Array | float = 0.0) -> tuple[Array, Array]:
        """Prior odds times density, for a late outlier and for a gross one. `doubt` is the variance
        of the prediction that `misses` are measured from."""
        reach, width = np.sqrt(self.lateness**2 + doubt), np.sqrt(self.gross**2 + doubt)
        late = self.late * (misses > 0) * np.exp(-np.abs(misses) / reach) / reach
        gross = (1 - self.late) * width / (np.pi * (width**2 + misses**2))
        odds = self.outliers / (1 - self.outliers)
        return odds * late, odds * gross

    def expect(self, misses: Array, doubt: Array, variance: Array) -> Beliefs:
        """For a mixture by row, whose core has this variance."""
        core = (1 - self.wide) * _normal(misses, variance + doubt)
        off = misses - self.delay * np.sqrt(variance)
        wide = self.wide * _normal(off, (1 + self.extra) * variance + doubt)
        total = core + wide + sum(self.outlier_odds(misses, doubt))
        return Beliefs(
            (core + wide) / (total + 1e-300), (wide + 1e-300 * self.wide) / (core + wide + 1e-300)
        )

    def as_gaussian(self, wide: Array) -> tuple[Array, Array, Array]:
        """The Gaussian that stands for an inlier in least squares: its weight, its mean, and the
        cost that it has there. All are in sigmas."""
        share = wide / (1 + self.extra)
        weight = 1 - wide + share
        mean = share * self.delay / weight
        return weight, mean, share * self.delay**2 - weight * mean**2

    def maximise(
        self,
        layout: Layout,
        precision: Array,
        beliefs: Beliefs,
        counted: Array,
        misses: Array,
        doubt: Array,
        variance: Array,
    ) -> "Mixture":
        """The parameters that best suit the counted readings and the priors."""
        total, rows = layout.sum_by_term, self.by_row(layout, precision)
        outlier, inlier = counted * (1 - beliefs.inlier), counted * beliefs.inlier
        late, gross = rows.outlier_odds(misses, doubt)
        late = outlier * late / (late + gross + 1e-300)
        outliers = _mean(total(outlier), total(counted), _OUTLIERS, _OUTLIERS_WEIGHT)
        late_share = _mean(total(late), total(outlier), _LATE, _LATE_WEIGHT) * (self.late > 0)
        lateness = _mean(
            total(late * misses), total(late), _LATENESS * self.gross, _LATENESS_WEIGHT
        )

        wide, spread = inlier * beliefs.wide, 1 + rows.extra + doubt / variance
        says, scores = wide * rows.extra / spread, misses / np.sqrt(variance)
        share = _mean(total(wide), total(inlier), _WIDE, _WIDE_WEIGHT) * (self.wide > 0)
        delay = _mean(total(says * scores / np.sqrt(precision)), total(says), _DELAY, _SHAPE_WEIGHT)
        surprise = total(says * (scores - rows.delay) ** 2 / spread)
        extra = self.extra * _mean(surprise, total(says), 1.0, _SHAPE_WEIGHT)
        return Mixture(
            np.minimum(outliers, _MOST_OUTLIERS),
            late_share,
            lateness,
            self.gross,
            np.minimum(share, _MOST_WIDE),
            np.clip(delay, _LEAST_DELAY, _MOST_DELAY) * (self.late > 0),
            np.clip(extra, np.where(self.late > 0, _LEAST_EXTRA, _EXTRA), _MOST_EXTRA),
        )


def _normal(misses: Array, variance: Array) -> Array:
    return np.asarray(np.exp(-0.5 * misses**2 / variance) / np.sqrt(2 * np.pi * variance))


def _mean(total: Array, count: Array, prior: Array | float, weight: float) -> Array:
    return np.asarray((total + weight * prior) / (count + weight))
