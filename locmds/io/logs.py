"""Device logs, a line at a time. A line that does not match its layout exactly is skipped."""

import io
import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

_LONGEST_LINE, _MOST_TAGS = 8192, 1000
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


@dataclass
class Record:
    """Readings of one tag, in metres and degrees, by anchor and then by kind."""

    readings: dict[str, dict[str, float]]
    tag: str = "tag"
    places: dict[str, tuple[float, ...]] = field(
        default_factory=dict
    )  # of anchors, if the log says
    whole: bool = True  # False if more readings of the same fix may follow
    opens: bool = False  # True if those before it are of another fix
    averaged: bool = False  # True for running averages of readings
    copied: bool = False  # True if the firmware may have printed these readings a line before

    def ranges(self) -> dict[str, float]:
        return {anchor: kinds["range"] for anchor, kinds in self.readings.items()}


def device_name(tag: str, anchors: Collection[str], named: Collection[str] = ()) -> str:
    """A tag's id among all devices. MaUWB numbers tags and anchors apart, so tag 1 is `T1` where
    there is an anchor 1, or where the user's files have `named` it so."""
    return f"T{tag}" if tag in anchors or f"T{tag}" in named else tag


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


class LogReader:
    """Yields a record per fix, in constant memory. Readings that come one at a time are gathered
    until an anchor repeats, or until all of the `expected` anchors have been heard."""

    def __init__(self, source: Any, layout: str, expected: frozenset[str] = frozenset()) -> None:
        self._source, self._parse, self._expected = source, FORMATS[layout], expected
        self.skipped = 0  # lines

    def __iter__(self) -> Iterator[Record]:
        return (record for record in self._gathered() if record.readings)

    def _gathered(self) -> Iterator[Record]:
        waiting: dict[str, Record] = {}
        for record in self._settled(self._first_hand(self._records())):
            earlier = waiting.pop(record.tag, None)
            if earlier and (
                record.opens
                or earlier.readings.keys() & record.readings
                or len(earlier.readings) > 64
            ):
                yield earlier
            elif earlier:
                record.readings = earlier.readings | record.readings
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
            if not (record.averaged or record.copied):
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
            now, rising = record.ranges(), set()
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
        overlong = False
        text = io.TextIOWrapper(self._source, "utf-8-sig", "replace")
        while data := text.readline(_LONGEST_LINE):
            rest, overlong = overlong, len(data) == _LONGEST_LINE and not data.endswith("\n")
            line = data.strip()
            try:
                record = None if rest or overlong else self._parse(line)
            except _TORN:
                record = None
            if record and all(abs(v) < 1e7 for r in record.readings.values() for v in r.values()):
                yield record
            elif line and not rest:
                self.skipped += 1
