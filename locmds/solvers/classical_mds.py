"""Classical MDS on ranges."""

from dataclasses import dataclass

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.mds.classical import principal_coordinates
from locmds.solvers.base import RangeSolver, where_linked
from locmds.starts.classical import map_ranges


@dataclass(frozen=True)
class ClassicalMds(RangeSolver):
    def place(self, batch: Batch) -> Array:
        found = map_ranges(batch, lambda matrices, dim: principal_coordinates(matrices, dim)[0])
        return where_linked(batch, found)
