"""Maps of the ranges: shortest paths fill the gaps, and Procrustes lays a map on the anchors."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.mds.landmarks import landmark_coordinates
from locmds.mds.pairs import Pairs
from locmds.numerics.graphs import fill_by_shortest_paths, groups_of
from locmds.numerics.procrustes import procrustes
from locmds.numerics.sums import sum_by
from locmds.problem.build import as_ranges, first_weights

_MOST_IN_A_MATRIX = 1000  # nodes; a larger group is mapped by landmarks


def range_pairs(batch: Batch) -> Pairs:
    """The ranges as pairs. A negative reading counts as zero."""
    batch = as_ranges(batch)
    readings = batch.readings["range"]
    value = np.fmax(readings.value, 0)
    return Pairs(batch.nodes, readings.links, value, first_weights(batch)["range"])


def plan_pairs(batch: Batch) -> tuple[Pairs, int]:
    """The ranges and the dimension to lay them out in: the plan view, if all heights are known."""
    pairs = range_pairs(batch)
    if batch.dim == 2 or batch.unknown[:, 2].any():
        return pairs, batch.dim
    rise = np.diff(batch.known[:, pairs.links, 2], axis=2)[:, :, 0]
    return replace(pairs, value=np.sqrt(np.maximum(pairs.value**2 - rise**2, 0))), 2


def map_ranges(batch: Batch, embed: Callable[[Array, int], Array]) -> Array:
    """Positions from `embed(matrices, dim)`, applied to each group of linked nodes on its own."""
    (pairs, dim), known = plan_pairs(batch), batch.known
    positions, heard = np.nan_to_num(known), _without_unheard_anchors(batch, pairs)
    for nodes, anchors, stacked, layer in _stacks(batch, pairs):
        fixed = heard[:, nodes[:, :anchors], :dim].reshape(batch.trials * len(nodes), anchors, dim)
        if stacked.points > _MOST_IN_A_MATRIX:
            placed = np.stack(
                [
                    landmark_coordinates(stacked.graph(trial, layer == k), dim)
                    for trial in range(batch.trials)
                    for k in range(len(nodes))
                ]
            )
        else:
            matrices, between = stacked.matrices(layer), fixed[:, :, None] - fixed[:, None]
            matrices[:, :anchors, :anchors] = np.sqrt(np.einsum("tijd,tijd->tij", between, between))
            placed = embed(_connected(matrices), dim)
        if anchors:
            placed = procrustes(placed[:, :anchors], fixed).apply(placed)
        placed = placed.reshape(batch.trials, *nodes.shape, dim)
        positions[:, nodes[:, anchors:], :dim] = np.nan_to_num(placed[:, :, anchors:])
    return np.where(batch.unknown, positions, known)


def _without_unheard_anchors(batch: Batch, pairs: Pairs) -> Array:
    """The known coordinates, with each anchor that has no range laid on one that has. Paths to it
    would run through the other anchors, and be so much too long that they bend the map."""
    present = pairs.weight > 0
    present = present[:1] if present.all() else present
    degree = sum(sum_by(ends, present, batch.nodes) for ends in pairs.links.T) * batch.is_anchor
    stand_in = np.take_along_axis(batch.known, np.argmax(degree, axis=1)[:, None, None], axis=1)
    unheard = batch.is_anchor & (degree == 0) & np.any(degree, axis=1, keepdims=True)
    return np.where(unheard[:, :, None], stand_in, batch.known) if unheard.any() else batch.known


def _stacks(batch: Batch, pairs: Pairs) -> Iterator[tuple[Array, int, Pairs, Array]]:
    """Groups of one size: their nodes (s, k) with the anchors first, how many of those are anchors,
    and their pairs, and the group of each pair."""
    n, group = batch.nodes, groups_of(pairs.links, ~batch.is_anchor)
    if group.max() == 0 and batch.is_anchor.sum() <= 1000:
        order = np.argsort(~batch.is_anchor, kind="stable")
        ranked = Pairs(n, np.argsort(order)[pairs.links], pairs.value, pairs.weight)
        yield order[None], int(batch.is_anchor.sum()), ranked, np.zeros(len(pairs.links), int)
        return
    row_group = group[pairs.links].max(axis=1)
    rank = np.arange(n) + n * ~batch.is_anchor
    keys = row_group[:, None] * 2 * n + rank[pairs.links]
    members = np.unique(keys[row_group >= 0])
    bounds = members.searchsorted(np.arange(2 * group.max() + 3) * n)
    first, anchors, sizes = bounds[:-1:2], np.diff(bounds)[::2], np.diff(bounds[::2])
    shapes = sizes * n + anchors
    for shape in np.unique(shapes[sizes > 0]):
        chosen, size = np.flatnonzero(shapes == shape), shape // n
        rows = np.flatnonzero((shapes[row_group] == shape) & (row_group >= 0))
        local = members.searchsorted(keys[rows]) - first[row_group[rows], None]
        layer = chosen.searchsorted(row_group[rows])
        stacked = Pairs(size, local, pairs.value[:, rows], pairs.weight[:, rows])
        nodes = members[first[chosen, None] + np.arange(size)] % n
        yield nodes, shape % n, stacked, layer


def _connected(matrices: Array) -> Array:
    """Fill the gaps. A node cut off from the main group is laid on that group's first node."""
    filled = fill_by_shortest_paths(matrices)
    if filled is matrices:
        return filled
    for trial in np.flatnonzero(np.isinf(filled[:, 0]).any(axis=1)):
        reached = np.isfinite(filled[trial])
        hub = 0 if reached[0].sum() > 2 else reached.sum(axis=1).argmax()
        stand_in = np.where(reached[hub], np.arange(len(reached)), hub)
        filled[trial] = filled[trial][np.ix_(stand_in, stand_in)]
    return filled
