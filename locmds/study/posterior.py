"""The posterior Cramér-Rao bound of a random walk (Tichavský, Muravchik and Nehorai, 1998).

With J the Fisher information of a round's readings at the true position, a filter's bound is
P = ((F P F' + Q)⁻¹ + J)⁻¹, round by round. A smoother's follows from those by Rauch, Tung and
Striebel's backward pass.
"""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.inference.bound import cramer_rao
from locmds.simulation.deployment import Site
from locmds.simulation.motion import speeds, transition
from locmds.simulation.scenario import Scenario
from locmds.simulation.scene import Scene

_VAGUE = 10.0  # diagonals of the region: the sigma of a position of which nothing is known
_STILL = 1e-4  # of the speed, along an axis that is kept; it keeps the covariances invertible


def posterior_bound(scenario: Scenario, scene: Scene, causal: bool) -> Array:
    """The trace (1, n) of each node's block, as for a still network."""
    assert scenario.motion
    vague = _VAGUE * Site(scenario.region).diagonal
    sought = np.flatnonzero(scene.batch.unknown[-1])
    dim, anchors = len(sought), scenario.anchors.size
    information = _information(scene, vague)[:, sought][:, :, sought]
    information = information.reshape(scenario.motion.rounds, -1, dim, dim)
    variance = np.diag(np.maximum(speeds(scenario)[sought], _STILL * scenario.motion.speed) ** 2)
    step, spread = transition(scenario.motion)
    step, spread = np.kron(step, np.eye(dim)), np.kron(spread, variance)
    first = np.kron(np.diag([vague**2, 0]), np.eye(dim)) + np.kron(np.diag([0, 1]), variance)
    information = np.pad(information, ((0, 0), (0, 0), (0, dim), (0, dim)))
    before, after = np.empty((2, *information.shape))
    for k, gained in enumerate(information):
        before[k] = step @ after[k - 1] @ step.T + spread if k else first
        updated = np.linalg.solve(np.eye(2 * dim) + before[k] @ gained, before[k])
        after[k] = (updated + updated.mT) / 2
    if not causal:
        gains = np.linalg.solve(before[1:], step @ after[:-1]).mT
        for k in reversed(range(len(gains))):
            after[k] += gains[k] @ (after[k + 1] - before[k + 1]) @ gains[k].mT
    traces = np.einsum("tsaa->ts", after[..., :dim, :dim]).clip(min=0)
    return np.append(np.zeros(anchors), traces)[None]


def _information(scene: Scene, vague: float) -> Array:
    """J (rounds x sources, d, d), with the anchors' places and headings taken as known.

    A round may have too few readings for a bound of its own. So each source is bounded as an anchor
    that was surveyed only vaguely, and that prior is then taken off again.
    """
    batch, moving = scene.as_drawn, ~scene.batch.is_anchor
    surveyed = replace(
        batch, known=scene.positions, heading=scene.heading, anchor_sigma=vague * moving
    )
    bound = cramer_rao(surveyed, scene.positions, scene.heading)[0, moving]
    return np.asarray(np.linalg.inv(bound) - np.eye(batch.dim) / vague**2)
