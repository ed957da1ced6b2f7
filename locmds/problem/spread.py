"""What the inverse of the information H = J'WJ says about a state."""

from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.numerics.sums import sum_by
from locmds.problem.border import Border
from locmds.problem.problem import Problem


class Spread(NamedTuple):
    """With zeros for what is known. The border B is taken out by its Schur complement."""

    covariance: Array  # (trials, n, d, d)
    offset_variance: Array  # (trials, offsets)
    dilution: Array  # (trials, n): variance over what the node's own readings alone would allow
    cost: Array  # (trials, parts + 1), as in a `Tile`
    # (trials, k, unknowns), packed if the border is: M = H⁻¹J'WB, by which it moves them back
    moves: Array
    border_information: Array  # (trials, k, k): B'WB - B'WJ M
    border_pull: Array  # (trials, k): B'Wr - M'J'Wr
    # (trials, m): w j'H⁻¹j, the share of a reading that the fit uses up. Zero unless asked for.
    leverage: Array


def spread(
    problem: Problem, state: Array, border: Border | None = None, leverage: bool = False
) -> Spread:
    layout, count, shared = problem.layout, len(state), border.size if border else 0
    size, blocks = len(layout.unknowns), layout.node_slots.size
    slots = np.append(layout.node_slots, layout.entry_slots[layout.free.size :])
    wanted = np.arange(layout.slot_count) if leverage else np.maximum(slots, 0)
    inverse, stiffness = np.zeros((count, len(slots))), np.zeros((count, size + 1))
    used: Array = np.zeros(problem.weight.shape)
    moves = np.zeros((count, border.depth if border else 0, size))
    corner = np.zeros((count, shared, shared + 1))
    cost = np.zeros((count, layout.parts + 1))
    for lanes, factor, tile, own in problem.information(state, border, leverage):
        for k, coupling in enumerate(tile.coupling):
            moves[lanes, k] = factor.solve(coupling).T
        if border:
            eliminated = border.products(moves[lanes], tile.coupling, tile.pull)
            corner[lanes] = tile.corner.transpose(2, 0, 1) - eliminated
        cost[lanes] = tile.cost.T
        if not size:
            continue
        entries, stiffness[lanes, :-1] = np.ascontiguousarray(factor.inverse(wanted)), own.T
        inverse[lanes] = (entries[slots] if leverage else entries).T
        if leverage:  # a surface adds rows of its own
            forms = np.vstack([_quadratic_forms(*rows, entries) for rows in tile.slopes])
            used[lanes] = np.clip(forms[: used.shape[1]].T * problem.weight[lanes], 0, 1)
    inverse *= slots >= 0
    covariance = inverse[:, :blocks].reshape(count, *layout.node_slots.shape)
    covariance = problem.along_the_surface(covariance, state)
    first_column = layout.column[np.arange(layout.nodes) * layout.dim + layout.free.argmax(1)]
    return Spread(
        covariance,
        inverse[:, blocks:],
        np.einsum("tnaa->tn", covariance) * stiffness[:, first_column],
        cost,
        moves,
        corner[:, :, :-1],
        corner[:, :, -1],
        used,
    )


def solve(problem: Problem, state: Array, vectors: Array) -> Array:
    """H⁻¹ times each of vectors (trials, k, unknowns)."""
    products = vectors.copy()
    for lanes, factor, _, _ in problem.information(state):
        for k in range(products.shape[1]):
            products[lanes, k] = factor.solve(products[lanes, k].T).T
    return products


def jacobian_matrix(problem: Problem, state: Array) -> Any:
    """J (m, unknowns) of a problem of one trial, as a sparse array."""
    from scipy.sparse import csr_array, vstack

    layout, offsets, terms = problem.layout, problem.offset_slopes(state)[0], []
    for slopes, block, span in zip(
        problem.jacobians(state), layout.blocks, layout.spans, strict=True
    ):
        values = np.column_stack([slopes[0], offsets[span]])
        row, place = np.nonzero(block.columns >= 0)
        cells, shape = (row, block.columns[row, place]), (len(values), len(problem.layout.unknowns))
        terms.append(csr_array((values[row, place], cells), shape))
    return vstack(terms, "csr")


def border_matrix(problem: Problem, state: Array, border: Border) -> Any:
    """B (m, k), likewise."""
    from scipy.sparse import csr_array

    row, place = np.nonzero(border.columns >= 0)
    slopes = np.where(place == 0, problem.predicted(state)[0, row], border.times[row, place])
    return csr_array(
        (slopes, (row, border.columns[row, place])), (len(border.columns), border.size)
    )


def spare_rows(problem: Problem) -> Array:
    """(trials, parts): readings less unknowns, which is the redundancy if the part is rigid."""
    layout = problem.layout
    unknowns = np.bincount(layout.column_part, minlength=layout.parts)
    unknowns -= (
        problem.held_axes * np.bincount(layout.node_part + 1, minlength=layout.parts + 1)[1:]
    )
    if layout.parts == 1:
        rows = ((problem.weight > 0) & (layout.row_part >= 0)).sum(axis=1, keepdims=True)
    else:
        rows = sum_by(layout.row_part, problem.weight > 0, layout.parts)
    return np.asarray(np.maximum(rows - unknowns, 0))


def own_unknowns(problem: Problem) -> Array:
    """How many readings each node (n,) needs for its coordinates, heading and clocks."""
    layout = problem.layout
    owner = np.zeros(len(layout.free_offsets), int)
    owner[layout.offset] = layout.links[:, 0]
    own = np.bincount(owner[layout.free_offsets], minlength=layout.nodes)
    return np.asarray(layout.free.sum(axis=1) - problem.held_axes * layout.movable + own)


@kernel
def _quadratic_forms(slots: Array, slopes: Array, matrix: Array) -> Array:
    """j'Mj (m, lanes) for each row's slopes j for its nodes and offset, with M stored by slot."""
    rows, width, lanes = slopes.shape
    forms = np.zeros((rows, lanes))
    for row in range(rows):
        pair = -1
        for a in range(width):
            for b in range(a + 1):
                pair += 1
                slot, times = slots[row, pair], 1.0 + (a != b)
                if slot < 0:
                    continue
                for t in range(lanes):
                    forms[row, t] += times * slopes[row, a, t] * slopes[row, b, t] * matrix[slot, t]
    return forms
