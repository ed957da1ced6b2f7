"""Sheets under a header, and tables written so that a spreadsheet leaves them alone."""

import csv
import difflib
import re
import sys
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any, TextIO

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError, listed
from locmds.io.sheets import NUMBER, is_comment, read_sheet, units_in, without_totals
from locmds.io.text import PathLike, replacing
from locmds.io.units import ANGLES, known_unit, sexagesimal, unpacked

_FORMULA = re.compile(rf"'*(?:[=@\t\r]|(?!{NUMBER.pattern}$)[-+].*\w)", re.DOTALL)
_UNIT = re.compile(
    r"(.+?)\s*(?:[(\[]\s*(?:in )?(.*?)\s*[)\]]"
    r"|[ _/]+(?:in )?(m|cm|mm|km|ft|s|ms|us|ns|deg|rad|gon|dms|dbm))"
)
# Other people's words for our columns. They are only suggested, since each has other meanings too.
_SYNONYMS = {
    **dict.fromkeys(["distance", "dist", "tof"], "range"),
    **dict.fromkeys(["bearing", "angle", "aoa"], "azimuth"),
    **dict.fromkeys(["sigma", "sd", "std", "stdev"], "range_sigma"),
    "height": "z",
    "yaw": "heading",
}
_CLOSE = 0.75  # difflib's ratio: one wrong letter in four


class Table:
    """A sheet under a header row. Names are matched in any letter case and may carry a unit."""

    def __init__(
        self,
        path: PathLike,
        required: Collection[str],
        renames: Mapping[str, str] | None = None,
        aliases: Mapping[str, str] | None = None,
        header_has: Collection[str] = (),
    ) -> None:
        """`renames` maps our names to the file's. `aliases` stand in for a name that is absent.

        The header is the first row with the `required` names, and with some of `header_has`.
        """
        self.sheet = sheet = read_sheet(path)
        theirs = {plain_title(their): our for our, their in (renames or {}).items()}
        candidates = [[name_and_unit(cell, theirs) for cell in row] for _, row in sheet.head]
        for alias, name in (aliases or {}).items():
            for titles in candidates:
                if name not in dict(titles):
                    titles[:] = [
                        (name if title == alias else title, unit) for title, unit in titles
                    ]
        lacking = [[name for name in required if name not in dict(row)] for row in candidates]
        start = min(
            range(len(lacking)),
            key=lambda k: (
                len(lacking[k]),
                -min(sum(name in header_has for name, _ in candidates[k]), 2),
                len(candidates[k]) < 2,
            ),
        )
        (self.header_line, header), parsed = sheet.head[start], candidates[start]
        self.titles = [cell.strip() for cell in header]
        self.names, self.units = [name for name, _ in parsed], dict(parsed)
        self.require(*required)
        numbered = islice(sheet.rows, start + 1, None)
        kept = [(line, row) for line, row in numbered if row != header and not is_comment(row)]
        if kept and (units := units_in(kept[0][1])):
            for name, unit in zip(self.names, units, strict=False):
                self.units[name] = self.units[name] or unit
            del kept[0]
        kept = without_totals(kept)
        self._used: set[str] = set()
        for line, row in kept:
            if len(row) > len(header) and "".join(row[len(header) :]).strip():
                raise InputError(
                    f"{path}, line {line}: {len(row)} cells under a header of {len(header)}. "
                    f"Does a number or a name hold the separator '{sheet.separator}'?"
                )
        self.lines = [line for line, _ in kept]
        padding = [""] * len(header)
        self._columns = [
            c[1:] for c in zip_longest(padding, *(row for _, row in kept), fillvalue="")
        ]

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self:
                raise InputError(
                    f"{self.place()}: the header has no column '{name}' (it reads "
                    f"{', '.join(self.titles):.120}). Rename a column, or use --columns "
                    f"{name}=NAME."
                )

    def place(self, row: int | None = None, name: str | None = None) -> str:
        line = self.header_line if row is None else self.lines[row]
        return f"{self.sheet.name}, line {line}" + (f", column {name}" if name else "")

    def cells(self, name: str) -> Sequence[str]:
        if self.names.count(name) > 1:
            raise InputError(f"{self.place()}: two columns are called '{name}'; rename one")
        self._used.add(name)
        return self._columns[self.names.index(name)]

    def texts(self, name: str) -> list[str]:
        """A column of ids or labels, none of them empty."""
        cells = self.cells(name)
        clean = {cell: from_cell(cell) for cell in set(cells)}
        texts = [clean[cell] for cell in cells]
        if "" in clean.values():
            raise InputError(f"{self.place(texts.index(''), name)}: the cell is empty")
        return texts

    def numbers(self, name: str) -> Array:
        return self.sheet.numbers(self.cells(name), lambda row: self.place(row, name))

    def unit(self, name: str, units: Mapping[str, float], chosen: str | None = None) -> str:
        """The unit that the header or the user gives a column, or else the first of `units`."""
        stated = known_unit(self.units[name] or "") or self.units[name]
        for unit in filter(None, (stated, chosen)):
            if unit not in units:
                raise InputError(
                    f"{self.place(name=name)}: the unit '{unit}' is not one of {', '.join(units)}"
                )
        if stated and chosen and stated != chosen:
            raise InputError(
                f"{self.place(name=name)}: the header says {stated}, but {chosen} was asked for"
            )
        return stated or chosen or next(iter(units))

    def in_si(
        self,
        name: str,
        units: Mapping[str, float],
        chosen: str | None = None,
        gaps: Collection[float] = (),
    ) -> Array:
        """A column in metres or radians. A number that is one of `gaps` is missing."""
        unit = self.unit(name, units, chosen)
        if units is ANGLES and unit in ("deg", "dms"):
            return np.asarray(self.degrees(name, gaps=gaps, packed=unit == "dms") * units[unit])
        values = self.numbers(name)
        return np.where(np.isin(values, list(gaps)), np.nan, values * units[unit])

    def degrees(
        self, name: str, sides: str = "", gaps: Collection[float] = (), packed: bool = False
    ) -> Array:
        """Decimal degrees, or degrees, minutes and seconds. See `sexagesimal` and `unpacked`."""
        cells = self.cells(name)
        spelled = np.full(len(cells), np.nan)
        try:
            values = self.numbers(name)
        except InputError:
            spelled = np.array([sexagesimal(cell, sides) for cell in cells])
            plain = np.where(np.isnan(spelled), np.array(cells, object), "").tolist()
            values = self.sheet.numbers(plain, lambda row: self.place(row, name))
        values[np.isin(values, list(gaps))] = np.nan
        degrees = unpacked(values) if packed else values
        for row in np.flatnonzero(np.isnan(degrees) & ~np.isnan(values))[:1].tolist():
            raise InputError(f"{self.place(row, name)}: '{cells[row]}' is not DDD.MMSS")
        return np.where(np.isnan(spelled), degrees, spelled)

    def unused(self, ours: Collection[str], expected: Collection[str] = ()) -> list[str]:
        """The columns that hold something and were not read, each with our name that it is near."""
        absent = [name for name in ours if name not in self]
        near = {word: name for word, name in _SYNONYMS.items() if name in absent}
        near |= {name: name for name in absent}
        hinted, others = [], []
        for title, name, cells in zip(self.titles, self.names, self._columns, strict=False):
            if not title or name in self._used or name in expected or not "".join(cells).strip():
                continue
            if name not in ours and (close := difflib.get_close_matches(name, near, 1, _CLOSE)):
                hinted.append(f"'{title:.40}' (did you mean '{near[close[0]]}'?)")
            else:
                others.append(f"'{title:.40}'")
        titles = hinted + others
        return [f"{listed(titles[:20], len(titles))} in {self.sheet.name}"] if titles else []


