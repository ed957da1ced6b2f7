"""Matrix files: square, triangular, condensed, lists of pairs, and tables of features."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError, listed, suggestion
from locmds.io.sheets import (
    Row,
    Sheet,
    is_comment,
    is_gap,
    is_number,
    read_sheet,
    units_in,
    without_totals,
)
from locmds.io.tables import Table, from_cell, lookalikes
from locmds.io.text import PathLike, naming, uncollected
from locmds.limits import check_memory
from locmds.mds import dissimilarities as forms
from locmds.mds.dissimilarities import Dissimilarities
from locmds.mds.result import Embedding

Rows = list[Row]
_WEIGHTS = ("weight", "weights", "w")


@uncollected()
def read_matrix(path: PathLike) -> Dissimilarities:
    """Dissimilarities for `embed`, from text, .xlsx or .npy."""
    with naming(path):
        if Path(path).suffix == ".npy":
            try:
                array = np.load(path, mmap_mode="r")
            except (ValueError, EOFError) as error:
                raise InputError(f"this is not an array of numbers: {error}") from None
            return forms.as_dissimilarities(np.asarray(array))
        sheet = read_sheet(path)
        head, rows = _without_titles(sheet)
        order, unused = _layout([row for _, row in without_totals(head)])
        if order:
            head, rows = list(_reordered(head, order)), _reordered(rows, order)
        data = _by_form(sheet, head, rows)
        if unused:
            data.notes.append(f"Columns that were not used: {listed(map(repr, unused))} in {path}.")
        data.notes.extend(lookalikes(data.labels))
        return data


def _by_form(sheet: Sheet, head: Rows, rows: Iterator[Row]) -> Dissimilarities:
    width = max(len(row) for _, row in head)
    if width in (3, 4) and _lists_pairs([row for _, row in without_totals(head)], width):
        return _pairs(sheet, without_totals(list(rows)), width)
    if len(head) == 1 or width == 1:
        cells = [(line, cell) for line, row in rows for cell in row]
        vector = sheet.numbers(
            [cell for _, cell in cells], lambda k: f"{sheet.name}, line {cells[k][0]}"
        )
        return forms.from_square(forms.from_condensed(vector))
    check_memory(16 * width**2, f"a matrix of {width:,} columns")
    return _square(sheet, rows)


def _layout(head: list[list[str]]) -> tuple[list[int], list[str]]:
    """The order of columns that has the labels first, if they are not; and the titles of remarks.

    A matrix has one column of labels, which repeat its header. A list of pairs has two.
    """
    header, body = head[0], head[1:]
    if len(body) < 2 or max(map(len, body)) != len(header):
        return [], []

    def column(k: int) -> list[str]:
        return [row[k] for row in body if k < len(row) and not is_gap(row[k])]

    columns = range(len(header))
    texts = [k for k in columns if not any(is_number(row[k]) for row in head if k < len(row))]
    texts = [k for k in texts if column(k)]
    titles = set(_folded(header))
    labels = [k for k in texts if len(titles & set(_folded(column(k)))) == len(body)][:1]
    if labels:
        named = set(_folded(column(labels[0])))
        texts = [k for k in texts if _folded([header[k]])[0] not in named or k in labels]
    else:
        labels = [k for k in texts if len(column(k)) == len(body)][:2]
        if len(labels) < 2:
            return [], []
    values = [k for k in columns if k not in texts]
    values.sort(key=lambda k: len(labels) == 2 and header[k].strip().lower() in _WEIGHTS)
    order = labels + values
    return [] if order == list(columns) else order, [header[k] for k in texts if k not in labels]


def _reordered(rows: Iterable[Row], order: list[int]) -> Iterator[Row]:
    return ((line, [row[k] if k < len(row) else "" for k in order]) for line, row in rows)


def _without_titles(sheet: Sheet) -> tuple[Rows, Iterator[Row]]:
    """The first rows and all rows, without comments, what is above the table, and its units."""
    head = [(line, row) for line, row in sheet.head if not is_comment(row)]
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in head]
    titles = next((k for k, count in enumerate(filled) if count > 1), 0)
    if not head:
        raise InputError("the file holds only comments")
    if titles and filled[titles] == 2 and is_number(head[titles][1][1]):  # the tip of a triangle
        titles -= 1
    if len(head) > titles + 2 and _groups_titles(*(row for _, row in head[titles : titles + 2])):
        titles += 1
    skipped = {line for line, _ in head[:titles]}
    if len(head) > titles + 2 and _gives_units(*(row for _, row in head[titles : titles + 2])):
        skipped.add(head[titles + 1][0])
    return [item for item in head if item[0] not in skipped], (
        item for item in sheet.rows if item[0] not in skipped and not is_comment(item[1])
    )


def _groups_titles(row: list[str], below: list[str]) -> bool:
    """Whether a row only names groups of the titles below it, as merged cells do."""
    words, titles = ([c for c in cells if not is_gap(c)] for cells in (row, below))
    merged = any(b.strip() and not a.strip() for a, b in zip(row[1:], below[1:], strict=False))
    whole = len(titles) >= max(len(words), len(below) - 1)
    return merged and whole and not any(map(is_number, words + titles))


def _gives_units(header: list[str], row: list[str]) -> bool:
    """A label may look like a unit, and a first row of gaps like a row of dashes."""
    units, first = units_in(row), row[0].strip()
    return bool(units and (any(units) or not first) and not (first and first in header))


def _lists_pairs(rows: list[list[str]], width: int) -> bool:
    if (
        any(len(row) < 3 or not (row[0].strip() and row[1].strip()) for row in rows[1:])
        or len(rows[0]) < 3
    ):
        return False
    labels = [row[0].strip() for row in rows[1:]]
    if (set(_folded(rows[0][1:])) <= set(_folded(labels)) and len(set(labels)) == len(labels)) or (
        labels and not rows[0][0].strip()
    ):
        return False
    texts = any(not is_number(row[1]) and not is_gap(row[1]) for row in rows[1:])
    diagonal = zip(rows[::-1], range(width - 1, -1, -1), strict=False)
    return (
        texts
        or len(rows) > width + 1
        or any(row[k:][:1] not in ([], [""]) and row[k].strip("0., ") for row, k in diagonal if k)
    )


def _folded(cells: list[str]) -> list[str]:
    return [from_cell(cell).casefold() for cell in cells]


def _pairs(sheet: Sheet, rows: Rows, width: int) -> Dissimilarities:
    weighted, unused = width == 4, []
    if not is_number(rows[0][1][2]) and not is_gap(rows[0][1][2]):
        weighted = weighted and rows[0][1][-1].strip().lower() in _WEIGHTS
        unused = [] if weighted else [title for title in rows[0][1][3:] if title.strip()]
        rows = rows[1:]

    def place(k: int) -> str:
        return f"{sheet.name}, line {rows[k][0]}"

    for k, (_, row) in enumerate(rows):
        if not 2 <= len(row) <= width:
            raise InputError(f"{place(k)}: expected two labels and a value")
    numbers = [
        sheet.numbers([[*row, "", ""][c] for _, row in rows], place) for c in (2, 3)[: 1 + weighted]
    ]
    label = cache(from_cell)
    ends = ([label(row[end]) for _, row in rows] for end in (0, 1))
    data = forms.from_pairs(list(zip(*ends, *(n.tolist() for n in numbers), strict=True)), place)
    data.notes.extend(
        f"The column '{title}' was not used; weights go under 'weight'." for title in unused
    )
    return data


def _square(sheet: Sheet, rows: Iterator[Row]) -> Dissimilarities:
    """Labels may be numbers, so the shape of the table decides where they are."""
    top_line, top = next(rows)
    names, lines, values = [], [], []
    for line, row in rows:
        names.append(row[0])
        lines.append(line)
        values.append(
            sheet.numbers(row[1:], lambda k, line=line: f"{sheet.name}, line {line}, cell {k + 2}")
        )
    if _folded(names[-1:]) == ["total"] and _ends_in_sum([row[:1].sum() for row in values]):
        del names[-1], lines[-1], values[-1]
    if _folded(top[-1:]) == ["total"] and all(map(_ends_in_sum, values)):
        top, values = top[:-1], [row[:-1] for row in values]
    count, width = 1 + len(values), max(len(top), 1 + max(map(len, values)))
    worded = any(not is_number(cell) and not is_gap(cell) for cell in top[1:])
    corner_is_value = is_number(top[0]) and (
        not float(top[0].strip().replace(",", ".")) or not any(top[1:])
    )
    short_header = count == width and len(top) == width - 1 and _folded(top) == _folded(names)
    header = (
        worded
        or short_header
        or count == width + 1
        or (count == width and any(top[1:]) and not corner_is_value)
    )
    labelled = count != width + 1 and (header or count != width or not corner_is_value)
    labelled |= not any(is_number(name) or is_gap(name) for name in names)
    if not header:
        names, lines = [top[0], *names], [top_line, *lines]
        values.insert(
            0, sheet.numbers(top[1:], lambda k: f"{sheet.name}, line {top_line}, cell {k + 2}")
        )
    labels: Any = [from_cell(name) for name in names] if labelled else None
    if not labelled:
        firsts = sheet.numbers(names, lambda k: f"{sheet.name}, line {lines[k]}, cell 1")
        values = list(map(np.append, firsts, values))
    if not header:
        square = forms.square_from_rows(values)
        return forms.from_square(square, labels or [str(k + 1) for k in range(len(square))])
    columns = [from_cell(cell) for cell in (top[1:] if labelled and not short_header else top)]
    while columns and not columns[-1]:
        columns.pop()
    for line, numbers in zip(lines, values, strict=True):
        if not np.isnan(numbers[len(columns) :]).all():
            raise InputError(
                f"{sheet.name}, line {line}: more values than the {len(columns)} labels above"
            )
    values, labels = [row[: len(columns)] for row in values], labels or columns
    if not columns:
        raise InputError(f"{sheet.name}, line {top_line}: the header has no labels")
    shifted = _folded(columns[1:]) == _folded(labels[:-1])
    if shifted and columns[0] not in labels:  # as R prints a dist
        columns = labels = [columns[0], *labels]
        values.insert(0, np.empty(0))
    if len(labels) != len(columns):
        odd = next(iter(sorted(set(labels) ^ set(columns))), labels[-1])
        raise InputError(
            f"{len(labels)} rows but {len(columns)} columns; '{odd}' is not once in each. "
            "For a table of features, give --metric."
        )
    if len(values) != len(labels):
        raise InputError(f"{len(values)} rows of values under {len(labels)} labels")
    sizes = [len(row) for row in values]
    square, upper = forms.blank(len(labels)), sizes == list(range(sizes[0], sizes[-1] - 1, -1))
    for target, size, numbers in zip(square, sizes, values, strict=True):
        target[slice(len(target) - size, None) if upper else slice(size)] = numbers
    return forms.from_square(square, labels, columns)


def _ends_in_sum(values: Any) -> bool:
    """Whether this row or column of a matrix ends in a margin, and not in a point called Total."""
    return len(values) > 2 and bool(np.isclose(np.nansum(values[:-1]), values[-1], rtol=0.005))


@uncollected()
def read_features(path: PathLike) -> tuple[list[str], dict[str, Array]]:
    """Row labels, and columns by name. The labels are a first column without a title, the column
    `id`, or else the first column of text that never repeats."""
    sheet = read_sheet(path)
    with naming(path):
        rows = list(_without_titles(sheet)[1])
    titles = [from_cell(cell) for cell in rows[0][1]]
    if all(map(is_number, titles)):
        titles = [f"column {k + 1}" for k in range(len(titles))]
    else:
        rows = without_totals(rows[1:])
    if rows and all(len(row) == len(titles) + 1 for _, row in rows):  # as R writes row names
        titles.insert(0, "")
    for line, row in rows:
        if "".join(row[len(titles) :]).strip():
            raise InputError(
                f"{path}, line {line}: {len(row)} cells under a header of {len(titles)}"
            )
    cells = [[row[k] if k < len(row) else "" for _, row in rows] for k in range(len(titles))]
    labels = [str(k + 1) for k in range(len(rows))]
    named = [k for k, title in enumerate(titles) if title.lower() == "id" or not (title or k)]
    distinct = [
        k
        for k, column in enumerate(cells)
        if len(set(column)) == len(rows) and not any(map(is_number, column))
    ]
    for k in (named + distinct)[:1]:
        labels = [from_cell(cell) for cell in cells.pop(k)]
        del titles[k]
    columns: dict[str, Array] = {}
    for title, column in zip(titles, cells, strict=True):
        given = [cell for cell in column if not is_gap(cell)]
        if title in columns:
            raise InputError(f"{path}: two columns are called '{title}'; rename one")
        if 2 * sum(map(is_number, given)) > len(given):
            columns[title] = sheet.numbers(
                column, lambda k, title=title: f"{path}, line {rows[k][0]}, column {title}"
            )
        elif given:
            columns[title] = np.array(
                [None if is_gap(cell) else from_cell(cell) for cell in column]
            )
    return labels, columns


def take_column(columns: dict[str, Array], name: str, path: PathLike) -> list[str]:
    """Remove a column, and return it as text."""
    if name not in columns:
        raise InputError(f"{path}: there is no column '{name}'. {suggestion(name, columns)}")
    return [
        "" if cell is None or cell != cell else f"{cell:g}" if isinstance(cell, float) else cell
        for cell in columns.pop(name)
    ]


def read_groups(path: PathLike, labels: list[str]) -> list[str]:
    """Each label's group, from a file of id,group."""
    table = Table(path, ("id", "group"))
    groups = dict(zip(table.texts("id"), map(from_cell, table.cells("group")), strict=True))
    return [groups.get(label, "") for label in labels]


def read_points(path: PathLike, labels: list[Any], every: bool = False) -> dict[Any, Array]:
    """Coordinates by label, from a file as `embed` writes it."""
    table, known = Table(path, ("id",)), {str(label): label for label in labels}
    axes = [name for name in table.names if re.fullmatch(r"[xyz]|x\d+", name)] or ["x"]
    axes.sort(key=lambda name: (len(name), name))
    if axes[0] not in table:
        raise InputError(f"{table.place()}: the header has no column x")
    ids, points = table.texts("id"), np.column_stack([table.numbers(axis) for axis in axes])
    for name in set(ids) - known.keys() or (known.keys() - set(ids) if every else ()):
        raise InputError(f"{path}: '{name}' is not in both this file and the matrix")
    return {known[name]: point for name, point in zip(ids, points, strict=True)}


def coordinates_table(embedding: Embedding) -> dict[str, Any]:
    dim = embedding.positions.shape[1]
    axes = "xyz"[:dim] if dim <= 3 else [f"x{k + 1}" for k in range(dim)]
    table = {"id": embedding.labels, **dict(zip(axes, embedding.positions.T, strict=True))}
    return table | ({"group": embedding.groups + 1} if embedding.groups.any() else {})
