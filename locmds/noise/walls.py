"""Walls as shared errors: each adds a delay, or a loss, and some noise to the links that cross it.

Which those are follows from the positions, so the fit and the crossings take turns.
"""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.noise.fit import Fit, refitted, settle
from locmds.noise.model import NoiseModel, Setting

_ROUNDS = 5  # a node beside a wall may change sides in every one
_FEW_CHANGES = 0.002  # of the links: then only such nodes are left


def fit_walls(batch: Batch, model: NoiseModel, setting: Setting) -> tuple[NoiseModel, Fit]:
    """Settle a setting, with the batch's walls if it has any. Then it must be of one trial."""
    if not batch.walls:
        return model, settle(model, setting)
    rows, walls = _crossings(batch, model, setting.state)
    model = _crossed(replace(model, shared=model.shared.with_walls(batch, walls)), rows, walls)
    return follow_crossings(batch, model, refitted(model, setting))


def follow_crossings(batch: Batch, model: NoiseModel, fit: Fit) -> tuple[NoiseModel, Fit]:
    for _ in range(_ROUNDS):
        crossed = _crossed(model, *_crossings(batch, model, fit.setting.state))
        if np.mean(crossed.along != model.along) <= _FEW_CHANGES:
            break
        model, fit = crossed, refitted(crossed, fit.setting)
    return model, fit


def recrossed(batch: Batch, model: NoiseModel, setting: Setting) -> tuple[NoiseModel, Fit]:
    """Settle a setting whose nodes have moved."""
    model = _crossed(model, *_crossings(batch, model, setting.state))
    return follow_crossings(batch, model, refitted(model, setting))


def _crossings(batch: Batch, model: NoiseModel, state: Array) -> tuple[Array, Array]:
    assert batch.walls
    layout = model.given.layout
    _, rows, walls = batch.walls.crossings(layout.links, layout.positions(state))
    kept = model.present[0, rows] & ~layout.angular[rows]
    return rows[kept], walls[kept]


def _crossed(model: NoiseModel, rows: Array, walls: Array) -> NoiseModel:
    layout = model.given.layout
    along = np.log1p(np.bincount(rows, minlength=len(layout.links)))[None]
    return replace(model, shared=model.shared.crossing(layout, rows, walls), along=along)
