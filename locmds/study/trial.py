"""One trial of a study, on its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from locmds.arrays import Array
from locmds.core.convert import to_network
from locmds.core.network import Network
from locmds.errors import InputError
from locmds.io.scenarios import Point, read_scenario
from locmds.io.text import PathLike
from locmds.simulation.scene import Scene, chunks, draw
from locmds.solvers.tracked import timed_network


@dataclass(frozen=True)
class Trial:
    network: Network  # what a solver sees
    positions: Array  # (n, d), the truth
    headings: Array  # (n,), the truth
    swept: dict[str, Any]
    # With motion, the truth has a row per source and round, as a track has.
    ids: list[Any]
    times: Array | None


def simulate(scenario: PathLike | Mapping[str, Any], trial: int = 0, point: int = 0) -> Trial:
    """The network that `run` draws as this trial of this sweep point. Both count from 0."""
    points = read_scenario(scenario)[1]
    check_number("sweep point", point, len(points))
    scene = scene_of(points[point], trial)
    batch, swept = scene.batch, points[point].values
    network = to_network(batch, 0) if batch.time is None else timed_network(batch)
    return Trial(network, scene.positions[0], scene.heading[0], swept, list(batch.ids), batch.time)


def scene_of(point: Point, trial: int) -> Scene:
    check_number("trial", trial, point.scenario.trials)
    chunk = next(chunk for chunk in chunks(point.scenario) if trial in chunk)
    lane = trial - chunk.start
    return draw(point.scenario, chunk, point.surface).take(slice(lane, lane + 1))


def check_number(what: str, number: int, count: int) -> None:
    if not 0 <= number < count:
        raise InputError(f"there is no {what} {number}; they run from 0 to {count - 1}")
