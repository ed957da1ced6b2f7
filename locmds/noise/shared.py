"""Errors that readings share: reading = (1 + scale) model + offset + device offsets + noise.

They are a border of the problem. Here are the variables, and the priors that hypotheses give them.
"""

import itertools
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.kinds import KINDS
from locmds.noise.hypotheses import Hypotheses, Summary, chances_of, solve_each
from locmds.noise.variance import SOME_FREEDOM, deviance
from locmds.numerics.sums import sum_by
from locmds.problem.border import Border
from locmds.problem.layout import Layout

# Widths in sigmas (for a scale, over a typical link), with their prior odds against none. Radios
# are often off by a few sigmas. The wider ones lie below `AS_GOOD`, so they count only on evidence.
_COMMON_WIDTHS = {3.0: 0.2, 30.0: 2e-3, 3000.0: 2e-4}
_DEVICE_WIDTHS = {0.3: 0.1, 1.0: 0.1, 3.0: 0.03, 30.0: 2e-3}
FLAT_PRIOR = 1e4  # sigmas: as good as no prior
_EXPONENT_WIDTH = 0.28  # of the usual one: 2.5 +- 0.7 spans free space and offices
_LARGEST_SCALE, _LARGEST_OFFSET = 0.25, 0.75  # of a typical link; more is a mistake, not an error
# Of each wall about their mean, which is this many times as wide. There are always some.
_WALL_WIDTHS, _MEAN_WALL = {1.0: 1.0, 0.3: 1.0, 3.0: 0.3, 10.0: 0.03}, 4.0
_MOST_WALLS = 300  # that a dense border can bear; the least crossed beyond them have the mean
_BUSY = 15  # readings that a device needs for an offset of its own
_FEWEST_DEVICES, _MOST_DEVICES = 3, 100  # to show their spread; beyond these, only anchors get one
_SCALES, _DEVICES = ("scale", "exponent"), ("device offsets", "gains")
_COMMON, _PATH_LOSS = (*_SCALES, "offset", "p0"), ("exponent", "p0")


