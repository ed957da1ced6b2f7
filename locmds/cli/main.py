"""The `locmds` command."""

import io
import os
import sys
import traceback
from typing import Any

import click

from locmds import __version__
from locmds.cli.calibrate import calibrate
from locmds.cli.common import say
from locmds.cli.embed import embed
from locmds.cli.embedded import export_c, stream
from locmds.cli.interrupts import ending_on_interrupt
from locmds.cli.locate import locate
from locmds.cli.match import match
from locmds.cli.plan import plan
from locmds.cli.study import examples, run, simulate
from locmds.cli.track import track
from locmds.errors import InputError, WorkerError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with ending_on_interrupt():
            return super().invoke(ctx)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        """click itself ends quietly on a closed pipe."""
        try:
            return super().main(*args, **kwargs)
        except InputError as error:
            cause = str(error)
        except WorkerError as error:
            cause = f"{error} The same command goes on from the trials that are done."
        except MemoryError:
            cause = "this input needs more memory than the machine has."
        except OSError as error:
            cause = f"{error.filename or 'cannot write'}: {error.strerror or error}"
            try:
                sys.stdout.flush()
            except OSError:  # or Python would try again on its way out
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except Exception:  # Python's own status would be 1, which means "nothing placed"
            traceback.print_exc()
            raise SystemExit(3) from None
        say(f"Error: {cause}")
        raise SystemExit(2)


@click.group(
    cls=_Commands,
    commands=[
        examples,
        run,
        simulate,
        locate,
        track,
        embed,
        match,
        plan,
        calibrate,
        stream,
        export_c,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Positions of a sensor network's nodes from noisy ranges, angles and signal strengths."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a table is UTF-8 wherever it is written
        sys.stdout.reconfigure(encoding="utf-8")
