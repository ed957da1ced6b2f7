"""One look for every figure, without touching matplotlib's global state."""

import warnings
from typing import TYPE_CHECKING, Any

import matplotlib
from matplotlib.figure import Figure

from locmds.io.text import PathLike, replacing

if TYPE_CHECKING:
    from contextlib import _GeneratorContextManager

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
    "text.parse_math": False,  # a user's "$" stays a dollar sign
    "text.usetex": False,
}


def styled() -> "_GeneratorContextManager[None]":
    """A context, and a decorator for functions that build figures."""
    return matplotlib.rc_context(_SETTINGS)


def series(k: int) -> dict[str, Any]:
    """The look of the k-th curve. Open markers keep curves that coincide apart."""
    return {
        "color": COLOURS[k % len(COLOURS)],
        "marker": MARKERS[k % len(MARKERS)],
        "markerfacecolor": "none",
    }


def save(figure: Figure, *paths: PathLike) -> None:
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for path in paths:
            with replacing(path) as temporary:
                figure.savefig(temporary)
            figure.set_layout_engine("none")  # lay out once for all formats
