"""A network from its measurements file and its nodes file."""

import logging
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.network import Network
from locmds.errors import InputError, suggestion
from locmds.io.calibrations import read_corrections
from locmds.io.floor_plans import read_walls
from locmds.io.logs import FORMATS, LogReader, device_name
from locmds.io.places import PLACE_COLUMNS, Places, read_places
from locmds.io.tables import Table, from_cell
from locmds.io.text import PathLike, naming, uncollected
from locmds.io.units import ANGLES, DECIBELS, LENGTHS, in_si, unit_of
from locmds.models.kinds import BETWEEN_EDGES, KINDS, REFERENCES

_UNITS = {
    kind.sigma_name: {"length": LENGTHS, "angle": ANGLES, "decibels": DECIBELS}[kind.unit]
    for kind in KINDS.values()
}
_COLUMNS = ("from", "to", *REFERENCES, "epoch", *KINDS, *_UNITS)
_WORDS = {
    **{name: {name} for name, kind in KINDS.items() if name not in REFERENCES["ref"][1]},
    "range": {"", "range", "rtt", "dist", "distance", "tof"},
    "rss": {"rss", "rssi"},
}


@uncollected()
def read_network(
    measurements: PathLike,
    nodes: PathLike | None = None,
    *,
    range_unit: str | None = None,
    angle_unit: str | None = None,
    compass: bool = False,
    columns: Mapping[str, str] | None = None,
    anchors: Collection[str] | None = None,
    wide: bool = False,
    no_signal: Collection[float] = (),
    log_format: str | None = None,
    calibration: PathLike | None = None,
    **options: Any,
) -> Network:
    """Read a network. Other options are those of `Network`; its sigmas fill gaps in sigma columns.

    `columns` maps our column names to the files' own. With `compass`, angles run clockwise from
    north. `anchors` picks the known rows of the nodes file. A `wide` file has a column per anchor
    and a row per epoch. A reading that equals one of `no_signal` is missing. `log_format`
    names the device whose log the file is, and `calibration` is a file from `calibrate`. `walls`
    may be a floor plan's file.
    """
    for name in set(columns or {}) - {*_COLUMNS, *PLACE_COLUMNS}:
        raise InputError(
            f"columns: there is no column '{name}'. {suggestion(name, (*_COLUMNS, *PLACE_COLUMNS))}"
        )
    listed = None if nodes is None else read_places(nodes, columns, angle_unit)
    if listed is None and (wide or anchors):
        raise InputError("--wide and --anchors need a nodes file")
    renames = {ours: theirs for ours, theirs in (columns or {}).items() if ours in _COLUMNS}
    chosen = {
        kind.sigma_name: {"length": range_unit, "angle": angle_unit}.get(kind.unit)
        for kind in KINDS.values()
    }
    if log_format:
        read = _log(measurements, log_format, listed)
    elif listed and wide:
        read = _wide(measurements, listed.ids, renames, chosen, no_signal)
    else:
        read = _long(
            Table(measurements, ("from", "to"), renames, {"rssi": "rss"}),
            chosen,
            no_signal,
            options,
        )
    if compass:
        for kind in read.keys() & {"azimuth", "local_azimuth", *BETWEEN_EDGES}:
            read[kind] = (np.pi / 2 if kind == "azimuth" else 0) - read[kind]
    if listed:
        readers = {first for first, _ in read["links"]} if listed.tilts.any() else set()
        with naming(nodes or ""):
            options |= _known(listed, anchors, readers, compass, options.get("anchor_sigma") or 0.0)
        if (
            options["dim"] == 2
            and not options.get("surface")
            and not np.isnan(read.get("elevation", np.nan)).all()
        ):
            raise InputError(
                f"{nodes}: {measurements} has elevations, so the nodes need a column z"
            )
    if isinstance(options.get("walls"), str | Path):
        known = np.array(list((options | read).get("anchors", {}).values()))
        options["walls"] = read_walls(options["walls"], known if known.size else None)
    network = Network(**options | read)
    if calibration:
        read_corrections(calibration).apply(network)
    return network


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


def _reading(
    table: Table, name: str, kind: str, chosen: dict[str, str | None], no_signal: Collection[float]
) -> Array:
    units, values = _UNITS[KINDS[kind].sigma_name], table.numbers(name)
    values[np.isin(values, list(no_signal))] = np.nan
    return values * units[unit_of(table, name, units, chosen.get(KINDS[kind].sigma_name))]


