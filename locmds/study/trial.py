"""One trial of a study, on its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from locmds.arrays import Array
from locmds.core.convert import to_network
from locmds.core.network import Network
from locmds.errors import InputError
from locmds.io.scenarios import read_scenario
from locmds.io.text import PathLike
from locmds.simulation.scene import chunks, draw


@dataclass(frozen=True)
class Trial:
    network: Network  # what a solver sees
    positions: Array  # (n, d), the truth
    headings: Array  # (n,), the truth
    swept: dict[str, Any]


def simulate(scenario: PathLike | Mapping[str, Any], trial: int = 0, point: int = 0) -> Trial:
    """The network that `run` draws as this trial of this sweep point. Both count from 0."""
    points = read_scenario(scenario)[1]
    if not 0 <= point < len(points):
        raise InputError(f"there is no sweep point {point}; they run from 0 to {len(points) - 1}")
    chosen = points[point].scenario
    if not 0 <= trial < chosen.trials:
        raise InputError(f"there is no trial {trial}; they run from 0 to {chosen.trials - 1}")
    chunk = next(chunk for chunk in chunks(chosen) if trial in chunk)
    scene, lane = draw(chosen, chunk, points[point].surface), trial - chunk.start
    network = to_network(scene.batch, lane)
    return Trial(network, scene.positions[lane], scene.heading[lane], points[point].values)
