"""How a signal travels: its speed, and its strength, rss = p0 - 10 exponent log10(d / 1 m)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

USUAL_EXPONENT = 2.5
SPEEDS = {"light": 299_792_458.0, "sound": 343.0}  # metres a second


@dataclass(frozen=True)
class PathLoss:
    """What is None is estimated."""

    p0: float | None = None
    exponent: float | None = None


def per_neper(exponent: Any) -> Any:
    """The decibels lost for each unit of ln d."""
    return 10 * exponent / np.log(10)