@dataclass(frozen=True)
class Shared:
    """The k variables: those common to a kind, then those of devices and walls."""

    border: Border
    names: Array  # (k,)
    term: Array  # (k,): whose readings each belongs to
    owner: Array  # (k,): its wall or its node, or -1
    widths: Array  # (h, k) in sigmas
    prior: Array  # (h,): -2 ln of each hypothesis's odds
    unit: Array  # (trials, k): what a sigma is worth in each variable; zero if it is idle
    largest: Array  # (trials, k)

    @classmethod
    def of(cls, batch: Batch, layout: Layout, optional: bool) -> "Shared":
        """An unknown path loss and, if `optional`, the common errors and the gains."""
        wanted = {
            "p0": batch.path_loss.p0 is None,
            "exponent": batch.path_loss.exponent is None,
            "scale": optional and batch.is_anchor.sum() > 1,
            "offset": optional,
        }
        effects = [
            (name, term)
            for term, kind in enumerate(batch.readings)
            for name in KINDS[kind].shared
            if wanted.get(name)
        ]
        columns = np.full((len(layout.links), 2), -1)
        for k, (name, term) in enumerate(effects):
            columns[layout.spans[term], int(name not in _SCALES)] = k
        names = np.array([name for name, _ in effects], str)
        largest = np.where(names == "offset", _LARGEST_OFFSET * batch.size, np.inf)
        largest[:, names == "scale"] = _LARGEST_SCALE
        terms, unit = (
            np.array([term for _, term in effects], int),
            np.where(names == "scale", 1 / batch.size, 1),
        )
        border = Border.of(columns, len(names))
        common = cls(border, names, terms, 0 * terms - 1, *_hypotheses(names), unit, largest)
        # Antennas always differ by a few decibels, and a node's gain decides where it lies.
        return common.with_devices(batch, layout, "gains") if optional else common

    def with_devices(self, batch: Batch, layout: Layout, name: str) -> "Shared":
        """With an offset for each busy device, which a link has from both of its ends."""
        if batch.calibrating:  # then every device has one already
            return self
        shared, columns = self, np.full(layout.links.shape, -1)
        for term, (kind, span) in enumerate(zip(batch.readings, layout.spans, strict=True)):
            if name in KINDS[kind].shared:
                unit, links = busy_devices(batch, kind), batch.readings[kind].links
                nodes = np.flatnonzero(unit.any(axis=0))
                columns[span] = _numbered(nodes, batch.nodes, len(shared.names))[links]
                largest = _LARGEST_OFFSET * batch.size if KINDS[kind].model.metric else np.inf
                shared = shared._with(name, term, nodes, unit[:, nodes], largest)
        if len(shared.names) == len(self.names):
            return self
        return shared._with_columns(layout, columns)

    def with_walls(self, batch: Batch, walls: Array) -> "Shared":
        """With a delay or a loss for the walls as a whole, and for each of the most crossed of
        `walls` (crossings,) beyond that. No reading has any until `crossing` says which."""
        shared, counts = self, np.bincount(walls)
        own = np.sort(
            np.argsort(-counts, kind="stable")[: min(_MOST_WALLS, np.count_nonzero(counts))]
        )
        for term in np.flatnonzero(
            [not KINDS[kind].model.angular for kind in batch.readings]
        ).tolist():
            shared = shared._with("walls", term, np.array([-1]))._with("wall", term, own)
        return shared

    def crossing(self, layout: Layout, rows: Array, walls: Array) -> "Shared":
        """With these crossings, in the order of their rows, in place of any earlier ones."""
        counts, most = np.bincount(rows, minlength=len(layout.links)), walls.max(initial=0) + 1
        rank = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        kept: Array = np.any(np.append(self.of_devices, False)[self.border.columns], axis=0)
        kept[:2] = True
        first = int(kept.sum())  # the column of the mean, which each wall's own follow
        columns = np.full((len(counts), first + 1 + counts.max()), -1)
        columns[:, :first], times = self.border.columns[:, kept], np.ones(columns.shape)
        times[:, first] = counts
        for mean in np.flatnonzero(self.names == "walls").tolist():
            own = self.owner[(self.names == "wall") & (self.term == self.term[mean])]
            number = _numbered(own, max(most, own.max(initial=0) + 1), mean + 1)
            chosen = layout.term_of[rows] == self.term[mean]
            columns[rows[chosen], first] = mean
            columns[rows[chosen], first + 1 + rank[chosen]] = number[walls[chosen]]
        return replace(self, border=Border.of(columns, len(self.names), times, layout))

    def _with(
        self, name: str, term: int, owners: Array, unit: Any = 1.0, largest: Any = np.inf
    ) -> "Shared":
        names, ones = (
            np.append(self.names, [name] * len(owners)),
            np.ones((len(self.unit), len(owners))),
        )
        return Shared(
            self.border._replace(size=len(names)),
            names,
            np.append(self.term, np.full(len(owners), term)),
            np.append(self.owner, owners),
            *_hypotheses(names),
            np.hstack([self.unit, unit * ones]),
            np.hstack([self.largest, largest * ones]),
        )

    def _with_columns(self, layout: Layout, columns: Array) -> "Shared":
        times = np.hstack([self.border.times, np.ones(columns.shape)])
        columns = np.hstack([self.border.columns, columns])
        return replace(self, border=Border.of(columns, len(self.names), times, layout))

    def take(self, trials: Array) -> "Shared":
        return replace(self, unit=self.unit[trials], largest=self.largest[trials])

    def doubted(self, price: float) -> "Shared":
        """With the common errors, and the devices', each needing so much more chi-square."""
        optional = ~self.required
        groups = optional & self.of_devices, optional & ~self.of_devices
        prices = sum(price * self.widths[:, group].any(axis=1) for group in groups)
        return replace(self, prior=self.prior + prices)

    def common(self) -> "Shared":
        """Without the variables of walls and devices."""
        k = sum(name in _COMMON for name in self.names)
        border, names = Border.of(self.border.columns[:, :2], k), self.names[:k]
        arrays = self.unit[:, :k], self.largest[:, :k]
        return Shared(border, names, self.term[:k], self.owner[:k], *_hypotheses(names), *arrays)

    @property
    def of_devices(self) -> Array:
        """(k,)."""
        return named(self.names, *_DEVICES)

    @property
    def scales(self) -> Array:
        """(k,)."""
        return named(self.names, *_SCALES)

    @property
    def path_loss(self) -> Array:
        """(k,): its unknowns, of which the readings alone must tell."""
        return named(self.names, *_PATH_LOSS)

    @property
    def required(self) -> Array:
        """(k,): the variables that every hypothesis has."""
        return np.asarray(self.widths[0] > 0)

    def stretch(self, values: Array, terms: int) -> Array:
        """1 + scale, by trial and term."""
        return 1 + sum_by(np.where(self.scales, self.term, -1), values, terms)

    def weigh(self, summary: Summary, values: Array, sigma: Array, most: Any) -> Hypotheses:
        """`values` (lanes, k) are those at which the summary was taken, and `sigma` (lanes, terms)
        is each kind's. `most` (lanes,) limits a fitted variance, and is None if all are stated."""
        information, pull, cost, freedom = summary
        widths = self.widths * (self.unit * sigma[:, self.term])[:, None]
        widths[:, :, self.names == "exponent"] = _EXPONENT_WIDTH
        from_zero = pull + np.einsum("lab,lb->la", information, values)
        scaled, log_determinant, factor = solve_each(information, from_zero, widths)
        step = widths * scaled - values[:, None]
        gain = np.einsum("lhk,lhk->lh", step, 2 * pull[:, None] - step @ information)
        left = np.maximum(cost[:, None] - gain, 0)
        total = left + np.einsum("lhk,lhk->lh", scaled, scaled)
        if most is not None:
            total = deviance(total, freedom[:, None], most[:, None])
        total += log_determinant + self.prior
        # As with outliers, an explanation counts only if redundancy is left to check it.
        needed = np.count_nonzero(self.widths[:, named(self.names, *_COMMON)], axis=1)
        allowed = (freedom[:, None] - needed > SOME_FREEDOM) | (needed == needed[0])
        allowed &= (np.abs(widths * scaled) <= self.largest[:, None]).all(axis=2)
        total[:, 1:][~allowed[:, 1:]] = np.inf
        return Hypotheses(total, widths * scaled, left, widths, factor, chances_of(total))


