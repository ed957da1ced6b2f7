"""Maps of the small neighbourhoods of a sparse graph, where shortest paths are nearly straight."""

from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.mds.classical import rough_coordinates
from locmds.numerics.graphs import fill_by_shortest_paths
from locmds.numerics.growth import Graph

_ENTRIES_AT_ONCE = 200_000  # of the patches' matrices, so that they stay in the cache
# A node is trusted more with each link up to so many an axis, and less from this many times the
# usual strain.
_ENOUGH_LINKS, _STRAINED = 3, 3
_SWEEPS = 16  # a patch need only be unfolded: the whole is minimised later
_PATH_WEIGHT, _GUIDED_SWEEPS = 0.15, 6  # of a shortest path against a link; it fades over these
_OVER_RELAXATION = 1.8  # of a majorization step: any below 2 converges, and this one sooner


class Patches(NamedTuple):
    nodes: Array  # (p, k)
    points: Array  # (p, k, d), each patch in a frame of its own
    trust: Array  # (p, k): how well each point is held in its patch


def map_patches(
    graph: Graph, candidates: Array, size: int, core: int, dim: int, repulsion: float
) -> Patches:
    """Patches of the `size` nodes nearest to a centre, which must all be within its reach.

    The candidates become centres in turn, unless they are among an earlier patch's `core` nearest.
    """
    pieces, n = [], len(graph.starts) - 1
    covered, work = np.zeros(n, bool), (np.full(n, np.inf), np.full(n, -1), np.empty(n, np.int64))
    reach = graph.reach or 1.0
    scaled = graph._replace(lengths=graph.lengths / reach)
    while len(candidates := candidates[~covered[candidates]]):
        room = min(len(candidates), 1 + _ENTRIES_AT_ONCE // size**2)
        nodes = np.empty((room, size), np.int64)
        lengths = np.full((room, size, size), np.nan, np.float32)  # twice as fast, and close enough
        count = _gather(*scaled, candidates, core, covered, nodes, lengths, *work)
        nodes, lengths = nodes[:count], lengths[:count]
        paths = fill_by_shortest_paths(lengths)
        points = np.zeros((count, 3, size), np.float32)
        points[:, :dim] = rough_coordinates(paths.astype(float), dim, checked=False).mT
        strain = np.zeros(nodes.shape)
        _relax(lengths, paths, points, np.float32(repulsion), strain)
        degree = np.isfinite(lengths).sum(axis=2) - 1
        usual = np.median(strain / degree) + 1e-6
        trust = (
            np.minimum(degree, _ENOUGH_LINKS * dim) ** 2
            / (1 + strain / (_STRAINED * usual * degree)) ** 2
        )
        pieces.append((nodes, points[:, :dim].mT.astype(float) * reach, trust))
    return Patches(*map(np.concatenate, zip(*pieces, strict=True)))


@kernel
def _gather(
    starts: Array,
    neighbours: Array,
    lengths: Array,
    candidates: Array,
    core: int,
    covered: Array,
    nodes: Array,
    matrices: Array,
    distance: Array,
    place: Array,
    seen: Array,
) -> int:
    """Dijkstra's method from each centre, until its patch is full. Returns how many it made."""
    patch = 0
    for centre in candidates:
        if covered[centre] or patch == len(nodes):
            continue
        seen[0], distance[centre], count = centre, 0.0, 1
        for k in range(nodes.shape[1]):
            nearest = k
            for other in range(k + 1, count):
                nearest = other if distance[seen[other]] < distance[seen[nearest]] else nearest
            node, seen[nearest] = seen[nearest], seen[k]
            seen[k], nodes[patch, k], place[node], matrices[patch, k, k] = node, node, k, 0.0
            covered[node] |= k < core
            for edge in range(starts[node], starts[node + 1]):
                far = neighbours[edge]
                if place[far] >= 0:
                    matrices[patch, k, place[far]] = matrices[patch, place[far], k] = lengths[edge]
                    continue
                if distance[far] == np.inf:
                    seen[count], count = far, count + 1
                distance[far] = min(distance[far], distance[node] + lengths[edge])
        for k in range(count):
            distance[seen[k]], place[seen[k]] = np.inf, -1
        patch += 1
    return patch


@kernel
def _relax(lengths: Array, paths: Array, points: Array, repulsion: Any, strain: Array) -> None:
    """Majorization, a node at a time, in units of the radio range. Unlinked nodes are first held
    near their shortest path, and later only kept that range apart."""
    size, zero, one, tiny = lengths.shape[1], np.float32(0), np.float32(1), np.float32(1e-30)
    for patch in range(len(points)):
        xs, ys, zs = points[patch, 0], points[patch, 1], points[patch, 2]
        for sweep in range(_SWEEPS):
            guide = np.float32(_PATH_WEIGHT * max(1 - sweep / _GUIDED_SWEEPS, 0.0))
            for i in range(size):
                x, y, z = xs[i], ys[i], zs[i]
                move_x = move_y = move_z = total = misfit = zero
                for j in range(size):
                    dx, dy, dz = x - xs[j], y - ys[j], z - zs[j]
                    distance = np.sqrt(dx * dx + dy * dy + dz * dz) + tiny
                    linked, crowded = lengths[patch, i, j] >= zero, distance < one
                    path = paths[patch, i, j]
                    weight = one if linked else repulsion if crowded else guide
                    miss = (path if linked or not crowded else min(one, path)) - distance
                    push = weight * miss / distance
                    move_x += push * dx
                    move_y += push * dy
                    move_z += push * dz
                    total, misfit = total + weight, misfit + weight * miss * miss
                stride = _OVER_RELAXATION / max(float(total) - 1, _OVER_RELAXATION)
                xs[i], ys[i], zs[i] = x + stride * move_x, y + stride * move_y, z + stride * move_z
                strain[patch, i] = misfit
