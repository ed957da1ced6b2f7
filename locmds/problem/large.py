"""Keep a few loosely held nodes from setting the pace of a whole large network."""

from dataclasses import replace
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import RANGE, predict
from locmds.numerics.levenberg import Propose
from locmds.numerics.sums import sum_by


def pays(problem: Any) -> bool:
    """Whether a `Problem` is one so large that `descend` is the quicker way."""
    layout = problem.layout
    if len(problem.weight) > 1 or len(layout.unknowns) < 3000 or problem.bounds:
        return False
    return bool(np.bincount(layout.column_part).max() > max(3000, 0.5 * layout.free.size))


def has_many_parts(problem: Any) -> bool:
    """Whether it is one trial of many parts, such as epochs, that can be solved on their own."""
    layout = problem.layout
    if len(problem.weight) > 1 or layout.parts < 200:
        return False
    return bool(layout.movable[layout.ends[layout.free_offsets[layout.ends[:, 2]], 0]].all())


def finish(problem: Any, state: Array, cost: Array, slow: Any, steps: int) -> tuple[Array, Array]:
    """Go on with the slow parts (parts,) alone."""
    layout = problem.layout
    entries = np.append(slow, False)[None, layout.part_of]
    rest = problem.around(layout.positions(entries)[0].any(axis=1))
    state, own = rest.minimise(state, steps)
    home = np.zeros(rest.layout.parts, int)
    home[rest.layout.column_part] = layout.part_of[rest.layout.unknowns]
    return state, np.where(slow, np.bincount(home, own[0], layout.parts), cost)


def braced(problem: Any) -> Propose:
    """Its steps, with a spring on each range that a step swings too far for its tangent."""
    sprung, layout = replace(problem, spring=np.zeros(problem.weight.shape)), problem.layout

    def propose(
        trials: Array, state: Array, damping: Array, newton: Array
    ) -> tuple[Array, Array, Array]:
        proposal: tuple[Array, Array, Array] = sprung.propose(trials, state, damping, newton)
        before = np.ascontiguousarray(layout.positions(state[trials]))
        swing = predict(RANGE, layout.links, layout.positions(proposal[2]) - before)
        length = predict(RANGE, layout.links, before) + layout.structure.near
        wild = layout.ranging & (swing**2 > 0.04 * length * np.maximum(length, layout.size))
        spring = sprung.spring[trials]
        sprung.spring[trials] = np.where(
            wild, np.maximum(3 * spring, 0.02 * problem.weight[trials]), 0.8 * spring
        )
        return proposal

    return propose


def descend(problem: Any, state: Array, propose: Propose, steps: int) -> tuple[Array, Array | None]:
    """Gauss-Newton steps, after each of which the places that moved most are solved on their own.

    Returns the best state, with its cost if it converged and None if it did not.
    """
    layout, first = problem.layout, np.zeros(1, np.int64)
    nothing, best, least = np.zeros((1, layout.parts)), state, np.full((1, 1), np.inf)
    setbacks = 0
    slope = layout.squared_slopes
    for _ in range(min(steps, 30)):
        cost, gain, moved = propose(first, state, nothing, nothing > 0)
        change = cost.sum() - least.sum()
        if change <= 0:
            best, least, setbacks = state, cost, 0
        if -3e-5 * cost.sum() <= change <= 3e-4 * cost.sum():
            return best, least
        if not change <= 0:
            state, setbacks = (best + state) / 2, setbacks + 1
            if setbacks > 5:
                break
            continue
        swings = predict(RANGE, layout.links, layout.positions(moved) - layout.positions(state))[0]
        swings *= np.sqrt(problem.weight[0] * slope)
        restless = np.zeros(layout.nodes, bool)
        restless[layout.links[swings > max(0.1, np.quantile(swings, 0.998))]] = True
        state = problem.around(restless).minimise(moved, steps=25)[0] if restless.any() else moved
        if gain.sum() < 2e-4 * cost.sum() and not problem.prior.size:  # this spares a factorisation
            after = sum_by(layout.row_part, problem.costs(state), layout.parts)
            if -2e-4 * cost.sum() < after.sum() - cost.sum() <= 0:
                return state, after
    return best, None
