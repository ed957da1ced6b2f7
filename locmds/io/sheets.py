"""The cells of a text file or a workbook, as people save them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.io.text import PathLike, read_text
from locmds.io.units import known_unit
from locmds.limits import LARGEST_NUMBER, check_limit

Row = tuple[int, list[str]]  # a line's number, and its cells
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_GAPS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|count|(?P<mean>mean|average)):?", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    """The cells of a file, without its empty rows."""

    name: str
    head: list[Row]  # the first rows
    rows: Iterator[Row]  # all of them, to be read once
    separator: str

    def numbers(self, cells: Sequence[str], place: Any) -> Array:
        """Cells as numbers, with NaN for a gap. `place(k)` names the k-th cell."""
        try:
            values = np.array([cell or "nan" for cell in cells], dtype=float)
            if "_" not in "".join(cells) and not (np.abs(values) > LARGEST_NUMBER).any():
                return values
        except ValueError:
            pass
        values = np.array(self.numerals(cells, place), dtype=float)
        for k in np.flatnonzero(np.abs(values) > LARGEST_NUMBER)[:1].tolist():
            raise InputError(f"{place(k)}: {cells[k]:.40} is past the limit of {LARGEST_NUMBER:g}")
        return values

    def numerals(self, cells: Sequence[str], place: Any) -> list[str]:
        """Cells as Python spells numbers, with every digit kept."""
        cells = [cell.strip().replace("\N{MINUS SIGN}", "-") for cell in cells]
        for k, cell in enumerate(cells):
            if cell.lower() in _GAPS:
                cells[k] = "nan"
            elif not NUMBER.fullmatch(cell):
                raise InputError(f"{place(k)}: '{cell:.40}' is not a finite number")
        if commas := [k for k, cell in enumerate(cells) if "," in cell]:
            grouped = self.separator != ";" and all(_THOUSANDS.fullmatch(cells[k]) for k in commas)
            if grouped or "." in "".join(cells):
                raise InputError(
                    f"{place(commas[0])}: in '{cells[commas[0]]}' the comma may mark decimals or "
                    "thousands. Write every number with a decimal point and no grouping."
                )
        return [cell.replace(",", ".") for cell in cells]


def read_sheet(path: PathLike) -> Sheet:
    """Text with any common separator, or the first visible sheet of an .xlsx workbook."""
    read = _workbook_rows if Path(path).suffix.lower() == ".xlsx" else _text_rows
    name, numbered, separator = read(path)
    rows = ((line, row) for line, row in numbered if any(map(str.strip, row)))
    head = list(islice(rows, 100))
    if not head:
        raise InputError(f"{path}: the file is empty")
    return Sheet(name, head, chain(head, rows), separator)


def _text_rows(path: PathLike) -> tuple[str, Iterable[Row], str]:
    from clevercsv import Detector

    lines = io.StringIO(read_text(path, "bytes of table"), newline=None).readlines()
    check_limit("characters on a line", max(map(len, lines), default=0), path)
    # The detector takes half a second a megabyte, so it sees only the end, which has no titles.
    end = islice((line for line in reversed(lines) if line.strip() and line[0] != "#"), 20)
    dialect = Detector().detect(
        "\n".join(line.strip("\n ")[-300:] for line in end), delimiters=",;\t|"
    )
    separator = (dialect and dialect.delimiter) or " "
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)

    def rows() -> Iterator[Row]:
        try:
            yield from ((reader.line_num, row) for row in reader)
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: {error}; is a quote left open?"
            ) from None

    return str(path), rows(), separator


def _workbook_rows(path: PathLike) -> tuple[str, Iterable[Row], str]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        check_limit("bytes of table", Path(path).stat().st_size, path)
        with CalamineWorkbook.from_path(path) as book:
            shown = [
                about.name
                for about in book.sheets_metadata
                if (about.typ, about.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            ]
            sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in shown)
            sheet = next((sheet for sheet in sheets if sheet.height), None)
            if sheet is None:
                raise InputError(f"{path}: every visible sheet of the workbook is empty")
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            name = f"{path}" + f" (only its sheet '{sheet.name}' is read)" * (len(shown) > 1)
    except (CalamineError, OSError) as error:
        raise InputError(f"{path}: cannot read the workbook: {error}") from None
    return name, enumerate((list(map(_as_shown, row)) for row in cells), 1), "\t"


def _as_shown(cell: Any) -> str:
    """A workbook stores the id 7 as 7.0, and an error as an object with a value such as #REF!."""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return str(getattr(cell, "value", cell))


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell.strip()))


def is_gap(cell: str) -> bool:
    return cell.strip().lower() in _GAPS


def is_comment(row: Sequence[str]) -> bool:
    """`# words` is a comment, but `#7` may be an id."""
    return row[0][:1] == "#" and (row[0][1:2] in " #" or not any(row[1:]))


def units_in(row: Sequence[str]) -> list[str | None] | None:
    """The unit in each cell, if this is a row of units such as `,m,(cm),-`."""
    cells = [cell.strip(" ()[]").lower() for cell in row]
    units = [known_unit(cell) for cell in cells]
    others = {cell for cell, unit in zip(cells, units, strict=True) if not unit}
    return units if others <= {"", "-", "unit", "units"} else None


def without_totals(rows: list[Row]) -> list[Row]:
    """A last row called Total is dropped if it does sum up the others; else that is its name."""
    end = len(rows)
    while end > 1 and _summary_label(rows[end - 1][1]):
        end -= 1
    above = rows[:end]
    return above + [(line, row) for line, row in rows[end:] if not _sums_up(row, above)]


def _summary_label(row: list[str]) -> re.Match[str] | None:
    words = [cell.strip() for cell in row if not is_number(cell) and not is_gap(cell)]
    return _SUMMARY.fullmatch(words[0]) if len(words) == 1 else None


def _sums_up(summary: list[str], above: list[Row]) -> bool:
    def numbers(rows: Iterable[list[str]], k: int) -> list[float]:
        cells = (row[k] for row in rows if k < len(row))
        return [float(cell.replace(",", ".")) for cell in cells if is_number(cell)]

    label, columns = _summary_label(summary), [k for k, c in enumerate(summary) if is_number(c)]
    for k in columns:
        [shown], values = numbers([summary], k), numbers((row for _, row in above), k)
        result = sum(values) / (len(values) if values and label and label["mean"] else 1)
        # A spreadsheet may show the result rounded to a whole number, or to three digits.
        if shown == len(above) or math.isclose(shown, result, rel_tol=0.005, abs_tol=0.5):
            return True
    return not columns
