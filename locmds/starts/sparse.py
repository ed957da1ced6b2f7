"""Starts for networks with gaps, stitched from patches or grown from the anchors."""

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.numerics.graphs import detours, groups_of
from locmds.numerics.growth import Graph, grow
from locmds.numerics.procrustes import procrustes
from locmds.starts.classical import plan_pairs
from locmds.starts.patches import map_patches

_PATCH_SIZES = (64, 90, 30, 44)  # the first is about three hops at the usual degree
REPULSION = 0.5  # the weight of a missing link in a start, against that of a range
# Walls and losses can take links away too, so the last attempt of each cycle all but ignores gaps.
_FAINT_REPULSION = 0.02
GROWN = 2  # the attempt that is grown from the anchors, if it can be
_MOST_GROWN = 300  # nodes, beyond which growth alone drifts too far
# A range is long if it exceeds a detour by this share of a link and by so many sigmas.
_LONG, _LONG_IN_SIGMAS = 0.25, 4
_BY_CHANCE = 0.005  # the share of ranges that noise alone may make long
_STRAIGHTNESS = 0.9  # a link's usual length over that of a detour
_LEAST_PATCHES, _CORE_SHARE = 30, 3  # for the votes; and a patch over its core, for the overlaps
_BENDING_ANCHORS = 8  # the nearest, that a node follows


def range_graphs(batch: Batch) -> tuple[list[Graph], int]:
    """Each trial's links with their repeats averaged, and the dimension to lay them out in."""
    pairs, dim = plan_pairs(batch)
    return [pairs.graph(trial) for trial in range(batch.trials)], dim


def without_long_ranges(batch: Batch) -> Batch:
    """The batch with each range that is clearly longer than a detour cut down to about that.

    Blocked links would wreck the patches. If there are next to none, it is the batch itself.
    """
    ranges, (pairs, _) = batch.readings["range"], plan_pairs(batch)
    margin = np.maximum(
        _LONG * batch.size, _LONG_IN_SIGMAS / np.sqrt(pairs.weight + 1e-300) * bool(ranges.noise)
    )
    value, work = ranges.value.copy(), np.full(batch.nodes, np.inf)
    for trial in range(batch.trials):
        detour = np.maximum(detours(*pairs.graph(trial), pairs.links, work), 0)
        late = pairs.value[trial] > detour + margin[trial]
        if late.sum() > _BY_CHANCE * ranges.present[trial].sum():
            value[trial, late] -= (pairs.value[trial] - _STRAIGHTNESS * detour)[late]
    if np.array_equal(value, ranges.value, equal_nan=True):
        return batch
    return batch.with_values("range", value)


def growable(batch: Batch) -> bool:
    dim = 2 + batch.unknown[:, 2:].any()
    return bool(batch.is_anchor.sum() > dim and batch.nodes <= _MOST_GROWN)


def sparse_map(batch: Batch, attempt: int) -> Array:
    """Positions (trials, n, d). Attempts differ in their method, their luck and what they
    assume."""
    graphs, dim = range_graphs(batch)
    positions = np.nan_to_num(batch.known)
    size = _PATCH_SIZES[attempt % len(_PATCH_SIZES)] * dim // 2
    repulsion = REPULSION if (attempt + 1) % len(_PATCH_SIZES) else _FAINT_REPULSION
    for trial, graph in enumerate(graphs):
        if not len(graph.lengths):
            continue
        rng = np.random.default_rng(attempt)
        known = np.where(batch.is_anchor[:, None], batch.known[trial, :, :dim], np.nan)
        if attempt != GROWN or not growable(batch):
            known = _stitched(graph, known, size, repulsion, rng)
        if np.isnan(known).any():
            known = grow(graph, known, batch.is_anchor, repulsion)
        positions[trial, :, :dim] = np.where(
            np.isnan(known), rng.normal(0, batch.size[trial], known.shape), known
        )
    return np.where(batch.unknown, positions, batch.known)


def _stitched(
    graph: Graph, known: Array, size: int, repulsion: float, rng: np.random.Generator
) -> Array:
    """The largest group of sources, mapped with no regard to the anchors and then laid on them."""
    from locmds.starts.stitching import stitch

    (n, dim), links, is_anchor = known.shape, graph.links, ~np.isnan(known[:, 0])
    group = groups_of(links, ~is_anchor)
    main = group == np.bincount(group[group >= 0]).argmax()
    kept = main[links].any(axis=1) & (links[:, 0] < links[:, 1])
    if main.sum() < dim + 2 or not graph.reach:
        return known
    graph, centres = Graph.of(n, links[kept], graph.lengths[kept]), np.flatnonzero(main)
    size = min(size, max(len(centres) // 2, dim + 2))
    core = np.clip(len(centres) // _LEAST_PATCHES, 1, size // _CORE_SHARE)
    shape = stitch(graph, map_patches(graph, rng.permutation(centres), size, core, dim, repulsion))
    shape = (
        grow(graph, shape, np.zeros(n, bool), repulsion) if np.isnan(shape[main]).any() else shape
    )
    return bent_onto(procrustes(shape, known).apply(shape), known)


def bent_onto(shape: Array, known: Array) -> Array:
    """Bend a map smoothly onto its anchors. Moving them alone would fold their neighbourhoods."""
    from scipy.spatial import KDTree

    placed = ~np.isnan(shape[:, 0])
    anchors, bent = np.flatnonzero(placed & ~np.isnan(known[:, 0])), shape.copy()
    if len(anchors) > 1:
        distance, near = KDTree(shape[anchors]).query(
            shape[placed], min(len(anchors), _BENDING_ANCHORS)
        )
        weight = 1 / (distance + 1e-9 * distance.max()) ** 2
        moves = (known - shape)[anchors[near]]
        bent[placed] += np.einsum("nk,nkd->nd", weight / weight.sum(axis=1, keepdims=True), moves)
    return np.where(np.isnan(known), bent, known)
