"""A column of times: read as seconds, and written back in the form in which it came."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal

import numpy as np

from locmds.arrays import Array
from locmds.core.times import Place, since_1970
from locmds.errors import InputError
from locmds.io.sheets import is_gap, is_number
from locmds.io.tables import Table

TIME_ALIASES = dict.fromkeys(["timestamp", "time_stamp", "datetime", "date_time"], "time")
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9, "min": 1 / 60, "h": 1 / 3600, "d": 1 / 86400}
_DAY, _HOUR = 86400, 3600
_YEAR_5000 = 1e11  # seconds since 1970. A larger number is in a smaller unit.
_SPREADSHEET_DAYS = 36526, 73051  # the years 2000 to 2100
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)\s?([ap]m)?", re.I | re.A)
_DATED = re.compile(
    r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}),?[ T_]+(\d\d?):(\d\d(?::\d\d(?:[.,]\d+)?)?)\s?([ap]m)?"
    r" ?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)?",
    re.I | re.A,
)
_ISO = "%Y-%m-%d"
_DATES = (
    _ISO,
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d-%m-%Y",
    "%m-%d-%Y",
)


@dataclass(frozen=True)
class Times:
    """The times of a file's rows. They are numbers, dates or times of day."""

    seconds: Array  # NaN for an empty cell
    cells: Sequence[str] = field(repr=False)
    unit: str = "s"  # of numbers
    date: str | None = None  # strftime's layout of a date, up to the hour
    zone: tzinfo | None = None
    period: int | None = None  # seconds after which a clock without a date starts again
    doubt: str | None = None  # why their order can be trusted, but not their unit

    def written(self, seconds: Array) -> list[str]:
        """The file's own cells if it has all these times, since a float may hold fewer digits.

        Numbers are written in seconds.
        """
        times, back = np.unique(seconds, return_inverse=True)
        times = times[~np.isnan(times)]
        order = np.argsort(self.seconds, kind="stable")
        rows = order[self.seconds.searchsorted(times, sorter=order).clip(max=len(order) - 1)]
        if PER_SECOND[self.unit] >= 1 and np.array_equal(self.seconds[rows], times):
            cells = [self.cells[row].strip() for row in rows.tolist()]
            if shift := round(np.log10(PER_SECOND[self.unit])):
                cells = [f"{Decimal(cell).scaleb(-shift):f}" for cell in cells]
        else:
            cells = self._spelled(times)
        return list(np.array([*cells, ""], object)[back])

    def _spelled(self, times: Array) -> list[str]:
        """To the microsecond."""
        micro = np.round(times * 1e6)
        if not self.date and not self.period:
            return list(map(repr, (micro / 1e6).tolist()))
        digits = "microseconds" if (micro % 1000).any() else "milliseconds"
        origin = datetime(1970, 1, 1, tzinfo=self.zone and UTC)
        moments = [origin + timedelta(microseconds=count) for count in micro.tolist()]
        moments = [moment.astimezone(self.zone) for moment in moments] if self.zone else moments
        dates = {day: day.strftime(self.date or "") for day in set(map(datetime.date, moments))}
        return [dates[m.date()] + m.timetz().isoformat(digits) for m in moments]


def read_times(table: Table, unit: str | None = None) -> Times:
    """The column `time`. `unit` is that of numbers, if the header has none."""
    cells = table.cells("time")

    def place(row: int) -> str:
        return table.place(row, "time")

    first = next((cell.strip() for cell in cells if not is_gap(cell)), "0")
    if is_number(first):
        return _numbers(table, unit, place)
    if "date" in table and _CLOCK.fullmatch(first):
        pairs = zip(table.cells("date"), cells, strict=True)
        cells = ["" if is_gap(at) else f"{day.strip()} {at.strip()}" for day, at in pairs]
    return spelled_times(cells, place)


def read_times_beside(table: Table, readings: Times | None, unit: str | None) -> Array:
    """The seconds in a second file, which must be on the clock of the readings."""
    times = read_times(table, None if table.units["time"] else unit)
    if times.doubt:
        raise InputError(times.doubt)
    if readings and readings.date and times.date and bool(readings.zone) != bool(times.zone):
        raise InputError(
            f"{table.place(0, 'time')}: these times have {'a' if times.zone else 'no'} time zone, "
            f"but those of the readings have {'none' if times.zone else 'one'}. Give both a zone, "
            "or neither."
        )
    if readings and times.period and readings.period:  # one of them may begin after midnight
        apart = np.nanmedian(readings.seconds) - np.nanmedian(times.seconds)
        return np.asarray(times.seconds + times.period * round(apart / times.period))
    return times.seconds


