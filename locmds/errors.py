"""The error that bad input raises."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the cause."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The nearest of the choices as a question, or all of them when none is near."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
