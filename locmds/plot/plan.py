"""Maps of the error to expect over a floor."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from locmds.arrays import Array
from locmds.plot.style import COLOURS, styled


@styled()
def plot_plan(
    points: Array,
    errors: dict[str, Array],
    ambiguous: Array,
    anchors: Array,
    given: int,
    barriers: list[Array],
) -> Figure:
    """`points` lie on a lattice. Where there is no fix, the map is blank."""
    (x, column), (y, row) = (np.unique(points[:, axis], return_inverse=True) for axis in (0, 1))
    figure = Figure(
        (5.2 * len(errors), 1 + 4 * float(np.clip(np.ptp(y) / (np.ptp(x) + 1e-9), 0.3, 1.3)))
    )
    for axes, (name, values) in zip(
        figure.subplots(1, len(errors), squeeze=False)[0], errors.items(), strict=True
    ):
        if np.isfinite(values).any():
            grid, (low, high) = np.full((len(y), len(x)), np.nan), np.nanquantile(values, [0, 0.98])
            grid[row, column] = values
            mesh = axes.pcolormesh(
                x, y, grid, norm=LogNorm(low, max(high, 1.5 * low)), cmap="YlGnBu", rasterized=True
            )
            ticks = LogLocator(subs=(1, 1.5, 2, 3, 5, 7) if high < 20 * low else (1, 3))
            bar = figure.colorbar(
                mesh,
                ax=axes,
                label=f"{name} error (m)",
                shrink=0.8,
                extend="max",
                ticks=ticks,
                format=FuncFormatter(lambda value, _: f"{value:g}"),
            )
            bar.ax.yaxis.set_minor_formatter(NullFormatter())
        for line in barriers:
            axes.plot(*line.T, color="0.2")
        for chosen, marker, size, colour, label in (
            (points[ambiguous], ".", 1.5, COLOURS[1], "ambiguous"),
            (anchors[:given], "^", 7, "black", "anchor"),
            (anchors[given:], "*", 12, COLOURS[3], "suggested anchor"),
        ):
            if len(chosen):
                axes.plot(*chosen[:, :2].T, marker, markersize=size, color=colour, label=label)
        axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal")
        axes.use_sticky_edges = False
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
