"""Walls as shared errors: each adds a delay, or a loss, and some noise to the links that cross it.

Which those are follows from the positions, so the fit and the crossings take turns. At the edge of
a wall's shadow the minimum for either side may lie on the other. So a node's crossings are those of
its *viewpoint*, which follows the node only where that lowers the cost.
"""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.noise.fit import Fit, refitted, updated
from locmds.noise.model import NoiseModel, Setting
from locmds.problem.problem import Problem

_ROUNDS = 8
_FEW_CHANGES = 0.002  # of the links: too few to change the walls' effects
_WILDEST = 25.0  # the most that a reading may cost, so that an outlier does not choose the side


def with_walls(batch: Batch, model: NoiseModel, setting: Setting) -> tuple[NoiseModel, Fit]:
    """The model of one trial with variables for the walls that its links cross, and a first fit."""
    positions = model.given.layout.positions(setting.state)
    shared = model.shared.with_walls(batch, crossings(batch, model.given, positions)[1])
    model = seen_from(batch, replace(model, shared=shared), positions)
    return model, refitted(model, setting, rounds=1)


def seen_from(batch: Batch, model: NoiseModel, viewpoints: Array) -> NoiseModel:
    """The model with the crossings of these places (1, n, d)."""
    rows, walls = crossings(batch, model.given, viewpoints)
    along = np.log1p(np.bincount(rows, minlength=model.present.size))[None]
    shared = model.shared.crossing(model.given.layout, rows, walls)
    return replace(model, shared=shared, along=along, viewpoints=viewpoints.copy())


def follow_crossings(batch: Batch, model: NoiseModel, fit: Fit) -> tuple[NoiseModel, Fit]:
    """A step of the crossings and one of the noise, until the crossings have settled."""
    for _ in range(_ROUNDS):
        moved = seen_from(batch, model, better_viewpoints(batch, model, fit.setting))
        if np.mean(moved.along != model.along) <= _FEW_CHANGES:
            break
        model, fit = moved, stepped(model, fit, moved, fit.setting.state)
    return model, fit


def stepped(model: NoiseModel, fit: Fit, moved: NoiseModel, state: Array) -> Fit:
    """Take a step of the noise, and solve from this state with the `moved` crossings."""
    setting = updated(model, fit, model.problem(fit.setting))
    return refitted(moved, setting._replace(state=state), rounds=0)


def better_viewpoints(batch: Batch, model: NoiseModel, setting: Setting) -> Array:
    """Each node's position or its viewpoint (1, n, d), whichever its readings suit better."""
    core, layout, costs = model.core(setting), model.given.layout, []
    effects, there = wall_effects(batch, model, setting), setting.state.copy()
    layout.positions(there)[:] = model.viewpoints
    counted = None
    for state in (there, setting.state):
        rows, walls = crossings(batch, model.given, layout.positions(state))
        delays = np.bincount(rows, effects[layout.term_of[rows], walls], model.present.size)
        counted = delays if counted is None else counted
        squares = core.weight * (core.chords(state) + counted - delays) ** 2
        costs.append(layout.count_at_nodes(np.minimum(squares, _WILDEST)))
    stays = (costs[0] < costs[1])[:, :, None]
    return np.where(stays, layout.positions(there), layout.positions(setting.state))


def wall_effects(batch: Batch, model: NoiseModel, setting: Setting) -> Array:
    """(terms, walls): what one crossing takes off a target."""
    assert batch.walls
    shared, values = model.shared, setting.shared[0]
    effects = np.zeros((len(model.fitted), batch.walls.count))
    means, own = shared.names == "walls", shared.names == "wall"
    effects[shared.term[means]] = values[means, None]
    effects[shared.term[own], shared.owner[own]] += values[own]
    return np.asarray(effects / model.stretch(setting).T)


def crossings(batch: Batch, given: Problem, positions: Array) -> tuple[Array, Array]:
    """The row and the wall of each that matters, at positions (1, n, d)."""
    assert batch.walls
    layout = given.layout
    _, rows, walls = batch.walls.crossings(layout.links, positions)
    kept = ((given.weight[0] > 0) & ~layout.angular)[rows]
    return rows[kept], walls[kept]
