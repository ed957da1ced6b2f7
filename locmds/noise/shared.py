"""Errors that readings share: reading = (1 + scale) model + offset + device offsets + noise.

They are a border of the problem, with information A and pull b once the positions are taken out.
Each hypothesis gives each of them a Gaussian prior, of width zero if it is off. With the widths in
a diagonal T and G = I + T A T, the estimate is T G⁻¹ T b, its covariance is T G⁻¹ T, and the
hypothesis pays ln det G for what it gains in cost.
"""

import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.kinds import KINDS
from locmds.models.odds import AS_GOOD
from locmds.noise.variance import SOME_FREEDOM, deviance
from locmds.numerics.dense import DenseFactor, packed
from locmds.numerics.sums import sum_by
from locmds.problem.assembly import Border
from locmds.problem.layout import Layout

# Widths in sigmas (for a scale, over a typical link), with their prior odds against none. Radios
# are often off by a few sigmas. The wider ones lie below `AS_GOOD`, so they count only on evidence.
_COMMON_WIDTHS = {3.0: 0.2, 30.0: 2e-3, 3000.0: 2e-4}
_DEVICE_WIDTHS = {0.3: 0.03, 1.0: 0.03, 3.0: 2e-3}
_FLAT = 1e4  # sigmas: as good as no prior
_EXPONENT_WIDTH = 0.28  # of the usual one: 2.5 +- 0.7 spans free space and offices
_LARGEST_SCALE, _LARGEST_OFFSET = 0.25, 0.75  # of a typical link; more is a mistake, not an error
# The readings that a device needs for an offset of its own. Only anchors get one of their ranges,
# since a source's would pass for its position.
_BUSY = {"anchor offsets": 40, "gains": 15}
_FEWEST_DEVICES, _MOST_DEVICES = 3, 100  # to show their spread; that a dense border can bear
_SCALES = ("scale", "exponent")


class Summary(NamedTuple):
    """All that the readings say of the shared errors and the sigma, with the positions free."""

    information: Array  # (lanes, k, k)
    pull: Array  # (lanes, k), at the present values
    cost: Array  # (lanes,)
    freedom: Array  # (lanes,)


class Hypotheses(NamedTuple):
    """By lane and hypothesis. The first has only what must be fitted."""

    deviance: Array  # -2 ln of prior times evidence
    values: Array  # (lanes, h, k)
    covariance: Array  # (lanes, h, k, k), at the assumed sigma
    cost: Array
    used: Array  # (lanes, h, k): the degrees of freedom that each variable takes

    @property
    def chances(self) -> Array:
        excess = self.deviance - self.deviance.min(axis=1, keepdims=True)
        odds = np.exp(-excess / 2) * (excess < AS_GOOD)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    @property
    def total_deviance(self) -> Array:
        return np.asarray(self.deviance.min(axis=1) + 2 * np.log(self.chances.max(axis=1)))

    @property
    def applied(self) -> Array:
        """The weights of the estimate that is reported: the chances, unless the first hypothesis
        is the likelier half. So clean readings stay uncorrected."""
        chances = self.chances
        return np.where(chances[:, :1] >= 0.5, np.arange(chances.shape[1]) == 0, chances)

    def mean(self, weights: Array, values: Array) -> Array:
        return np.asarray(np.einsum("lh,lh...->l...", weights, values))


