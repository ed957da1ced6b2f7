"""Super MDS (Abreu and Destino, 2007): positions from ranges and angles, without iteration.

The edge Gram kernel of measured vectors V is V V', so its top eigenvectors span V itself, and
Procrustes turns them back into V exactly. The kernel is therefore never formed: what is left is
the choice of edges and the linear system.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np

from locmds.arrays import Array, kernel
from locmds.core.batch import Batch
from locmds.solvers.base import Solver
from locmds.starts.edges import Pooling, edge_problem, solve_edges, without_shrinkage
from locmds.starts.headings import common_frame_edges


@dataclass(frozen=True)
class SuperMds(Solver):
    kernel: Literal["reduced", "full", "complex"] = "full"
    weighted: bool = True  # by each edge's variance along and across it

    needs = (("range",), ("azimuth", "local_azimuth"))

    def objection(self, kinds: Collection[str], dim: int) -> str | None:
        if self.kernel == "complex" and dim != 2:
            return "has a complex kernel in 2-D only; use kernel: full"
        return super().objection(kinds, dim)

    def place(self, batch: Batch) -> Array:
        batch, centre = (batch if batch.is_anchor.any() else batch.with_origin()).centred()
        edges = common_frame_edges(Pooling(batch))
        kept = edges.complete
        if self.kernel == "reduced":
            kept = _spanning_tree(edges.links, np.ascontiguousarray(kept), batch.is_anchor)
        problem = edge_problem(edges.only(kept), batch.unknown, batch.size, self.weighted)
        if self.weighted:
            problem = without_shrinkage(problem, edges, batch.known)
        return solve_edges(problem, batch.known) + centre


@kernel
def _spanning_tree(links: Array, usable: Array, is_anchor: Array) -> Array:
    """The edges of a breadth-first tree from the anchors: with all pairs, a star from the first."""
    kept, hops = np.zeros_like(usable), np.empty(len(is_anchor), np.int64)
    for trial in range(len(usable)):
        for node in range(len(hops)):
            hops[node] = 0 if is_anchor[node] else -1
        level, grew = 0, True
        while grew:
            grew = False
            for edge in range(len(links)):
                for end in range(2 if usable[trial, edge] else 0):
                    if hops[links[edge, end]] == level and hops[links[edge, 1 - end]] < 0:
                        hops[links[edge, 1 - end]] = level + 1
                        kept[trial, edge] = grew = True
            level += 1
    return kept
