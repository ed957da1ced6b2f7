"""All that is fitted to a run."""

from dataclasses import dataclass

import numpy as np

from locmds.arrays import Array
from locmds.noise.shared import Shared
from locmds.tracking.law import Law, Residuals
from locmds.tracking.run import Run
from locmds.tracking.unknowns import Unknowns, Values
from locmds.tracking.wheels import Slip


@dataclass(frozen=True)
class Fit:
    unknowns: Unknowns
    values: Values
    shared: Shared
    errors: Array  # (k,): the shared errors' values
    laws: list[Law]  # by term
    spare: list[Array]  # by term: one less each reading's leverage
    q: Array  # (knots, d)
    slip: dict[int, Slip]  # by tag
    variance: Array  # (knots,): the sum of a position's
    springs: Array  # (knots,) that damp their steps
    last_step: Array  # (knots, d)
    persistence: float = 1.0  # how much less the readings say of a shared error than it seems

    @property
    def run(self) -> Run:
        return self.unknowns.run

    @property
    def state(self) -> Array:
        """Of the run's problem (1, s)."""
        return self.unknowns.state(self.values)

    @property
    def used(self) -> Array:
        """By term: the degrees of freedom that the unknowns take from its readings."""
        return np.array([np.sum(1 - spare, where=spare > 0) for spare in self.spare])

    @property
    def freedom(self) -> Array:
        """(1,): those that are left."""
        return np.array([sum(spare.sum() for spare in self.spare)])

    @property
    def stretch(self) -> Array:
        """By term: 1 + its scale error."""
        return np.asarray(self.shared.stretch(self.errors[None], len(self.laws))[0])

    @property
    def sigmas(self) -> Array:
        """By term: that of a typical reading, in the model's unit."""
        variances = np.array([law.variance.mean() for law in self.laws])
        return np.asarray(np.sqrt(variances / self.run.usual_weight))

    def residuals(self, term: int, misses: Array) -> Residuals:
        problem = self.run.problem
        given = problem.weight[0, problem.layout.spans[term]]
        return Residuals(misses * np.sqrt(given), self.spare[term], self.run.along[term])
