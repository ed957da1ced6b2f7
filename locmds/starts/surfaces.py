"""Starts on a surface."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.errors import InputError
from locmds.numerics.graphs import groups_of
from locmds.starts.sparse import range_graphs
from locmds.surfaces.base import Surface, normalised

_CANDIDATES, _MOST_ANCHORS = 1500, 12


def check_anchors(batch: Batch, surface: Surface) -> None:
    """Refuse anchors that cannot belong to this surface."""
    anchors = np.flatnonzero(batch.is_anchor)
    if not len(anchors):
        raise InputError("a network on a surface needs anchors on that surface")
    points = batch.known[0, anchors]
    gaps = np.linalg.norm(points - surface.foot(points)[0], axis=1)
    allowed = (0.1 if batch.geodesic else 0.3) * batch.size[0, 0] + 5 * (
        batch.height_sigma + np.max(batch.anchor_sigma)
    )
    if gaps.max() > allowed:
        raise InputError(
            f"anchor '{batch.ids[anchors[gaps.argmax()]]}' is {gaps.max():.4g} m off the surface. "
            "Are the nodes and the surface in the same frame and unit?"
        )
    piece = surface.pieces(points)
    if batch.geodesic and np.ptp(piece):
        group = groups_of(batch.readings["range"].links, np.ones(batch.nodes, bool))[anchors]
        for a, b in np.argwhere((group[:, None] == group) & (piece[:, None] != piece))[:1]:
            raise InputError(
                f"anchors '{batch.ids[anchors[a]]}' and '{batch.ids[anchors[b]]}' are on "
                "separate pieces "
                "of the surface, so no range along it can join their networks"
            )


def by_candidates(batch: Batch, surface: Surface, attempt: int) -> Array:
    """Each node at the sample of the surface that best suits its shortest paths to the anchors."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    rng, anchors = np.random.default_rng(attempt), np.flatnonzero(batch.is_anchor)
    shake = 0.02 * rng.standard_normal(batch.unknown.shape) * batch.unknown
    anchors = rng.permutation(anchors)[: 40 if batch.nodes > 300 else _MOST_ANCHORS]
    everywhere, positions = surface.sample(_CANDIDATES, rng), batch.known.copy()
    for trial, graph in enumerate(range_graphs(batch)[0]):
        edges = csr_array(
            (graph.lengths + 1e-300, graph.neighbours, graph.starts), (batch.nodes,) * 2
        )
        rng, size = np.random.default_rng(attempt), batch.size[trial, 0]
        paths = dijkstra(edges, indices=anchors)
        weight = np.isfinite(paths) / (paths + 0.3 * size) ** 2
        paths[np.isinf(paths)] = 0
        points = batch.known[trial, anchors]
        # A small network on a large surface needs samples of its own neighbourhood.
        centres = points[rng.integers(len(points), size=_CANDIDATES)]
        nearby = surface.foot(centres + rng.normal(0, paths.max() / 3, centres.shape))[0]
        candidates = np.vstack([everywhere, nearby])
        if batch.geodesic:
            table = np.minimum(surface.rough_distances(points, candidates), 1e6 * size)
        else:
            table = np.linalg.norm(points[:, None] - candidates, axis=2)
        for nodes in np.array_split(np.flatnonzero(~batch.is_anchor), 1 + batch.nodes // 2000):
            w, d = weight[:, nodes].T, paths[:, nodes].T
            positions[trial, nodes] = candidates[
                (w @ table**2 - 2 * (w * d) @ table).argmin(axis=1)
            ]
    return positions + shake * batch.size[:, :, None]


def plane_of_anchors(batch: Batch, surface: Surface) -> tuple[Array, Array]:
    """Axes (trials, 3, 3), the normal last, and whether the surface at the anchors follows them."""
    anchors = batch.known[:, batch.is_anchor]
    if surface.level or anchors.shape[1] < 4:
        return np.tile(np.eye(3), (batch.trials, 1, 1)), np.full(batch.trials, surface.level)
    _, spreads, axes = np.linalg.svd(anchors - batch.middle, full_matrices=False)
    up = normalised(surface.foot(anchors.reshape(-1, 3))[1]).reshape(anchors.shape)
    facing = np.abs(np.vecdot(up, axes[:, None, 2])).mean(axis=1)
    return axes, (spreads[:, 2] < 0.1 * spreads[:, 1]) & (facing > 0.85)


def through_plane(batch: Batch, surface: Surface, solve: Callable[[Batch], Array]) -> Array:
    """Solve in the anchors' plane, or in the one that touches the surface amid them."""
    (axes, flat), centre = plane_of_anchors(batch, surface), batch.middle
    if not flat.all():
        feet, up = surface.foot(centre[~flat, 0])
        axes[~flat], centre[~flat, 0] = np.linalg.svd(normalised(up)[:, None])[2][:, ::-1], feet
    known = ((batch.known - centre) @ axes.mT)[:, :, :2]
    plan = replace(batch, known=known, surface=None, readings={"range": batch.readings["range"]})
    points = solve(plan) @ axes[:, :2] + centre
    return np.where(
        batch.unknown, surface.foot(points.reshape(-1, 3))[0].reshape(points.shape), batch.known
    )
