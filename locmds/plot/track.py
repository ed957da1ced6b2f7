"""Tracks: each tag's path in plan, and its error over time."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from locmds.arrays import Array
from locmds.core.estimate import Status
from locmds.plot.labels import label_points
from locmds.plot.network import LOOKS, draw_walls, draw_wrong_anchors
from locmds.plot.paths import TRUE_PATH, TrackView
from locmds.plot.style import styled
from locmds.plot.view import COLOURS, NetworkView, extent, joined, sample

_MOST_POINTS = 40_000  # of all tags together; more cannot be told apart
_MOST_TAGS, _MOST_NAMED = 200, len(COLOURS)
_KEY = "0.3"  # the colour of a legend's entry that stands for all tags


@styled()
def plot_track(view: TrackView, title: str) -> Figure:
    nodes, still = view.nodes, view.still()
    width, depth = extent(np.vstack([nodes.positions[:, :2], *nodes.barriers]))
    height = 5.4 * float(np.clip(depth / width, 0.45, 1.1))
    figure = Figure((6.4, height + 2.5))
    plan, below = figure.subplots(2, height_ratios=[height, 1.3])
    draw_walls(plan, nodes.barriers)
    _paths(plan, view)
    _doubts(plan, view)
    _still(plan, still)
    _errors(below, view)
    if len(view.tags) > _MOST_TAGS:
        title += f"; the first {_MOST_TAGS} of {len(view.tags):,} tags"
    if lost := np.count_nonzero(nodes.status == Status.UNDERDETERMINED.code):
        title += f"; {lost:,} of {len(nodes.status):,} rows not placed"
    plan.set(xlabel="x (m)", ylabel="y (m)", title=textwrap.fill(title, 80))
    plan.margins(0.07)
    plan.set_aspect("equal", adjustable="datalim")
    figure.legend(loc="outside lower center", ncols=4)
    names = {k: str(still.ids[k]) for k in still.named().tolist()}
    label_points(plan, still.positions[:, :2], names, radius=3.5, walls=nodes.barriers, backed=True)
    return figure


def _paths(plan: Axes, view: TrackView) -> None:
    tags = view.tags[:_MOST_TAGS]
    for tag in tags:
        points = tag.take(view.nodes.positions[:, :2], tag.thinned(_MOST_POINTS // len(tags)))
        label = f" {tag.id}" * (len(tags) <= _MOST_NAMED)  # the space keeps an id such as _7
        plan.plot(*points.T, color=tag.colour, linewidth=1, label=label)
        first = points[np.isfinite(points[:, 0])][:1]
        plan.plot(*first.T, "o", color=tag.colour, markerfacecolor="white", zorder=3)
    plan.plot([], [], "o", color=_KEY, markerfacecolor="white", label="start")
    if true := view.true_paths(tags, _MOST_POINTS):
        plan.plot(*joined(true), color=TRUE_PATH, linewidth=2.8, zorder=1, label="true path")


def _doubts(plan: Axes, view: TrackView) -> None:
    for status in (Status.AMBIGUOUS, Status.INCONSISTENT):
        if len(rows := np.flatnonzero(~view.is_still & (view.nodes.status == status.code))):
            label, marker, colour = LOOKS[status]
            points = view.nodes.positions[sample(rows, _MOST_POINTS), :2]
            plan.plot(*points.T, marker, color=colour, markersize=2, label=label)


def _still(plan: Axes, still: NetworkView) -> None:
    at, wrong = still.positions[:, :2], still.wrong_anchors()
    for status, (label, marker, colour) in LOOKS.items():
        if (rows := still.status == status.code).any():
            label = label if status == Status.ANCHOR else f"static, {status}"
            plan.plot(*at[rows].T, marker, color=colour, markersize=6, label=label)
    if still.truth is not None and np.isfinite(still.truth).any():
        plan.plot(*still.truth.T, "+", color=COLOURS[1], markersize=8, label="true place")
    draw_wrong_anchors(plan, at[wrong], still.other[wrong, :2])


def _errors(axes: Axes, view: TrackView) -> None:
    tags, most = view.tags[:_MOST_NAMED], _MOST_POINTS // _MOST_NAMED
    looks: dict[str, Any] = {
        "error against the truth": {"linewidth": 0.6, "alpha": 0.7},
        "stated RMS error": {"linewidth": 1.1, "linestyle": "--", "zorder": 3},
    }
    true = [view.error_curve(tag, most) for tag in tags]
    stated: list[Array | None] = [tag.curve(view.stated_errors, most) for tag in tags]
    for (label, look), curves in zip(looks.items(), (true, stated), strict=True):
        drawn = [
            axes.plot(*curve, color=tag.colour, **look)
            for tag, curve in zip(tags, curves, strict=True)
            if curve is not None and np.isfinite(curve[1]).any()
        ]
        if drawn:
            axes.plot([], [], color=_KEY, label=label, **look)
    axes.set(xlabel="time from the start (s)", ylabel="horizontal\nerror (m)", ylim=(0, None))
    if len(tags) < len(view.tags):
        axes.set_title(f"the first {len(tags)} tags")
