"""What a microcontroller would make of the ranges: each source on its own, against the anchors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.device.locator import Locator
from locmds.errors import InputError
from locmds.numerics.sums import sum_by
from locmds.problem.build import first_weights
from locmds.solvers.base import RangeSolver, check_anchor_count


@dataclass(frozen=True)
class Device(RangeSolver):
    """The kernel that `export-c` writes, in float32."""

    quantum: float = 0.0  # ranges are rounded to this many metres
    packet_loss: float = 0.0
    max_steps: int = 25

    needs = (("range",),)
    cooperative = False

    def __post_init__(self) -> None:
        if not (self.quantum >= 0 and 0 <= self.packet_loss < 1 and self.max_steps >= 1):
            raise InputError(
                "embedded needs a quantum of 0 or more, a packet_loss below 1 and a step or more"
            )

    def prepared(self, batch: Batch) -> Callable[[], Estimates]:
        Locator(np.eye(2)).in_float32()  # the kernel is translated on its first use
        return super().prepared(batch)

    def place(self, batch: Batch) -> Array:
        check_anchor_count(batch, "embedded", 1)
        ranges = tag_ranges(batch)
        for trial in ranges if self.packet_loss else ():
            # The losses follow from the readings alone.
            rng = np.random.default_rng(np.nan_to_num(trial).view(np.uint64).sum())
            trial[rng.random(trial.shape) < self.packet_loss] = np.nan
        if self.quantum:
            ranges = np.round(ranges / self.quantum) * self.quantum
        return fix_tags(batch, ranges, self.max_steps, narrow=True)


def tag_ranges(batch: Batch) -> Array:
    """(trials, sources, anchors), with NaN for a gap."""
    readings, anchors = batch.readings["range"], int(batch.is_anchor.sum())
    number = np.where(
        batch.is_anchor, batch.is_anchor.cumsum() - 1, anchors * ((~batch.is_anchor).cumsum() - 1)
    )
    cells = np.where(
        batch.is_anchor[readings.links].sum(axis=1) == 1, number[readings.links].sum(axis=1), -1
    )
    size = (batch.nodes - anchors) * anchors
    sums, counts = (
        sum_by(cells, v, size) for v in (np.nan_to_num(readings.value), readings.present)
    )
    return np.asarray(sums / np.where(counts, counts, np.nan)).reshape(
        batch.trials, batch.nodes - anchors, anchors
    )


def fix_tags(batch: Batch, ranges: Array, max_steps: int = 25, narrow: bool = False) -> Array:
    """Positions (trials, n, d), with NaN for a source that the anchors alone do not place."""
    positions, sources = batch.known.copy(), np.flatnonzero(~batch.is_anchor)
    weights = first_weights(batch)["range"]
    if not weights.any():
        return positions
    sigma = max(float(np.median(weights[weights > 0])) ** -0.5, 1e-4)
    limits: dict[str, Any] = {}
    if batch.bounds and batch.dim == 3:
        shift = np.broadcast_to(batch.bounds.origin, 3)[2]
        limits = {
            "z_min": max(batch.bounds.z_min - shift, -1e29),
            "z_max": min(batch.bounds.z_max - shift, 1e29),
        }
    for trial, known in enumerate(batch.known):
        heights = np.nan_to_num(known[sources, -1], nan=np.inf)
        for height in np.unique(heights):
            level = None if np.isinf(height) else height
            locator = Locator(
                known[batch.is_anchor], sigma, height=level, max_steps=max_steps, **limits
            )
            if narrow:
                locator.in_float32()
            positions[trial, sources[heights == height]] = locator.fix(
                ranges[trial, heights == height]
            ).position
    return positions
