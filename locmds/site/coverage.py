"""The error to expect of one tag at each point of a floor.

It is that of least squares, to first order. Readings with gradients g, weights w = 1 / sigma² and
biases of mean b and variance v give, with J = sum(w g g'), the mean squared error

    J⁻¹ + J⁻¹ sum(w² v g g') J⁻¹ + s s',    where the shift s = J⁻¹ sum(w b g).

With TDoA, the tag's clock is one more unknown after its coordinates.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.models.kinds import KINDS
from locmds.models.noise import Gaussian, NoiseLaw
from locmds.models.odds import AS_GOOD
from locmds.models.signal import per_neper
from locmds.simulation.deployment import Site
from locmds.simulation.scenario import Scenario
from locmds.simulation.scene import angle_law, range_law
from locmds.simulation.walls import crosses_wall, sum_over_walls

TAG_HEIGHT = 1.0  # metres, unless it is given: at the belt, or on a trolley
_NEAR = 1e-3  # metres: keeps the gradients finite at an anchor
_ASIDE = (_NEAR, _NEAR / 3)  # a step that is along no usual wall
_RIDGE = 1e-9  # of the information's trace: makes it invertible without a fix
_FREE = 0.01 / _RIDGE  # a variance this many times 1 / trace is the ridge's doing
_ANCHORS_AT_ONCE = 64  # bounds the memory


class Sums(NamedTuple):
    """What anchors give each point. The sums of several anchors add up."""

    information: Array  # (..., u, u) for u unknowns: J
    pull: Array  # (..., u): sum(w b g)
    scatter: Array  # (..., u, u): sum(w² v g g')
    moments: Array  # (..., k, k) of the anchors' places, for the test of ambiguity
    heard: Array  # (...): how many anchors

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    def at(self, index: Any) -> "Sums":
        return Sums(*(array[index] for array in self))

    def total(self) -> "Sums":
        return Sums(*(array.sum(axis=0) for array in self))


class Coverage:
    """A scenario's readings over a lattice of about `cells` points."""

    def __init__(self, scenario: Scenario, cells: int) -> None:
        aoa = scenario.measurements.aoa
        if scenario.region.surface:
            raise InputError("plan needs a box, a polygon or walls, not a surface")
        if aoa and aoa.frame == "local" and aoa.anchor_headings == "unknown":
            raise InputError("plan needs anchor_headings: known for angles in a local frame")
        if aoa and aoa.tilted:
            raise InputError("plan needs level devices; leave out pitch_deg and roll_deg")
        self.scenario, self.site = scenario, Site(scenario.region)
        height = np.mean(scenario.sources.z or min(TAG_HEIGHT, self.site.high[-1] / 2))
        self.points = self.site.lattice(cells, float(height))
        if not len(self.points):
            raise InputError("no point at the tags' height lies in the region")
        # A point right on a wall would hear both of its sides unhindered.
        lines = shapely.MultiLineString(self.site.walls.lines)
        self.points[shapely.intersects_xy(lines.buffer(_NEAR / 10), *self.points.T[:2]), :2] += (
            _ASIDE
        )
        self.dim = 2 if scenario.sources.known_height else self.site.dim
        self._laws = dict(_laws(scenario))
        for kind, law in self._laws.items():
            if not law.sigma:
                raise InputError(f"plan needs a {kind} sigma above zero")
        # Ranges, which tell more, leave the mirror image as the only rival.
        self._rival_has_clock = "tdoa" in self._laws and "range" not in self._laws

    def of(self, anchors: Array) -> Sums:
        """(points, ...): of the anchors together."""
        sums = self.of_each(anchors[:_ANCHORS_AT_ONCE]).total()
        for first in range(_ANCHORS_AT_ONCE, len(anchors), _ANCHORS_AT_ONCE):
            sums = sums.plus(self.of_each(anchors[first : first + _ANCHORS_AT_ONCE]).total())
        return sums

    def of_each(self, anchors: Array) -> Sums:
        """(anchors, points, ...)."""
        vectors = self.points - anchors[:, None]
        lengths = np.linalg.norm(vectors, axis=2) + _NEAR
        heard = lengths <= (self.scenario.links.radius or np.inf)
        blocked, walls = self._walls_between(anchors, heard)
        if not self.scenario.links.through_walls:
            heard &= ~blocked
        unknowns = self.dim + ("tdoa" in self._laws)
        information, scatter = np.zeros((2, *heard.shape, unknowns, unknowns))
        pull, along = np.zeros((*heard.shape, unknowns)), np.zeros(heard.shape)
        for kind, law in self._laws.items():
            model, slopes = KINDS[kind].model, np.zeros_like(pull)
            slopes[..., : self.dim] = model.gradient(vectors, _NEAR)[..., : self.dim]
            slopes[..., self.dim :] = KINDS[kind].offset == "clock"
            weight = heard * law.information(lengths) * self._readings_of_a_link(kind)
            mean, variance = self._bias(kind, blocked, walls)
            information += _outer(weight, slopes)
            pull += (weight * mean)[..., None] * slopes
            scatter += _outer(weight**2 * variance, slopes)
            if not model.angular:  # its weight as a length
                along += weight if model.metric else weight / lengths**2
        places = [-vectors[..., : self.dim], *[lengths] * self._rival_has_clock]
        moments = _outer(along / lengths**2, np.dstack([*places, np.ones_like(lengths)]))
        return Sums(information, pull, scatter, moments, heard.astype(int))

    def judge(self, sums: Sums) -> tuple[Array, Array]:
        """The mean squared errors (..., d), NaN without a fix, and whether a fix is ambiguous."""
        trace = np.einsum("...aa->...", sums.information)[..., None] + np.finfo(float).eps
        ridge = _RIDGE * trace[..., None] * np.eye(sums.pull.shape[-1])
        inverse = np.linalg.inv(sums.information + ridge)[..., : self.dim, :]
        variances = inverse.diagonal(0, -2, -1)
        shifts = np.einsum("...ab,...b->...a", inverse, sums.pull)
        squares = variances + np.vecdot(inverse @ sums.scatter, inverse) + shifts**2
        fixed = (variances * trace < _FREE).all(axis=-1)
        ambiguous = np.zeros_like(fixed)
        if not self.scenario.measurements.aoa:  # a bearing tells a point from its rival
            ambiguous[fixed] = _has_rival(sums.moments[fixed], self._rival_has_clock)
        return np.where(fixed[..., None], squares, np.nan), ambiguous

    def _walls_between(self, anchors: Array, near: Array) -> tuple[Array, Array]:
        """(anchors, points): whether a `near` link meets a wall, and how many it crosses."""
        walls, positions = self.site.walls, np.vstack([anchors, self.points])[None]
        pairs = np.argwhere(near) + np.array([0, len(anchors)])
        blocked, count = np.zeros_like(near), np.zeros(near.shape)
        blocked[near] = crosses_wall(walls, pairs, positions)[0]
        count[near] = sum_over_walls(walls, pairs, positions, np.ones((1, walls.count)))[0]
        return blocked, count

    def _readings_of_a_link(self, kind: str) -> int:
        aoa = self.scenario.measurements.aoa
        at_both_ends = aoa and aoa.at == "all" and aoa.frame == "common"
        return 2 if at_both_ends and KINDS[kind].model.angular else 1

    def _bias(self, kind: str, blocked: Array, walls: Array) -> Array:
        """(2, anchors, points): the mean and variance of what walls add, in the model's unit."""
        region, measured = self.scenario.region, self.scenario.measurements
        bias = np.zeros((2, *walls.shape))
        if KINDS[kind].model.metric and region.wall_delay:
            bias += _uniform_sum(walls, *region.wall_delay)
        if kind == "rss" and measured.rss and region.wall_loss_db:
            nepers = np.array(region.wall_loss_db) / per_neper(measured.rss.exponent)
            bias += _uniform_sum(walls, *nepers)
            bias[0] = np.expm1(bias[0])  # by this share the tag seems farther, however large it is
        spec = measured.range.blocked if measured.range else None
        if kind == "range" and spec and spec.share is None:
            bias += _uniform_sum(blocked, *spec.bias)
            if spec.law == "exponential":
                bias[1] += blocked * spec.bias[0] ** 2
        return bias


