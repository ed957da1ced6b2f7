"""The nodes, measurements, truth and positions files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.estimate import Estimate
from locmds.core.network import KINDS, Network
from locmds.errors import InputError, suggestion
from locmds.io.tables import Table, write_table
from locmds.io.text import PathLike
from locmds.io.units import ANGLES, LENGTHS, in_si, unit_of

_MEASURED = ("from", "to", *KINDS, "range_sigma", "angle_sigma", "epoch")
_LISTED = ("id", "x", "y", "z", "heading", "epoch")


@dataclass(frozen=True)
class Places:
    """The rows of a nodes file or a truth file."""

    ids: list[str]
    coordinates: Array  # (n, d), NaN where unknown
    headings: Array
    epochs: list[str] | None = None


def read_network(
    measurements: PathLike,
    nodes: PathLike | None = None,
    *,
    range_sigma: float | None = None,
    angle_sigma: float | None = None,
    range_unit: str | None = None,
    angle_unit: str | None = None,
    compass: bool = False,
    columns: Mapping[str, str] | None = None,
    **options: Any,
) -> Network:
    """Read a network. The sigmas are in metres and radians, and fill the gaps of sigma columns.

    `columns` maps our column names to the files' own. With `compass`, angles run clockwise and
    start from north. Other options are those of `Network`.
    """
    for name in columns or {}:
        if name not in (*_MEASURED, *_LISTED):
            raise InputError(
                f"columns: there is no column '{name}'. {suggestion(name, (*_MEASURED, *_LISTED))}"
            )
    table = Table(measurements, ("from", "to"), _only(columns, _MEASURED))
    readings: dict[str, Any] = {}
    for kind in (kind for kind in KINDS if kind in table):
        readings[kind] = in_si(
            table, kind, *((LENGTHS, range_unit) if kind == "range" else (ANGLES, angle_unit))
        )
    if all(np.isnan(values).all() for values in readings.values()):
        raise InputError(
            f"{table.place()}: no readings. Expected numbers under {', '.join(KINDS)}; the header "
            f"reads {', '.join(table.titles):.120}. Rename a column, or use --columns range=NAME."
        )
    links = list(zip(table.texts("from"), table.texts("to"), strict=True))
    for row, (first, second) in enumerate(links):
        if first == second:
            raise InputError(f"{table.place(row)}: from and to are both '{first}'")
    if compass:
        for kind in readings.keys() & {"azimuth", "local_azimuth"}:
            readings[kind] = (np.pi / 2 if kind == "azimuth" else 0) - readings[kind]

    anchors, headings, dim = {}, {}, None
    if nodes is not None:
        listed = read_places(nodes, columns, angle_unit)
        anchors, dim = (
            dict(zip(listed.ids, listed.coordinates, strict=True)),
            listed.coordinates.shape[1],
        )
        turned = np.pi / 2 - listed.headings if compass else listed.headings
        headings = dict(zip(listed.ids, turned, strict=True))
        if (
            dim == 2
            and not options.get("surface")
            and not np.isnan(readings.get("elevation", np.nan)).all()
        ):
            raise InputError(
                f"{nodes}: {measurements} has elevations, so the nodes need a column z"
            )
    return Network(
        anchors,
        links,
        range_sigma=_sigmas(table, "range_sigma", readings, range_sigma, range_unit),
        angle_sigma=_sigmas(table, "angle_sigma", readings, angle_sigma, angle_unit),
        headings=headings,
        epoch=table.texts("epoch") if "epoch" in table else None,
        dim=dim,
        **readings,
        **options,
    )


def _only(columns: Mapping[str, str] | None, names: tuple[str, ...]) -> dict[str, str]:
    return {ours: theirs for ours, theirs in (columns or {}).items() if ours in names}


def _sigmas(
    table: Table, name: str, readings: dict[str, Array], default: float | None, unit: str | None
) -> Any:
    kinds = [kind for kind in readings if (kind == "range") == (name == "range_sigma")]
    if name not in table or not kinds:
        return default
    units = LENGTHS if name == "range_sigma" else ANGLES
    sigma = in_si(
        table, name, units, None if table.units[name] else unit_of(table, kinds[0], units, unit)
    )
    if np.isnan(sigma).all():
        return default
    if default is not None:
        sigma[np.isnan(sigma)] = default
    bad = ~(sigma >= 0) & np.any([~np.isnan(readings[kind]) for kind in kinds], axis=0)
    if bad.any():
        raise InputError(
            f"{table.place(int(bad.argmax()), name)}: the reading needs a sigma of zero or more. "
            f"--{name.replace('_', '-')} fills the empty cells."
        )
    return sigma


def read_places(
    path: PathLike,
    columns: Mapping[str, str] | None = None,
    angle_unit: str | None = None,
    timed: bool = False,
) -> Places:
    """A nodes file, or with `timed` a truth file, which may have a row per epoch."""
    table = Table(path, ("id", "x", "y"), _only(columns, _LISTED))
    ids = table.texts("id")
    epochs = table.texts("epoch") if timed and "epoch" in table else None
    coordinates = np.stack([in_si(table, axis, LENGTHS) for axis in "xyz" if axis in table], axis=1)
    if (half := np.isnan(coordinates[:, 0]) != np.isnan(coordinates[:, 1])).any():
        raise InputError(f"{table.place(int(half.argmax()))}: give both x and y, or neither")
    if coordinates.shape[1] == 3 and np.isnan(coordinates[:, 2]).all():
        coordinates = coordinates[:, :2]
    first_rows: dict[Any, int] = {}
    for row, key in enumerate(zip(ids, epochs, strict=True) if epochs else ids):
        first = first_rows.setdefault(key, row)
        if not np.array_equal(coordinates[first], coordinates[row], equal_nan=True):
            raise InputError(
                f"{table.place(row)}: '{ids[row]}' is placed elsewhere on line {table.lines[first]}"
            )
    headings = np.full(len(ids), np.nan)
    if "heading" in table:
        headings = in_si(table, "heading", ANGLES, None if table.units["heading"] else angle_unit)
    return Places(ids, coordinates, headings, epochs)


def truth_for(estimate: Estimate, truth: Places) -> Array:
    """The true position of each of the estimate's rows, or NaN."""
    keys: Any = estimate.ids
    rows: dict[Any, int] = {node: row for row, node in enumerate(truth.ids)}
    if truth.epochs and estimate.epochs:
        keys = zip(estimate.epochs, estimate.ids, strict=True)
        rows = {key: row for row, key in enumerate(zip(truth.epochs, truth.ids, strict=True))}
    padded = np.vstack([truth.coordinates, np.full(truth.coordinates.shape[1], np.nan)])
    return padded[[rows.get(key, -1) for key in keys], : estimate.positions.shape[1]]


