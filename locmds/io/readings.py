"""The columns of a measurements file, as keywords of `Network`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.io.tables import Table, from_cell, plain_title
from locmds.io.units import ANGLES, DECIBELS, LENGTHS, TIMES
from locmds.models.kinds import BETWEEN_EDGES, KINDS, REFERENCES

_SIGMAS = tuple(dict.fromkeys(kind.sigma_name for kind in KINDS.values()))
READING_COLUMNS = ("from", "to", *REFERENCES, "epoch", "time", *KINDS, "toa", *_SIGMAS)
_WORDS = {
    **{name: {name} for name in KINDS if name not in REFERENCES["ref"][1]},
    "range": {"", "range", "rtt", "dist", "distance", "tof"},
    "rss": {"rss", "rssi"},
}


@dataclass(frozen=True)
class Notation:
    """How the user says that readings are written."""

    range_unit: str | None = None
    angle_unit: str | None = None
    speed: float | None = None
    no_signal: Collection[float] = ()
    time_unit: str | None = None

    def units(self, kind: str) -> Mapping[str, float]:
        times = {unit: size * (self.speed or np.nan) for unit, size in TIMES.items()}
        return {"length": LENGTHS | times, "angle": ANGLES, "decibels": DECIBELS}[KINDS[kind].unit]

    def unit(self, table: Table, name: str, kind: str) -> str:
        chosen = {"length": self.range_unit, "angle": self.angle_unit}.get(KINDS[kind].unit)
        if name == "toa" and not table.units[name]:
            chosen = chosen or "s"
        return self.with_speed(table, name, table.unit(name, self.units(kind), chosen))

    def with_speed(self, table: Table, name: str, unit: str) -> str:
        if unit in TIMES and not self.speed:
            raise InputError(
                f"{table.place(name=name)}: these are times ({unit}), so give the signal's speed: "
                "--speed light, --speed sound or --speed NUMBER"
            )
        return unit

    def read(self, table: Table, name: str, kind: str) -> Array:
        return table.in_si(name, self.units(kind), self.unit(table, name, kind), self.no_signal)


def long_readings(
    table: Table,
    links: list[tuple[str, str]],
    anchors: Collection[str],
    notation: Notation,
    sigmas: Mapping[str, Any],
    time: Array | None,
) -> dict[str, Any]:
    """A row is a link, read at `time`. `sigmas` fill the gaps in the sigma columns."""
    columns = {kind: kind for kind in KINDS if kind in table}
    # Beside other readings, a toa that nothing gives a speed for is a time stamp.
    if "toa" in table and (notation.speed or table.units["toa"] in LENGTHS or not columns):
        columns.setdefault("tdoa", "toa")
    read: dict[str, Any] = {
        kind: notation.read(table, kind, kind) for kind, name in columns.items() if name == kind
    }
    for row, (first, second) in enumerate(links):
        if first == second:
            raise InputError(f"{table.place(row)}: from and to are both '{first}'")
    epochs = table.texts("epoch") if "epoch" in table else None
    read |= {"links": links, "epoch": epochs, "time": time}
    arrivals = columns.get("tdoa") == "toa" or ("tdoa" in columns and "ref" not in table)
    for name, (_, needing) in REFERENCES.items():
        for kind in (
            kind for kind in needing if kind in read and not (kind == "tdoa" and arrivals)
        ):
            read[name] = _references(table, name, kind, read)
    if arrivals:
        read |= _arrivals(table, columns["tdoa"], read, anchors, notation)
    if all(np.isnan(read[kind]).all() for kind in columns):
        raise InputError(
            f"{table.place()}: no readings. Expected numbers under {', '.join(KINDS)} or toa; the "
            f"header reads {', '.join(table.titles):.120}. Rename a column, or use --columns "
            "range=NAME."
        )
    for name in _SIGMAS:
        kinds = [kind for kind in columns if KINDS[kind].sigma_name == name]
        if name in table and kinds:
            units = notation.units(kinds[0])
            if table.units[name]:
                unit = notation.with_speed(table, name, table.unit(name, units))
            else:
                unit = notation.unit(table, columns[kinds[0]], kinds[0]).replace("dms", "deg")
            used = np.any([~np.isnan(read[kind]) for kind in kinds], axis=0)
            read[name] = _sigmas(
                table, name, table.in_si(name, units, unit), used, sigmas.get(name)
            )
    return read


def _references(table: Table, name: str, kind: str, read: dict[str, Any]) -> list[str | None]:
    cells = table.cells(name) if name in table else [""] * len(table.lines)
    refs, links = [from_cell(cell) or None for cell in cells], read["links"]
    for row in np.flatnonzero(~np.isnan(read[kind])).tolist():
        earlier = None if name == "ref" else read["ref"][row]
        own_zero = KINDS[kind].nodes < 4 and refs[row] == links[row][1] and read[kind][row] == 0
        if refs[row] in (None, earlier, *links[row]) and not own_zero:
            raise InputError(
                f"{table.place(row)}: {'a' if kind == 'tdoa' else 'an'} {kind} needs a "
                f"{REFERENCES[name][0]} node in the column {name}"
            )
    return refs


def _arrivals(
    table: Table,
    name: str,
    read: dict[str, Any],
    anchors: Collection[str],
    notation: Notation,
) -> dict[str, Any]:
    """Arrivals on one clock, as differences from the first arrival of each signal.

    Differences are taken in decimal: in a float, seconds since 1970 are only good to 70 m of light.
    """
    scale = notation.units("tdoa")[notation.unit(table, name, "tdoa")]
    numerals = table.sheet.numerals(table.cells(name), lambda row: table.place(row, name))
    times, links, epochs = list(map(Decimal, numerals)), list(read["links"]), read["epoch"]
    angled = np.zeros(len(links), bool)
    for kind in KINDS.keys() & read.keys():
        angled |= KINDS[kind].model.angular & ~np.isnan(read[kind])
    sent: dict[Any, list[int]] = {}
    for row, time in enumerate(times):
        if time.is_nan() or float(time) in notation.no_signal:
            continue
        if any(not np.isnan(read[kind][row]) for kind in BETWEEN_EDGES if kind in read):
            raise InputError(f"{table.place(row)}: an arrival cannot share a row with this angle")
        if links[row][0] in anchors and links[row][1] not in anchors:
            if angled[row]:
                raise InputError(
                    f"{table.place(row)}: an angle is read at from, but an arrival at to. Put the "
                    "arrival on a row of its own, with the anchor under to."
                )
            links[row] = links[row][::-1]
        sent.setdefault((links[row][0], epochs and epochs[row]), []).append(row)
    stamps = None if read["time"] is None else read["time"].copy()
    values, exact = np.full(len(links), np.nan), Context(traps=[])
    refs = list(read.get("ref", [None] * len(links)))
    for heard in (s for rows in sent.values() for s in _signals(table, rows, links, stamps)):
        first = min(heard, key=times.__getitem__)
        # Without its reference's own zero, a signal's TDoAs would lose a reading in silence.
        if name == "tdoa" and all(times[row] for row in heard):
            raise InputError(f"{table.place(first)}: a tdoa needs a third node in the column ref")
        for row in heard:
            values[row] = float(exact.subtract(times[row], times[first])) * scale
            refs[row] = links[first][1]
            if stamps is not None:  # each receiver may have stamped the signal itself
                stamps[row] = stamps[first]
    return {"tdoa": values, "ref": refs, "links": links, "time": stamps}


def _signals(
    table: Table, rows: list[int], links: list[tuple[str, str]], stamps: Array | None
) -> list[list[int]]:
    """A sender's arrivals in an epoch are one signal, or one at each time if a receiver repeats."""
    signals = [rows]
    if stamps is not None and len({links[row][1] for row in rows}) < len(rows):
        by_time: dict[float, list[int]] = {}
        for row, stamp in zip(rows, stamps[rows].tolist(), strict=True):
            if stamp != stamp:
                raise InputError(f"{table.place(row, 'time')}: the arrival has no time")
            by_time.setdefault(stamp, []).append(row)
        if 2 * sum(len(signal) == 1 for signal in by_time.values()) < len(rows):
            signals = list(by_time.values())
    for signal in signals:
        heard: dict[str, int] = {}
        for row in signal:
            sender, receiver = links[row]
            if heard.setdefault(receiver, row) != row:
                raise InputError(
                    f"{table.place(row)}: '{receiver}' already heard '{sender}' on line "
                    f"{table.lines[heard[receiver]]}. Tell the signals apart with a column epoch, "
                    "or with a time that the arrivals of a signal share."
                )
    return signals


