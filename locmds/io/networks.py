"""A network from its measurements file and its nodes file."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.network import Network
from locmds.core.odometry import ODOMETRY_COLUMNS, odometry_for
from locmds.errors import InputError, suggestion
from locmds.io.calibrations import read_corrections
from locmds.io.floor_plans import read_walls
from locmds.io.logs import FORMATS, LogReader
from locmds.io.odometry import add_odometry
from locmds.io.places import (
    AXIS_ALIASES,
    PLACE_COLUMNS,
    Places,
    has_places,
    observers,
    read_places,
)
from locmds.io.readings import READING_COLUMNS, Notation, long_readings, wide_readings, wide_titles
from locmds.io.records import device_name
from locmds.io.surfaces import read_surface
from locmds.io.tables import Table, lookalikes
from locmds.io.text import PathLike, naming, uncollected
from locmds.io.times import TIME_ALIASES, Times, read_times
from locmds.io.units import ANGLES, speed_of
from locmds.models.kinds import BETWEEN_EDGES

_COLUMNS = (*READING_COLUMNS, *PLACE_COLUMNS, *ODOMETRY_COLUMNS[2:])
_ALIASES = {"rssi": "rss", "toa_sigma": "tdoa_sigma", **AXIS_ALIASES, **TIME_ALIASES}


@uncollected()
def read_network(
    measurements: PathLike,
    nodes: PathLike | None = None,
    *,
    range_unit: str | None = None,
    angle_unit: str | None = None,
    time_unit: str | None = None,
    speed: float | str | None = None,
    compass: bool = False,
    columns: Mapping[str, str] | None = None,
    anchors: Collection[str] | None = None,
    wide: bool = False,
    no_signal: Collection[float] = (),
    log_format: str | None = None,
    calibration: PathLike | None = None,
    odometry: Any = None,
    **options: Any,
) -> Network:
    """Read a network. Other options are those of `Network`; its sigmas fill gaps in sigma columns.

    `columns` maps our column names to the files' own. With `compass`, angles run clockwise from
    north. `anchors` picks the known rows of the nodes file. A `wide` file has a column per anchor
    and a row per epoch. A reading that equals one of `no_signal` is missing. `log_format`
    names the device whose log the file is, and `calibration` is a file from `calibrate`. `walls`,
    `surface` and `odometry` may be files. `speed`, which is "light", "sound" or metres a second,
    turns times of flight into lengths. `time_unit` is that of the column `time`. Without
    `nodes`, each row may hold its observer's coordinates.
    """
    columns = columns or {}
    for name in set(columns) - set(_COLUMNS):
        raise InputError(f"columns: there is no column '{name}'. {suggestion(name, _COLUMNS)}")
    listed = None if nodes is None else read_places(nodes, columns, angle_unit)
    if listed is None and (wide or anchors):
        raise InputError("--wide and --anchors need a nodes file")
    renames = {
        ours: theirs for ours, theirs in columns.items() if ours in READING_COLUMNS or not listed
    }
    notation = Notation(
        range_unit, angle_unit, None if speed is None else speed_of(speed), no_signal, time_unit
    )
    unused, notes = listed.unused if listed else [], []
    table = times = time_fault = rows = None
    if log_format:
        read, times = _log(measurements, log_format, listed, time_unit)
    elif listed and wide:
        titles = wide_titles(listed.ids)
        table = Table(measurements, (), renames, TIME_ALIASES, titles)
        times, time_fault = _times(table, time_unit)
        read, rows = wide_readings(table, titles, notation, times.seconds if times else None)
        unused = table.unused(("id", "epoch", "time")) + unused
    else:
        required = ("from", "to") if listed else ()
        table = Table(measurements, required, renames, _ALIASES, _COLUMNS)
        if not listed and not options.get("frame") and has_places(table):
            listed, links = observers(table, angle_unit)
            notes.append(f"The places of {len(listed.ids)} nodes were read from {measurements}.")
        else:
            table.require("from", "to")
            links = list(zip(table.texts("from"), table.texts("to"), strict=True))
        known = listed.anchors.keys() if listed and not anchors else set(anchors or ())
        times, time_fault = _times(table, time_unit)
        read = long_readings(
            table, links, known, notation, options, times.seconds if times else None
        )
        unused = table.unused(READING_COLUMNS) + unused
    if unused:
        notes.append(f"Columns that were not used: {'; '.join(unused)}.")
    if isinstance(options.get("surface"), str | Path):
        options["surface"] = read_surface(options["surface"])
    if compass:
        for kind in read.keys() & {"azimuth", "local_azimuth", *BETWEEN_EDGES}:
            read[kind] = (np.pi / 2 if kind == "azimuth" else 0) - read[kind]
    if listed:
        readers = {first for first, _ in read["links"]} if listed.tilts.any() else set()
        with naming(nodes or measurements):
            options |= _known(listed, anchors, readers, compass, options.get("anchor_sigma") or 0.0)
        if (
            options["dim"] == 2
            and not options.get("surface")
            and not np.isnan(read.get("elevation", np.nan)).all()
        ):
            raise InputError(
                f"{nodes or measurements}: there are elevations, so the nodes need a column z"
            )
    if isinstance(options.get("walls"), str | Path):
        at = np.array(list((options | read).get("anchors", {}).values()))
        options["walls"] = read_walls(options["walls"], at if at.size else None)
    if read.get("time") is None:
        read.pop("time", None)
    network = Network(**options | read)
    if "time" not in options:
        network.time_format = times
        network.time_fault = time_fault or _untimed(network, measurements, table, rows)
    if table and "time" in table and not times:
        notes.append(f"The column time was ignored. {time_fault}")
    if isinstance(odometry, str | Path):
        add_odometry(network, odometry, columns, notation, compass)
    elif odometry is not None:
        network.odometry = odometry_for(network, odometry)
    network.notes += notes + lookalikes(network.ids)
    if calibration:
        read_corrections(calibration).apply(network)
    return network


def _times(table: Table, unit: str | None) -> tuple[Times | None, str | None]:
    """The times, and why they cannot be tracked. Positions can be found without them."""
    try:
        table.require("time")
        times = read_times(table, unit)
    except InputError as error:
        return None, str(error)
    return times, times.doubt


def _untimed(
    network: Network, path: PathLike, table: Table | None, rows: Array | None
) -> str | None:
    """The first reading that lacks its time. `rows` are those of a wide table's links."""
    if not (lacking := network.lacks_time).any():
        return None
    link = int(lacking.argmax())
    if table:
        return (
            f"{table.place(link if rows is None else rows[link], 'time')}: the reading has no time"
        )
    return (
        f"{path}: {lacking.sum()} of {len(lacking)} readings have no time. For tracking, let the "
        "logger put a time stamp before every line."
    )