def _numbers(table: Table, chosen: str | None, place: Place) -> Times:
    cells = table.cells("time")
    if table.units["time"] in ("utc", "unix"):
        table.units["time"] = None
    unit, stated = table.unit("time", PER_SECOND, chosen), chosen or table.units["time"]
    try:
        values = np.array(cells, float)
    except ValueError:
        values = np.array(cells := table.sheet.numerals(cells, place), float)
    for row in np.flatnonzero(np.isinf(values) | (np.abs(values) > 1e20))[:1].tolist():
        raise InputError(f"{place(row)}: '{cells[row]:.40}' is no time")
    times = Times(values / PER_SECOND[unit], cells, unit)
    if np.isnan(values).all():
        return times
    low, high = np.nanmin(times.seconds), np.nanmax(times.seconds)
    in_days = _SPREADSHEET_DAYS[0] < low < high < min(low + 1, _SPREADSHEET_DAYS[1])
    if max(high, -low) > _YEAR_5000:
        row = int(np.nanargmax(np.abs(values)))
        cause = f"is too large for a time in {unit}. Give its unit, as in 'time (ms)'"
        times = replace(times, seconds=times.seconds / 1e9)  # within the limit on numbers
    elif in_days and not stated:
        row = int(np.nanargmax(values))
        cause = "may be a spreadsheet's count of days. Give its unit, as 'time (d)' or 'time (s)'"
    else:
        return times
    return replace(times, doubt=f"{place(row)}: {cells[row]} {cause}, or use --time-unit.")


def spelled_times(cells: Sequence[str], place: Place) -> Times:
    """Dates with times, or times of day."""
    first = next(cell.strip() for cell in cells if not is_gap(cell))
    if _CLOCK.fullmatch(first):
        return _times_of_day(cells, place)
    moments: Sequence[datetime | None]
    try:
        moments = [datetime.fromisoformat(cell) if cell else None for cell in cells]
        layout = _ISO
    except ValueError:
        moments, layout = _dates(cells, place)
    zone = next(moment.tzinfo for moment in moments if moment)
    layout += "T" if first[10:11] == "T" else " "
    return Times(since_1970(moments, place), cells, date=layout, zone=zone)


def _unreadable(cell: str, place: str) -> InputError:
    return InputError(
        f"{place}: '{cell.strip():.40}' is not a time like the others. Times are all seconds, all "
        "ISO 8601 as in 2026-03-04T09:00:00.25, or all times of day as in 09:00:00.25."
    )


def _hour(hour: str, half: str | None) -> int:
    return int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)


def _dates(cells: Sequence[str], place: Place) -> tuple[list[datetime | None], str]:
    """Dates in a country's own layout, and that layout."""
    matches = [_DATED.fullmatch(cell.strip()) for cell in cells]
    first_rows: dict[str, int] = {}
    for row, match in enumerate(matches):
        if match:
            first_rows.setdefault(match[1], row)
    layout, days = _date_layout(first_rows, place)
    moments: list[datetime | None] = []
    for row, (cell, match) in enumerate(zip(cells, matches, strict=True)):
        text = cell.strip()
        if match:
            day, hour, rest, half, zone = match.groups("")
            text = f"{days[day]}T{_hour(hour, half):02}:{rest}{'Z' if zone.isalpha() else zone}"
        try:
            moments.append(None if is_gap(cell) else datetime.fromisoformat(text))
        except ValueError:
            raise _unreadable(cell, place(row)) from None
    return moments, layout


def _date_layout(rows: Mapping[str, int], place: Place) -> tuple[str, dict[str, str]]:
    """The layout that fits all of the days, and each day in ISO 8601."""
    fitting: dict[str, dict[str, str]] = {layout: {} for layout in _DATES}
    for day, row in rows.items():
        for layout in list(fitting):
            try:
                fitting[layout][day] = datetime.strptime(day, layout).date().isoformat()
            except ValueError:
                del fitting[layout]
        if not fitting:
            raise _unreadable(day, place(row))
    # Within one day, the order of day and month changes no interval.
    if len(fitting) > 1 and len(rows) > 1:
        day, row = next(iter(rows.items()))
        raise InputError(
            f"{place(row)}: in '{day}' the day or the month may come first. Write dates as "
            "2026-03-04."
        )
    return next(iter(fitting.items()))


def _times_of_day(cells: Sequence[str], place: Place) -> Times:
    seconds, periods = np.full(len(cells), np.nan), set()
    for row, cell in enumerate(cells):
        if match := _CLOCK.fullmatch(cell.strip()):
            hour, minute, second, half = match.groups()
            if hour is None and (second.isdigit() or half):
                raise InputError(
                    f"{place(row)}: '{cell}' may be hours and minutes, or minutes and seconds. "
                    "Write all three, as in 09:00:00."
                )
            whole = _hour(hour or "0", half) * _HOUR + int(minute) * 60
            seconds[row] = round(whole + float(second.replace(",", ".")), 9)
            periods.add(_DAY if hour else _HOUR)
        elif not is_gap(cell):
            raise _unreadable(cell, place(row))
    return Times(_unwrapped(seconds, max(periods), place), cells, period=max(periods))


def _unwrapped(seconds: Array, period: int, place: Place) -> Array:
    """A run that passes midnight has its times at both ends of the day, and none between."""
    rows = np.flatnonzero(~np.isnan(seconds))
    steps, ordered = np.diff(seconds[rows]), np.sort(seconds[rows])
    if ordered[-1] >= period or not (steps < 0).any() or np.abs(steps).max() <= period / 2:
        return seconds
    gaps = np.diff(ordered)
    if gaps.max() <= period / 2:
        raise InputError(
            f"{place(int(rows[np.abs(steps).argmax() + 1]))}: the clock may have started again "
            "here, or the rows may be out of order. Write the date and the whole time."
        )
    return np.where(seconds <= ordered[gaps.argmax()], seconds + period, seconds)
