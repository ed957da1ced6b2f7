"""What a reading would be without noise, and its gradient.

Each model takes the vector from the measuring node to the other one, as floats or as arrays.
The gradient is with respect to that vector. An angle is returned as its cosine and sine, which
keeps trigonometry out of the solvers' loops.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array, formula, kernel

NEAR = 1e-5  # of a typical link: the distance within which a gradient of 1 / distance levels off
# Nodes that coincide are taken to be this far apart along x, so that they have a direction. Its
# square must not vanish in float32.
_APART = 1e-18


@formula
def distance(dx: Any, dy: Any, dz: Any) -> tuple[Any, Any, Any, Any]:
    """The length of the vector, then its gradient."""
    dx = dx + _APART
    length = np.sqrt(dx * dx + dy * dy + dz * dz)
    inverse = 1.0 / length
    return length, dx * inverse, dy * inverse, dz * inverse


@formula
def log_distance(dx: Any, dy: Any, dz: Any, near: float) -> tuple[Any, Any, Any, Any]:
    """The logarithm of the length, which signal strength measures, then its gradient."""
    length, x, y, z = distance(dx, dy, dz)
    slope = length / (length * length + near * near)
    return np.log(length), x * slope, y * slope, z * slope


@formula
def azimuth(dx: Any, dy: Any, near: float) -> tuple[Any, Any, Any, Any]:
    """Cosine and sine of the angle from +x, then its gradient, which levels off within `near`."""
    ground, cos, sin, _ = distance(dx, dy, 0.0)
    slope = ground / (ground * ground + near * near)
    return cos, sin, -sin * slope, cos * slope


@formula
def elevation(dx: Any, dy: Any, dz: Any, near: float) -> tuple[Any, Any, Any, Any, Any]:
    """Cosine and sine of the angle above the horizontal, then its gradient."""
    ground, east, north, _ = distance(dx, dy, 0.0)
    cos, sin, outward, upward = azimuth(ground, dz, near)
    return cos, sin, outward * east, outward * north, upward


class Model(NamedTuple):
    """`evaluate` takes dx, dy and dz from a reading's first node to each of its others, and `near`.
    It returns the value (of an angle, the cosine and sine), then the gradient for each vector."""

    evaluate: Callable[..., tuple[Any, ...]]
    angular: bool = False
    metric: bool = False  # whether the value is a length; if not, its slope is about 1 / distance

    def linearise(self, points: Array, near: Any) -> tuple[tuple[Array, ...], list[Array]]:
        """The value, and its slope for each coordinate of points (nodes, d, ...)."""
        dim = points.shape[1]
        vectors = [(*vector, 0.0)[:3] for vector in points[1:] - points[0]]
        found = self.evaluate(*(part for vector in vectors for part in vector), near)
        value, gradients = found[: 1 + self.angular], found[1 + self.angular :]
        slopes = [gradients[3 * k + axis] for k in range(len(vectors)) for axis in range(dim)]
        return value, [
            -sum(slopes[axis + dim :: dim], slopes[axis]) for axis in range(dim)
        ] + slopes

    def predict(self, nodes: Array, positions: Array) -> Array:
        """Noise-free readings (trials, m) among nodes (m, k) at positions (trials, n, d)."""
        if self == RANGE:
            return lengths(nodes, np.ascontiguousarray(positions))
        if self == LOG_RANGE:
            return np.asarray(np.log(RANGE.predict(nodes, positions) + _APART))
        if self == AZIMUTH:
            x, y = (
                axis.take(nodes[:, 1], axis=1) - axis.take(nodes[:, 0], axis=1)
                for axis in positions.T[:2].mT
            )
            return np.asarray(np.arctan2(y, x + _APART))
        value = self.linearise(points_of(nodes, positions), 0.0)[0]
        return np.arctan2(value[1], value[0]) if self.angular else value[0]

    def gradient(self, vectors: Array, near: Any) -> Array:
        """Of a reading between two nodes, at vectors (..., d), in the same shape."""
        ends = np.moveaxis(np.stack([0 * vectors, vectors]), -1, 1)
        return np.stack(self.linearise(ends, near)[1][vectors.shape[-1] :], axis=-1)


def _range(dx: Array, dy: Array, dz: Any, near: Any) -> tuple[Array, ...]:
    return distance(dx, dy, dz)


def _level_azimuth(dx: Array, dy: Array, dz: Any, near: Any) -> tuple[Array, ...]:
    return *azimuth(dx, dy, near), np.zeros_like(dx)


def _angle_at_a_node(
    ax: Array, ay: Array, az: Any, bx: Array, by: Array, bz: Any, near: Any
) -> tuple[Array, ...]:
    """Seen from above, the counter-clockwise angle from the vector a to the vector b."""
    (cos_a, sin_a, *slope_a), (cos_b, sin_b, *slope_b) = (
        azimuth(ax, ay, near),
        azimuth(bx, by, near),
    )
    cos, sin, level = cos_b * cos_a + sin_b * sin_a, sin_b * cos_a - cos_b * sin_a, 0 * ax
    return cos, sin, -slope_a[0], -slope_a[1], level, *slope_b, level


def _angle_between_edges(*parts: Any) -> tuple[Array, ...]:
    """Likewise from the vector b - a to the vector c, for the parts of a, b and c."""
    reference = (b - a for a, b in zip(parts[:3], parts[3:6], strict=True))
    cos, sin, *slopes = _angle_at_a_node(*reference, *parts[6:])
    return cos, sin, *(-slope for slope in slopes[:3]), *slopes


RANGE = Model(_range, metric=True)
LOG_RANGE = Model(log_distance)
AZIMUTH = Model(_level_azimuth, angular=True)
ELEVATION = Model(elevation, angular=True)
# In both, the angle runs from the edge nodes[-3] -> nodes[-2] to the edge nodes[0] -> nodes[-1].
ANGLE_AT_A_NODE = Model(_angle_at_a_node, angular=True)
ANGLE_BETWEEN_EDGES = Model(_angle_between_edges, angular=True)


def points_of(nodes: Array, positions: Array) -> Array:
    """The coordinates (k, d, trials, m) of each reading's nodes (m, k)."""
    by_axis = np.ascontiguousarray(positions.transpose(2, 0, 1))
    return by_axis.take(nodes.T, axis=2).transpose(2, 0, 1, 3)


@kernel
def lengths(links: Array, positions: Array) -> Array:
    """Each link's length (trials, m) at positions (trials, n, d)."""
    values = np.empty((len(positions), len(links)))
    for trial in range(len(positions)):
        for row in range(len(links)):
            i, j = np.uintp(links[row, 0]), np.uintp(links[row, 1])
            dx = positions[trial, j, 0] - positions[trial, i, 0]
            dy = positions[trial, j, 1] - positions[trial, i, 1]
            dz = 0.0
            if positions.shape[2] == 3:
                dz = positions[trial, j, 2] - positions[trial, i, 2]
            values[trial, row] = (dx + _APART) ** 2 + dy * dy + dz * dz
        for row in range(len(links)):  # on their own, the roots fill vector registers
            values[trial, row] = np.sqrt(values[trial, row])
    return values


def cos_and_sin(angles: Array) -> tuple[Array, Array]:
    """From the tangent of half the angle, which numpy finds faster than either."""
    tangent = np.tan(angles / 2)
    twice = 2 / (1 + tangent * tangent)
    return twice - 1, twice * tangent


def wrap(angles: Array) -> Array:
    """The same angles between -pi and pi."""
    turns: Array = np.rint(angles / (2 * np.pi))
    return angles - 2 * np.pi * turns
