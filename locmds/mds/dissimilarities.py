"""Any form of dissimilarities as one checked square matrix."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from locmds.arrays import Array, as_floats, kernel
from locmds.errors import InputError
from locmds.limits import check_memory

_LARGEST = 1e60  # its fourth power must be a float


@dataclass(frozen=True)
class Dissimilarities:
    """A symmetric matrix, with NaN for a gap. It may be the caller's own array: never write to
    it."""

    matrix: Array
    labels: list[Any]
    complete: bool
    square_sums: Array  # of each row's known values
    fourth_sum: float  # of all values
    notes: list[str] = field(default_factory=list)
    weights: Array | None = None  # from a list of pairs


def as_dissimilarities(data: Any, labels: Sequence[Any] | None = None) -> Dissimilarities:
    """From a square or triangular matrix, a condensed vector, a list of pairs or a DataFrame."""
    if isinstance(data, Dissimilarities):
        return data
    if isinstance(data, Mapping):
        return from_pairs([(*pair, value) for pair, value in data.items()])
    if hasattr(data, "columns"):
        if data.shape[1] == data.shape[0] + 1 and set(data.iloc[:, 0]) == set(data.columns[1:]):
            data = data.set_index(data.columns[0])
        if not _is_pairs(cells := data.to_numpy()):
            rows, columns = list(data.index), list(data.columns)
            rows = (
                columns if rows == list(range(len(columns))) and set(rows) != set(columns) else rows
            )
            return from_square(_floats(cells, rows, columns), rows, columns)
        data = list(data.itertuples(index=False))
    if _is_pairs(data):
        return from_pairs(data)
    if isinstance(data, list | tuple) and all(np.ndim(row) == 1 for row in data):
        data = square_from_rows([_floats([row], [k])[0] for k, row in enumerate(data)])
    matrix = _floats(data)
    return from_square(from_condensed(matrix) if matrix.ndim == 1 else matrix, labels)


def _is_pairs(data: Any) -> bool:
    try:
        widths, corner = {len(row) for row in data[:50]}, data[0][:2]
    except (TypeError, IndexError):
        return False
    if widths not in ({3}, {4}):
        return False
    if all(isinstance(cell, str) for cell in corner):
        return True
    return (
        {len(data)} != widths
        and all(isinstance(c, int | np.integer) for c in corner)
        and corner[0] != corner[1]
    )


def _floats(data: Any, rows: Sequence[Any] = (), columns: Sequence[Any] = ()) -> Array:
    if isinstance(data, np.ndarray):
        check_memory(
            data.size * (4 if data.dtype == np.float32 else 8), f"a matrix of shape {data.shape}"
        )
    if getattr(data, "dtype", None) == np.float32:
        return np.asarray(np.ma.filled(data, np.nan))
    try:
        return as_floats(data)
    except (TypeError, ValueError):
        for (i, j), cell in np.ndenumerate(
            np.array(data, dtype=object, ndmin=2).reshape(len(data), -1)
        ):
            try:
                float(np.nan if cell is None else cell)
            except (TypeError, ValueError):
                place = f"row {rows[i] if rows else i}, column {columns[j] if columns else j}"
                raise InputError(f"{place}: {cell!r} is not a number") from None
        raise InputError("the dissimilarities must be an array of numbers") from None


def blank(n: int) -> Array:
    check_memory(8 * n * n, f"a matrix of {n:,} points")
    return np.full((n, n), np.nan)


def from_condensed(vector: Array) -> Array:
    from scipy.spatial.distance import squareform

    n = int(np.ceil(np.sqrt(2 * len(vector))))
    if n * (n - 1) != 2 * len(vector):
        raise InputError(
            f"{len(vector)} values are not a condensed matrix, which has n (n - 1) / 2"
        )
    check_memory(12 * n * n, f"a matrix of {n:,} points")
    return np.asarray(squareform(vector, checks=False))


def square_from_rows(rows: Sequence[Array]) -> Array:
    """Rows that may be those of a lower or an upper triangle, with or without its diagonal."""
    sizes = np.array([len(row) for row in rows], int)
    rising, falling = (len(rows) > 1 and (np.diff(sizes) == step).all() for step in (1, -1))
    bare = (rising or falling) and sizes.min() == 1 and rows[int(sizes.argmin())][0] > 0
    if len(rows) and sizes.max() + ((rising or falling) and sizes.min() == 0) != len(rows):
        raise InputError(f"{len(rows)} rows of up to {sizes.max()} values are not a square matrix")
    matrix = blank(len(rows) + bare)
    for k, row in enumerate(rows):
        first = len(matrix) - len(row) if falling else 0
        matrix[k + (bare and rising), first : first + len(row)] = row
    return matrix


def from_pairs(pairs: Any, place: Callable[[int], str] = "pair {}".format) -> Dissimilarities:
    """From rows (label, label, value[, weight]). Repeats are averaged."""
    if not len(pairs):
        raise InputError("there are no pairs")
    labels = list(dict.fromkeys(label for row in pairs for label in row[:2]))
    if all(isinstance(label, int | np.integer) for label in labels):
        labels.sort()
    index, sums = {label: k for k, label in enumerate(labels)}, blank(len(labels))
    i, j = (np.array([index[row[end]] for row in pairs]) for end in (0, 1))
    numbers = _floats([row[2:] for row in pairs])
    if (bad := ((numbers < 0) | (numbers > _LARGEST)).any(axis=1)).any():
        raise InputError(f"{place(int(bad.argmax()))}: a value is negative or infinite")
    weight = np.nan_to_num(numbers[:, 1], nan=1) if numbers.shape[1] > 1 else np.ones(len(i))
    weight[np.isnan(numbers[:, 0])] = 0
    sums[:], totals = 0, np.zeros_like(sums)
    np.add.at(sums, (i, j), weight * np.nan_to_num(numbers[:, 0]))
    np.add.at(totals, (i, j), weight)
    sums /= np.where(totals > 0, totals, np.nan)
    return from_square(sums, labels, weights=totals + totals.T if numbers.shape[1] > 1 else None)


def from_square(
    matrix: Array,
    labels: Sequence[Any] | None = None,
    columns: Sequence[Any] | None = None,
    weights: Array | None = None,
) -> Dissimilarities:
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or len(matrix) < 2:
        raise InputError(
            f"the dissimilarities have shape {matrix.shape}; expected a square matrix of two "
            "points "
            "or more. For a table of features, give a metric."
        )
    labels = list(range(len(matrix)) if labels is None else labels)
    if len(set(labels)) != len(matrix) or len(labels) != len(matrix):
        twice = [label for k, label in enumerate(labels) if label in labels[:k]]
        raise InputError(
            f"the label '{twice[0]}' is used twice"
            if twice
            else f"{len(labels)} labels for {len(matrix)} rows"
        )
    if columns is not None and list(map(str, columns)) != list(map(str, labels)):
        # Letter case matters only where it tells two labels apart.
        folded = len({str(label).casefold() for label in labels}) == len(labels)
        names = [str(label).casefold() if folded else str(label) for label in [*labels, *columns]]
        where = {name: k for k, name in enumerate(names[len(labels) :])}
        for k, label in enumerate(labels):
            if names[k] not in where:
                raise InputError(
                    f"row {k + 1} is labelled '{label}', but no column is; column {k + 1} is "
                    f"'{columns[k]}'"
                )
        matrix = matrix[:, [where[name] for name in names[: len(labels)]]]

    notes: list[str] = []
    given = matrix
    matrix = matrix.T if matrix.flags.f_contiguous else np.ascontiguousarray(matrix)
    sums = np.zeros(len(matrix))
    odd, difference, fourth = _survey(matrix, sums)
    scale = np.sqrt(sums.sum()) / len(matrix)
    if odd or difference > (1e-6 if matrix.dtype == np.float32 else 1e-12) * scale:
        matrix, sums = _symmetric(given, labels, notes), np.zeros(len(matrix))
        odd, _, fourth = _survey(matrix, sums)
    diagonal = np.nan_to_num(given.diagonal())
    if np.abs(diagonal).max() > 1e-6 * scale:
        worst = np.abs(diagonal).argmax()
        cell = f"row {labels[worst]}, column {labels[worst]}"
        if diagonal.min() < 0 or diagonal.mean() > scale or np.isinf(given.diagonal()).any():
            raise InputError(
                f"{cell}: the diagonal holds {given[worst, worst]:g}, not 0. If these are "
                "similarities, turn them into dissimilarities first, for example by 1 - s."
            )
        notes.append(f"The diagonal was taken as 0, though {cell} holds {diagonal[worst]:g}.")
    return Dissimilarities(matrix, labels, not odd, sums, fourth, notes, weights)


def _symmetric(matrix: Array, labels: list[Any], notes: list[str]) -> Array:
    """A copy in which each half fills the other's gaps, and what differs is averaged."""
    check_memory(4 * 8 * matrix.size, f"a matrix of {len(matrix):,} points with gaps or asymmetry")
    for i, j in np.argwhere((matrix < 0) | (matrix > _LARGEST))[:1]:
        raise InputError(
            f"row {labels[i]}, column {labels[j]}: {matrix[i, j]:g} is negative or not finite"
        )
    below = np.tri(len(matrix), k=-1, dtype=bool)
    for half, side in ((below, "below"), (below.T, "above")):
        if len(matrix) > 2 and not matrix[half].any() and (matrix[half.T] > 0).any():
            notes.append(
                f"All cells {side} the diagonal are 0, so the matrix was read as a triangle."
            )
            matrix = np.where(half, np.nan, matrix)
    low, high = np.fmin(matrix, matrix.T, dtype=float), np.fmax(matrix, matrix.T, dtype=float)
    high -= low
    np.fill_diagonal(high, 0)
    i, j = np.unravel_index(np.nanargmax(high), high.shape)
    if high[i, j] > 1e-6 * low[i, j]:
        notes.append(
            f"The matrix is not symmetric, so its halves were averaged. They differ most for "
            f"{labels[i]} and {labels[j]}: {matrix[i, j]:g} and {matrix[j, i]:g}."
        )
    low += high / 2
    np.fill_diagonal(low, 0)
    return np.ascontiguousarray(low)


