"""Units that files may use."""

import math

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.io.tables import Table

LENGTHS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048}
ANGLES = {"deg": math.pi / 180, "rad": 1.0}
DECIBELS = {"dbm": 1.0, "db": 1.0}
_SPELLINGS = {
    **dict.fromkeys(["metre", "metres", "meter", "meters"], "m"),
    **dict.fromkeys(["\N{DEGREE SIGN}", "degree", "degrees"], "deg"),
    **dict.fromkeys(["radian", "radians"], "rad"),
    "feet": "ft",
}


def unit_of(table: Table, name: str, units: dict[str, float], chosen: str | None = None) -> str:
    """The unit that the header or the user gives a column, or else the first of `units`."""
    stated = table.units[name]
    stated = _SPELLINGS.get(stated or "", stated)
    for unit in filter(None, (stated, chosen)):
        if unit not in units:
            raise InputError(
                f"{table.place(name=name)}: the unit '{unit}' is not one of {', '.join(units)}"
            )
    if stated and chosen and stated != chosen:
        raise InputError(
            f"{table.place(name=name)}: the header says {stated}, but {chosen} was asked for"
        )
    return stated or chosen or next(iter(units))


def in_si(table: Table, name: str, units: dict[str, float], chosen: str | None = None) -> Array:
    """A column in metres or radians."""
    return table.numbers(name) * units[unit_of(table, name, units, chosen)]
