"""Angles that a tilted device reads in its own frame: x forward, y left and z up.

The frame is turned by the heading about z, then by the pitch (nose up), then by the roll (right
side down). With its three axes as the rows of A, a vector v reads as model(A v).
"""

from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import Model, points_of


def own_axes(heading: Any, pitch: Any, roll: Any) -> Array:
    """A (3, 3, ...): forward, left and up, each in the common frame."""
    heading, pitch, roll = np.broadcast_arrays(heading, pitch, roll)
    east, north, flat, rise = np.cos(heading), np.sin(heading), np.cos(pitch), np.sin(pitch)
    forward = np.stack([east * flat, north * flat, rise])
    left = np.stack([-north, east, np.zeros_like(east)])
    up = np.stack([-east * rise, -north * rise, flat])
    cos, sin = np.cos(roll), np.sin(roll)
    return np.stack([forward, cos * left + sin * up, cos * up - sin * left])


def linearise_tilted(
    model: Model, points: Array, axes: Array, near: Any
) -> tuple[tuple[Array, ...], list[Array]]:
    """As `Model.linearise` for points (2, d, ...), with one more slope: that for the heading.

    With the gradient g for the vector v, that slope is g · (v x z).
    """
    vector = points[1] - points[0]
    axes = axes[:, : len(vector)]
    found = model.evaluate(*np.einsum("ab...,b...->a...", axes, vector), near)
    gradient = np.einsum("ab...,a...->b...", axes, np.stack(found[2:]))
    return found[:2], [*-gradient, *gradient, gradient[0] * vector[1] - gradient[1] * vector[0]]


def predict_tilted(
    model: Model, links: Array, positions: Array, heading: Array, tilt: Array
) -> Array:
    """Noise-free angles (trials, m) along links (m, 2) at positions (trials, n, d).

    `heading` (trials, m) and `tilt` (trials, m, 2) are those of each link's first node.
    """
    axes = own_axes(heading, tilt[..., 0], tilt[..., 1])
    cos, sin = linearise_tilted(model, points_of(links, positions), axes, 0.0)[0]
    return np.asarray(np.arctan2(sin, cos))


def direction(azimuth: Array, elevation: Array) -> Array:
    """Unit vectors (3, ...)."""
    flat = np.cos(elevation)
    return np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)])


def angles_of(vector: Array) -> tuple[Array, Array]:
    """The azimuth and the elevation of vectors (3, ...)."""
    return np.arctan2(vector[1], vector[0]), np.arctan2(vector[2], np.hypot(*vector[:2]))


def level(azimuth: Array, elevation: Array, tilt: Array) -> tuple[Array, Array]:
    """The two angles as a level device with the same heading would read them. `tilt` is (..., 2).

    A missing elevation is taken to be zero, and stays missing.
    """
    axes = own_axes(0.0, tilt[..., 0], tilt[..., 1])
    seen = direction(azimuth, np.nan_to_num(elevation))
    turn, climb = angles_of(np.einsum("ab...,a...->b...", axes, seen))
    return turn, np.where(np.isnan(elevation), np.nan, climb)
