"""Weigh the ways to explain a node's few readings: which are outliers, and where the node is then.

With few readings, one outlier can pass for another or for a shared error, so they cannot be judged
one by one. An explanation is a set of outliers and a minimum of the rest. Its score, -2 ln of its
posterior weight, is

    deviance of all kept readings - 2 sum of ln(odds of each outlier)

where the deviance has the sigma and the shared errors integrated out. One more explanation is that
the node is faulty: its readings have a sigma of their own.
"""

from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD
from locmds.noise.fit import Fit, headroom, in_shared_units
from locmds.noise.hypotheses import Hypotheses, Summary
from locmds.noise.mixture import Mixture
from locmds.noise.model import MOST_READINGS, NoiseModel
from locmds.noise.variance import deviance
from locmds.numerics import trees
from locmds.problem.border import Border
from locmds.problem.cut_out import CutOut
from locmds.problem.spread import Spread, own_unknowns, spread
from locmds.search.mirrors import mirrors
from locmds.search.modes import Modes
from locmds.search.nodes import DISTINCT, descend, is_spurious

_MOST_SETS, _MOST_OUTLIERS = 100, 3  # all pairs of 13 readings, or all triples of 8
_SHORTLIST = 16  # explanations with several outliers that are weighed in full
_FAULTY_ODDS = 2e-3
COPIES = 2 * _MOST_SETS  # of a node: each set has two starts


class _Candidates(NamedTuple):
    lane: Array  # of the node, in its cut-out
    aside: Array  # (candidates, rows)
    state: Array
    cost: Array
    freedom: Array
    surprise: Array  # -2 ln of the odds of its outliers
    current: Array  # whether it is the explanation that the fit has now


class Choice(NamedTuple):
    """Each node's best explanation, by trial and node."""

    merit: Array  # its score less that of the current one
    position: Array
    faulty: Array


@cache
def _sets(count: int) -> Array:
    """The smallest subsets of so many readings, as bits."""
    sets: list[tuple[int, ...]] = []
    for size in range(_MOST_OUTLIERS + 1):
        if len(sets) + len(more := list(combinations(range(count), size))) <= _MOST_SETS:
            sets += more
    return np.array([sum(1 << k for k in chosen) for chosen in sets])


