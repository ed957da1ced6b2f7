"""Maps of the error to expect over a floor."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from locmds.arrays import Array
from locmds.plot.labels import label_points
from locmds.plot.style import COLOURS, styled

_NAMES_THAT_FIT = 12  # with more anchors, the figure grows
_NO_FIX = "#BDBDBD"  # grey, which the scale of errors lacks
# Without its darkest part, on which walls and labels would not show.
_SCALE = ListedColormap(colormaps["YlGnBu"](np.linspace(0.02, 0.65, 128)))


@styled()
def plot_plan(
    points: Array,
    errors: dict[str, Array],
    ambiguous: Array,
    ids: Sequence[str],
    anchors: Array,
    given: int,
    walls: list[Array],
) -> Figure:
    """`points` lie on a lattice. The anchors after the first `given` are suggested ones."""
    width, depth = np.ptp(np.vstack(walls), axis=0)
    zoom = float(np.clip(np.sqrt(len(ids) / _NAMES_THAT_FIT), 1, 3))
    shape = float(np.clip(depth / width, 0.3, 1.3))
    figure = Figure((6.4 * zoom * len(errors), 1 + 5 * zoom * shape))
    panels = figure.subplots(1, len(errors), squeeze=False)[0]
    for axes, (name, values) in zip(panels, errors.items(), strict=True):
        _shade(figure, axes, points, values, f"{name} error (m)")
        for line in walls:
            axes.plot(*line.T, color="0.2")
        for chosen, marker, size, colour, label in (
            (points[ambiguous], ".", 1.5, COLOURS[1], "ambiguous"),
            (anchors[:given], "^", 7, "black", "anchor"),
            (anchors[given:], "*", 11, COLOURS[6], "suggested anchor"),
        ):
            if len(chosen):
                axes.plot(*chosen[:, :2].T, marker, markersize=size, color=colour, label=label)
        axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal")
        axes.use_sticky_edges = False
        axes.margins(0.08)  # room for the labels of anchors on the outer walls
    entries = panels[0].get_legend_handles_labels()[0]
    if np.isnan(errors["horizontal"]).any():
        entries.append(Patch(color=_NO_FIX, label="no fix"))
    figure.legend(handles=entries, loc="outside lower center", ncols=4)
    for axes in panels:
        label_points(axes, anchors[:, :2], dict(enumerate(ids)), radius=5, walls=walls, backed=True)
    return figure


def _shade(figure: Figure, axes: Axes, points: Array, errors: Array, label: str) -> None:
    (x, column), (y, row) = map(_lattice_lines, points[:, :2].T)

    def on_grid(values: Array) -> Array:
        grid = np.full((len(y), len(x)), np.nan)
        grid[row, column] = values
        return grid

    no_fix = np.where(np.isnan(errors), 1.0, np.nan)
    axes.pcolormesh(x, y, on_grid(no_fix), cmap=ListedColormap([_NO_FIX]), rasterized=True)
    if np.isnan(errors).all():
        return
    low, high = np.nanquantile(errors, [0, 0.98])
    norm = LogNorm(low, max(high, 1.5 * low))
    bar = figure.colorbar(
        axes.pcolormesh(x, y, on_grid(errors), norm=norm, cmap=_SCALE, rasterized=True),
        ax=axes,
        label=label,
        shrink=0.8,
        extend="max",
        ticks=LogLocator(subs=_tick_steps(high / low)),
        format=FuncFormatter(lambda value, _: f"{value:g}"),
    )
    bar.ax.yaxis.set_minor_formatter(NullFormatter())


def _lattice_lines(values: Array) -> tuple[Array, Array]:
    """The lines, and which each value is on. A point that was moved off a wall keeps its line."""
    distinct, index = np.unique(values, return_inverse=True)
    steps = np.diff(distinct)
    starts = np.append(True, steps > np.quantile(steps, 0.75) / 2 if len(steps) else steps > 0)
    return distinct[starts], (starts.cumsum() - 1)[index]


def _tick_steps(ratio: float) -> tuple[float, ...]:
    """Within a decade, so that a scale of this ratio has a few ticks."""
    if ratio < 3:
        return (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
    return (1, 1.5, 2, 3, 5, 7) if ratio < 20 else (1, 3)
