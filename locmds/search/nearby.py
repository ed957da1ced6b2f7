"""Try a change to a few nodes of a large network without solving all of it again."""

import numpy as np

from locmds.arrays import Array
from locmds.problem.build import with_best_offsets
from locmds.problem.problem import Problem
from locmds.search.crowding import Spacing

LARGE = 300  # nodes, from which it pays


def compare(
    problem: Problem, state: Array, start: Array, spacing: Spacing, whole: bool = False
) -> tuple[Array, Array, Array]:
    """The minimum below `start`; for each node (trials, n) how much more than the minimum `state`
    it costs, over the independent region that holds the node; and that with its handicap."""
    nearby, layout = problem, problem.layout
    large = layout.nodes > (50 if getattr(problem, "geodesic", False) else LARGE)
    if large and len(state) == 1 and not whole:
        nearby = problem.around((layout.positions(start) != layout.positions(state)).any(axis=2)[0])
    other, cost = nearby.minimise(with_best_offsets(nearby, start), steps=50)
    part = nearby.layout.part_of[: layout.free.size].reshape(layout.free.shape).max(axis=1)
    excess = np.where(part >= 0, (cost - nearby.minimise(state, steps=1)[1])[:, part], 0.0)
    there = layout.positions(other)
    moved = np.linalg.norm(there - layout.positions(state), axis=2) > 0.1 * layout.size
    handicap = spacing.handicap(problem, state, there, np.where(moved, part, -1))
    by_part = np.zeros((len(state), nearby.layout.parts + 1))
    trial, node = np.nonzero(moved)
    by_part[trial, part[node]] = handicap[trial, node]
    return other, excess, excess + by_part[:, part]


def adopt(problem: Problem, state: Array, other: Array, chosen: Array) -> Array:
    """The state with the other one's positions for the chosen nodes (trials, n)."""
    state, layout = state.copy(), problem.layout
    layout.positions(state)[chosen] = layout.positions(other)[chosen]
    return with_best_offsets(problem, state)
