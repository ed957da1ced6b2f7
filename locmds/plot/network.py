"""One network: links, truth, estimates and error ellipses."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from locmds.arrays import Array
from locmds.core.estimate import Status
from locmds.plot.labels import label_points
from locmds.plot.style import styled
from locmds.plot.view import (
    COLOURS,
    VERDICT_COLOURS,
    WRONG_ANCHOR,
    NetworkView,
    broken,
    extent,
    joined,
    worth_room,
)

_MOST_LINKS = 30_000
_MOST_INK = 180  # widths of the figure, in lines; more would only make it grey
LOOKS = {
    status: (label, marker, VERDICT_COLOURS[status])
    for status, label, marker in (
        (Status.UNIQUE, "estimate", "o"),
        (Status.AMBIGUOUS, "ambiguous", "s"),
        (Status.INCONSISTENT, "inconsistent", "X"),
        (Status.ANCHOR, "anchor", "^"),
    )
}


@styled()
def plot_network(
    view: NetworkView, title: str, backdrop: Callable[[Figure, Axes], None] | None = None
) -> Figure:
    """The plan, and for a 3-D network the view from the side as well."""
    dim = view.positions.shape[1]
    shown = [view.positions, *([view.truth] if view.truth is not None else [])]
    sizes = [extent(points) for points in shown]
    width, depth, height = (max([e[a] for e in sizes if a < len(e)], default=1) for a in range(3))
    shapes = [float(np.clip(side / width, 0.3, 1.3)) for side in (depth, height)[: dim - 1]]
    zoom = 1.4 if sum(shapes) < 0.4 or len(view.positions) > 300 else 1  # if long, or crowded
    figure = Figure((5.6 * zoom, 4.9 * zoom * sum(shapes) + 0.6 * dim))
    panels = figure.subplots(dim - 1, squeeze=False, height_ratios=shapes).ravel()
    if backdrop:
        backdrop(figure, panels[0])
    draw_walls(panels[0], view.barriers)
    for axis, axes in enumerate(panels, 1):
        _projection(axes, view, [0, axis])
        axes.set(xlabel="x (m)", ylabel=f"{'xyz'[axis]} (m)")
        axes.margins(0.08)  # room for the labels of nodes on the rim
        axes.set_aspect("equal", adjustable="datalim")
    lost = int((view.status == Status.UNDERDETERMINED.code).sum())
    panels[0].set_title(textwrap.fill(title + f"; {lost:,} not placed" * bool(lost), 72))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    names = {k: str(view.ids[k]) for k in view.named().tolist()}
    label_points(panels[0], view.positions[:, :2], names, size=6, radius=3, walls=view.barriers)
    return figure


def draw_walls(axes: Axes, walls: Sequence[Array]) -> None:
    if walls:
        axes.plot(*joined(walls), color="0.35", linewidth=1.4)


def draw_wrong_anchors(axes: Axes, given: Array, found: Array) -> None:
    """An arrow from each one's given place to where the readings put it."""
    if not len(given):
        return
    look: Any = {"color": WRONG_ANCHOR, "markerfacecolor": "none", "markersize": 8}
    axes.plot(*found.T, "^", label="where the readings put it", **look)
    for start, end in zip(given, found, strict=True):
        arrow = {"arrowstyle": "-|>", "color": WRONG_ANCHOR, "shrinkA": 3, "shrinkB": 4}
        axes.annotate("", end, start, arrowprops=arrow)


def _projection(axes: Axes, view: NetworkView, pair: list[int]) -> None:
    at, other, crowded = view.positions[:, pair], view.other[:, pair], len(view.positions) > 2000
    size = float(np.clip(60 / np.sqrt(len(at)), 0.6, 3.5))
    ends, every = view.link_ends(pair, _MOST_LINKS, _MOST_INK)
    axes.plot(
        *broken(ends),
        color="black",
        alpha=0.13,
        linewidth=0.4,
        label="link" if every == 1 else f"link (1 in {every:,})",
        rasterized=crowded,
        zorder=1,
    )
    if (truth := view.true(pair)) is not None:
        _segments(axes, truth, at, color=COLOURS[1], linewidth=size / 6, rasterized=crowded)
        axes.plot(
            *truth[~view.is_anchor].T,
            "+",
            color=COLOURS[1],
            markersize=1.6 * size,
            markeredgewidth=size / 4,
            label="truth",
            rasterized=crowded,
        )
    for status, (label, marker, colour) in LOOKS.items():
        if (chosen := view.status == status.code).any():
            # However crowded the site, a few anchors or doubtful nodes stay large enough to find.
            own = size if status == Status.UNIQUE else np.clip(30 / chosen.sum() ** 0.5, size, 3.5)
            axes.plot(
                *at[chosen].T,
                marker,
                color=colour,
                markersize=own * (2 if status == Status.ANCHOR else 1),
                markeredgewidth=0,
                label=label,
                rasterized=crowded,
            )
    if (two := view.has_other & ~view.is_anchor).any():
        _segments(axes, at[two], other[two], color=COLOURS[4], linewidth=0.6, linestyle=":")
        axes.plot(
            *other[two].T,
            "s",
            color=COLOURS[4],
            markerfacecolor="none",
            markersize=size,
            label="its other position",
        )
    wrong = view.wrong_anchors()
    draw_wrong_anchors(axes, at[wrong], other[wrong])
    outlines, label = view.ellipses(pair)
    _ellipses(axes, outlines, label)
    axes.update_datalim(worth_room(outlines, at))


def _segments(axes: Axes, starts: Array, ends: Array, **look: Any) -> None:
    axes.plot(*broken(np.stack([starts, ends], axis=1)), zorder=1, **look)


def _ellipses(axes: Axes, outlines: Any, label: str) -> None:
    if not len(outlines):
        return
    edge, face = COLOURS[0], to_rgba(COLOURS[0], 0.06)
    shapes = PolyCollection(outlines, facecolors=[face], edgecolors=edge, linewidths=0.6)
    axes.add_collection(shapes, autolim=False)
    key: Any = {"markerfacecolor": face, "markersize": 9, "markeredgewidth": 0.6}
    axes.plot([], [], "o", color=edge, label=label, **key)
