"""Levenberg-Marquardt over a batch. Each independent part of each trial has its own damping."""

from collections.abc import Callable

import numpy as np

from locmds.arrays import Array, kernel

# propose(trials, state, damping, newton) looks at the listed trials of the whole arrays. For each
# it returns the cost (parts,), the gain that a step predicts (parts,), and the state after the
# step. `newton` asks for the full Hessian; the gain is NaN if that is not positive definite.
Propose = Callable[[Array, Array, Array, Array], tuple[Array, Array, Array]]

_FIRST_DAMPING = 1e-3


def minimise(
    propose: Propose,
    start: Array,
    part_of: Array,
    tolerance: Array,
    floor: float,
    steps: int = 200,
    left: Array | None = None,
) -> tuple[Array, Array]:
    """The state (trials, s) at a local minimum, and its cost (trials, parts).

    `part_of` (s,) gives the part of each entry of the state, or -1 for a constant. A part is done
    when a step would gain less than its `tolerance` (parts,) times its cost, plus `floor`.

    If `left` (parts,) is given, it stops once few parts are unfinished, and marks them there.
    """
    shape = len(start), len(tolerance)
    best, candidate = start.copy(), start.copy()
    cost, damping = np.full(shape, np.inf), np.zeros(shape)
    newton, done = np.zeros(shape, bool), np.zeros(shape, bool)
    setbacks = np.zeros(shape, np.int64)
    trials = np.arange(len(start))
    for _ in range(steps):
        proposal = propose(trials, candidate, damping, newton)
        progress = cost, damping, newton, done, setbacks
        trials = _advance(trials, proposal, progress, best, candidate, part_of, tolerance, floor)
        if not len(trials):
            break
        if left is not None and done.mean() > 0.85:
            left[:] = ~done.all(axis=0)
            break
    return best, cost


@kernel
def _advance(
    trials: Array,
    proposal: tuple[Array, Array, Array],
    progress: tuple[Array, Array, Array, Array, Array],
    best: Array,
    candidate: Array,
    part_of: Array,
    tolerance: Array,
    floor: float,
) -> Array:
    """Keep or undo each part's last step, set up its next one, and list the trials that go on."""
    new_cost, gain, moved = proposal
    cost, damping, newton, done, setbacks = progress
    stay, undo, retry, step, finish = 0, 1, 2, 3, 4
    action = np.empty(len(tolerance), np.int64)
    going_on, count = np.empty_like(trials), 0
    for k in range(len(trials)):
        trial, unfinished = trials[k], False
        for part in range(len(tolerance)):
            at = trial, part
            if done[at]:
                action[part] = stay
            elif not new_cost[k, part] <= cost[at] * (1 + 1e-12):
                action[part] = undo
                damping[at] = max(8 * damping[at], _FIRST_DAMPING)
                setbacks[at] += 1
                done[at] = damping[at] > 1e9
            elif np.isnan(gain[k, part]):
                action[part] = retry
                newton[at], cost[at] = False, new_cost[k, part]
                setbacks[at] += 1
            else:
                # A damped step understates what is left to gain, so it ends only a long struggle.
                trusted = damping[at] < _FIRST_DAMPING / 100 or setbacks[at] > 4
                small = gain[k, part] <= tolerance[part] * new_cost[k, part] + floor
                done[at] = small and trusted
                action[part] = finish if done[at] else step
                # The larger the part, the likelier that some corner of it is not yet convex.
                near = min(
                    0.8 if setbacks[at] == 0 else 0.02, 2e5 * tolerance[part] / (1 + setbacks[at])
                )
                newton[at] = gain[k, part] < near * new_cost[k, part]
                if new_cost[k, part] < cost[at]:
                    damping[at] /= 5
                cost[at] = new_cost[k, part]
            unfinished |= not done[at]
        for entry in range(len(part_of)):
            todo = stay if part_of[entry] < 0 else action[part_of[entry]]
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
