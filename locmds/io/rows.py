"""A line of CSV or of JSON with the columns of a measurements file, as a record."""

import csv
import json
import math
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

from locmds.errors import InputError
from locmds.io.records import Clock, Record
from locmds.io.sheets import is_comment, is_gap, is_number, units_in
from locmds.io.tables import from_cell, name_and_unit
from locmds.io.times import PER_SECOND, TIME_ALIASES
from locmds.io.units import ANGLES, LENGTHS, known_unit

_DEGREES = {unit: math.degrees(size) for unit, size in ANGLES.items() if unit != "dms"}
_UNITS = {
    **dict.fromkeys(["range", "tdoa", "range_sigma", "tdoa_sigma"], LENGTHS),
    **dict.fromkeys(["azimuth", "local_azimuth", "elevation", "angle_sigma"], _DEGREES),
}
SIGMAS = {"range": "range_sigma", "tdoa": "tdoa_sigma"} | dict.fromkeys(
    ["azimuth", "local_azimuth", "elevation"], "angle_sigma"
)
_SEPARATORS = ",;\t| "


@lru_cache(maxsize=256)
def _column(title: str) -> tuple[str, str | None]:
    name, unit = name_and_unit(title, {})
    return TIME_ALIASES.get(name, name), known_unit(unit or "") or unit


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


class Rows:
    """Each method takes a line. It returns None for one that holds no reading, and raises
    ValueError with the cause for one that is at fault."""

    def __init__(self, anchors: Collection[str], clock: Clock) -> None:
        self._anchors, self._clock = anchors, clock
        self._header: list[str] = []
        self._columns: list[tuple[str, str | None]] = []
        self._separator = ","

    def csv(self, line: str) -> Record | None:
        if "from" in line.lower() and self._take_header(line):
            return None
        if not self._header:
            raise ValueError("no header with the columns from and to has come yet")
        cells = _split(line, self._separator)
        if is_comment(cells) or all(map(is_gap, cells)):
            return None
        if not is_number(cells[-1]) and (units := units_in(cells)) and any(units):
            pairs = zip(self._columns, units, strict=False)
            self._columns = [(name, own or unit) for (name, own), unit in pairs]
            return None
        if len(cells) != len(self._header):
            raise ValueError(f"it has {len(cells)} cells under a header of {len(self._header)}")
        return self._record(zip(self._columns, cells, strict=True))

    def jsonl(self, line: str) -> Record | None:
        try:
            fields = json.loads(line, parse_float=str, parse_int=str, parse_constant=str).items()
        except (AttributeError, RecursionError, ValueError):
            raise ValueError("it is not a JSON object") from None
        return self._record((_column(key), cell) for key, cell in fields if isinstance(cell, str))

    def _take_header(self, line: str) -> bool:
        for separator in _SEPARATORS:
            header = _split(line, separator)
            if {"from", "to"} <= {_column(title)[0] for title in header}:
                if header != self._header:
                    self._header, self._separator = header, separator
                    self._columns = list(map(_column, header))
                return True
        return False

    def _record(self, fields: Iterable[tuple[tuple[str, str | None], str]]) -> Record:
        cells: dict[str, str] = {}
        units: dict[str, str | None] = {}
        for (name, unit), cell in fields:
            if name in cells and (name in _UNITS or name in ("from", "to", "ref", "time")):
                raise ValueError(f"two columns are called '{name}'")
            if cell.strip() and not (name in _UNITS and is_gap(cell)):
                cells[name], units[name] = cell.strip(), unit
        for kind, sigma in SIGMAS.items():  # a sigma is in its reading's unit
            if sigma in units and kind in units:
                units[sigma] = units[sigma] or units[kind]
        values = {
            name: self._number(name, cells[name], units[name]) for name in cells.keys() & _UNITS
        }
        if not ("from" in cells and "to" in cells and values.keys() & SIGMAS):
            raise ValueError(f"it needs from, to and one of {', '.join(SIGMAS)}")
        tag, anchor = from_cell(cells["from"]), from_cell(cells["to"])
        ref = from_cell(cells.get("ref", ""))
        if "tdoa" in values and (ref in ("", tag, anchor) or tag in self._anchors):
            raise ValueError("a tdoa needs a tag in from, and a third node in ref")
        if tag not in self._anchors:
            _turn_about(values)
        elif anchor not in self._anchors:
            tag, anchor = anchor, tag
        else:
            raise ValueError("from and to are both anchors")
        if "time" in cells and units["time"] not in (None, "utc", "unix"):
            self._clock.unit = _known("time", units["time"], PER_SECOND)
        stamp, epoch = cells.get("time"), cells.get("epoch")
        return Record({anchor: values}, tag, whole=False, ref=ref, epoch=epoch, stamp=stamp)

    def _number(self, name: str, cell: str, unit: str | None) -> float:
        cell = cell.replace("\N{MINUS SIGN}", "-")
        if not is_number(cell) or ("," in cell and self._separator == ","):
            raise ValueError(f"its {name}, '{cell:.40}', is not a number")
        number = float(cell.replace(",", "."))
        if name not in SIGMAS and not 0 <= number < 1e6:
            raise ValueError(f"its {name} must be from 0 to 1e6")
        return number * (_UNITS[name][_known(name, unit, _UNITS[name])] if unit else 1)


def _known(name: str, unit: Any, units: Mapping[str, float]) -> str:
    if unit not in units:
        raise InputError(f"the column {name}: the unit '{unit}' is not one of {', '.join(units)}")
    return str(unit)


def _turn_about(values: dict[str, float]) -> None:
    """Angles that the tag read, as the anchor would read them."""
    if "local_azimuth" in values:
        raise ValueError("a local_azimuth must be read by an anchor, whose heading is known")
    if "azimuth" in values:
        values["azimuth"] += 180
    if "elevation" in values:
        values["elevation"] *= -1
