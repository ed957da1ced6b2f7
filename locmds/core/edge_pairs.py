"""A batch's angles between edges, as readings between numbered edges."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.core.batch import Batch
from locmds.models.kinds import BETWEEN_EDGES

_MOST_IN_A_TABLE = 2000  # nodes, up to which every pair of them has a cell


class EdgePairs(NamedTuple):
    """The readings of one kind. An edge runs from its lower node to its higher one."""

    pairs: Array  # (m, 2): the reference edge, and the edge that the angle leads to
    reversed: Array  # (m,): whether just one of the two was read against its direction


def edge_pairs(batch: Batch) -> tuple[Array, dict[str, EdgePairs]]:
    """The edges (e, 2) that have an angle, in ascending order, and the readings by kind."""
    n, found = batch.nodes, {}
    kinds = {kind: _keys(r.links, n) for kind, r in batch.readings.items() if kind in BETWEEN_EDGES}
    if n <= _MOST_IN_A_TABLE:  # which is far quicker than sorting millions of keys
        used = np.zeros(n * n, bool)
        for keys, _ in kinds.values():
            used[keys] = True
        edges, number = np.flatnonzero(used), (used.cumsum() - 1).take
    else:
        edges = np.unique(np.concatenate([keys for keys, _ in kinds.values()]))
        number = edges.searchsorted
    for kind, (keys, backward) in kinds.items():
        found[kind] = EdgePairs(number(keys).astype(np.int32), backward)
    return np.stack(np.divmod(edges, n), axis=1), found


@kernel
def _keys(nodes: Array, n: int) -> tuple[Array, Array]:
    keys, backward = np.empty((len(nodes), 2), np.int64), np.empty(len(nodes), np.bool_)
    for row in range(len(nodes)):
        a, b, c, d = nodes[row, -3], nodes[row, -2], nodes[row, 0], nodes[row, -1]
        keys[row, 0], keys[row, 1] = min(a, b) * n + max(a, b), min(c, d) * n + max(c, d)
        backward[row] = (a > b) != (c > d)
    return keys, backward
