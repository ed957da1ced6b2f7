"""What a solver finds."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array


class Status(StrEnum):
    """How far a position can be trusted."""

    ANCHOR = "anchor"
    UNIQUE = "unique"
    AMBIGUOUS = "ambiguous"
    INCONSISTENT = "inconsistent"
    UNDERDETERMINED = "underdetermined"

    @property
    def code(self) -> int:
        """The number that stands for the status in arrays."""
        return list(Status).index(self)


STATUS_OF_CODE = np.array(list(Status), dtype=object)


class AnchorFault(NamedTuple):
    """What the readings say is wrong with an anchor, or with a pair."""

    cause: str  # "moved", "swapped" or "faulty"
    rows: tuple[int, ...]  # of the estimate
    mended: bool  # False for a fault that would explain the readings about as well as those mended


@dataclass(frozen=True)
class Estimates:
    """The answer for a batch. Every array starts with the axes (trials, n); NaN is unknown."""

    positions: Array
    covariance: Array
    status: Array  # Status codes
    other: Array  # the second position of an ambiguous node, or where readings put a wrong anchor
    heading: Array
    heading_variance: Array
    converged: Array  # False for a node whose solver ran out of steps
    solution: Any = None  # of `ml`, behind the verdicts
    faults: tuple[AnchorFault, ...] = ()  # if it has one trial

    def put(self, trials: Array | slice, other: "Estimates") -> None:
        """Overwrite these trials."""
        for name in vars(self).keys() - {"solution", "faults"}:
            getattr(self, name)[trials] = getattr(other, name)

    @classmethod
    def bare(cls, positions: Array, converged: Array | None = None) -> "Estimates":
        """Positions about which nothing else is known yet, but in which trials they converged."""
        shape, dim = positions.shape[:2], positions.shape[2]
        covariance, other, heading, variance = (
            np.full((*shape, *more), np.nan) for more in ((dim, dim), (dim,), (), ())
        )
        status = np.full(shape, Status.UNDERDETERMINED.code, np.int8)
        done = np.ones(shape, bool) & (True if converged is None else converged[:, None])
        return cls(positions, covariance, status, other, heading, variance, done)


@dataclass(frozen=True)
class Estimate:
    """The answer for a network: a row per node, and per epoch for a node that is not an anchor."""

    ids: list[Any]
    positions: Array  # (n, d), NaN where underdetermined
    covariance: Array  # (n, d, d); NaN also when there is neither redundancy nor a stated sigma
    status: Array  # (n,) of Status
    other: Array  # (n, d): the second position where ambiguous, or where readings put an anchor
    headings: Array  # (n,) radians, NaN where neither given nor estimated
    heading_sd: Array  # (n,), NaN where not estimated
    estimated_headings: bool = False
    epochs: list[Any] | None = None  # None for an anchor's row
    geographic: bool = (
        False  # positions are latitude, longitude[, altitude]; covariance is east, north[, up]
    )
    # A table with a row per reading: its link, kind, value, residual and weight (1 is full trust)
    residuals: dict[str, Array] = field(default_factory=dict, repr=False)
    noise: dict[str, float] = field(default_factory=dict)  # what was fitted, by name
    # A table with a row per device: its readings, the share set aside, its offset and its move
    devices: dict[str, Array] = field(default_factory=dict, repr=False)
    findings: list[str] = field(default_factory=list)
    faults: tuple[AnchorFault, ...] = ()
    # A table with a row per wall and kind of reading: its crossings, and its delay or loss
    walls: dict[str, Array] = field(default_factory=dict, repr=False)
    times: Array | None = None  # (n,) of a track, in seconds; NaN for what does not move
    velocities: Array | None = None  # (n, d), likewise

    @property
    def sd(self) -> Array:
        """The standard deviation of each coordinate (n, d)."""
        return np.asarray(np.sqrt(self.covariance.diagonal(axis1=1, axis2=2).clip(min=0)))
