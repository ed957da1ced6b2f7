"""Groups of nodes that too few others tie to the anchors."""

import numpy as np

from locmds.arrays import Array, kernel


def loose_groups(starts: Array, neighbours: Array, held: Array, needed: int) -> Array:
    """Label (n,) the groups with fewer than `needed` node-disjoint paths to the `held` nodes; the
    rest get -1. Node k's neighbours, each once, are at starts[k] : starts[k + 1]."""
    label, work = np.full(len(held), -1), np.full((4, 2 * len(held)), -1)
    _label(starts, neighbours, held.copy(), needed, label, *work)
    return np.where(label < 0, -1, np.unique(label, return_inverse=True)[1] - (label.min() < 0))


@kernel
def _label(
    starts: Array,
    neighbours: Array,
    held: Array,
    needed: int,
    label: Array,
    feeder: Array,
    came_from: Array,
    stamp: Array,
    queue: Array,
) -> None:
    """Augmenting paths, on a graph in which node k is an entrance 2k and an exit 2k + 1.

    A node with enough paths is held from then on, which keeps later searches short.
    """
    search = 0
    for source in range(len(held)):
        if held[source] or label[source] >= 0:
            continue
        used, paths, size = [source], 0, 0
        while paths < needed:
            search, goal, head, size = search + 1, -1, 0, 1
            queue[0] = 2 * source + 1
            stamp[2 * source] = stamp[2 * source + 1] = search
            while head < size and goal < 0:
                at, head = queue[head], head + 1
                node = at // 2
                # From an exit: to any neighbour's entrance, or back through the node if it is used.
                # From an entrance: through the node if it is free, or else back to its feeder.
                for k in range(starts[node] - 1, starts[node + 1] if at % 2 else starts[node]):
                    if k >= starts[node]:
                        to = 2 * neighbours[k]
                    elif at % 2:
                        to = at - 1 if feeder[node] >= 0 else at
                    else:
                        to = at + 1 if feeder[node] < 0 else 2 * feeder[node] + 1
                    if stamp[to] != search:
                        stamp[to], came_from[to], queue[size] = search, at, to
                        size += 1
                        if to % 2 == 0 and held[to // 2] and feeder[to // 2] < 0:
                            goal = to
                            break
            if goal < 0:
                break
            paths += 1
            while goal != 2 * source + 1:
                before = came_from[goal]
                if goal % 2 == 0:
                    feeder[goal // 2] = -1 if before == goal + 1 else before // 2
                    used.append(goal // 2)
                goal = before
        held[source] = paths == needed
        if not held[source]:
            for k in range(size):
                if queue[k] % 2:
                    label[queue[k] // 2] = source
        for node in used:
            feeder[node] = -1