def _long(
    table: Table,
    chosen: dict[str, str | None],
    no_signal: Collection[float],
    options: dict[str, Any],
) -> dict[str, Any]:
    read: dict[str, Any] = {
        kind: _reading(table, kind, kind, chosen, no_signal) for kind in KINDS if kind in table
    }
    if all(np.isnan(values).all() for values in read.values()):
        raise InputError(
            f"{table.place()}: no readings. Expected numbers under {', '.join(KINDS)}; the header "
            f"reads {', '.join(table.titles):.120}. Rename a column, or use --columns range=NAME."
        )
    for name in _UNITS:
        kinds = [kind for kind in KINDS if kind in read and KINDS[kind].sigma_name == name]
        if name in table and kinds:
            unit = (
                None
                if table.units[name]
                else unit_of(table, kinds[0], _UNITS[name], chosen.get(name))
            )
            used = np.any([~np.isnan(read[kind]) for kind in kinds], axis=0)
            read[name] = _sigmas(table, name, unit, used, options.get(name))
    read["links"] = list(zip(table.texts("from"), table.texts("to"), strict=True))
    for row, (first, second) in enumerate(read["links"]):
        if first == second:
            raise InputError(f"{table.place(row)}: from and to are both '{first}'")
    for name, (ordinal, needing) in REFERENCES.items():
        for kind in (kind for kind in needing if kind in read):
            cells = table.cells(name) if name in table else [""] * len(table.lines)
            read[name] = [from_cell(cell) or None for cell in cells]
            for row in np.flatnonzero(~np.isnan(read[kind])).tolist():
                earlier = None if name == "ref" else read["ref"][row]
                if read[name][row] in (None, earlier, *read["links"][row]):
                    raise InputError(
                        f"{table.place(row)}: {'a' if kind == 'tdoa' else 'an'} {kind} needs a "
                        f"{ordinal} node in the column {name}"
                    )
    return read | {"epoch": table.texts("epoch") if "epoch" in table else None}


def _log(path: PathLike, layout: str, listed: Places | None) -> dict[str, Any]:
    """Each fix of a device log is an epoch."""
    if layout not in FORMATS:
        raise InputError(f"there is no log format '{layout}'. {suggestion(layout, FORMATS)}")
    with Path(path).open("rb") as file:
        records = list(reader := LogReader(file, layout))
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
    return read


def _sigmas(table: Table, name: str, unit: str | None, used: Array, default: float | None) -> Any:
    sigma = in_si(table, name, _UNITS[name], unit)
    if np.isnan(sigma).all():
        return default
    if default is not None:
        sigma[np.isnan(sigma)] = default
    if (bad := ~(sigma >= 0) & used).any():
        raise InputError(
            f"{table.place(int(bad.argmax()), name)}: the reading needs a sigma of zero or more. "
            f"--{name.replace('_', '-')} fills the empty cells."
        )
    return sigma


def _wide(
    path: PathLike,
    ids: list[str],
    renames: dict[str, str],
    chosen: dict[str, str | None],
    no_signal: Collection[float],
) -> dict[str, Any]:
    """A column's title is an anchor's id, with or without a word for the kind of reading."""
    meanings = {}
    for node in ids:
        for kind, words in _WORDS.items():
            for word in words:
                for title in (f"{node} {word}", f"{word} {node}"):
                    meanings[re.sub(r"[ -]+", "_", title.strip().lower())] = node, kind
    table = Table(path, (), renames, header_has=meanings)
    found = {name: meanings[name] for name in table.names if name in meanings}
    if not found:
        raise InputError(f"{table.place()}: no column is named after a node, such as '{ids[0]}'")
    count, heard = len(table.lines), list(dict.fromkeys(node for node, _ in found.values()))
    cells: dict[str, Array] = {}
    for name, (node, kind) in found.items():
        kind = "rss" if table.units[name] in DECIBELS else kind
        cells.setdefault(kind, np.full((count, len(heard)), np.nan))[:, heard.index(node)] = (
            _reading(table, name, kind, chosen, no_signal)
        )
    row, column = np.nonzero(np.any([~np.isnan(values) for values in cells.values()], axis=0))
    if not len(row):
        raise InputError(f"{table.place()}: there are no readings under this header")
    tags = table.texts("id") if "id" in table else ["tag"] * count
    epochs = table.texts("epoch") if "epoch" in table else [str(k) for k in range(count)]
    return {kind: values[row, column] for kind, values in cells.items()} | {
        "links": [(heard[c], tags[r]) for r, c in zip(row, column, strict=True)],
        "epoch": [epochs[r] for r in row],
    }
