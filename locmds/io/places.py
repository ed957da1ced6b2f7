"""The nodes and truth files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.estimate import Estimate
from locmds.core.network import Network
from locmds.errors import InputError
from locmds.io.tables import Table, as_aliases
from locmds.io.text import PathLike, uncollected
from locmds.io.times import TIME_ALIASES, read_times_beside
from locmds.io.units import ANGLES, LENGTHS
from locmds.models.kinds import KINDS

PLACE_COLUMNS = (
    "id",
    "x",
    "y",
    "z",
    "lat",
    "lon",
    "alt",
    "heading",
    "pitch",
    "roll",
    "sigma",
    "epoch",
)
AXIS_ALIASES = {"latitude": "lat", "longitude": "lon", "lng": "lon", "altitude": "alt"}
_ALIASES = AXIS_ALIASES | {"node": "id", "name": "id"}
# A file of positions can be read back as nodes, and nobody expects these to count.
_RESULTS = {
    "status",
    *(prefix + name for prefix in ("sd_", "other_") for name in PLACE_COLUMNS),
}


@dataclass(frozen=True)
class Places:
    """The rows of a nodes file or a truth file."""

    ids: list[str]
    coordinates: Array  # (n, d), NaN where unknown
    headings: Array
    tilts: Array  # (n, 2): pitch and roll
    sigmas: Array
    geographic: bool
    epochs: list[str] | None = None
    unused: list[str] = field(default_factory=list)  # see Table.unused
    times: Array | None = None  # of a truth of paths; NaN for a node that stands still

    @property
    def anchors(self) -> dict[str, Array]:
        return {
            k: at for k, at in zip(self.ids, self.coordinates, strict=True) if np.isfinite(at).all()
        }


@uncollected()
def read_places(
    path: PathLike,
    columns: Mapping[str, str] | None = None,
    angle_unit: str | None = None,
    timed: bool = False,
) -> Places:
    """A nodes file, or with `timed` a truth file, which may have a row per epoch."""
    renames = {ours: theirs for ours, theirs in (columns or {}).items() if ours in PLACE_COLUMNS}
    table = Table(path, ("id",), renames, _ALIASES)
    epochs = table.texts("epoch") if timed and "epoch" in table else None
    ids, coordinates = _placed(table, epochs)
    angles = _angles(table, angle_unit)
    sigmas = table.in_si("sigma", LENGTHS) if "sigma" in table else np.full(len(ids), np.nan)
    tilts, unused = np.nan_to_num(angles[:, 1:]), table.unused(PLACE_COLUMNS, _RESULTS)
    return Places(ids, coordinates, angles[:, 0], tilts, sigmas, _geographic(table), epochs, unused)


@uncollected()
def read_paths(
    path: PathLike, network: Network, columns: Mapping[str, str] | None, time_unit: str | None
) -> Places:
    """The truth of a track. A node that stands still needs no time."""
    aliases = as_aliases(columns or {}, ("time", *PLACE_COLUMNS)) | _ALIASES | TIME_ALIASES
    table = Table(path, ("id",), aliases=aliases)
    times = unknown = np.full(len(table.lines), np.nan)
    if "time" in table:
        times = read_times_beside(table, network.time_format, time_unit)
    ids, coordinates = _placed(table, np.nan_to_num(times, nan=np.inf).tolist())
    timed = {node for node, time in zip(ids, times.tolist(), strict=True) if time == time}
    for row in np.flatnonzero(np.isnan(times)).tolist():
        if ids[row] in timed:
            raise InputError(f"{table.place(row, 'time')}: the time is missing")
    read = network.checked_time()
    if timed and (np.nanmin(times) > read.max() or np.nanmax(times) < read.min()):
        raise InputError(
            f"{path}: its times run from {np.nanmin(times):.12g} to {np.nanmax(times):.12g} s, and "
            f"the readings from {read.min():.12g} to {read.max():.12g} s. Both need one clock."
        )
    tilts = np.zeros((len(ids), 2))
    return Places(ids, coordinates, unknown, tilts, unknown, _geographic(table), times=times)


def _placed(table: Table, moments: list[Any] | None) -> tuple[list[str], Array]:
    """Ids and coordinates. A node has one place, or one at each of the `moments`."""
    if not _has_axes(table):
        raise InputError(
            f"{table.place()}: expected the columns x and y, or lat and lon. --columns x=NAME "
            "renames one."
        )
    ids, coordinates = table.texts("id"), _coordinates(table)
    first_rows: dict[Any, int] = {}
    for row, key in enumerate(zip(ids, moments, strict=True) if moments else ids):
        first = first_rows.setdefault(key, row)
        if first != row and not np.array_equal(
            coordinates[first], coordinates[row], equal_nan=True
        ):
            raise InputError(
                f"{table.place(row)}: '{ids[row]}' is placed elsewhere on line {table.lines[first]}"
            )
    return ids, coordinates


def observers(table: Table, angle_unit: str | None) -> tuple[Places, list[tuple[str, str]]]:
    """The places on the rows of a measurements file, and each row's link.

    An observer who reads from several places is a node at each: Ann (1), Ann (2).
    """
    count = len(table.lines)
    ends = {
        end: table.texts(end) if end in table else [name] * count
        for end, name in (("from", "observer"), ("to", "target"))
    }
    coordinates, angles = _coordinates(table), _angles(table, angle_unit)
    poses = [pose.tobytes() for pose in np.hstack([coordinates, angles]) + 0.0]
    placed = np.flatnonzero(~np.isnan(coordinates).all(axis=1)).tolist()
    spots: dict[str, dict[str, dict[bytes, int]]] = {"from": {}, "to": {}}
    for end, names in ends.items():
        for row in placed:
            of_name = spots[end].setdefault(names[row], {})
            of_name.setdefault(poses[row], len(of_name) + 1)
    # An angle is read at `from`. A range or an arrival may list the fixed end under `to`.
    moves = {end: any(len(at) > 1 for at in spots[end].values()) for end in ends}
    angled = any(name in table for name in KINDS if KINDS[name].model.angular)
    end = "to" if moves["from"] and not moves["to"] and not angled else "from"
    names, rows = ends[end], {}
    for row in np.flatnonzero(np.isnan(coordinates).all(axis=1)).tolist():
        if len(spots[end].get(names[row], ())) > 1:
            raise InputError(f"{table.place(row)}: '{names[row]}' moves, so each row needs a place")
    for row in placed:
        if len(at := spots[end][names[row]]) > 1:
            names[row] = f"{names[row]} ({at[poses[row]]})"
        rows[names[row]] = row
    ids, kept = list(rows), list(rows.values())
    headings, tilts = angles[kept, 0], np.nan_to_num(angles[kept, 1:])
    sigmas = np.full(len(ids), np.nan)
    places = Places(ids, coordinates[kept], headings, tilts, sigmas, _geographic(table))
    return places, list(zip(ends["from"], ends["to"], strict=True))


def has_places(table: Table) -> bool:
    return _has_axes(table) and any(table.cells("lat" if _geographic(table) else "x"))


def _has_axes(table: Table) -> bool:
    return all(axis in table for axis in (("lat", "lon") if _geographic(table) else "xy"))


def _geographic(table: Table) -> bool:
    return "lat" in table and "x" not in table


def _coordinates(table: Table) -> Array:
    axes = ("lat", "lon", "alt") if _geographic(table) else ("x", "y", "z")
    sides = {"lat": "NS", "lon": "EW"}
    coordinates = np.column_stack(
        [
            table.degrees(axis, sides[axis], packed=table.units[axis] == "dms")
            if axis in sides
            else table.in_si(axis, LENGTHS)
            for axis in axes
            if axis in table
        ]
    )
    if (half := np.isnan(coordinates[:, 0]) != np.isnan(coordinates[:, 1])).any():
        raise InputError(
            f"{table.place(int(half.argmax()))}: give both {axes[0]} and {axes[1]}, or neither"
        )
    return coordinates[:, :2] if np.isnan(coordinates[:, 2:]).all() else coordinates


def _angles(table: Table, unit: str | None) -> Array:
    """(n, 3): heading, pitch and roll."""
    angles = np.full((len(table.lines), 3), np.nan)
    for k, name in enumerate(("heading", "pitch", "roll")):
        if name in table:
            angles[:, k] = table.in_si(name, ANGLES, None if table.units[name] else unit)
    return angles


def truth_for(estimate: Estimate, truth: Places) -> Array:
    """The true position of each of the estimate's rows, or NaN."""
    keys: Any = estimate.ids
    rows: dict[Any, int] = {node: row for row, node in enumerate(truth.ids)}
    if truth.epochs and estimate.epochs:
        keys = zip(estimate.epochs, estimate.ids, strict=True)
        rows = {(None, node): row for node, row in rows.items()}  # static nodes have no epoch
        rows |= {key: row for row, key in enumerate(zip(truth.epochs, truth.ids, strict=True))}
    padded = np.vstack([truth.coordinates, np.full(truth.coordinates.shape[1], np.nan)])
    return padded[[rows.get(key, -1) for key in keys], : estimate.positions.shape[1]]
