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
from locmds.simulation.scores import Distribution

_MOST_PANELS = 12
_DASHES = "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1))
_LONGEST_LABEL = 60  # characters
_CHARACTERS = 120  # to an inch, in a font of one point
_ROW = 1.5 / 72  # inches of a legend's height, likewise
_NAMES = {
    "measurements.range.sigma": "range noise \N{GREEK SMALL LETTER SIGMA}",
    "measurements.aoa.sigma_deg": "angle noise \N{GREEK SMALL LETTER SIGMA} (degrees)",
    "measurements.aoa.bound_deg": "90 % bounding angle (degrees)",
    "measurements.edge_angles.sigma_deg": "angle noise \N{GREEK SMALL LETTER SIGMA} (degrees)",
    "measurements.edge_angles.bound_deg": "90 % bounding angle (degrees)",
    "measurements.edge_angles.erasure": "share of angles erased",
    "measurements.range.blocked.bias": "bias of a blocked link (m)",
    "measurements.range.blocked.share": "share of links blocked",
    "region.wall_delay": "delay of a wall (m)",
    "region.wall_delay.1": "largest delay of a wall (m)",
    "region.wall_loss_db": "loss in a wall (dB)",
    "motion.rate": "rounds a second",
    "motion.speed": "speed (m/s)",
    "links.loss": "share of packets lost",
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
    partial = bool((share_placed(summary) < 1).any())
    heights = [3.0, 1.0][: 1 + partial]  # the RMSE, and below it the share that it is over
    figure = _figure(max(5.0, 3.2 * across), sum(heights) * down + 0.7)
    cells = figure.add_gridspec(len(heights) * down, across, height_ratios=heights * down)
    grid: list[Axes] = []
    bounds = _solvers_by_bound(summary)
    for k, panel in enumerate(panels):
        row, column = len(heights) * (k // across), k % across
        axes = lowest = figure.add_subplot(cells[row, column], sharey=grid[0] if grid else None)
        table = {name: values[panel_of == panel] for name, values in summary.items()}
        if partial:
            lowest = figure.add_subplot(cells[row + 1, column], sharex=axes, ylim=(-5, 108))
            lowest.set_ylabel("" if column else "placed (%)")
            lowest.set_yticks([0, 50, 100])
            lowest.grid(True)
            axes.tick_params(labelbottom=False)
        x = _abscissa(lowest, table[keys[0] if keys else "solver"])
        joined = bool(keys) and table[keys[0]].dtype != object and len(set(x)) > 1
        _curves(axes, lowest if partial else None, x, table, labels, joined)
        _bounds(axes, x, table, bounds, labels, joined)
        if keys:
            in_metres = metric and keys[0] == "measurements.range.sigma"
            lowest.set_xlabel(_NAMES.get(keys[0], keys[0]) + " (m)" * in_metres)
        axes.set_title(panel.replace("measurements.", ""))
        axes.set_ylabel("" if column else "RMSE (m), with 95 % interval")
        axes.grid(True)
        grid.append(axes)
    _scale(grid[0], "y", np.concatenate([summary["rmse"], summary["crlb_own"]]))
    if title:
        figure.suptitle(title)
    _legend(figure, grid)
    return figure


def share_placed(summary: Mapping[str, Array]) -> Array:
    """Of the sources of all trials, those that failed included."""
    solved = 1 - summary["failed"] / summary["trials"]
    return np.asarray(solved * (1 - np.nan_to_num(summary["unplaced"])))


def _figure(width: float, height: float) -> Figure:
    return Figure(None if chosen("figure.figsize") else (width, height))


def _abscissa(axes: Axes, values: Array) -> Array:
    """Numbers as they are, and names evenly spaced."""
    if values.dtype != object:
        _scale(axes, "x", values)
        return values
    names = list(dict.fromkeys(values))
    axes.set_xticks(range(len(names)), [str(name) for name in names], rotation=20, ha="right")
    return np.array([names.index(name) for name in values])


def _rows_of(table: Mapping[str, Array], x: Array, labels: list[str]) -> Array:
    order = np.argsort(x, kind="stable")
    return order[np.isin(table["solver"][order], labels)]


def _curves(
    axes: Axes,
    below: Axes | None,
    x: Array,
    table: dict[str, Array],
    labels: list[str],
    joined: bool,
) -> None:
    for k, label in enumerate(labels):
        rows = _rows_of(table, x, [label])
        rmse, low, high = (table[name][rows] for name in ("rmse", "rmse_low", "rmse_high"))
        look: dict[str, Any] = series(k) | ({} if joined else {"linestyle": "none"})
        axes.plot(x[rows], rmse, label=label, **look)
        if joined:
            axes.fill_between(x[rows], low, high, color=look["color"], alpha=0.18, linewidth=0)
        else:
            axes.vlines(x[rows], low, high, color=look["color"])
        if below:
            below.plot(x[rows], 100 * share_placed(table)[rows], **look)


def _solvers_by_bound(summary: Mapping[str, Array]) -> list[list[str]]:
    """Solvers that use the same readings and place the same sources share one curve."""
    groups: dict[bytes, list[str]] = {}
    for label in dict.fromkeys(summary["solver"]):
        if not np.isnan(bound := summary["crlb_own"][summary["solver"] == label]).all():
            groups.setdefault(bound.astype(np.float32).tobytes(), []).append(label)
    return list(groups.values())


def _bounds(
    axes: Axes,
    x: Array,
    table: dict[str, Array],
    groups: list[list[str]],
    labels: list[str],
    joined: bool,
) -> None:
    for k, group in enumerate(groups):
        rows = _rows_of(table, x, group)
        name = max(table["bound"][rows], key=len, default="")
        rows = rows[np.unique(x[rows], return_index=True)[1]]
        look: dict[str, Any] = {"color": matplotlib.rcParams["text.color"], "marker": "none"}
        if len(group) < len(labels):
            name += f" of {'; '.join(group)}"
        if len(groups) > (len(_DASHES) if joined else 1):
            look["color"] = series(labels.index(group[-1]))["color"]
        look["linestyle"] = _DASHES[k % len(_DASHES)] if joined else "none"
        bound = table["crlb_own"][rows]
        if np.isinf(bound).any():
            name += " (infinite where not drawn)"
            look["marker"] = "."  # or a lone finite value would not show
        if not joined:
            look |= {"marker": "_", "markersize": 18}
        axes.plot(x[rows], bound, label=textwrap.fill(name, _LONGEST_LABEL), zorder=3, **look)


@styled()
def plot_cdf(errors: Mapping[str, Distribution], placed: Array, title: str) -> Figure:
    """Each solver's curve ends at the share of the sources that it `placed`."""
    figure = _figure(5.0, 3.7)
    axes, shares = figure.subplots(), np.linspace(0.002, 1, 250)
    curves = [distribution.quantile(shares) for distribution in errors.values()]
    for k, (label, curve, share) in enumerate(zip(errors, curves, placed, strict=True)):
        if share < 1:
            label += f" ({np.floor(1000 * share + 1e-6) / 10:g} % placed)"
        axes.plot(curve, share * shares, label=label, markevery=(5 * k % 30, 30), **series(k))
    axes.set(xlabel="position error (m)", ylabel="share of sources", ylim=(0, 1.01), title=title)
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
    longest = max(len(line) for label in lines for line in label.split("\n"))
    size = FontProperties(size=matplotlib.rcParams["legend.fontsize"]).get_size_in_points()
    columns = max(1, int(figure.get_figwidth() * _CHARACTERS / size // (longest + 7)))
    if not chosen("figure.figsize"):
        rows = -(-sum(label.count("\n") + 1 for label in lines) // columns)
        figure.set_figheight(figure.get_figheight() + rows * _ROW * size)
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=columns)
