"""Fit the noise of trials whose residuals reject a Gaussian."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.models.losses import Capped, Loss
from locmds.noise.fit import HOVERING, Fit, refit
from locmds.noise.model import MOST_READINGS, NoiseModel, Setting
from locmds.noise.robust import (
    BEST_THIRD,
    FORGIVES_ALL,
    FORGIVES_LATE,
    in_sigmas,
    unbent,
    under_fixed_loss,
)
from locmds.noise.variance import robust_factors
from locmds.numerics import trees
from locmds.numerics.levenberg import Minimum
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem
from locmds.search.explanations import explain
from locmds.search.modes import Modes
from locmds.search.strays import without_strays

_SHORT = 0.1  # of a typical link
_NARROWINGS, _NARROWER = 6, 1.5  # rounds, and the factor on a weight that is worth another
_ROUNDS = 8  # of explanations: neighbours take turns, and each round refits the noise


def fit_fixed_loss(model: NoiseModel, fit: Fit, loss: Loss) -> None:
    """Refit every trial, under a loss that the user chose."""
    setting = fit.setting
    problem, found = under_fixed_loss(model.core(setting), setting.state, model.fitted, loss)
    refit(model, fit, np.arange(len(setting.state)), _trusting(setting, problem, found))


def fit_mixture(model: NoiseModel, fit: Fit, dirty: Array, state: Array, ready: Array) -> None:
    """Refit the `dirty` trials, from a state that outliers have bent unless it is `ready`."""
    fit.setting.robust[:] = dirty
    # Lone nodes with few readings need no start, since all their explanations will be tried.
    layout = model.given.layout
    lone = np.bincount(layout.node_part + 1)[1:].max(initial=0) <= 1
    few = lone & (np.count_nonzero(model.given.weight, axis=1) <= MOST_READINGS)
    for bent in (False, True):
        if len(trials := np.flatnonzero(dirty & ~few & (ready != bent))):
            setting = trees.take(fit.setting, trials)._replace(state=state[trials])
            refit(model, fit, trials, _first_guess(model.take(trials), setting, bent))


def explain_outliers(model: NoiseModel, fit: Fit, trials: Array) -> Modes:
    """Give each node with few readings its best explanation, and return the others."""
    lists = [Modes.none(model.given.layout.dim)]
    if len(trials):
        trials = trials[model.few_readings[trials].any(axis=1)]
    for rounds_left in reversed(range(_ROUNDS)):
        if not len(trials):
            break
        setting, moved, modes = explain(model.take(trials), trees.take(fit, trials))
        done = (moved <= HOVERING) | (rounds_left == 0)
        lists.append(trees.take(modes._replace(trial=trials[modes.trial]), done[modes.trial]))
        refit(model, fit, trials[moved > 0], trees.take(setting, moved > 0))
        trials = trials[~done]
    return Modes.joined(*lists)


def _first_guess(model: NoiseModel, setting: Setting, bent: bool) -> Setting:
    setting = setting._replace(shared=setting.shared * model.shared.required)
    core = model.core(setting)
    state = unbent(core, setting.state, model.fitted, FORGIVES_LATE) if bent else setting.state
    capped, found = _ignoring_outliers(core, state, model.fitted)
    if bent and len(trials := np.flatnonzero(_has_short_ranges(capped, found.state))):
        own = core.take(trials)
        state = unbent(own, setting.state[trials], model.fitted, FORGIVES_ALL)
        again, other = _ignoring_outliers(own, state, model.fitted)
        sharper = replace(again, weight=np.maximum(again.weight, capped.weight[trials]))
        better = (sharper.costs(other.state) - sharper.costs(found.state[trials])).sum(axis=1) < 0
        capped.weight[trials[better]] = again.weight[better]
        trees.put(found, trials[better], trees.take(other, better))
    factors = setting.factors * robust_factors(core, found.state, BEST_THIRD)
    factors = np.where(model.fitted, np.clip(factors, model.least, model.most), 1.0)
    setting = _trusting(setting._replace(factors=factors), capped, found)
    np.rint(setting.beliefs.inlier, out=setting.beliefs.inlier, where=model.at_few_readings)
    return setting


def _has_short_ranges(problem: Problem, state: Array) -> Array:
    """(trials,). No obstacle explains those, and a start that trusts them has been bent by them."""
    misses = problem.chords(state)
    short = (misses < -_SHORT * problem.size) & (problem.weight > 0) & problem.layout.ranging
    return np.asarray(short.any(axis=1))


def _ignoring_outliers(core: Problem, state: Array, fitted: Array) -> tuple[Problem, Minimum]:
    """The minimum under a capped loss. A bent layout shows sigmas that are too wide, and these
    forgive what bends it. So a trial goes again for as long as they narrow."""
    capped = replace(in_sigmas(core, state, fitted, quantile=BEST_THIRD), loss=Capped())
    capped = replace(capped, weight=capped.weight.copy())
    found, trials = without_strays(capped, minimise(capped, state)), np.arange(len(state))
    for _ in range(_NARROWINGS):
        sharper = in_sigmas(core.take(trials), found.state[trials], fitted, quantile=BEST_THIRD)
        going = (sharper.weight > _NARROWER * capped.weight[trials]).any(axis=1)
        if not len(trials := trials[going]):
            break
        capped.weight[trials] = sharper.weight[going]
        own = capped.take(trials)
        trees.put(found, trials, without_strays(own, minimise(own, found.state[trials])))
    return capped, found


def _trusting(setting: Setting, problem: Problem, found: Minimum) -> Setting:
    """The setting that trusts each reading as far as the problem's loss does at its minimum."""
    share = problem.under_loss(problem.chords(found.state))[1] * np.ones(problem.weight.shape)
    return setting._replace(state=found.state, beliefs=setting.beliefs._replace(inlier=share))
