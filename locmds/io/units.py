"""Units that files may use."""

import math
import re

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.models.signal import SPEEDS

LENGTHS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048}
TIMES = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
ANGLES = {
    "deg": math.pi / 180,
    "rad": 1.0,
    "gon": math.pi / 200,
    "dms": math.pi / 180,
    "mrad": 1e-3,
    "mgon": math.pi / 200_000,
    "arcmin": math.pi / 180 / 60,
    "arcsec": math.pi / 180 / 3600,
}
DECIBELS = {"dbm": 1.0, "db": 1.0}
# "grad" is left out: it is a gon in English, and a degree in German.
_SPELLINGS = {
    **{unit: unit for unit in (*LENGTHS, *TIMES, *ANGLES, *DECIBELS)},
    **dict.fromkeys(["metre", "metres", "meter", "meters"], "m"),
    **dict.fromkeys(["sec", "secs", "second", "seconds"], "s"),
    **dict.fromkeys(["msec", "millis", "milliseconds"], "ms"),
    **dict.fromkeys(["usec", "micros", "microseconds"], "us"),
    **dict.fromkeys(["nsec", "nanoseconds"], "ns"),
    **dict.fromkeys(["\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"], "us"),
    **dict.fromkeys(["\N{DEGREE SIGN}", "degree", "degrees"], "deg"),
    **dict.fromkeys(["radian", "radians"], "rad"),
    **dict.fromkeys(["gons", "gradian", "gradians"], "gon"),
    "feet": "ft",
}
_MARK = (
    "[-: dms'\"\N{DEGREE SIGN}\N{MASCULINE ORDINAL INDICATOR}\N{PRIME}\N{DOUBLE PRIME}"
    "\N{RIGHT SINGLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}]"
)
_SEXAGESIMAL = re.compile(
    rf"(?P<sign>[-+\N{{MINUS SIGN}}NSEW]?) ?(?P<parts>(\d{{1,3}}{_MARK}{{1,3}}){{0,2}}"
    rf"\d{{1,3}}([.,]\d+)?)(?P<end>(?!-){_MARK}{{0,3}})(?P<side>[NSEW]?)",
    re.ASCII,
)


def known_unit(text: str) -> str | None:
    return _SPELLINGS.get(text)


def speed_of(speed: float | str) -> float:
    """Metres a second, from a number or a name."""
    try:
        value = float(SPEEDS.get(str(speed).lower(), speed))
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise InputError(f"the speed is light, sound or metres a second, not '{speed}'")
    return value


def sexagesimal(cell: str, sides: str = "") -> float:
    """The degrees in 12°30'15", 12:30:15, 12-30-15 or 12 30.25; NaN for anything else.

    `sides` is "NS" or "EW", if one of these letters may stand for the sign.
    """
    match = _SEXAGESIMAL.fullmatch(cell.strip())
    if not match or (match["sign"] and match["side"]):
        return math.nan
    sign = match["sign"] or match["side"] or "+"
    parts = [float(part.replace(",", ".")) for part in re.findall(r"[\d.,]+", match["parts"])]
    after_degrees = cell.strip(" +-\N{MINUS SIGN}NSEW").lstrip("0123456789., ")[:1]
    if (
        (sign.isalpha() and sign not in sides)
        or (len(parts) == 1 and not match["end"] and not sign.isalpha())  # a plain number
        or after_degrees not in "-:d\N{DEGREE SIGN}\N{MASCULINE ORDINAL INDICATOR}"
        or max(parts[1:], default=0) > 60
    ):
        return math.nan
    return sum(part / 60**k for k, part in enumerate(parts)) * (1 if sign in "+NE" else -1)


def unpacked(values: Array) -> Array:
    """Degrees from a surveyor's DDD.MMSS, in which 12.3015 is 12°30'15". NaN where it cannot be."""
    degrees, rest = np.divmod(np.round(np.abs(values) * 10_000, 6), 10_000)
    minutes, seconds = np.divmod(rest, 100)
    angles = np.copysign(degrees + minutes / 60 + seconds / 3600, values)
    return np.where((minutes >= 60) | (seconds >= 60), np.nan, angles)
