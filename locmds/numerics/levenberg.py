"""Levenberg-Marquardt over a batch. Each independent part of each trial has its own damping."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel

# propose(trials, state, damping, newton) looks at the listed trials of the whole arrays. For each
# it returns the cost (parts,), the gain that a step predicts (parts,), and the state after the
# step. `newton` asks for the full Hessian; the gain is NaN if that is not positive definite.
Propose = Callable[[Array, Array, Array, Array], tuple[Array, Array, Array]]
# needless(trials, state, cost) says which of the listed trials need not go on to that state.
Needless = Callable[[Array, Array, Array], Array]

# The damping begins at the first failed step, and past the last no step can move the state.
_FIRST_DAMPING, _LAST_DAMPING, _RAISE, _LOWER = 1e-3, 1e9, 8.0, 5.0
# A damped step understates what is left to gain, so it ends only a long struggle.
_NEGLIGIBLE_DAMPING, _LONG_STRUGGLE = 1e-5, 4
# Newton's steps begin when Gauss-Newton's would gain less than this share of the cost: at first,
# and after a setback. The larger a part, the likelier that some corner of it is not yet convex,
# so the share is also at most this multiple of its tolerance.
_NEWTON_FROM, _NEWTON_AGAIN_FROM, _NEWTON_TOLERANCES = 0.8, 0.02, 2e5
_MOSTLY_DONE = 0.85


class Stop(IntEnum):
    """Why a part stopped."""

    CONVERGED = 0  # no step gains more than the tolerance
    HANDED_OVER = 1  # for the caller to finish
    OUT_OF_STEPS = 2  # or needless


class Minimum(NamedTuple):
    state: Array  # (trials, s)
    cost: Array  # (trials, parts)
    stop: Array  # (trials, parts) of Stop
    steps: Array  # (trials,)

    @classmethod
    def at(cls, state: Array, cost: Array, steps: int, stop: Stop = Stop.CONVERGED) -> "Minimum":
        return cls(state, cost, np.full(cost.shape, stop), np.full(len(cost), steps))

    @property
    def converged(self) -> Array:
        return np.asarray(self.stop == Stop.CONVERGED)


def minimise(
    propose: Propose,
    start: Array,
    part_of: Array,
    tolerance: Array,
    floor: Array,
    steps: int,
    hand_over: bool = False,
    needless: Needless | None = None,
) -> Minimum:
    """`part_of` (s,) gives the part of each entry of the state, or -1 for a constant.

    A part is done when a step would gain less than its `tolerance` (parts,) times its cost, plus
    `floor` (trials,). With `hand_over`, it stops once few parts are unfinished.
    """
    shape = len(start), len(tolerance)
    best, candidate = start.copy(), start.copy()
    cost, damping = np.full(shape, np.inf), np.zeros(shape)
    newton, done = np.zeros(shape, bool), np.zeros(shape, bool)
    setbacks, taken = np.zeros(shape, np.int64), np.zeros(len(start), np.int64)
    trials, unfinished = np.arange(len(start)), Stop.OUT_OF_STEPS
    for step in range(1, steps + 1):
        proposal, taken[trials] = propose(trials, candidate, damping, newton), step
        progress = cost, damping, newton, done, setbacks
        trials = _advance(trials, proposal, progress, best, candidate, part_of, tolerance, floor)
        if needless:
            trials = trials[~needless(trials, candidate, cost)]
        if not len(trials):
            break
        if hand_over and done.mean() > _MOSTLY_DONE:
            unfinished = Stop.HANDED_OVER
            break
    return Minimum(best, cost, np.where(done, Stop.CONVERGED, unfinished), taken)


@kernel
def _advance(
    trials: Array,
    proposal: tuple[Array, Array, Array],
    progress: tuple[Array, Array, Array, Array, Array],
    best: Array,
    candidate: Array,
    part_of: Array,
    tolerance: Array,
    floor: Array,
) -> Array:
    """Keep or undo each part's last step, set up its next one, and list the trials that go on."""
    new_cost, gain, moved = proposal
    cost, damping, newton, done, setbacks = progress
    stay, undo, retry, step, finish = 0, 1, 2, 3, 4
    action = np.empty(len(tolerance), np.int64)
    entries = np.flatnonzero(part_of >= 0).astype(np.uintp)
    going_on, count = np.empty_like(trials), 0
    for k in range(len(trials)):
        trial, unfinished = trials[k], False
        for part in range(len(tolerance)):
            at = trial, part
            if done[at]:
                action[part] = stay
            elif not new_cost[k, part] <= cost[at] * (1 + 1e-12):
                action[part] = undo
                damping[at] = max(_RAISE * damping[at], _FIRST_DAMPING)
                setbacks[at] += 1
                done[at] = damping[at] > _LAST_DAMPING
            elif np.isnan(gain[k, part]):
                action[part] = retry
                newton[at], cost[at] = False, new_cost[k, part]
                setbacks[at] += 1
            else:
                trusted = damping[at] < _NEGLIGIBLE_DAMPING or setbacks[at] > _LONG_STRUGGLE
                small = gain[k, part] <= tolerance[part] * new_cost[k, part] + floor[trial]
                done[at] = small and trusted
                action[part] = finish if done[at] else step
                near = min(
                    _NEWTON_FROM if setbacks[at] == 0 else _NEWTON_AGAIN_FROM,
                    _NEWTON_TOLERANCES * tolerance[part] / (1 + setbacks[at]),
                )
                newton[at] = gain[k, part] < near * new_cost[k, part]
                if new_cost[k, part] < cost[at]:
                    damping[at] /= _LOWER
                cost[at] = new_cost[k, part]
            unfinished |= not done[at]
        for entry in entries:
            todo = action[np.uintp(part_of[entry])]
            if todo == undo:
                candidate[trial, entry] = best[trial, entry]
            elif todo != stay:
                best[trial, entry] = moved[k, entry] if todo == finish else candidate[trial, entry]
                if todo != retry:
                    candidate[trial, entry] = moved[k, entry]
        if unfinished:
            going_on[count] = trial
            count += 1
    return going_on[:count]
