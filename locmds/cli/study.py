"""`locmds run` and `locmds simulate`."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from locmds.cli.common import FOLDER, INPUT, announce_compiling, say
from locmds.errors import InputError


@click.command()
@click.argument("scenario", type=INPUT)
@click.option("--out", type=FOLDER, help="Folder for tables and figures.  [default: results/NAME]")
@click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    help="Processes.  [default: all cores, for a long study]",
)
@click.option("--cluster", help="The address of a Dask scheduler.")
@click.option("--overwrite", is_flag=True, help="Replace another scenario's results.")
@click.option("--per-node", is_flag=True, help="Write each source's error in each trial.")
@click.option("--style", help="A matplotlib style for the figures: a name or a file.")
def run(scenario: Path, out: Path | None, **options: Any) -> None:
    """Run a Monte-Carlo study: a table, CSV files and figures."""
    from locmds.study import runner

    announce_compiling()
    out = out or Path("results", scenario.stem)
    study = runner.run(scenario, out=out, progress=True, **options)
    click.echo(_as_text(study.summary))
    for note in study.notes:
        say(note)
    say(f"Tables and figures are in {out}")
    if not study.trials["placed"].any():
        say("No source could be placed in any trial.")
        sys.exit(1)


@click.command()
@click.argument("folder", type=FOLDER, default="scenarios")
def examples(folder: Path) -> None:
    """Copy the example scenarios, and their JSON Schema for editors, into a folder."""
    package = Path(__file__).parents[1]
    # A wheel carries them inside the package; a checkout has them beside it.
    source = next(p for p in (package / "scenarios", package.parent / "scenarios") if p.is_dir())
    folder.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.iterdir()):
        if (folder / path.name).exists():
            say(f"{folder / path.name} exists, and is left as it is.")
        else:
            shutil.copyfile(path, folder / path.name)
    say(f"The examples are in {folder}")


def _as_text(summary: Mapping[str, Any]) -> str:
    columns = []
    names = [name for name in summary if name not in ("inconsistent", "crlb_own")]
    names.insert(names.index("ambiguous") + 1, "inconsistent")
    names.insert(names.index("crlb") + 1, "crlb_own")
    for name in names:
        if name not in ("rmse_low", "rmse_high", "crlb_median", "bound"):
            values = summary[name]
            cells = [f"{v:.4g}" if isinstance(v, float) else str(v) for v in values.tolist()]
            cells = [name.removeprefix("measurements."), *("-" if c == "nan" else c for c in cells)]
            pad = str.ljust if values.dtype == object else str.rjust
            columns.append([pad(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  ".join(row) for row in zip(*columns, strict=True))


@click.command()
@click.argument("scenario", type=INPUT)
@click.option("--out", type=FOLDER, required=True, help="Folder for the three files.")
@click.option("--trial", type=int, default=0, help="The trial's number in trials.csv, from 0.")
@click.option(
    "--point", type=int, default=0, help="The sweep point, from 0, in summary.csv's order."
)
@click.option("--overwrite", is_flag=True, help="Replace files that hold something else.")
def simulate(scenario: Path, out: Path, trial: int, point: int, overwrite: bool) -> None:
    """Write one trial as nodes.csv, measurements.csv and truth.csv."""
    from locmds.io.results import write_network
    from locmds.io.text import staged
    from locmds.study import trial as trials

    announce_compiling()
    drawn = trials.simulate(scenario, trial, point)
    with staged(out) as aside:
        write_network(aside, drawn.network, drawn.positions, drawn.headings, drawn.times)
        for new in aside.iterdir():
            old = out / new.name
            if not overwrite and old.exists() and old.read_bytes() != new.read_bytes():
                raise InputError(
                    f"{old} holds other data. Choose another folder, or use --overwrite."
                )
    where = "".join(f", {key} = {value}" for key, value in drawn.swept.items())
    say(f"Trial {trial}{where} is in {out}")
