"""SMACOF on ranges, from the classical map, with the anchors held fixed."""

from dataclasses import dataclass, replace

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.mds.classical import rough_coordinates
from locmds.mds.smacof import smacof
from locmds.solvers.base import Solver
from locmds.starts.classical import map_ranges, range_pairs


@dataclass(frozen=True)
class Smacof(Solver):
    weighted: bool = True  # by each range's inverse variance

    needs = (("range", "rss"),)

    def place(self, batch: Batch) -> Array:
        batch, centre = batch.centred()
        pairs = range_pairs(batch)
        if not self.weighted:
            pairs = replace(pairs, weight=(pairs.weight > 0).astype(float))
        start = map_ranges(batch, rough_coordinates)
        return smacof(pairs, start, batch.unknown, tolerance=1e-7, steps=2000)[0] + centre
