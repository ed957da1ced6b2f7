"""How well a hypothesis about the anchors explains the readings: -2 ln of prior times evidence.

    deviance of the kept readings - 2 sum of ln(odds of each outlier) + the price of each fault

The sigmas are integrated out, and the outliers are those that make this least. So blocked links
cost every hypothesis the same.
"""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.inference.anchors.faults import Fault, Hypothesis, accused, mended, rows_at
from locmds.models.geometry import wrap
from locmds.models.odds import AS_GOOD
from locmds.noise.fit import Fit, headroom, weigh
from locmds.noise.mixture import Mixture
from locmds.noise.model import NoiseModel
from locmds.noise.variance import deviance
from locmds.problem.build import likelihood
from locmds.problem.spread import own_unknowns

_FAULT_PRICE = -2 * np.log(0.01)  # one anchor in a hundred has each of the faults
_UNDERSTATED_PRICE = -2 * np.log(0.1)  # and one stated sigma in ten is too small
# Walls, delays and antenna patterns mimic a move or an offset of up to about this many sigmas.
_GROSS = 5.0
# A move must change the readings too (RMS, in sigmas): across the plane of its neighbours, a small
# delay passes for a long way. It takes less for angles, which nothing delays, and for a swap, which
# cannot adapt itself to an error.
_CHANGE, _PLAIN_CHANGE = 2.5, 1.0


class Weighed(NamedTuple):
    score: float
    faults: Hypothesis
    gross: tuple[bool, ...]  # whether each fault is larger than ordinary errors could make it seem

    @property
    def rank(self) -> float:
        """A fault is blamed only beyond doubt: short of that, the hypothesis without it wins."""
        return self.score + AS_GOOD * len(self.faults)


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

    def weigh(self, faults: Hypothesis, state: Array, misses: Array) -> Weighed:
        """The `state` (s,) and the `misses` (m,) are those of the fit with the faults mended."""
        layout, faulty = self.layout, accused(faults, "faulty")
        sound = (self.weight > 0) & ~rows_at(layout.members, faulty)
        unknowns = self.unknowns + layout.dim * len(accused(faults, "moved"))
        spare = max(1 - unknowns / max(sound.sum(), 1), 0)
        score, variance = 0.0, np.ones(len(misses))
        for term, span in enumerate(layout.spans):
            if (rows := sound & (layout.term_of == term)).any():
                own, variance[span] = self._with_outliers(term, rows, misses, spare)
                score += own
        for node in faulty:
            score += self._on_their_own(self._rows(node), misses)
        score += sum(map(self._price, faults)) + self._survey_cost(faults, state)
        gross = tuple(self._is_gross(fault, state, misses, variance) for fault in faults)
        return Weighed(float(score), faults, gross)

    def _rows(self, *nodes: int) -> Array:
        return np.asarray((self.weight > 0) & rows_at(self.layout.members, list(nodes)))

    def _with_outliers(
        self, term: int, rows: Array, misses: Array, spare: float
    ) -> tuple[float, float]:
        """The score of one kind's rows, of which this share is spare, and their variance factor."""
        weight, odds = self.weight[rows], np.add(*self.law.outlier_odds(misses))[rows]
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
                values = wrap(values - np.angle(np.exp(1j * values).sum()))
            values = values - np.average(values, weights=weight)
            freedom = np.array([len(values) - 1])
            cost = np.maximum(weight @ values**2, freedom * self.least[term])
            widest = max(self.most[term], cost[0] / len(values))
            score += deviance(cost, freedom, widest)[0] + np.log1p(len(values) * widest)
        return score

    def _survey_cost(self, faults: Hypothesis, state: Array) -> float:
        """The chi-square of anchors that were given with a sigma."""
        if self.problem.prior is None:
            return 0.0
        batch = mended(self.batch, faults)
        nodes = batch.is_anchor & (batch.anchor_sigma > 0)
        gaps = (self.layout.positions(state) - batch.known[0])[nodes]
        return float(((gaps / batch.anchor_sigma[nodes, None]) ** 2).sum())

    def _price(self, fault: Fault) -> float:
        """A swap has a partner to choose. A move pays for each axis ln(prior / posterior variance),
        where the prior's width is a link."""
        if fault.cause == "swapped":
            return float(_FAULT_PRICE + 2 * np.log(self.batch.is_anchor.sum()))
        if fault.cause == "faulty":
            return float(_FAULT_PRICE)
        stiffness, dim = self.problem.row_stiffness[0, self._rows(*fault.anchors)], self.layout.dim
        return float(
            _FAULT_PRICE + dim * np.log1p(stiffness.sum() * self.batch.size[0, 0] ** 2 / dim)
        )

    def _is_gross(self, fault: Fault, state: Array, misses: Array, variance: Array) -> bool:
        """In any one kind of reading, at the variance that the sound readings show."""
        layout, nodes, weight = self.layout, list(fault.anchors), self.weight / variance
        rows, states = self._rows(*nodes), np.stack([state, state])
        kinds = [rows & (layout.term_of == term) for term in np.unique(layout.term_of[rows])]
        if fault.cause == "faulty":
            return any(np.median((weight * misses**2)[own]) > _GROSS**2 for own in kinds)
        layout.positions(states)[1, nodes] = self.batch.known[0, nodes]
        move = np.linalg.norm(np.diff(layout.positions(states)[:, nodes[0]], axis=0))
        change = np.diff(self.problem.predicted(states), axis=0)[0]
        change = np.where(layout.angular, wrap(change), change)
        least = np.where(layout.angular | (fault.cause == "swapped"), _PLAIN_CHANGE, _CHANGE)
        far = ~layout.metric | (weight * move**2 > _GROSS**2)
        return any(np.mean((far * weight * (change / least) ** 2)[own]) > 1 for own in kinds)


def price_of_shared_errors(model: NoiseModel, fit: Fit) -> float:
    """What a fit's scale and offsets cost in evidence, beyond the misses that they leave. Without
    it, offsets of a metre would explain a moved anchor for nothing."""
    summary, most = fit.assessment.summary, headroom(model, fit.setting)
    hypotheses = weigh(model, fit.setting, summary)
    left = hypotheses.mean(hypotheses.applied, hypotheses.cost)
    if most is not None:
        left = deviance(left, summary.freedom, most)
    return float((hypotheses.total_deviance - left)[0])