def _by_axis(values: Array, prefix: str = "") -> dict[str, Array]:
    return {prefix + axis: column for axis, column in zip("xyz", values.T, strict=False)}


def positions_table(estimate: Estimate, compass: bool = False) -> dict[str, Any]:
    """The positions file's columns."""
    table: dict[str, Any] = {} if estimate.epochs is None else {"epoch": estimate.epochs}
    table |= {"id": estimate.ids, **_by_axis(estimate.positions), "status": estimate.status}
    table |= _by_axis(estimate.sd, "sd_") | _by_axis(estimate.other, "other_")
    if estimate.estimated_headings:
        degrees = np.degrees(estimate.headings)
        table["heading"] = (90 - degrees) % 360 if compass else degrees
        table["sd_heading"] = np.degrees(estimate.heading_sd)
    return table


def write_network(folder: Path, network: Network, truth: Array, true_headings: Array) -> None:
    """Write nodes.csv, measurements.csv and truth.csv."""
    nodes = {"id": network.ids, **_by_axis(network.known)}
    sources = np.flatnonzero(~network.is_anchor)
    solution = {"id": [network.ids[k] for k in sources], **_by_axis(truth[sources])}
    if not np.isnan(network.headings).all():
        nodes["heading"] = np.degrees(network.headings)
    if "local_azimuth" in network.readings:
        solution["heading"] = np.degrees(true_headings[sources])
    names = np.array(network.ids, dtype=object)[network.links]
    table: dict[str, Any] = {"from": names[:, 0], "to": names[:, 1]}
    sigmas = {"range_sigma": network.range_sigma, "angle_sigma": network.angle_sigma}
    for name, values in (network.readings | sigmas).items():
        if values is not None:
            values = np.broadcast_to(values, len(names))
            table[name] = values if name.startswith("range") else np.degrees(values)
    for name, content in (("nodes", nodes), ("measurements", table), ("truth", solution)):
        write_table(folder / f"{name}.csv", content)
