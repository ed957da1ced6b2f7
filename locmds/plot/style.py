"""One look for every figure, without touching matplotlib's global state."""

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

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6B4C9A", "#777777")
MARKERS = "osD^vPX*<>"

_SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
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
            yield
        finally:
            _in_use.reset(token)


def chosen(key: Any) -> bool:
    """Whether one of matplotlib's settings is off its default."""
    return bool(matplotlib.rcParams[key] != matplotlib.rcParamsDefault[key])


def series(k: int) -> dict[str, Any]:
    """The look of the k-th curve. Open markers keep curves that coincide apart."""
    looks = list(matplotlib.rcParams["axes.prop_cycle"])
    plain = {"color": COLOURS[0], "marker": MARKERS[k % len(MARKERS)], "markerfacecolor": "none"}
    return plain | dict(looks[k % len(looks)])


def save(figure: Figure, *paths: PathLike) -> None:
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for path in paths:
            with replacing(path) as temporary:
                figure.savefig(temporary)
            figure.set_layout_engine("none")  # lay out once for all formats
