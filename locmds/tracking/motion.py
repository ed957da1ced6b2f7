"""The motion term: a tag's acceleration is white noise of density q, which may change with time.

A path is known by its position and velocity at *knots*. Between two that are h apart its most
likely course is a cubic, about which it has the variance q (t - t₀)³ (t₁ - t)³ / 3 h³. Its cost is

    12 (p₁ - p₀ - h (v₀ + v₁) / 2)² / (q h³) + (v₁ - v₀)² / (q h)

Readings that bring the information J a second are averaged over the time τ = (q J)^(-1/4).
"""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.numerics.banded import Rows

SPACING = 1.5  # of knots, over τ: the cubics then miss a twentieth of the position's variance
_NEAREST = 0.25  # of the spacing: knots that are nearer would only spoil the conditioning
# Each q is fitted from the nearest degrees of freedom, and this many of its tag's mean.
_NEARBY, _OF_THE_MEAN = 24.0, 4.0
_OF_THE_LAST = 0.5  # degrees, which hold a q that the readings do not show


class Knots(NamedTuple):
    """In the order of tag and time. Each tag has two or more."""

    tag: Array
    time: Array

    @classmethod
    def spaced(cls, group: Array, events: Array, time: Array, spacing: Array) -> "Knots":
        """The same for all tags (t,) of a group. They are some of its events (e,), which are in the
        order of group and time, and each of which asks for a spacing."""
        events, time = _chosen(events, time, spacing)
        starts = events.searchsorted(np.arange(group.max() + 2))
        counts = np.diff(starts)[group]
        tag = np.repeat(np.arange(len(group)), counts)
        return cls(tag, time[np.arange(len(tag)) + (starts[group] - counts.cumsum() + counts)[tag]])

    @property
    def intervals(self) -> Array:
        """The knots at which one begins."""
        return np.flatnonzero(self.tag[:-1] == self.tag[1:])

    def span(self, tag: int) -> slice:
        return slice(*self.tag.searchsorted([tag, tag + 1]).tolist())

    def at(self, tag: Array, time: Array) -> "Cubics":
        starts = self.tag.searchsorted(np.arange(self.tag[-1] + 2))
        return Cubics(*_cubics(starts, self.time, tag, time))

    def rows(self, path: Array, columns: Array, q: Array) -> Rows:
        """Two for each interval and axis, of a path (k, 2, d) with these columns and q (k, d)."""
        first, dim = self.intervals, path.shape[2]
        h = (self.time[first + 1] - self.time[first])[:, None]
        slopes = np.stack(
            [
                ([-1, 0, 1, 0] - h * [0, 0.5, 0, 0.5]) * np.sqrt(12 / h**3),
                [0, -1, 0, 1] / np.sqrt(h),
            ],
            axis=1,
        )
        four = 2 * first[:, None] + np.arange(4)
        used = columns.reshape(-1, dim)[four].mT[:, None].repeat(2, axis=1)
        misses = -slopes @ path.reshape(-1, dim)[four]
        weight = (1 / q[first])[:, None].repeat(2, axis=1)
        slopes = slopes[:, :, None].repeat(dim, axis=2)
        return Rows(used.reshape(-1, 4), slopes.reshape(-1, 4), misses.ravel(), weight.ravel())

    def fitted(self, rows: Rows, spare: Array, q: Array) -> Array:
        """The next q (k, d), by restricted maximum likelihood. The level axes share theirs."""
        first, dim, q = self.intervals, q.shape[1], q.copy()
        tag, count = self.tag[first], self.tag[-1] + 1
        starts = tag.searchsorted(np.arange(count + 1))
        squares, spare = (a.reshape(-1, 2, dim).sum(axis=1) for a in (rows.misses**2, spare))
        for axes in (slice(0, 2), slice(2, 3))[: dim - 1]:
            sums = [np.append(0, a[:, axes].sum(axis=1).cumsum()) for a in (squares, spare)]
            last = np.bincount(tag, q[first, axes.start]) / np.diff(starts)
            total, freedom = (np.diff(each[starts]) for each in sums)
            mean = (total + _OF_THE_LAST * last) / (freedom + _OF_THE_LAST)
            middle = (sums[1][:-1] + sums[1][1:]) / 2
            low = np.maximum(sums[1].searchsorted(middle - _NEARBY / 2) - 1, starts[tag])
            high = np.minimum(sums[1].searchsorted(middle + _NEARBY / 2), starts[tag + 1])
            near, freedom = (each[high] - each[low] for each in sums)
            q[first, axes] = ((near + _OF_THE_MEAN * mean[tag]) / (freedom + _OF_THE_MEAN))[:, None]
        return q


