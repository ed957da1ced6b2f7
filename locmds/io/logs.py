"""Device logs, a line at a time. A line that does not match its layout exactly is skipped."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from locmds.errors import InputError
from locmds.io.records import STAMP, Clock, Record
from locmds.io.rows import Rows

_LONGEST_LINE, _MOST_TAGS = 8192, 1000
_LONGEST_FIX = 5.0  # seconds: readings that are further apart are not gathered
_PATIENCE = 5  # lines of chatter, such as a device prints when it starts
_TORN_RANGE = re.compile(r"\d{0,3}\.?\d\d? ")  # the end of a range, before the next in `les`
# Makerfabs' average is y[n] = (range + y[n-1] + y[n-2]) / 3 from zero, which is within 1 % after 17
# ranges. A line comes every two ranges at most, and is rounded to 0.1 m.
_WARMING_LINES, _ROUNDING = 9, 0.15
_TORN = AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError  # of JSON
_METRES = r"(-?\d{1,6}\.\d\d)"
_LES = re.compile(rf"([0-9A-F]{{4}})\[{_METRES},{_METRES},{_METRES}\]={_METRES}")
_LEC = re.compile(rf"AN\d+,([0-9A-F]{{4}}),{_METRES},{_METRES},{_METRES},{_METRES}")
_LES_LINE = re.compile(rf"(?:{_LES.pattern} ?)+(?:le_us=\d+ ?)?(?:est\[[-\w.,]+\])?")
_LEC_LINE = re.compile(rf"DIST,(\d+)(?:,{_LEC.pattern})+(?:,POS(?:,[-\w.]+){{4}})?")
_QORVO = re.compile(
    r'\[mac_address=0x(\w{4}), status="(\w+)"(?:, distance\[cm\]=(-?\d{1,7}))?(?:, \w+(?:\[\w+\])?=[-\w.]+)*\]([;}])'
)
_ARDUINO = re.compile(rf"from: (\w{{1,4}}),?\s+Range: {_METRES} m(?:\s+RX power: \S+ dBm)?")
_MAUWB = re.compile(
    r"AT\+RANGE=tid:(\d+),(?:\w+:\d+,)*?mask:([0-9A-Fa-f]{1,16}),seq:\d+,range:\(((?:-?\d{1,7},){7}-?\d{1,7})\)(?:,rssi:\([-\d.,]+\))?(?:,ancid:\(((?:-?\d{1,5},){7}-?\d{1,5})\))?"
)
_UBLOX = re.compile(
    r'\+UUDF:(\w{12}),-?\d+,(-?\d{1,3}),(-?\d{1,3}),-?\d+,\d+,"([^"]+)","[^"]*",\d+(?:,\d+)?'
)


def _ranges(pairs: Any, unit: float = 1.0) -> dict[str, dict[str, float]]:
    return {str(anchor): {"range": float(value) * unit} for anchor, value in pairs}


def _dwm1001(line: str) -> Record | None:
    line = re.sub(r"^(dwm> ?)+", "", line)
    listed = _LEC_LINE.fullmatch(line)
    fields = (
        _LEC.findall(line) if listed else _LES.findall(line) if _LES_LINE.fullmatch(line) else []
    )
    places = {anchor: tuple(map(float, xyz)) for anchor, *xyz, _ in fields}
    if not fields or len(places) != len(fields) or (listed and int(listed[1]) != len(fields)):
        return None
    return Record(_ranges((f[0], f[4]) for f in fields), places=places)


def _qorvo(line: str) -> Record | None:
    if line.startswith('{"'):
        results = json.loads(line)["results"]  # its angles are left out: 0.00 may mean "none"
        return Record(
            _ranges(
                ((r["Addr"][2:].upper(), r["D_cm"]) for r in results if r["Status"] == "Ok"), 0.01
            )
        )
    opens, entries = line.startswith("SESSION_INFO_NTF:"), _QORVO.findall(line)
    good = ((anchor.upper(), cm) for anchor, status, cm, _ in entries if status == "SUCCESS" and cm)
    return (
        Record(_ranges(good, 0.01), whole=line.endswith("]}"), opens=opens)
        if opens or entries
        else None
    )


def _arduino(line: str) -> Record | None:
    if line.startswith('{"'):
        links = ((link["A"], link["R"]) for link in json.loads(line)["links"])
        return Record(_ranges(link for link in links if float(link[1])), averaged=True)
    match = _ARDUINO.fullmatch(line)
    return match and Record(_ranges([match.groups()]), whole=False)


def _mauwb(line: str) -> Record | None:
    if line.startswith("{"):
        fields = json.loads(line)
        heard = (slot for slot in enumerate(fields["range"]) if slot[1] != 0)
        whole = isinstance(fields["range"], list) and isinstance(fields["id"], int | str)
        return Record(_ranges(heard, 0.01), str(fields["id"]), copied=True) if whole else None
    if not (match := _MAUWB.fullmatch(line)) or not (match[4] or "rssi" in line):
        return None
    anchors, mask = match[4].split(",") if match[4] else map(str, range(8)), int(match[2], 16)
    slots = enumerate(zip(anchors, map(int, match[3].split(",")), strict=True))
    return Record(
        _ranges(
            (
                pair
                for k, pair in slots
                if pair[1] and pair[0] != "-1" and (match[4] or mask >> k & 1)
            ),
            0.01,
        ),
        match[1],
    )


def _ublox(line: str) -> Record | None:
    match = _UBLOX.fullmatch(line)
    return match and Record(
        {match[4]: {"local_azimuth": float(match[2]), "elevation": float(match[3])}},
        match[1],
        whole=False,
    )


FORMATS: dict[str, Callable[[str], Record | None]] = {
    "dwm1001": _dwm1001,
    "qorvo": _qorvo,
    "arduino-dw1000": _arduino,
    "mauwb": _mauwb,
    "ublox": _ublox,
}


def _parsed(layout: str, line: str) -> Record | None:
    with suppress(*_TORN):
        return FORMATS[layout](line)
    return None


def _likely_format(line: str) -> str | None:
    line = line[stamp.end() :] if (stamp := STAMP.match(line)) else line
    if layout := next((layout for layout in FORMATS if _parsed(layout, line)), None):
        return layout
    if {"from", "to"} <= set(re.findall(r"\w+", line.lower())) and re.search(r"[,;\t]", line):
        return "jsonl" if line.startswith("{") else "csv"
    return None


class LogReader:
    """Yields a record per fix, in constant memory. Readings that come one at a time are gathered
    until an anchor repeats, or until all of the `expected` anchors have been heard.

    Besides a device's, the layout may be "csv" or "jsonl". `warn` is told at once if every line is
    being skipped, and of the first row of those two that is at fault.
    """

    def __init__(
        self,
        source: Any,
        layout: str,
        expected: frozenset[str] = frozenset(),
        time_unit: str | None = None,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self._source, self._layout, self._expected = source, layout, expected
        self.clock, self._warn = Clock(time_unit), warn
        self._rows = Rows(expected, self.clock)
        self._fault = ""
        self._stamped = False  # whether the previous line was
        self._read = self.skipped = 0  # lines

    def __iter__(self) -> Iterator[Record]:
        return (record for record in self._gathered() if record.readings)

    def singly(self) -> Iterator[Record]:
        """A record for each line, with nothing gathered."""
        return self._settled(self._first_hand(self._records()))

    def _gathered(self) -> Iterator[Record]:
        waiting: dict[str, Record] = {}
        for record in self.singly():
            earlier = waiting.pop(record.tag, None)
            if earlier and (
                record.opens
                or record.epoch != earlier.epoch
                or abs(record.time - earlier.time) > _LONGEST_FIX
                or earlier.readings.keys() & record.readings
                or len(earlier.readings) > max(64, len(self._expected))
            ):
                yield earlier
            elif earlier:
                record.readings = earlier.readings | record.readings
                record.times = earlier.times | record.times
            if record.whole or (self._expected and self._expected <= record.readings.keys()):
                yield record
            else:
                waiting[record.tag] = record
            if len(waiting) > _MOST_TAGS:
                yield waiting.pop(next(iter(waiting)))
        yield from waiting.values()

    def _first_hand(self, records: Iterator[Record]) -> Iterator[Record]:
        """Without the averages and copies of readings that the log has as well."""
        last = None
        for record in records:
            repeats = (
                last
                and record.copied
                and (record.tag, *record.ranges().values()) == (last.tag, *last.ranges().values())
            )
            if repeats or (last and record.averaged):
                self.skipped += 1
                continue
            if self._layout in FORMATS and not (record.averaged or record.copied):
                last = record
            yield record

    def _settled(self, records: Iterator[Record]) -> Iterator[Record]:
        """Without the averages that are still rising from zero. Only the next line shows that, so
        a line with a new link waits for it."""
        held, ages = None, dict[str, int]()
        for record in records:
            if not record.averaged:
                self.skipped, held = self.skipped + (held is not None), None
                yield record
                continue
            now, rising = record.ranges(), set[str]()
            if held:
                rising = {
                    anchor
                    for anchor, before in held.ranges().items()
                    if ages[anchor] < _WARMING_LINES and now.get(anchor, 0) > before + _ROUNDING
                }
                held.readings = {a: r for a, r in held.readings.items() if a not in rising}
                self.skipped += not held.readings
                yield held
            ages = {a: ages[a] + 1 if a in rising else _WARMING_LINES * (a in ages) for a in now}
            held = record if min(ages.values(), default=_WARMING_LINES) < _WARMING_LINES else None
            if not held:
                yield record
        if held:
            yield held

    def _records(self) -> Iterator[Record]:
        overlong, number = False, 0
        text = io.TextIOWrapper(self._source, "utf-8-sig", "replace")
        while data := text.readline(_LONGEST_LINE):
            rest, overlong = overlong, len(data) == _LONGEST_LINE and not data.endswith("\n")
            line, number = data.strip(), number + (not rest)
            if rest or not line:
                continue
            try:
                if overlong:
                    raise ValueError(f"it has over {_LONGEST_LINE} characters")
                record = self._record(data.strip("\r\n ") if self._layout == "csv" else line)
            except InputError:
                raise
            except (ValueError, csv.Error) as error:
                self._skip(number, line, str(error))
                continue
            if record:
                self._read += 1
                yield record
        if not self._read:
            self._tell()

    def _record(self, line: str) -> Record | None:
        """Raises ValueError with the cause of skipping a line."""
        if self._layout == "csv":
            record = self._rows.csv(line)
        else:
            found = STAMP.match(line)
            doubted = self._layout == "dwm1001" and not self._stamped and _TORN_RANGE.match(line)
            stamp, self._stamped = None if doubted else found, bool(found)
            line = line[stamp.end() :] if stamp else line
            if self._layout == "jsonl":
                record = self._rows.jsonl(line)
            elif not (record := _parsed(self._layout, line)):
                raise ValueError(f"it is no whole {self._layout} record")
            if record and stamp:
                record.stamp = record.stamp or stamp["time"]
        if record and not all(abs(v) < 1e7 for r in record.readings.values() for v in r.values()):
            raise ValueError("a reading is too large")
        if record and record.stamp:
            record.times = dict.fromkeys(record.readings, self.clock.seconds(record.stamp))
        return record

    def _skip(self, number: int, line: str, cause: str) -> None:
        self.skipped += 1
        if not self._warn or (self._read and self._layout in FORMATS):
            return
        self._fault = f"Line {number}, {line[:60]!r}, is skipped: {cause}."
        likely = None if self._read else _likely_format(line)
        if likely not in (None, self._layout):
            self._fault += f" It looks like --format {likely}."
        elif "\N{REPLACEMENT CHARACTER}" in line or "\0" in line:
            self._fault += " It is not UTF-8 text. Is the baud rate right?"
        if self._read or likely not in (None, self._layout) or self.skipped >= _PATIENCE:
            self._tell()

    def _tell(self) -> None:
        if self._warn and self._fault:
            self._warn("Every line so far has been skipped. " * (not self._read) + self._fault)
            self._warn = None
