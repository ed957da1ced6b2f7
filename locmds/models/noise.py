"""Noise laws. Each one samples, scores a reading and states its Fisher information.

`value` is the noise-free reading. The score is the derivative of the log-likelihood with respect
to it, and the information is the variance of the score.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from locmds.arrays import Array, kernel
from locmds.errors import InputError

SHORTEST_LINK = 0.05  # of a typical one: a law that grows with distance is not taken below it


class NoiseLaw(Protocol):
    @property
    def sigma(self) -> Any:
        """The law's scale: a number, or an array with an entry per reading."""

    def sample(self, value: Array, rng: np.random.Generator) -> Array: ...

    def score(self, reading: Array, value: Array) -> Any: ...

    def information(self, value: Array) -> Any: ...


@dataclass(frozen=True)
class Gaussian:
    """reading = value + N(0, sigma²)."""

    sigma: Any

    def sample(self, value: Array, rng: np.random.Generator) -> Array:
        readings = rng.standard_normal(value.shape)
        readings *= self.sigma
        readings += value
        return readings

    def score(self, reading: Array, value: Array) -> Any:
        return (reading - value) / self.sigma**2

    def information(self, value: Array) -> Any:
        return 1 / self.sigma**2


@dataclass(frozen=True)
class Proportional:
    """reading = value (1 + N(0, sigma²))."""

    sigma: float

    def sample(self, value: Array, rng: np.random.Generator) -> Array:
        return value * (1 + self.sigma * rng.standard_normal(value.shape))

    def score(self, reading: Array, value: Array) -> Any:
        ratio = reading / value
        return (ratio * (ratio - 1) / self.sigma**2 - 1) / value

    def information(self, value: Array) -> Any:
        return (1 / self.sigma**2 + 2) / value**2


@dataclass(frozen=True)
class LogNormal:
    """ln reading = ln value + N(0, sigma²)."""

    sigma: float

    def sample(self, value: Array, rng: np.random.Generator) -> Array:
        return value * np.exp(self.sigma * rng.standard_normal(value.shape))

    def score(self, reading: Array, value: Array) -> Any:
        return np.log(np.maximum(reading / value, 1e-3)) / (self.sigma**2 * value)

    def information(self, value: Array) -> Any:
        return 1 / (self.sigma * value) ** 2


@dataclass(frozen=True)
class Gamma:
    """A Gamma reading whose mean is the value and whose standard deviation is sigma."""

    sigma: float

    def sample(self, value: Array, rng: np.random.Generator) -> Array:
        if self.sigma == 0:
            return value.copy()
        return rng.gamma((value / self.sigma) ** 2, self.sigma**2 / value)

    def score(self, reading: Array, value: Array) -> Any:
        from scipy.special import digamma

        shape, ratio = (value / self.sigma) ** 2, np.maximum(reading / value, 1e-30)
        return shape / value * (2 * (np.log(ratio * shape) - digamma(shape)) + 1 - ratio)

    def information(self, value: Array) -> Any:
        shape = (value / self.sigma) ** 2
        return (
            shape * (4 * shape * _trigamma(np.ravel(shape)).reshape(np.shape(shape)) - 3) / value**2
        )


@kernel
def _trigamma(values: Array) -> Array:
    """Ten steps of f(x) = 1 / x² + f(x + 1), then the asymptotic series. It agrees with scipy's to
    twelve digits, and that one would take a tenth of a study's time."""
    found = np.empty(len(values))
    for k in range(len(values)):
        r = 1 / (values[k] + 10)
        total = r + r * r * (1 / 2 + r * (1 / 6 - r * r * (1 / 30 - r * r * (1 / 42 - r * r / 30))))
        for step in range(10):
            total += 1 / (values[k] + step) ** 2
        found[k] = total
    return found


@dataclass(frozen=True)
class OwnLaw:
    """A user's law of ranges. A class is called with sigma, and has the methods of a law. A
    function draws readings from (distances, sigma, rng), and is taken for Gaussian otherwise."""

    sigma: float
    code: Callable[..., Any]

    @property
    def has_likelihood(self) -> bool:
        return isinstance(self.code, type)

    def _law(self) -> Any:
        return self.code(self.sigma) if self.has_likelihood else Gaussian(self.sigma)

    def sample(self, value: Array, rng: np.random.Generator) -> Array:
        if self.has_likelihood:
            drawn = self._law().sample(value.copy(), rng)
        else:
            drawn = self.code(value.copy(), self.sigma, rng)
        if np.shape(drawn) != value.shape:
            raise InputError(
                f"the noise law gave shape {np.shape(drawn)} for distances of shape {value.shape}"
            )
        return np.asarray(drawn, float)

    def score(self, reading: Array, value: Array) -> Any:
        return self._law().score(reading, value)

    def information(self, value: Array) -> Any:
        return self._law().information(value)


@dataclass(frozen=True)
class VonMises:
    """An angle with von Mises (Tikhonov) noise of concentration 1 / sigma²."""

    sigma: Any

    @classmethod
    def from_bounding_angle(cls, bound: float) -> "VonMises":
        """The law under which 90 % of errors lie within `bound` radians of zero."""
        from scipy.optimize import brentq
        from scipy.stats import vonmises

        if bound == 0:
            return cls(0.0)
        return cls(brentq(lambda sigma: vonmises.cdf(bound, sigma**-2) - 0.95, bound / 4, 1e4))

    def sample(self, value: Array, rng: np.random.Generator) -> Array:
        if self.sigma == 0:
            return value.copy()
        return value + rng.vonmises(0.0, self.sigma**-2, value.shape)

    def score(self, reading: Array, value: Array) -> Any:
        return np.sin(reading - value) / self.sigma**2

    def information(self, value: Array) -> Any:
        from scipy.special import i0e, i1e

        concentration = 1 / self.sigma**2
        return concentration * i1e(concentration) / i0e(concentration)


def depends_on_distance(law: NoiseLaw | None) -> bool:
    """Whether a fit under this law must weigh its readings anew as the positions move."""
    if isinstance(law, OwnLaw):
        return law.has_likelihood and law.sigma > 0
    return isinstance(law, Proportional | LogNormal | Gamma) and law.sigma > 0


def variance(law: NoiseLaw, value: Array) -> Array:
    """About that of a reading of this value, which is what least squares should weigh it by. Short
    Gamma readings hold far more information than that, but only in their likelihood."""
    if isinstance(law, Gamma) or not depends_on_distance(law):
        return np.asarray(law.sigma**2 * np.ones_like(value))
    return np.asarray(np.ones_like(value) / law.information(value))
