"""Ctrl-C, which numba may turn into another error, or lose while it compiles."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from locmds.cli.common import say


def _interrupt_again() -> None:
    """From another thread. Not by `os.kill`, which on Windows ends a process outright."""
    if hasattr(signal, "pthread_kill"):  # only a signal to the main thread wakes that from a wait
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def ending_on_interrupt() -> Iterator[None]:
    """Once Ctrl-C is pressed, exit with status 130, whatever error comes of it."""
    reminders: list[threading.Timer] = []

    def interrupt(*_: Any) -> None:
        sys.excepthook, sys.unraisablehook = lambda *_: None, lambda _: None
        reminders.append(threading.Timer(1, _interrupt_again))
        reminders[-1].start()
        raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN if reminders else earlier)
        if reminders:
            reminders[-1].cancel()
            say("Interrupted.")
            sys.exit(130)
