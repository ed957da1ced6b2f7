"""What a reading would be without noise, and its gradient.

Each model takes the vector from the measuring node to the other one, as floats or as arrays.
The gradient is with respect to that vector. An angle is returned as its cosine and sine, which
keeps trigonometry out of the solvers' loops.
"""

from typing import Any

import numpy as np

from locmds.arrays import Array, formula, kernel

# The last two are linear rows: along one direction, and with a slope for each of the two nodes.
RANGE, LOG_RANGE, AZIMUTH, ELEVATION, PROJECTION, LINEARISED = range(6)
ANGLES = (AZIMUTH, ELEVATION)
MODEL_OF = {
    "range": RANGE,
    "azimuth": AZIMUTH,
    "local_azimuth": AZIMUTH,
    "elevation": ELEVATION,
    "rss": LOG_RANGE,
    "tdoa": RANGE,
}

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


@kernel
def predict(model: int, links: Array, positions: Array) -> Array:
    """Noise-free readings (trials, links), in metres or radians, from positions (trials, n, d)."""
    values = np.empty((len(positions), len(links)))
    for trial in range(len(positions)):
        for row in range(len(links)):
            i, j = np.uintp(links[row, 0]), np.uintp(links[row, 1])
            dx = positions[trial, j, 0] - positions[trial, i, 0]
            dy = positions[trial, j, 1] - positions[trial, i, 1]
            dz = 0.0
            if positions.shape[2] == 3:
                dz = positions[trial, j, 2] - positions[trial, i, 2]
            if model == RANGE:
                values[trial, row] = distance(dx, dy, dz)[0]
            elif model == LOG_RANGE:
                values[trial, row] = log_distance(dx, dy, dz, 0.0)[0]
            elif model == AZIMUTH:
                cos, sin = azimuth(dx, dy, 0.0)[:2]
                values[trial, row] = np.arctan2(sin, cos)
            else:
                cos, sin = elevation(dx, dy, dz, 0.0)[:2]
                values[trial, row] = np.arctan2(sin, cos)
    return values


def gradient(model: int, vectors: Array, near: float) -> Array:
    """The gradient of a model at vectors (..., d), in the same shape."""
    dim = vectors.shape[-1]
    dx, dy = vectors[..., 0], vectors[..., 1]
    dz = vectors[..., 2] if dim == 3 else np.zeros_like(dx)
    if model == RANGE:
        slopes = distance(dx, dy, dz)[1:]
    elif model == LOG_RANGE:
        slopes = log_distance(dx, dy, dz, near)[1:]
    elif model == AZIMUTH:
        slopes = (*azimuth(dx, dy, near)[2:], np.zeros_like(dx))
    else:
        slopes = elevation(dx, dy, dz, near)[2:]
    return np.stack(slopes[:dim], axis=-1)


def wrap(angles: Array) -> Array:
    """The same angles between -pi and pi."""
    turns: Array = np.rint(angles / (2 * np.pi))
    return angles - 2 * np.pi * turns
