"""Other places where nodes could be, each with its weight."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD

MOVED = 0.1  # of a typical link: a node that shifts by less in a move of others stays in its mode


class Modes(NamedTuple):
    """A list, with any number of entries for a node."""

    trial: Array
    node: Array
    gap: Array  # (modes, d) from the position that is reported
    excess: Array  # -2 ln of its odds against that one
    same_readings: Array  # whether it has the same outliers as that one

    @classmethod
    def none(cls, dim: int) -> "Modes":
        nobody = np.empty(0, int)
        return cls(nobody, nobody, np.empty((0, dim)), np.empty(0), np.empty(0, bool))

    @classmethod
    def joined(cls, *lists: "Modes") -> "Modes":
        return cls(*map(np.concatenate, zip(*lists, strict=True)))


class Rivals(NamedTuple):
    """For each node, the other minimum that would add most to its squared error, among those that
    are about as good, or else the best."""

    position: Array  # (trials, n, d)
    excess: Array  # (trials, n): its cost less that of the state; infinite if there is none

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> "Rivals":
        return cls(np.zeros(shape), np.full(shape[:2], np.inf))

    def offer(self, trials: Array, nodes: Array, here: Array, there: Array, excess: Array) -> None:
        held = self.excess[trials, nodes]
        new, old = _risk(there - here, excess), _risk(self.position[trials, nodes] - here, held)
        better = np.where(np.maximum(excess, held) < AS_GOOD, new > old, excess < held)
        trials, nodes = trials[better], nodes[better]
        self.position[trials, nodes], self.excess[trials, nodes] = there[better], excess[better]

    def record(
        self, trials: Array, here: Array, there: Array, excess: Array, taken: Array, size: Array
    ) -> None:
        """A move from `here` to `there` (trials, n, d) was tried, and `taken` by some nodes. In a
        tie the loser is a rival, and a clear gain does away with the earlier ones."""
        moved = np.linalg.norm(there - here, axis=2) > MOVED * size
        lane, node = np.nonzero(moved & taken & (excess < -AS_GOOD))
        self.excess[trials[lane], node] = np.inf
        tied = lane, node = np.nonzero(moved & (np.abs(excess) < AS_GOOD))
        ends = np.stack([here[tied], there[tied]])
        winner, loser = np.where(taken[tied][:, None], ends[::-1], ends)
        self.offer(trials[lane], node, winner, loser, np.abs(excess[tied]))

    def merge(self, other: "Rivals", here: Array) -> None:
        at = trials, nodes = np.nonzero(np.isfinite(other.excess))
        self.offer(trials, nodes, here[at], other.position[at], other.excess[at])

    def as_modes(self, here: Array) -> Modes:
        at = trials, nodes = np.nonzero(self.excess < AS_GOOD)
        gaps = self.position[at] - here[at]
        return Modes(trials, nodes, gaps, self.excess[at], np.ones(len(nodes), bool))


def _risk(gap: Array, excess: Array) -> Array:
    """The squared gap to a rival, times the chance that the rival is right."""
    odds = np.exp(-np.abs(excess) / 2)
    return np.asarray(np.vecdot(gap, gap) * odds / (1 + odds))
