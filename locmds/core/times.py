"""Times as users pass them, in seconds. A date counts from 1970, in UTC if it has a zone."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from locmds.arrays import Array, as_floats
from locmds.errors import InputError
from locmds.limits import LARGEST_NUMBER

Place = Callable[[int], str]  # names the k-th value in a message


def as_seconds(values: Any, name: str = "time") -> Array:
    """From numbers, datetimes, timedeltas, numpy's kinds of both, or ISO 8601. A gap is NaN."""
    array = np.asanyarray(values)
    if array.dtype.kind in "Mm":
        since = array - np.datetime64(0, "s") if array.dtype.kind == "M" else array
        whole, part = np.divmod(since[~np.isnat(since)], np.timedelta64(1, "s"))
        seconds = np.full(array.shape, np.nan)
        seconds[~np.isnat(since)] = whole + part / np.timedelta64(1, "s")
        return seconds
    try:
        seconds = as_floats(array).copy()
    except (TypeError, ValueError):
        seconds = _from_objects(array.ravel().tolist(), lambda k: f"{name}[{k}]")
    if (huge := np.abs(seconds) > LARGEST_NUMBER).any():
        raise InputError(f"{name} holds {seconds[huge][0]:g}, which is too large for seconds")
    return seconds.reshape(array.shape)


def _from_objects(values: list[Any], place: Place) -> Array:
    values = [value if value == value else None for value in values]  # pandas' NaT is a datetime
    if all(value is None or isinstance(value, timedelta) for value in values):
        return np.array([np.nan if value is None else value.total_seconds() for value in values])
    for k, value in enumerate(values):
        try:
            if value is not None and not isinstance(value, datetime):
                values[k] = datetime.fromisoformat(value.strip())
        except (AttributeError, ValueError):
            raise InputError(
                f"{place(k)} is '{value!s:.40}'. Times are all seconds, or all ISO 8601 as in "
                "2026-03-04T09:00:00.25"
            ) from None
    return since_1970(values, place)


def since_1970(moments: Sequence[datetime | None], place: Place) -> Array:
    """Either all of them have a time zone, or none has."""
    first = next((moment for moment in moments if moment), None)
    zoned = bool(first and first.tzinfo)
    origin = datetime(1970, 1, 1, tzinfo=UTC if zoned else None)
    try:
        return np.array([(m - origin).total_seconds() if m else np.nan for m in moments])
    except TypeError:
        k = next(k for k, m in enumerate(moments) if m and bool(m.tzinfo) != zoned)
        raise InputError(
            f"{place(k)}: this time has {'no' if zoned else 'a'} time zone, but the first has "
            f"{'one' if zoned else 'none'}. Give every time a zone, or none."
        ) from None
