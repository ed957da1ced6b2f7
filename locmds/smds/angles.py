"""Lengths, and the angles between edges, as the first step takes them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.core.batch import Batch
from locmds.core.convert import to_batch
from locmds.core.edge_pairs import edge_pairs
from locmds.core.network import Network
from locmds.errors import InputError
from locmds.models.kinds import BETWEEN_EDGES
from locmds.numerics.graphs import grouped, join
from locmds.numerics.sums import sum_by
from locmds.smds.steps import check_kernel
from locmds.starts.edges import Pooling


class Measured(NamedTuple):
    edges: Array  # (e, 2): each runs from its lower node to its higher one
    lengths: Array  # (e,)
    angles: Array  # (e, e): from the column's edge to the row's, or NaN


def measured(network: Network) -> Measured:
    """The edges of a 2-D network that have both a length and an angle to another edge.

    Nodes are numbered as in `network.ids`. Lengths and angles among anchors come from their places.
    """
    kinds = network.readings
    if network.dim != 2 or "range" not in kinds or not kinds.keys() & BETWEEN_EDGES:
        raise InputError("the kernel needs a 2-D network with range and adoa readings")
    if network.epoch is not None or network.geographic:
        raise InputError("the kernel needs a network in metres, and without epochs")
    source = EdgeAngles(to_batch(network).batch)
    chosen = np.flatnonzero(~np.isnan(source.lengths[0]))
    return Measured(source.edges[chosen], source.lengths[0, chosen], source.among(0, chosen).angles)


class Group(NamedTuple):
    edges: Array  # (k,) numbers
    angles: Array  # (k, k)
    whole: bool  # whether every angle is known


class EdgeAngles:
    """Those of a batch. Arrays are (trials, e). An edge without a length has NaN for it."""

    def __init__(self, batch: Batch) -> None:
        self.edges, self.kinds = edge_pairs(batch)
        self.values = [batch.readings[kind].value for kind in self.kinds]
        lengths, self.length_weight = Pooling(batch).lengths_of(self.edges)
        self.surveyed = np.diff(batch.known[:, self.edges], axis=2)[:, :, 0]
        self.of_anchors: Array = np.all(batch.is_anchor[self.edges], axis=1)
        self.lengths = np.where(self.length_weight > 0, lengths, np.nan)
        sighted = np.zeros(lengths.shape)  # an edge between anchors counts where it has an angle
        for (pairs, _), values in zip(self.kinds.values(), self.values, strict=True):
            for ends in pairs.T:
                rows = np.flatnonzero(self.of_anchors[ends])
                sighted += sum_by(ends[rows], ~np.isnan(values[:, rows]), len(self.edges))
        exact = np.where(sighted, np.linalg.norm(self.surveyed, axis=2), np.nan)
        self.lengths = np.where(self.of_anchors, exact, self.lengths)
        self._directions = np.arctan2(self.surveyed[..., 1], self.surveyed[..., 0])

    def groups(self, trial: int, usable: Array) -> Iterator[Group]:
        """Each set of the usable edges (e,) that angles join."""
        chosen = usable.nonzero()[0]
        if len(chosen) < 2:
            return
        # With so many readings there is likely one group, which a matrix without gaps proves.
        likely = sum(len(pairs) for pairs, _ in self.kinds.values()) >= len(chosen) ** 2 / 4
        if likely and (everything := self.among(trial, chosen)).whole:
            yield everything
            return
        group = self.labels(trial, usable)
        if (group[chosen] == chosen[0]).all():
            yield everything if likely else self.among(trial, chosen)
            return
        starts, edges = grouped(group, len(group) + 1)
        lists = [grouped(group[pairs[:, 0]], len(group) + 1) for pairs, _ in self.kinds.values()]
        for k in np.flatnonzero(np.diff(starts[:-1]) > 1):
            rows = [order[first[k] : first[k + 1]] for first, order in lists]
            yield self.among(trial, edges[starts[k] : starts[k + 1]], rows)

    def labels(self, trial: int, usable: Array) -> Array:
        """For each usable edge (e,), the first of those that angles join it to; for others, e."""
        group, anchors = np.arange(len(usable)), np.flatnonzero(self.of_anchors & usable)
        group[anchors] = anchors[:1]
        left = usable.sum() - max(len(anchors) - 1, 0)
        for (pairs, _), values in zip(self.kinds.values(), self.values, strict=True):
            left = join(pairs, values[trial], usable, group, left)
        return np.where(usable, group, len(group))

    def among(self, trial: int, chosen: Array, rows: list[Array] | None = None) -> Group:
        """The angles between the chosen edges, from all rows of each kind or those listed."""
        check_kernel(len(chosen))
        number, angles = _blank(chosen, len(self.edges))
        for k, (pairs, backward) in enumerate(self.kinds.values()):
            at = slice(None) if rows is None else rows[k]
            _enter(pairs[at], backward[at], self.values[k][trial, at], number, angles)
        return Group(chosen, angles, _finish(self._directions[trial, chosen], angles))


@kernel
def _blank(chosen: Array, edges: int) -> tuple[Array, Array]:
    """Each edge's place among the chosen ones or -1, and their matrix with nothing known."""
    number = np.full(edges, -1)
    for k in range(len(chosen)):
        number[chosen[k]] = k
    return number, np.full((len(chosen), len(chosen)), np.nan)


@kernel
def _enter(pairs: Array, backward: Array, values: Array, number: Array, angles: Array) -> None:
    for row in range(len(values)):
        n, m = number[np.uintp(pairs[row, 0])], number[np.uintp(pairs[row, 1])]
        if n < 0 or m < 0:
            continue
        n, m = np.uintp(n), np.uintp(m)
        angle, earlier = values[row] + np.pi * backward[row], angles[n, m]
        if earlier == earlier:  # the angle was read both ways round
            gap = angle + earlier - 2 * np.pi * np.rint((angle + earlier) / (2 * np.pi))
            angle = gap / 2 - earlier if gap == gap else -earlier
        angles[m, n], angles[n, m] = angle, -angle


@kernel
def _finish(directions: Array, angles: Array) -> bool:
    """Enter the diagonal, and the angles between edges of known direction. Says if all is known."""
    gaps = 0
    for m in range(len(angles)):
        row = angles[m]
        if directions[m] == directions[m]:
            for n in range(len(row)):
                if directions[n] == directions[n]:
                    row[n] = directions[m] - directions[n]
        row[m] = 0
        for n in range(len(row)):
            gaps += row[n] != row[n]
    return gaps == 0
