"""Joint maximum likelihood on every reading, with a verdict on every node."""

from dataclasses import dataclass, replace
from typing import Literal

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.inference.pipeline import LossName, infer
from locmds.inference.verdicts import judged_by
from locmds.solvers.base import Solver
from locmds.starts.surfaces import check_anchors, through_plane


@dataclass(frozen=True)
class MaximumLikelihood(Solver):
    loss: LossName = "auto"
    # With a surface: solve on it, in plan as if it were flat, or in 3-D as if it were not there.
    space: Literal["surface", "flat", "free"] = "surface"

    def is_default_on(self, batch: Batch) -> bool:
        """Whether it would give just what plain `ml` gives."""
        return self.loss == "auto" and (self.space == "surface" or batch.surface is None)

    def place(self, batch: Batch) -> Array:
        return self.estimate(batch).positions

    def estimate(self, batch: Batch) -> Estimates:
        if batch.surface and self.space == "flat":
            flat = through_plane(batch, batch.surface, self.place)
            return judged_by(MaximumLikelihood().estimate(batch), batch, Estimates.bare(flat))
        if batch.surface and self.space == "free":
            batch = replace(batch, surface=None)
        elif batch.surface:
            check_anchors(batch, batch.surface)
        centred, shift = batch.centred()
        found = infer(centred, self.loss)
        positions = found.positions + shift
        positions[:, batch.is_anchor] = batch.known[:, batch.is_anchor]
        return replace(found, positions=positions, other=found.other + shift)
