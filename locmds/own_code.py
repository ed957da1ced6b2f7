"""A user's own function or class, by its name."""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from locmds.errors import InputError


def load(named: str | Callable[..., Any], folder: Path, what: str) -> Callable[..., Any]:
    """`package.module:name`. The folder is searched after the installed modules."""
    if callable(named):
        return named
    module, _, name = named.partition(":")
    sys.path.extend({str(folder.resolve()), str(Path.cwd())} - set(sys.path))
    try:
        function: Callable[..., Any] = getattr(import_module(module), name)
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise InputError(f"cannot load {what} '{named}': {error}") from error
    if not callable(function):
        raise InputError(f"{what} '{named}' is not a function")
    return function