def _survey(matrix: Array, square_sums: Array) -> tuple[int, float, float]:
    """Count the gaps and bad cells, measure the asymmetry and sum the powers, in one pass.

    Reading columns is slow, so the halves are compared by p'Lp - p'Up for a random p.
    """
    rng = np.random.default_rng(0)
    probe = rng.uniform(1, 2, len(matrix)) * rng.choice([-1, 1], len(matrix))
    odd, difference, fourth = _survey_rows(matrix, probe, square_sums)
    return odd, abs(difference) / len(matrix), fourth


@kernel
def _survey_rows(matrix: Array, probe: Array, square_sums: Array) -> tuple[int, float, float]:
    odd, difference, fourth = 0, 0.0, 0.0
    for i in range(len(matrix)):
        for first, count, sign in ((0, i, 1.0), (i + 1, len(matrix) - i - 1, -1.0)):
            weighed = squares = 0.0
            for k in range(count):
                j = np.uintp(first + k)
                value: float = np.float64(matrix[i, j])
                usable = (value >= 0) & (value <= _LARGEST)
                value = value if usable else 0.0
                odd += not usable
                weighed += value * probe[j]
                squares += value * value
                fourth += (value * value) ** 2
            difference += sign * weighed * probe[i]
            square_sums[i] += squares
    return odd, difference, fourth
