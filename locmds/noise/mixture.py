"""The noise of one kind of reading, as a mixture that is fitted from the residuals.

Its components are a Gaussian core, late arrivals, a wider Gaussian (for ranges, a little late too)
and gross outliers. A reading is judged by its leave-one-out residual, so it cannot hide by pulling
the fit to itself.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from locmds.arrays import Array

CORE, LATE, WIDE, GROSS = range(4)
_PRIOR_COUNTS = np.array([8, 0.6, 0.3, 0.3])[:, None, None]


def _total(values: Array) -> Array:
    return np.asarray(values.sum(axis=-1, keepdims=True))


@dataclass
class Mixture:
    """Arrays are (trials, m), or (trials, 1) for what is fitted. The core's variance is
    `floor + extra * shape`: what is known of it, and what is fitted."""

    present: Array
    floor: Array
    shape: Array
    extra: Array
    most_extra: float
    can_be_late: bool
    can_be_wide: bool
    gross_scale: float
    shares: Any = None  # (4, trials, 1); None while the core is all there is
    means: Any = None  # (2, trials, 1) of the late and the wide component
    widths: Any = None  # likewise, their variances beyond the core's
    belief: Any = 1.0  # (4, trials, m): the chance that each reading is of each component

    @property
    def variance(self) -> Array:
        return np.asarray(self.floor + self.extra * self.shape)

    @property
    def _typical(self) -> Array:
        return _total(self.variance * self.present) / np.maximum(_total(self.present), 1) + 1e-300

    def open_up(self, misses: Array) -> None:
        """Allow the other components, beginning from the residuals of a robust fit."""
        far = self.present & (misses**2 > 9 * self.variance)
        typical = self._typical
        lengths = np.log(np.maximum(np.abs(misses), 1e-150))
        reach = np.exp((_total(far * lengths) + np.log(3 * typical**0.5)) / (_total(far) + 1))
        self.means = np.stack([reach, 1.5 * self.can_be_late * typical**0.5])
        self.widths = np.stack([reach**2 / 2, 2 * typical])
        shares = np.array([0.8, 0.12 * self.can_be_late, 0.3 * self.can_be_wide, 0.03])
        self.shares = shares[:, None, None] * np.ones_like(typical)

    def update(self, misses: Array, doubt: Array, borrowed: Any = 1.0) -> None:
        """One round of expectation and maximisation. `doubt` is the variance that the other
        readings leave in each one's prediction, and `misses` are measured from that prediction."""
        spread = self.variance + doubt
        core = self.present
        if self.shares is not None:
            self._update_tails(misses, spread)
            core = self.belief[CORE]
        # Fisher scoring on the restricted likelihood. A little of the scale that all kinds have
        # in common is mixed in, so that a kind with little redundancy cannot collapse.
        leverage = core * self.shape / spread
        information = _total(leverage * self.shape / spread)
        if self.most_extra:
            step = _total(leverage * (misses**2 / spread - 1))
            prior = 0.3 * self.extra**-2
            extra = self.extra + (step + prior * self.extra * (borrowed - 1)) / (
                information + prior
            )
            self.extra = np.clip(extra, self.extra * 1e-4, None).clip(1e-20, self.most_extra)

    def _update_tails(self, misses: Array, spread: Array) -> None:
        means, variances = self._components(spread)
        density = np.exp(-0.5 * (misses - means) ** 2 / variances) / np.sqrt(2 * np.pi * variances)
        width = np.sqrt(self.gross_scale**2 + variances[CORE])
        density = np.concatenate([density, [width / np.pi / (width**2 + misses**2)]]) * self.shares
        belief = density / density.sum(axis=0) * self.present
        # Half steps: two readings that contradict each other would else be dropped together.
        self.belief = belief if np.ndim(self.belief) == 0 else (self.belief + belief) / 2
        counts = _total(self.belief) + _PRIOR_COUNTS
        counts[LATE] *= self.can_be_late
        counts[WIDE] *= self.can_be_wide
        counts[CORE] = np.maximum(counts[CORE], 0.6 * counts[LATE:].sum(axis=0))
        self.shares, typical = counts / counts.sum(axis=0), self._typical

        says = self.belief[LATE:GROSS] * self.widths / variances[LATE:]
        self.means = (_total(says * misses) + 0.5 * self.means) / (_total(says) + 0.5)
        surprise = _total(says * (misses - means[LATE:]) ** 2 / variances[LATE:])
        self.widths = self.widths * (surprise + 0.5) / (_total(says) + 0.5)
        # The tails must stay tails, or one of them would take the core's place.
        least = np.stack([2 * typical**0.5, typical**0.5])
        self.means = np.maximum(self.means, least) * self.can_be_late
        self.widths = np.maximum(
            self.widths,
            np.stack([(0.35 * self.means[0]) ** 2, typical * (1 if self.can_be_late else 6)]),
        )

    def _components(self, core: Array) -> tuple[Array, Array]:
        return np.concatenate([0 * self.means[:1], self.means]), np.concatenate(
            [[core], core + self.widths]
        )

    def weights(self) -> tuple[Array, Array]:
        """The weight of each reading, and what to take off it."""
        if np.ndim(self.belief) == 0:
            return self.present / self.variance, np.zeros_like(self.floor)
        means, variances = self._components(self.variance)
        parts = self.belief[:GROSS] / variances
        weight = parts.sum(axis=0) + 1e-9 * self.present / self.variance
        return weight, (parts * means).sum(axis=0) / (weight + 1e-300)
