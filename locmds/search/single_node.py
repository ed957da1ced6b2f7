"""Solve for single nodes from many starts, with their neighbours held where they are."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import AZIMUTH, RANGE
from locmds.problem.build import with_best_offsets
from locmds.problem.layout import Layout
from locmds.problem.problem import Problem

_ROWS_AT_ONCE = 1_000_000


def solve_alone(
    problem: Problem, state: Array, trials: Array, nodes: Array, starts: Array, robust: bool = False
) -> tuple[Array, Array]:
    """The minima (s, k, d) below starts (s, k, d) of each listed node, and their costs (s, k).

    If `robust`, the cost is a Cauchy loss that narrows step by step.
    """
    layout, tries = problem.layout, starts.shape[1]
    minima, costs = np.empty_like(starts), np.empty(starts.shape[:2])
    for chosen in _alike(layout, nodes, tries):
        alone, around = _cut_out(problem, state, trials[chosen], nodes[chosen])
        copies = np.repeat(np.arange(len(chosen)), tries)
        alone, around = alone.take(copies), around[copies]
        free = alone.layout.free[0]
        around[:, np.flatnonzero(free)] = starts[chosen].reshape(len(copies), -1)[:, free]
        ends = with_best_offsets(alone, around)
        if not robust:
            ends, cost = alone.minimise(ends, steps=40)
        for width in (3000, 300, 30, 6, 6) if robust else ():
            stern = alone.sternness(ends)
            costs_by_row = alone.costs(ends) / stern
            ends = replace(alone, weight=alone.weight / (1 + costs_by_row / width)).minimise(
                ends, 6
            )[0]
            cost = (2 * stern**0.5 * np.log1p(costs_by_row / 6)).sum(axis=1, keepdims=True)
        minima[chosen] = ends[:, : layout.dim].reshape(len(chosen), tries, -1)
        costs[chosen] = cost[:, 0].reshape(len(chosen), tries)
    return minima, costs


def _alike(layout: Layout, nodes: Array, tries: int) -> Iterator[Array]:
    """Sets of nodes with the same unknowns and a like number of rows, so that padding is cheap."""
    degree = np.maximum(np.diff(layout.incidence[0])[nodes], 16)
    kinds = np.log2(degree).astype(int) * 8 + layout.free[nodes] @ 2 ** np.arange(layout.dim)
    for kind in np.unique(kinds):
        chosen = np.flatnonzero(kinds == kind)
        pieces = 1 + int(degree[chosen].sum()) * tries // _ROWS_AT_ONCE
        yield from np.array_split(chosen, min(pieces, len(chosen)))


def _cut_out(problem: Problem, state: Array, trials: Array, nodes: Array) -> tuple[Problem, Array]:
    """A problem with a trial per listed node: node 0 is that node, and node 1 + r ends row r."""
    layout = problem.layout
    lane, row, outward = layout.rows_at(nodes)
    present = problem.weight[trials[lane], row] > 0
    lane, row, outward = lane[present], row[present], outward[present]
    trial, model, offset = trials[lane], layout.model[row], layout.ends[row, 2]
    own_clock = np.zeros(len(nodes), int)  # of several, one is set free
    np.maximum.at(own_clock, lane, offset * (outward & ~layout.angular[row]))
    turning = (
        outward & layout.free_offsets[offset] & (layout.angular[row] | (offset == own_clock[lane]))
    )
    style = (
        3 * model + (outward & layout.angular[row] | turning) + turning
    )  # in, out, or with its offset

    order = np.lexsort((style, lane))
    key = (lane * 16 + style)[order]
    rank = np.empty_like(order)
    rank[order] = np.arange(len(key)) - key.searchsorted(key)
    widths = np.zeros(16, np.int64)
    np.maximum.at(widths, style, rank + 1)
    slot = (np.cumsum(widths) - widths)[style] + rank

    styles = np.repeat(np.arange(16), widths)
    far, leaves = 1 + np.arange(len(styles)), styles % 3 > 0
    ends = np.stack(
        [far * ~leaves, far * leaves, (styles % 3 == 2) * (1 + (styles // 3 == RANGE))], axis=1
    )
    free = np.zeros((1 + len(styles), layout.dim), bool)
    free[0] = layout.free[nodes[0]]
    free_offsets = np.isin(np.arange(3), ends[:, 2]) & [False, True, True]
    alone = Layout(styles // 3, ends, free, free_offsets, layout.size, len(nodes))

    read = problem.target[trial, row]
    held = (model == AZIMUTH) & ~turning
    if held.any():  # a heading that stays as it is becomes part of the reading
        turned = (read[held, 0] + 1j * read[held, 1]) * np.exp(
            1j * layout.offsets(state)[trial[held], offset[held]]
        )
        read[held, 0], read[held, 1] = turned.real, turned.imag
    timed = (model == RANGE) & ~turning
    read[timed, 0] += layout.offsets(state)[trial[timed], offset[timed]]
    target = np.zeros((len(nodes), len(styles), read.shape[1]))
    weight, around = np.zeros(target.shape[:2]), np.zeros((len(nodes), free.size + 3))
    target[lane, slot], weight[lane, slot] = read, problem.weight[trial, row]
    positions = layout.positions(state)
    alone.positions(around)[:, 0] = positions[trials, nodes]
    alone.positions(around)[lane, 1 + slot] = positions[trial, layout.ends[row, 1 * outward]]
    return problem.like(alone, target, weight), around
