"""The fix kernel as C99, for one site."""

import re
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np

from locmds import __version__
from locmds.arrays import Array
from locmds.device import layout
from locmds.device.fix import fix
from locmds.device.locator import STATUSES, Locator
from locmds.device.translate import to_c
from locmds.errors import InputError
from locmds.io.text import staged

_VECTORS = 32


def export_c(locator: Locator, ids: list[str], folder: Path) -> None:
    """Write locmds.h, locmds.c, selftest.c and example.ino."""
    if locator.count > 32:
        raise InputError(f"the C code takes up to 32 anchors, not {locator.count}")
    ranges = _test_ranges(locator)
    expected = locator.fix(ranges)
    fields = {
        "version": __version__,
        "dim": locator.dim,
        "anchors": locator.count,
        "ids": ", ".join(map(_string, ids)),
        "origin": ", ".join(map(repr, locator.origin.tolist())),
        "origin_float": _floats(locator.origin),
        "site": _floats(locator.site),
        "kernel": to_c(fix),
        "vectors": ",\n".join(
            f"    {{{{{_floats(r)}}}, {{{_floats(offset)}}}, {list(STATUSES).index(status)}}}"
            for r, offset, status in zip(ranges, expected.offset, expected.status, strict=True)
        ),
    } | {name: getattr(layout, name) for name in ("POSITION", "OTHER", "COVARIANCE", "READINGS")}
    with staged(folder) as aside:
        for template in files("locmds.device").joinpath("templates").iterdir():
            (aside / template.name).write_text(
                Template(template.read_text("ascii")).substitute(fields), "ascii"
            )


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


def _floats(values: Array) -> str:
    return ", ".join("NAN" if value != value else f"{value:.8e}f" for value in values)


def _string(text: str) -> str:
    """A C string in which nothing of the text can end it, or start a comment or a trigraph."""
    return '"' + re.sub(rb"[^\w .:+-]", lambda m: b"\\%03o" % m[0][0], text.encode()).decode() + '"'
