"""One tag against fixed anchors, fix after fix."""

import inspect
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array, as_floats, kernel
from locmds.core.estimate import Status
from locmds.device import layout
from locmds.device.fix import fix
from locmds.device.layout import KINDS, POSITION, READINGS, RESULT_SIZE, XX, XY, XZ, YY, YZ, ZZ
from locmds.device.translate import float32_kernel
from locmds.errors import InputError

STATUSES = np.array(
    [Status.UNIQUE, Status.AMBIGUOUS, Status.INCONSISTENT, Status.UNDERDETERMINED], object
)
ENTRIES = np.array([[XX, XY, XZ], [XY, YY, YZ], [XZ, YZ, ZZ]])
_MATRIX = layout.COVARIANCE + ENTRIES


def checked_anchors(anchors: ArrayLike) -> Array:
    points = as_floats(anchors).copy()
    if (
        points.ndim != 2
        or points.shape[1] not in (2, 3)
        or not len(points)
        or not np.isfinite(points).all()
    ):
        raise InputError(
            f"anchors must be finite points (k, 2) or (k, 3), not shape {points.shape}"
        )
    return points


def height_limits(
    dim: int, height: float | None, z_min: float | None, z_max: float | None
) -> tuple[float, float]:
    """The least and the greatest z. They are equal if it is known, as it is in the plane."""
    if dim == 2 and (height, z_min, z_max) != (None, None, None):
        raise InputError("height, z_min and z_max need anchors with a z")
    low, high = -layout.HUGE if z_min is None else z_min, layout.HUGE if z_max is None else z_max
    if not low < high:
        raise InputError("z_min must be below z_max")
    if dim == 2:
        return 0.0, 0.0
    return (low, high) if height is None else (height, height)


@kernel
def _fix_each(site: Array, readings: Array, out: Array) -> None:
    """Row t of `out` is the result, then the readings with NaN for those not used."""
    width = readings.shape[1]
    work = np.empty(READINGS + width, site.dtype)
    for t in range(len(out)):
        for k in range(width):
            work[READINGS + k] = readings[t, k]
        fix(site, work)
        for k in range(RESULT_SIZE):
            out[t, k] = work[k]
        for k in range(width):
            out[t, RESULT_SIZE + k] = work[READINGS + k]


class Fix:
    """One fix, or a row for each of several. NaN stands where there is no value."""

    __slots__ = ("_origin", "_readings", "_values")

    def __init__(self, values: Array, origin: Array, readings: Array) -> None:
        self._values, self._origin, self._readings = values, origin, readings

    @property
    def offset(self) -> Array:
        """From the locator's origin."""
        return self._values[..., POSITION : POSITION + len(self._origin)]

    @property
    def position(self) -> Array:
        position: Array = self._values[..., POSITION : POSITION + len(self._origin)] + self._origin
        return position

    @property
    def sd(self) -> Array:
        variances = self._values[..., layout.COVARIANCE : layout.COVARIANCE + len(self._origin)]
        sd: Array = np.sqrt(variances)
        return sd

    @property
    def covariance(self) -> Array:
        """(d, d), or (t, d, d). A known height has no variance."""
        dim = len(self._origin)
        return self._values[..., _MATRIX[:dim, :dim]]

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
        return np.isnan(self._values[..., RESULT_SIZE:]) & ~np.isnan(self._readings)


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
        points = checked_anchors(anchors)
        if not (1e-6 <= range_sigma < 1e6 and 1e-6 <= angle_sigma < 10 and max_steps >= 1):
            raise InputError("the sigmas must be at least 1e-6, and max_steps at least 1")
        (self.count, self.dim), self.origin = points.shape, points.mean(axis=0).round(3)
        table = np.zeros((self.count, layout.ANCHOR_SIZE))
        table[:, : self.dim], table[:, layout.OFFSET] = points - self.origin, offsets
        heights = np.subtract(height_limits(self.dim, height, z_min, z_max), self.origin[2:].sum())
        self.site = np.concatenate(
            [[1 / range_sigma, 1 / angle_sigma, *heights, max_steps, self.count, 1], table.ravel()]
        )
        self._site_with_angles = self.site.copy()
        self._site_with_angles[KINDS] = 3
        self._run: Any = _fix_each

    def fix(
        self,
        ranges: ArrayLike | None = None,
        azimuth: ArrayLike | None = None,
        elevation: ArrayLike | None = None,
    ) -> Fix:
        """Each argument is (k,) for one fix or (t, k) for many. NaN is a missing reading."""
        if hasattr(ranges, "mask"):
            ranges = as_floats(ranges)
        if azimuth is None and elevation is None:
            site = self.site
            readings = np.ascontiguousarray(ranges, site.dtype)
            width = heard = readings.shape[-1]
        else:
            kinds = np.broadcast_arrays(
                *(np.nan if r is None else as_floats(r) for r in (ranges, azimuth, elevation))
            )
            site = self._site_with_angles
            readings = np.concatenate(kinds, axis=-1, dtype=site.dtype)
            width, heard = readings.shape[-1], kinds[0].shape[-1]
        if heard != self.count or readings.ndim > 2:
            raise InputError(
                f"expected a reading for each of {self.count} anchors, not shape {readings.shape}"
            )
        if readings.ndim == 1:
            values = np.empty(RESULT_SIZE + width, readings.dtype)
            self._run(site, readings[None], values[None])
        else:
            values = np.empty((len(readings), RESULT_SIZE + width), readings.dtype)
            self._run(site, readings, values)
        return Fix(values, self.origin, readings)

    def in_float32(self) -> "Locator":
        """From now on, compute as the device will."""
        self.site = self.site.astype(np.float32)
        self._site_with_angles = self._site_with_angles.astype(np.float32)
        self._run = float32_kernel(inspect.unwrap(_fix_each))
        return self
