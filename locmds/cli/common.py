"""What the commands share."""

import logging
import math
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from locmds.errors import InputError

INPUT = click.Path(dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
LOG_FORMATS = click.Choice(["dwm1001", "qorvo", "arduino-dw1000", "mauwb", "ublox"])


class Finite(click.FloatRange):
    """click's own range lets nan through."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number

    def _describe_range(self) -> str:
        """Without a limit, click's help would say x<=None."""
        return "" if self.min is None and self.max is None else super()._describe_range()


POSITIVE = Finite(min=0, min_open=True)


def id_list(ctx: click.Context, param: click.Parameter, text: str | None) -> list[str] | None:
    return [name.strip() for name in text.split(",")] if text else None


# Options that several commands take.
RANGE_UNIT = click.option(
    "--range-unit",
    type=click.Choice(["m", "cm", "mm", "km", "ft", "s", "ms", "us", "ns"]),
    help="Of ranges whose header names none.  [default: m]",
)
SPEED = click.option("--speed", help="Turns times into lengths: light, sound or metres a second.")
RSS_P0 = click.option("--rss-p0", type=Finite(), help="dBm at 1 m.  [default: fitted]")
RSS_EXPONENT = click.option(
    "--rss-exponent", type=POSITIVE, help="Of the path loss.  [default: fitted]"
)
CALIBRATION = click.option("--calibration", type=INPUT, help="A file from `locmds calibrate`.")
STATIC = click.option(
    "--static", callback=id_list, help="ID,ID,...: unknown nodes that never move."
)
FRAME = click.option(
    "--frame", callback=id_list, help="Without anchors: the ids at the origin, on +x and at +y."
)


def say(message: str) -> None:
    click.echo(message, err=True)


def keep_apart(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse to write over an input, or to write two results to one file."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(
                f"{path} is already an input or output of this command; choose another name"
            )
        taken.add(path.resolve())


def check_figures(*paths: Path | None) -> None:
    for path in filter(None, paths):
        if path.suffix.lower() not in (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg"):
            raise InputError(f"{path}: a figure's name must end in .png, .pdf, .svg, .eps or .jpg")


def show_progress() -> None:
    """Name each stage of a solve, once it has taken long enough to make a user wonder."""
    began = time.monotonic()

    class Stages(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.levelno > logging.INFO:
                say(record.getMessage())
            elif (elapsed := time.monotonic() - began) > 3:
                say(f"[{elapsed:.0f} s] {record.getMessage()}")

    logger = logging.getLogger("locmds")
    logger.handlers, logger.level = [Stages()], logging.INFO


def announce_compiling() -> None:
    """Say once why a first run is slow."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, event: Any) -> None:
            if not self.said:
                say("Compiling for this machine; later runs start at once.")
            self.said = True

        def on_end(self, event: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
