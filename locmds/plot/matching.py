"""A correspondence between two meshes."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from locmds.arrays import Array
from locmds.matching.fit import Match
from locmds.plot.style import styled
from locmds.surfaces.mesh import Mesh

_UNMATCHED = 0.85  # a light grey


@styled()
def plot_match(found: Match) -> Figure:
    """Both meshes in matching colours, and the source's distortion, each from two sides."""
    source, target = found.source, found.target
    matched = np.flatnonzero(found.faces >= 0)
    images = np.full((len(source.vertices), 3), np.nan)
    images[source.vertex_of[matched]] = found.points[matched]
    shares = np.full(len(source.vertices), np.nan)
    shares[source.vertex_of[matched]] = 100 * found.vertex_distortion[matched] / found.diameter
    scale = ScalarMappable(
        Normalize(0, max(np.nanmax(shares), 0.1)),
        matplotlib.colormaps["viridis"].with_extremes(bad=str(_UNMATCHED)),
    )
    on_target = _colours(target, target.vertices[target.faces].mean(axis=1))
    on_target[~_covered(target, images[source.faces])] = _UNMATCHED
    on_source = _colours(target, images[source.faces].mean(axis=1))
    panels = {
        "Source": (source, np.nan_to_num(on_source, nan=_UNMATCHED)),
        "Target (grey: no match)": (target, on_target),
        "Distortion on the source": (source, scale.to_rgba(shares[source.faces].mean(axis=1))),
    }
    figure = Figure(figsize=(9, 5))
    grid = figure.subplots(2, 3)
    for column, (title, (mesh, colours)) in zip(grid.T, panels.items(), strict=True):
        for axes, side in zip(column, (1, -1), strict=True):
            _draw(axes, mesh, colours[:, :3], side)
        column[0].set_title(title)
    figure.colorbar(scale, ax=grid[:, 2], shrink=0.6, label="% of the diameter")
    figure.suptitle(f"Distortion {found.relative_distortion:.2%} of the diameter; front and back")
    return figure


def _in_view(mesh: Mesh, points: Array) -> Array:
    """Coordinates along the mesh's principal axes, longest first."""
    axes = np.linalg.eigh(np.cov(mesh.vertices.T))[1][:, ::-1]
    axes[:, 2] *= np.sign(np.linalg.det(axes))  # a mirror image would swap left and right
    return np.asarray((points - mesh.vertices.mean(axis=0)) @ axes)


def _colours(target: Mesh, points: Array) -> Array:
    extent = _in_view(target, target.vertices)
    spans = np.ptp(extent, axis=0)
    shares = (_in_view(target, points) - extent.min(axis=0)) / np.maximum(spans, 0.01 * spans[0])
    return np.asarray(0.1 + 0.9 * shares.clip(0, 1))


def _covered(target: Mesh, triangles: Array) -> Array:
    """Which target faces lie under the image of some source face."""
    triangles = triangles[np.isfinite(triangles).all(axis=(1, 2))]
    middles = triangles.mean(axis=1)
    radii = np.linalg.norm(triangles - middles[:, None], axis=2).max(axis=1)
    gaps, nearest = KDTree(middles).query(
        target.vertices[target.faces].mean(axis=1), range(1, min(4, len(middles)) + 1)
    )
    return np.asarray((gaps <= radii[nearest]).any(axis=1))


def _draw(axes: Any, mesh: Mesh, colours: Array, side: int) -> None:
    corners = (_in_view(mesh, mesh.vertices) * [side, 1, side])[mesh.faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    light = 0.6 + 0.4 * np.abs(normals[:, 2]) / np.linalg.norm(normals, axis=1)
    order = np.argsort(corners[..., 2].mean(axis=1))  # far faces first
    shaded = (colours * light[:, None]).clip(0, 1)[order]
    outlines: Any = corners[order, :, :2]
    axes.add_collection(PolyCollection(outlines, color=shaded, linewidths=0.2, rasterized=True))
    axes.autoscale_view()
    axes.set_aspect("equal")
    axes.set_axis_off()
