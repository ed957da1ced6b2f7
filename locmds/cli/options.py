"""The options that `locate` and `track` share."""

from collections.abc import Callable
from typing import Any

import click

from locmds.cli.common import (
    CALIBRATION,
    INPUT,
    LOG_FORMATS,
    OUTPUT,
    RANGE_UNIT,
    RSS_EXPONENT,
    RSS_P0,
    SPEED,
    STATIC,
    Finite,
    id_list,
)


def _renames(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, str]:
    pairs = [item.partition("=") for item in text.split(",")] if text else []
    if not all(ours and theirs for ours, _, theirs in pairs):
        raise click.BadParameter("write it as from=node,to=anchor,range=dist")
    return {ours.strip().lower(): theirs for ours, _, theirs in pairs}


_OPTIONS = [
    click.argument("measurements", type=INPUT),
    click.option("--nodes", type=INPUT, help="Anchors, and known heights, headings and tilts."),
    click.option(
        "--out", type=OUTPUT, help="Positions as .csv or .geojson.  [default: standard output]"
    ),
    click.option("--residuals", type=OUTPUT, help="File for every reading's residual and weight."),
    click.option("--devices", type=OUTPUT, help="File for each device's health."),
    click.option("--truth", type=INPUT, help="True positions to score against."),
    click.option("--plot", type=OUTPUT, help="File for a figure of the result."),
    click.option("--report", type=OUTPUT, help="File for a page of the result, as .html."),
    click.option("--range-sigma", type=Finite(min=0), help="Metres.  [default: fitted]"),
    click.option("--angle-sigma", type=Finite(min=0), help="Degrees.  [default: fitted]"),
    click.option("--rss-sigma", type=Finite(min=0), help="Decibels.  [default: fitted]"),
    click.option(
        "--tdoa-sigma", type=Finite(min=0), help="Of one arrival.  [default: the range sigma]"
    ),
    click.option("--anchor-sigma", type=Finite(min=0), help="Of each coordinate of an anchor."),
    RSS_P0,
    RSS_EXPONENT,
    RANGE_UNIT,
    SPEED,
    click.option(
        "--time-unit",
        type=click.Choice(["s", "ms", "us", "ns", "min", "h", "d"]),
        help="Of the column time.",
    ),
    click.option(
        "--angle-unit",
        type=click.Choice(["deg", "rad", "gon", "dms"]),
        help="Of angles whose header names none.  [default: deg]",
    ),
    click.option(
        "--angles",
        type=click.Choice(["math", "compass"]),
        default="math",
        help="Counter-clockwise from +x, or clockwise from +y.",
    ),
    click.option(
        "--columns", callback=_renames, help="The files' own names: from=node,range=dist."
    ),
    click.option(
        "--anchors",
        callback=id_list,
        help="ID,ID,...: only these nodes are known; the rest are truth.",
    ),
    STATIC,
    click.option("--format", "log_format", type=LOG_FORMATS, help="The file is a device log."),
    CALIBRATION,
    click.option("--wide", is_flag=True, help="A column per anchor, and an epoch per row."),
    click.option("--no-signal", type=float, multiple=True, help="A value that means no reading."),
    click.option("--z-min", type=Finite(), help="No node is lower."),
    click.option("--z-max", type=Finite(), help="No node is higher."),
    click.option("--inside", help="A WKT polygon that holds every node."),
    click.option("--walls", type=INPUT, help="The floor plan: GeoJSON, WKT or DXF."),
    click.option(
        "--range-path",
        type=click.Choice(["straight", "geodesic"]),
        help="On a surface, or on the Earth.",
    ),
]


def network_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
