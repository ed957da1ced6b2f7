"""The fix kernel and the filter as C99."""

import copy
import re
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from locmds import __version__
from locmds.arrays import Array
from locmds.device import layout
from locmds.device.filter import layout as filter_layout
from locmds.device.filter.step import LATEST, reset, take
from locmds.device.fix import fix
from locmds.device.locator import STATUSES, Locator
from locmds.device.tracker import Tracker, TrackFix
from locmds.device.translate import to_c
from locmds.errors import InputError
from locmds.io.text import staged

_VECTORS, _UPDATES = 32, 200
_FAR = 500.0  # metres from zero, within which a float holds a coordinate to 0.03 mm
_TAKEN = ("kernel", "selftest", "math", "stdio", "stdint", "string")  # as a prefix, these clash


def export_c(locator: Locator, ids: list[str], folder: Path, prefix: str = "locmds") -> None:
    """Write locmds.h, locmds.c, selftest.c and example.ino."""
    if locator.count > 32:
        raise InputError(
            f"the C fix takes up to 32 anchors, not {locator.count}; --track has no limit"
        )
    ranges = _test_ranges(locator)
    expected = locator.fix(ranges)
    fields = {
        "dim": locator.dim,
        "origin": ", ".join(map(repr, locator.origin.tolist())),
        "origin_float": _floats(locator.origin),
        "site": _floats(locator.site),
        "kernel": to_c(fix),
        "vectors": ",\n".join(
            f"    {{{{{_floats(r)}}}, {{{_floats(offset)}}}, {list(STATUSES).index(status)}}}"
            for r, offset, status in zip(ranges, expected.offset, expected.status, strict=True)
        ),
    } | {name: getattr(layout, name) for name in ("POSITION", "OTHER", "COVARIANCE", "READINGS")}
    _write("fix", fields, ids, folder, prefix)


def export_tracker(tracker: Tracker, ids: list[str], folder: Path, prefix: str = "locmds") -> None:
    """Write the same four files for a tracker that has taken no reading yet."""
    origin = tracker.origin.round() if np.abs(tracker.origin).max() > _FAR else 0 * tracker.origin
    points = tracker.anchors[:, : tracker.dim] + tracker.origin - origin
    tolerance = max(0.01, 1e-4 * float(np.ptp(points, axis=0).max()))
    rows, expected = _test_track(tracker, tolerance)
    names = "MEMORY_SIZE BELIEF_SIZE POSITION VELOCITY OTHER COVARIANCE SET_ASIDE RANGE TDOA"
    fields = {
        "dim": tracker.dim,
        "origin": ", ".join(map(repr, (origin + 0.0).tolist())),
        "table": ", \\\n    ".join(
            f"{{{{{_floats(at)}}}, {_floats(row[3:])}}}"
            for at, row in zip(points, tracker.anchors, strict=True)
        ),
        "site": _floats([*tracker.heights, 0, *(tracker.origin - origin)[:2]]),
        "range_sigma": _floats([tracker.sigmas[filter_layout.RANGE]]),
        "tdoa_sigma": _floats([2**0.5 * tracker.sigmas[filter_layout.TDOA]]),
        "LATEST": f"{LATEST:g}",
        "kernel": to_c(reset, take),
        "tolerance": _floats([tolerance]),
        "vectors": ",\n".join(
            f"    {{{micros % 2**32}u, {anchor}, {ref}, {_floats([value])}, "
            f"{{{_floats(at - origin)}}}, {list(STATUSES).index(status)}}}"
            for micros, anchor, ref, value, at, status in zip(
                *rows, expected.position, expected.status, strict=True
            )
        ),
    } | {name: getattr(filter_layout, name) for name in names.split()}
    _write("track", fields, ids, folder, prefix)


def _write(routine: str, fields: dict[str, Any], ids: list[str], folder: Path, prefix: str) -> None:
    if not re.fullmatch(r"[A-Za-z]\w*", prefix, re.ASCII) or prefix.lower() in _TAKEN:
        raise InputError(
            f"the prefix '{prefix}' must be a C name that begins with a letter, and none of "
            f"{', '.join(_TAKEN)}"
        )
    fields |= {"version": __version__, "prefix": prefix, "PREFIX": prefix.upper()}
    fields |= {"anchors": len(ids), "ids": ", ".join(map(_string, ids))}
    with staged(folder) as aside:
        for template in files("locmds.device").joinpath("templates", routine).iterdir():
            text = Template(template.read_text("ascii")).substitute(fields)
            (aside / template.name.replace("locmds", prefix)).write_text(text, "ascii")


