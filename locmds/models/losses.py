"""Robust losses: what a reading costs in place of its chi-square s."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from locmds.arrays import Array


@dataclass(frozen=True)
class Loss(ABC):
    """rho(s) = c f(s / c), which is s itself well below the width c."""

    width: float
    # Obstacles lengthen ranges and nothing shortens them, so for a short one c is this much larger.
    short_factor: float = 1.0

    def evaluate(self, squares: Array, short: Any = False) -> tuple[Array, Array]:
        """rho(s), and rho'(s): the share of its weight that the reading keeps."""
        width = self.width + self.width * (self.short_factor - 1) * np.asarray(short)
        cost, slope = self.shape(squares / width)
        return width * cost, slope

    @abstractmethod
    def shape(self, u: Array) -> tuple[Array, Array]:
        """f(u) and f'(u)."""


@dataclass(frozen=True)
class Huber(Loss):
    """f = u up to 1, and 2 sqrt(u) - 1 beyond."""

    width: float = 1.345**2  # 95 % efficient on Gaussian noise

    def shape(self, u: Array) -> tuple[Array, Array]:
        root = np.sqrt(np.maximum(u, 1))
        return np.minimum(u, 2 * root - 1), 1 / root


@dataclass(frozen=True)
class Cauchy(Loss):
    """f = ln(1 + u)."""

    width: float = 2.385**2  # 95 % efficient on Gaussian noise

    def shape(self, u: Array) -> tuple[Array, Array]:
        return np.log1p(u), 1 / (1 + u)


@dataclass(frozen=True)
class Capped(Loss):
    """f = u / sqrt(1 + u²), a smooth min(u, 1): -2 ln of a Gaussian mixed with flat outliers."""

    width: float = 12.0  # -2 ln of the odds that a range is blocked, and long by just that much
    short_factor: float = 4.0

    def shape(self, u: Array) -> tuple[Array, Array]:
        kept = 1 / np.sqrt(1 + u * u)
        return u * kept, kept * kept * kept
