"""The positions, residuals and GeoJSON files, and a simulated network's files."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.estimate import Estimate
from locmds.core.network import Network
from locmds.io.floor_plans import write_walls
from locmds.io.tables import write_table
from locmds.io.text import PathLike, replacing
from locmds.io.times import Times
from locmds.models.kinds import KINDS, REFERENCES


def _by_axis(values: Array, prefix: str = "", axes: Any = "xyz") -> dict[str, Array]:
    return {prefix + axis: column for axis, column in zip(axes, values.T, strict=False)}


_ANGLES = [name for name, kind in KINDS.items() if kind.unit == "angle"]


def _time_column(seconds: Array, like: Times | None) -> dict[str, Any]:
    return {"time": (like or Times(np.zeros(1), ["0"])).written(seconds)}


def positions_table(
    estimate: Estimate, compass: bool = False, times: Times | None = None
) -> dict[str, Any]:
    """The positions file's columns. A track's times are written like `times`."""
    table: dict[str, Any] = {} if estimate.epochs is None else {"epoch": estimate.epochs}
    if estimate.times is not None:
        table = _time_column(estimate.times, times)
    axes = ("lat", "lon", "alt") if estimate.geographic else "xyz"
    table |= {
        "id": estimate.ids,
        **_by_axis(estimate.positions, "", axes),
        "status": estimate.status,
    }
    table |= _by_axis(estimate.sd, "sd_") | _by_axis(estimate.other, "other_", axes)
    if estimate.estimated_headings:
        degrees = np.degrees(estimate.headings)
        table["heading"] = (90 - degrees) % 360 if compass else degrees
        table["sd_heading"] = np.degrees(estimate.heading_sd)
    if estimate.velocities is not None:
        table |= _by_axis(estimate.velocities, "v")
    return table


def write_network(
    folder: Path, network: Network, truth: Array, true_headings: Array, times: Array | None = None
) -> None:
    """Write nodes.csv, measurements.csv and truth.csv, and walls.wkt if it has walls.

    With `times`, the truth has a row for each source in turn at each time.
    """
    nodes = {"id": network.ids, **_by_axis(network.known)}
    sources = np.flatnonzero(~network.is_anchor)
    solution = {"id": [network.ids[k] for k in sources], **_by_axis(truth[sources])}
    if times is not None:
        moving = ~np.isnan(times)
        ids = np.resize(np.array(solution["id"], object), moving.sum())
        solution = _time_column(times[moving], None) | {"id": ids, **_by_axis(truth[moving])}
    if not np.isnan(network.headings).all():
        nodes["heading"] = np.degrees(network.headings)
    if network.tilts.any():
        nodes |= _by_axis(np.degrees(network.tilts), axes=("pitch", "roll"))
    if network.anchor_sigma.any():
        nodes["sigma"] = np.where(network.is_anchor, network.anchor_sigma, np.nan)
    if "local_azimuth" in network.readings and times is None:
        solution["heading"] = np.degrees(true_headings[sources])
    names = np.array(network.ids, dtype=object)[network.links]
    table: dict[str, Any] = {"from": names[:, 0], "to": names[:, 1]}
    if network.time is not None:
        table = _time_column(network.time, None) | table
    sigmas = {
        KINDS[kind].sigma_name: getattr(network, KINDS[kind].sigma_name)
        for kind in network.readings
    }
    for name in REFERENCES:
        if (nodes_named := getattr(network, name)) is not None:  # a row without one repeats `to`
            refs = np.array(network.ids, dtype=object)[nodes_named]
            table[name] = np.where(nodes_named == network.links[:, 1], "", refs)
    for name, values in (network.readings | sigmas).items():
        if values is not None:
            values = np.broadcast_to(values, len(names))
            table[name] = np.degrees(values) if name in _ANGLES or name == "angle_sigma" else values
    for name, content in (("nodes", nodes), ("measurements", table), ("truth", solution)):
        write_table(folder / f"{name}.csv", content)
    if network.walls:
        write_walls(folder / "walls.wkt", network.walls)


def residuals_table(estimate: Estimate, compass: bool, network: Network) -> dict[str, Any]:
    """The estimate's residuals, with angles in degrees and in the convention that they came in."""
    table = {name: column.copy() for name, column in estimate.residuals.items() if name != "link"}
    for kind in _ANGLES:
        rows, sign = table["kind"] == kind, -1 if compass and kind != "elevation" else 1
        table["reading"][rows] = sign * np.degrees(table["reading"][rows]) + 90 * (
            compass and kind == "azimuth"
        )
        table["residual"][rows] = sign * np.degrees(table["residual"][rows])
    if estimate.times is not None:
        table.pop("time", None)
        seconds = network.checked_time()[estimate.residuals["link"]]
        table = _time_column(seconds, network.time_format) | table
    return table


def write_geojson(path: PathLike, table: dict[str, Any]) -> None:
    """A feature for each row of a geographic positions table."""
    features = []
    for values in zip(*table.values(), strict=True):
        row = {
            name: None if value != value else value
            for name, value in zip(table, values, strict=True)
        }
        place = [row.pop(name) for name in ("lon", "lat", "alt") if name in row]
        point = None if None in place else {"type": "Point", "coordinates": place}
        features.append({"type": "Feature", "geometry": point, "properties": row})
    with replacing(path) as temporary:
        temporary.write_text(
            json.dumps({"type": "FeatureCollection", "features": features}), "utf-8"
        )
