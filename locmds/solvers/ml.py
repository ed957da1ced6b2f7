"""Joint maximum likelihood on every reading, with a verdict on every node."""

import logging
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.inference.sparse import sparse_layout
from locmds.inference.verdicts import judged_by, verdicts
from locmds.noise.fit import Fit
from locmds.noise.outliers import Loss
from locmds.noise.robust import fit_noise
from locmds.problem.build import likelihood
from locmds.problem.problem import Problem
from locmds.problem.statistics import widening
from locmds.search.crowding import may_fold
from locmds.search.loop import Rivals, search
from locmds.solvers.base import Solver
from locmds.starts.first import first_minimum
from locmds.starts.surfaces import check_anchors, through_plane

_progress = logging.getLogger("locmds").info


@dataclass(frozen=True)
class MaximumLikelihood(Solver):
    loss: Loss = "auto"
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
            return judged_by(MaximumLikelihood().estimate(batch), batch, flat)
        if batch.surface and self.space == "free":
            batch = replace(batch, surface=None)
        elif batch.surface:
            check_anchors(batch, batch.surface)
        centred, shift = batch.centred()
        fit, rivals = self.fit(centred)
        _progress("working out the standard deviations")
        found = verdicts(centred, fit, rivals)
        positions = found.positions + shift
        positions[:, batch.is_anchor] = batch.known[:, batch.is_anchor]
        return replace(found, positions=positions, other=found.other + shift)

    def fit(self, batch: Batch) -> tuple[Fit, Rivals]:
        """Find the layout, then fit the noise."""
        problem = likelihood(batch)
        _progress("finding a first layout")
        if may_fold(batch):
            state, cost, rivals, robust = sparse_layout(batch, problem)
        else:
            state, cost = first_minimum(batch, problem)
            _progress("looking for other positions")
            state, cost, rivals = search(problem, state, cost, batch)
            robust = np.full_like(state, np.nan)
        _progress("fitting the noise")
        fit = fit_noise(batch, problem, state, cost, self.loss, robust)
        return self._search_again(batch, problem, fit, rivals, np.isnan(robust[:, 0]))

    def _search_again(
        self, batch: Batch, problem: Problem, fit: Fit, rivals: Rivals, allowed: Array
    ) -> tuple[Fit, Rivals]:
        """In the trials whose weights the noise fit has changed."""
        if fit.problem is problem:
            return fit, rivals
        changed = np.flatnonzero(
            allowed & ((fit.problem.weight != problem.weight).any(axis=1) | fit.shift.any(axis=1))
        )
        if not len(changed):
            return fit, rivals
        # A scale that rests on few readings may be far too small, so rivals get more room.
        room = np.minimum(widening(fit.freedom[changed]), 30)[:, None]
        wary = fit.problem.take(changed)
        wary = replace(wary, weight=wary.weight / room)
        earlier = Rivals(*(array[changed] for array in rivals)) if may_fold(batch) else None
        fit.state[changed], cost, again = search(
            wary, fit.state[changed], fit.cost[changed] / room, batch.take(changed), earlier
        )
        fit.cost[changed] = cost * room
        rivals.position[changed], rivals.excess[changed] = again
        return fit, rivals
