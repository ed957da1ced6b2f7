"""Dissimilarities between the rows of a table of features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from locmds.arrays import Array, as_floats
from locmds.errors import InputError
from locmds.limits import check_memory
from locmds.mds.dissimilarities import Dissimilarities, from_square


def from_features(table: Any, metric: str, labels: Sequence[Any] | None = None) -> Dissimilarities:
    """From an array, a DataFrame or a dict of columns, by one of scipy's metrics or "gower"."""
    if hasattr(table, "index") and hasattr(table, "columns") and labels is None:
        labels = list(table.index)
    columns = columns_of(table)
    n = len(next(iter(columns.values()), []))
    if n < 2:
        raise InputError("a table of features needs two rows or more, and a column of values")
    check_memory(8 * n * n * (4 if metric == "gower" else 1.2), f"the distances between {n:,} rows")
    matrix = distances_between(columns, columns, metric, labels)
    np.fill_diagonal(matrix, 0)
    return from_square(matrix, labels)


def columns_of(table: Any) -> dict[Any, Array]:
    """Each column as floats with NaN for a gap, or else as text with "" for a gap."""
    if not hasattr(table, "items"):
        array = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
        if array.ndim != 2:
            raise InputError(
                f"features must be a table with a row per point, not shape {array.shape}"
            )
        table = dict(enumerate(array.T))
    columns: dict[Any, Array] = {}
    for name, column in table.items():
        column = column.to_numpy(object, na_value=None) if hasattr(column, "to_numpy") else column
        try:
            columns[name] = as_floats(column)
        except (TypeError, ValueError):
            cells = np.ma.asarray(column, object).tolist()
            columns[name] = np.array(["" if c is None or c != c else str(c) for c in cells])
    return columns


def distances_between(
    new: dict[Any, Array], old: dict[Any, Array], metric: str, labels: Sequence[Any] | None = None
) -> Array:
    """(new rows, old rows). Whatever a metric learns from the data, it learns from the old rows."""
    for name, column in new.items():
        usable = column.dtype == float
        bad = np.isinf(column) if usable else np.zeros(len(column), bool)
        if metric != "gower":
            bad = ~np.isfinite(column) if usable else ~bad
        if bad.any():
            row = int(bad.argmax())
            raise InputError(
                f"row {labels[row] if labels else row}, column {name}: '{column[row]}' is not a "
                "finite number. The metric gower takes text and gaps."
            )
    if metric == "gower":
        return _gower(list(new.values()), list(old.values()))
    from scipy.spatial.distance import cdist

    first, second = (np.column_stack(list(columns.values())) for columns in (new, old))
    try:
        learnt = {}
        if metric == "seuclidean":
            learnt["V"] = second.var(axis=0, ddof=1)
        elif metric == "mahalanobis":
            learnt["VI"] = np.linalg.inv(np.atleast_2d(np.cov(second.T)))
        matrix: Array = cdist(
            first, second, "cityblock" if metric == "manhattan" else metric, **learnt
        )
    except ValueError as error:
        raise InputError(f"metric {metric}: {error}") from None
    return matrix.clip(min=0, out=matrix)


def _gower(new: list[Array], old: list[Array]) -> Array:
    """The mean, over the columns that both rows have, of |a - b| / range or of a != b."""
    total, shared = np.zeros((2, len(new[0]), len(old[0])))
    for first, second in zip(new, old, strict=True):
        if second.dtype == float:
            span = np.fmax.reduce(second) - np.fmin.reduce(second)
            difference = np.abs(first[:, None] - second) / (span or 1)
            both = ~np.isnan(difference)
        else:
            codes = np.unique(np.concatenate([first, second]), return_inverse=True)[1]
            difference = codes[: len(first), None] != codes[len(first) :]
            both = (first != "")[:, None] & (second != "")
        np.add(total, difference, out=total, where=both)
        shared += both
    total /= np.where(shared > 0, shared, np.nan)
    return total
