"""One look for every figure, without touching matplotlib's global state."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from locmds.errors import InputError
from locmds.io.text import PathLike, replacing
from locmds.plot.view import COLOURS as COLOURS

MARKERS = "osD^vPX*<>"

_SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 8),  # map coordinates run to millions
    "grid.color": "0.9",
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # journals ask for embedded TrueType
    "axes.prop_cycle": cycler(color=COLOURS),
}
# Under any style, a user's "$" stays a dollar sign.
_PLAIN_TEXT: Any = dict.fromkeys(
    ("text.parse_math", "text.usetex", "axes.formatter.use_mathtext"), False
)
# matplotlib warns of each character that a font lacks, and of some scripts, at each drawing.
FONT_WARNING = r"Glyph (\d+) .* missing|Matplotlib currently does not support .* natively"
_in_use = ContextVar("in_use", default=False)


@contextmanager
def styled(style: Any = None) -> Iterator[None]:
    """A context, and a decorator for functions that build figures. The outermost one decides.

    Our settings fill in what the user has left at its default, and `style` goes on top: whatever
    `matplotlib.style.use` takes.
    """
    if _in_use.get():
        yield
        return
    with matplotlib.rc_context({key: v for key, v in _SETTINGS.items() if not chosen(key)}):
        try:
            matplotlib.style.use([] if style is None else style)
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise InputError(f"cannot use the style: {error}") from None
        matplotlib.rcParams.update(_PLAIN_TEXT)
        token = _in_use.set(True)
        try:
            with _one_note_on_fonts():
                yield
        finally:
            _in_use.reset(token)


@contextmanager
def _one_note_on_fonts() -> Iterator[None]:
    lacking, show = dict[str, None](), warnings.showwarning

    def divert(message: Any, *where: Any, **more: Any) -> None:
        if not (match := re.match(FONT_WARNING, str(message))):
            show(message, *where, **more)
        elif match[1]:
            lacking[chr(int(match[1]))] = None

    with warnings.catch_warnings():
        warnings.filterwarnings("always", FONT_WARNING)
        warnings.showwarning = divert
        yield
    if lacking:
        logging.getLogger("locmds").warning(
            f"The figure's font lacks some characters, such as {''.join(lacking)[:5]!r}, and shows "
            "boxes for them. Name a font that has them as font.family in a matplotlibrc file."
        )


def chosen(key: Any) -> bool:
    """Whether one of matplotlib's settings is off its default."""
    return bool(matplotlib.rcParams[key] != matplotlib.rcParamsDefault[key])


def series(k: int) -> dict[str, Any]:
    """The look of the k-th curve. Open markers keep curves that coincide apart."""
    looks = list(matplotlib.rcParams["axes.prop_cycle"])
    plain = {"color": COLOURS[0], "marker": MARKERS[k % len(MARKERS)], "markerfacecolor": "none"}
    return plain | dict(looks[k % len(looks)])


def save(figure: Figure, *paths: PathLike) -> None:
    with styled():
        for path in paths:
            with replacing(path) as temporary:
                figure.savefig(temporary)
            figure.set_layout_engine("none")  # lay out once for all formats