class Cubics(NamedTuple):
    """Where some times lie among the knots. Beyond its last, a tag goes straight on."""

    first: Array  # (e,): the knot that begins each one's interval
    position: Array  # (e, 4): the weights of p₀, v₀, p₁ and v₁
    velocity: Array
    variance: Array  # about the cubic, for a q of one

    @property
    def four(self) -> Array:
        """(e, 4): where those are in a path (2 k, d)."""
        return np.asarray(2 * self.first[:, None] + np.arange(4), np.int32)

    def coasting(self, share: Array) -> "Cubics":
        """With only this share (e,) of what the velocities at the knots add."""
        kept = np.where([False, True, False, True], share[:, None], 1)
        return self._replace(position=self.position * kept, velocity=self.velocity * kept)

    def positions(self, path: Array) -> Array:
        return _mixed(self.first, self.position, path.reshape(-1, path.shape[2]))

    def velocities(self, path: Array) -> Array:
        return _mixed(self.first, self.velocity, path.reshape(-1, path.shape[2]))


@kernel
def _mixed(first: Array, weights: Array, values: Array) -> Array:
    mixed = np.zeros((len(first), values.shape[1]))
    for row in range(len(first)):
        for axis in range(values.shape[1]):
            for k in range(4):
                mixed[row, axis] += weights[row, k] * values[2 * first[row] + k, axis]
    return mixed


@kernel
def _cubics(starts: Array, knots: Array, tag: Array, time: Array) -> tuple[Array, ...]:
    first, variance = np.empty(len(tag), np.int64), np.empty(len(tag))
    position, velocity = np.empty((len(tag), 4)), np.empty((len(tag), 4))
    for row in range(len(tag)):
        low, high = starts[tag[row]], starts[tag[row] + 1] - 1
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if knots[middle] <= time[row] else (low, middle)
        h = knots[high] - knots[low]
        u = min(max((time[row] - knots[low]) / h, 0.0), 1.0)
        w, beyond = 1 - u, time[row] - knots[low] - u * h
        velocity[row, 0], velocity[row, 1] = -6 * u * w / h, w * (1 - 3 * u)
        velocity[row, 2], velocity[row, 3] = 6 * u * w / h, u * (1 - 3 * w)
        position[row, 0], position[row, 1] = (1 + 2 * u) * w * w, h * u * w * w + beyond * w
        position[row, 2], position[row, 3] = (1 + 2 * w) * u * u, beyond * u - h * u * u * w
        first[row], variance[row] = low, ((h * u * w) ** 3 + abs(beyond) ** 3) / 3
    return first, position, velocity, variance


@kernel
def _chosen(group: Array, time: Array, spacing: Array) -> tuple[Array, Array]:
    """An event is a knot if the next would be too far from the last knot. So a gap has one at
    either end."""
    groups, times = np.empty(2 * len(time), np.int64), np.empty(2 * len(time))
    count, begun, room = 0, 0, 0.0
    for e in range(len(time)):
        opens = e == 0 or group[e] != group[e - 1]
        closes = e == len(time) - 1 or group[e] != group[e + 1]
        if opens:
            begun = count
        room = min(room, spacing[e])
        since = np.inf if opens else time[e] - times[count - 1]
        if closes and since < _NEAREST * room and count > begun + 1:
            times[count - 1] = time[e]
        elif since > 0 and (
            closes or (since + time[e + 1] - time[e] > room and since >= _NEAREST * room) or opens
        ):
            groups[count], times[count], room = group[e], time[e], spacing[e]
            count += 1
        if closes and count == begun + 1:
            groups[count], times[count] = group[e], time[e] + spacing[e]
            count += 1
    return groups[:count], times[:count]
