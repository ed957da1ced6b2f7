"""Odometry as a term of the model.

Dead reckoning gives a heading Θ(t) and a place Z(t), as a complex number. The true heading is
Θ + φ, with φ unknown at each knot. Between two knots, with a scale s, a drift b and a gain g:

    p₁ - p₀ = (1 + s) exp(i (φ₀ + φ₁) / 2) (Z₁ - Z₀),      φ₁ - φ₀ = b (t₁ - t₀) + g (Θ₁ - Θ₀)

Odometry seldom shares the radio's clock, so Z and Θ are taken at t plus a lag, which is fitted too.
"""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.numerics.banded import Rows

SCALE_WIDTH = 0.02  # by how much wheels usually misread a distance
# The priors of s, b (radians a second), g and the lag (seconds).
WIDTHS = np.array([SCALE_WIDTH, 0.1, 0.2, 0.2])
_AT_REST = 0.25  # of its mean rate: how fast an error grows while the node stands
_FIRST_SLIP, _FIRST_WANDER = 0.03, 0.05  # of a typical link, and radians, over such a distance
_FINEST = 1e-8  # of those variances: exact odometry would else make the equations singular
_FREEDOM = 4.0  # of Student's t, since wheels slip
_ALIGNED_OVER = 0.3  # of a typical link: the stretch that shows a first heading, on either side


class Wheels(NamedTuple):
    """One tag's dead reckoning, at the times of its rows."""

    time: Array
    place: Array
    heading: Array
    travelled: Array  # the sums of the distances and of the turns, whatever their signs
    turned: Array

    @classmethod
    def of(cls, time: Array, forward: Array, turn: Array) -> "Wheels":
        """Each row is taken as an arc."""
        forward, turn = (np.append(0, column[1:]) for column in (forward, turn))
        heading = np.cumsum(turn)
        chords = forward * np.sinc(turn / (2 * np.pi)) * np.exp(1j * (heading - turn / 2))
        return cls(time, chords.cumsum(), heading, abs(forward).cumsum(), abs(turn).cumsum())

    def at(self, times: Array) -> "Wheels":
        return Wheels(times, *(np.interp(times, self.time, column) for column in self[1:]))

    def until(self, end: float) -> "Wheels":
        count = max(int(self.time.searchsorted(end)) + 1, 2)
        return Wheels(*(column[:count] for column in self))

    def corrected(self, first_error: float, own: Array) -> Array:
        """The way from its first place to each later one, given s, b and g."""
        errors = (
            first_error
            + own[1] * (self.time - self.time[0])
            + own[2] * (self.heading - self.heading[0])
        )
        turns = np.exp(0.5j * (errors[:-1] + errors[1:]))
        return np.asarray((1 + own[0]) * np.cumsum(np.diff(self.place) * turns))

    def heading_errors(self, times: Array, places: Array, size: float) -> Array:
        """The φ (k,) that turns each stretch of the dead reckoning onto a path (k, d)."""
        own = self.at(times)
        votes = np.append(0, np.cumsum(np.diff(_complex(places)) * np.diff(own.place).conj()))
        first, last = (
            own.travelled.searchsorted(own.travelled + side * _ALIGNED_OVER * size)
            for side in (-1, 1)
        )
        ends = np.minimum(np.maximum(last, np.arange(len(times)) + 1), len(times) - 1)
        return np.asarray(np.unwrap(np.angle(votes[ends] - votes[np.maximum(first - 1, 0)])))


class Slip(NamedTuple):
    """The noise of one tag's odometry."""

    variances: Array  # of a step along the way, across it and of a turn, for a metre of exposure
    checked: float = 0.0  # the share of each turn that the rest of the model can check

    @classmethod
    def first(cls, size: float) -> "Slip":
        return cls(
            np.array([_FIRST_SLIP**2 * size, _FIRST_SLIP**2 * size, _FIRST_WANDER**2 / size])
        )


