"""What every surface is. Points are (k, 3) arrays in the surface's own frame."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array

UNREACHABLE = 1e6  # typical links: stands for the length between separate pieces


class Geodesics(NamedTuple):
    """Shortest paths along a surface, and their lengths' gradients at either end."""

    length: Array
    at_start: Array
    at_end: Array


class Surface(ABC):
    level = False  # whether it is a height over the plane z = 0

    @abstractmethod
    def foot(self, points: Array) -> tuple[Array, Array]:
        """The surface's point under each one, and the gradient there of the height above it."""

    @abstractmethod
    def geodesics(self, starts: Array, ends: Array) -> Geodesics:
        """Between the feet of pairs of points."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Points spread evenly by area."""

    @abstractmethod
    def triangles(self) -> tuple[Array, Array]:
        """Vertices and faces to draw it with."""

    def triangles_around(self, points: Array) -> tuple[Array, Array]:
        """The same, for the part that a figure of these points should show."""
        return self.triangles()

    def rough_distances(self, sources: Array, targets: Array) -> Array:
        """Geodesic lengths (sources, targets), good enough for a start."""
        starts, ends = np.repeat(sources, len(targets), 0), np.tile(targets, (len(sources), 1))
        return self.geodesics(starts, ends).length.reshape(len(sources), -1)

    def pieces(self, points: Array) -> Array:
        """The number of the connected piece that each point is on."""
        return np.zeros(len(points), int)

    def for_geodesics(self) -> "Surface":
        """The surface to use when ranges run along it."""
        return self


def normalised(vectors: Array) -> Array:
    unit: Array = vectors / (np.sqrt(np.vecdot(vectors, vectors))[..., None] + 1e-300)
    return unit


def grid_faces(rows: int, columns: int) -> Array:
    """Two triangles for each cell of a grid of vertices, split from (i, j) to (i + 1, j + 1)."""
    corner = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1, 1)
    faces: Array = corner + np.array([[0, 1, columns + 1], [0, columns + 1, columns]])
    return faces.reshape(-1, 3)
