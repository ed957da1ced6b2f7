"""Tables as people save them, and tables written so that a spreadsheet leaves them alone."""

import csv
import io
import re
import sys
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.io.text import PathLike, read_text, replacing
from locmds.limits import LARGEST_NUMBER, check_limit

_GAPS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_FORMULA = re.compile(rf"'*(?:[=@\t\r]|(?!{_NUMBER.pattern}$)[-+].*\w)", re.DOTALL)
_UNIT = re.compile(
    r"(.+?)\s*(?:[(\[]\s*(?:in )?(.*?)\s*[)\]]|[ _/]+(?:in )?(m|cm|mm|km|ft|deg|rad|dbm))"
)


@dataclass(frozen=True)
class Sheet:
    """The cells of a file, without its empty rows."""

    name: str
    head: list[tuple[int, list[str]]]  # the first rows, with their line numbers
    rows: Iterator[tuple[int, list[str]]]  # all of them, to be read once
    separator: str

    def numbers(self, cells: Sequence[str], place: Any) -> Array:
        """Cells as numbers, with NaN for a gap. `place(k)` names the k-th cell."""
        joined = "".join(cells)
        try:
            values = np.array([cell or "nan" for cell in cells], dtype=float)
            if "_" not in joined and not (np.abs(values) > LARGEST_NUMBER).any():
                return values
        except ValueError:
            pass
        cells = [cell.strip().replace("\N{MINUS SIGN}", "-") for cell in cells]
        for k, cell in enumerate(cells):
            if cell.lower() in _GAPS:
                cells[k] = "nan"
            elif not _NUMBER.fullmatch(cell):
                raise InputError(f"{place(k)}: '{cell:.40}' is not a finite number")
            elif abs(float(cell.replace(",", "."))) > LARGEST_NUMBER:
                raise InputError(f"{place(k)}: {cell:.40} is past the limit of {LARGEST_NUMBER:g}")
        if commas := [k for k, cell in enumerate(cells) if "," in cell]:
            grouped = self.separator != ";" and all(_THOUSANDS.fullmatch(cells[k]) for k in commas)
            if grouped or "." in joined:
                raise InputError(
                    f"{place(commas[0])}: in '{cells[commas[0]]}' the comma may mark decimals or "
                    "thousands. Write every number with a decimal point and no grouping."
                )
        return np.array([cell.replace(",", ".") for cell in cells], dtype=float)


def read_sheet(path: PathLike) -> Sheet:
    """Text with any common separator, or the first sheet of an .xlsx workbook."""
    read = _workbook_rows if Path(path).suffix.lower() == ".xlsx" else _text_rows
    numbered, separator = read(path)
    rows = ((line, row) for line, row in numbered if any(map(str.strip, row)))
    head = list(islice(rows, 100))
    if not head:
        raise InputError(f"{path}: the file is empty")
    return Sheet(str(path), head, chain(head, rows), separator)


def _text_rows(path: PathLike) -> tuple[Iterable[tuple[int, list[str]]], str]:
    from clevercsv import Detector

    lines = io.StringIO(read_text(path, "bytes of table"), newline=None).readlines()
    check_limit("characters on a line", max(map(len, lines), default=0), path)
    body = [line[:300].strip("\n ") for line in lines[:60] if line.strip() and line[0] != "#"]
    sample = "\n".join(body[-20:])
    dialect = Detector().detect(sample, delimiters=[c for c in ",;\t|" if c in sample] or [" "])
    separator = (dialect and dialect.delimiter) or ","
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)

    def rows() -> Iterator[tuple[int, list[str]]]:
        try:
            yield from ((reader.line_num, row) for row in reader)
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: {error}; is a quote left open?"
            ) from None

    return rows(), separator


def _workbook_rows(path: PathLike) -> tuple[Iterable[tuple[int, list[str]]], str]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        check_limit("bytes of table", Path(path).stat().st_size, path)
        with CalamineWorkbook.from_path(path) as book:
            sheet = book.get_sheet_by_index(0, load_merged_cells=False)
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except (CalamineError, OSError) as error:
        raise InputError(f"{path}: cannot read the workbook: {error}") from None
    return enumerate((list(map(_as_shown, row)) for row in cells), 1), "\t"


def _as_shown(cell: Any) -> str:
    """A workbook stores the id 7 as 7.0, and an error as an object with a value such as #REF!."""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return str(getattr(cell, "value", cell))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def is_gap(cell: str) -> bool:
    return cell.strip().lower() in _GAPS


def is_comment(row: Sequence[str]) -> bool:
    """`# words` is a comment, but `#7` may be an id."""
    return row[0][:1] == "#" and (row[0][1:2] in " #" or not any(row[1:]))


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
        """`renames` maps our names to the file's. `aliases` stand in for a name that is absent."""
        self.sheet = sheet = read_sheet(path)
        theirs = {their.strip().lower(): our for our, their in (renames or {}).items()}
        candidates = [[_name_and_unit(cell, theirs) for cell in row] for _, row in sheet.head]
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
                not any(name in header_has for name, _ in candidates[k]),
                len(candidates[k]) < 2,
            ),
        )
        (self.header_line, header), parsed = sheet.head[start], candidates[start]
        for name in lacking[start]:
            raise InputError(
                f"{path}, line {self.header_line}: the header has no column '{name}' (it reads "
                f"{', '.join(header):.120}). Rename a column, or use --columns {name}=NAME."
            )
        self.titles = [cell.strip() for cell in header]
        self.names, self.units = [name for name, _ in parsed], dict(parsed)
        numbered = islice(sheet.rows, start + 1, None)
        kept = [(line, row) for line, row in numbered if row != header and not is_comment(row)]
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

    def place(self, row: int | None = None, name: str | None = None) -> str:
        line = self.header_line if row is None else self.lines[row]
        return f"{self.sheet.name}, line {line}" + (f", column {name}" if name else "")

    def cells(self, name: str) -> Sequence[str]:
        if self.names.count(name) > 1:
            raise InputError(f"{self.place()}: two columns are called '{name}'; rename one")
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


def _name_and_unit(title: str, theirs: Mapping[str, str]) -> tuple[str, str | None]:
    title = title.strip().lstrip("#").strip().lower()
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
