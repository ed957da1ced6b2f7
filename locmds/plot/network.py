"""One network: links, truth, estimates and error ellipses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure

from locmds.arrays import Array
from locmds.core.estimate import Status
from locmds.plot.labels import label_points
from locmds.plot.style import COLOURS, styled

_MOST_LINKS, _MOST_ELLIPSES, _MOST_NAMES = 30_000, 3_000, 50
_MOST_INK = 1000  # widths of the figure, in lines; more would only make it grey
LOOKS = {
    Status.UNIQUE: ("estimate", "o", COLOURS[0]),
    Status.AMBIGUOUS: ("ambiguous", "s", COLOURS[4]),
    Status.INCONSISTENT: ("inconsistent", "X", COLOURS[1]),
    Status.ANCHOR: ("anchor", "^", "black"),
}


@dataclass(frozen=True)
class NetworkView:
    ids: Sequence[Any]
    positions: Array
    covariance: Array
    status: Array  # codes
    other: Array
    links: Array
    truth: Array | None = None
    barriers: Sequence[Array] = ()

    def in_plan(self) -> "NetworkView":
        return replace(self, positions=self.positions[:, :2], other=self.other[:, :2])


@styled()
def plot_network(
    view: NetworkView, title: str, backdrop: Callable[[Figure, Axes], None] | None = None
) -> Figure:
    """The plan, and for a 3-D network the view from the side as well."""
    dim = view.positions.shape[1]
    shown = [view.positions, *([view.truth] if view.truth is not None else [])]
    extent = [_extent(points) for points in shown]
    width, depth, height = (max([e[a] for e in extent if a < len(e)], default=1) for a in range(3))
    shapes = [float(np.clip(side / width, 0.3, 1.3)) for side in (depth, height)[: dim - 1]]
    figure = Figure((5.6, 4.9 * sum(shapes) + 0.6 * dim))
    panels = figure.subplots(dim - 1, squeeze=False, height_ratios=shapes).ravel()
    if backdrop:
        backdrop(figure, panels[0])
    for line in view.barriers:
        panels[0].plot(*line.T, color="0.35", linewidth=1.4)
    for axis, axes in enumerate(panels, 1):
        _projection(axes, view, [0, axis])
        axes.set(xlabel="x (m)", ylabel=f"{'xyz'[axis]} (m)")
        axes.set_aspect("equal", adjustable="datalim")
    lost = int((view.status == Status.UNDERDETERMINED.code).sum())
    panels[0].set_title(title + (f"; {lost} not placed" if lost else ""))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    named = view.status == Status.ANCHOR.code
    if len(named) <= _MOST_NAMES:
        named = np.isfinite(view.positions[:, 0])
    if named.sum() <= _MOST_NAMES:
        names = {k: str(view.ids[k]) for k in np.flatnonzero(named).tolist()}
        label_points(panels[0], view.positions[:, :2], names, size=6)
    return figure


def _extent(points: Array) -> Array:
    return np.asarray(np.ptp(np.nan_to_num(points - np.fmin.reduce(points)), axis=0) + 1e-9)


def _projection(axes: Axes, view: NetworkView, pair: list[int]) -> None:
    at, crowded = view.positions[:, pair], len(view.positions) > 2000
    size = float(np.clip(60 / np.sqrt(len(at)), 0.6, 3.5))
    is_anchor = view.status == Status.ANCHOR.code
    truth = None if view.truth is None or pair[1] >= view.truth.shape[1] else view.truth[:, pair]
    ends = at if truth is None else np.where(np.isnan(at), truth, at)
    links = np.unique(np.sort(view.links) @ [len(at), 1])
    first, second = np.divmod(links, len(at))
    ink = np.nansum(np.abs(ends[first] - ends[second])) / (_extent(ends).max())
    every = int(max(len(links) / _MOST_LINKS, ink / _MOST_INK)) + 1
    first, second = first[::every], second[::every]
    _segments(
        axes,
        ends[first],
        ends[second],
        color="black",
        alpha=0.16,
        linewidth=0.4,
        label="link" if every == 1 else f"link (1 in {every})",
        rasterized=crowded,
    )
    if truth is not None:
        _segments(axes, truth, at, color=COLOURS[1], linewidth=0.6, rasterized=crowded)
        axes.plot(
            *truth[~is_anchor].T,
            "+",
            color=COLOURS[1],
            markersize=1.6 * size,
            markeredgewidth=size / 4,
            label="truth",
            rasterized=crowded,
        )
    if (two := ~np.isnan(view.other[:, 0])).any():
        other = view.other[two][:, pair]
        _segments(axes, at[two], other, color=COLOURS[4], linewidth=0.6, linestyle=":")
        axes.plot(
            *other.T,
            "s",
            color=COLOURS[4],
            markerfacecolor="none",
            markersize=size,
            label="its other position",
        )
    for status, (label, marker, colour) in LOOKS.items():
        if (chosen := view.status == status.code).any():
            scale = 2 if status == Status.ANCHOR else 1
            axes.plot(
                *at[chosen].T,
                marker,
                color=colour,
                markersize=scale * size,
                markeredgewidth=0,
                label=label,
                rasterized=crowded,
            )
    blocks = view.covariance[:, pair][:, :, pair]
    spread = np.isfinite(blocks).all(axis=(1, 2)) & ~is_anchor
    if 0 < spread.sum() <= _MOST_ELLIPSES:
        _ellipses(axes, at[spread], blocks[spread])


def _segments(axes: Axes, starts: Array, ends: Array, **look: Any) -> None:
    """Many lines as one broken line, which draws far sooner than a collection."""
    points = np.stack([starts, ends, np.full_like(starts, np.nan)], axis=1).reshape(-1, 2)
    axes.plot(*points.T, zorder=1, **look)


def _ellipses(axes: Axes, centres: Array, covariance: Array) -> None:
    variances, directions = np.linalg.eigh(covariance)
    diameters = 2 * np.sqrt(-2 * np.log(0.05) * variances.clip(min=0))
    angles = np.degrees(np.arctan2(directions[:, 1, 0], directions[:, 0, 0]))
    look: Any = {"facecolors": "none", "edgecolors": COLOURS[0], "linewidths": 0.6}
    axes.add_collection(
        EllipseCollection(
            diameters[:, 0],
            diameters[:, 1],
            angles,
            units="xy",
            offsets=centres,
            offset_transform=axes.transData,
            **look,
        ),
        autolim=False,
    )
    axes.plot(
        [],
        [],
        "o",
        color=COLOURS[0],
        markerfacecolor="none",
        markersize=9,
        markeredgewidth=0.6,
        label="95 % ellipse",
    )
