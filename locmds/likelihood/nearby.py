"""Try a change to a few nodes of a large network without solving all of it again."""

import numpy as np

from locmds.arrays import Array
from locmds.likelihood.build import with_best_offsets
from locmds.likelihood.layout import Layout
from locmds.likelihood.problem import Problem

LARGE = 300  # nodes, from which it pays


def widen(links: Array, chosen: Array, hops: int) -> Array:
    """The chosen nodes (n,), and those within so many links of them."""
    chosen = chosen.copy()
    for _ in range(hops):
        chosen[links[chosen[links[:, 0]] | chosen[links[:, 1]]]] = True
    return chosen


def compare(problem: Problem, state: Array, start: Array) -> tuple[Array, Array]:
    """The minimum below `start`, and for each node (trials, n) how much more than the minimum
    `state` it costs, over the independent region that holds the node."""
    layout = problem.layout
    if len(state) == 1 and layout.nodes > LARGE:
        moved = (layout.positions(start) != layout.positions(state)).any(axis=2)[0]
        present = problem.weight[0] > 0
        between = present & layout.movable[layout.links].all(axis=1)
        near = widen(layout.links[between], moved, 2)
        rows = np.flatnonzero(present & near[layout.links].any(axis=1))
        own = np.zeros(len(layout.free_offsets), bool)
        own[layout.ends[rows[near[layout.ends[rows, 0]]], 2]] = True
        free = layout.free & near[:, None], layout.free_offsets & own
        layout = Layout(layout.model[rows], layout.ends[rows], *free, layout.size, 1)
        problem = problem.like(layout, problem.target[:, rows], problem.weight[:, rows])
    other, cost = problem.minimise(with_best_offsets(problem, start), steps=50)
    excess = cost - problem.minimise(state, steps=1)[1]
    part = layout.part_of[: layout.free.size].reshape(layout.free.shape).max(axis=1)
    return other, np.where(part >= 0, excess[:, part], 0.0)


def adopt(problem: Problem, state: Array, other: Array, chosen: Array) -> Array:
    """The state with the other one's positions for the chosen nodes (trials, n)."""
    state, layout = state.copy(), problem.layout
    layout.positions(state)[chosen] = layout.positions(other)[chosen]
    return with_best_offsets(problem, state)
