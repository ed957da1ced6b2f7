"""A study's curves."""

import textwrap
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from locmds.arrays import Array
from locmds.plot.style import chosen, series, styled
from locmds.plot.sweep import MOST_PANELS, Panel, Sweep, share_placed, spans_decades

_DASHES = "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1))
_LONGEST_LABEL, _LONGEST_TITLE = 60, 44  # characters
_CHARACTERS = 120  # to an inch, in a font of one point
_ROW = 1.5 / 72  # inches of a legend's height, likewise


@styled()
def plot_rmse(sweep: Sweep, title: str | None) -> Figure:
    """RMSE against the first swept key, with a panel for each value of the others."""
    summary, panels = sweep.summary, sweep.panels()
    if len(panels) > MOST_PANELS:
        title = f"{title or 'RMSE'} (the first {MOST_PANELS} of {len(panels)} panels)"
        panels = panels[:MOST_PANELS]
    across = min(len(panels), 3 if len(panels) != 4 else 2)
    down = -(-len(panels) // across)
    partial = bool((share_placed(summary) < 1).any())
    heights = [3.0, 1.0][: 1 + partial]  # the RMSE, and below it the share that it is over
    figure = _figure(max(5.0, 3.2 * across), sum(heights) * down + 0.7)
    cells = figure.add_gridspec(len(heights) * down, across, height_ratios=heights * down)
    grid: list[Axes] = []
    for k, panel in enumerate(panels):
        row, column = len(heights) * (k // across), k % across
        axes = lowest = figure.add_subplot(cells[row, column], sharey=grid[0] if grid else None)
        if partial:
            lowest = figure.add_subplot(cells[row + 1, column], sharex=axes, ylim=(-5, 108))
            lowest.set_ylabel("" if column else "placed (%)")
            lowest.set_yticks([0, 50, 100])
            lowest.grid(True)
            axes.tick_params(labelbottom=False)
        if panel.ticks:
            lowest.set_xticks(range(len(panel.ticks)), panel.ticks, rotation=20, ha="right")
        else:
            _scale(lowest, "x", panel.x)
        _curves(axes, lowest if partial else None, panel, sweep.labels)
        _bounds(axes, panel, sweep)
        lowest.set_xlabel(sweep.x_title)
        axes.set_title(textwrap.fill(panel.title, _LONGEST_TITLE))
        axes.set_ylabel("" if column else "RMSE (m), with 95 % interval")
        axes.grid(True)
        grid.append(axes)
    _scale(grid[0], "y", np.concatenate([summary["rmse"], summary["crlb_own"]]))
    if title:
        figure.suptitle(title)
    _legend(figure, grid)
    return figure


def _figure(width: float, height: float) -> Figure:
    return Figure(None if chosen("figure.figsize") else (width, height))


def _curves(axes: Axes, below: Axes | None, panel: Panel, labels: list[str]) -> None:
    x, table, joined = panel.x, panel.table, panel.joined
    for k, label in enumerate(labels):
        rows = panel.rows_of([label])
        rmse, low, high = (table[name][rows] for name in ("rmse", "rmse_low", "rmse_high"))
        look: dict[str, Any] = series(k) | ({} if joined else {"linestyle": "none"})
        axes.plot(x[rows], rmse, label=label, **look)
        if joined:
            axes.fill_between(x[rows], low, high, color=look["color"], alpha=0.18, linewidth=0)
        else:
            axes.vlines(x[rows], low, high, color=look["color"])
        if below:
            below.plot(x[rows], 100 * share_placed(table)[rows], **look)


def _bounds(axes: Axes, panel: Panel, sweep: Sweep) -> None:
    bounds, joined = list(sweep.bounds(panel)), panel.joined
    for k, (name, solvers, rows) in enumerate(bounds):
        look: dict[str, Any] = {"color": matplotlib.rcParams["text.color"], "marker": "none"}
        if len(bounds) > (len(_DASHES) if joined else 1):
            look["color"] = series(sweep.labels.index(solvers[-1]))["color"]
        look["linestyle"] = _DASHES[k % len(_DASHES)] if joined else "none"
        bound, label = panel.table["crlb_own"][rows], textwrap.fill(name, _LONGEST_LABEL)
        if np.isinf(bound).any():
            look["marker"] = "."  # or a lone finite value would not show
        if not joined:
            look |= {"marker": "_", "markersize": 18}
        axes.plot(panel.x[rows], bound, label=label, zorder=3, **look)


@styled()
def plot_cdf(curves: Mapping[str, Array], title: str) -> Figure:
    figure = _figure(5.0, 3.7)
    axes = figure.subplots()
    for k, (label, curve) in enumerate(curves.items()):
        axes.plot(*curve, label=label, markevery=(5 * k % 30, 30), **series(k))
    axes.set(xlabel="position error (m)", ylabel="share of sources", ylim=(0, 1.01))
    axes.set_title(textwrap.fill(title, _LONGEST_LABEL))
    _scale(axes, "x", np.concatenate([curve[0] for curve in curves.values()]))
    axes.grid(True)
    _legend(figure, [axes])
    return figure


def _scale(axes: Axes, name: str, values: Array) -> None:
    """Make an axis logarithmic, with plain numbers, if its values are positive and wide apart."""
    if spans_decades(values):
        values = values[np.isfinite(values)]
        axes.set(**{f"{name}scale": "log"})
        axis: Any = getattr(axes, f"{name}axis")
        if values.max() < 1000 * values.min():
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())


def _legend(figure: Figure, panels: list[Axes]) -> None:
    lines = {str(line.get_label()): line for axes in panels for line in axes.lines}
    longest = max(len(line) for label in lines for line in label.split("\n"))
    size = FontProperties(size=matplotlib.rcParams["legend.fontsize"]).get_size_in_points()
    columns = max(1, int(figure.get_figwidth() * _CHARACTERS / size // (longest + 7)))
    if not chosen("figure.figsize"):
        rows = -(-sum(label.count("\n") + 1 for label in lines) // columns)
        figure.set_figheight(figure.get_figheight() + rows * _ROW * size)
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=columns)