def _laws(scenario: Scenario) -> Iterator[tuple[str, NoiseLaw]]:
    """Of each kind of reading, in its model's unit."""
    measured = scenario.measurements
    if measured.range:
        yield "range", range_law(measured.range)
    if measured.rss:
        yield "rss", Gaussian(measured.rss.sigma_db / per_neper(measured.rss.exponent))
    if measured.tdoa:
        yield "tdoa", Gaussian(measured.tdoa.sigma)
    if measured.aoa:
        for kind in scenario.bearings:
            yield kind, angle_law(measured.aoa)


def _uniform_sum(count: Array, low: float, high: float) -> Array:
    """The mean and the variance of the sum of so many uniform draws."""
    return np.stack([count * (low + high) / 2, count * (high - low) ** 2 / 12])


def _outer(weight: Array, vectors: Array) -> Array:
    return np.asarray(weight[..., None, None] * vectors[..., None] * vectors[..., None, :])


def _has_rival(moments: Array, clock: bool) -> Array:
    """Whether a second position fits about as well as the true one.

    With ranges, that is the mirror image in the plane that fits the anchors best. With a `clock`,
    each anchor's distance is one more coordinate, and the mirror is one of space and time, where
    the plane's normal has the squared length q = |space|² - time². The image costs 4 h² T / q²,
    where h is the tag's height over the plane and T the anchors' weighted scatter off it.
    """
    weight = moments[:, -1, -1]
    centre = moments[:, :-1, -1] / weight[:, None]
    scatters, axes = np.linalg.eigh(moments[:, :-1, :-1] - _outer(weight, centre))
    thickness, normal = scatters[:, 0].clip(min=0), axes[..., 0]
    height = np.vecdot(centre, normal)
    distinct = weight * height**2 > 8 * thickness  # or the two minima merge into one
    if not clock:
        return np.asarray(distinct & (4 * height**2 * thickness < AS_GOOD))
    # Every distance grows by 2 h time / q, and the misfit falls as they grow. Where q is
    # negative, the image would have to hear the anchors before they send.
    q = 1 - 2 * normal[:, -1] ** 2
    farther = q + 2 * height * normal[:, -1] / centre[:, -1]  # the ratio of the distances, times q
    return np.asarray(distinct & (q > 0) & (4 * height**2 * thickness < AS_GOOD * farther**2))
