"""Starts for networks with gaps, grown from the anchors or from a small patch."""

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.mds.classical import principal_coordinates
from locmds.mds.pairs import Pairs
from locmds.numerics.graphs import fill_by_shortest_paths, groups_of
from locmds.numerics.growth import Graph, grow
from locmds.numerics.procrustes import procrustes
from locmds.solvers.classical_mds import plan_pairs


def range_graphs(batch: Batch) -> tuple[list[Graph], int]:
    """Each trial's links with their repeats averaged, and the dimension to lay them out in."""
    pairs, dim = plan_pairs(batch)
    keys, edge = np.unique(np.sort(pairs.links) @ [batch.nodes, 1], return_inverse=True)
    links, graphs = np.stack(np.divmod(keys, batch.nodes), axis=1), []
    for value, weight in zip(pairs.value, pairs.weight, strict=True):
        total = np.bincount(edge, weight)
        used = total > 0
        graphs.append(
            Graph.of(
                batch.nodes, links[used], np.bincount(edge, weight * value)[used] / total[used]
            )
        )
    return graphs, dim


def grown_map(batch: Batch, attempt: int) -> Array:
    """Positions (trials, n, d). Attempts differ in where they begin and in what they assume."""
    graphs, dim = range_graphs(batch)
    positions, rng = np.nan_to_num(batch.known), np.random.default_rng(attempt)
    repulsion = 0.0 if attempt % 4 == 3 else 0.5  # walls and losses can take links away too
    for trial, graph in enumerate(graphs):
        if not len(graph.lengths):
            continue
        known = np.where(batch.is_anchor[:, None], batch.known[trial, :, :dim], np.nan)
        if attempt != 2 or not batch.is_anchor.any():
            known = _from_a_patch(graph, known, repulsion, rng)
        known = grow(graph, known, batch.is_anchor, repulsion)
        positions[trial, :, :dim] = np.where(
            np.isnan(known), rng.normal(0, batch.size, known.shape), known
        )
    return np.where(batch.unknown, positions, batch.known)


def _from_a_patch(graph: Graph, known: Array, repulsion: float, rng: np.random.Generator) -> Array:
    """The largest group of sources, grown with no regard to the anchors and then laid on them."""
    n, dim = known.shape
    degree, is_anchor = np.diff(graph.starts), ~np.isnan(known[:, 0])
    links = np.column_stack([np.repeat(np.arange(n), degree), graph.neighbours])
    group = groups_of(links, ~is_anchor)
    main = group == np.bincount(group[group >= 0]).argmax()
    kept = main[links].any(axis=1) & (links[:, 0] < links[:, 1])
    if not kept.any():
        return known
    links, lengths = links[kept], graph.lengths[kept]
    graph = Graph.of(n, links, lengths)
    centre = (degree * main * rng.uniform(0.5, 1, n)).argmax()
    patch = np.union1d(
        graph.neighbours[graph.starts[centre] : graph.starts[centre + 1]][:60], centre
    )
    inside = np.isin(links, patch).all(axis=1)
    within = Pairs(
        len(patch),
        patch.searchsorted(links[inside]),
        lengths[None, inside],
        np.ones((1, inside.sum())),
    )
    shape = np.full(known.shape, np.nan)
    shape[patch] = principal_coordinates(fill_by_shortest_paths(within.matrices()), dim)[0][0]
    shape = grow(graph, shape, np.zeros(n, bool), repulsion)
    return np.where(is_anchor[:, None], known, procrustes(shape, known).apply(shape))
