"""A floor plan: upright walls of full height."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from locmds.arrays import Array, formula, kernel
from locmds.errors import InputError
from locmds.limits import LARGEST_NUMBER, check_limit

_ON_THE_WALL = 1e-9  # of the plan's extent: a node that is mounted there is on neither side
_STRIPS = 128  # along each axis, by which most segments are ruled out for a link


@dataclass(frozen=True)
class Walls:
    """A wall is a line of one or more straight segments."""

    segments: Array  # (s, 4): x and y of one end, then of the other
    wall: Array  # (s,): the number of the line that each belongs to

    @classmethod
    def of(cls, given: Any) -> "Walls":
        """From lines [(x, y), ...], or from shapely geometry; a polygon gives its rings."""
        if isinstance(given, Walls):
            return given
        lines = [line for item in _items(given) for line in _lines(item)]
        for number, line in enumerate(lines):
            if line.ndim != 2 or len(line) < 2 or line.shape[1] not in (2, 3):
                raise InputError(f"wall {number} must be two or more points (x, y)")
            if not (np.abs(line) < LARGEST_NUMBER).all():
                raise InputError(f"wall {number} has a coordinate that is not a finite number")
        if not lines:
            raise InputError("the floor plan has no lines")
        counts = [len(line) - 1 for line in lines]
        check_limit("wall segments", sum(counts), "the floor plan")
        segments = np.vstack([np.hstack([line[:-1, :2], line[1:, :2]]) for line in lines])
        return cls(segments, np.repeat(np.arange(len(lines)), counts))

    @property
    def count(self) -> int:
        return int(self.wall[-1]) + 1

    @property
    def lines(self) -> list[Array]:
        """Each wall's points (k, 2)."""
        pieces = np.split(self.segments, np.flatnonzero(np.diff(self.wall)) + 1)
        return [np.vstack([piece[:, :2], piece[-1, 2:]]) for piece in pieces]

    def moved(self, shift: Array) -> "Walls":
        return replace(self, segments=self.segments + np.tile(shift[:2], 2))

    def crossings(self, links: Array, positions: Array) -> tuple[Array, Array, Array]:
        """The trial, the link and the wall of each crossing, in that order, at positions (trials,
        n, d). A link may cross one wall twice."""
        margin = _ON_THE_WALL * float(np.ptp(self.segments.reshape(-1, 2), axis=0).max())
        given = np.ascontiguousarray(links), np.ascontiguousarray(positions)
        trial, link, segment = _crossings(self.segments, *self._index, *given, margin).T
        return trial, link, self.wall[segment]

    @cached_property
    def _index(self) -> tuple[Array, float, Array, Array]:
        """The plan's corner and its strips a metre; and by axis and strip, as bits, the segments
        that start no later than it and those that end no earlier."""
        ends = self.segments.reshape(-1, 2, 2)
        corner, density = ends.min(axis=(0, 1)), _STRIPS / (np.ptp(ends, axis=(0, 1)).max() + 1e-9)
        strips = np.sort((ends - corner) * density, axis=1).astype(int).clip(max=_STRIPS - 1)
        first, last = strips.transpose(1, 2, 0)[:, :, None] - np.arange(_STRIPS)[:, None]
        whole_words = (0, 0), (0, 0), (0, -len(ends) % 64)
        started, unfinished = (
            np.packbits(np.pad(bits, whole_words), axis=2, bitorder="little").copy().view(np.uint64)
            for bits in (first <= 0, last >= 0)
        )
        return corner, density, started, unfinished


def _items(given: Any) -> list[Any]:
    if isinstance(given, str) or not (hasattr(given, "geom_type") or np.iterable(given)):
        raise InputError(
            "walls must be lines of points, or shapely geometry; read_walls reads a file"
        )
    return [given] if hasattr(given, "geom_type") else list(given)


def _lines(item: Any) -> list[Array]:
    if hasattr(item, "geoms"):
        return [line for part in item.geoms for line in _lines(part)]
    if hasattr(item, "exterior"):
        return [line for ring in (item.exterior, *item.interiors) for line in _lines(ring)]
    if hasattr(item, "coords"):
        return [np.array(item.coords)] if item.length else []
    try:
        return [np.array(item, float)]
    except (TypeError, ValueError):
        raise InputError("a wall is a list of points, such as [(0, 6), (30, 6)]") from None


@kernel
def _crossings(
    segments: Array,
    corner: Array,
    density: float,
    started: Array,
    unfinished: Array,
    links: Array,
    positions: Array,
    margin: float,
) -> Array:
    found, count = np.empty((2 * len(links) + len(segments), 3), np.int64), 0
    for trial in range(len(positions)):
        for row in range(len(links)):
            px, py = positions[trial, links[row, 0], 0], positions[trial, links[row, 0], 1]
            qx, qy = positions[trial, links[row, 1], 0], positions[trial, links[row, 1], 1]
            west, east = _strips((px - corner[0]) * density, (qx - corner[0]) * density)
            south, north = _strips((py - corner[1]) * density, (qy - corner[1]) * density)
            if count + len(segments) > len(found):
                found = np.concatenate((found, found))
            for word in range(started.shape[2]):
                near = started[0, east, word] & unfinished[0, west, word]
                near &= started[1, north, word] & unfinished[1, south, word]
                while near:
                    k = 64 * word + np.int64(trailing_zeros(near))
                    near &= near - np.uint64(1)
                    ax, ay, bx, by = segments[k, 0], segments[k, 1], segments[k, 2], segments[k, 3]
                    # A corner counts as left of the link, so its two segments give one crossing.
                    left_a = (qx - px) * (ay - py) >= (qy - py) * (ax - px)
                    left_b = (qx - px) * (by - py) >= (qy - py) * (bx - px)
                    side_p = (bx - ax) * (py - ay) - (by - ay) * (px - ax)
                    side_q = (bx - ax) * (qy - ay) - (by - ay) * (qx - ax)
                    clear = min(abs(side_p), abs(side_q)) > margin * (abs(bx - ax) + abs(by - ay))
                    found[count, 0], found[count, 1], found[count, 2] = trial, row, k
                    count += (left_a != left_b) & clear & (side_p * side_q < 0)
    return found[:count]


@formula
def _strips(a: float, b: float) -> tuple[int, int]:
    """The first and the last that a link reaches; if it is not finite, any."""
    low, high = min(a, b), max(a, b)
    return (
        int(min(low, _STRIPS - 1)) if low > 0 else 0,
        int(min(high, _STRIPS - 1)) if high > 0 else 0,
    )
