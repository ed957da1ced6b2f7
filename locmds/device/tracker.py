"""One moving tag against fixed anchors, reading after reading."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array, as_floats, kernel
from locmds.core.times import as_seconds
from locmds.device.filter import layout
from locmds.device.filter.compiling import inlined
from locmds.device.filter.layout import (
    AZIMUTH,
    BELIEF_SIZE,
    COVARIANCE,
    ELEVATION,
    LAG,
    MEMORY_SIZE,
    ODOMETRY,
    POSITION,
    RANGE,
    RESULT_SIZE,
    TDOA,
)
from locmds.device.filter.links import nominal_variance
from locmds.device.filter.motion import predict
from locmds.device.filter.step import report, reset, take
from locmds.device.layout import HUGE
from locmds.device.locator import ENTRIES, STATUSES, checked_anchors, height_limits
from locmds.errors import InputError

PREDICT = ODOMETRY + 1  # a kind of row that only asks where the tag is
_NAMES = "range", "tdoa", "azimuth", "elevation"
_WHOLE, _REAL = (int, np.integer), (float, int, np.floating)
_ROUNDING = 1e-6  # seconds: the resolution of a Unix time

# A tracker is one array: the filter's, then the previous row's time and the origin.
_LEADER = MEMORY_SIZE + -MEMORY_SIZE % 8
_RIVAL = _LEADER + BELIEF_SIZE
_SITE = _RIVAL + BELIEF_SIZE
_CLOCK = _SITE + layout.SITE_SIZE
_ORIGIN = _CLOCK + 1
_STATE_SIZE = _ORIGIN + 2
_OFFSET = 3  # an anchor's row is its x, y, z and range offset


@inlined
def _take_row(
    state: Array,
    anchors: Array,
    time: float,
    kind: int,
    anchor: int,
    ref: int,
    value: float,
    sigma: float,
) -> None:
    elapsed = time - state[_CLOCK] if state[_CLOCK] == state[_CLOCK] else 0.0
    state[_CLOCK] = time
    if kind == RANGE:
        value -= anchors[anchor, _OFFSET]
    elif kind == TDOA:  # its sigma is that of one arrival
        sigma *= math.sqrt(2.0)
    at, other = anchors[anchor], anchors[ref if kind == TDOA else anchor]
    site, leader, rival = state[_SITE:], state[_LEADER:], state[_RIVAL:]
    take(
        site,
        state,
        leader,
        rival,
        elapsed,
        kind,
        value,
        sigma,
        at[0],
        at[1],
        at[2],
        other[0],
        other[1],
        other[2],
    )


@inlined
def _copy_result(state: Array, out: Array) -> None:
    for entry in range(RESULT_SIZE):
        out[entry] = state[entry]
    for axis in range(2):
        out[POSITION + axis] += state[_ORIGIN + axis]
        out[layout.OTHER + axis] += state[_ORIGIN + axis]


@kernel
def _take_one(
    state: Array,
    anchors: Array,
    time: float,
    kind: int,
    anchor: int,
    ref: int,
    value: float,
    sigma: float,
    out: Array,
) -> None:
    _take_row(state, anchors, time, kind, anchor, ref, value, sigma)
    _copy_result(state, out)


@kernel
def _take_each(
    state: Array,
    anchors: Array,
    time: Array,
    kind: Array,
    anchor: Array,
    ref: Array,
    value: Array,
    sigma: Array,
    out: Array,
) -> None:
    ahead = np.empty_like(state)
    for t in range(len(out)):
        if kind[t] != PREDICT:
            _take_row(state, anchors, time[t], kind[t], anchor[t], ref[t], value[t], sigma[t])
            _copy_result(state, out[t])
            continue
        for entry in range(_STATE_SIZE):
            ahead[entry] = state[entry]
        site, leader, rival = ahead[_SITE:], ahead[_LEADER:], ahead[_RIVAL:]
        dt = time[t] - state[_CLOCK] - state[LAG]
        if dt > 0.0:
            predict(site, ahead, leader, rival, dt)
        ahead[layout.SET_ASIDE] = layout.TOO_LATE if dt < -_ROUNDING else layout.USED
        report(site, ahead, leader, rival)
        _copy_result(ahead, out[t])


class TrackFix:
    """The tag after one reading, or a row for each of several. NaN stands for no value."""

    __slots__ = ("_dim", "values")

    def __init__(self, values: Array, dim: int) -> None:
        self.values, self._dim = values, dim

    @property
    def position(self) -> Array:
        return self.values[..., POSITION : POSITION + self._dim]

    @property
    def velocity(self) -> Array:
        return self.values[..., layout.VELOCITY : layout.VELOCITY + self._dim]

    @property
    def sd(self) -> Array:
        return np.asarray(np.sqrt(self.values[..., COVARIANCE : COVARIANCE + self._dim]))

    @property
    def covariance(self) -> Array:
        """Of the position: (d, d), or (t, d, d). A known height has no variance."""
        return self.values[..., COVARIANCE + ENTRIES[: self._dim, : self._dim]]

    @property
    def other(self) -> Array:
        """The second position of an ambiguous tag."""
        return self.values[..., layout.OTHER : layout.OTHER + self._dim]

    @property
    def status(self) -> Any:
        return STATUSES[self.values[..., layout.STATUS].astype(int)]

    @property
    def set_aside(self) -> Any:
        """Whether the reading was taken for an outlier, or was `late`."""
        return self.values[..., layout.SET_ASIDE] != layout.USED

    @property
    def late(self) -> Any:
        """Whether the reading came too late to be used."""
        return self.values[..., layout.SET_ASIDE] == layout.TOO_LATE


class Tracker:
    """Follows one tag among anchors (k, d), from the past alone and in fixed memory.

    It needs no start, and learns the noise, the motion and a bias of the ranges. A stated sigma is
    where that learning begins. The other options are those of `Locator`. Every method takes
    scalars for one reading, or arrays (t,) for many. A NaN reading only moves the time on.
    """

    def __init__(
        self,
        anchors: ArrayLike,
        range_sigma: float | None = None,
        *,
        tdoa_sigma: float | None = None,
        angle_sigma: float | None = None,
        height: float | None = None,
        z_min: float | None = None,
        z_max: float | None = None,
        offsets: ArrayLike = 0.0,
    ) -> None:
        points = checked_anchors(anchors)
        self.count, self.dim = len(points), int(points.shape[1])
        sigmas = range_sigma, tdoa_sigma, angle_sigma, angle_sigma
        if not all(sigma is None or 1e-6 <= sigma < 1e6 for sigma in sigmas):
            raise InputError("a sigma must be from 1e-6 to 1e6, or None")
        self.sigmas = [float(sigma or 0) for sigma in sigmas]
        self.origin = np.append(points[:, :2].mean(axis=0).round(3), 0.0)[: self.dim]
        self.anchors = np.zeros((self.count, 4))
        self.anchors[:, : self.dim], self.anchors[:, _OFFSET] = points - self.origin, offsets
        self.heights = height_limits(self.dim, height, z_min, z_max)
        self._state = state = np.zeros(_STATE_SIZE)
        reset(state)
        state[_SITE:] = *self.heights, 1, 0, 0, np.nan, *self.origin[:2]

    @property
    def noise(self) -> dict[str, float]:
        """What it has learnt so far: each kind's sigma, and the ranges' offset and scale."""
        state, leader, found = self._state, self._state[_LEADER:], {}
        for slot in np.flatnonzero(state[layout.AGES : layout.SLOTS] < HUGE).tolist():
            at = layout.SLOTS + layout.SLOT_SIZE * slot
            kind = int(state[at + layout.KIND])
            noise = leader[layout.NOISE + layout.NOISE_SIZE * kind :]
            if noise[layout.SEEN]:
                variance = nominal_variance(state[_SITE:], state, at) * noise[layout.VARIANCE]
                found[f"{_NAMES[kind]} sigma"] = math.sqrt(variance / (2 if kind == TDOA else 1))
        if "range sigma" in found:
            found["range offset"], found["range scale"] = leader[layout.OFFSET : layout.N].tolist()
        return found

    def add_anchor(self, position: ArrayLike, offset: float = 0.0) -> int:
        """One more anchor, at any time. Returns its index."""
        point = checked_anchors(np.asarray(position)[None])[0]
        if len(point) != self.dim:
            raise InputError(f"the anchors have {self.dim} coordinates, not {len(point)}")
        row = [*(point - self.origin), 0.0][:3]
        self.anchors, self.count = np.vstack([self.anchors, [*row, offset]]), self.count + 1
        return self.count - 1

    def update(self, time: Any, anchor: Any, range: Any, sigma: Any = None) -> TrackFix:
        """A range to the anchor of this index, at a time in seconds."""
        return self._take(time, RANGE, anchor, anchor, range, sigma)

    def update_tdoa(
        self, time: Any, anchor: Any, ref: Any, tdoa: Any, sigma: Any = None
    ) -> TrackFix:
        """The distance to `anchor` less that to `ref`, in metres."""
        return self._take(time, TDOA, anchor, ref, tdoa, sigma)

    def update_azimuth(self, time: Any, anchor: Any, azimuth: Any, sigma: Any = None) -> TrackFix:
        """Read at the anchor, toward the tag, in the common frame."""
        return self._take(time, AZIMUTH, anchor, anchor, azimuth, sigma)

    def update_elevation(
        self, time: Any, anchor: Any, elevation: Any, sigma: Any = None
    ) -> TrackFix:
        return self._take(time, ELEVATION, anchor, anchor, elevation, sigma)

    def update_odometry(self, time: Any, forward: Any, turn: Any) -> TrackFix:
        """The metres and the counter-clockwise radians since the previous such row."""
        return self.feed(time, ODOMETRY, 0, forward, turn=turn)

    def predict(self, time: Any) -> TrackFix:
        """Where the tag will be, no earlier than the newest reading. This changes nothing."""
        fix = self.feed(time, PREDICT, 0, np.nan)
        if fix.late.any():
            raise InputError("predict cannot look back past the newest reading; `track` can")
        return fix

    def _take(
        self, time: Any, kind: int, anchor: Any, ref: Any, value: Any, sigma: Any
    ) -> TrackFix:
        """One plain reading goes straight to the kernel. `feed` checks all else."""
        if (
            (sigma is None or (isinstance(sigma, _REAL) and 1e-6 <= sigma <= 1e6))
            and isinstance(time, _REAL)
            and isinstance(value, _REAL)
            and isinstance(anchor, _WHOLE)
            and isinstance(ref, _WHOLE)
            and 0 <= anchor < self.count
            and (kind != TDOA or (0 <= ref < self.count and ref != anchor))
            and (kind != ELEVATION or self.dim == 3)
            and math.isfinite(time)
        ):
            out = np.empty(RESULT_SIZE)
            row = (
                float(time),
                kind,
                int(anchor),
                int(ref),
                float(value),
                float(sigma or self.sigmas[kind]),
            )
            _take_one(self._state, self.anchors, *row, out)
            return TrackFix(out, self.dim)
        return self.feed(time, kind, anchor, value, ref=ref, sigma=sigma)

    def feed(
        self,
        time: ArrayLike,
        kind: ArrayLike,
        anchor: ArrayLike,
        value: ArrayLike,
        *,
        ref: ArrayLike = 0,
        sigma: ArrayLike | None = None,
        turn: ArrayLike = 0.0,
    ) -> TrackFix:
        """Rows of the kinds in `filter.layout`, mixed. A sigma of NaN is not stated.

        A row of odometry has `value` metres forward and a `turn`. A row of the kind PREDICT
        reports the tag at its time, and changes nothing.
        """
        kind, anchor, ref = np.asarray(kind), np.asarray(anchor), np.asarray(ref)
        try:
            time, value = as_seconds(time), as_floats(value)
            stated = np.asarray(np.nan if sigma is None else sigma, float)
            shape = np.broadcast(time, kind, anchor, ref, value, stated, turn).shape
        except (TypeError, ValueError) as error:
            raise InputError(
                f"expected numbers, or arrays of them of one length: {error}"
            ) from None
        if len(shape) > 1:
            raise InputError(f"expected one reading or a row of them, not shape {shape}")
        out = np.empty((*shape, RESULT_SIZE))
        if not out.size:
            return TrackFix(out, self.dim)
        _check_indices("a kind", kind, PREDICT + 1)
        _check_indices("an anchor", anchor, self.count)
        if (kind == TDOA).any():
            _check_indices("a reference", np.where(kind == TDOA, ref, 0), self.count)
            if ((kind == TDOA) & (ref == anchor) & ~np.isnan(value)).any():
                raise InputError("a tdoa needs a reference other than its anchor")
        if self.dim == 2 and (kind == ELEVATION).any():
            raise InputError("elevations need anchors with a z")
        if not (np.isfinite(time).all() and np.isfinite(turn).all()):
            raise InputError("every time and turn must be a finite number")
        if ((stated < 0) | (stated > 1e6)).any():
            raise InputError("a sigma must be from 0 to 1e6, or NaN")
        usual = np.array([*self.sigmas, 0.0, 0.0])[kind]
        stated = np.where(
            kind == ODOMETRY, turn, np.where(np.isnan(stated), usual, np.maximum(stated, 1e-6))
        )
        columns = [
            np.full(shape or 1, column, dtype)
            for column, dtype in zip(
                (time, kind, anchor, ref, value, stated), "dqqqdd", strict=True
            )
        ]
        _take_each(self._state, self.anchors, *[*columns, out.reshape(-1, RESULT_SIZE)])
        return TrackFix(out, self.dim)


def _check_indices(name: str, indices: Array, count: int) -> None:
    whole = indices.dtype.kind in "iu" or (
        indices.dtype.kind == "f" and (indices == indices.round()).all()
    )
    if not whole or indices.min() < 0 or indices.max() >= count:
        raise InputError(f"{name} is given by its index, a whole number from 0 to {count - 1}")
