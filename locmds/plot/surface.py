"""A network on its surface."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from locmds.core.estimate import Status
from locmds.plot.network import LOOKS, plot_network
from locmds.plot.style import styled
from locmds.plot.view import COLOURS, NetworkView
from locmds.surfaces.base import Surface, normalised

_MOST_FACES, _MOST_LINKS = 30_000, 1500


def plot_on(view: NetworkView, title: str, surface: Surface | None) -> Figure:
    """A network in plan; over a map of the terrain; or in perspective on any other surface."""
    if surface is None:
        return plot_network(view, title)
    return (
        _over_map(view, title, surface) if surface.level else _in_perspective(view, title, surface)
    )


@styled()
def _over_map(view: NetworkView, title: str, surface: Surface) -> Figure:
    def backdrop(figure: Figure, axes: Any) -> None:
        shown = view.positions[np.isfinite(view.positions[:, 0]), :2]
        margin = 0.06 * np.ptp(shown, axis=0).max() + 1e-9
        x, y = np.meshgrid(
            *np.linspace(shown.min(axis=0) - margin, shown.max(axis=0) + margin, 200).T
        )
        points = np.column_stack([x.ravel(), y.ravel(), 0 * x.ravel()])
        feet = surface.foot(points)[0]
        beyond = np.abs(feet - points)[:, :2].max(axis=1) > 1e-4 * margin
        heights = np.ma.array(feet[:, 2], mask=beyond).reshape(x.shape)
        if np.ptp(heights) > 0:
            filled = axes.contourf(x, y, heights, 12, cmap="summer", alpha=0.45, zorder=0)
            figure.colorbar(filled, ax=axes, label="height (m)", shrink=0.8)

    return plot_network(view.in_plan(), title, backdrop)


@styled()
def _in_perspective(view: NetworkView, title: str, surface: Surface) -> Figure:
    figure = Figure((5.8, 5.4))
    axes: Any = figure.add_subplot(projection="3d", computed_zorder=False)
    at = view.positions
    vertices, faces = surface.triangles_around(at[np.isfinite(at[:, 0])])
    faces = faces[:: len(faces) // _MOST_FACES + 1]
    axes.plot_trisurf(
        *vertices.T, triangles=faces, color="0.93", alpha=0.35, linewidth=0, rasterized=True
    )
    ends = at[view.links[:: len(view.links) // _MOST_LINKS + 1]]
    ends = ends[np.isfinite(ends).all(axis=(1, 2))]
    shares = np.linspace(0, 1, 13)[:, None]
    arcs = surface.foot((ends[:, :1] * (1 - shares) + ends[:, 1:] * shares).reshape(-1, 3))[0]
    arcs = np.pad(arcs.reshape(len(ends), -1, 3), ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    axes.plot(*arcs.reshape(-1, 3).T, color="0.6", linewidth=0.25, alpha=0.6, label="link")
    if view.truth is not None and view.truth.shape[1] == 3:
        axes.plot(
            *view.truth[view.status != Status.ANCHOR.code].T,
            "+",
            color=COLOURS[1],
            markersize=7,
            label="truth",
        )
    for status, (label, marker, colour) in LOOKS.items():
        if (chosen := view.status == status.code).any():
            axes.plot(
                *at[chosen].T,
                marker,
                color=colour,
                markersize=6 if status == "anchor" else 3,
                label=label,
            )
    axes.set(xlabel="x (m)", ylabel="y (m)", zlabel="z (m)", title=title)
    axes.set_box_aspect(np.maximum(normalised(np.ptp(vertices, axis=0)), 1e-2), zoom=0.88)
    axes.locator_params(nbins=4)
    figure.legend(loc="outside lower center", ncols=5)
    return figure
