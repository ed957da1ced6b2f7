"""The noise model of a batch, and the least-squares problem that any setting of it gives."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.kinds import KINDS
from locmds.noise.calibrating import calibration_errors
from locmds.noise.mixture import Beliefs, Mixture
from locmds.noise.shared import Shared
from locmds.numerics import trees
from locmds.problem.build import unit_of
from locmds.problem.problem import Problem
from locmds.problem.spread import spare_rows

FAINT = 1e-9  # the weight of an outlier: nothing beside other readings, yet it holds a lost node
SET_ASIDE = 0.1  # the trust below which a reading counts as set aside
# A node with more readings has the redundancy to judge them one by one; see search/weighing.py.
MOST_READINGS = 13
_ROUNDING = 1e-12
_WILD = 10.0  # typical links: a longer reading is fainter still, or it would pull even so
_FINEST_SIGMA = 1e-8  # of a kind's unit: below this, residuals are the minimiser's own
_GROSS_SIGMAS = 2.0  # the scale of gross outliers, over a kind's largest sigma


class Setting(NamedTuple):
    """All that is fitted, by trial."""

    state: Array
    converged: Array  # (trials, parts)
    factors: Array  # (trials, kinds) on the variances that the readings came with
    shared: Array  # (trials, k)
    growth: Array  # (trials, kinds): see growth.py
    robust: Array  # (trials,): whether the mixture is fitted
    mixture: Mixture
    beliefs: Beliefs
    faulty: Array  # (trials, n): nodes whose readings fit no position, and count for no other

    @property
    def corrected(self) -> Array:
        """(trials,): whether any reading counts otherwise than it came."""
        doubted = (self.beliefs.inlier < 1).any(axis=1)
        changes = np.concatenate([self.shared, self.growth, self.factors - 1], axis=1)
        return np.asarray(self.robust | doubted | changes.any(axis=1))


@dataclass(frozen=True)
class NoiseModel:
    given: Problem  # the readings as they came
    shared: Shared
    fitted: Array  # (kinds,): those without a stated sigma
    can_be_late: Array  # (kinds,)
    sigma: Array  # (trials, kinds): a typical one, as given
    least: Array  # (trials, kinds): the limits of `Setting.factors`
    most: Array
    along: Array | None = None  # (trials, m): what the noise may grow with
    viewpoints: Array | None = None  # (1, n, d): see walls.py
    patterned: bool = False  # whether devices may err by the direction

    @classmethod
    def of(cls, batch: Batch, given: Problem, shared_errors: bool) -> "NoiseModel":
        layout, kinds = given.layout, [KINDS[name] for name in batch.readings]
        unit = np.hstack([unit_of(batch, name) for name in batch.readings])
        counts = np.stack([r.present.sum(axis=1) for r in batch.readings.values()], axis=1)
        weight = np.where(counts, layout.sum_by_term(given.weight) / np.maximum(counts, 1), 1)
        jitter = [r.jitter * (KINDS[name].unit != "decibels") for name, r in batch.readings.items()]
        most = weight * (unit * [kind.largest_sigma for kind in kinds]) ** 2
        return cls(
            given,
            calibration_errors(batch, given)
            if batch.calibrating and shared_errors
            else Shared.of(batch, layout, shared_errors),
            batch.fitted,
            np.array([kind.can_be_late for kind in kinds]),
            weight**-0.5,
            np.minimum(weight * np.maximum((_FINEST_SIGMA * unit) ** 2, jitter), most),
            most,
        )

    def take(self, trials: Array) -> "NoiseModel":
        if len(trials) == len(self.sigma):  # they are always in order
            return self
        arrays = {name: getattr(self, name)[trials] for name in ("sigma", "least", "most")}
        arrays["along"] = None if self.along is None else self.along[trials]
        own = replace(
            self, given=self.given.take(trials), shared=self.shared.take(trials), **arrays
        )
        cached = vars(self).keys() - vars(own).keys()  # all are by trial
        vars(own).update({name: vars(self)[name][trials] for name in cached})
        return own

    @cached_property
    def present(self) -> Array:
        return np.asarray(self.given.weight > 0)

    @cached_property
    def readings(self) -> Array:
        """How many there are (trials, kinds)."""
        return self.given.layout.sum_by_term(self.present)

    @cached_property
    def spare(self) -> Array:
        return spare_rows(self.given)

    @cached_property
    def precision(self) -> Array:
        """Each reading's weight over a typical one of its kind; (trials, 1) if they are alike."""
        typical = self.given.layout.by_row(self.sigma**-2)
        ratio = np.where(self.present, self.given.weight / typical, 1)
        differs = np.abs(ratio - 1) > _ROUNDING
        return np.where(differs, ratio, 1) if differs.any() else np.ones((len(ratio), 1))

    @cached_property
    def few_readings(self) -> Array:
        """(trials, n): the nodes whose outliers are chosen as a set."""
        layout = self.given.layout
        degree = layout.count_at_nodes(self.present)
        return np.asarray(layout.movable & (degree > 0) & (degree <= MOST_READINGS))

    @cached_property
    def at_few_readings(self) -> Array:
        """(trials, m): their rows."""
        return np.asarray(self.few_readings[:, self.given.layout.members].any(axis=2))

    def law(self, setting: Setting) -> Mixture:
        """Each reading's own."""
        return setting.mixture.by_row(self.given.layout, self.precision)

    def plain(self, state: Array, converged: Array) -> Setting:
        """The readings as they came, with no outliers."""
        layout, count = self.given.layout, len(state)
        gross = _GROSS_SIGMAS * self.sigma * np.sqrt(self.most)
        return Setting(
            state.copy(),
            converged.copy(),
            np.ones(self.sigma.shape),
            np.zeros(self.shared.unit.shape),
            np.zeros(self.sigma.shape),
            np.zeros(count, bool),
            Mixture.prior(gross, self.can_be_late, self.readings),
            Beliefs(np.ones(self.present.shape), np.zeros(self.present.shape)),
            np.zeros((count, layout.nodes), bool),
        )

    def stretch(self, setting: Setting) -> Array:
        """1 + each kind's scale error (trials, kinds)."""
        return self.shared.stretch(setting.shared, len(self.fitted))

    def core(self, setting: Setting) -> Problem:
        """Every reading less its shared errors, with the weight of a good one."""
        given, by_row = self.given, self.given.layout.by_row
        stretch, problem = self.stretch(setting), given
        if setting.shared.any():
            target = given.target.copy()
            target[:, :, 0] -= self.shared.border.added(setting.shared)
            target[:, :, 0] /= by_row(stretch)
            problem = replace(problem, target=target)
        if ((gain := stretch**2 / setting.factors) != 1).any():
            problem = replace(problem, weight=given.weight * by_row(gain))
        if self.along is not None and setting.growth.any():
            problem = replace(
                problem, weight=problem.weight / np.exp(by_row(setting.growth) * self.along)
            )
        return problem

    def inliers(self, setting: Setting) -> Problem:
        """The same with each reading as wide and as late as it seems, if it is no outlier."""
        core = self.core(setting)
        if not setting.beliefs.wide.any():
            return core
        weight, mean, _ = self.law(setting).as_gaussian(setting.beliefs.wide)
        target = core.target.copy()
        target[:, :, 0] -= mean * self.present / np.sqrt(core.weight + 1e-300)
        return replace(core, target=target, weight=core.weight * weight)

    def problem(self, setting: Setting) -> Problem:
        """The problem whose minimum is the estimate."""
        trials, given = np.flatnonzero(setting.corrected), self.given
        if not len(trials):
            return given
        own = setting if len(trials) == len(given.weight) else trees.take(setting, trials)
        problem = self.take(trials).inliers(own)
        wildness, least = np.abs(problem.target[:, :, 0]) / (_WILD * problem.size), np.array(FAINT)
        if (wildness > 1).any():
            least = FAINT / np.where(given.layout.metric, np.maximum(wildness, 1) ** 2, 1)
        weight = problem.weight * np.maximum(own.beliefs.inlier, least)
        if own is setting:
            return replace(problem, weight=weight)
        whole = replace(given, target=given.target.copy(), weight=given.weight.copy())
        whole.target[trials], whole.weight[trials] = problem.target, weight
        return whole

    def undelayed(self, setting: Setting, problem: Problem) -> Array:
        """The residuals (trials, m) of the setting's problem, for tests of what they share.

        A reading that seems late has had a delay taken off that follows its own residual, which
        would hide that. So only the mean delay is taken off here.
        """
        layout, delays = (
            problem.layout,
            self.core(setting).target[:, :, 0] - problem.target[:, :, 0],
        )
        usual = layout.sum_by_term(problem.weight * delays)
        usual /= layout.sum_by_term(problem.weight) + 1e-300
        return np.asarray(problem.chords(setting.state) + delays - layout.by_row(usual))
