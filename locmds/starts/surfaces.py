"""Starts on a surface."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.errors import InputError
from locmds.numerics.graphs import groups_of
from locmds.numerics.growth import Facets
from locmds.starts.sparse import range_graphs
from locmds.surfaces.base import UNREACHABLE, Surface, normalised

_CANDIDATES = 1500  # on the whole surface, and as many near the anchors
# Anchors whose paths are compared: in a small network, and in one of over so many nodes.
_MOST_ANCHORS, _MOST_ANCHORS_IF_LARGE, _LARGE = 12, 40, 300
_NODES_AT_ONCE = 2000  # bounds the memory
_SHAKE = 0.02  # of a typical link: parts the nodes that chose one candidate
_SHORT_PATH = 0.3  # of a typical link: a path counts by 1 / length², but a shorter one no more
# How far an anchor may be off the surface: in typical links, plus so many of the stated sigmas.
_OFF_THE_SURFACE, _OFF_IF_GEODESIC, _OFF_IN_SIGMAS = 0.3, 0.1, 5
# Anchors mark a plane if they are this thin for their width, and the surface's normals there have
# this mean cosine to the plane's (about 30 degrees).
_THIN, _FACING = 0.1, 0.85
# Facets for each node, by their scatter about it in typical links: a fold may open far outward.
_FACET_SCATTERS = np.repeat([0.7, 2.0, 5.0], [8, 6, 4])


def check_anchors(batch: Batch, surface: Surface) -> None:
    """Refuse anchors that cannot belong to this surface."""
    anchors = np.flatnonzero(batch.is_anchor)
    if not len(anchors):
        raise InputError("a network on a surface needs anchors on that surface")
    points = batch.known[0, anchors]
    gaps = np.linalg.norm(points - surface.foot(points)[0], axis=1)
    allowed = (_OFF_IF_GEODESIC if batch.geodesic else _OFF_THE_SURFACE) * batch.size[0, 0]
    allowed += _OFF_IN_SIGMAS * (batch.height_sigma + np.max(batch.anchor_sigma))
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
    shake = _SHAKE * rng.standard_normal(batch.unknown.shape) * batch.unknown
    anchors = rng.permutation(anchors)[
        : _MOST_ANCHORS_IF_LARGE if batch.nodes > _LARGE else _MOST_ANCHORS
    ]
    everywhere, positions = surface.sample(_CANDIDATES, rng), batch.known.copy()
    for trial, graph in enumerate(range_graphs(batch)[0]):
        edges = csr_array(
            (graph.lengths + 1e-300, graph.neighbours, graph.starts), (batch.nodes,) * 2
        )
        rng, size = np.random.default_rng(attempt), batch.size[trial, 0]
        paths = dijkstra(edges, indices=anchors)
        weight = np.isfinite(paths) / (paths + _SHORT_PATH * size) ** 2
        paths[np.isinf(paths)] = 0
        points = batch.known[trial, anchors]
        # A small network on a large surface needs samples of its own neighbourhood.
        centres = points[rng.integers(len(points), size=_CANDIDATES)]
        nearby = surface.foot(centres + rng.normal(0, paths.max() / 3, centres.shape))[0]
        candidates = np.vstack([everywhere, nearby])
        if batch.geodesic:
            table = np.minimum(surface.rough_distances(points, candidates), UNREACHABLE * size)
        else:
            table = np.linalg.norm(points[:, None] - candidates, axis=2)
        for nodes in np.array_split(
            np.flatnonzero(~batch.is_anchor), 1 + batch.nodes // _NODES_AT_ONCE
        ):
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
    return axes, (spreads[:, 2] < _THIN * spreads[:, 1]) & (facing > _FACING)


def through_plane(batch: Batch, surface: Surface, solve: Callable[[Batch], Array]) -> Array:
    """Solve in the anchors' plane, or in the one that touches the surface amid them."""
    (axes, flat), centre = plane_of_anchors(batch, surface), batch.middle
    if not flat.all():
        feet, up = surface.foot(centre[~flat, 0])
        axes[~flat], centre[~flat, 0] = np.linalg.svd(normalised(up)[:, None])[2][:, ::-1], feet
    known = ((batch.known - centre) @ axes.mT)[:, :, :2]
    plan = replace(batch, known=known, surface=None, readings={"range": batch.readings["range"]})
    return _landed(batch, surface, solve(plan) @ axes[:, :2] + centre)


def through_space(batch: Batch, surface: Surface, solve: Callable[[Batch], Array]) -> Array:
    """Solve in 3-D, where a network that wraps around its surface can take that shape."""
    free = replace(batch, surface=None, readings={"range": batch.readings["range"]})
    return _landed(batch, surface, solve(free))


def facets_near(surface: Surface, positions: Array, size: float) -> Facets:
    """Of the surface around a layout (n, 3) whose typical link has this size."""
    steps = np.random.default_rng(0).standard_normal((len(_FACET_SCATTERS), *positions.shape))
    points = positions + size * _FACET_SCATTERS[:, None, None] * steps
    feet, up = surface.foot(points.reshape(-1, 3))
    return Facets.of(feet, normalised(up))


def _landed(batch: Batch, surface: Surface, points: Array) -> Array:
    return np.where(
        batch.unknown, surface.foot(points.reshape(-1, 3))[0].reshape(points.shape), batch.known
    )
