"""Super MDS: positions from the lengths of edges and the angles between them. See `locmds.smds`."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.kinds import BETWEEN_EDGES
from locmds.numerics.graphs import spanning_trees
from locmds.smds.linear import fit_edges
from locmds.smds.placing import Kernel, on_independent_edges, place_by_kernel
from locmds.smds.steps import SWEEPS
from locmds.solvers.base import Solver, only
from locmds.starts.edges import Pooling
from locmds.starts.headings import common_frame_edges

_BEARINGS = "azimuth", "local_azimuth"


@dataclass(frozen=True)
class SuperMds(Solver):
    kernel: Kernel = "full"
    weighted: bool = True  # by each edge's variance along and across it
    steps: int = SWEEPS  # the most that mrc takes

    needs = (("range",), (*_BEARINGS, *BETWEEN_EDGES))

    @property
    def _weighs(self) -> bool:
        return self.weighted and self.kernel != "reduced"  # a tree leaves nothing to weigh

    def objection(self, kinds: Collection[str], dim: int) -> str | None:
        if self.kernel in ("complex", "mrc") and dim != 2:
            return "has a complex kernel in 2-D only; use kernel: full"
        if self.steps < 1 or (self.steps != SWEEPS and self.kernel != "mrc"):
            return "takes steps only with kernel: mrc, and then at least one"
        if "range" in kinds and not any(kind in kinds for kind in _BEARINGS):
            if not any(kind in kinds for kind in BETWEEN_EDGES):
                return "needs azimuth or local_azimuth readings, or edge_angles (adoa in a file)"
            if dim != 2:
                return "takes angles between edges in 2-D only"
        return super().objection(kinds, dim)

    def restricted(self, batch: Batch) -> Batch:
        batch = only(batch, ("range", "elevation", *_BEARINGS, *BETWEEN_EDGES))
        batch = replace(batch, surface=None, geodesic=False) if batch.surface else batch
        common = batch.readings.keys() <= {"range", "azimuth", "elevation"}
        if self.kernel == "reduced" and common and batch.is_anchor.any():
            return _on_a_tree(batch)
        if self.kernel == "reduced" and batch.readings.keys() <= {"range", *BETWEEN_EDGES}:
            return on_independent_edges(batch)
        return batch

    def place(self, batch: Batch) -> Array:
        """From the angles between edges; and from bearings, whatever those leave."""
        batch, centre = batch.centred()
        positions = batch.known
        if batch.dim == 2 and batch.readings.keys() & BETWEEN_EDGES:
            positions = place_by_kernel(batch, self.kernel, self._weighs, self.steps)
        if batch.readings.keys() & _BEARINGS and np.isnan(positions).any():
            # Without anchors the two have different frames, so a trial takes one or the other.
            wanted = np.isnan(positions)
            wanted |= wanted.any(axis=(1, 2), keepdims=True) & ~batch.is_anchor.any()
            positions = np.where(wanted, self._from_bearings(batch), positions)
        return np.asarray(positions + centre)

    def _from_bearings(self, batch: Batch) -> Array:
        """With one bearing an edge, every kernel is the product of the measured vectors V with
        themselves. Steps 1 to 4 would return exactly V, so only the linear solve is left."""
        batch = batch if batch.is_anchor.any() else batch.with_origin()
        edges = common_frame_edges(Pooling(batch))
        kept = edges.complete
        if self.kernel == "reduced":
            kept = spanning_trees(edges.links, np.ascontiguousarray(kept), batch.is_anchor)
        law = batch.readings["range"].noise
        return fit_edges(edges.only(kept), batch.known, batch.size, self._weighs, law)


def _on_a_tree(batch: Batch) -> Batch:
    """Only the readings along the edges that the reduced kernel keeps."""
    edges, readings = common_frame_edges(Pooling(batch)), {}
    tree = spanning_trees(edges.links, np.ascontiguousarray(edges.complete), batch.is_anchor)
    for kind, r in batch.readings.items():
        edge = (edges.links @ [batch.nodes, 1]).searchsorted(np.sort(r.links) @ [batch.nodes, 1])
        readings[kind] = replace(r, value=np.where(tree[:, edge], r.value, np.nan))
    return replace(batch, readings=readings)
