"""Try each node in other rooms, where its links cross other walls.

Delays and losses push a first fit outward, often through a wall. A descent cannot bring a node
back, since it holds the crossings fixed.
"""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.odds import AS_GOOD
from locmds.noise.fit import Fit, refitted
from locmds.noise.model import NoiseModel, Setting
from locmds.noise.walls import (
    better_viewpoints,
    follow_crossings,
    seen_from,
    stepped,
    wall_effects,
    with_walls,
)
from locmds.problem.cut_out import CutOut, cut_out
from locmds.search.loop import best_among_neighbours
from locmds.search.modes import Modes
from locmds.search.nodes import descend, scattered_starts
from locmds.starts.simple import centroids

_ROUNDS = 8  # each sharpens the walls' effects, which shows more nodes to be in the wrong room
_STEPS = 2  # from each start, of a descent and the crossings at its end
_GAIN = 2.0  # of chi-square; less is a node that hovers at the edge of a wall's shadow
_FEW_MOVES = 0.02  # of the nodes: too few to change the walls' effects


def fit_rooms(batch: Batch, model: NoiseModel, setting: Setting) -> tuple[NoiseModel, Fit]:
    """Settle one trial with walls. A loss multiplies a distance, so with RSS all nodes may be far
    out together, and the search is made from their weighted centroids too."""
    model, fit = with_walls(batch, model, setting)
    ends = [_climb(batch, model, fit)]
    if "rss" in batch.readings:
        inside = fit.setting._replace(state=_inside(batch, model, fit.setting.state))
        model = seen_from(batch, model, model.given.layout.positions(inside.state))
        ends.append(_climb(batch, model, refitted(model, inside)))
    return min(ends, key=lambda end: np.vecdot(end[1].assessment.cost, end[1].setting.factors)[0])


def other_rooms(batch: Batch, model: NoiseModel, fit: Fit) -> Modes:
    """The places across a wall, or out of its shadow, that fit a node about as well."""
    there, excess = _elsewhere(batch, model, fit, ~batch.is_anchor)
    at = trials, nodes = np.nonzero(excess < AS_GOOD)
    gaps = (there - model.given.layout.positions(fit.setting.state))[at]
    return Modes(trials, nodes, gaps, excess[at].clip(0), np.ones(len(nodes), bool))


def _climb(batch: Batch, model: NoiseModel, fit: Fit) -> tuple[NoiseModel, Fit]:
    layout = model.given.layout
    model, fit = follow_crossings(batch, model, fit)
    for _ in range(_ROUNDS):
        state, viewpoints = fit.setting.state.copy(), better_viewpoints(batch, model, fit.setting)
        costs = layout.count_at_nodes(model.problem(fit.setting).costs(state) - model.present)[0]
        there, excess = _elsewhere(batch, model, fit, ~batch.is_anchor & (costs > 0))
        moving = best_among_neighbours(model.given, np.where(excess < -_GAIN, excess, np.inf))
        layout.positions(state)[moving] = viewpoints[moving] = there[moving]
        moved = seen_from(batch, model, viewpoints)
        model, fit = moved, stepped(model, fit, moved, state)
        if moving.mean() <= _FEW_MOVES:
            break
    return model, refitted(model, fit.setting)


def _inside(batch: Batch, model: NoiseModel, state: Array) -> Array:
    state, positions = state.copy(), model.given.layout.positions
    positions(state)[0] = centroids(batch, positions(state)[0])
    return state


def _elsewhere(batch: Batch, model: NoiseModel, fit: Fit, chosen: Array) -> tuple[Array, Array]:
    """Each chosen node's best place with other crossings (1, n, d), and its excess cost (1, n)."""
    problem, state = model.problem(fit.setting), fit.setting.state
    there, excess = problem.layout.positions(state).copy(), np.full((1, batch.nodes), np.inf)
    nodes = np.flatnonzero(chosen)
    for alone in cut_out(problem, state, 0 * nodes, nodes, 1):
        at = 0, nodes[alone.chosen]
        there[at], excess[at] = _Rooms(batch, model, fit, alone).best_other()
    return there, excess


class _Rooms:
    """Single nodes, whose readings are corrected for the walls that they cross from any place."""

    def __init__(self, batch: Batch, model: NoiseModel, fit: Fit, alone: CutOut) -> None:
        assert batch.walls
        self.walls, self.alone, setting = batch.walls, alone, fit.setting
        self.effects = wall_effects(batch, model, setting)[alone.problem.layout.term_of]
        of_walls = np.isin(model.shared.names, ("wall", "walls"))
        counted = model.shared.border.added(setting.shared * of_walls)[0]
        counted /= model.stretch(setting)[0, model.given.layout.term_of]
        self.raw = alone.problem.target[:, :, 0] + counted[alone.rows]

    def best_other(self) -> tuple[Array, Array]:
        alone = self.alone
        place, now = alone.position(alone.state).copy(), alone.problem.costs(alone.state).sum(1)
        least, (centre, *around) = np.full(len(now), np.inf), scattered_starts(alone)
        for start in (centre, *((centre + far) / 2 for far in around)):
            state = alone.moved_to(start)
            seen = self._seen_from(state)
            for _ in range(_STEPS):
                state, _ = descend(seen, alone.position(state))
                seen = self._seen_from(state)
                cost, same = seen.problem.costs(state).sum(axis=1), seen.problem.weight == 0
                same |= np.isclose(seen.problem.target, alone.problem.target)[:, :, 0]
                better = ~same.all(axis=1) & (cost < least)
                place[better], least[better] = alone.position(state)[better], cost[better]
        return place, least - now

    def _seen_from(self, state: Array) -> CutOut:
        target = self.alone.problem.target.copy()
        target[:, :, 0] = self.raw - self._delays(state)
        return self.alone._replace(problem=replace(self.alone.problem, target=target))

    def _delays(self, state: Array) -> Array:
        layout, (count, width) = self.alone.problem.layout, self.alone.rows.shape
        node, row, wall = self.walls.crossings(layout.links, layout.positions(state))
        delays = np.bincount(node * width + row, self.effects[row, wall], count * width)
        return delays.reshape(count, width)