def _test_track(tracker: Tracker, tolerance: float) -> tuple[tuple[Array, ...], TrackFix]:
    """A walk with ranges, TDoA, outliers, late readings and a clock that wraps around. Of a few, it
    is the first whose track does not hang on the last digit."""
    rng, points, turns = np.random.default_rng(0), tracker.anchors[:, :3], np.arange(_UPDATES)
    size = np.ptp(points, axis=0).max() or 1.0
    micros = 2**32 + 25_000 * (turns - _UPDATES // 2 - 3 * (turns % 50 == 49))
    anchor = turns % tracker.count
    ref = np.where(turns < _UPDATES // 2, anchor, (anchor + turns % 3) % tracker.count)
    kind = np.where(ref == anchor, filter_layout.RANGE, filter_layout.TDOA)

    def follow(values: Array) -> TrackFix:
        return copy.deepcopy(tracker).feed(1e-6 * micros, kind, anchor, values, ref=ref)

    for _ in range(20):
        way = np.linspace(0, 1, _UPDATES)[:, None] * rng.normal(0, 0.1 * size, 3) * [1, 1, 0]
        path = points.mean(axis=0) + rng.normal(0, 0.2 * size, 3) + way
        path[:, 2] = path[:, 2].clip(*tracker.heights)
        length, other = (np.linalg.norm(path - points[k], axis=1) for k in (anchor, ref))
        values = length + np.where(ref == anchor, tracker.anchors[anchor, 3], -other)
        values += rng.normal(0, tracker.sigmas[0] or 0.005 * size, _UPDATES)
        values = (values + size * (turns % 37 == 36)).astype(np.float32).astype(float)
        plain = follow(values)
        shaken = [follow(values * rng.normal(1, 3e-6, _UPDATES)) for _ in range(6)]
        if all(
            (fix.status == plain.status).all()
            and not (np.abs(fix.position - plain.position) > 0.2 * tolerance).any()
            for fix in shaken
        ):
            break
    return (micros, anchor, ref, values), plain


def _test_ranges(locator: Locator) -> Array:
    """Noisy ranges with some gaps and outliers, whose fix does not hang on the last digit."""
    rng, table = (
        np.random.default_rng(0),
        locator.site[layout.ANCHORS :].reshape(-1, layout.ANCHOR_SIZE),
    )
    sigma, size = 1 / locator.site[layout.RANGE_SCALE], np.abs(table[:, :3]).max() + 1
    tags = rng.uniform(-0.7 * size, 0.7 * size, (20 * _VECTORS, 3))
    tags[:, 2] = tags[:, 2].clip(locator.site[layout.Z_MIN], locator.site[layout.Z_MAX])
    ranges = rng.normal(np.linalg.norm(tags[:, None] - table[:, :3], axis=2) + table[:, 3], sigma)
    ranges[1::4, 0], ranges[2::4, -1] = np.nan, ranges[2::4, -1] + 30 * sigma
    ranges = ranges.astype(np.float32).astype(float)
    plain, steady = locator.fix(ranges), np.ones(len(ranges), bool)
    for _ in range(6):
        shaken = locator.fix(ranges * rng.normal(1, 3e-7, ranges.shape))
        steady &= (shaken.status == plain.status) & ~(
            np.abs(shaken.offset - plain.offset) > 2e-4
        ).any(axis=1)
    return np.asarray(ranges[np.argsort(~steady, kind="stable")[:_VECTORS]])


def _floats(values: Any) -> str:
    return ", ".join("NAN" if value != value else f"{value:.8e}f" for value in values)


def _string(text: str) -> str:
    """A C string in which nothing of the text can end it, or start a comment or a trigraph."""
    return '"' + re.sub(rb"[^\w .:+-]", lambda m: b"\\%03o" % m[0][0], text.encode()).decode() + '"'