def named(names: Array, *wanted: str) -> Array:
    """`np.isin`, which is slow for so few."""
    return np.array([name in wanted for name in names.tolist()], bool)


def busy_devices(batch: Batch, kind: str) -> Array:
    """(trials, n): the devices that get an offset of their own for this kind of reading."""
    readings = batch.readings[kind]
    busy = sum(sum_by(ends, readings.present, batch.nodes) for ends in readings.links.T) >= _BUSY
    busy = busy & (batch.is_anchor | (np.sum(busy, axis=1, keepdims=True) <= _MOST_DEVICES))
    count, able = np.sum(busy, axis=1, keepdims=True), set(KINDS[kind].shared) & set(_DEVICES)
    return np.asarray(busy & (count >= _FEWEST_DEVICES) & (count <= _MOST_DEVICES) & bool(able))


def _numbered(owners: Array, count: int, first: int) -> Array:
    """(count,): each owner's variable, counted on from the first, or -1."""
    numbers = np.full(count, -1)
    numbers[owners] = first + np.arange(len(owners))
    return numbers


def _hypotheses(names: Array) -> tuple[Array, Array]:
    """Widths (h, k), and -2 ln odds (h,). A scale and an offset that are both on are as wide."""
    widths, prior = _listed_hypotheses(*names.tolist())
    return widths.copy(), prior.copy()


@lru_cache(maxsize=32)
def _listed_hypotheses(*listed: str) -> tuple[Array, Array]:
    names = np.array(listed, str)
    nothing, usual = np.zeros(len(names)), max(_COMMON_WIDTHS.values())
    optional = [names == name for name in ("offset", "scale") if name in names]
    common = [(nothing, 1.0)] + [
        (width * np.any(on, axis=0), odds * usual ** (count - 1))
        for width, odds in _COMMON_WIDTHS.items()
        for count in (1, 2)
        for on in itertools.combinations(optional, count)
    ]
    choices = [[(FLAT_PRIOR * named(names, *_PATH_LOSS), 1.0)], common]
    if (devices := named(names, *_DEVICES)).any():
        choices.append(
            [(width * devices, odds) for width, odds in ({0: 1} | _DEVICE_WIDTHS).items()]
        )
    if (walls := (names == "wall") + _MEAN_WALL * (names == "walls")).any():
        choices.append([(width * walls, odds) for width, odds in _WALL_WIDTHS.items()])
    widths, odds = zip(
        *(zip(*each, strict=True) for each in itertools.product(*choices)), strict=True
    )
    return np.sum(widths, axis=1), -2 * np.log(odds).sum(axis=1)
