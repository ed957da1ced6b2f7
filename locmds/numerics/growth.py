"""Grow a layout node by node, always taking the node that is tied to most placed ones.

It places what a map has left out, and gives small networks further starts; over long distances it
drifts. Of a node's possible places it prefers the one away from nodes that it has no link to.
"""

import heapq
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, formula, kernel
from locmds.numerics.graphs import grouped

# Directions to start from, around a node's placed neighbours. In 2-D the first four serve.
_DIRECTIONS = np.array(
    [
        [0.8, 0.6, 0.1],
        [-0.8, -0.6, -0.1],
        [-0.6, 0.8, 0.1],
        [0.6, -0.8, -0.1],
        [0.1, 0, 1],
        [-0.1, 0, -1],
    ]
)

SAMPLED_LINKS = 5000  # enough for a quantile
LONGER_LINKS = 0.15  # the share that exceed the reach, which noise and folds cannot inflate
_OVER_RELAXATION = 1.5  # of a majorization step: any below 2 converges, and this one sooner
_STEPS, _YIELDING_STEPS = 10, 2  # for a new node, and for each neighbour that makes room for it
_MOST_SEEN = 60  # of a neighbour's neighbours, so that a hub costs no more than others
_DEEPEST = 0.3  # of the reach: a stranger counts no more for being nearer, as a wall may hide it
# A node is in doubt if a place this far away, in reaches, has less than so many times the best
# one's stress plus the square of so many reaches.
_ELSEWHERE, _CLOSE_FACTOR, _CLOSE = 0.3, 2.0, 0.2
_ADJACENT = 12  # facets: enough that a walk does not stall among uneven samples


