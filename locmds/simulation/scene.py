"""Draw trials from a scenario: the truth, and the batch that solvers see."""

from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, cast

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch, Readings
from locmds.core.bounds import Bounds
from locmds.models import noise
from locmds.models.geometry import RANGE, wrap
from locmds.models.kinds import BETWEEN_EDGES, KINDS
from locmds.models.signal import PathLoss, per_neper
from locmds.models.tilt import predict_tilted
from locmds.simulation.checks import expected_angles
from locmds.simulation.deployment import Site, deploy, deploy_on
from locmds.simulation.edge_angles import draw_edge_angles
from locmds.simulation.links import candidate_pairs
from locmds.simulation.motion import unrolled
from locmds.simulation.scenario import AngleNoise, Aoa, Range, RangeNoise, Rss, Scenario, Tdoa
from locmds.simulation.walls import crosses_wall, sum_over_walls
from locmds.surfaces.base import Surface

_RANGE_LAWS: dict[str, Any] = {
    "gaussian": noise.Gaussian,
    "proportional": noise.Proportional,
    "lognormal": noise.LogNormal,
    "gamma": noise.Gamma,
}
# Each of these has its own random stream, so that changing one leaves the others' draws alone.
# A stream's number is its place here, so new ones go last.
_STREAMS = (
    *(
        "anchors",
        "sources",
        "survey",
        "loss",
        "headings",
        "blocked",
        "outliers",
        "heights",
        "clocks",
    ),
    *("range", "azimuth", "local_azimuth", "elevation", "rss", "tdoa"),
    *("wall_delay", "wall_loss_db", "tilts", "erasures"),
    *KINDS,
)
_ANGLES_AT_ONCE = 2**22  # between edges, in a chunk
_bounded_law = cache(noise.VonMises.from_bounding_angle)  # it solves an equation


@dataclass(frozen=True)
class Scene:
    positions: Array  # (trials, n, d), the truth
    heading: Array  # (trials, n), the truth
    batch: Batch  # with the noise that solvers are told of
    as_drawn: Batch  # the same readings, with the noise that they really have

    def take(self, trials: Any) -> "Scene":
        return Scene(
            self.positions[trials],
            self.heading[trials],
            self.batch.take(trials),
            self.as_drawn.take(trials),
        )


