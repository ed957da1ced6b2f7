"""Choose and replace trials in records whose arrays all have the trial as their first axis."""

from typing import Any, TypeVar

import numpy as np

from locmds.arrays import Array

Record = TypeVar("Record", bound=tuple[Any, ...])


def rows_of(values: Array, trials: Any) -> Array:
    """`values[trials]`. For short rows, numpy's `take` is several times as fast."""
    numbered = isinstance(trials, np.ndarray) and trials.dtype.kind == "i"
    if numbered and values.flags.c_contiguous:
        return np.asarray(values.take(trials, axis=0))
    return np.asarray(values[trials])


def take(record: Record, trials: Array) -> Record:
    """A named tuple of arrays, or of further named tuples, with only these trials."""
    return type(record)(
        *[(take if isinstance(field, tuple) else rows_of)(field, trials) for field in record]
    )


def put(record: Record, trials: Array | tuple[Array, ...], part: Record) -> None:
    """Overwrite these trials in place."""
    for field, new in zip(record, part, strict=True):
        if isinstance(field, np.ndarray):
            field[trials] = new
        else:
            put(field, trials, new)


def gathered(parts: list[tuple[Array, Record]]) -> Record:
    """One record from several, each with the numbers of its trials."""
    (_, whole), *others = parts
    if others:
        whole = take(whole, np.zeros(sum(len(trials) for trials, _ in parts), int))
        for trials, part in parts:
            put(whole, trials, part)
    return whole
