"""Walls as shared errors: each adds a delay, or a loss, and some noise to the links that cross it.

Which those are follows from the positions, so the fit and the crossings take turns.
"""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.noise.fit import Fit, refitted
from locmds.noise.model import NoiseModel, Setting

_ROUNDS = 5  # a node beside a wall may change sides in every one
# Only such nodes are left when so few links change, or when few do and a round hardly lessens them.
_NO_CHANGES, _FEW_CHANGES, _STALLED = 0.002, 0.01, 0.75


def with_walls(batch: Batch, model: NoiseModel, state: Array) -> NoiseModel:
    """The model of one trial, with variables for the walls that its links cross."""
    walls = _crossings(batch, model, state)[1]
    return replace(model, shared=model.shared.with_walls(batch, walls))


def recrossed(batch: Batch, model: NoiseModel, setting: Setting) -> tuple[NoiseModel, Fit]:
    """Settle a setting whose nodes have moved."""
    model = _crossed(model, *_crossings(batch, model, setting.state))
    return follow_crossings(batch, model, refitted(model, setting))


def follow_crossings(batch: Batch, model: NoiseModel, fit: Fit) -> tuple[NoiseModel, Fit]:
    before = 1.0
    for _ in range(_ROUNDS):
        crossings = _crossings(batch, model, fit.setting.state)
        changed = float(np.mean(_log_counts(model, crossings[0]) != model.along))
        if changed <= _NO_CHANGES or _STALLED * before < changed <= _FEW_CHANGES:
            break
        model, before = _crossed(model, *crossings), changed
        fit = refitted(model, fit.setting)
    return model, fit


def _crossings(batch: Batch, model: NoiseModel, state: Array) -> tuple[Array, Array]:
    assert batch.walls
    layout = model.given.layout
    _, rows, walls = batch.walls.crossings(layout.links, layout.positions(state))
    kept = model.present[0, rows] & ~layout.angular[rows]
    return rows[kept], walls[kept]


def _crossed(model: NoiseModel, rows: Array, walls: Array) -> NoiseModel:
    shared = model.shared.crossing(model.given.layout, rows, walls)
    return replace(model, shared=shared, along=_log_counts(model, rows))


def _log_counts(model: NoiseModel, rows: Array) -> Array:
    return np.log1p(np.bincount(rows, minlength=model.present.size))[None]
