"""Sources that move. A trial is unrolled into a still network with a node per source and round."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.limits import LIMITS
from locmds.simulation.deployment import Site, deploy
from locmds.simulation.scenario import Motion, Scenario

_STRIDE = 0.5  # metres: about how far a walk goes between two checks of the walls
_TRIES = 200  # draws for each stride of a walk, before the region counts as too tight


def motion_conflicts(scenario: Scenario) -> Iterator[tuple[tuple[str | int, ...], str]]:
    if not (motion := scenario.motion):
        return
    aoa, anchors = scenario.measurements.aoa, scenario.anchors.size
    if scenario.region.surface or scenario.measurements.edge_angles or not anchors:
        yield ("motion",), "motion needs anchors, and no surface or edge_angles"
    if scenario.links.between == "all":
        yield ("links", "between"), "sources that move are linked to anchors only"
    if aoa and aoa.frame == "local" and aoa.at == "all":
        yield ("measurements", "aoa"), "sources that move have no heading; add at: anchors"
    copies = motion.rounds * scenario.sources.size
    for what, count in (("nodes", copies), ("readings", copies * anchors * len(scenario.kinds))):
        if count > LIMITS[what]:
            yield ("motion",), f"{count:,} {what} a trial is past the limit of {LIMITS[what]:,}"
    for name, points in _routes(scenario).items():
        if name not in scenario.sources.ids("S"):
            yield ("motion", "waypoints", name), f"there is no source '{name}'"
        if any(len(point) != scenario.region.dim for point in points):
            yield ("motion", "waypoints"), f"a waypoint needs {scenario.region.dim} coordinates"


def _routes(scenario: Scenario) -> dict[str, Any]:
    waypoints = scenario.motion and scenario.motion.waypoints
    if isinstance(waypoints, list):
        return dict.fromkeys(scenario.sources.ids("S"), waypoints)
    return waypoints or {}


def unrolled(scenario: Scenario, rng: np.random.Generator) -> tuple[Scenario, list[str], Array]:
    """The still scenario of one trial, with each of its nodes' id and time."""
    motion, sources, site = scenario.motion, scenario.sources, Site(scenario.region)
    assert motion
    times, routes = np.arange(motion.rounds) / motion.rate, _routes(scenario)
    paths = [
        _along([start, *routes[name]], motion.speed * times)
        if name in routes
        else _walk(start, site, motion, speeds(scenario), rng)
        for name, start in zip(sources.ids("S"), deploy(sources, site, 1, rng)[0], strict=True)
    ]
    points = np.stack(paths, axis=1).reshape(-1, site.dim).tolist()
    still = {
        "motion": None,
        "sources": sources.model_copy(update={"at": points, "count": None, "z": None}),
        "links": scenario.links.model_copy(update={"between": "anchors_and_sources"}),
    }
    ids = scenario.anchors.ids("A") + sources.ids("S") * motion.rounds
    time = np.append(np.full(scenario.anchors.size, np.nan), times.repeat(sources.size))
    return scenario.model_copy(update=still), ids, time


def speeds(scenario: Scenario) -> Array:
    """The RMS speed (d,) along each axis. A source that is given a height keeps it."""
    assert scenario.motion
    moves = np.ones(scenario.region.dim)
    moves[2:] = not (scenario.sources.known_height or scenario.sources.z)
    return np.asarray(scenario.motion.speed * moves / np.sqrt(moves.sum()))


def transition(motion: Motion) -> tuple[Array, Array]:
    """F and Q (2, 2) for one round and one axis, of a walk whose RMS speed is 1.

    The velocity forgets itself in a time T: dv = -v/T dt + sqrt(2/T) dW, and dx = v dt.
    """
    from scipy.linalg import expm

    drift = np.array([[0, 1], [0, -1 / motion.persistence]])
    noise = np.diag([0, 2 / motion.persistence])
    # Van Loan's method overflows on a step far longer than T, so a short step is doubled.
    doublings = max(int(np.ceil(-np.log2(motion.rate * motion.persistence))), 0)
    both = expm(np.block([[-drift, noise], [0 * drift, drift.T]]) / motion.rate / 2**doublings)
    step, spread = both[2:, 2:].T, both[2:, 2:].T @ both[:2, 2:]
    for _ in range(doublings):
        step, spread = step @ step, step @ spread @ step.T + spread
    return step, spread


def _along(route: list[Any], travelled: Array) -> Array:
    """From the start through the waypoints, and then round them again and again."""
    corners = np.array([*route, route[1]])
    marks = np.append(0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum())
    lap = (marks[-1] - marks[1]) or np.inf
    travelled = np.where(
        travelled < marks[1], travelled, marks[1] + np.fmod(travelled - marks[1], lap)
    )
    return np.column_stack([np.interp(travelled, marks, axis) for axis in corners.T])


def _walk(
    start: Array, site: Site, motion: Motion, speed: Array, rng: np.random.Generator
) -> Array:
    """A walk that meets a wall is taken back and drawn again. A bounce would be no part of the
    model that the posterior bound assumes."""
    import shapely

    step, spread = transition(motion)
    root, walls = np.linalg.cholesky(spread), shapely.MultiLineString(list(site.walls.lines))
    shapely.prepare(walls)
    stride = max(round(_STRIDE / motion.speed * motion.rate), 1)
    crossing = (site.high - site.low)[:2].min() / motion.speed
    memory = max(round(min(motion.persistence, crossing) * motion.rate / stride), 4)  # strides
    states = np.empty((motion.rounds, 2, site.dim))  # position and velocity
    done = furthest = 0
    for _ in range(_TRIES * (motion.rounds // stride + 10)):
        if not done:
            states[0] = start, speed * rng.normal(size=site.dim)
        end = min(done + stride, motion.rounds - 1)
        for k, kick in enumerate(root @ rng.normal(size=(end - done, 2, site.dim)), done):
            states[k + 1] = step @ states[k] + speed * kick
        points = states[done : end + 1, 0]
        if site.contains(points).all() and not walls.crosses(shapely.LineString(points[:, :2])):
            if end == motion.rounds - 1:
                return states[:, 0]
            done, furthest = end, max(end, furthest)
        else:
            # Going back only a little would leave a walk that creeps along the walls.
            back = stride * int(rng.random() * memory)
            done = max(done - back, furthest - stride * memory, 0)
    raise InputError(
        f"a source that starts at {start.round(2).tolist()} finds no walk inside the region. "
        "Start it inside, or lower motion.speed or motion.persistence."
    )
