"""Networks as solvers see them: arrays whose leading axis is the trial."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.bounds import Bounds
from locmds.core.walls import Walls
from locmds.models.geometry import ELEVATION, cos_and_sin
from locmds.models.kinds import KINDS
from locmds.models.noise import NoiseLaw
from locmds.models.signal import PathLoss
from locmds.numerics.graphs import hop_counts
from locmds.numerics.sums import finite_median, sum_by
from locmds.surfaces.base import Surface

_LINK_OVER_EXTENT = 0.7  # from a corner of a square to its middle
_ROOTS, _MANY_APART = 3, 0.3  # anchors that hops are counted from; the share that must be far


@dataclass(frozen=True)
class Readings:
    """The readings of one kind."""

    # (m, 2) nodes: measured at the first, toward the last. An angle between edges has its
    # reference in between: (from, ref, to), or (from, ref_from, ref, to).
    links: Array
    value: Array  # (trials, m), NaN where a trial lacks the reading
    noise: NoiseLaw | None  # None when no sigma was stated
    # A TDoA is an arrival time on a clock that it shares with its reference: (m,) clock numbers.
    clock: Array | None = None
    jitter: float = 0.0  # the variance that the scatter of repeats leaves in their mean
    relative_variance: Any = 1.0  # (m,): a link whose repeats scatter more than most counts less

    @cached_property
    def present(self) -> Array:
        return np.logical_not(np.isnan(self.value))

    @cached_property
    def channels(self) -> Array:
        """(trials, m, 2): each angle's cosine and sine, and zeros for a gap."""
        channels = np.stack(cos_and_sin(self.value), axis=2)
        channels[~self.present] = 0
        return channels

    @cached_property
    def typical(self) -> Array:
        """(trials,): the median size of the values that are not zero, or zero."""
        sizes = np.abs(self.value)
        sizes[sizes == 0] = np.nan
        return np.asarray(np.fmax(finite_median(sizes), 0))

    @property
    def phasors(self) -> Array:
        """The same as complex numbers (trials, m)."""
        return self.channels.view(complex)[:, :, 0]


