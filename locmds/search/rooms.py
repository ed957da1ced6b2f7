"""Try each node in other rooms, where its links cross other walls.

Delays and losses push a first fit outward, often through a wall. A descent cannot bring a node
back, since it holds the crossings fixed.
"""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.walls import Walls
from locmds.noise.fit import Fit
from locmds.noise.model import NoiseModel
from locmds.noise.walls import recrossed
from locmds.problem.cut_out import CutOut, cut_out
from locmds.search.loop import best_among_neighbours
from locmds.search.nodes import descend, scattered_starts

_ROUNDS = 8  # each sharpens the walls' effects, which shows more nodes to be in the wrong room
_GAIN = 2.0  # of chi-square; less is a node that hovers at the edge of a wall's shadow
_FEW_MOVES = 0.02  # of the nodes: too few to change the walls' effects


def move_between_rooms(batch: Batch, model: NoiseModel, fit: Fit) -> tuple[NoiseModel, Fit]:
    """For one trial with walls."""
    assert batch.walls
    nodes = np.flatnonzero(batch.unknown.any(axis=1))
    for _ in range(_ROUNDS):
        problem, state = model.problem(fit.setting), fit.setting.state.copy()
        positions = problem.layout.positions(state)
        there, merit = positions.copy(), np.zeros(positions.shape[:2])
        for alone in cut_out(problem, state, 0 * nodes, nodes, 1):
            at = 0, nodes[alone.chosen]
            there[at], merit[at] = _Rooms(batch.walls, model, fit, alone).best()
        moving = best_among_neighbours(problem, np.where(merit < -_GAIN, merit, np.inf))
        if moving.any():
            positions[moving] = there[moving]
            model, fit = recrossed(batch, model, fit.setting._replace(state=state))
        if moving.sum() <= _FEW_MOVES * len(nodes):
            break
    return model, fit


class _Rooms:
    """Single nodes, whose readings are corrected for the walls that they cross from any place."""

    def __init__(self, walls: Walls, model: NoiseModel, fit: Fit, alone: CutOut) -> None:
        self.walls, self.alone = walls, alone
        effects = model.shared.wall_effects(fit.setting.shared[0], walls.wall.max() + 1)
        term = alone.problem.layout.term_of
        self.effects = effects[term] / model.stretch(fit.setting)[0, term, None]  # (rows, walls)
        self.raw = alone.problem.target[:, :, 0] + self._delays(alone.state)

    def best(self) -> tuple[Array, Array]:
        """Each node's best place, and its cost over that of the present one."""
        alone = self.alone
        place, now = alone.position(alone.state).copy(), alone.problem.costs(alone.state).sum(1)
        least, (centre, *around) = now.copy(), scattered_starts(alone)
        for start in (centre, *((centre + far) / 2 for far in around)):
            state, _ = descend(self._seen_from(alone.moved_to(start)), start)
            state, _ = descend(self._seen_from(state), alone.position(state))
            cost = self._seen_from(state).problem.costs(state).sum(axis=1)
            better = cost < least
            place[better], least[better] = alone.position(state)[better], cost[better]
        return place, least - now

    def _seen_from(self, state: Array) -> CutOut:
        target = self.alone.problem.target.copy()
        target[:, :, 0] = self.raw - self._delays(state)
        return self.alone._replace(problem=replace(self.alone.problem, target=target))

    def _delays(self, state: Array) -> Array:
        layout, delays = self.alone.problem.layout, np.zeros(self.alone.rows.shape)
        node, row, wall = self.walls.crossings(layout.links, layout.positions(state))
        np.add.at(delays, (node, row), self.effects[row, wall])
        return delays
