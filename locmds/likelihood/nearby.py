"""Try a change to a few nodes of a large network without solving all of it again."""

import numpy as np

from locmds.arrays import Array
from locmds.likelihood.build import with_best_offsets
from locmds.likelihood.problem import Problem

LARGE = 300  # nodes, from which it pays


def compare(problem: Problem, state: Array, start: Array) -> tuple[Array, Array]:
    """The minimum below `start`, and for each node (trials, n) how much more than the minimum
    `state` it costs, over the independent region that holds the node."""
    layout = problem.layout
    if len(state) == 1 and layout.nodes > (50 if getattr(problem, "geodesic", False) else LARGE):
        moved = (layout.positions(start) != layout.positions(state)).any(axis=2)[0]
        problem = problem.around(moved)
        layout = problem.layout
    other, cost = problem.minimise(with_best_offsets(problem, start), steps=50)
    excess = cost - problem.minimise(state, steps=1)[1]
    part = layout.part_of[: layout.free.size].reshape(layout.free.shape).max(axis=1)
    return other, np.where(part >= 0, excess[:, part], 0.0)


def adopt(problem: Problem, state: Array, other: Array, chosen: Array) -> Array:
    """The state with the other one's positions for the chosen nodes (trials, n)."""
    state, layout = state.copy(), problem.layout
    layout.positions(state)[chosen] = layout.positions(other)[chosen]
    return with_best_offsets(problem, state)
