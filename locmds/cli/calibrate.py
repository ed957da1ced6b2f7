"""`locmds calibrate`."""

import math
import sys
from pathlib import Path
from typing import Any

import click

from locmds.cli.common import (
    INPUT,
    LOG_FORMATS,
    OUTPUT,
    POSITIVE,
    RANGE_UNITS,
    announce_compiling,
    id_list,
    keep_apart,
    say,
)


@click.command()
@click.argument("measurements", type=INPUT)
@click.option("--nodes", type=INPUT, help="The known positions. Other nodes are surveyed too.")
@click.option("--out", type=OUTPUT, help="File for the calibration.  [default: standard output]")
@click.option("--format", "log_format", type=LOG_FORMATS, help="The measurements are a device log.")
@click.option("--range-sigma", type=POSITIVE, help="Metres.")
@click.option("--range-unit", type=RANGE_UNITS)
@click.option(
    "--frame", callback=id_list, help="Without anchors: the ids at the origin, on +x and at +y."
)
def calibrate(measurements: Path, nodes: Path | None, out: Path | None, **options: Any) -> None:
    """Find each device's range offset, and each direction finder's heading."""
    from locmds.io.networks import read_network
    from locmds.io.tables import write_table
    from locmds.site import calibration

    keep_apart([measurements, nodes], [out])
    announce_compiling()
    options = {name: value for name, value in options.items() if value is not None}
    found = calibration.calibrate(read_network(measurements, nodes, **options))
    write_table(out, found.table)
    for finding in found.findings:
        say(finding)
    if all(
        math.isnan(v) for name in ("range_offset", "heading") for v in found.table.get(name, ())
    ):
        sys.exit(1)
