"""Joint maximum likelihood on every reading, with a verdict on every node."""

import logging
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from locmds.analysis.verdicts import judged_by, verdicts
from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.likelihood.build import likelihood, spans
from locmds.likelihood.crowding import may_fold
from locmds.likelihood.noise_fit import Fit
from locmds.likelihood.problem import Problem
from locmds.likelihood.robust import SET_ASIDE, Loss, fit_noise
from locmds.likelihood.search import Rivals, search
from locmds.likelihood.statistics import widening
from locmds.solvers.base import Solver
from locmds.solvers.sparse_starts import without_long_ranges
from locmds.solvers.starts import first_minimum
from locmds.solvers.surface_starts import check_anchors, through_plane
from locmds.solvers.unfolding import unfold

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
        """Find the layout, fit the noise, and look again for folds if that found outliers."""
        folds = may_fold(batch)
        tamed = without_long_ranges(batch) if folds else batch
        problem = likelihood(tamed)
        _progress("finding a first layout")
        state, cost = first_minimum(tamed, problem)
        _progress("looking for other positions")
        state, cost, rivals = search(problem, state, cost, batch)
        unfolded = _unfold(tamed, problem, state, cost, rivals) if folds else None
        guess = state
        if tamed is not batch:
            problem = likelihood(batch)
            state, cost = problem.minimise(guess)
        _progress("fitting the noise")
        fit = fit_noise(batch, problem, state, cost, self.loss, guess)
        if folds and (fit.trust < SET_ASIDE).any():
            unfolded = _unfold(
                _trusted(tamed, batch, fit), fit.problem, fit.state, fit.cost, rivals
            )
            fit = fit_noise(batch, problem, state, cost, self.loss, fit.state)
        fit, rivals = self._search_again(batch, problem, fit, rivals)
        if unfolded:
            trial, node = np.nonzero(np.isfinite(unfolded.excess))
            here = problem.layout.positions(fit.state)
            rivals.offer(trial, node, *(array[trial, node] for array in (here, *unfolded)))
        return fit, rivals

    def _search_again(
        self, batch: Batch, problem: Problem, fit: Fit, rivals: Rivals
    ) -> tuple[Fit, Rivals]:
        """In the trials whose weights the noise fit has changed."""
        if fit.problem is problem:
            return fit, rivals
        changed = np.flatnonzero(
            (fit.problem.weight != problem.weight).any(axis=1) | fit.shift.any(axis=1)
        )
        if not len(changed):
            return fit, rivals
        # A scale that rests on few readings may be far too small, so rivals get more room.
        room = np.minimum(widening(fit.freedom[changed]), 30)[:, None]
        wary = fit.problem.take(changed)
        wary = replace(wary, weight=wary.weight / room)
        fit.state[changed], cost, again = search(
            wary, fit.state[changed], fit.cost[changed] / room, batch
        )
        fit.cost[changed] = cost * room
        rivals.position[changed], rivals.excess[changed] = again
        return fit, rivals


def _unfold(batch: Batch, problem: Problem, state: Array, cost: Array, rivals: Rivals) -> Rivals:
    """Update the state, its cost and its rivals. Returns the further rivals that turned up."""
    _progress("looking for folds")
    flat, unfolded = unfold(batch, problem, state)
    if len(trials := np.flatnonzero((flat != state).any(axis=1))):
        some = problem.take(trials)
        state[trials], cost[trials], again = search(some, *some.minimise(flat[trials]), batch)
        rivals.position[trials], rivals.excess[trials] = again
    return unfolded


def _trusted(tamed: Batch, batch: Batch, fit: Fit) -> Batch:
    """The batch with each range that was set aside cut down to its fitted length, or a typical
    one."""
    ranges, span = tamed.readings["range"], spans(batch)["range"]
    fitted = np.minimum(fit.problem.predicted(fit.state)[:, span], 1.4 * batch.size)
    value = np.where(fit.trust[:, span] < SET_ASIDE, np.minimum(ranges.value, fitted), ranges.value)
    return replace(tamed, readings=tamed.readings | {"range": replace(ranges, value=value)})
