"""The one way from readings to verdicts:

build -> start -> search -> fit the noise -> weigh the modes -> judge
"""

import logging
from dataclasses import replace
from typing import Literal

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.inference.link_radius import by_link_radius
from locmds.inference.verdicts import judge
from locmds.models.losses import Capped, Cauchy, Huber, Loss
from locmds.models.noise import depends_on_distance
from locmds.models.odds import AS_GOOD
from locmds.noise.fit import Fit, headroom, resolved, settle
from locmds.noise.model import NoiseModel, Setting
from locmds.noise.robust import BEST_THIRD, in_sigmas, rejects_gaussian, unbent, under_fixed_loss
from locmds.noise.scoring import fisher_scoring
from locmds.noise.variance import deviance, robust_factors, tie_factor
from locmds.numerics import trees
from locmds.numerics.levenberg import Minimum
from locmds.problem.build import likelihood
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem
from locmds.search.buckles import buckle
from locmds.search.explanations import explain
from locmds.search.groups import mirror_groups
from locmds.search.loop import search
from locmds.search.modes import Modes, Rivals
from locmds.search.nodes import move_nodes
from locmds.search.restarts import first_minimum
from locmds.search.sparse import sparse_layout
from locmds.starts.traits import alike, traits_of

LossName = Literal["auto", "squared", "huber", "cauchy"]

_FIXED_LOSSES: dict[str, Loss] = {"huber": Huber(), "cauchy": Cauchy()}
_PROPOSERS = move_nodes, mirror_groups, buckle
_EXPLANATION_ROUNDS = 4  # neighbours take turns, and each round refits the noise
_progress = logging.getLogger("locmds").info


def infer(batch: Batch, loss: LossName = "auto") -> Estimates:
    sets = list(alike(batch))
    if len(sets) == 1:
        return _infer(batch, loss)
    whole = Estimates.bare(np.full(batch.known.shape, np.nan))
    for trials in sets:
        whole.put(trials, _infer(batch.take(trials), loss))
    return whole


def _infer(batch: Batch, loss: LossName) -> Estimates:
    _progress("finding a layout")
    given, may_fold = likelihood(batch), traits_of(batch).may_fold
    if may_fold:
        found, rivals, ignores_outliers = sparse_layout(batch, given)
    else:
        found, rivals = search(batch, given, first_minimum(batch, given), _PROPOSERS)
        ignores_outliers = np.zeros(batch.trials, bool)
    first_state = found.state
    if ignores_outliers.any():
        found = minimise(given, found.state)

    _progress("fitting the noise")
    scored = any(depends_on_distance(readings.noise) for readings in batch.readings.values())
    if scored:
        given, found = fisher_scoring(batch, given, found.state)
    model = NoiseModel.of(batch, given, shared_errors=loss == "auto")
    fit = settle(model, model.plain(found.state, found.converged), robust=False)
    robust = np.zeros(batch.trials, bool)
    if loss in _FIXED_LOSSES:
        fit = _with_fixed_loss(model, fit.setting, _FIXED_LOSSES[loss])
    elif loss == "auto" and (robust := ignores_outliers | rejects_gaussian(model, fit)).any():
        for ready in (False, True):
            if len(trials := np.flatnonzero(robust & (ignores_outliers == ready))):
                setting = trees.take(fit.setting, trials)._replace(state=first_state[trials])
                some = batch.take(trials), model.take(trials), setting
                trees.put(fit, trials, _with_outliers(*some, ready))

    _progress("weighing other positions")
    setting = fit.setting
    refitted = scored | model.fitted.any() | setting.shared.any(axis=1)
    refitted |= setting.beliefs.inlier.min(axis=1) < 1
    if len(trials := np.flatnonzero(refitted)):
        earlier = trees.take(rivals, trials) if may_fold else None
        some_fit, own = trees.take(fit, trials), model.take(trials)
        moved, state, again = _search_again(batch.take(trials), own, some_fit, earlier)
        trees.put(rivals, trials, again)
        _refit(model, fit, trials[moved], state[moved], robust)
    modes = _explain_outliers(model, fit, robust)
    if batch.link_radius:
        swapped, state, rivals = by_link_radius(batch, model.given, fit.setting.state, rivals)
        _refit(model, fit, np.flatnonzero(swapped), state[swapped], robust)

    _progress("working out the standard deviations")
    minima = rivals.as_modes(given.layout.positions(fit.setting.state))
    return judge(batch, model, fit, Modes.joined(minima, modes))


