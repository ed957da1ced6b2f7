"""Tracks: each tag's path in plan, and its error over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from locmds.arrays import Array
from locmds.core.estimate import Estimate, Status
from locmds.plot.labels import label_points
from locmds.plot.style import COLOURS, styled
from locmds.simulation.track_scores import Comparison, Paths, gaps

_MOST_NAMES, _MOST_POINTS = 50, 20_000


@styled()
def plot_track(
    estimate: Estimate,
    found: Paths,
    comparison: Comparison | None,
    walls: Sequence[Array],
    title: str,
) -> Figure:
    """`found` is the estimate in metres."""
    width, depth = np.ptp(np.nan_to_num(found.positions - np.fmin.reduce(found.positions)), 0)[:2]
    height = 5.4 * float(np.clip(depth / (width or 1), 0.45, 1.1))
    figure = Figure((6.4, height + 2.8))
    plan, below = figure.subplots(2, height_ratios=[height, 1.6])
    for line in walls:
        plan.plot(*line.T, color="0.35", linewidth=1.4)
    tags = {node: rows for node, rows in found.rows().items() if found.times[rows[0]] > -np.inf}
    colours = {node: COLOURS[k % len(COLOURS)] for k, node in enumerate(tags)}
    start = np.fmin.reduce(found.times)
    spread = np.linalg.norm(estimate.sd[:, :2], axis=1)
    for k, (node, rows) in enumerate(tags.items()):
        times, look = found.times[rows], {"color": colours[node], "linewidth": 0.9}
        [path] = plan.plot(*_broken(times, found.positions[rows, :2]), **look)
        if len(tags) <= len(COLOURS):
            path.set_label(f" {node}")  # the space keeps an id such as _7 in the legend
        placed = found.positions[rows, :2][np.isfinite(found.positions[rows, 0])]
        plan.plot(*placed[:1].T, "o", **look, markerfacecolor="white", label="start" * (k == 0))
        curve = _broken(times, np.column_stack([times - start, spread[rows]]))
        below.plot(*curve, "--", **look, label="stated RMS error" * (k == 0))
    _marks(plan, estimate, found)
    if comparison:
        _truth(
            plan,
            comparison.truth,
            {found.ids[k] for k in np.flatnonzero(estimate.status == Status.ANCHOR).tolist()},
        )
        error = np.column_stack([comparison.found.times - start, comparison.horizontal_errors])
        for node, rows in comparison.found.rows().items() if len(error) else ():
            if node in tags:
                curve = _broken(error[rows, 0], error[rows])
                below.plot(*curve, color=colours[node], linewidth=0.6, alpha=0.6, label="error")
    plan.set(xlabel="x (m)", ylabel="y (m)", title=title)
    plan.set_aspect("equal", adjustable="datalim")
    below.set(xlabel="time from the start (s)", ylabel="horizontal error (m)", ylim=(0, None))
    entries: dict[str, Any] = {}
    for axes in (plan, below):
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=4)
    names = {k: str(found.ids[k]) for k in np.flatnonzero(np.isnan(found.times)).tolist()}
    if 0 < len(names) <= _MOST_NAMES:
        still = found.positions[list(names), :2]
        label_points(plan, still, dict(enumerate(names.values())), size=6)
    return figure


def _broken(times: Array, points: Array) -> Array:
    """A line (2, n) of no more points than can be seen, with a break at each gap in time."""
    every = len(times) // _MOST_POINTS + 1
    return np.insert(points[::every], np.flatnonzero(gaps(times[::every])) + 1, np.nan, axis=0).T


def _marks(plan: Axes, estimate: Estimate, found: Paths) -> None:
    is_anchor, still = estimate.status == Status.ANCHOR, np.isnan(found.times)
    doubtful = ~is_anchor & (estimate.status != Status.UNIQUE)
    for label, rows, marker, colour, size in (
        ("anchor", is_anchor, "^", "black", 6),
        ("static", still & ~is_anchor, "s", COLOURS[2], 5),
        ("not unique", doubtful, "x", COLOURS[4], 2.5),
    ):
        if (rows := rows & np.isfinite(found.positions[:, 0])).any():
            points = found.positions[rows, :2][:: rows.sum() // _MOST_POINTS + 1]
            plan.plot(*points.T, marker, color=colour, markersize=size, label=label)


def _truth(plan: Axes, truth: Paths, anchors: set[str]) -> None:
    for node, rows in truth.rows().items():
        times, points = truth.times[rows], truth.positions[rows, :2]
        if np.isnan(times[0]) and node not in anchors:
            plan.plot(*points.T, "+", color="0.5", label="true place")
        elif node not in anchors:
            plan.plot(*_broken(times, points), color="0.75", linewidth=2, zorder=1, label="truth")
