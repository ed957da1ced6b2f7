"""Files as text, and output that is never left half written."""

import gc
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from charset_normalizer import from_bytes

from locmds.errors import InputError
from locmds.limits import check_limit

PathLike: TypeAlias = str | os.PathLike[str]
_FENCE = re.compile(r"```\w*")


def read_text(path: PathLike, limit: str) -> str:
    """The file's text, from UTF-8, UTF-16 or Windows-1252. `limit` names its size limit.

    The Markdown fence that comes along when text is copied from a page is left out.
    """
    try:
        check_limit(limit, Path(path).stat().st_size, path)
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    readings = from_bytes(data, threshold=10, cp_isolation=["utf_8", "utf_16", "cp1252"])
    # Bytes are hardly ever valid UTF-8 by chance, though a column of signs may score better as not.
    text = min(readings, key=lambda text: "utf_8" not in text.could_be_from_charset, default=None)
    if text is None or "\0" in str(text):
        raise InputError(f"{path}: this is not text; save it as UTF-8")
    return _FENCE.sub("", str(text)) if str(text).lstrip().startswith("```") else str(text)


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the cycle collector. Its passes over a growing list of rows double a reader's time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path to write to, which takes the place of `path` once the writing is done."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device, such as /dev/stdout
        yield Path(path)
        return
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}.{os.getpid()}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A temporary folder whose files move into `folder` once all of them are written."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as aside:
        yield Path(aside)
        for path in sorted(Path(aside).iterdir()):
            path.replace(folder / path.name)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name before an error that lacks it."""
    try:
        yield
    except InputError as error:
        raise (
            error if str(error).startswith(str(path)) else InputError(f"{path}: {error}")
        ) from None
