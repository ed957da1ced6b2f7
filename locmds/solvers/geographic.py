"""Networks whose anchors are in latitude and longitude.

They are solved in east, north and up metres about the anchors. Each round then corrects the
readings by how far that flat frame is from the ellipsoid at the positions found.
"""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.convert import to_batch
from locmds.core.estimate import Estimate
from locmds.core.network import Network
from locmds.models.geometry import wrap
from locmds.models.tilt import angles_of, own_axes
from locmds.surfaces.shapes import Wgs84

Solve = Callable[[Network], Estimate]

_EARTH, _RADIUS = Wgs84(), 6.371e6


class LocalFrame:
    """The plane that touches the ellipsoid amid some (latitude, longitude) points in degrees."""

    def __init__(self, places: Array) -> None:
        longitude, latitude, _ = _EARTH.to_geodetic(
            _in_space(places[:, :2]).mean(axis=0, keepdims=True)
        )
        self._origin, self._axes = (
            _EARTH.from_geodetic(longitude, latitude),
            _EARTH.axes(longitude, latitude)[0],
        )

    def flat(self, places: Array) -> Array:
        return np.asarray((_in_space(places) - self._origin) @ self._axes.T)[:, : places.shape[1]]

    def geodetic(self, points: Array) -> Array:
        """Points without a height are taken to be on the ellipsoid."""
        full = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
        for _ in range(8 if points.shape[1] == 2 else 1):
            longitude, latitude, altitude = _EARTH.to_geodetic(self._origin + full @ self._axes)
            full[:, 2] -= altitude
        return np.column_stack([np.degrees(latitude), np.degrees(longitude), altitude])[
            :, : points.shape[1]
        ]


def _in_space(places: Array) -> Array:
    altitude = places[:, 2] if places.shape[1] == 3 else 0.0
    return _EARTH.from_geodetic(np.radians(places[:, 1]), np.radians(places[:, 0]), altitude)


def on_the_earth(network: Network, solve: Solve, report: Solve | None = None) -> Estimate:
    """`solve` works in metres, and gives a row for each node and epoch. If other rows are wanted,
    `report` gives them in the same way."""
    frame, flat = LocalFrame(network.known[network.is_anchor]), copy.copy(network)
    flat.geographic, flat.known = False, network.known.copy()
    flat.known[network.is_anchor] = frame.flat(network.known[network.is_anchor])
    if bounds := network.bounds:
        import shapely

        inside = bounds.inside and shapely.transform(
            bounds.inside, lambda points: frame.flat(points[:, ::-1])
        )
        flat.bounds = replace(bounds, inside=inside, curvature=1 / _RADIUS)
    conversion = to_batch(flat)
    index = {node: k for k, node in enumerate(network.ids)}
    node_of = conversion.devices
    levelled = ~conversion.batch.is_anchor & ~conversion.batch.unknown[:, -1]
    estimate = solve(flat)
    for _ in range(8):
        before = np.nan_to_num(estimate.positions)
        places = frame.geodetic(before)
        axes = _reading_frames(network, estimate.headings[conversion.ends[:, 0]])
        real, drawn = (
            _readings(conversion.ends, before, p, network.along_the_earth, axes)
            for p in (places, None)
        )
        change = 0.0
        for kind, column in network.readings.items():
            if kind in real:
                error = real[kind] - drawn[kind]
                corrected = column - (error if kind in ("range", "tdoa") else wrap(error))
                change = max(
                    change,
                    np.nanmax(np.abs(corrected - flat.readings[kind]))
                    * (1 if kind in ("range", "tdoa") else conversion.batch.size[0, 0]),
                )
                setattr(flat, kind, corrected)
        if levelled.any():  # a known altitude is a height that falls away with distance
            drop = places[levelled, 2] - network.known[node_of[levelled], 2]
            flat.known[node_of[levelled], 2] = before[levelled, 2] - drop
            change = max(change, np.abs(drop).max())
        if change < 1e-4:
            break
        estimate = solve(flat)
    estimate = report(flat) if report else estimate
    positions = frame.geodetic(estimate.positions)
    given = network.known[[index[node] for node in estimate.ids]]
    return replace(
        estimate,
        positions=np.where(np.isnan(given) | np.isnan(positions), positions, given),
        other=frame.geodetic(estimate.other),
        geographic=True,
    )


def _reading_frames(network: Network, headings: Array) -> Array:
    """The axes (3, 3, m) in which each link's local azimuth and elevation are read."""
    local = ~np.isnan(network.readings.get("local_azimuth", np.full(len(headings), np.nan)))
    return own_axes(np.nan_to_num(headings), *network.tilts[network.links[:, 0]].T * local)


def _readings(
    ends: Array, points: Array, places: Array | None, along: bool, frames: Array
) -> dict[str, Array]:
    """What each link would read: on the Earth at `places`, or else in the flat frame."""
    here, there, ref = ends.T[:3]
    points = (
        np.pad(points, ((0, 0), (0, 3 - points.shape[1]))) if places is None else _in_space(places)
    )
    vectors, backsights = points[there] - points[here], points[ref] - points[here]
    lengths = [np.linalg.norm(points[far] - points[here], axis=1) for far in (there, ref)]
    if places is not None:
        axes = _EARTH.axes(np.radians(places[here, 1]), np.radians(places[here, 0]))
        vectors, backsights = (np.vecdot(axes, v[:, None]) for v in (vectors, backsights))
        if along and (
            places.shape[1] == 3 or max(map(np.max, lengths)) > 2000
        ):  # below that, an arc is its chord
            lengths = [_EARTH.geodesics(points[here], points[far]).length for far in (there, ref)]
    local_azimuth, elevation = angles_of(np.einsum("abm,mb->am", frames, vectors))
    return {
        "range": lengths[0],
        "tdoa": lengths[0] - lengths[1],
        "azimuth": angles_of(vectors.T)[0],
        "adoa": angles_of(vectors.T)[0] - angles_of(backsights.T)[0],
        "local_azimuth": local_azimuth,
        "elevation": elevation,
    }