@dataclass(frozen=True)
class Shared:
    """The k variables: first those common to a kind, then those of devices."""

    border: Border
    names: Array  # (k,)
    term: Array  # (k,): whose readings each belongs to
    widths: Array  # (h, k) in sigmas
    prior: Array  # (h,): -2 ln of each hypothesis's odds
    unit: Array  # (trials, k): what a sigma is worth in each variable; zero if it is idle
    largest: Array  # (trials, k)

    @classmethod
    def of(cls, batch: Batch, layout: Layout, optional: bool) -> "Shared":
        """Without the `optional` ones there is only an unknown path loss."""
        wanted = {
            "p0": batch.path_loss.p0 is None,
            "exponent": batch.path_loss.exponent is None,
            "scale": optional and batch.is_anchor.sum() > 1,
        }
        effects = [
            (name, term)
            for term, kind in enumerate(batch.readings)
            for name in KINDS[kind].shared
            if wanted.get(name, optional)
        ]
        columns, units = np.full((len(layout.links), 4), -1), []
        names, terms = list[str](), list[int]()
        for name, term in sorted(effects, key=lambda effect: effect[0] in _BUSY):
            span = layout.spans[term]
            if name in _BUSY:
                unit = _busy_devices(batch, term, name)
                busy = unit.any(axis=0)
                number = np.where(busy, len(names) + busy.cumsum() - 1, -1)
                columns[span, 2:], unit = number[layout.links[span]], unit[:, busy]
            else:
                columns[span, int(name not in _SCALES)] = len(names)
                unit = 1 / batch.size if name == "scale" else np.ones_like(batch.size)
            names, terms = names + [name] * unit.shape[1], terms + [term] * unit.shape[1]
            units.append(unit)
        labels = np.array(names, str)
        largest = np.where(
            np.isin(labels, ("offset", "anchor offsets")), _LARGEST_OFFSET * batch.size, np.inf
        )
        largest[:, labels == "scale"] = _LARGEST_SCALE
        return cls(
            Border(
                np.ascontiguousarray(columns[:, : 4 if columns[:, 2:].max() >= 0 else 2]),
                len(names),
            ),
            labels,
            np.array(terms, int),
            *_hypotheses(labels),
            np.hstack([np.empty((batch.trials, 0)), *units]),
            largest,
        )

    def take(self, trials: Array) -> "Shared":
        return replace(self, unit=self.unit[trials], largest=self.largest[trials])

    def common(self) -> "Shared":
        """Without the devices' variables."""
        k = sum(name not in _BUSY for name in self.names)
        border, names = Border(self.border.columns[:, :2].copy(), k), self.names[:k]
        return Shared(
            border, names, self.term[:k], *_hypotheses(names), self.unit[:, :k], self.largest[:, :k]
        )

    @property
    def required(self) -> Array:
        """(k,): the variables that every hypothesis has."""
        return np.asarray(self.widths[0] > 0)

    def stretch(self, values: Array, terms: int) -> Array:
        """1 + scale, by trial and term."""
        return 1 + sum_by(np.where(np.isin(self.names, _SCALES), self.term, -1), values, terms)

    def added(self, values: Array) -> Array:
        """The sum (trials, m) of each reading's offsets."""
        padded = np.pad(values, ((0, 0), (0, 1)))
        return np.asarray(sum(padded[:, column] for column in self.border.columns.T[1:]))

    def weigh(self, summary: Summary, values: Array, sigma: Array, most: Any) -> Hypotheses:
        """`values` (lanes, k) are those at which the summary was taken, and `sigma` (lanes, terms)
        is each kind's. `most` (lanes,) limits a fitted variance, and is None if all are stated."""
        information, pull, cost, freedom = summary
        widths = self.widths * (self.unit * sigma[:, self.term])[:, None]
        widths[:, :, self.names == "exponent"] = _EXPONENT_WIDTH
        from_zero = pull + np.einsum("lab,lb->la", information, values)
        scaled, inverse, log_determinant = _solve(information, from_zero, widths)
        step = widths * scaled - values[:, None]
        gain = np.einsum("lhk,lhk->lh", step, 2 * pull[:, None] - step @ information)
        left = np.maximum(cost[:, None] - gain, 0)
        total = left + np.einsum("lhk,lhk->lh", scaled, scaled)
        if most is not None:
            total = deviance(total, freedom[:, None], most[:, None])
        total += log_determinant + self.prior
        # As with outliers, an explanation counts only if redundancy is left to check it.
        needed = np.count_nonzero(self.widths[:, ~np.isin(self.names, list(_BUSY))], axis=1)
        allowed = freedom[:, None] - needed > SOME_FREEDOM
        allowed &= (np.abs(widths * scaled) <= self.largest[:, None]).all(axis=2)
        total[:, 1:][~allowed[:, 1:]] = np.inf
        covariance = widths[..., None] * inverse * widths[:, :, None]
        used = 1 - np.einsum("lhkk->lhk", inverse)
        return Hypotheses(total, widths * scaled, covariance, left, used)


def _busy_devices(batch: Batch, term: int, name: str) -> Array:
    """(trials, n): one for each device that gets an offset of its own."""
    readings = list(batch.readings.values())[term]
    able = batch.is_anchor | (name == "gains")
    able = able & (np.bincount(readings.links.ravel(), minlength=batch.nodes) >= _BUSY[name])
    if able.sum() < _FEWEST_DEVICES:
        return np.zeros((batch.trials, batch.nodes))
    degree = sum(sum_by(ends, readings.present, batch.nodes) for ends in readings.links.T)
    busy = able & (degree >= _BUSY[name])
    count = busy.sum(axis=1, keepdims=True)
    return np.asarray(busy & (count >= _FEWEST_DEVICES) & (count <= _MOST_DEVICES), float)


def _hypotheses(names: Array) -> tuple[Array, Array]:
    """Widths (h, k), and -2 ln odds (h,). A scale and an offset that are both on are as wide."""
    required, usual = np.isin(names, ("p0", "exponent")) * _FLAT, max(_COMMON_WIDTHS.values())
    optional = [names == name for name in ("offset", "scale") if name in names]
    common = [(required, 1.0)] + [
        (required + width * np.any(on, axis=0), odds * usual ** (count - 1))
        for width, odds in _COMMON_WIDTHS.items()
        for count in (1, 2)
        for on in itertools.combinations(optional, count)
    ]
    devices = np.isin(names, list(_BUSY))
    own = {0.0: 1.0} | (_DEVICE_WIDTHS if devices.any() else {})
    widths = [base + width * devices for base, _ in common for width in own]
    return np.array(widths), -2 * np.log([a * b for _, a in common for b in own.values()])


def _solve(information: Array, pull: Array, widths: Array) -> tuple[Array, Array, Array]:
    """G⁻¹ T b, G⁻¹ and ln det G, by lane and hypothesis."""
    shape, k = widths.shape[:2], widths.shape[2]
    row, column = np.nonzero(np.tri(k, dtype=bool))
    by_variable = np.ascontiguousarray(np.moveaxis(widths, 2, 0))
    matrix = by_variable[row] * by_variable[column] * information[:, row, column].T[:, :, None]
    matrix[row == column] += 1
    lanes = shape[0] * shape[1]
    factor = DenseFactor(matrix.reshape(len(row), lanes), np.ones((k, lanes)))
    log_determinant = factor.log_determinant()
    solved = factor.solve((by_variable * pull.T[:, :, None]).reshape(k, lanes))
    a, b = np.indices((k, k))
    inverse = factor.inverse(packed(np.maximum(a, b), np.minimum(a, b)))
    return (
        solved.T.reshape(*shape, k),
        np.moveaxis(inverse, 2, 0).reshape(*shape, k, k),
        log_determinant.reshape(shape),
    )
