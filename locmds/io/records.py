"""What one line of a stream says, and the time that stands on it."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.io.sheets import is_number
from locmds.io.times import PER_SECOND, Times, spelled_times

_YEAR_5000 = 1e11  # seconds since 1970
# As terminals and loggers put it before a line: [2026-03-04 09:00:00.250], 09:00:00.250 ->,
# Mar 04 09:00:00 or 1772614800.25, in brackets or before a separator.
STAMP = re.compile(
    r"(?P<open>[\[(<] *)?(?:[A-Z][a-z]{2} +\d\d? )?"
    r"(?P<time>(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T_])?\d\d?:\d\d:\d\d(?:[.,]\d+)?"
    r"(?:Z|[-+]\d\d:?\d\d)?|\d+(?:\.\d+)?)"
    r"(?(open)(?: [\d.]+)?[\])>]:?|(?:\s*(?:->|[-,;:|>])|\s))\s*",
    re.ASCII,
)


@dataclass
class Record:
    """Readings of one tag, in metres and degrees, by anchor and then by kind."""

    readings: dict[str, dict[str, float]]
    tag: str = "tag"
    places: dict[str, tuple[float, ...]] = field(default_factory=dict)  # of anchors, if it says
    whole: bool = True  # False if more readings of the same fix may follow
    opens: bool = False  # True if those before it are of another fix
    averaged: bool = False  # True for running averages of readings
    copied: bool = False  # True if the firmware may have printed these readings a line before
    ref: str | None = None  # of a tdoa
    epoch: str | None = None
    stamp: str | None = None  # the time of its last line, as written
    times: dict[str, float] = field(default_factory=dict)  # in seconds, by anchor

    def ranges(self) -> dict[str, float]:
        return {anchor: kinds["range"] for anchor, kinds in self.readings.items()}

    @property
    def time(self) -> float:
        return max(self.times.values(), default=math.nan)


def device_name(tag: str, anchors: Collection[str], named: Collection[str] = ()) -> str:
    """A tag's id among all devices. MaUWB numbers tags and anchors apart, so tag 1 is `T1` where
    there is an anchor 1, or where the user's files have `named` it so."""
    return f"T{tag}" if tag in anchors or f"T{tag}" in named else tag


class Clock:
    """Turns a stream's times into seconds, one after another. They are all of one kind."""

    def __init__(self, unit: str | None = None) -> None:
        self.unit, self._kind, self._last = unit, "", math.nan
        self._spelling: Times | None = None

    def times(self, seconds: Array) -> Times:
        """Seconds that this clock gave, to be written as they came."""
        form = self._spelling or Times(seconds, [], self.unit or "s")
        form = replace(form, seconds=np.array([np.nan]))
        return replace(form, seconds=seconds, cells=form.written(seconds))

    def seconds(self, stamp: str) -> float:
        """Raises ValueError for a stamp that is torn, or of another kind than the first."""
        if is_number(stamp):
            kind, seconds = (
                "a number",
                float(stamp.replace(",", ".")) / PER_SECOND[self.unit or "s"],
            )
            if abs(seconds) > _YEAR_5000:
                raise ValueError(f"{stamp:.40} is too large for a time; give --time-unit")
        else:
            try:
                times = spelled_times([stamp], lambda _: "its time")
            except (InputError, StopIteration):
                raise ValueError(
                    f"'{stamp:.40}' is not seconds, ISO 8601 or a time of day"
                ) from None
            kind = "a time of day" if times.period else "a date"
            kind += " with a time zone" * bool(times.zone)
            seconds, self._spelling = float(times.seconds[0]), self._spelling or times
            if times.period and self._kind == kind:  # it starts again at midnight
                seconds += times.period * round((self._last - seconds) / times.period)
        if self._kind not in ("", kind):
            raise ValueError(f"its time is {kind}, but the first was {self._kind}")
        self._kind, self._last = kind, seconds
        return seconds
