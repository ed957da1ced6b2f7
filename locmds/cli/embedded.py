"""`locmds stream` and `export-c`."""

import csv
import json
import math
import sys
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from locmds.cli.common import (
    FOLDER,
    INPUT,
    LOG_FORMATS,
    POSITIVE,
    Finite,
    announce_compiling,
    say,
)
from locmds.errors import InputError, listed

if TYPE_CHECKING:
    from locmds.io.places import Places


def _locator_options(command: Any) -> Any:
    for option in (
        click.option("--calibration", type=INPUT, help="A file from `locmds calibrate`."),
        click.option("--height", type=Finite(), help="The tag's known z."),
        click.option("--z-min", type=Finite(), help="The tag is no lower."),
        click.option("--z-max", type=Finite(), help="The tag is no higher."),
        click.option("--max-steps", type=click.IntRange(1, 1000), default=25, show_default=True),
    ):
        command = option(command)
    return command


def _anchors(path: Path) -> "Places":
    from locmds.io.places import read_places

    places = read_places(path)
    if places.geographic or not places.anchors:
        raise InputError(f"{path}: this command needs anchors in x, y and optionally z")
    return places


def _source(port: str | None, baud: int | None, log_format: str) -> AbstractContextManager[Any]:
    from locmds.io.ports import open_port, port_on_standard_input

    name, usual = (port, 115200) if port else port_on_standard_input() or (None, 0)
    if name:
        return open_port(name, baud or usual, wake_dwm1001=log_format == "dwm1001")
    if baud:
        raise InputError("--baud needs a serial port: give --port")
    return nullcontext(sys.stdin.buffer)


@click.command()
@click.option("--nodes", type=INPUT, help="The anchors. A dwm1001 log carries its own.")
@click.option("--format", "log_format", type=LOG_FORMATS, required=True)
@click.option("--port", help="A serial port to read, such as /dev/ttyACM0 or COM3.")
@click.option("--baud", type=click.IntRange(1), help="The port's rate.  [default: 115200]")
@click.option("--output", type=click.Choice(["csv", "jsonl"]), default="csv", show_default=True)
@click.option("--range-sigma", type=POSITIVE, default=0.1, show_default=True, help="Metres.")
@click.option("--angle-sigma", type=POSITIVE, default=5.0, show_default=True, help="Degrees.")
@_locator_options
def stream(
    nodes: Path | None,
    log_format: str,
    port: str | None,
    baud: int | None,
    output: str,
    calibration: Path | None,
    angle_sigma: float,
    **options: Any,
) -> None:
    """Read a serial port or standard input, and print each fix as it is complete."""
    from locmds.io.calibrations import read_corrections
    from locmds.io.logs import LogReader
    from locmds.io.tables import to_cell
    from locmds.site.stream import fixes

    if nodes is None and log_format != "dwm1001":
        raise InputError(f"a {log_format} log does not say where its anchors are: give --nodes")
    places, corrections = _anchors(nodes) if nodes else None, read_corrections(calibration)
    announce_compiling()
    writer, unknown, count, placed = csv.writer(sys.stdout, lineterminator="\n"), set[str](), 0, 0
    with _source(port, baud, log_format) as source, ExitStack() as ending:
        reader = LogReader(source, log_format, frozenset(places.anchors if places else ()))

        @ending.callback
        def summarise() -> None:
            say(f"{count} fixes; {reader.skipped} lines skipped.")
            if unknown:
                say(f"Not among the anchors, and so ignored: {listed(sorted(unknown))}.")

        for row in fixes(
            reader, places, corrections, unknown, angle_sigma=math.radians(angle_sigma), **options
        ):
            if output == "jsonl":
                print(json.dumps({name: None if v != v else v for name, v in row.items()}))
            else:
                writer.writerows([row, map(to_cell, row.values())][count > 0 :])
            sys.stdout.flush()
            count, placed = count + 1, placed + (row["status"] != "underdetermined")
    sys.exit(0 if placed else 1)


@click.command("export-c")
@click.option("--nodes", type=INPUT, required=True, help="The anchors, in the order of the ranges.")
@click.option("--track", is_flag=True, help="The filter for a moving tag, in place of the fix.")
@click.option("--range-sigma", type=POSITIVE, help="Metres. The fix needs it.")
@click.option("--tdoa-sigma", type=POSITIVE, help="Metres. Only the filter takes TDoA.")
@click.option("--out", type=FOLDER, required=True)
@click.option("--prefix", default="locmds", show_default=True, help="Of the C files and names.")
@click.option("--tag", help="The device that will run it, for its offset in the calibration.")
@_locator_options
def export_c(
    nodes: Path,
    track: bool,
    tdoa_sigma: float | None,
    out: Path,
    prefix: str,
    tag: str | None,
    calibration: Path | None,
    max_steps: int,
    **options: Any,
) -> None:
    """Write the fix routine or the filter as C99, with a self-test and an Arduino example."""
    from locmds.device.locator import Locator
    from locmds.device.tracker import Tracker
    from locmds.io.calibrations import read_corrections
    from locmds.site import export

    if not track and (options["range_sigma"] is None or tdoa_sigma):
        raise click.UsageError("The fix needs --range-sigma, and takes no TDoA. See also --track.")
    anchors, corrections = _anchors(nodes).anchors, read_corrections(calibration)
    if len(corrections.ids) > 1:  # a single row may be the tag's
        corrections.check_ids(anchors)
    offsets = corrections.offsets
    others = [tag] if tag else sorted(offsets.keys() - anchors.keys())
    if len(others) > 1 or not offsets.keys() >= set(others):
        raise InputError(f"--tag must name one of the calibrated devices: {listed(offsets)}")
    announce_compiling()
    own = sum(offsets[name] for name in others)
    points, options["offsets"] = list(anchors.values()), [offsets.get(a, 0) + own for a in anchors]
    if track:
        tracker = Tracker(points, tdoa_sigma=tdoa_sigma, **options)
        export.export_tracker(tracker, list(anchors), out, prefix)
    else:
        export.export_c(Locator(points, max_steps=max_steps, **options), list(anchors), out, prefix)
    say(f"{prefix}.h, {prefix}.c, selftest.c and example.ino are in {out}")