class Steps:
    """The odometry of one tag between its knots."""

    def __init__(self, wheels: Wheels, times: Array, size: float) -> None:
        own, duration = wheels.at(times), wheels.time[-1] - wheels.time[0]
        self.first = np.flatnonzero((times[:-1] >= wheels.time[0]) & (times[1:] <= wheels.time[-1]))
        self.wheels, self.times = wheels, times
        self.seconds, _, _, travelled, turned = (np.diff(column)[self.first] for column in own)
        self.least = _FINEST * Slip.first(size).variances
        total = max(wheels.travelled[-1], size)
        way = travelled + _AT_REST * total * self.seconds / duration
        bends = total * turned / max(wheels.turned[-1], 1)
        self.exposures = np.stack([way, way, way + bends])  # metres, to which variances add up

    def rows(self, path: Array, errors: Array, columns: Array, own: Array, border: int) -> Rows:
        """Along, across and turning, weighted by 1 / exposure, for a path (k, 2) with heading
        errors (k,) and their columns (k, 3). `own` is s, b, g and the lag, from column `border`."""
        a, b, (scale, drift, gain, lag) = self.first, self.first + 1, own
        turn, course, chord, turn_rate, chord_rate = self._reckoned(lag)
        back = course * np.exp(-0.5j * (errors[a] + errors[b]))
        miss = (1 + scale) * chord - np.diff(_complex(path))[a] * back
        turn_miss = drift * self.seconds + gain * turn - (errors[b] - errors[a])
        # Slopes for x, y and φ at either knot, and then for the tag's own four.
        swing, o = -0.5j * (1 + scale) * chord, np.zeros(len(a))
        plane = [-back, -1j * back, swing, back, 1j * back, swing, -chord, o, o, -chord_rate]
        turning = [o, o, o - 1, o, o, o + 1, o, -self.seconds, -turn, -gain * turn_rate]
        shared = np.tile(border + np.arange(len(own)), (len(a), 1))
        return Rows(
            np.tile(np.hstack([columns[a], columns[b], shared]), (3, 1)).astype(np.int32),
            np.hstack([np.real(plane), np.imag(plane), turning]).T.copy(),
            np.concatenate([miss.real, miss.imag, turn_miss]),
            1 / self.exposures.ravel(),
        )

    def _reckoned(self, lag: float) -> tuple[Array, ...]:
        """Of each interval: its turn, what turns its mean heading onto +x, its chord so turned,
        and the rates at which the turn and the chord change with the lag."""
        reach = np.median(np.diff(self.times)) / 4
        early, now, late = (self.wheels.at(self.times + lag + way * reach) for way in (-1, 0, 1))
        rates = ((late[k] - early[k]) / (2 * reach) for k in (1, 2))
        chord, turn, chord_rate, turn_rate = (
            np.diff(each)[self.first] for each in (now.place, now.heading, *rates)
        )
        course = np.exp(-1j * (now.heading[self.first] + turn / 2))
        return turn, course, chord * course, turn_rate, chord_rate * course

    def weighted(self, rows: Rows, slip: Slip) -> Rows:
        weight = rows.weight / np.repeat(slip.variances, len(self.first))
        return rows._replace(weight=weight * (_FREEDOM + 1) / (_FREEDOM + weight * rows.misses**2))

    def costs(self, rows: Rows, slip: Slip) -> Array:
        """Of each interval."""
        squares = rows.misses.reshape(3, -1) ** 2 / (self.exposures * slip.variances[:, None])
        return np.asarray((_FREEDOM + 1) * np.log1p(squares / _FREEDOM).sum(axis=0))

    def fitted(self, rows: Rows, spare: Array, slip: Slip) -> Slip:
        """A step of restricted maximum likelihood."""
        costs, spare = (a.reshape(3, -1).sum(axis=1) for a in (rows.weight * rows.misses**2, spare))
        variances = np.maximum(slip.variances * (costs + 1) / (spare + 1), self.least)
        return Slip(variances, spare[2] / max(len(self.first), 1))

    def priors(self, own: Array, slip: Slip, border: int) -> Rows:
        """Of s, b, g and the lag. A step as read is 1 / (1 + s) of a true one, so its density has
        the factor 1 + s: without it, a shorter and so smoother path would seem likelier."""
        columns = (border + np.array([*range(len(own)), 0], np.int32))[:, None]
        density = len(self.first) * (2 - slip.checked) / (1 + own[0]) ** 2
        return Rows(
            columns,
            np.ones(columns.shape),
            np.append(-own, 1 + own[0]),
            np.append(WIDTHS**-2, density),
        )


def _complex(points: Array) -> Array:
    return np.asarray(points[:, 0] + 1j * points[:, 1])
