"""The nodes and truth files."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.estimate import Estimate
from locmds.errors import InputError
from locmds.io.tables import Table
from locmds.io.text import PathLike, uncollected
from locmds.io.units import ANGLES, LENGTHS, in_si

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
_ALIASES = {
    "latitude": "lat",
    "longitude": "lon",
    "lng": "lon",
    "altitude": "alt",
    "node": "id",
    "name": "id",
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
    geographic = "lat" in table and "x" not in table
    axes = ("lat", "lon", "alt") if geographic else ("x", "y", "z")
    if not (axes[0] in table and axes[1] in table):
        raise InputError(
            f"{table.place()}: expected the columns x and y, or lat and lon. --columns x=NAME "
            "renames one."
        )
    ids = table.texts("id")
    epochs = table.texts("epoch") if timed and "epoch" in table else None
    coordinates = np.column_stack(
        [
            table.numbers(a) if a in ("lat", "lon") else in_si(table, a, LENGTHS)
            for a in axes
            if a in table
        ]
    )
    if (half := np.isnan(coordinates[:, 0]) != np.isnan(coordinates[:, 1])).any():
        raise InputError(
            f"{table.place(int(half.argmax()))}: give both {axes[0]} and {axes[1]}, or neither"
        )
    if coordinates.shape[1] == 3 and np.isnan(coordinates[:, 2]).all():
        coordinates = coordinates[:, :2]
    first_rows: dict[Any, int] = {}
    for row, key in enumerate(zip(ids, epochs, strict=True) if epochs else ids):
        first = first_rows.setdefault(key, row)
        if first != row and not np.array_equal(
            coordinates[first], coordinates[row], equal_nan=True
        ):
            raise InputError(
                f"{table.place(row)}: '{ids[row]}' is placed elsewhere on line {table.lines[first]}"
            )
    angles = np.full((len(ids), 3), np.nan)
    for k, name in enumerate(("heading", "pitch", "roll")):
        if name in table:
            angles[:, k] = in_si(table, name, ANGLES, None if table.units[name] else angle_unit)
    sigmas = in_si(table, "sigma", LENGTHS) if "sigma" in table else np.full(len(ids), np.nan)
    return Places(
        ids, coordinates, angles[:, 0], np.nan_to_num(angles[:, 1:]), sigmas, geographic, epochs
    )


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
