"""A first path that needs no guess: each sweep of a tag's links is solved as if it stood still."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.models.odds import AS_GOOD
from locmds.problem.build import likelihood
from locmds.problem.spread import spare_rows, spread
from locmds.search.groups import mirror_groups
from locmds.search.loop import search
from locmds.search.nodes import move_nodes
from locmds.search.restarts import first_minimum
from locmds.tracking.sketch import Sketch
from locmds.tracking.sweeps import Sweeps

_LOOSE = 1e4  # the dilution of a snapshot that its readings do not pin down
_FIRST_STRIDE, _FEW = 8, 200  # of more sweeps than this, at first only every so many are solved
_STEP = 0.15  # of a typical link: between snapshots further apart, those skipped are solved too
_PLAUSIBLE = 3 * AS_GOOD  # for a rival, whose excess is by a rough sigma
_NEIGHBOURS = 4  # on either side of a snapshot, of which half must have a rival
_QUIETEST = 1e-2  # of a usual variance: the least that a snapshot is taken to have
_JUMP = 3.0  # the weight of a step's ln(1 + square), in the choice between rivals


class Snapshots(NamedTuple):
    """In the order of tag and time."""

    tag: Array
    time: Array
    places: Array  # (e, 2, d): the best one, and a rival or the same again; NaN if there is none
    excess: Array  # (e,) of the rival
    sound: Array  # (e,): whether it has readings to spare, and they agree

    @classmethod
    def of(cls, sweeps: Sweeps) -> "Snapshots":
        count, size = len(sweeps.tag), sweeps.batch.size[0, 0]
        places, excess = np.empty((count, 2, sweeps.batch.dim)), np.empty(count)
        sound = np.empty(count, bool)
        order = np.argsort(sweeps.tag, kind="stable")
        changes = np.diff(sweeps.tag[order], prepend=-1, append=-1) != 0
        ends = sweeps.sweep[order[changes[:-1] | changes[1:]]]  # each tag's first and last
        done = (sweeps.sweep % _FIRST_STRIDE == 0) | np.isin(sweeps.sweep, ends) | (count < _FEW)
        places[done], excess[done], sound[done] = _solved(sweeps.take(done))
        steps = np.linalg.norm(np.diff(places[order[done[order]]], axis=0), axis=2)
        far = np.append(~(steps.min(axis=1) < _STEP * size), False)[done[order].cumsum() - 1]
        if (more := np.isin(sweeps.sweep, sweeps.sweep[order[far]]) & ~done).any():
            places[more], excess[more], sound[more] = _solved(sweeps.take(more))
        kept = order[(done | more)[order]]
        return cls(sweeps.tag[kept], sweeps.time[kept], places[kept], excess[kept], sound[kept])

    @property
    def placed(self) -> Array:
        return np.asarray(np.isfinite(self.places[:, 0, 0]))

    @property
    def alone(self) -> Array:
        """Those that have a place and no rival."""
        return np.asarray(self.placed & (self.excess > _PLAUSIBLE))

    def sketches(self) -> list[Sketch]:
        """The smoothest way through the snapshots and their rivals, and any other way.

        Noise often merges a snapshot and its mirror image in the plane between them. A way could
        change sides there for nothing, so such a one is left out.
        """
        twofold = np.isfinite(self.excess) & self.placed
        around = np.convolve(twofold, np.ones(2 * _NEIGHBOURS + 1))[_NEIGHBOURS:-_NEIGHBOURS]
        kept = self.placed & (twofold | (around < _NEIGHBOURS))
        tag, time, places, excess, sound = (each[kept] for each in self)
        if not len(tag):
            return [Sketch(tag, time, places[:, 0])]
        choice = _viterbi(np.minimum(excess, _PLAUSIBLE), _jumps(tag, places))
        doubtful, rows = excess < _PLAUSIBLE, np.arange(len(tag))
        best, rival = (
            Sketch(tag, time, places[rows, way])
            .without_spikes(sound & ~doubtful)
            .without_excursions()
            for way in (choice, choice ^ doubtful)
        )
        return [best, rival] if doubtful.all() or (doubtful[1:] & doubtful[:-1]).any() else [best]

    def blind_time(self, tag: Array, time: Array) -> Array:
        """Where readings place no snapshot: 1 / (1 / a + 1 / b), for the seconds a and b to the
        nearest that they do place. Elsewhere zero."""
        if self.placed.all():
            return np.zeros(len(tag))
        keys = (self.tag + 1j * self.time)[self.placed]
        after, padded = keys.searchsorted(tag + 1j * time), np.concatenate([[-1], keys, [-1]])
        inverse = np.zeros(len(tag))
        for near in (padded[after], padded[after + 1]):
            inverse += (near.real == tag) / (np.abs(near.imag - time) + 1e-30)
        lost = np.diff(np.flatnonzero(self.placed), prepend=-1, append=len(self.tag)) - 1
        return np.where((lost[after] > 1) | (inverse == 0), 1 / (inverse + 1e-30), 0)


def _jumps(tag: Array, places: Array) -> Array:
    """The cost (e - 1, to, from) of each step: for its length, and for a change of sides."""
    squares = ((places[1:, :, None] - places[:-1, None]) ** 2).sum(axis=3)
    usual = np.median(squares.min(axis=(1, 2))) if len(squares) else 1.0
    sides = places[:, 0] - places[:, 1]
    sides /= np.linalg.norm(sides, axis=1, keepdims=True) + 1e-300
    alike = np.vecdot(sides[1:], sides[:-1])[:, None, None] * (2 * np.eye(2) - 1)
    costs = _JUMP * np.log1p(squares / (usual + 1e-30)) + _PLAUSIBLE * np.maximum(-alike, 0)
    return np.asarray(costs * (np.diff(tag) == 0)[:, None, None])


def _solved(sweeps: Sweeps) -> tuple[Array, Array, Array]:
    batch, first = sweeps.batch, sweeps.statics
    if not batch.readings:
        nothing = np.zeros(batch.nodes - first)
        return np.full((len(nothing), 2, batch.dim), np.nan), nothing, nothing > 0
    problem = likelihood(batch)
    found = first_minimum(batch, problem, restarts=False)
    spare = spare_rows(problem)[0]
    if (spare > 0).any():  # the tag's motion within a sweep adds to any stated noise
        level = np.median((found.cost[0] / spare.clip(1))[spare > 0])
        level = max(level, _QUIETEST if batch.fitted.all() else 1.0)
        problem = replace(problem, weight=problem.weight / level)
        found = found._replace(cost=found.cost / level)
    found, rivals = search(batch, problem, found, [move_nodes, mirror_groups])
    best, excess = problem.layout.positions(found.state)[0], rivals.excess[0]
    places = np.stack([best, np.where(np.isfinite(excess)[:, None], rivals.position[0], best)], 1)
    unheard = problem.layout.count_at_nodes(problem.weight > 0)[0] == 0
    places[unheard | ~(spread(problem, found.state).dilution[0] < _LOOSE)] = np.nan
    sound = (spare > 0) & (found.cost[0] < spare + AS_GOOD)
    return places[first:], excess[first:], sound[problem.layout.node_part[first:]]


@kernel
def _viterbi(excess: Array, jumps: Array) -> Array:
    """The choice (e,) of 0 or 1 with the least sum of `excess` at each 1, and of jumps (e - 1, to,
    from)."""
    came_from, choice = np.zeros((len(excess), 2), np.int64), np.zeros(len(excess), np.int64)
    first, second = 0.0, excess[0]
    for e in range(1, len(excess)):
        jump = jumps[e - 1]
        came_from[e, 0] = second + jump[0, 1] < first + jump[0, 0]
        came_from[e, 1] = second + jump[1, 1] < first + jump[1, 0]
        first, second = (
            min(first + jump[0, 0], second + jump[0, 1]),
            min(first + jump[1, 0], second + jump[1, 1]) + excess[e],
        )
    choice[-1] = second < first
    for e in range(len(excess) - 1, 0, -1):
        choice[e - 1] = came_from[e, choice[e]]
    return choice
