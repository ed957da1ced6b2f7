"""The steps in turn, for a batch with angles between edges."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.numerics.graphs import spanning_trees
from locmds.problem.build import noise_laws
from locmds.smds import steps
from locmds.smds.angles import EdgeAngles
from locmds.smds.linear import fit_edges
from locmds.starts.edges import Edges

Kernel = Literal["reduced", "full", "complex", "mrc"]

_SURVEYED = 1e4  # times a range's weight: that of a length between anchors
# What an edge's partners are worth in its direction. They count by their squared lengths, which
# halves their number; and a real kernel loses a further third, as a cosine is flat at its peaks.
_WORTH = {"complex": 1 / 2, "mrc": 1 / 2, "full": 1 / 3}


def place_by_kernel(batch: Batch, kernel: Kernel, weighted: bool, mrc_steps: int) -> Array:
    """Positions (trials, n, 2). Each piece of the network is solved in its own frame, and is then
    laid on the anchors, or on nodes that other pieces have placed."""
    source = EdgeAngles(batch)
    usable = _independent(source) if kernel == "reduced" else ~np.isnan(source.lengths)
    vectors, partners = np.full((*usable.shape, 2), np.nan), np.zeros(usable.shape)
    group = np.full(usable.shape, -1)
    for trial in range(batch.trials):
        for chosen, angles, whole in source.groups(trial, usable[trial]):
            lengths, surveyed = source.lengths[trial, chosen], source.surveyed[trial, chosen]
            vectors[trial, chosen] = _vectors(kernel, lengths, angles, whole, surveyed, mrc_steps)
            group[trial, chosen] = chosen[0]
            if kernel == "mrc" and mrc_steps == 1:  # then only the anchors' edges have a say
                angles, whole = angles[:, source.of_anchors[chosen]], False
            count = len(chosen) if whole else np.count_nonzero(angles == angles, axis=1)
            partners[trial, chosen] = count
    edges = Edges.of(source.edges, vectors)
    if weighted:
        edges = _with_weights(batch, source, edges, np.maximum(partners - 1, 1) * _WORTH[kernel])
    return _laid(batch, list(_shapes(batch, edges, group, weighted)))


def on_independent_edges(batch: Batch) -> Batch:
    """Only the ranges and the angles between edges that the reduced kernel keeps."""
    source, ranges = EdgeAngles(batch), batch.readings["range"]
    kept, keys = _independent(source), source.edges @ [batch.nodes, 1]
    wanted = np.sort(ranges.links) @ [batch.nodes, 1]
    edge = np.where(np.isin(wanted, keys), keys.searchsorted(wanted), -1)
    used = {"range": np.pad(kept, ((0, 0), (0, 1)))[:, edge]}
    used |= {
        kind: kept[:, pairs[:, 0]] & kept[:, pairs[:, 1]]
        for kind, (pairs, _) in source.kinds.items()
    }
    readings = {
        k: replace(r, value=np.where(used[k], r.value, np.nan)) for k, r in batch.readings.items()
    }
    return replace(batch, readings=readings)


def _independent(source: EdgeAngles) -> Array:
    """The edges (trials, e) of a spanning tree of each group that angles join."""
    usable, nodes = ~np.isnan(source.lengths), source.edges.max(initial=0) + 1
    for trial, own in enumerate(usable):
        ends = source.labels(trial, own)[:, None] * nodes + source.edges
        copies, links = np.unique(ends, return_inverse=True)
        own[:] = spanning_trees(links, own[None], np.zeros(len(copies), bool))[0]
    return usable


def _vectors(
    kernel: Kernel, lengths: Array, angles: Array, whole: bool, surveyed: Array, mrc_steps: int
) -> Array:
    """Steps 1 to 3, for edges that angles join. `whole` says that every pair of them has one."""
    longest = lengths.argmax()
    if kernel == "mrc":
        if np.isnan(surveyed).all():  # any edge can stand in for the anchors' own
            surveyed[longest] = lengths[longest], 0
        return steps.mrc(steps.edge_kernel(lengths, angles, complex=True), surveyed, mrc_steps)
    rough = (lengths * np.exp(1j * angles[:, longest]))[:, None] if whole else None
    if kernel == "complex" or rough is None:
        matrix = steps.edge_kernel(lengths, angles, complex=True)
        signed = steps.edge_vectors(*steps.eigenpairs(matrix, 1, rough))
        if kernel == "complex":
            return signed
    else:
        signed = rough.view(float)
    vectors = steps.edge_vectors(*steps.eigenpairs(steps.edge_kernel(lengths, angles), 2, signed))
    # Cosines cannot tell a mirror image, and nor can two anchors. The angles' signs do.
    (a, b), (c, d) = vectors.T @ signed
    return vectors if a * d >= b * c else vectors[:, ::-1]


def _with_weights(batch: Batch, source: EdgeAngles, edges: Edges, partners: Array) -> Edges:
    """An edge keeps its measured length, and its direction averages those of its partners."""
    laws = noise_laws(batch)
    sigmas = [np.atleast_2d(laws[kind].sigma) for kind in source.kinds]
    variance = sum(np.mean(each**2, axis=1, keepdims=True) for each in sigmas if each.size)
    surveyed = _SURVEYED * source.length_weight.max(axis=1, keepdims=True)
    if np.any(batch.anchor_sigma):
        surveyed = np.minimum(surveyed, 0.5 / np.max(batch.anchor_sigma) ** 2)
    return replace(
        edges,
        length=np.nan_to_num(source.lengths),
        length_weight=np.where(source.of_anchors, surveyed, source.length_weight),
        bearing_weight=partners * len(sigmas) / variance,
    ).only(edges.complete)


def _shapes(
    batch: Batch, edges: Edges, group: Array, weighted: bool
) -> Iterator[tuple[Array, Array, Array]]:
    """Step 5 for each piece: edges of one group that nodes join too. Yields some trials, some
    nodes, and their positions in those trials, which are NaN outside the piece."""
    left, law = edges.complete, batch.readings["range"].noise
    while left.any():
        # The first edge that is left names the next piece. Most trials have just one.
        first = np.where(left.any(axis=1), left.argmax(axis=1), -1)
        origins = np.where(first < 0, -1, edges.links[first, 0])
        for origin in np.unique(origins[first >= 0]):
            trials = np.flatnonzero(origins == origin)
            kept = left[trials] & (group[trials] == group[trials, first[trials], None])
            used = np.flatnonzero(kept.any(axis=0))
            nodes, links = np.unique(edges.links[used], return_inverse=True)
            known = np.full((len(trials), len(nodes), 2), np.nan)
            known[:, nodes == origin] = 0
            piece = edges.take(trials, used, links).only(kept[:, used])
            shape = fit_edges(piece, known, batch.size[trials], weighted, law)
            left[trials[:, None], used] &= ~(kept[:, used] & ~np.isnan(shape[:, links[:, 0], 0]))
            yield trials, nodes, shape


def _laid(batch: Batch, shapes: list[tuple[Array, Array, Array]]) -> Array:
    """Step 4, for each piece that holds two placed nodes. The largest go first."""
    placed, progress = batch.known.copy(), True
    shapes.sort(key=lambda shape: -np.isfinite(shape[2]).mean(axis=0).sum())
    if not batch.is_anchor.any():
        for trials, nodes, shape in shapes:
            empty = np.isnan(placed[trials]).all(axis=(1, 2))
            placed[trials[empty, None], nodes] = shape[empty]
    while progress:
        progress = False
        for trials, nodes, shape in shapes:
            there = placed[trials[:, None], nodes]
            held = np.isfinite(shape[..., 0] + there[..., 0]).sum(axis=1) > 1
            new = np.isfinite(shape) & np.isnan(there) & held[:, None, None]
            if new.any():
                laid = steps.align(shape, there, reflection=False)
                placed[trials[:, None], nodes], progress = np.where(new, laid, there), True
    return placed
