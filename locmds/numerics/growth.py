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
        sample = np.sort(self.lengths[:: 1 + len(self.lengths) // 5000])
        return float(sample[round(0.85 * (len(sample) - 1))])


def grow(graph: Graph, positions: Array, fixed: Array, repulsion: float) -> Array:
    """Fill the NaN rows of `positions` (n, d) that are connected to the others.

    Placed nodes give way a little, unless `fixed`. `repulsion` weighs missing links, from 0 to 1.
    """
    dim, placed = positions.shape[1], ~np.isnan(positions[:, 0])
    points = np.zeros((len(positions), 3))
    points[placed, :dim] = positions[placed]
    directions = _DIRECTIONS[: 2 * dim] * (np.arange(3) < dim)
    marks = np.zeros((4, len(points)), np.int64)
    _grow(
        *graph,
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


@formula
def _settle(
    starts: Array,
    neighbours: Array,
    lengths: Array,
    points: Array,
    placed: Array,
    node: int,
    steps: int,
) -> float:
    """Majorization steps on one node. Returns its stress before the last."""
    x, y, z, stress = points[node, 0], points[node, 1], points[node, 2], 0.0
    for _ in range(steps):
        move_x = move_y = move_z = stress = count = 0.0
        for k in range(starts[node], starts[node + 1]):
            other = np.uintp(neighbours[k])
            if placed[other]:
                dx, dy, dz = x - points[other, 0], y - points[other, 1], z - points[other, 2]
                distance = np.sqrt(dx * dx + dy * dy + dz * dz) + 1e-300
                push = lengths[k] / distance - 1.0
                move_x, move_y, move_z = move_x + push * dx, move_y + push * dy, move_z + push * dz
                stress, count = stress + (lengths[k] - distance) ** 2, count + 1.0
        stride = 1.5 / max(count, 1.5)
        x, y, z = x + stride * move_x, y + stride * move_y, z + stride * move_z
    points[node, 0], points[node, 1], points[node, 2] = x, y, z
    return stress


@kernel
def _grow(
    starts: Array,
    neighbours: Array,
    lengths: Array,
    points: Array,
    placed: Array,
    fixed: Array,
    reach: float,
    repulsion: float,
    directions: Array,
    options: Array,
    marks: Array,
) -> None:
    n = len(points)
    support, seen, strangers, waited = marks[0], marks[1], marks[2], marks[3]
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
                for second in range(starts[other], min(starts[other + 1], starts[other] + 60)):
                    far = neighbours[second]
                    if placed[far] and seen[far] != visit:
                        seen[far], strangers[count] = visit, far
                        count += 1
        best = 0
        for option in range(len(options)):
            points[node, 0] = (centre_x + span * directions[option, 0]) / support[node]
            points[node, 1] = (centre_y + span * directions[option, 1]) / support[node]
            points[node, 2] = (centre_z + span * directions[option, 2]) / support[node]
            cost = _settle(starts, neighbours, lengths, points, placed, node, 10)
            for k in range(count):
                square = 0.0
                for axis in range(3):
                    square += (points[node, axis] - points[strangers[k], axis]) ** 2
                if square < reach * reach:
                    cost += repulsion * min(reach - np.sqrt(square), 0.3 * reach) ** 2
            for axis in range(3):
                options[option, axis] = points[node, axis]
            options[option, 3] = cost
            best = option if cost < options[best, 3] else best
        in_doubt = 2 * support[node] <= len(options)
        for option in range(len(options)):
            square = 0.0
            for axis in range(3):
                square += (options[option, axis] - options[best, axis]) ** 2
            close = options[option, 3] < 2 * options[best, 3] + (0.2 * reach) ** 2
            in_doubt |= close and square > (0.3 * reach) ** 2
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
                _settle(starts, neighbours, lengths, points, placed, other, 2)
