"""SMACOF on ranges, from the classical map, with the anchors held fixed."""

from dataclasses import dataclass, replace

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.mds.classical import rough_coordinates
from locmds.mds.smacof import smacof
from locmds.solvers.base import RangeSolver, where_linked
from locmds.starts.classical import map_ranges, range_pairs

_TOLERANCE, _STEPS = 1e-7, 2000  # of the stress: leaves a small part of a standard deviation


@dataclass(frozen=True)
class Smacof(RangeSolver):
    weighted: bool = True  # by each range's inverse variance

    def place(self, batch: Batch) -> Array:
        return self.estimate(batch).positions

    def estimate(self, batch: Batch) -> Estimates:
        batch, centre = batch.centred()
        pairs = range_pairs(batch)
        if not self.weighted:
            pairs = replace(pairs, weight=(pairs.weight > 0).astype(float))
        start = map_ranges(batch, rough_coordinates)
        positions, _, steps = smacof(pairs, start, batch.unknown, _TOLERANCE, _STEPS)
        return Estimates.bare(where_linked(batch, positions + centre), steps < _STEPS)
