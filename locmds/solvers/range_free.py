"""Methods that use only which nodes hear each other."""

from dataclasses import dataclass, replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.inference.verdicts import status_of
from locmds.limits import check_memory
from locmds.mds.classical import principal_coordinates
from locmds.numerics.graphs import fill_by_shortest_paths, hop_counts
from locmds.numerics.procrustes import procrustes
from locmds.solvers.base import Solver, check_anchor_count
from locmds.solvers.trilateration import laterate

_BYTES_A_PAIR = 160, 48  # at the peak: of an anchor and a node in DV-hop, of two nodes in MDS


class RangeFree(Solver):
    """Hop counts stay the same over a whole region, so no position that fits them is unique."""

    range_free = True
    libraries = ("psutil",)

    def gives_verdicts(self, batch: Batch) -> bool:
        return True

    def estimate(self, batch: Batch) -> Estimates:
        found = Estimates.bare(self.place(batch))
        placed = np.isfinite(found.positions.sum(axis=2))
        found.positions[~placed], found.covariance[:, batch.is_anchor] = np.nan, 0
        return replace(
            found, status=status_of(batch.is_anchor, placed, np.zeros_like(placed), placed)
        )


@dataclass(frozen=True)
class DvHop(RangeFree):
    """DV-hop (Niculescu and Nath, 2003): trilateration on hop counts times the length of a hop.

    An anchor's length is sum(distances) / sum(hops) to the other anchors, and a source takes that
    of its nearest anchor: the first, in a tie.
    """

    def place(self, batch: Batch) -> Array:
        check_anchor_count(batch, "dv_hop", batch.dim + 1)
        anchors, sources = np.flatnonzero(batch.is_anchor), np.flatnonzero(~batch.is_anchor)
        check_memory(_BYTES_A_PAIR[0] * batch.trials * len(anchors) * batch.nodes, "dv_hop")
        hops = hop_counts(*_heard(batch), anchors, batch.nodes)
        places, between = batch.known[:, anchors], hops[:, :, anchors].clip(0)
        apart = np.linalg.norm(places[:, :, None] - places[:, None], axis=3) * (between > 0)
        hop_length = apart.sum(axis=2) / np.maximum(between.sum(axis=2), 1)
        counts = np.where(hops < 0, np.inf, hops)[:, :, sources]
        taken = np.take_along_axis(hop_length, counts.argmin(axis=1), axis=1)
        ranges = np.where(np.isinf(counts), np.nan, counts) * taken[:, None]
        ends = np.tile(sources, len(anchors)), np.repeat(anchors, len(sources))
        return laterate(batch, *ends, ranges.reshape(batch.trials, -1))


@dataclass(frozen=True)
class HopMds(RangeFree):
    """MDS-MAP (Shang, Ruml, Zhang and Fromherz, 2003): classical MDS of the hop counts, turned and
    scaled onto the anchors."""

    def place(self, batch: Batch) -> Array:
        check_anchor_count(batch, "hop_mds", batch.dim + 1)
        check_memory(_BYTES_A_PAIR[1] * batch.trials * batch.nodes**2, "hop_mds")
        (links, present), positions = _heard(batch), batch.known.copy()
        hops, (trial, row) = np.full((batch.trials, *[batch.nodes] * 2), np.nan), present.nonzero()
        hops[trial, links[row, 0], links[row, 1]] = hops[trial, links[row, 1], links[row, 0]] = 1
        hops[:, np.eye(batch.nodes, dtype=bool)] = 0
        for matrix, known in zip(fill_by_shortest_paths(hops), positions, strict=True):
            group = np.isfinite(matrix).argmax(axis=1)  # named by its first node
            for name in np.flatnonzero(np.bincount(group[batch.is_anchor]) > batch.dim):
                nodes = np.flatnonzero(group == name)
                shape = principal_coordinates(matrix[np.ix_(nodes, nodes)][None], batch.dim)[0][0]
                known[nodes] = procrustes(shape, known[nodes], scale=True).apply(shape)
        return np.where(batch.unknown, positions, batch.known)


def _heard(batch: Batch) -> tuple[Array, Array]:
    """The links (m, 2) of readings of any kind, and which of them each trial has."""
    links = np.vstack([r.links.take([0, -1], axis=1) for r in batch.readings.values()])
    return links, np.hstack([r.present for r in batch.readings.values()])
