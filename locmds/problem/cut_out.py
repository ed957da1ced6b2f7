"""Single nodes as problems of their own, with their neighbours held where they are."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import LOG_RANGE, RANGE
from locmds.numerics.trees import rows_of
from locmds.problem.layout import Layout
from locmds.problem.problem import Problem

_ROWS_AT_ONCE = 1_000_000  # bounds the memory
_SMALL_DEGREE = 16  # below which padding every node to the largest costs little
# How a row meets the node: it ends there, starts there, or starts there and has the node's offset.
# In the remaining roles the node is one of those in between, as the reference of an angle is.
_INWARD, _OUTWARD, _OWN_OFFSET, *_BETWEEN = _ROLES = range(5)


class CutOut(NamedTuple):
    """A trial for each node. Node 0 is that node, and node 1 + r is the far end of row r.
    The other nodes of rows that have more than two come after those."""

    problem: Problem
    state: Array
    chosen: Array  # which of the nodes that were asked for these are
    rows: Array  # (nodes, width): the row of the whole problem, or -1 for padding

    def take(self, lanes: Array) -> "CutOut":
        return CutOut(self.problem.take(lanes), *(rows_of(array, lanes) for array in self[1:]))

    def position(self, state: Array) -> Array:
        return self.problem.layout.positions(state)[:, 0]

    def neighbourhood(self) -> tuple[Array, Array]:
        """The mean (nodes, d) of each node's neighbours, and their mean squared gap from it."""
        present = self.problem.weight > 0
        neighbours = self.problem.layout.positions(self.state)[:, 1 : 1 + present.shape[1]]
        share = present / np.maximum(present.sum(axis=1, keepdims=True), 1)
        centre = share[:, None] @ neighbours
        gaps = neighbours - centre
        return centre[:, 0], np.einsum("km,kmd,kmd->k", share, gaps, gaps)[:, None]

    def moved_to(self, points: Array) -> Array:
        """The state with each node at its point (nodes, d), as far as it is free."""
        state = self.state.copy()
        np.copyto(self.position(state), points, where=self.problem.layout.free[0])
        return state


def cut_out(
    problem: Problem, state: Array, trials: Array, nodes: Array, copies: int
) -> Iterator[CutOut]:
    """The listed nodes, in sets with the same unknowns and a like number of rows. A set is small
    enough to be copied so many times."""
    if not len(nodes):
        return
    layout = problem.layout
    degree = np.maximum(np.diff(layout.incidence[0])[nodes], _SMALL_DEGREE)
    pattern = layout.free[nodes] @ 2 ** np.arange(layout.dim)
    classes = np.log2(degree).astype(int) * 2**layout.dim + pattern
    for label in np.unique(classes):
        alike = np.flatnonzero(classes == label)
        pieces = 1 + int(degree[alike].sum()) * copies // _ROWS_AT_ONCE
        for chosen in np.array_split(alike, min(pieces, len(alike))):
            yield _cut(problem, state, trials[chosen], nodes[chosen], chosen, copies)


def _cut(
    problem: Problem, state: Array, trials: Array, nodes: Array, chosen: Array, copies: int
) -> CutOut:
    layout, terms = problem.layout, len(problem.layout.terms)
    lane, row, place = layout.rows_at(nodes)
    present = problem.weight[trials[lane], row] > 0
    lane, row, place = lane[present], row[present], place[present]
    outward = place == 0
    trial, term, offset = trials[lane], layout.term_of[row], layout.offset[row]
    own = np.full((len(nodes), terms), -1)  # of a node's several clocks, one is set free
    np.maximum.at(own, (lane, term), np.where(outward & layout.free_offsets[offset], offset, -1))
    role = np.where(place > 1, place + 1, outward * (1 + (offset == own[lane, term])))
    undirected = np.array([each.model in (RANGE, LOG_RANGE) for each in layout.terms])
    role[undirected[term] & (role == _OUTWARD)] = _INWARD  # one style needs less padding than two
    style = len(_ROLES) * term + role

    # Rows of one style take the same slots for every node.
    key = lane * len(_ROLES) * terms + style
    order, rank = np.argsort(key, kind="stable"), np.empty_like(key)
    rank[order] = np.arange(len(key)) - key[order].searchsorted(key[order])
    widths = np.zeros(len(_ROLES) * terms, np.int64)
    np.maximum.at(widths, style, rank + 1)
    slot = (np.cumsum(widths) - widths)[style] + rank
    alone = _star(layout, layout.free[nodes[0]], widths, len(nodes) * copies)

    rows = np.full((len(nodes), int(widths.sum())), -1)
    target, weight = np.zeros((*rows.shape, problem.target.shape[2])), np.zeros(rows.shape)
    rows[lane, slot] = row
    target[lane, slot], weight[lane, slot] = problem.target[trial, row], problem.weight[trial, row]
    start, positions = np.zeros((len(nodes), len(alone.column))), layout.positions(state)
    members = layout.members[row]
    turned = outward & (role == _INWARD)
    members[turned, 0], members[turned, 1:] = members[turned, 1], members[turned, :1]
    for there, here in zip(alone.members[slot].T, members.T, strict=True):
        alone.positions(start)[lane, there] = positions[trial, here]
    alone.positions(start)[:, 0] = positions[trials, nodes]
    alone.offsets(start)[lane, alone.offset[slot]] = layout.offsets(state)[trial, offset]
    return CutOut(problem.like(alone, target, weight, problem.size[trials]), start, chosen, rows)


def _star(layout: Layout, free: Array, widths: Array, trials: int) -> Layout:
    """So many rows of each style, between node 0 and held nodes of their own."""
    term, role = np.divmod(np.repeat(np.arange(len(widths)), widths), len(_ROLES))
    far = 1 + np.arange(len(term))
    has_offsets = np.array([each.offset.any() for each in layout.terms])[term]
    # A node's angles share its heading, and each other term has a clock of its own.
    angular = np.array([bool(each.model and each.model.angular) for each in layout.terms])[term]
    labels = np.where(role == _OWN_OFFSET, np.where(angular, -1, -2 - term), far) * has_offsets
    used = np.append(0, np.unique(labels[labels != 0]))
    offset = np.where(labels != 0, 1 + used[1:].searchsorted(labels), 0)
    terms, count = [], 1 + len(term)
    for k, each in enumerate(layout.terms):
        own, width = term == k, each.nodes.shape[1]
        further = count + np.arange(own.sum() * (width - 2)).reshape(own.sum(), width - 2)
        held, count = np.column_stack([far[own], further]), count + further.size
        column = np.array([width - 1, 0, 0, 1, 2])[role[own]]  # of node 0, by role
        nodes = np.zeros((len(held), width), np.int64)
        nodes[np.arange(width) != column[:, None]] = held.ravel()
        terms.append(each._replace(nodes=nodes, offset=offset[own]))
    movable = np.zeros((count, layout.dim), bool)
    movable[0] = free
    return Layout(terms, movable, used < 0, trials)
