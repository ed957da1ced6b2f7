"""Non-metric MDS on a network: only the order of the ranges is trusted, and anchors set the
scale."""

from dataclasses import dataclass, replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch, Readings
from locmds.core.estimate import Estimates
from locmds.errors import InputError
from locmds.mds.classical import rough_coordinates
from locmds.mds.nonmetric import Ordinal, Ties
from locmds.mds.smacof import smacof
from locmds.numerics.procrustes import procrustes
from locmds.problem.build import as_ranges
from locmds.solvers.base import RangeSolver, where_linked
from locmds.starts.classical import map_ranges, range_pairs

# Shares of the stress, for the shape and then with the anchors; and of the data, if it is exact.
_ROUGH, _TOLERANCE, _FLOOR = 1e-4, 1e-5, 1e-10
_STEPS = 300


@dataclass(frozen=True)
class NonmetricMds(RangeSolver):
    ties: Ties = "weak"

    libraries = ("scipy.stats",)
    trusts_values = False

    def place(self, batch: Batch) -> Array:
        return self.estimate(batch).positions

    def estimate(self, batch: Batch) -> Estimates:
        from scipy.stats import rankdata

        if batch.is_anchor.sum() < 2:
            raise InputError("nonmetric_mds needs two anchors or more to set its scale")
        batch, centre = batch.centred()
        ranges = as_ranges(batch).readings["range"]
        # The number of nodes within a distance grows as its square, so this is a fair first guess.
        guess = np.sqrt(rankdata(ranges.value, axis=1, nan_policy="omit"))
        loose = replace(
            batch,
            known=np.full(batch.known.shape, np.nan),
            readings={"range": Readings(ranges.links, guess, None)},
        )
        order = Ordinal(range_pairs(loose), self.ties)
        shape = smacof(
            order, map_ranges(loose, rough_coordinates), loose.unknown, _ROUGH, _STEPS, _FLOOR
        )[0]
        linked = np.isin(np.arange(batch.nodes), ranges.links)[:, None]
        start = procrustes(shape, np.where(linked, batch.known, np.nan), scale=True).apply(shape)
        start = np.where(batch.unknown, start, batch.known)
        positions, _, steps = smacof(order, start, batch.unknown, _TOLERANCE, _STEPS, _FLOOR)
        return Estimates.bare(where_linked(batch, positions + centre), steps < _STEPS)
