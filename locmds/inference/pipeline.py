"""The one way from readings to verdicts:

build -> start -> search -> fit the noise -> weigh the modes -> judge -> check the anchors
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.inference.anchors.check import with_anchors_checked
from locmds.inference.link_radius import by_link_radius
from locmds.inference.outliers import explain_outliers, fit_fixed_loss, fit_mixture
from locmds.inference.verdicts import judge
from locmds.models.losses import Cauchy, Huber, Loss
from locmds.models.noise import depends_on_distance
from locmds.models.odds import AS_GOOD
from locmds.noise.devices import fit_devices, shows_device_errors
from locmds.noise.fit import Fit, headroom, refit, refitted, settle
from locmds.noise.model import NoiseModel, Setting
from locmds.noise.robust import rejects_gaussian
from locmds.noise.scoring import fisher_scoring, without_rss_bias
from locmds.noise.variance import deviance, tie_factor
from locmds.noise.walls import follow_crossings
from locmds.numerics import trees
from locmds.numerics.levenberg import Minimum
from locmds.problem.build import likelihood
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem
from locmds.search.buckles import buckle
from locmds.search.groups import mirror_groups
from locmds.search.loop import search
from locmds.search.modes import Modes, Rivals
from locmds.search.nodes import move_nodes
from locmds.search.restarts import first_minimum
from locmds.search.rooms import fit_rooms, other_rooms
from locmds.search.sparse import sparse_layout
from locmds.starts.traits import alike, traits_of

LossName = Literal["auto", "squared", "huber", "cauchy"]

_FIXED_LOSSES: dict[str, Loss] = {"huber": Huber(), "cauchy": Cauchy()}
_PROPOSERS = move_nodes, mirror_groups, buckle
_AS_IF_STATED = 1e6  # degrees of freedom
_SLIGHT = 0.1  # of a sigma or a weight: large networks fit corrections far smaller than their noise
_ROWS_AT_ONCE = 400_000  # over all trials: larger arrays leave the cache, and are paged in anew
_progress = logging.getLogger("locmds").info


def infer(batch: Batch, loss: LossName = "auto") -> Estimates:
    # Each trial's links cross other walls.
    sets = list(np.arange(batch.trials)[:, None] if batch.walls else alike(batch))
    rows = sum(len(readings.links) for readings in batch.readings.values())
    most = 1 + _ROWS_AT_ONCE // max(rows, 1)
    sets = [each[first : first + most] for each in sets for first in range(0, len(each), most)]
    return _gathered(
        batch, sets, lambda trials: _infer(batch.take(trials) if sets[1:] else batch, loss)
    )


def _gathered(batch: Batch, sets: list[Array], solve: Callable[[Array], Estimates]) -> Estimates:
    """The estimates of all trials, from those of some sets of them."""
    sets = [trials for trials in sets if len(trials)]
    if len(sets) == 1:
        return solve(sets[0])
    whole = Estimates.bare(np.full(batch.known.shape, np.nan))
    for trials in sets:
        whole.put(trials, solve(trials))
    return whole


class _Case(NamedTuple):
    """Some trials, on their way to their verdicts."""

    batch: Batch
    model: NoiseModel
    fit: Fit
    rivals: Rivals

    def take(self, trials: Array) -> "_Case":
        if len(trials) == self.batch.trials:
            return self
        records = trees.take(self.fit, trials), trees.take(self.rivals, trials)
        return _Case(self.batch.take(trials), self.model.take(trials), *records)


def _infer(batch: Batch, loss: LossName, check_anchors: bool = True) -> Estimates:
    _progress("finding a layout")
    given = likelihood(batch)
    if traits_of(batch).may_fold:
        found, rivals, ignores_outliers = sparse_layout(batch, given)
    else:
        found, rivals = search(batch, given, first_minimum(batch, given), _PROPOSERS)
        ignores_outliers = np.zeros(batch.trials, bool)

    _progress("fitting the noise")
    case = _Case(batch, *_fit_noise(batch, given, found, ignores_outliers, loss), rivals)
    by_device = np.zeros(batch.trials, bool)
    if loss == "auto":
        by_device = shows_device_errors(batch, case.model, case.fit)

    def conclude(trials: Array) -> Estimates:
        estimates = _conclude(case.take(trials), by_device[trials[0]])
        if check_anchors and loss == "auto":
            return with_anchors_checked(estimates, lambda mended: _infer(mended, loss, False))
        return estimates

    return _gathered(batch, [np.flatnonzero(~by_device), np.flatnonzero(by_device)], conclude)


def _fit_noise(
    batch: Batch, given: Problem, found: Minimum, ignores_outliers: Array, loss: LossName
) -> tuple[NoiseModel, Fit]:
    """As Gaussian with common errors, and again where the residuals reject that."""
    start = found.state
    if ignores_outliers.any():
        found = minimise(given, start)
    if _grows_with_distance(batch):
        given, found = fisher_scoring(batch, given, found.state)
    model = NoiseModel.of(batch, given, shared_errors=loss == "auto")
    plain = model.plain(found.state, found.converged)
    model, fit = fit_rooms(batch, model, plain) if batch.walls else (model, settle(model, plain))
    if loss in _FIXED_LOSSES:
        fit_fixed_loss(model, fit, _FIXED_LOSSES[loss])
    elif loss == "auto" and (dirty := ignores_outliers | rejects_gaussian(model, fit)).any():
        start = fit.setting.state if batch.walls else start
        fit_mixture(model, fit, dirty, start, ignores_outliers)
    return model, fit


def _grows_with_distance(batch: Batch) -> bool:
    return any(depends_on_distance(readings.noise) for readings in batch.readings.values())


def _conclude(case: _Case, by_device: bool) -> Estimates:
    batch, model, fit, rivals = case
    if by_device:
        model, fit = fit_devices(batch, model, fit.setting)
    if batch.walls:
        model, fit = follow_crossings(batch, model, fit)
        fit = refitted(model, fit.setting)
    _progress("weighing other positions")
    modes = _weigh_modes(_Case(batch, model, fit, rivals))
    if batch.walls:
        modes = Modes.joined(modes, other_rooms(batch, model, fit))
    if "rss" in batch.readings:
        state = fit.setting.state
        state[:] = without_rss_bias(batch, model.problem(fit.setting), state)
    _progress("working out the standard deviations")
    return judge(batch, model, fit, modes)


def _weigh_modes(case: _Case) -> Modes:
    """Move the fit to the best mode under the fitted noise, and return the others. The `rivals`
    from before stand only where the fit has changed little, or where a fold may hide them."""
    batch, model, fit, rivals = case
    setting, refitted = fit.setting, _grows_with_distance(batch) or model.fitted.any()
    modes = explain_outliers(model, fit, np.flatnonzero(setting.robust))
    if len(trials := np.flatnonzero(refitted | _reshaped(model, setting))):
        moved, state, again = _search_again(case.take(trials))
        trees.put(rivals, trials, again)
        modes = _move(model, fit, modes, trials[moved], state[moved])
    if batch.link_radius:
        swapped, state, rivals = by_link_radius(batch, model.given, setting.state, rivals)
        modes = _move(model, fit, modes, np.flatnonzero(swapped), state[swapped])
    return Modes.joined(rivals.as_modes(model.given.layout.positions(setting.state)), modes)


def _reshaped(model: NoiseModel, setting: Setting) -> Array:
    """(trials,): whether the fit has changed any reading by enough to make other minima."""
    changed = setting.corrected
    if len(trials := np.flatnonzero(changed & ~setting.robust)):
        own = model.take(trials)
        given, problem = own.given, own.problem(trees.take(setting, trials))
        shifts = np.abs(problem.target - given.target)[:, :, 0] * np.sqrt(given.weight)
        reweighed = np.abs(problem.weight - given.weight) > _SLIGHT * given.weight
        changed[trials] = ((shifts > _SLIGHT) | reweighed).any(axis=1)
    return changed


def _move(model: NoiseModel, fit: Fit, modes: Modes, trials: Array, state: Array) -> Modes:
    """Refit these trials from a new state. Returns the modes, with their gaps from there."""
    positions = model.given.layout.positions(fit.setting.state)
    places = positions[modes.trial, modes.node] + modes.gap
    refit(model, fit, trials, trees.take(fit.setting, trials)._replace(state=state))
    return modes._replace(gap=places - positions[modes.trial, modes.node])


def _search_again(case: _Case) -> tuple[Array, Array, Rivals]:
    """Under the fitted noise: the trials that have moved, the state, and its rivals.

    A sigma that rests on few readings may be far too small, so the search takes a wider one, and
    the rivals that it finds are then weighed with the sigma integrated out.
    """
    batch, model, fit, earlier = case
    problem, most = model.problem(fit.setting), headroom(model, fit.setting)
    freedom = np.minimum(fit.assessment.effective_freedom, _AS_IF_STATED)[:, None]
    wider = 1.0 if most is None else np.minimum(tie_factor(freedom), most[:, None])
    problem = replace(problem, weight=problem.weight / wider)
    start = Minimum.at(fit.setting.state, fit.assessment.spread.cost[:, :-1] / wider, 0)
    found, rivals = search(batch, problem, start, _PROPOSERS)
    if most is not None:
        at = trial, _ = np.nonzero(rivals.excess < AS_GOOD)
        own, cost = (freedom[trial, 0], most[trial]), (np.abs(rivals.excess) * wider)[at]
        rivals.excess[at] = deviance(own[0] + cost, *own) - deviance(own[0], *own)
    if traits_of(batch).may_fold:
        rivals.merge(earlier, problem.layout.positions(found.state))
    return (found.state != start.state).any(axis=1), found.state, rivals
