"""The errors that a user can act on."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the cause."""


class WorkerError(RuntimeError):
    """A study's workers cannot go on. The chunks that they finished are kept."""

    @classmethod
    def died(cls, what: str) -> "WorkerError":
        return cls(f"{what}. Memory may have run out (try fewer workers), or a solver crashed.")


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Around the import of an optional library."""
    try:
        yield
    except ImportError:
        raise InputError(
            f'this needs the extra "{name}": in the locmds folder, run pip install ".[{name}]"'
        ) from None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The nearest of the choices as a question, or all of them when none is near."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."


def listed(names: Iterable[object], count: int | None = None) -> str:
    """The first five names; or, with the `count` of all, the names that are given."""
    names = list(names)
    names, count = (names, count) if count else (names[:5], len(names))
    return ", ".join(map(str, names)) + (
        f" and {count - len(names)} more" if count > len(names) else ""
    )
