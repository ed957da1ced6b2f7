"""What a study learns from the truth of a scene: bounds, and whether positions fit."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.inference.bound import cramer_rao
from locmds.inference.returned import Yardstick
from locmds.inference.verdicts import status_of
from locmds.models.kinds import BETWEEN_EDGES
from locmds.problem.build import likelihood, state_of
from locmds.simulation.scene import Scene
from locmds.simulation.scores import aligned
from locmds.solvers.base import Solver

_ANGLES_A_NODE = 4  # between edges, of each kind: enough to check a position, out of up to n⁴ / 8


class Truth:
    """A scene, and what follows from it for each choice of readings. Solvers share the work."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._bounds: dict[object, Array] = {}
        self._yardsticks: dict[object, Yardstick] = {}

    def bound(self, batch: Batch) -> Array:
        """The trace (trials, n) of each node's block."""
        if (key := self._choice(batch)) not in self._bounds:
            blocks = cramer_rao(batch, self.scene.positions, self.scene.heading)
            self._bounds[key] = np.maximum(np.einsum("tnaa->tn", blocks), 0)
        return self._bounds[key]

    def judged(self, solver: Solver, found: Estimates) -> Estimates:
        """With a status for each node, if the solver gave none. No second position is sought."""
        scene, batch = self.scene, solver.restricted(self.scene.as_drawn)
        if solver.gives_verdicts(batch):
            return found
        if (key := self._choice(batch)) not in self._yardsticks:
            batch = _thinned(batch)
            problem = likelihood(batch)
            state = state_of(problem, batch, scene.positions, scene.heading)
            self._yardsticks[key] = Yardstick.at_the_truth(batch, problem, state)
        placed = np.isfinite(found.positions.sum(axis=2))
        positions = np.where(placed[:, :, None], found.positions, np.nan)
        positions[:, batch.is_anchor] = batch.known[:, batch.is_anchor]
        as_scored = aligned(positions, scene.positions, bool(batch.is_anchor.any()))
        misfit = self._yardsticks[key].contradicts(as_scored)
        status = status_of(batch.is_anchor, placed, misfit, np.zeros_like(placed))
        return replace(found, positions=positions, status=status)

    def _choice(self, batch: Batch) -> object:
        """Equal for two restrictions of the scene that keep the same readings."""
        whole = self.scene.as_drawn.readings
        kept = (
            (kind, r is whole[kind] or r.present.tobytes()) for kind, r in batch.readings.items()
        )
        return batch.surface is None, *kept


def _thinned(batch: Batch) -> Batch:
    readings = dict(batch.readings)
    for kind in readings.keys() & BETWEEN_EDGES:
        r, step = readings[kind], len(readings[kind].links) // (_ANGLES_A_NODE * batch.nodes) + 1
        readings[kind] = replace(r, links=r.links[::step], value=r.value[:, ::step])
    return replace(batch, readings=readings)