def chunks(scenario: Scenario) -> list[range]:
    """The trials that are drawn together. The first chunks are short, for short studies.

    Their bounds depend on nothing but the kind and size of the network, and each is drawn whole, so
    a trial is the same however many are asked for.
    """
    size = min(2048, 2 ** int(np.log2(2**20 / scenario.nodes**2)))
    if scenario.nodes > 84 or scenario.motion:
        size = 1
    if scenario.region.surface:  # a trial takes far longer there
        size = min(size, 32)
    if angles := expected_angles(scenario, in_any_trial=size > 1):
        size = min(size, 2 ** int(np.log2(max(_ANGLES_AT_ONCE / angles, 1))))
    bounds = sorted({0, size // 16, *range(size // 2, scenario.trials + size, size)})
    return [range(first, after) for first, after in pairwise(bounds) if first < scenario.trials]


def draw(scenario: Scenario, chunk: range, surface: Surface | None = None) -> Scene:
    """The trials of one of the scenario's `chunks`."""

    def stream(name: str) -> np.random.Generator:
        return np.random.default_rng([scenario.seed, chunk.start, _STREAMS.index(name)])

    if scenario.motion:
        still, ids, time = unrolled(scenario, stream("sources"))
        scene = draw(still, chunk)
        batch, as_drawn = (replace(b, ids=ids, time=time) for b in (scene.batch, scene.as_drawn))
        return replace(scene, batch=batch, as_drawn=as_drawn)
    trials, anchors, spec = len(chunk), scenario.anchors.size, scenario.measurements.range
    geodesic, terrain = bool(spec and spec.path == "geodesic"), surface
    height_sigma = scenario.region.surface.height_sigma if scenario.region.surface else 0.0
    roles = {"anchors": scenario.anchors, "sources": scenario.sources}
    if surface:
        surface = surface.for_geodesics() if geodesic else surface
        placed = [deploy_on(nodes, surface, trials, stream(role)) for role, nodes in roles.items()]
        if height_sigma:
            up = surface.foot(placed[1].reshape(-1, 3))[1].reshape(placed[1].shape)
            lift = stream("heights").normal(0, height_sigma, (*up.shape[:2], 1))
            placed[1] += lift * (np.array([0, 0, 1]) if surface.level else up)
    else:
        site = Site(scenario.region)
        placed = [deploy(nodes, site, trials, stream(role)) for role, nodes in roles.items()]
    positions = np.concatenate(placed, axis=1)
    known = positions.copy()
    known[:, anchors:, : 2 if scenario.sources.known_height else 3] = np.nan
    if scenario.anchors.sigma:
        known[:, :anchors] = noise.Gaussian(scenario.anchors.sigma).sample(
            placed[0], stream("survey")
        )

    pairs, linked = candidate_pairs(scenario.links, positions, anchors)
    if scenario.links.loss:
        linked &= stream("loss").random(linked.shape) >= scenario.links.loss
    if not scenario.links.through_walls:
        linked &= ~crosses_wall(site.walls, pairs, positions)
    distances = RANGE.predict(pairs, positions)
    if surface:
        trial, row = np.nonzero(linked)
        ends = positions[trial, pairs[row].T]
        if geodesic:
            distances[linked] = surface.geodesics(*ends).length
        if (mast := scenario.links.line_of_sight) is not None:
            linked[trial, row] = ~cast(Any, terrain).hides(*(ends + np.array([0, 0, mast])))
        linked &= distances < (scenario.links.radius or np.inf)
        distances[~linked] = 1.0

    def through_walls(key: str) -> Array:
        """(trials, m): for each link, the sum of its walls' draws of a key of the region."""
        if (interval := getattr(scenario.region, key)) is None:
            return np.broadcast_to(0.0, distances.shape)
        amounts = stream(key).uniform(interval[0], interval[1], (trials, site.walls.count))
        return sum_over_walls(site.walls, pairs, positions, amounts)

    readings: dict[str, Readings] = {}
    delays = through_walls("wall_delay")
    heading, told = np.zeros(positions.shape[:2]), np.full(positions.shape[:2], np.nan)
    tilt = None
    if spec:
        law = range_law(spec)
        value = law.sample(distances, stream("range")) + delays
        crossed = partial(crosses_wall, site.walls, pairs, positions) if not surface else None
        _spoil(value, spec, crossed, distances, stream("blocked"), stream("outliers"))
        if scenario.measurements.edge_angles:
            np.copyto(value, distances, where=pairs[:, 1] < anchors)
        value[~linked] = np.nan
        readings["range"] = Readings(pairs, value, law)
    if aoa := scenario.measurements.aoa:
        if aoa.frame == "local":
            heading = stream("headings").uniform(-np.pi, np.pi, heading.shape)
            if aoa.anchor_headings == "known":
                told[:, :anchors] = heading[:, :anchors]
        links, heard = _sightings(aoa, pairs, linked, anchors)
        if aoa.tilted:
            tilt = _tilts(aoa, heading.shape, anchors, stream("tilts"))
        for kind in scenario.bearings:
            model, readers = KINDS[kind].model, links[:, 0]
            if tilt is not None:
                value = predict_tilted(
                    model, links, positions, heading[:, readers], tilt[:, readers]
                )
            else:
                value = model.predict(links, positions)
                if KINDS[kind].offset == "heading":
                    value -= heading[:, readers]
            value = wrap(angle_law(aoa).sample(value, stream(kind)))
            value[~heard] = np.nan
            readings[kind] = Readings(links, value, angle_law(aoa))

    path_loss = PathLoss()
    if rss := scenario.measurements.rss:
        law, path_loss = noise.Gaussian(rss.sigma_db), PathLoss(rss.p0, rss.exponent)
        value = law.sample(rss.p0 - per_neper(rss.exponent) * np.log(distances), stream("rss"))
        value -= through_walls("wall_loss_db")
        readings["rss"] = Readings(pairs, np.where(linked, value, np.nan), law)
    if tdoa := scenario.measurements.tdoa:
        heard = (pairs[:, 0] < anchors) & (pairs[:, 1] >= anchors)
        links, law = pairs[heard, ::-1], noise.Gaussian(tdoa.sigma)
        clock = np.unique(links[:, 0], return_inverse=True)[1]
        value = law.sample(distances[:, heard], stream("tdoa")) + delays[:, heard]
        value -= stream("clocks").uniform(0, distances.max(), positions.shape[:2])[:, links[:, 0]]
        readings["tdoa"] = Readings(links, np.where(linked[:, heard], value, np.nan), law, clock)
    if angles := scenario.measurements.edge_angles:
        streams = stream("adoa"), stream("erasures")
        readings |= draw_edge_angles(
            angles, angle_law(angles), pairs, linked, positions, anchors, streams
        )

    as_drawn = Batch(
        scenario.ids,
        known,
        told,
        readings,
        scenario.anchors.sigma,
        surface,
        geodesic,
        height_sigma,
        path_loss,
        tilt=tilt,
    )
    return Scene(positions, heading, _as_assumed(as_drawn, scenario), as_drawn)


def _sightings(aoa: Aoa, pairs: Array, linked: Array, anchors: int) -> tuple[Array, Array]:
    links, heard = np.concatenate([pairs, pairs[:, ::-1]]), np.hstack([linked, linked])
    kept = (links[:, 0] < anchors) | (aoa.at == "all")
    return links[kept], heard[:, kept]


def _tilts(aoa: Aoa, shape: tuple[int, ...], anchors: int, rng: np.random.Generator) -> Array:
    """(trials, n, 2): the pitch and roll of each device that reads angles."""
    lowest, highest = np.radians([aoa.pitch_deg or [0, 0], aoa.roll_deg or [0, 0]]).T
    tilts = rng.uniform(lowest, highest, (*shape, 2))
    if aoa.at == "anchors":
        tilts[:, anchors:] = 0
    return tilts


def _spoil(
    ranges: Array,
    spec: Range,
    crossed: Any,
    distances: Array,
    for_blocking: np.random.Generator,
    for_outliers: np.random.Generator,
) -> None:
    """Lengthen the blocked ranges, and replace the outliers."""
    if blocked := spec.blocked:
        if blocked.law == "exponential":
            bias = for_blocking.exponential(blocked.bias[0], ranges.shape)
        else:
            bias = for_blocking.uniform(blocked.bias[0], blocked.bias[1], ranges.shape)
        if blocked.share is None:
            ranges += bias * crossed()
        else:
            ranges += bias * (for_blocking.random(ranges.shape) < blocked.share)
    if outliers := spec.outliers:
        wild = for_outliers.uniform(0, outliers.max or distances.max(), ranges.shape)
        np.copyto(ranges, wild, where=for_outliers.random(ranges.shape) < outliers.share)


def _as_assumed(batch: Batch, scenario: Scenario) -> Batch:
    readings, assume = dict(batch.readings), scenario.assume
    for kind, drawn in batch.readings.items():
        section = "aoa" if KINDS[kind].model.angular else kind
        spec = getattr(assume, "edge_angles" if kind in BETWEEN_EDGES else section)
        if spec == "unknown":
            readings[kind] = replace(drawn, noise=None)
        elif isinstance(spec, RangeNoise):
            readings[kind] = replace(drawn, noise=range_law(spec))
        elif isinstance(spec, AngleNoise):
            readings[kind] = replace(drawn, noise=angle_law(spec))
        elif isinstance(spec, Rss | Tdoa):
            sigma = spec.sigma_db if isinstance(spec, Rss) else spec.sigma
            readings[kind] = replace(drawn, noise=noise.Gaussian(sigma))
    if rss := assume.rss:
        batch = replace(
            batch, path_loss=PathLoss() if rss == "unknown" else PathLoss(rss.p0, rss.exponent)
        )
    if assume.region:
        site, ceiling = Site(scenario.region), scenario.region.ceiling
        batch = replace(
            batch, bounds=Bounds.of(ceiling and 0, ceiling, site.floor or site.outline, site.dim)
        )
    if assume.walls:
        batch = replace(batch, walls=Site(scenario.region).walls)
    if assume.link_radius:
        batch = replace(batch, link_radius=scenario.links.radius)
    survey = batch.anchor_sigma if assume.anchor_sigma is None else assume.anchor_sigma
    return replace(batch, readings=readings, anchor_sigma=survey)


def range_law(spec: RangeNoise) -> noise.NoiseLaw:
    if callable(spec.law):
        return noise.OwnLaw(spec.sigma, spec.law)
    law: noise.NoiseLaw = _RANGE_LAWS[spec.law](spec.sigma)
    return law


def angle_law(spec: AngleNoise) -> noise.VonMises:
    if spec.bound_deg is not None:
        return _bounded_law(float(np.radians(spec.bound_deg)))
    return noise.VonMises(float(np.radians(spec.sigma_deg or 0)))
