"""Labels beside points that cover neither each other nor the points."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from locmds.arrays import Array

_SIDES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])
_GAPS = np.repeat([1.5, 8, 16, 26], len(_SIDES))  # points from a marker; farther ones get a line


def label_points(
    axes: Axes,
    points: Array,
    labels: Mapping[int, str],
    size: float = 7,
    radius: float = 2,
    **look: Any,
) -> None:
    """Put each label in the nearest place that is free of the others, and of markers of this
    `radius` in points. One that finds no room is left out."""
    if not labels:
        return
    figure: Any = axes.figure
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    scale, font = 72 / figure.dpi, FontProperties(size=size)
    at, (low, high) = axes.transData.transform(points) * scale, axes.bbox.get_points() * scale
    dots = at[np.isfinite(at[:, 0])] if len(at) <= 300 else at[list(labels)]
    centres, halves = dots, np.full(dots.shape, float(radius))
    sides = np.tile(_SIDES, (len(_GAPS) // len(_SIDES), 1))
    gaps = radius + _GAPS[:, None]
    for k, text in labels.items():
        width = text_to_path.get_text_width_height_descent(" ".join(text.split()), font, False)[0]
        half = np.array([width / 2 + 0.7, 0.58 * size])
        offsets = sides * (half + gaps / np.linalg.norm(sides, axis=1, keepdims=True))
        places = at[k] + offsets
        clear = (np.abs(places[:, None] - centres) >= half + halves).any(axis=2).all(axis=1)
        clear &= ((places - half > low - 4) & (places + half < high + 4)).all(axis=1)
        if clear.any():
            best = int(clear.argmax())
            line = {"arrowstyle": "-", "linewidth": 0.4, "color": "0.5", "shrinkA": 0, "shrinkB": 2}
            axes.annotate(
                " ".join(text.split()),
                points[k],
                offsets[best],
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=size,
                color="0.15",
                arrowprops=line if best >= len(_SIDES) else None,
                **look,
            )
            centres, halves = np.vstack([centres, places[best]]), np.vstack([halves, half])
