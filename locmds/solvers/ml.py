"""Joint maximum likelihood on every reading, with a verdict on every node."""

from dataclasses import dataclass, replace

import numpy as np

from locmds.analysis.verdicts import verdicts
from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.likelihood.build import likelihood
from locmds.likelihood.scales import fit_from
from locmds.likelihood.search import search
from locmds.solvers.base import Solver
from locmds.solvers.starts import first_minimum


@dataclass(frozen=True)
class MaximumLikelihood(Solver):
    def place(self, batch: Batch) -> Array:
        return self.estimate(batch).positions

    def estimate(self, batch: Batch) -> Estimates:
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