def plain_title(title: str) -> str:
    return unicodedata.normalize("NFKC", title).strip().lower()


def as_aliases(renames: Mapping[str, str], ours: Collection[str]) -> dict[str, str]:
    """For a file that may have either our names, or those that the user gave for another file."""
    return {name_and_unit(renames[name], {})[0]: name for name in ours if name in renames}


def lookalikes(ids: Iterable[Any]) -> list[str]:
    """A finding on ids that may be one id typed in two ways, such as A1 and a1, or 7 and 7.0."""
    first: dict[str, str] = {}
    pairs = []
    for name in map(str, ids):
        if (
            other := first.setdefault(plain_title(name).removesuffix(".0").rstrip("."), name)
        ) != name:
            pairs.append(f"'{other}' and '{name}'")
    return [f"These ids look alike, but were taken as different: {listed(pairs)}."] * bool(pairs)


def name_and_unit(title: str, theirs: Mapping[str, str]) -> tuple[str, str | None]:
    title = plain_title(title.strip().lstrip("#"))
    match = _UNIT.fullmatch(title) if len(title) < 100 else None
    name, unit = (match[1], match[2] or match[3]) if match else (title, None)
    if title in theirs or name in theirs:
        return theirs.get(title) or theirs[name], unit
    # A column that another one is mapped over is not that column.
    return ("" if name in theirs.values() else re.sub(r"[ -]+", "_", name)), unit


def from_cell(cell: str) -> str:
    """Undo `to_cell`. An accent is the same however a system stored it."""
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def to_cell(value: Any) -> str:
    """A number to twelve digits, nothing for NaN, and an apostrophe before would-be formulas."""
    if isinstance(value, float):
        return "" if value != value else f"{value + 0:.12g}"
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) else text


def write_table(path: PathLike | None, columns: Mapping[str, Any]) -> None:
    """Write CSV to a file, whole or not at all, or to standard output."""
    if path is None:
        _write(sys.stdout, columns)
        sys.stdout.flush()
        return
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        _write(file, columns)


def _write(file: TextIO, columns: Mapping[str, Any]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(to_cell, columns))
    for first in range(0, len(next(iter(columns.values()))), 50_000):
        writer.writerows(
            zip(*(_cells(c[first : first + 50_000]) for c in columns.values()), strict=True)
        )


def _cells(values: Any) -> Iterable[Any]:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        if values.dtype.kind != "f":
            return list(values.tolist())
        return ["" if value != value else f"{value:.12g}" for value in (values + 0).tolist()]
    cells = {value: to_cell(value) for value in set(values)}
    return [cells[value] if value == value else "" for value in values]
