"""Joint maximum likelihood on every reading, with a verdict on every node."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from locmds.analysis.verdicts import judged_by, verdicts
from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.likelihood.build import likelihood
from locmds.likelihood.scales import fit_from
from locmds.likelihood.search import search
from locmds.solvers.base import Solver
from locmds.solvers.starts import first_minimum
from locmds.solvers.surface_starts import check_anchors, through_plane


@dataclass(frozen=True)
class MaximumLikelihood(Solver):
    # With a surface: solve on it, in the plan view as if it were flat, or in 3-D as if it were not
    # there.
    space: Literal["surface", "flat", "free"] = "surface"

    def is_default_on(self, batch: Batch) -> bool:
        """Whether it would give just what plain `ml` gives."""
        return self.space == "surface" or batch.surface is None

    def place(self, batch: Batch) -> Array:
        return self.estimate(batch).positions

    def estimate(self, batch: Batch) -> Estimates:
        if batch.surface and self.space == "free":
            batch = replace(batch, surface=None)
        elif batch.surface and self.space == "flat":
            flat = through_plane(batch, batch.surface, self.place)
            return judged_by(MaximumLikelihood().estimate(batch), batch, flat)
        elif batch.surface:
            check_anchors(batch, batch.surface)
        given, (batch, centre) = batch, batch.centred()
        problem = likelihood(batch)
        state, cost = first_minimum(batch, problem)
        fit = fit_from(batch, problem, state, cost)
        state, rivals = search(fit.problem, fit.state, fit.cost, batch.unknown)
        if fit.problem is not problem and not np.array_equal(state, fit.state):
            # The noise was fitted at a wrong minimum.
            fit = fit_from(batch, fit.problem, *fit.problem.minimise(state))
            state, rivals = search(fit.problem, fit.state, fit.cost, batch.unknown)
        found = verdicts(batch, fit.problem, state, rivals, fit.calibrated)
        positions = found.positions + centre
        positions[:, batch.is_anchor] = given.known[:, batch.is_anchor]
        return replace(found, positions=positions, other=found.other + centre)
