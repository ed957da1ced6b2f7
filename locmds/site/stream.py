"""The records of a stream as live fixes, or as live tracks."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from locmds.device.filter.step import LATEST
from locmds.device.locator import Locator
from locmds.device.tracker import Tracker
from locmds.errors import InputError, listed
from locmds.io.calibrations import Corrections
from locmds.io.places import Places
from locmds.io.records import Record, device_name
from locmds.io.rows import SIGMAS
from locmds.models.tilt import level

# These keep the memory flat. The tag that has been silent for longest is forgotten.
_MOST_TAGS, _MOST_ANCHORS, _MOST_UNKNOWN = 1000, 1000, 20

Row = dict[str, Any]


class Site:
    """What the nodes file and the calibration say of the devices. `warn` hears of faults."""

    def __init__(
        self, nodes: Places | None, corrections: Corrections, warn: Callable[[str], None]
    ) -> None:
        self.anchors: dict[str, Any] = nodes.anchors if nodes else {}
        self.dim = nodes.coordinates.shape[1] if nodes else 3
        self.heights = heights_of(nodes) if nodes else {}
        self.corrections, self.warn = corrections, warn
        self._headings = dict(zip(nodes.ids, nodes.headings, strict=True)) if nodes else {}
        self._headings |= corrections.headings
        self._tilts = dict(zip(nodes.ids, nodes.tilts, strict=True)) if nodes else {}
        self._tilts |= corrections.tilts
        self._named = {*corrections.ids, *self.heights}
        self._begun = False
        self.unknown: set[str] = set()  # anchors that nothing places
        self.late = 0  # readings that the filter dropped

    def heard(self, record: Record) -> dict[str, tuple[float, ...]]:
        """The places of a record's anchors."""
        places = self.anchors or record.places
        strangers = {*record.readings, *filter(None, [record.ref])} - places.keys()
        known = {a: tuple(places[a]) for a in record.readings if a not in strangers}
        if not self._begun:
            self._begun = True
            self.corrections.check_ids([*places, *strangers, self.device(record)])
            if not known:
                self.warn(
                    f"The first record names {listed(sorted(strangers))}, but the anchors are "
                    f"{listed(places)}."
                )
        if len(self.unknown) < _MOST_UNKNOWN:
            self.unknown |= strangers
        return known

    def device(self, record: Record) -> str:
        return device_name(record.tag, self.anchors, self._named)

    def options(self, record: Record, options: dict[str, Any]) -> dict[str, Any]:
        """With the tag's own height, where the nodes file has one."""
        return options | {"height": self.heights.get(self.device(record), options.get("height"))}

    def readings(self, record: Record, anchor: str) -> dict[str, float]:
        """Calibrated, with angles in radians and in the common frame."""
        read, offsets = record.readings[anchor], self.corrections.offsets
        values: dict[str, Any] = {"tdoa": read.get("tdoa", math.nan)}
        if "range" in read:
            values["range"] = (
                read["range"] - offsets.get(anchor, 0) - offsets.get(self.device(record), 0)
            )
        values |= {k: math.radians(read[k]) for k in ("azimuth", "elevation") if k in read}
        if "local_azimuth" in read:
            turn, climb = level(
                np.radians(read["local_azimuth"]) * self.corrections.signs.get(anchor, 1),
                np.array(values.get("elevation", np.nan)),
                np.array(self._tilts.get(anchor, (0.0, 0.0))),
            )
            values |= {"azimuth": turn + self._headings.get(anchor, np.nan), "elevation": climb}
        if self.dim == 2:
            values.pop("elevation", None)
        return {kind: float(value) for kind, value in values.items() if value == value}


def heights_of(nodes: Places) -> dict[str, float]:
    """Of the nodes that have only a z."""
    rows = zip(nodes.ids, nodes.coordinates, strict=True)
    return {k: float(at[2]) for k, at in rows if np.isnan(at[0]) and np.isfinite(at[2:]).any()}


def _row(tag: str, fix: Any) -> Row:
    row = {"id": tag, **_by_axis("", fix.position), "status": fix.status}
    return row | _by_axis("sd_", fix.sd) | _by_axis("other_", fix.other)


