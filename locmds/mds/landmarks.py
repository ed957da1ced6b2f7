"""Classical MDS of a large graph from the shortest paths to a few of its nodes (de Silva and
Tenenbaum)."""

import numpy as np

from locmds.arrays import Array
from locmds.mds.classical import principal_coordinates
from locmds.mds.placing import project
from locmds.numerics.graphs import groups_of
from locmds.numerics.growth import Graph

_LANDMARKS = 40


def landmark_coordinates(graph: Graph, dim: int) -> Array:
    """(n, dim), with NaN outside the largest connected group."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    n = len(graph.starts) - 1
    edges = csr_array((graph.lengths + 1e-300, graph.neighbours, graph.starts), (n, n))
    group = groups_of(graph.links, np.ones(n, bool))
    main = np.flatnonzero(group == np.bincount(group).argmax())
    marks, paths, nearest = [], [], np.full(len(main), np.inf)
    for _ in range(_LANDMARKS):  # each as far as can be from those before
        marks.append(nearest.argmax())
        paths.append(dijkstra(edges, indices=main[marks[-1]])[main])
        nearest = np.minimum(nearest, paths[-1])
    table = np.transpose(paths)
    frame = principal_coordinates(table[None, marks], dim)[0][0]
    positions = np.full((n, dim), np.nan)
    positions[main] = project(frame, table, (table[marks] ** 2).mean(axis=0))
    return positions
