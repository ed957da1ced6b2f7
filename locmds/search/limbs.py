"""The parts of a layout that meet the rest only at a neck, over which they could be flipped."""

import numpy as np

from locmds.arrays import Array, kernel
from locmds.numerics.graphs import groups_of
from locmds.numerics.growth import Graph

_BODIES = 8  # that are looked for, since each takes a pass over all links
# A limb has at least so many nodes and this share of all, and leaves this share as its body.
# Smaller groups are mirrored on their own.
_LEAST_NODES, _LEAST_SHARE, _BODY_SHARE = 6, 0.01, 0.1


def limbs(graph: Graph, positions: Array, width: float, dim: int) -> list[Array]:
    """Masks (n,) of all that lies behind each neck, and of each body between necks.

    A neck is a set of nodes within about `width` of one line (if they may move in three
    dimensions `dim`, of one plane).
    """
    links, degree = graph.links, np.diff(graph.starts)
    unseen, found = degree > 0, {}
    least = max(_LEAST_NODES, int(_LEAST_SHARE * unseen.sum()))
    most = (1 - _BODY_SHARE) * unseen.sum()
    for _ in range(_BODIES):
        hub = (degree * unseen).argmax()
        seeds = np.append(hub, graph.neighbours[graph.starts[hub] : graph.starts[hub + 1]])
        body = np.zeros(len(degree), bool)
        _spread(graph.starts, graph.neighbours, positions, seeds, width, dim, body)
        group = groups_of(links, ~body)
        behind = [group == label for label in np.flatnonzero(np.bincount(group + 1)[1:] >= least)]
        rest = np.any([body & False, *behind], axis=0)
        for part in [*behind, ~rest & (degree > 0)]:
            if least <= part.sum() < most:
                found[part.tobytes()] = part
        unseen &= rest
        if unseen.sum() < 2 * least:
            break
    return list(found.values())


@kernel
def _spread(
    starts: Array,
    neighbours: Array,
    positions: Array,
    seeds: Array,
    width: float,
    thick: int,
    body: Array,
) -> None:
    """A node joins the body once its neighbours in the body are wide in `thick` directions."""
    queue, count = np.empty(len(body), np.int64), len(seeds)
    sums, offset = np.zeros((len(body), 4, 4)), np.zeros(4)
    dim, offset[0] = positions.shape[1], 1.0
    for k in range(count):
        queue[k], body[seeds[k]] = seeds[k], True
    for head in range(len(body)):
        if head == count:
            break
        node = queue[head]
        for k in range(starts[node], starts[node + 1]):
            far = neighbours[k]
            if body[far]:
                continue
            for axis in range(dim):
                offset[1 + axis] = positions[node, axis] - positions[far, axis]
            for a in range(dim + 1):
                for b in range(a + 1):
                    sums[far, a, b] += offset[a] * offset[b]
            # Descartes' rule of signs counts the positive eigenvalues of the scatter less width².
            n, x, y, z = sums[far, 0, 0], sums[far, 1, 0], sums[far, 2, 0], sums[far, 3, 0]
            xx, yy = sums[far, 1, 1] - x * x / n - width**2, sums[far, 2, 2] - y * y / n - width**2
            zz = sums[far, 3, 3] - z * z / n - width**2
            xy, xz = sums[far, 2, 1] - x * y / n, sums[far, 3, 1] - x * z / n
            yz, minor = sums[far, 3, 2] - y * z / n, xx * yy - xy * xy
            first, second = xx + yy + zz > 0, minor + (xx + yy) * zz > xz**2 + yz**2
            third = zz * minor + 2 * xy * xz * yz > xx * yz**2 + yy * xz**2
            if int(first) + int(first == second) + int(second == third) >= thick:
                queue[count], body[far] = far, True
                count += 1
