"""A study's curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from locmds.arrays import Array
from locmds.plot.style import series, styled
from locmds.simulation.scores import Distribution

_MOST_PANELS = 12
_NAMES = {
    "measurements.range.sigma": "range noise \N{GREEK SMALL LETTER SIGMA}",
    "measurements.aoa.sigma_deg": "angle noise \N{GREEK SMALL LETTER SIGMA} (degrees)",
    "measurements.aoa.bound_deg": "90 % bounding angle (degrees)",
    "measurements.range.blocked.bias": "bias of a blocked link (m)",
    "measurements.range.blocked.share": "share of links blocked",
    "region.wall_delay": "delay of a wall (m)",
    "region.wall_delay.1": "largest delay of a wall (m)",
    "region.wall_loss_db": "loss in a wall (dB)",
    "links.radius": "link radius (m)",
    "anchors.count": "anchors",
    "anchors.sigma": "anchor position error (m)",
    "sources.count": "sources",
}


@styled()
def plot_rmse(
    summary: Mapping[str, Array], keys: list[str], title: str | None, metric: bool
) -> Figure:
    """RMSE against the first swept key, with a panel for each value of the others.

    `metric` says that the range sigma is in metres and not a fraction.
    """
    rows = range(len(summary["solver"]))
    panel_of = np.array(
        [", ".join(f"{key} = {summary[key][row]}" for key in keys[1:]) for row in rows]
    )
    panels = list(dict.fromkeys(panel_of))
    if len(panels) > _MOST_PANELS:
        title = f"{title or 'RMSE'} (the first {_MOST_PANELS} of {len(panels)} panels)"
        panels = panels[:_MOST_PANELS]
    across = min(len(panels), 3 if len(panels) != 4 else 2)
    down = -(-len(panels) // across)
    labels = list(dict.fromkeys(summary["solver"]))
    figure = Figure((max(5.0, 3.2 * across), 3.0 * down + 0.7 + 0.09 * len(labels)))
    grid = figure.subplots(down, across, squeeze=False, sharey=True).ravel()
    for axes, panel in zip(grid, panels, strict=False):
        table = {name: column[panel_of == panel] for name, column in summary.items()}
        _curves(axes, table, keys[0] if keys else "solver", labels)
        if keys:
            in_metres = metric and keys[0] == "measurements.range.sigma"
            axes.set_xlabel(_NAMES.get(keys[0], keys[0]) + " (m)" * in_metres)
        axes.set_title(panel.replace("measurements.", ""))
    for axes in grid[len(panels) :]:
        axes.remove()
    for axes in grid[::across]:
        axes.set_ylabel("RMSE (m), with 95 % interval")
    _scale(grid[0], "y", np.concatenate([summary["rmse"], summary["crlb"]]))
    if title:
        figure.suptitle(title)
    _legend(figure, list(grid[: len(panels)]))
    return figure


def _curves(axes: Axes, table: dict[str, Array], key: str, labels: list[str]) -> None:
    numeric, x = table[key].dtype != object, table[key]
    if numeric:
        _scale(axes, "x", x)
    else:
        names = list(dict.fromkeys(x))
        x = np.array([names.index(name) for name in x])
        axes.set_xticks(range(len(names)), [str(name) for name in names], rotation=20, ha="right")
    order = np.argsort(x, kind="stable")
    for k, label in enumerate(labels):
        rows = order[table["solver"][order] == label]
        rmse, low, high = (table[name][rows] for name in ("rmse", "rmse_low", "rmse_high"))
        look = series(k)
        axes.plot(x[rows], rmse, linestyle="-" if numeric else "none", label=label, **look)
        if numeric and len(rows) > 1:
            axes.fill_between(x[rows], low, high, color=look["color"], alpha=0.18, linewidth=0)
        else:
            axes.vlines(x[rows], low, high, color=look["color"])
    # Each solver's bound is over the sources that it placed: show that of the one that placed most.
    fullest = np.lexsort((np.nan_to_num(table["unplaced"], nan=2), x))
    rows = fullest[np.unique(x[fullest], return_index=True)[1]]
    label = max(table["bound"], key=len)
    style = "k--" if numeric and len(rows) > 1 else "k_"
    axes.plot(x[rows], table["crlb"][rows], style, markersize=18, label=label, zorder=3)
    axes.grid(True)


@styled()
def plot_cdf(errors: Mapping[str, Distribution], title: str) -> Figure:
    figure = Figure((5.0, 3.7 + 0.09 * len(errors)))
    axes, shares = figure.subplots(), np.linspace(0.002, 0.998, 250)
    curves = [distribution.quantile(shares) for distribution in errors.values()]
    for k, (label, curve) in enumerate(zip(errors, curves, strict=True)):
        axes.plot(curve, shares, label=label, markevery=(5 * k % 30, 30), **series(k))
    axes.set(
        xlabel="position error (m)", ylabel="share of placed sources", ylim=(0, 1), title=title
    )
    _scale(axes, "x", np.concatenate(curves))
    axes.grid(True)
    _legend(figure, [axes])
    return figure


def _scale(axes: Axes, name: str, values: Array) -> None:
    """Make an axis logarithmic, with plain numbers, if its values are positive and wide apart."""
    values = values[np.isfinite(values)]
    if len(values) and 0 < 8 * values.min() <= values.max():
        axes.set(**{f"{name}scale": "log"})
        axis: Any = getattr(axes, f"{name}axis")
        if values.max() < 1000 * values.min():
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())


def _legend(figure: Figure, panels: list[Axes]) -> None:
    lines = {str(line.get_label()): line for axes in panels for line in axes.lines}
    columns = max(1, int(figure.get_figwidth() * 14 // (max(map(len, lines)) + 7)))
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=columns)
