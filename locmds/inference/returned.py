"""Verdicts on positions that a solver returned with no verdicts of its own."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates, Status
from locmds.inference.verdicts import status_of
from locmds.models.kinds import KINDS
from locmds.noise.model import SET_ASIDE
from locmds.numerics.procrustes import procrustes
from locmds.numerics.sums import sum_by
from locmds.problem.problem import Problem

_FAR = 4.0  # sigmas: a good reading misses by more once in 16,000
_NEGLIGIBLE = 0.01  # of a typical link: where readings are exact, an iteration stops about so near
_GROSS = 0.25  # of a typical link: the noise of another kind excuses no larger miss
_MANY = 1 / 3  # of a node's readings: fewer misses may be the fault of its neighbours


class Yardstick:
    """Whether positions fit the readings, which are known to fit the `state`.

    A miss is taken in metres, and an angle's as the arc that it spans. It is far if it exceeds four
    sigmas, both its own and the noisiest kind's: a solver that merely weighs kinds badly passes.
    """

    def __init__(self, batch: Batch, problem: Problem, state: Array, trusted: Array) -> None:
        layout = problem.layout
        self._problem, self._state, self._is_anchor = problem, state, batch.is_anchor
        # Signal strengths beside another kind are too rough to vouch for anything.
        rough = [
            KINDS[name].unit == "decibels" and len(batch.readings) > 1 for name in batch.readings
        ]
        trusted = trusted & (problem.weight > 0) & ~np.array(rough)[layout.term_of]
        metres = np.where(layout.metric, 1, problem.lengths(state)) + 1e-100
        variance = trusted * metres**2 / np.where(trusted, problem.weight, 1)
        by_kind = layout.sum_by_term(variance) / np.maximum(layout.sum_by_term(trusted), 1)
        noisiest = by_kind.max(axis=1, keepdims=True) + np.max(batch.anchor_sigma) ** 2
        self._reach = np.clip(
            _FAR * np.sqrt(noisiest), _NEGLIGIBLE * problem.size, _GROSS * problem.size
        )
        self._limit = np.maximum(self._reach, _FAR * np.sqrt(variance)) / metres
        self._trusted = trusted

    @classmethod
    def at_the_truth(cls, batch: Batch, problem: Problem, state: Array) -> "Yardstick":
        """For a study, which need not solve to tell an outlier."""
        return cls(batch, problem, state, problem.weight * misses_of(problem, state) ** 2 < _FAR**2)

    def contradicts(self, positions: Array) -> Array:
        """The nodes (trials, n) that miss many of their readings, or lie where no node can."""
        problem, state, layout = self._problem, self._state.copy(), self._problem.layout
        lost = np.isnan(positions[:, :, 0])
        moved = ~lost & ~self._is_anchor
        np.copyto(layout.positions(state), positions, where=moved[:, :, None])
        allowed = problem.feasible(state.copy())
        stray = layout.positions(allowed - state) + problem.outside(allowed)[0]
        counted = self._trusted
        if lost.any():
            counted = counted & ~lost[:, layout.members].any(axis=2)
        far = counted & (np.abs(misses_of(problem, allowed)) > self._limit)
        found = np.linalg.norm(stray, axis=2) > self._reach
        if far.any():
            misses = layout.count_at_nodes(far)
            found |= (misses > 0) & (misses >= _MANY * layout.count_at_nodes(counted))
        return np.asarray(found & moved)


def misses_of(problem: Problem, state: Array) -> Array:
    """The residuals (trials, m), with each clock set to suit the positions."""
    layout, misses = problem.layout, problem.residuals(state)
    if (timed := layout.free_offsets[layout.offset] & ~layout.angular).any():
        total, weight = (
            sum_by(layout.offset, values, len(layout.free_offsets))
            for values in (problem.weight * misses, problem.weight)
        )
        misses[:, timed] -= (total / (weight + 1e-300))[:, layout.offset[timed]]
    return misses


def judged_by(best: Estimates, batch: Batch, own: Estimates) -> Estimates:
    """A solver's answer for one network, judged by the best fit to the readings that it uses.

    Its covariance is that fit's plus its own offset from it, so it describes the position reported.
    """
    positions, anchored = own.positions, batch.is_anchor.any()
    if not anchored:
        positions = procrustes(positions, best.positions).apply(positions)
    positions = np.where(batch.is_anchor[:, None], batch.known, positions)
    to_other, to_best = (
        np.linalg.norm(positions - p, axis=2) for p in (best.other, best.positions)
    )
    swapped = (to_other < to_best)[:, :, None]
    offset = positions - np.where(swapped, best.other, best.positions)
    placed = np.isfinite(offset.sum(axis=2))
    positions[~placed] = np.nan

    solved, model, (setting, _), _ = best.solution
    problem = model.problem(setting)
    as_solved = positions - batch.centred()[1]
    if not anchored:
        frame = procrustes(best.positions, problem.layout.positions(setting.state))
        as_solved = frame.apply(positions)
    yardstick = Yardstick(solved, problem, setting.state, setting.beliefs.inlier >= SET_ASIDE)
    inconsistent = yardstick.contradicts(as_solved) | (best.status == Status.INCONSISTENT.code)
    status = status_of(batch.is_anchor, placed, inconsistent, best.status == Status.AMBIGUOUS.code)
    has_other = (status == Status.AMBIGUOUS.code) | batch.is_anchor
    return replace(
        best,
        positions=positions,
        covariance=best.covariance + offset[:, :, :, None] * offset[:, :, None, :],
        status=status,
        other=np.where(
            has_other[:, :, None], np.where(swapped, best.positions, best.other), np.nan
        ),
        converged=own.converged,
    )
