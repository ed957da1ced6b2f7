"""The error to expect of one tag over a floor, and where more anchors would help most."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.models.kinds import KINDS
from locmds.models.odds import AS_GOOD
from locmds.simulation.deployment import Site, deploy
from locmds.simulation.links import crosses_wall
from locmds.simulation.scenario import Nodes, Scenario
from locmds.simulation.scene import angle_law, range_law


class Sums(NamedTuple):
    """What anchors give each point. The sums of several anchors add up."""

    information: Array  # (..., points, d, d)
    moments: Array  # (..., points, d + 1, d + 1) of the anchors' places, for the mirror test
    bearings: Array  # (..., points)


@dataclass(frozen=True)
class Plan:
    site: Site
    points: Array  # (m, d)
    anchors: Array  # those given, then those suggested
    given: int
    horizontal: Array  # (m,) the bound on the error; NaN where no fix is possible
    vertical: Array
    ambiguous: Array


class Planner:
    """Links through a wall count unless the scenario blocks or lengthens them."""

    def __init__(self, scenario: Scenario, cells: int = 4000) -> None:
        measured = scenario.measurements
        if (
            scenario.region.surface
            or not measured.range
            or (
                measured.aoa
                and measured.aoa.frame == "local"
                and measured.aoa.anchor_headings == "unknown"
            )
        ):
            raise InputError(
                "plan needs a box or a polygon, ranges, and known headings for any angles"
            )
        self.scenario, self.site = scenario, Site(scenario.region)
        height = (
            scenario.sources.z
            or (self.site.dim == 3 and [min(1.0, self.site.high[2] / 2)] * 2)
            or None
        )
        self.points = self.site.lattice(cells, None if height is None else float(np.mean(height)))
        self._dim = 2 if scenario.sources.known_height else self.site.dim
        self._law = range_law(measured.range)
        if not self._law.sigma:
            raise InputError("plan needs a range sigma above zero")

    def sums(self, anchors: Array) -> Sums:
        """Of each anchor on its own."""
        scenario, count, dim = self.scenario, len(anchors), self._dim
        vectors = self.points - anchors[:, None]
        lengths = np.linalg.norm(vectors, axis=2) + 1e-3
        heard = lengths <= (scenario.links.radius or np.inf)
        ranging, aoa = scenario.measurements.range, scenario.measurements.aoa
        if not scenario.links.through_walls or (
            ranging and ranging.blocked and ranging.blocked.share is None
        ):
            pairs = np.argwhere(np.ones_like(heard)) + np.array([0, count])
            heard &= ~crosses_wall(
                self.site, np.ascontiguousarray(pairs), np.vstack([anchors, self.points])[None]
            ).reshape(heard.shape)
        weight = heard * self._law.information(lengths)
        information = np.zeros((*heard.shape, dim, dim))
        for kind in (kind for kind in scenario.kinds if kind not in ("rss", "tdoa")):
            slopes = KINDS[kind].model.gradient(vectors, 1e-3)[..., :dim]
            own = (
                weight
                if KINDS[kind].model.metric or aoa is None
                else heard * angle_law(aoa).information(lengths)
            )
            information += own[..., None, None] * slopes[..., None] * slopes[..., None, :]
        places = np.concatenate([-vectors[..., :dim], np.ones_like(lengths)[..., None]], axis=2)
        moments = (weight / lengths**2)[..., None, None] * places[..., None] * places[..., None, :]
        return Sums(information, moments, heard * float(aoa is not None))

    def judge(self, sums: Sums) -> tuple[Array, Array]:
        """Each point's variances (..., d), NaN without a fix, and whether a fix there is
        ambiguous."""
        stiffness = np.einsum("...aa->...", sums.information)[..., None, None] + 1e-12
        variances = np.linalg.inv(sums.information + 1e-9 * stiffness * np.eye(self._dim)).diagonal(
            0, -2, -1
        )
        variances = np.where(
            (variances * stiffness[..., 0]).max(axis=-1, keepdims=True) < 1e7, variances, np.nan
        )
        pull = sums.moments[..., -1, -1] + 1e-300
        centre = sums.moments[..., :-1, -1] / pull[..., None]
        scatter = (
            sums.moments[..., :-1, :-1]
            - pull[..., None, None] * centre[..., None] * centre[..., None, :]
        )
        thickness, axes = np.linalg.eigh(scatter)
        # The mirror image costs 4 h² T more, and is a minimum of its own when P h² > 8 T.
        height = np.vecdot(centre, axes[..., 0]) ** 2
        flips = (4 * height * thickness[..., 0] < AS_GOOD) & (pull * height > 8 * thickness[..., 0])
        return variances, flips & (sums.bearings == 0) & np.isfinite(variances[..., 0])

    def score(self, sums: Sums) -> Array:
        """The mean error, in which a point without a sure fix counts as a tenth of the site."""
        variances, ambiguous = self.judge(sums)
        worst = self.site.diagonal / 10
        return np.asarray(
            np.where(ambiguous, worst, np.fmin(np.sqrt(variances.sum(axis=-1)), worst)).mean(
                axis=-1
            )
        )


def total(sums: Sums, chosen: Array | list[int] | slice = slice(None)) -> Sums:
    return Sums(*(array[chosen].sum(axis=0) for array in sums))


def plan(scenario: Scenario, add: int = 0) -> Plan:
    fine, rng = Planner(scenario), np.random.default_rng(scenario.seed)
    given = deploy(scenario.anchors, fine.site, 1, rng)[0]
    anchors = (
        np.vstack([given, _suggest(Planner(scenario, 250), given, add, rng)]) if add else given
    )
    variances, ambiguous = fine.judge(total(fine.sums(anchors)))
    horizontal, vertical = (
        np.sqrt(variances[:, :2].sum(axis=1)),
        np.sqrt(variances[:, 2:].sum(axis=1)),
    )
    return Plan(fine.site, fine.points, anchors, len(given), horizontal, vertical, ambiguous)


def _suggest(planner: Planner, given: Array, count: int, rng: np.random.Generator) -> Array:
    """Exchange one anchor at a time for the best of a set of spots, from a few random layouts."""
    site = planner.site
    rim = deploy(Nodes(count=48, layout="perimeter"), site, 1, rng)[0, :, :2]
    spots = np.vstack([site.outline[:-1][:50], rim, site.lattice(40, 0.0)[:, :2]])
    if site.dim == 3:
        heights = planner.scenario.anchors.z or (0, site.high[2])
        spots = np.vstack(
            [np.pad(spots, ((0, 0), (0, 1)), constant_values=z) for z in set(heights)]
        )
    fixed, options, layouts = total(planner.sums(given)), planner.sums(spots), []
    for _ in range(3):
        chosen, score = rng.choice(len(spots), count).tolist(), np.inf
        for _ in range(3 * count):
            rest = total(options, chosen := chosen[1:])
            scores = planner.score(
                Sums(*(a + b + c for a, b, c in zip(fixed, rest, options, strict=True)))
            )
            chosen, score = [*chosen, int(scores.argmin())], scores.min()
        layouts.append((score, chosen))
    return np.asarray(spots[min(layouts)[1]])