def _known(
    listed: Places, anchors: Collection[str] | None, readers: set[str], compass: bool, sigma: float
) -> dict[str, Any]:
    for name in set(anchors or ()) - set(listed.ids):
        raise InputError(f"there is no node '{name}' to take as an anchor")
    rows = {node: k for k, node in enumerate(listed.ids) if anchors is None or node in anchors}
    headings = np.pi / 2 - listed.headings if compass else listed.headings
    by_row = {
        "anchors": listed.coordinates,
        "headings": headings,
        "anchor_sigma": np.nan_to_num(listed.sigmas, nan=sigma),
    }
    known: dict[str, Any] = {
        name: {node: values[k] for node, k in rows.items()} for name, values in by_row.items()
    }
    # A device's tilt holds even where its position is sought.
    if readers:
        named = zip(listed.ids, listed.tilts, strict=True)
        known["tilts"] = {node: tilt for node, tilt in named if node in readers}
    return known | {"dim": listed.coordinates.shape[1], "geographic": listed.geographic}


def _log(
    path: PathLike, layout: str, listed: Places | None, time_unit: str | None
) -> tuple[dict[str, Any], Times | None]:
    """Each fix of a device log is an epoch. It has times if a logger has stamped every line."""
    if layout not in FORMATS:
        raise InputError(f"there is no log format '{layout}'. {suggestion(layout, FORMATS)}")
    with Path(path).open("rb") as file:
        records = list(reader := LogReader(file, layout, time_unit=time_unit))
    if not records:
        raise InputError(f"{path}: none of its {reader.skipped} lines is a whole {layout} record")
    logging.getLogger("locmds").warning(
        f"{path}: {len(records)} fixes; {reader.skipped} lines skipped."
    )
    anchors = {anchor for r in records for anchor in r.readings} | set(
        listed.anchors if listed else ()
    )
    named = set(listed.ids if listed else ()) - anchors
    rows = [
        (str(k), anchor, device_name(r.tag, anchors, named), values)
        for k, r in enumerate(records)
        for anchor, values in r.readings.items()
    ]
    read: dict[str, Any] = {"links": [row[1:3] for row in rows], "epoch": [row[0] for row in rows]}
    for kind in rows[0][3].keys() - (
        {"elevation"} if listed and listed.coordinates.shape[1] == 2 else set()
    ):
        read[kind] = np.array([row[3][kind] for row in rows]) * (
            1 if kind == "range" else ANGLES["deg"]
        )
    if listed is None:
        read["anchors"] = {}
        for anchor, at in (item for record in records for item in record.places.items()):
            if read["anchors"].setdefault(anchor, at) != at:
                raise InputError(
                    f"{path}: the log gives anchor {anchor} two places; settle it with --nodes"
                )
    seconds = np.array([r.times.get(anchor, np.nan) for r in records for anchor in r.readings])
    if np.isnan(seconds).all():
        return read, None
    return read | {"time": seconds}, reader.clock.times(seconds)