@dataclass(frozen=True)
class Batch:
    """Trials that share their nodes' roles and a list of possible links. One network is one trial.

    It never holds the truth.
    """

    ids: Sequence[Any]
    known: Array  # (trials, n, d), NaN where unknown; the same cells in every trial
    heading: Array  # (trials, n), likewise
    readings: dict[str, Readings]  # by kind, as in KINDS
    anchor_sigma: Any = 0.0  # of each coordinate of an anchor: a number, or (n,)
    surface: Surface | None = None
    geodesic: bool = False  # whether ranges run along the surface
    height_sigma: float = 0.0  # the error of the surface's heights
    path_loss: PathLoss = field(default_factory=PathLoss)
    bounds: Bounds | None = None
    link_radius: float | None = None
    frame: tuple[int, ...] = ()  # without anchors: the nodes at the origin, on +x, at +y and at +z
    walls: Walls | None = None
    tilt: Array | None = None  # (trials, n, 2): each node's pitch and roll
    calibrating: bool = False  # whether each id is to have an offset; see noise/calibrating.py
    time: Array | None = None  # (n,) in a study of tracks, where a source is a node in each round

    @property
    def trials(self) -> int:
        return int(self.known.shape[0])

    @property
    def nodes(self) -> int:
        return int(self.known.shape[1])

    @property
    def dim(self) -> int:
        return int(self.known.shape[2])

    @cached_property
    def unknown(self) -> Array:
        """(n, d): the coordinates that are sought."""
        return np.isnan(self.known[0, :])

    @cached_property
    def is_anchor(self) -> Array:
        return np.logical_not(self.unknown.any(axis=1))

    @cached_property
    def tilted(self) -> bool:
        """Whether any angle is read in a frame that is not level."""
        return "local_azimuth" in self.readings and bool(self.tilt_of("local_azimuth").any())

    def tilt_of(self, kind: str) -> Array:
        """The pitch and roll (trials, m, 2) of the frame that each reading of a kind is in.

        That is the device's own for a local azimuth, and for an elevation along the same link.
        """
        readers = self.readings[kind].links[:, 0]
        if self.tilt is None or not KINDS[kind].tilts or "local_azimuth" not in self.readings:
            return np.zeros((self.trials, len(readers), 2))
        own = self.same_link(kind, "local_azimuth") >= 0
        return np.asarray(self.tilt[:, readers] * own[:, None])

    def link_ends(self, trial: int) -> Array:
        """(m, 2): the first and last node of each reading that the trial has."""
        return np.vstack([r.links[r.present[trial]][:, [0, -1]] for r in self.readings.values()])

    def same_link(self, kind: str, other: str) -> Array:
        """For each reading of a kind, one of the other kind along the same link, or -1."""
        wanted, keys = (self.readings[name].links @ [self.nodes, 1] for name in (kind, other))
        order = np.argsort(keys, kind="stable")
        found = order.take(keys[order].searchsorted(wanted), mode="clip")
        return np.where(keys[found] == wanted, found, -1)

    @property
    def fitted(self) -> Array:
        """(kinds,): those whose sigma is not stated."""
        return np.array([readings.noise is None for readings in self.readings.values()])

    @cached_property
    def size(self) -> Array:
        """(trials, 1): a typical distance between linked nodes, the scale of all tolerances."""
        size = self.readings["range"].typical if "range" in self.readings else np.zeros(self.trials)
        if not size.all() and self.is_anchor.sum() > 1:
            extent = np.ptp(self.known[:, self.is_anchor], axis=1).max(axis=1)
            hop = self._length_of_a_hop()
            size = np.where(size > 0, size, np.where(hop > 0, hop, _LINK_OVER_EXTENT * extent))
        return np.where(size > 0, size, 1.0)[:, None]

    def _length_of_a_hop(self) -> Array:
        """(trials,): from the anchors' distances, if they are many links apart; otherwise zero."""
        anchors = np.flatnonzero(self.is_anchor)
        links = np.vstack([r.links[:, [0, -1]] for r in self.readings.values()])
        present = np.hstack([r.present for r in self.readings.values()])
        relayed = present[:, ~self.is_anchor[links].any(axis=1)].any(axis=1)
        roots = anchors[:_ROOTS]
        hops = hop_counts(np.ascontiguousarray(links), present, roots, self.nodes)[:, :, anchors]
        apart = np.linalg.norm(self.known[:, roots, None] - self.known[:, None, anchors], axis=3)
        far = hops >= np.where(relayed, 2, 3)[:, None, None]  # any two anchors may share a tag
        lengths = np.where(far, apart / np.maximum(hops, 1), np.nan).reshape(self.trials, -1)
        return np.where(far.mean(axis=(1, 2)) > _MANY_APART, finite_median(lengths), 0.0)

    @cached_property
    def sightings(self) -> Array:
        """(trials, n): how many bearings of a node would tell it from its mirror image. Where its
        height is sought, that takes an elevation as well as an azimuth."""
        counts = np.zeros((2, self.trials, self.nodes))
        for kind, readings in self.readings.items():
            if (model := KINDS[kind].model).angular:
                for ends in readings.links.T:
                    counts[int(model == ELEVATION)] += sum_by(ends, readings.present, self.nodes)
        rises = self.unknown[:, 2:].any(axis=1) & (self.surface is None)
        return np.asarray(np.where(rises, counts.min(axis=0), counts[0]))

    def with_origin(self) -> "Batch":
        """A batch without anchors, given a frame: its best-linked node is put at the origin, and
        faces +x unless something else tells the directions."""
        ends = np.concatenate([r.links.ravel() for r in self.readings.values()])
        origin = np.bincount(ends).argmax()
        known, heading = self.known.copy(), self.heading.copy()
        known[:, origin] = np.nan_to_num(known[:, origin])
        if "azimuth" not in self.readings and np.isnan(heading).all():
            heading[:, origin] = 0
        return replace(self, known=known, heading=heading)

    @property
    def middle(self) -> Array:
        """(trials, 1, d): the mean of the anchors."""
        anchors = self.known[:, self.is_anchor]
        return np.asarray(anchors.sum(axis=1, keepdims=True) / max(anchors.shape[1], 1))

    def centred(self) -> tuple["Batch", Array]:
        """The batch about its middle, where floats are finest, and the shift that undoes that."""
        shift = self.middle * (self.surface is None)
        shift[:] = shift[:1] if self.bounds or self.walls else shift
        bounds = self.bounds and replace(self.bounds, origin=shift[0, 0])
        walls = self.walls and self.walls.moved(-shift[0, 0])
        return replace(self, known=self.known - shift, bounds=bounds, walls=walls), shift

    def with_values(self, kind: str, value: Array) -> "Batch":
        """With other values (trials, m) for the readings of one kind."""
        changed = replace(self.readings[kind], value=value)
        return replace(self, readings=self.readings | {kind: changed})

    def take(self, trials: Array | slice) -> "Batch":
        """The chosen trials."""
        readings = {kind: replace(r, value=r.value[trials]) for kind, r in self.readings.items()}
        tilt = None if self.tilt is None else self.tilt[trials]
        known, heading = self.known[trials], self.heading[trials]
        return replace(self, known=known, heading=heading, readings=readings, tilt=tilt)