def _by_axis(prefix: str, values: Any) -> Row:
    return {prefix + axis: value for axis, value in zip("xyz", values.tolist(), strict=False)}


def fixes(records: Iterable[Record], site: Site, **options: Any) -> Iterator[Row]:
    """A row of the positions table for each record. It has a time if the first record has."""
    last, locator, timed = None, None, None
    for epoch, record in enumerate(records):
        if not (heard := site.heard(record)):
            continue
        setting = list(heard.values()), site.options(record, options)
        if locator is None or setting != last:
            locator, last = Locator(setting[0], **setting[1]), setting
        readings = [site.readings(record, anchor) for anchor in heard]
        if any("tdoa" in kinds for kinds in readings):
            raise InputError("TDoA comes one reading at a time, and so needs --track")
        ranges, *angles = (
            [kinds.get(kind, np.nan) for kinds in readings]
            for kind in ("range", "azimuth", "elevation")
        )
        fix = locator.fix(ranges) if np.isnan(angles).all() else locator.fix(ranges, *angles)
        timed = record.stamp is not None if timed is None else timed
        row = {"time": record.stamp} if timed else {}
        aside = (list(heard)[k % len(heard)] for k in np.flatnonzero(fix.set_aside))
        yield row | {
            "epoch": record.epoch or epoch,
            **_row(record.tag, fix),
            "set_aside": " ".join(aside),
        }


@dataclass
class _Tag:
    tracker: Tracker
    indices: dict[tuple[float, ...], int]  # of its anchors, by their place
    newest: tuple[float, str | None] = (-math.inf, None)  # time and stamp

    def index(self, place: tuple[float, ...]) -> int:
        if place not in self.indices:
            self.indices[place] = self.tracker.add_anchor(place)
        return self.indices[place]


def tracks(records: Iterable[Record], site: Site, **options: Any) -> Iterator[Row]:
    """A row for each record, which must have a time. A late one has its tag's newest time."""
    tags: dict[str, _Tag] = {}
    for record in records:
        if not record.readings or not (heard := site.heard(record)):
            continue
        tag = tags.pop(record.tag, None)
        if tag is None or len(tag.indices) > max(_MOST_ANCHORS, len(site.anchors)):
            places = [tuple(at) for at in (site.anchors or heard).values()]
            tracker = Tracker(places, **site.options(record, options))
            tag = _Tag(tracker, {place: k for k, place in enumerate(places)})
        tags[record.tag] = tag
        if len(tags) > _MOST_TAGS:
            del tags[next(iter(tags))]
        taken = [
            (anchor, fix) for anchor in heard for fix in _take(site, tag, record, anchor, heard)
        ]
        if late := sum(bool(fix.late) for _, fix in taken):
            if not site.late:
                site.warn(f"A reading at {record.stamp} is over {LATEST:g} s late, and is dropped.")
            site.late += late
        if not taken or taken[-1][1].late:
            continue
        if not tag.newest[0] - LATEST <= record.time <= tag.newest[0]:  # a clock can be set back
            tag.newest = record.time, record.stamp
        fix = taken[-1][1]
        aside = dict.fromkeys(anchor for anchor, each in taken if each.set_aside)
        row = {"time": tag.newest[1], **_row(record.tag, fix), **_by_axis("v", fix.velocity)}
        yield row | {"set_aside": " ".join(aside)}


def _take(site: Site, tag: _Tag, record: Record, anchor: str, heard: Any) -> Iterator[Any]:
    """The filter's answer to each of one anchor's readings."""
    time, index = record.times[anchor], tag.index(heard[anchor])
    for kind, value in site.readings(record, anchor).items():
        sigma = record.readings[anchor].get(SIGMAS[kind])
        if kind == "range":
            yield tag.tracker.update(time, index, value, sigma)
        elif kind != "tdoa":
            update = getattr(tag.tracker, f"update_{kind}")
            yield update(time, index, value, sigma and math.radians(sigma))
        elif (
            record.ref in site.anchors
            and (ref := tag.index(tuple(site.anchors[record.ref]))) != index
        ):
            yield tag.tracker.update_tdoa(time, index, ref, value, sigma)
