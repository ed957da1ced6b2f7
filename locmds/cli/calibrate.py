"""`locmds calibrate`."""

import math
import sys
from pathlib import Path
from typing import Any

import click

from locmds.cli.common import (
    FRAME,
    INPUT,
    LOG_FORMATS,
    OUTPUT,
    POSITIVE,
    RANGE_UNIT,
    RSS_EXPONENT,
    RSS_P0,
    SPEED,
    STATIC,
    announce_compiling,
    keep_apart,
    say,
)


@click.command()
@click.argument("measurements", type=INPUT)
@click.option("--nodes", type=INPUT, help="The known positions. Other nodes are surveyed too.")
@click.option("--out", type=OUTPUT, help="File for the calibration.  [default: standard output]")
@click.option("--format", "log_format", type=LOG_FORMATS, help="The measurements are a device log.")
@click.option("--range-sigma", type=POSITIVE, help="Metres.  [default: fitted]")
@RSS_P0
@RSS_EXPONENT
@STATIC
@RANGE_UNIT
@SPEED
@FRAME
def calibrate(measurements: Path, nodes: Path | None, out: Path | None, **options: Any) -> None:
    """Find each device's range offset and gain, and how direction finders are mounted."""
    from locmds.io.calibrations import CORRECTIONS
    from locmds.io.networks import read_network
    from locmds.io.tables import write_table
    from locmds.site import calibration

    keep_apart([measurements, nodes], [out])
    announce_compiling()
    options = {name: value for name, value in options.items() if value is not None}
    network = read_network(measurements, nodes, **options)
    found = calibration.calibrate(network)
    write_table(out, found.table)
    for finding in found.findings + network.notes:
        say(finding)
    told = [name for name in CORRECTIONS if not all(map(math.isnan, found.table.get(name, ())))]
    if "range_offset" in told:
        say("An antenna delay is to be added to each of the device's TX and RX delays.")
    sys.exit(0 if told else 1)
