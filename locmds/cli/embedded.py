"""`locmds stream` and `export-c`."""

import csv
import json
import math
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from locmds.cli.common import (
    CALIBRATION,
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
    from locmds.io.logs import LogReader
    from locmds.io.places import Places
    from locmds.io.records import Record
    from locmds.site.stream import Site

_FORMATS = click.Choice([*LOG_FORMATS.choices, "csv", "jsonl"])


def _locator_options(command: Any) -> Any:
    for option in (
        CALIBRATION,
        click.option("--height", type=Finite(), help="The tag's known z."),
        click.option("--z-min", type=Finite(), help="The tag is no lower."),
        click.option("--z-max", type=Finite(), help="The tag is no higher."),
        click.option(
            "--max-steps",
            type=click.IntRange(1, 1000),
            default=25,
            show_default=True,
            help="Of each descent of a fix.",
        ),
    ):
        command = option(command)
    return command


def _anchors(path: Path) -> "Places":
    from locmds.io.places import read_places

    places = read_places(path)
    if places.geographic or not places.anchors:
        raise InputError(f"{path}: this command needs anchors in x, y and optionally z")
    return places


def _timed(records: Iterable["Record"], rate: float | None, live: bool) -> Iterator["Record"]:
    """Records with times: their own, or else by their count or their arrival."""
    for count, record in enumerate(records):
        if rate or (live and record.stamp is None):
            seconds = count / rate if rate else time.time()
            record.stamp, record.times = f"{seconds:.6f}", dict.fromkeys(record.readings, seconds)
        yield record


def _all_timed(records: Iterable["Record"], reader: "LogReader") -> Iterator["Record"]:
    """A line can lose its stamp, but a log that begins with two such lines has none."""
    begun, lacking = False, 0
    for record in records:
        if record.stamp is not None:
            begun = True
            yield record
            continue
        reader.skipped, lacking = reader.skipped + 1, lacking + 1
        if lacking > 1 and not begun:
            break
    if lacking and not begun:
        raise InputError(
            "--track needs times, and these lines have none. Give --live to take the time at which "
            "each arrives, or --rate with the fixes a second."
        )


def _as_json(row: dict[str, Any]) -> str:
    with suppress(KeyError, TypeError, ValueError):  # a time that is a number stays one
        row["time"] = json.loads(row["time"])
    return json.dumps({name: None if value != value else value for name, value in row.items()})


@click.command()
@click.option("--nodes", type=INPUT, help="The anchors. A dwm1001 log carries its own.")
@click.option("--format", "log_format", type=_FORMATS, required=True)
@click.option("--port", help="A serial port to read, such as /dev/ttyACM0 or COM3.")
@click.option("--baud", type=click.IntRange(1), help="The port's rate.  [default: 115200]")
@click.option("--track", is_flag=True, help="Follow moving tags with the filter.")
@click.option("--live", is_flag=True, help="A line without a time has that of its arrival.")
@click.option("--rate", type=POSITIVE, help="Fixes a second, for a log without times.")
@click.option("--time-unit", type=click.Choice(["s", "ms", "us", "ns"]), help="Of numeric times.")
@click.option("--output", type=click.Choice(["csv", "jsonl"]), default="csv", show_default=True)
@click.option("--range-sigma", type=POSITIVE, help="Metres.  [default: 0.1; --track learns it]")
@click.option("--angle-sigma", type=POSITIVE, help="Degrees.  [default: 5; --track learns it]")
@_locator_options
def stream(
    nodes: Path | None,
    log_format: str,
    port: str | None,
    baud: int | None,
    track: bool,
    live: bool,
    rate: float | None,
    time_unit: str | None,
    output: str,
    range_sigma: float | None,
    angle_sigma: float | None,
    calibration: Path | None,
    max_steps: int,
    **options: Any,
) -> None:
    """Read a serial port or standard input, and print each fix as it is complete."""
    from locmds.device.tracker import Tracker
    from locmds.io.calibrations import read_corrections
    from locmds.io.logs import LogReader
    from locmds.io.ports import open_port, port_on_standard_input
    from locmds.io.tables import to_cell
    from locmds.site.stream import Site, fixes, tracks

    if nodes is None and log_format != "dwm1001":
        raise InputError(f"a {log_format} log does not say where its anchors are: give --nodes")
    port, usual_baud = (port, 115200) if port else port_on_standard_input() or (None, 0)
    if baud and not port:
        raise InputError("--baud needs a serial port: give --port")
    site = Site(_anchors(nodes) if nodes else None, read_corrections(calibration), say)
    announce_compiling()
    if track:  # load the kernel first, or the lines that wait for it would all arrive at once
        Tracker([[0.0] * site.dim], **options).update(0.0, 0, 0.0)
        live = live or bool(port)
    writer, count, placed = csv.writer(sys.stdout, lineterminator="\n"), 0, 0
    with ExitStack() as stack:
        source: Any = sys.stdin.buffer
        if port:
            source = stack.enter_context(
                open_port(port, baud or usual_baud, log_format == "dwm1001")
            )
        reader = LogReader(source, log_format, frozenset(site.anchors), time_unit, say)
        stack.callback(lambda: _summarise(count, reader, site))
        records = _timed(reader.singly() if track and not rate else reader, rate, live)
        if track:
            options |= {
                "range_sigma": range_sigma,
                "angle_sigma": angle_sigma and math.radians(angle_sigma),
            }
            rows = tracks(_all_timed(records, reader), site, **options)
        else:
            options |= {
                "range_sigma": range_sigma or 0.1,
                "angle_sigma": math.radians(angle_sigma or 5),
            }
            rows = fixes(records, site, max_steps=max_steps, **options)
        for row in rows:
            if output == "jsonl":
                print(_as_json(row))
            else:
                writer.writerows([row, map(to_cell, row.values())][count > 0 :])
            sys.stdout.flush()
            count, placed = count + 1, placed + (row["status"] != "underdetermined")
    sys.exit(0 if placed else 1)


def _summarise(count: int, reader: "LogReader", site: "Site") -> None:
    say(f"{count} fixes; {reader.skipped} lines skipped.")
    if site.late:
        say(f"{site.late} readings came too late to be used.")
    if site.unknown:
        say(f"Not among the anchors, and so ignored: {listed(sorted(site.unknown))}.")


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
    from locmds.site.stream import heights_of

    if not track and (options["range_sigma"] is None or tdoa_sigma):
        raise click.UsageError("The fix needs --range-sigma, and takes no TDoA. See also --track.")
    places, corrections = _anchors(nodes), read_corrections(calibration)
    anchors, heights = places.anchors, heights_of(places)
    if options["height"] is None:
        own_heights = {z for name, z in heights.items() if tag in (None, name)}
        options["height"] = own_heights.pop() if len(own_heights) == 1 else None
    if len(corrections.ids) > 1:  # a single row may be the tag's
        corrections.check_ids(anchors)
    offsets = corrections.offsets
    others = (
        [tag]
        if tag and (calibration or tag not in heights)
        else sorted(offsets.keys() - anchors.keys())
    )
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