class Graph(NamedTuple):
    """Node k's neighbours, and its distances to them, are at starts[k] : starts[k + 1]."""

    starts: Array
    neighbours: Array
    lengths: Array

    @classmethod
    def of(cls, nodes: int, links: Array, lengths: Array) -> "Graph":
        starts, order = grouped(links.ravel(), nodes)
        return cls(starts, links.ravel()[order ^ 1], lengths[order // 2])

    @property
    def links(self) -> Array:
        """Each link from both of its ends, in the order of `neighbours`."""
        return np.column_stack(
            [np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts)), self.neighbours]
        )

    @property
    def reach(self) -> float:
        """A distance within which nodes nearly always have a link."""
        sample = np.sort(self.lengths[:: 1 + len(self.lengths) // SAMPLED_LINKS])
        return float(sample[round((1 - LONGER_LINKS) * (len(sample) - 1))])


class Facets(NamedTuple):
    """A surface as the tangent planes at many of its points, which compiled code can follow."""

    points: Array  # (k, 3)
    normals: Array  # (k, 3)
    adjacent: Array  # (k, few): each one's nearest others

    @classmethod
    def of(cls, points: Array, normals: Array) -> "Facets":
        from scipy.spatial import KDTree

        adjacent = KDTree(points).query(points, min(_ADJACENT, len(points)))[1]
        return cls(*map(np.ascontiguousarray, (points, normals, adjacent)))

    def nearest(self, points: Array) -> Array:
        from scipy.spatial import KDTree

        return np.asarray(KDTree(self.points).query(points)[1])


_NO_FACETS = Facets(np.empty((0, 3)), np.empty((0, 3)), np.empty((0, 0), np.int64))


def grow(
    graph: Graph, positions: Array, fixed: Array, repulsion: float, facets: Facets | None = None
) -> Array:
    """Fill the NaN rows of `positions` (n, d) that are connected to the others.

    Placed nodes give way a little, unless `fixed`. `repulsion` weighs missing links, from 0 to 1.
    """
    dim, placed = positions.shape[1], ~np.isnan(positions[:, 0])
    points = np.zeros((len(positions), 3))
    points[placed, :dim] = positions[placed]
    directions = _DIRECTIONS[: 2 * dim] * (np.arange(3) < dim)
    marks = np.zeros((5, len(points)), np.int64)
    if facets:
        marks[4, placed] = facets.nearest(points[placed])
    _grow(
        *graph,
        *(facets or _NO_FACETS),
        points,
        placed,
        fixed,
        graph.reach,
        repulsion,
        directions,
        np.empty((2 * dim, 4)),
        marks,
    )
    return np.where(placed[:, None], points[:, :dim], np.nan)


def relaxed(graph: Graph, positions: Array, moving: Array, sweeps: int) -> Array:
    """Positions (n, d) after majorization steps on each `moving` node in turn."""
    points = np.zeros((len(positions), 3))
    points[:, : positions.shape[1]] = positions
    _relax(*graph, points, np.ones(len(points), bool), np.flatnonzero(moving), sweeps)
    return points[:, : positions.shape[1]]


@formula
def _land(
    feet: Array, normals: Array, adjacent: Array, points: Array, facet: Array, node: int
) -> None:
    """Walk from the node's last facet to the nearest one, and drop the node onto its plane."""
    least, last = np.inf, -1
    while facet[node] != last:
        last = facet[node]
        for k in range(adjacent.shape[1]):
            other, square = adjacent[last, k], 0.0
            for axis in range(3):
                square += (points[node, axis] - feet[other, axis]) ** 2
            if square < least:
                least, facet[node] = square, other
    height = 0.0
    for axis in range(3):
        height += (points[node, axis] - feet[last, axis]) * normals[last, axis]
    for axis in range(3):
        points[node, axis] -= height * normals[last, axis]


@formula
def _step(
    starts: Array, neighbours: Array, lengths: Array, points: Array, placed: Array, node: int
) -> float:
    """A majorization step on one node. Returns its stress before it."""
    x, y, z = points[node, 0], points[node, 1], points[node, 2]
    move_x = move_y = move_z = stress = count = 0.0
    for k in range(starts[node], starts[node + 1]):
        other = np.uintp(neighbours[k])
        if placed[other]:
            dx, dy, dz = x - points[other, 0], y - points[other, 1], z - points[other, 2]
            distance = np.sqrt(dx * dx + dy * dy + dz * dz) + 1e-300
            push = lengths[k] / distance - 1.0
            move_x, move_y, move_z = move_x + push * dx, move_y + push * dy, move_z + push * dz
            stress, count = stress + (lengths[k] - distance) ** 2, count + 1.0
    stride = _OVER_RELAXATION / max(count, _OVER_RELAXATION)
    points[node, 0] = x + stride * move_x
    points[node, 1] = y + stride * move_y
    points[node, 2] = z + stride * move_z
    return stress


@kernel
def _relax(
    starts: Array,
    neighbours: Array,
    lengths: Array,
    points: Array,
    placed: Array,
    nodes: Array,
    sweeps: int,
) -> None:
    for _ in range(sweeps):
        for node in nodes:
            _step(starts, neighbours, lengths, points, placed, node)


@kernel
def _grow(
    starts: Array,
    neighbours: Array,
    lengths: Array,
    feet: Array,
    normals: Array,
    adjacent: Array,
    points: Array,
    placed: Array,
    fixed: Array,
    reach: float,
    repulsion: float,
    directions: Array,
    options: Array,
    marks: Array,
) -> None:
    n, on_surface = len(points), len(feet) > 0
    dim = 2 if on_surface else len(options) // 2
    support, seen, strangers, waited, facet = marks[0], marks[1], marks[2], marks[3], marks[4]
    # An entry is one integer: minus the support, then the order of arrival, then the node.
    queue, arrivals, visit, slots = [0], 0, 0, len(neighbours) + n + 1
    queue.pop()
    arrived = np.empty(slots, np.int64)
    for node in range(n):
        for k in range(starts[node], starts[node + 1] if not placed[node] else 0):
            support[node] += placed[neighbours[k]]
        if support[node]:
            arrived[arrivals] = node
            heapq.heappush(queue, arrivals - support[node] * slots)
            arrivals += 1
    while queue:
        entry = heapq.heappop(queue)
        node, forced = arrived[entry % slots], entry >= 0
        if placed[node] or (not forced and waited[node] == support[node]):
            continue
        visit, count, span = visit + 1, 0, 0.0
        centre_x = centre_y = centre_z = 0.0
        for k in range(starts[node], starts[node + 1]):
            seen[neighbours[k]] = visit
        for k in range(starts[node], starts[node + 1]):
            other = neighbours[k]
            if placed[other]:
                centre_x, centre_y = centre_x + points[other, 0], centre_y + points[other, 1]
                centre_z, span = centre_z + points[other, 2], span + lengths[k]
                facet[node] = facet[other]
                for second in range(
                    starts[other], min(starts[other + 1], starts[other] + _MOST_SEEN)
                ):
                    far = neighbours[second]
                    if placed[far] and seen[far] != visit:
                        seen[far], strangers[count] = visit, far
                        count += 1
        best, cost = 0, 0.0
        for option in range(len(options)):
            points[node, 0] = (centre_x + span * directions[option, 0]) / support[node]
            points[node, 1] = (centre_y + span * directions[option, 1]) / support[node]
            points[node, 2] = (centre_z + span * directions[option, 2]) / support[node]
            for _ in range(_STEPS):
                cost = _step(starts, neighbours, lengths, points, placed, node)
                if on_surface:
                    _land(feet, normals, adjacent, points, facet, node)
            for k in range(count):
                square = 0.0
                for axis in range(3):
                    square += (points[node, axis] - points[strangers[k], axis]) ** 2
                if square < reach * reach:
                    cost += repulsion * min(reach - np.sqrt(square), _DEEPEST * reach) ** 2
            for axis in range(3):
                options[option, axis] = points[node, axis]
            options[option, 3] = cost
            best = option if cost < options[best, 3] else best
        in_doubt = support[node] <= dim
        for option in range(len(options)):
            square = 0.0
            for axis in range(3):
                square += (options[option, axis] - options[best, axis]) ** 2
            close = options[option, 3] < _CLOSE_FACTOR * options[best, 3] + (_CLOSE * reach) ** 2
            in_doubt |= close and square > (_ELSEWHERE * reach) ** 2
        if in_doubt and not forced:  # it waits for more support, or until nothing surer is left
            waited[node] = support[node]
            heapq.heappush(queue, entry + slots * (n + 1))
            continue
        for axis in range(3):
            points[node, axis] = options[best, axis]
        placed[node] = True
        for k in range(starts[node], starts[node + 1]):
            other = neighbours[k]
            if not placed[other]:
                support[other] += 1
                arrived[arrivals] = other
                heapq.heappush(queue, arrivals - support[other] * slots)
                arrivals += 1
            elif not fixed[other]:
                for _ in range(_YIELDING_STEPS):
                    _step(starts, neighbours, lengths, points, placed, other)
                if on_surface:
                    _land(feet, normals, adjacent, points, facet, other)