def _with_fixed_loss(model: NoiseModel, setting: Setting, loss: Loss) -> Fit:
    problem, found = under_fixed_loss(model.core(setting), setting.state, model.fitted, loss)
    return settle(model, _trusting(model, setting, problem, found), robust=False)


def _with_outliers(batch: Batch, model: NoiseModel, setting: Setting, ready: bool) -> Fit:
    """Fit the mixture. Unless the state is `ready`, outliers have bent it."""
    setting = setting._replace(shared=setting.shared * model.shared.required)
    core, state = model.core(setting), setting.state
    if not ready:
        state = unbent(core, state, model.fitted)
    capped = replace(in_sigmas(core, state, model.fitted, quantile=BEST_THIRD), loss=Capped())
    found = minimise(capped, state)
    if not ready:
        found = search(batch, capped, found, _PROPOSERS)[0]
    factors = setting.factors * robust_factors(core, found.state, BEST_THIRD)
    factors = np.where(model.fitted, np.clip(factors, model.least, model.most), 1.0)
    return settle(model, _trusting(model, setting._replace(factors=factors), capped, found), True)


def _trusting(model: NoiseModel, setting: Setting, problem: Problem, found: Minimum) -> Setting:
    """The setting that trusts each reading as far as the problem's loss does at its minimum."""
    share = problem.under_loss(problem.chords(found.state))[1] * np.ones(model.present.shape)
    setting = setting._replace(state=found.state, beliefs=setting.beliefs._replace(inlier=share))
    return resolved(model.problem(setting), setting)


def _search_again(
    batch: Batch, model: NoiseModel, fit: Fit, earlier: Rivals | None
) -> tuple[Array, Array, Rivals]:
    """Under the fitted noise: the trials that have moved, the state, and its rivals.

    A sigma that rests on few readings may be far too small, so the search takes a wider one, and
    the rivals that it finds are then weighed with the sigma integrated out.
    """
    problem, most = model.problem(fit.setting), headroom(model, fit.setting)
    freedom = np.minimum(fit.assessment.effective_freedom, 1e6)[:, None]
    wider = 1.0 if most is None else np.minimum(tie_factor(freedom), most[:, None])
    problem = replace(problem, weight=problem.weight / wider)
    start = Minimum.at(fit.setting.state, fit.assessment.spread.cost[:, :-1] / wider, 0)
    found, rivals = search(batch, problem, start, _PROPOSERS)
    if most is not None:
        at = trial, _ = np.nonzero(rivals.excess < AS_GOOD)
        own, cost = (freedom[trial, 0], most[trial]), (np.abs(rivals.excess) * wider)[at]
        rivals.excess[at] = deviance(own[0] + cost, *own) - deviance(own[0], *own)
    if earlier:
        rivals.merge(earlier, problem.layout.positions(found.state))
    return (found.state != start.state).any(axis=1), found.state, rivals


def _explain_outliers(model: NoiseModel, fit: Fit, robust: Array) -> Modes:
    """Choose the best explanation of each node with few readings, and return the others."""
    trials, lists = np.flatnonzero(robust), [Modes.none(model.given.layout.dim)]
    for rounds_left in reversed(range(_EXPLANATION_ROUNDS)):
        if not len(trials):
            break
        setting, changed, modes = explain(model.take(trials), trees.take(fit, trials))
        last = ~changed[modes.trial] | (rounds_left == 0)
        lists.append(trees.take(modes._replace(trial=trials[modes.trial]), last))
        trials, setting = trials[changed], trees.take(setting, changed)
        trees.put(fit.setting, trials, setting)
        _refit(model, fit, trials, setting.state, robust)
    return Modes.joined(*lists)


def _refit(model: NoiseModel, fit: Fit, trials: Array, state: Array, robust: Array) -> None:
    """Settle these trials of the fit again, from a new state."""
    for mixture in (False, True):
        if (chosen := robust[trials] == mixture).any():
            own = model.take(trials[chosen])
            setting = trees.take(fit.setting, trials[chosen])._replace(state=state[chosen])
            trees.put(
                fit, trials[chosen], settle(own, resolved(own.problem(setting), setting), mixture)
            )