class Weighing:
    """The explanations of some nodes that have been cut out."""

    def __init__(
        self, model: NoiseModel, fit: Fit, alone: CutOut, trial: Array, node: Array
    ) -> None:
        self.model, self.setting, self.alone = model, fit.setting, alone
        self.trial, self.node, self.present = trial, node, alone.rows >= 0
        layout, shared = model.given.layout, model.shared.common()
        self.shared, self.needed = shared, own_unknowns(alone.problem)[0]
        self.inlier = fit.setting.beliefs.inlier[trial[:, None], alone.rows] * self.present
        self.term = alone.problem.layout.term_of
        first_rows = np.array([span.start for span in layout.spans])[self.term]
        self.border = Border.of(shared.border.columns[first_rows], shared.border.size)
        # Only a node that hears nothing but anchors shows the shared errors on its own.
        members = layout.members[alone.rows]
        relayed = (layout.movable[members] & (members != node[:, None, None])).any(axis=2)
        self.on_its_own = ~(relayed & self.present).any(axis=1)
        self.most = headroom(model, fit.setting)

        k, lanes = shared.border.size, np.arange(len(trial))
        now = alone._replace(
            problem=replace(alone.problem, weight=alone.problem.weight * self.inlier)
        )
        local = self._spread(now, lanes, alone.state)
        whole = trees.take(fit.assessment.summary, trial)
        spare = np.maximum(self.inlier.sum(axis=1) - self.needed, 0)
        self.rest = Summary(
            whole.information[:, :k, :k] - local.border_information,
            whole.pull[:, :k] - local.border_pull,
            np.maximum(whole.cost - local.cost.sum(axis=1), 0),
            np.maximum(whole.freedom - spare, 0),
        )

    def run(self) -> tuple[Choice, Array, Modes]:
        """Each node's best explanation, its outliers (nodes, rows), and the other modes."""
        found, count = self._shortlist(self._minima()), len(self.node)
        lane, copies = found.lane, self.alone.take(found.lane)
        kept = copies._replace(
            problem=replace(copies.problem, weight=copies.problem.weight * ~found.aside)
        )
        local = self._spread(kept, lane, found.state)
        own = local.border_information, local.border_pull, found.cost, found.freedom
        summary = Summary(*(rest[lane] + part for rest, part in zip(self.rest, own, strict=True)))
        hypotheses = self._weigh(lane, summary)
        score = hypotheses.total_deviance + found.surprise
        unchecked = (found.freedom < 1) & found.aside.any(axis=1)
        score[unchecked | is_spurious(kept, found.state)] = np.inf

        chances, layout = hypotheses.chances, copies.problem.layout
        step = hypotheses.mean(chances, hypotheses.values) - self._values(lane)
        shift = layout.as_state(np.einsum("ck,cku->cu", step, local.moves))
        places = copies.position(found.state - shift)

        best = np.lexsort((score, lane))[lane.searchsorted(np.arange(count))]
        plain = np.lexsort((found.cost, found.aside.any(axis=1), lane))[
            lane.searchsorted(np.arange(count))
        ]
        as_faulty = self._faulty_score(found.cost[plain], found.freedom[plain])
        faulty, was_faulty = as_faulty < score[best], self.setting.faulty[self.trial, self.node]
        now = np.where(was_faulty, as_faulty, score[found.current])
        least, best = np.minimum(as_faulty, score[best]), np.where(faulty, plain, best)
        choice = Choice(least - now, copies.position(found.state)[best], faulty)

        excess = score - least[lane]
        other = (excess < AS_GOOD) & (np.arange(len(lane)) != best[lane]) & ~faulty[lane]
        gaps = places - places[best[lane]]
        same = (found.aside == found.aside[best[lane]]).all(axis=1)
        modes = Modes(self.trial[lane], self.node[lane], gaps, excess, same)
        return choice, found.aside[best], trees.take(modes, other)

    def _minima(self) -> _Candidates:
        """For each set of outliers, the minima below the node's place and below the mirror image
        of that."""
        rank, degree = self.present.cumsum(axis=1) - 1, self.present.sum(axis=1)
        bit = self.present << rank.clip(0)
        now = (bit * (self.inlier < 0.5)).sum(axis=1)
        keys = [
            (np.arange(len(now)) << MOST_READINGS)[:, None]
            | now[:, None] ^ np.pad(bit, ((0, 0), (0, 1)))
        ]
        keys += [
            (np.flatnonzero(degree == d) << MOST_READINGS)[:, None] | _sets(d)
            for d in np.unique(degree).tolist()
        ]
        lane, bits = np.divmod(
            np.unique(np.concatenate([k.ravel() for k in keys])), 1 << MOST_READINGS
        )
        aside = bit[lane] & bits[:, None] > 0
        freedom = degree[lane] - aside.sum(axis=1) - self.needed
        allowed = (freedom >= 1) | (bits == 0) | (bits == now[lane])
        lane, aside, freedom, current = (
            a[allowed] for a in (lane, aside, freedom, bits == now[lane])
        )

        copies = self.alone.take(lane)
        kept = copies._replace(
            problem=replace(copies.problem, weight=copies.problem.weight * ~aside)
        )
        ends, each = [descend(kept, kept.position(kept.state))], np.arange(len(lane))
        group = np.tile(np.where(kept.problem.layout.movable, 0, -1), (len(lane), 1))
        planes = mirrors(kept.problem, ends[0][0], group)
        ends.append(descend(kept, planes.reflect(each, 0 * each, kept.position(ends[0][0]))))

        law = Mixture(*(values[self.trial[lane]][:, self.term] for values in self.setting.mixture))
        sigma, lists = np.sqrt(2 * np.pi / np.where(aside, copies.problem.weight, 1)), []
        for k, (state, cost) in enumerate(ends):
            odds = sum(law.outlier_odds(copies.problem.residuals(state))) * sigma
            surprise = -2 * (aside * np.log(odds + 1e-300)).sum(axis=1)
            new = ~is_spurious(kept, state) | ((k == 0) & (current | ~aside.any(axis=1)))
            for earlier, _ in ends[:k]:
                apart = np.linalg.norm(kept.position(state - earlier), axis=1)
                new &= apart > DISTINCT * kept.problem.size[:, 0]
            found = _Candidates(
                lane, aside, state, cost, np.maximum(freedom, 0), surprise, current & (k == 0)
            )
            lists.append(trees.take(found, new))
        return _Candidates(*map(np.concatenate, zip(*lists, strict=True)))

    def _shortlist(self, found: _Candidates) -> _Candidates:
        """In the order of the nodes. The shared errors are held, so this is only a first score."""
        lane, score = found.lane, found.cost
        if self.most is not None:
            totals = self.rest.cost[lane] + found.cost, self.rest.freedom[lane] + found.freedom
            score = deviance(*totals, self.most[self.trial[lane]])
        found = trees.take(found, np.lexsort((score + found.surprise, lane)))
        rank = np.arange(len(lane)) - found.lane.searchsorted(found.lane)
        return trees.take(
            found, (rank < _SHORTLIST) | (found.aside.sum(axis=1) <= 1) | found.current
        )

    def _faulty_score(self, cost: Array, freedom: Array) -> Array:
        lanes, weight = np.arange(len(cost)), self.alone.problem.weight
        gross = self.setting.mixture.gross[self.trial][:, self.term]
        most = (weight * gross**2).sum(axis=1) / self.present.sum(axis=1)
        own = deviance(cost, freedom, np.maximum(most, 1))
        return np.asarray(
            self._weigh(lanes, self.rest).total_deviance + own - 2 * np.log(_FAULTY_ODDS)
        )

    def _values(self, lane: Array) -> Array:
        return self.setting.shared[self.trial[lane], : self.border.size]

    def _weigh(self, lane: Array, summary: Summary) -> Hypotheses:
        trial = self.trial[lane]
        sigma = (self.model.sigma * np.sqrt(self.setting.factors))[trial]
        most = None if self.most is None else self.most[trial]
        return self.shared.take(trial).weigh(summary, self._values(lane), sigma, most)

    def _spread(self, copies: CutOut, lane: Array, state: Array) -> Spread:
        stretch = self.model.stretch(self.setting)[self.trial[lane]][:, self.shared.term]
        stretch[~self.on_its_own[lane]] = np.inf
        return in_shared_units(spread(copies.problem, state, self.border), self.border, stretch)
