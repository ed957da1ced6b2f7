"""How well a hypothesis about the anchors explains the readings: -2 ln of prior times evidence.

    deviance of the kept readings - 2 sum of ln(odds of each outlier) + the price of each fault

The sigmas are integrated out, and the outliers are those that make this least. So blocked links
cost every hypothesis the same.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.inference.anchors.faults import Fault, Hypothesis, accused, rows_at
from locmds.models.geometry import wrap
from locmds.noise.mixture import Mixture
from locmds.noise.model import NoiseModel, Setting
from locmds.noise.variance import deviance
from locmds.problem.build import likelihood
from locmds.problem.spread import own_unknowns

_FAULT_PRICE = -2 * np.log(0.01)  # one anchor in a hundred has each of the faults
_UNDERSTATED_PRICE = -2 * np.log(0.1)  # and one stated sigma in ten is too small
# Walls, delays and antenna patterns mimic a move or an offset of up to about this many sigmas.
_GROSS, _GROSS_TURN = 5.0, 2.0  # for angles, which no wall delays, it takes fewer


class Weighed(NamedTuple):
    score: float
    faults: Hypothesis
    gross: tuple[bool, ...]  # whether each fault is larger than ordinary errors could make it seem


class Evidence:
    """For the readings of one trial."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.problem = batch, likelihood(batch)
        self.layout, self.weight = self.problem.layout, self.problem.weight[0]
        model = NoiseModel.of(batch, self.problem, shared_errors=False)
        prior = model.plain(np.zeros((1, 0)), np.ones((1, 1), bool)).mixture
        self.law = Mixture(*(values[0, self.layout.term_of] for values in prior))
        self.most, self.least = model.most[0], np.where(model.fitted, model.least[0], 1)
        self.unknowns = own_unknowns(self.problem)[~batch.is_anchor].sum()

    def misses(self, model: NoiseModel, setting: Setting) -> Array:
        """Of every reading (trials, m) under a fit, though the fit may have lacked some."""
        absent = ~model.present[:, :, None]
        target = np.where(absent, self.problem.target, model.given.target)
        core = replace(model, given=replace(model.given, target=target)).core(setting)
        return core.chords(setting.state) * model.stretch(setting)[:, self.layout.term_of]

    def weigh(self, faults: Hypothesis, misses: Array) -> Weighed:
        """`misses` (m,) are those of the fit with the faults mended."""
        layout, faulty = self.layout, accused(faults, "faulty")
        sound = (self.weight > 0) & ~rows_at(layout.links, faulty)
        unknowns = self.unknowns + layout.dim * len(accused(faults, "moved"))
        spare = max(1 - unknowns / max(sound.sum(), 1), 0)
        score, variance = 0.0, np.ones(len(misses))
        for term, span in enumerate(layout.spans):
            if (rows := sound & (layout.term_of == term)).any():
                own, variance[span] = self._with_outliers(term, rows, misses, spare)
                score += own
        for node in faulty:
            score += self._on_their_own(self._rows(node), misses)
        score += sum(map(self._price, faults))
        gross = tuple(self._is_gross(fault, misses, variance) for fault in faults)
        return Weighed(float(score), faults, gross)

    def _rows(self, *nodes: int) -> Array:
        return np.asarray((self.weight > 0) & rows_at(self.layout.links, list(nodes)))

    def _with_outliers(
        self, term: int, rows: Array, misses: Array, spare: float
    ) -> tuple[float, float]:
        """The score of one kind's rows, of which this share is spare, and their variance factor."""
        weight, odds = self.weight[rows], sum(self.law.outlier_odds(misses))[rows]
        costs = weight * misses[rows] ** 2
        surprise = -2 * np.log(odds * np.sqrt(2 * np.pi / weight) + 1e-300)
        order, freedom = np.argsort(costs), spare * len(costs)
        aside = np.arange(int(2 * freedom / 3) + 1)  # some redundancy must be left to check them
        kept = np.cumsum(costs[order])[::-1][aside]
        surprises = np.append(0, np.cumsum(surprise[order][::-1]))[aside]
        left = freedom - aside
        score = deviance(np.maximum(kept, left * self.least[term]), left, self.most[term])
        if not self.batch.fitted[term]:
            score = np.minimum(kept, score + _UNDERSTATED_PRICE)
        best = np.argmin(score + surprises)
        variance = max(kept[best] / max(left[best], 1), self.least[term])
        return score[best] + surprises[best], variance

    def _on_their_own(self, rows: Array, misses: Array) -> float:
        """The score of readings that have an offset and a sigma of their own."""
        score = 0.0
        for term in np.unique(self.layout.term_of[rows]):
            own = rows & (self.layout.term_of == term)
            weight, values = self.weight[own], misses[own]
            if self.layout.angular[own][0]:
                angles = 2 * np.arcsin(values / 2)
                values = wrap(angles - np.angle(np.exp(1j * angles).sum()))
            values = values - np.average(values, weights=weight)
            freedom = np.array([len(values) - 1])
            cost = np.maximum(weight @ values**2, freedom * self.least[term])
            widest = max(self.most[term], cost[0] / len(values))
            score += deviance(cost, freedom, widest)[0] + np.log1p(len(values) * widest)
        return score

    def _price(self, fault: Fault) -> float:
        """A swap has a partner to choose. A move pays for each axis ln(prior / posterior variance),
        where the prior's width is a link."""
        if fault.cause == "swapped":
            return float(_FAULT_PRICE + 2 * np.log(self.batch.is_anchor.sum()))
        if fault.cause == "faulty":
            return float(_FAULT_PRICE)
        stiffness, dim = self.problem.row_stiffness[0, self._rows(*fault.anchors)], self.layout.dim
        return float(_FAULT_PRICE + dim * np.log1p(stiffness.sum() * self.batch.size[0, 0] ** 2 / dim))

    def _is_gross(self, fault: Fault, misses: Array, variance: Array) -> bool:
        rows, given = self._rows(*fault.anchors), self.batch.known[0, list(fault.anchors)]
        if fault.cause == "faulty":
            squares = self.weight * misses**2 / _GROSS**2
        else:
            move = given[0] - (given[-1] if fault.place is None else fault.place)
            limit = np.where(self.layout.angular, _GROSS_TURN, _GROSS)
            squares = self.problem.row_stiffness[0] * (move @ move) / limit**2
        kinds = self.layout.term_of[rows]
        ratios = (squares / variance)[rows]
        return any(np.median(ratios[kinds == kind]) > 1 for kind in np.unique(kinds))
