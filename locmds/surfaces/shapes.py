"""Surfaces with formulas: plane, sphere, cylinder and the WGS84 ellipsoid."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.models.geometry import wrap
from locmds.surfaces.base import Geodesics, Surface, grid_faces, normalised

_UP = np.array([0.0, 0.0, 1.0])


class _Shape(Surface):
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value < 1e15:
                raise InputError(
                    f"a {type(self).__name__.lower()}'s {name} must be positive, not {value}"
                )

    def _at(self, u: Array, v: Array) -> Array:
        """The points of the unit square, mapped so that areas stay in proportion."""
        raise NotImplementedError

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self._at(*rng.random((count, 2)).T)

    def triangles(self) -> tuple[Array, Array]:
        u, v = np.meshgrid(np.linspace(0, 1, 49), (1 - np.cos(np.linspace(0, np.pi, 25))) / 2)
        return self._at(u.ravel(), v.ravel()), grid_faces(25, 49)


@dataclass(frozen=True)
class Plane(_Shape):
    """The plane z = 0. Its width and depth bound only where a simulation puts nodes."""

    width: float = 1.0
    depth: float = 1.0

    level = True

    def _at(self, u: Array, v: Array) -> Array:
        return np.column_stack([u * self.width, v * self.depth, 0 * u])

    def foot(self, points: Array) -> tuple[Array, Array]:
        return points * (1 - _UP), np.broadcast_to(_UP, points.shape)

    def geodesics(self, starts: Array, ends: Array) -> Geodesics:
        vectors = (ends - starts) * (1 - _UP)
        return Geodesics(np.linalg.norm(vectors, axis=1), -normalised(vectors), normalised(vectors))


@dataclass(frozen=True)
class Sphere(_Shape):
    """About the origin."""

    radius: float

    def _at(self, u: Array, v: Array) -> Array:
        return self.radius * _upward(2 * np.pi * u, np.arcsin(2 * v - 1))

    def foot(self, points: Array) -> tuple[Array, Array]:
        normals = normalised(points + 1e-100)
        return self.radius * normals, normals

    def geodesics(self, starts: Array, ends: Array) -> Geodesics:
        a, b = normalised(starts), normalised(ends)
        axis = np.cross(a, b)
        angle = np.arctan2(np.linalg.norm(axis, axis=1), np.vecdot(a, b))
        return Geodesics(
            self.radius * angle, normalised(np.cross(a, axis)), normalised(np.cross(axis, b))
        )


@dataclass(frozen=True)
class Cylinder(_Shape):
    """About the z axis. Its length, from z = 0, bounds only where a simulation puts nodes."""

    radius: float
    length: float = 1.0

    def _at(self, u: Array, v: Array) -> Array:
        return np.asarray(
            self.radius * _upward(2 * np.pi * u, 0 * u) + np.outer(self.length * v, _UP)
        )

    def triangles_around(self, points: Array) -> tuple[Array, Array]:
        low, high = min(points[:, 2].min(), 0), max(points[:, 2].max(), self.length)
        vertices, faces = Cylinder(self.radius, high - low).triangles()
        return vertices + low * _UP, faces

    def foot(self, points: Array) -> tuple[Array, Array]:
        normals = normalised((points + 1e-100) * (1 - _UP))
        return self.radius * normals + points * _UP, normals

    def geodesics(self, starts: Array, ends: Array) -> Geodesics:
        turn = np.arctan2(ends[:, 1], ends[:, 0]) - np.arctan2(starts[:, 1], starts[:, 0])
        around, along = self.radius * wrap(turn)[:, None], (ends - starts) * _UP
        first, last = (
            normalised(around * np.cross(_UP, self.foot(p)[1]) + along) for p in (starts, ends)
        )
        return Geodesics(np.hypot(around[:, 0], along[:, 2]), -first, last)


@dataclass(frozen=True)
class Wgs84(_Shape):
    """The Earth's ellipsoid, in Earth-centred, Earth-fixed metres."""

    _RADIUS = 6378137.0
    _SQUASH = (1 - 1 / 298.257223563) ** 2  # (polar radius / equatorial radius)²

    def from_geodetic(self, longitude: Array, latitude: Array, altitude: Any = 0.0) -> Array:
        """Points from radians and metres."""
        up = _upward(longitude, latitude)
        across = self._RADIUS / np.sqrt(1 - (1 - self._SQUASH) * up[:, 2:] ** 2)
        points: Array = up * (across * [1, 1, self._SQUASH] + np.reshape(altitude, (-1, 1)))
        return points

    def to_geodetic(self, points: Array) -> tuple[Array, Array, Array]:
        """Longitude, latitude and altitude."""
        longitude, ground = (
            np.arctan2(points[:, 1], points[:, 0]),
            np.hypot(points[:, 0], points[:, 1]),
        )
        latitude, flattening = np.arctan2(points[:, 2], self._SQUASH * ground), 1 - self._SQUASH
        for _ in range(5):  # each round gains two digits
            sine = np.sin(latitude)
            lift = flattening * self._RADIUS * sine / np.sqrt(1 - flattening * sine**2)
            latitude = np.arctan2(points[:, 2] + lift, ground)
        above = points - self.from_geodetic(longitude, latitude)
        return longitude, latitude, np.vecdot(above, _upward(longitude, latitude))

    def axes(self, longitude: Array, latitude: Array) -> Array:
        """(k, 3, 3): east, north and up as rows."""
        up, east = _upward(longitude, latitude), _upward(longitude + np.pi / 2, 0 * latitude)
        return np.stack([east, np.cross(up, east), up], axis=1)

    def _at(self, u: Array, v: Array) -> Array:
        sine = 2 * v - 1  # of the authalic latitude, which is within 0.13 degrees of the geodetic
        latitude = np.arcsin(sine)
        return self.from_geodetic(
            2 * np.pi * u, latitude + (1 - self._SQUASH) / 3 * np.sin(2 * latitude)
        )

    def foot(self, points: Array) -> tuple[Array, Array]:
        longitude, latitude, _ = self.to_geodetic(points)
        return self.from_geodetic(longitude, latitude), _upward(longitude, latitude)

    def geodesics(self, starts: Array, ends: Array) -> Geodesics:
        from pyproj import Geod

        places = self.to_geodetic(starts)[:2], self.to_geodetic(ends)[:2]
        *bearings, length = Geod(ellps="WGS84").inv(*places[0], *places[1], radians=True)
        gradients = []
        for place, bearing in zip(places, map(np.atleast_1d, bearings), strict=True):
            east, north, _ = self.axes(*place).transpose(1, 0, 2)
            gradients.append(-np.sin(bearing)[:, None] * east - np.cos(bearing)[:, None] * north)
        return Geodesics(np.atleast_1d(length), *gradients)


def named_shape(text: str) -> Surface | None:
    """One of plane, wgs84, sphere:RADIUS and cylinder:RADIUS, or None for any other text."""
    name, _, size = text.lower().partition(":")
    if name in ("plane", "wgs84"):
        return Plane() if name == "plane" else Wgs84()
    if name not in ("sphere", "cylinder"):
        return None
    try:
        radius = float(size)
    except ValueError:
        raise InputError(f"give the {name}'s radius in metres, as in {name}:2.5") from None
    return Sphere(radius) if name == "sphere" else Cylinder(radius)


def _upward(longitude: Array, latitude: Array) -> Array:
    ground = np.cos(latitude)
    return np.column_stack(
        [ground * np.cos(longitude), ground * np.sin(longitude), np.sin(latitude)]
    )