def _sigmas(table: Table, name: str, sigma: Array, used: Array, default: float | None) -> Any:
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


def wide_titles(ids: list[str]) -> dict[str, tuple[str, str]]:
    """The node and the kind that each title means: an id, with or without a word for the kind."""
    meanings = {}
    for node in ids:
        for kind, words in _WORDS.items():
            for word in words:
                for title in (f"{node} {word}", f"{word} {node}"):
                    meanings[re.sub(r"[ -]+", "_", plain_title(title))] = node, kind
    return meanings


def wide_readings(
    table: Table, meanings: dict[str, tuple[str, str]], notation: Notation, time: Array | None
) -> tuple[dict[str, Any], Array]:
    """A row is an epoch, and a column an anchor. Also returns the row of each link."""
    found = {name: meanings[name] for name in table.names if name in meanings}
    if not found:
        example = next((node for node, _ in meanings.values()), "A1")
        raise InputError(f"{table.place()}: no column is named after a node, such as '{example}'")
    count, heard = len(table.lines), list(dict.fromkeys(node for node, _ in found.values()))
    cells: dict[str, Array] = {}
    for name, (node, kind) in found.items():
        kind = "rss" if table.units[name] in DECIBELS else kind
        values = notation.read(table, name, kind)
        if "rtt" in name.split("_") and notation.unit(table, name, kind) in TIMES:
            values /= 2  # there and back
        cells.setdefault(kind, np.full((count, len(heard)), np.nan))[:, heard.index(node)] = values
    row, column = np.nonzero(np.any([~np.isnan(values) for values in cells.values()], axis=0))
    if not len(row):
        raise InputError(f"{table.place()}: there are no readings under this header")
    tags = table.texts("id") if "id" in table else ["tag"] * count
    epochs = table.texts("epoch") if "epoch" in table else [str(k) for k in range(count)]
    read = {kind: values[row, column] for kind, values in cells.items()} | {
        "links": [(heard[c], tags[r]) for r, c in zip(row, column, strict=True)],
        "epoch": [epochs[r] for r in row],
        "time": None if time is None else time[row],
    }
    return read, row
