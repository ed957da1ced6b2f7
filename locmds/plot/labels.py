"""Labels beside points that cover neither each other, nor the points, nor walls."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from locmds.arrays import Array
from locmds.plot.style import FONT_WARNING

_SIDES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])
_GAPS = np.repeat([1.5, 8, 16, 26], len(_SIDES))  # points from a marker; farther ones get a line
_MOST_AVOIDED = 300  # points. Among more, there is no free place to find.
_DETOUR = 10  # points farther that a label goes to be clear of walls
_BACKING = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0}


def label_points(
    axes: Axes,
    points: Array,
    labels: Mapping[int, str],
    size: float = 7,
    radius: float = 2,
    walls: Sequence[Array] = (),
    backed: bool = False,
) -> None:
    """Put each label in the nearest place that is free of the others, and of markers of this
    `radius` in points. One that finds no room is left out. One that cannot keep clear of the
    `walls` is `backed` in white."""
    if not labels:
        return
    figure: Any = axes.figure
    font, texts = FontProperties(size=size), [" ".join(text.split()) for text in labels.values()]
    with warnings.catch_warnings():  # this only measures; saving tells of what the font lacks
        warnings.filterwarnings("ignore", FONT_WARNING)
        figure.draw_without_rendering()
        widths = [text_to_path.get_text_width_height_descent(t, font, False)[0] for t in texts]
    figure.set_layout_engine("none")
    scale = 72 / figure.dpi
    at, (low, high) = axes.transData.transform(points) * scale, axes.bbox.get_points() * scale
    struck = _crossing([axes.transData.transform(line) * scale for line in walls])
    crowded = len(at) > _MOST_AVOIDED
    dots = at[list(labels)] if crowded else at[np.isfinite(at[:, 0])]
    centres, halves = dots, np.full(dots.shape, float(radius))
    sides = np.tile(_SIDES, (len(_GAPS) // len(_SIDES), 1))
    gaps = radius + _GAPS[:, None]
    for k, text, width in zip(labels, texts, widths, strict=True):
        half = np.array([width / 2 + 0.7, 0.58 * size])
        offsets = sides * (half + gaps / np.linalg.norm(sides, axis=1, keepdims=True))
        places = at[k] + offsets
        clear = (np.abs(places[:, None] - centres) >= half + halves).any(axis=2).all(axis=1)
        clear &= ((places - half > low - 4) & (places + half < high + 4)).all(axis=1)
        if clear.any():
            on_wall = struck(places - half - 1, places + half + 1)
            best = int(np.where(clear, _GAPS + _DETOUR * on_wall, np.inf).argmin())
            line = {"arrowstyle": "-", "linewidth": 0.4, "color": "0.5", "shrinkA": 0, "shrinkB": 2}
            axes.annotate(
                text,
                points[k],
                offsets[best],
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=size,
                color="0.15",
                arrowprops=line if best >= len(_SIDES) else None,
                bbox=_BACKING if backed or crowded or on_wall[best] else None,
            )
            centres, halves = np.vstack([centres, places[best]]), np.vstack([halves, half])


def _crossing(lines: list[Array]) -> Callable[[Array, Array], Array]:
    """A test of which boxes, given by their corners, these lines pass through."""
    if not lines:
        return lambda low, high: np.zeros(len(low), bool)
    import shapely

    shape = shapely.MultiLineString(lines)
    shapely.prepare(shape)
    return lambda low, high: shapely.intersects(shape, shapely.box(*low.T, *high.T))
