"""Joint maximum likelihood on every reading, with a verdict on every node."""

from dataclasses import dataclass, replace
from typing import Literal

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.inference.pipeline import LossName, infer
from locmds.solvers.base import Solver, only
from locmds.starts.surfaces import check_anchors, through_plane


@dataclass(frozen=True)
class MaximumLikelihood(Solver):
    loss: LossName = "auto"
    # With a surface: solve on it, in plan as if it were flat, or in 3-D as if it were not there.
    space: Literal["surface", "flat", "free"] = "surface"

    def restricted(self, batch: Batch) -> Batch:
        if not batch.surface or self.space == "surface":
            return batch
        return only(batch, ["range"]) if self.space == "flat" else replace(batch, surface=None)

    def gives_verdicts(self, batch: Batch) -> bool:
        return not (batch.surface and self.space == "flat")

    def place(self, batch: Batch) -> Array:
        return self.estimate(batch).positions

    def estimate(self, batch: Batch) -> Estimates:
        batch = self.restricted(batch)
        if batch.surface and self.space == "flat":
            return Estimates.bare(through_plane(batch, batch.surface, self.place))
        if batch.surface:
            check_anchors(batch, batch.surface)
        centred, shift = batch.centred()
        found = infer(centred, self.loss)
        positions = found.positions + shift
        positions[:, batch.is_anchor] = batch.known[:, batch.is_anchor]
        return replace(found, positions=positions, other=found.other + shift)
