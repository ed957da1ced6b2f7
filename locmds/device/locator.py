"""One tag against fixed anchors, fix after fix."""

import inspect
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array, kernel
from locmds.core.estimate import Status
from locmds.device import fix as layout
from locmds.device.fix import OUT_SIZE, fix
from locmds.device.translate import float32_kernel
from locmds.errors import InputError

STATUSES = np.array(
    [Status.UNIQUE, Status.AMBIGUOUS, Status.INCONSISTENT, Status.UNDERDETERMINED], object
)


@kernel
def _fix_each(site: Array, readings: Array, out: Array) -> None:
    """Row t of `out` is OUT_SIZE results, then the readings with NaN for those not used."""
    count = (len(site) - layout.ANCHORS) // 4
    for t in range(len(out)):
        for k in range(readings.shape[1]):
            out[t, OUT_SIZE + k] = readings[t, k]
        fix(site, count, readings.shape[1] // count, out[t, OUT_SIZE:], out[t])


class Fix:
    """One fix, or a row for each of several. NaN stands where there is no value."""

    __slots__ = ("_origin", "_readings", "_values")

    def __init__(self, values: Array, origin: Array, readings: Array) -> None:
        self._values, self._origin, self._readings = values, origin, readings

    @property
    def offset(self) -> Array:
        """From the locator's origin."""
        return self._values[..., : len(self._origin)]

    @property
    def position(self) -> Array:
        position: Array = self._values[..., : len(self._origin)] + self._origin
        return position

    @property
    def sd(self) -> Array:
        return self._values[..., layout.SD : layout.SD + len(self._origin)]

    @property
    def other(self) -> Array:
        """The second position of an ambiguous fix."""
        return np.asarray(
            self._values[..., layout.OTHER : layout.OTHER + len(self._origin)] + self._origin
        )

    @property
    def status(self) -> Any:
        return STATUSES[self._values[..., layout.STATUS].astype(int)]

    @property
    def set_aside(self) -> Array:
        """Which ranges, and after them which azimuths and elevations, were taken for outliers."""
        return np.isnan(self._values[..., OUT_SIZE:]) & ~np.isnan(self._readings)


class Locator:
    """Fixes one tag from anchors (k, d), with fixed memory and at most `max_steps` steps a solve.

    `height` is the tag's known z; `z_min` and `z_max` choose a side of flat anchors. `offsets` (k,)
    are taken off the ranges. Angles are read at the anchors, toward the tag, in the common frame.
    """

    def __init__(
        self,
        anchors: ArrayLike,
        range_sigma: float = 0.1,
        *,
        angle_sigma: float = 0.05,
        height: float | None = None,
        z_min: float | None = None,
        z_max: float | None = None,
        offsets: ArrayLike = 0.0,
        max_steps: int = 25,
    ) -> None:
        points = np.array(anchors, float)
        if (
            points.ndim != 2
            or points.shape[1] not in (2, 3)
            or not len(points)
            or not np.isfinite(points).all()
        ):
            raise InputError(
                f"anchors must be finite points (k, 2) or (k, 3), not shape {points.shape}"
            )
        if not (1e-6 <= range_sigma < 1e6 and 1e-6 <= angle_sigma < 10 and max_steps >= 1):
            raise InputError("the sigmas must be at least 1e-6, and max_steps at least 1")
        (self.count, self.dim), self.origin = points.shape, points.mean(axis=0).round(3)
        if self.dim == 2 and (height, z_min, z_max) != (None, None, None):
            raise InputError("height, z_min and z_max need anchors with a z")
        level = 0.0 if self.dim == 2 else None if height is None else height - self.origin[2]
        low, high = (
            far if z is None else z - self.origin[-1] for z, far in ((z_min, -1e30), (z_max, 1e30))
        )
        if not low < high:
            raise InputError("z_min must be below z_max")
        table = np.zeros((self.count, 4))
        table[:, : self.dim], table[:, 3] = points - self.origin, offsets
        heights = (np.nan, low, high) if level is None else (level, level, level)
        self.site = np.concatenate(
            [[range_sigma**-2, angle_sigma**-2, *heights, max_steps], table.ravel()]
        )
        self._width = OUT_SIZE + self.count
        self._run: Any = _fix_each

    def fix(
        self,
        ranges: ArrayLike | None = None,
        azimuth: ArrayLike | None = None,
        elevation: ArrayLike | None = None,
    ) -> Fix:
        """Each argument is (k,) for one fix or (t, k) for many. NaN is a missing reading."""
        if azimuth is None and elevation is None:
            readings, width = np.ascontiguousarray(ranges, self.site.dtype), self._width
            heard = readings.shape[-1]
        else:
            kinds = np.broadcast_arrays(
                *(np.nan if r is None else r for r in (ranges, azimuth, elevation))
            )
            readings, width = (
                np.concatenate(kinds, axis=-1, dtype=self.site.dtype),
                OUT_SIZE + 3 * self.count,
            )
            heard = kinds[0].shape[-1]
        if heard != self.count or readings.ndim > 2:
            raise InputError(
                f"expected a reading for each of {self.count} anchors, not shape {readings.shape}"
            )
        if readings.ndim == 1:
            values = np.empty(width, readings.dtype)
            self._run(self.site, readings[None], values[None])
        else:
            values = np.empty((len(readings), width), readings.dtype)
            self._run(self.site, readings, values)
        return Fix(values, self.origin, readings)

    def in_float32(self) -> "Locator":
        """From now on, compute as the device will."""
        self.site = self.site.astype(np.float32)
        self._run = float32_kernel(inspect.unwrap(_fix_each))
        return self
