"""Nodes that lie well within range of each other, yet have no link: the sign of a fold.

Walls take links away too. So this only says where to look, and which of two layouts that fit
about equally well to report first. It is no part of the cost or of a verdict.
"""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.models.odds import AS_GOOD
from locmds.numerics.growth import LONGER_LINKS, SAMPLED_LINKS
from locmds.problem.problem import Problem

_MOST_NEIGHBOURS = 40  # that are looked at
_SAMPLED_NODES = 500  # enough to tell whether crowding is usual
_RIM = 0.25  # of the reach: a stranger counts fully once it is this far inside
_CROWDED = 0.7  # strangers: nearly one that is well within the reach
# If more than this share and number of the nodes are crowded, links go missing for other causes.
_USUAL_SHARE, _USUAL_NUMBER = 0.4, 5
_STRANGER_COST = 6.0  # chi-square: one link in twenty may be lost


class Spacing(NamedTuple):
    # (trials,): within which nodes nearly always have a link; zero if they often lack one
    reach: Array

    @classmethod
    def of(cls, problem: Problem, state: Array, may_fold: bool) -> "Spacing":
        if not may_fold:
            return cls(np.zeros(len(state)))
        layout = problem.layout
        rows = np.flatnonzero(layout.ranging)[:: 1 + len(layout.links) // SAMPLED_LINKS]
        present = problem.weight[:, rows] > 0
        lengths = np.sort(problem.lengths(state)[:, rows] * present)
        longer = (LONGER_LINKS * present.sum(axis=1)).astype(int)
        reach = lengths[np.arange(len(state)), -1 - longer]
        sample = np.arange(layout.nodes) % (1 + layout.nodes // _SAMPLED_NODES) == 0
        crowded = cls(reach).crowded(problem, state, sample).sum(axis=1)
        return cls(reach * (crowded < _USUAL_SHARE * sample.sum() + _USUAL_NUMBER))

    def take(self, trials: Array) -> "Spacing":
        return Spacing(self.reach[trials])

    def crowded(self, problem: Problem, state: Array, chosen: Array) -> Array:
        """Which of the chosen nodes (trials, n) lie too near a stranger."""
        here = problem.layout.positions(state)
        return np.asarray(self._crowding(problem, here, here, chosen - 1)[0] > _CROWDED)

    def penalty(self, problem: Problem, state: Array, there: Array, group: Array) -> Array:
        """What to add (trials, n) to the cost of moving each numbered group to `there`."""
        penalty = np.zeros(there.shape[:2])
        if self.reach.any():
            before, after = self._crowding(problem, problem.layout.positions(state), there, group)
            trial, node = np.nonzero(np.broadcast_to(group >= 0, penalty.shape))
            label = trial * (group.max() + 1) + np.broadcast_to(group, penalty.shape)[trial, node]
            change = np.bincount(label, _STRANGER_COST * (after - before)[trial, node])[label]
            penalty[trial, node] = np.clip(change, -AS_GOOD, AS_GOOD)
        return penalty

    def _crowding(self, problem: Problem, here: Array, there: Array, group: Array) -> Array:
        layout, found = problem.layout, np.zeros((2, *here.shape[:2]))
        starts, order = layout.link_incidence
        _count_strangers(
            starts,
            order,
            layout.links.ravel(),
            problem.weight,
            layout.movable,
            np.stack([here, there]),
            np.array(np.broadcast_to(group, here.shape[:2]), np.int64, order="C"),
            self.reach,
            np.full(layout.nodes, -1),
            found,
        )
        return found


@kernel
def _count_strangers(
    starts: Array,
    order: Array,
    ends: Array,
    weight: Array,
    movable: Array,
    layouts: Array,
    group: Array,
    reach: Array,
    seen: Array,
    found: Array,
) -> None:
    """Before and after each group moves on its own. A stranger is two links away, by way of a
    source."""
    visit = -1
    for trial in range(len(weight)):
        for node in range(len(seen) if reach[trial] > 0 else 0):
            if group[trial, node] < 0:
                continue
            visit += 1
            seen[node] = visit
            for k in range(starts[node], starts[node + 1]):
                if weight[trial, order[k] // 2] > 0:
                    seen[ends[order[k] ^ 1]] = visit
            looked = 0
            for k in range(starts[node], starts[node + 1]):
                via, present = ends[order[k] ^ 1], weight[trial, order[k] // 2] > 0
                if not present or not movable[via] or looked > _MOST_NEIGHBOURS:
                    continue
                looked += 1
                for second in range(starts[via], starts[via + 1]):
                    far = ends[order[second] ^ 1]
                    if seen[far] == visit or weight[trial, order[second] // 2] == 0:
                        continue
                    seen[far] = visit
                    for when in range(2):
                        along, square = when * (group[trial, far] == group[trial, node]), 0.0
                        for axis in range(layouts.shape[3]):
                            gap = (
                                layouts[when, trial, node, axis] - layouts[along, trial, far, axis]
                            )
                            square += gap * gap
                        if square < reach[trial] ** 2:
                            depth = (1 - np.sqrt(square) / reach[trial]) / _RIM
                            found[when, trial, node] += min(depth, 1.0) ** 2
