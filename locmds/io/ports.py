"""A serial port as a stream of bytes."""

import io
import itertools
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from locmds.errors import InputError

# A DWM1001 opens its shell on two returns, and `lec` switches its ranges on or off. So nothing is
# sent to one that is already talking, and the last wait outlasts a tag's usual slowest rate of
# one fix in 10 s. Each step is the seconds of silence to wait for, and then what to send.
_WAKE_DWM1001 = ((1.0, b"\r\r"), (1.0, b"lec\r"), (12.0, b""))
_DWM1001_RANGES = re.compile(rb"DIST,|\]=")
_POLL = 0.2  # seconds that a read may block


class _Port(io.RawIOBase):
    """Ends like a file when the device goes, so that what it sent before is not lost."""

    def __init__(self, device: Any, wake: bool) -> None:
        self._device, self._asleep, self._heard = device, wake, b""
        self._steps = itertools.cycle(_WAKE_DWM1001)
        self._step, self._since = next(self._steps), time.monotonic()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        with suppress(OSError):  # pyserial's errors are among these
            while not data:
                data = self._device.read(min(max(self._device.in_waiting, 1), len(buffer)))
                if self._asleep:
                    self._wake(data)
        buffer[: len(data)] = data
        return len(data)

    def _wake(self, data: bytes) -> None:
        self._heard = self._heard[-8:] + data
        wait, command = self._step
        if _DWM1001_RANGES.search(self._heard):
            self._asleep = False
        elif time.monotonic() > self._since + wait:
            self._device.write(command)
            self._step, self._since = next(self._steps), time.monotonic()


@contextmanager
def open_port(name: str, baud: int, wake_dwm1001: bool) -> Iterator[io.BufferedReader]:
    """The port, raw and without echo. It ends only if the device goes, which is an error."""
    import serial

    try:
        device = serial.Serial(name, baud, timeout=_POLL, exclusive=True)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"{name}: cannot open the serial port: {_cause(error)}") from None
    with device:
        yield io.BufferedReader(_Port(device, wake_dwm1001))
    raise InputError(f"{name}: the device was unplugged, or its port was closed")


def _cause(error: Exception) -> str:
    from serial.tools.list_ports import comports

    number = getattr(error, "errno", None)
    if "lock" in str(error).partition(":")[0].split():
        return "another program is using it"
    ports = ", ".join(sorted(port.device for port in comports())) or "none"
    return f"{os.strerror(number) if number else error}. The ports here: {ports}."


def port_on_standard_input() -> tuple[str, int] | None:
    """The name and baud rate of a port given as `< /dev/ttyACM0`. The keyboard is not one."""
    if sys.platform == "win32" or not sys.stdin.isatty():
        return None
    import termios

    with suppress(OSError):
        os.tcgetpgrp(sys.stdin.fileno())  # only a process's own terminal answers
        return None
    rates = {getattr(termios, n): int(n[1:]) for n in dir(termios) if re.fullmatch(r"B\d+", n)}
    speed = termios.tcgetattr(sys.stdin)[5]
    return os.ttyname(sys.stdin.fileno()), int(rates.get(speed) or speed)
