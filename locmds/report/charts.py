"""Traces and layouts as plotly takes them. Users' text must pass through `plain`."""

from html import escape
from typing import Any

import numpy as np

from locmds.arrays import Array

Spec = dict[str, Any]  # of a trace, a layout or a whole figure
_RESOLUTION = 1e-6  # of a trace's width: finer than any zoom shows, and it keeps the file small


def plain(text: Any) -> str:
    """Plotly reads tags and entities in its text, but leaves quotes alone."""
    return escape(str(text), quote=False)


def scatter(points: Array, mode: str, name: str = "", **more: Any) -> Spec:
    """`points` is (2, n). It has no entry in the legend without a name."""
    x, y = map(numbers, points)
    trace = {"type": "scatter", "mode": mode, "x": x, "y": y, "name": plain(name)}
    hover = "text" if "hovertext" in more else "skip"
    return trace | {"showlegend": bool(name), "hoverinfo": hover} | more


def line(points: Array, name: str, colour: str, width: float, dash: str = "", **more: Any) -> Spec:
    look = {"color": colour, "width": width, "dash": dash or "solid"}
    return scatter(points, "lines", name, line=look, **more)


def markers(points: Array, name: str, colour: Any, symbol: str, size: float, **more: Any) -> Spec:
    look = {"color": colour, "symbol": symbol, "size": size}
    return scatter(points, "markers", name, marker=look, **more)


def numbers(values: Array) -> list[float | None]:
    values = np.asarray(values, float)
    known = np.isfinite(values)
    if known.any():
        # The smallest value counts too, since the axis may be logarithmic.
        size = min(np.ptp(values[known]) or 1, 1e3 * np.abs(values[known]).min() or 1, 1e3)
        values = values.round(min(int(-np.log10(_RESOLUTION * size)) + 1, 15))
    return list(np.where(known, values, None))  # type: ignore[call-overload]


def axis(title: str, **more: Any) -> Spec:
    look = {"gridcolor": "#eee", "linecolor": "#999", "zeroline": False, "automargin": True}
    return {"title": {"text": plain(title), "standoff": 6}, "exponentformat": "none"} | look | more


def figure(traces: list[Spec], x: Spec, y: Spec, **more: Any) -> Spec:
    """A finger on it scrolls the page, unless it is given a `dragmode`."""
    layout = {
        "xaxis": x,
        "yaxis": y,
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#222"},
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "font": {"color": "#222"}, "align": "left"},
        "dragmode": False,
    }
    return {"data": traces, "layout": layout | more}
