"""Alternate between the noise and the positions until both are settled."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD
from locmds.noise.growth import fitted_growth
from locmds.noise.hypotheses import Hypotheses, Summary
from locmds.noise.mixture import Beliefs
from locmds.noise.model import FAINT, NoiseModel, Setting
from locmds.noise.variance import SOME_FREEDOM, effective_freedom, fitted_factors
from locmds.numerics import trees
from locmds.problem.border import Border
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem
from locmds.problem.spread import Spread, spread

_MOST_ROUNDS, _STEPS = 40, 50
_SETTLED = 0.01  # a round that changes the weights by less, and the targets by fewer sigmas
HOVERING = 0.002  # of the nodes: among thousands of epochs, some always waver between two states
_FEW_ROWS = 10  # about as many as decide where a node lies: a change of beliefs is spread over them
_BUSY_ROWS = 100  # a node with more, as an anchor of many tags is, is judged by the mean over all
_SOME_EVIDENCE = 4.0  # chi-square: enough for growth, where walls or devices are known to matter
_MOST_LEVERAGE = 1 - 1e-6
_LONGEST_STEP = 0.16  # of a scale, in one round: the positions follow it only to first order
_LEAST_STRETCH = 0.2  # a path loss exponent of 0.5


class Assessment(NamedTuple):
    """What a setting's residuals say, by trial."""

    spread: Spread
    summary: Summary
    shared: Array  # (trials, k): the shared errors to apply
    shared_gain: Array  # (trials, k, k): how they change with their pull
    shared_moment: Array  # (trials, k, k): their second moment about those
    cost: Array  # (trials, kinds), with them applied
    freedom: Array  # (trials, kinds)
    effective_freedom: Array  # behind the covariance: infinite if stated, and zero if unknown


class Fit(NamedTuple):
    setting: Setting
    assessment: Assessment


def settle(model: NoiseModel, setting: Setting, rounds: int = _MOST_ROUNDS) -> Fit:
    """From a setting whose state is a minimum. Its trials are all robust, or none is.

    Each trial stops on its own, so none depends on which others share its batch.
    """
    trials, problem = np.arange(len(setting.state)), model.problem(setting)
    fit = whole = Fit(setting, assess(model, setting, problem))
    for _ in range(rounds):
        proposed = updated(model, fit, problem)
        going = np.flatnonzero(_change(model, fit.setting, proposed) > _SETTLED)
        if not len(going):
            break
        trials, model = trials[going], model.take(going)
        setting = trees.take(proposed, going)
        problem = model.problem(setting)
        setting = resolved(problem, setting)
        fit = Fit(setting, assess(model, setting, problem))
        trees.put(whole, trials, fit)
    return whole


def refitted(model: NoiseModel, setting: Setting, rounds: int = _MOST_ROUNDS) -> Fit:
    """What any setting settles to. The model may have gained variables since it was made."""
    more = (0, 0), (0, len(model.shared.names) - setting.shared.shape[1])
    setting, parts = setting._replace(shared=np.pad(setting.shared, more)), []
    for robust in (False, True):
        if len(trials := np.flatnonzero(setting.robust == robust)):
            own, start = model.take(trials), trees.take(setting, trials)
            parts.append((trials, settle(own, resolved(own.problem(start), start), rounds)))
    return trees.gathered(parts)


def refit(model: NoiseModel, fit: Fit, trials: Array, setting: Setting) -> None:
    """Overwrite these trials of the fit with what their new setting settles to."""
    if len(trials):
        trees.put(fit, trials, refitted(model.take(trials), setting))


def resolved(problem: Problem, setting: Setting) -> Setting:
    """The setting with its state at the problem's minimum."""
    found = minimise(problem, setting.state, _STEPS)
    return setting._replace(state=found.state, converged=found.converged)


def assess(model: NoiseModel, setting: Setting, problem: Problem) -> Assessment:
    layout, fitted, inlier = problem.layout, model.fitted, setting.beliefs.inlier
    robust = setting.robust.any()
    by_row = bool(robust or fitted.any() or model.along is not None)
    found = spread(problem, setting.state, model.shared.border, leverage=by_row)
    found = in_shared_units(
        found, model.shared.border, model.stretch(setting)[:, model.shared.term]
    )
    costs, freedom, share = np.zeros((3, *model.sigma.shape))
    if by_row:
        counted = model.present * inlier
        at_the_mean = model.law(setting).as_gaussian(setting.beliefs.wide)[2] if robust else 0
        costs = layout.sum_by_term(
            (problem.costs(setting.state) + counted * at_the_mean) * (inlier > FAINT)
        )
        freedom = layout.sum_by_term(counted * (1 - found.leverage))
        share = layout.sum_by_term(counted * found.leverage)
        share /= share.sum(axis=1, keepdims=True) + 1e-300
        totals = costs.sum(axis=1), freedom.sum(axis=1)
    else:
        idle = np.count_nonzero(problem.weight[:, layout.row_part < 0], axis=1)
        totals = found.cost.sum(axis=1), model.spare.sum(axis=1) + 1.0 * idle
    summary = Summary(found.border_information, found.border_pull, *totals)
    shared, gain, moment, used = weigh(model, setting, summary).averaged()

    of_term = model.shared.term[:, None] == np.arange(len(fitted))
    step = shared - setting.shared
    gains = step * (2 * summary.pull - np.einsum("tab,tb->ta", summary.information, step))
    costs = np.maximum(costs - gains @ of_term, 0)
    freedom = np.maximum(freedom - used @ of_term, 0)
    behind = effective_freedom(freedom, fitted, share)
    behind[fitted.any() & (freedom.sum(axis=1) < SOME_FREEDOM) & (share @ fitted > 0)] = 0
    return Assessment(found, summary, shared, gain, moment, costs, freedom, behind)


def in_shared_units(found: Spread, border: Border, stretch: Array) -> Spread:
    """A problem's rows are divided by their kind's 1 + scale, and so are the border's slopes."""
    return found._replace(
        moves=found.moves / border.by_place(stretch),
        border_information=found.border_information / (stretch[:, :, None] * stretch[:, None]),
        border_pull=found.border_pull / stretch,
    )


def headroom(model: NoiseModel, setting: Setting) -> Array | None:
    """How many times larger (trials,) the fitted variances could be; None if all are stated."""
    if not model.fitted.any():
        return None
    return np.asarray((model.most / setting.factors)[:, model.fitted].max(axis=1))


def weigh(model: NoiseModel, setting: Setting, summary: Summary) -> Hypotheses:
    sigma = model.sigma * np.sqrt(setting.factors)
    return model.shared.weigh(summary, setting.shared, sigma, headroom(model, setting))


def left_out(model: NoiseModel, fit: Fit, problem: Problem) -> tuple[Array, Array, Array]:
    """Each reading's residual r / (1 - h) from a fit without it, the variance h / (w (1 - h)) of
    that fit's prediction, and the variance of a good reading."""
    core, leverage = (
        model.core(fit.setting),
        np.minimum(fit.assessment.spread.leverage, _MOST_LEVERAGE),
    )
    misses = problem.residuals(fit.setting.state) / (1 - leverage)
    misses += core.target[:, :, 0] - problem.target[:, :, 0]
    doubt = leverage / (1 - leverage) / np.where(model.present, problem.weight, 1)
    return misses * model.present, doubt, 1 / np.where(model.present, core.weight, 1)


def growth_of(model: NoiseModel, fit: Fit, problem: Problem, along: Array) -> Array:
    """Of the noise (trials, kinds), along these values (trials, m)."""
    spare = model.present * fit.setting.beliefs.inlier * (1 - fit.assessment.spread.leverage)
    squares = problem.costs(fit.setting.state) / np.maximum(spare, 1 - _MOST_LEVERAGE)
    evidence = AS_GOOD if model.along is None else _SOME_EVIDENCE
    return fitted_growth(
        problem.layout, fit.setting.growth, along, squares, spare, model.fitted, evidence
    )


def updated(model: NoiseModel, fit: Fit, problem: Problem) -> Setting:
    setting, found = fit
    factors = setting.factors * fitted_factors(found.cost, found.freedom, model.fitted)
    factors = np.where(model.fitted, np.clip(factors, model.least, model.most), factors)
    before = model.stretch(setting)
    after = model.shared.stretch(found.shared, len(model.fitted))
    room = np.where(
        after < before, np.clip(before - _LEAST_STRETCH, 0, _LONGEST_STEP), _LONGEST_STEP
    )
    stride = np.minimum(room / (np.abs(after - before) + 1e-300), 1).min(axis=1, keepdims=True)
    shared = found.shared - (1 - stride) * (found.shared - setting.shared)
    growth = setting.growth if model.along is None else growth_of(model, fit, problem, model.along)
    if not setting.robust.any():
        return setting._replace(factors=factors, shared=shared, growth=growth)

    layout, residuals = problem.layout, left_out(model, fit, problem)
    new = model.law(setting).expect(*residuals)
    # Half steps: two readings that contradict each other would else be dropped together.
    inlier, wide = ((old + fresh) / 2 for old, fresh in zip(setting.beliefs, new, strict=True))
    beliefs = Beliefs(np.where(model.at_few_readings, setting.beliefs.inlier, inlier), wide)
    counted = model.present & ~setting.faulty[:, layout.members].any(axis=2)
    mixture = setting.mixture.maximise(layout, model.precision, beliefs, counted, *residuals)
    return setting._replace(
        factors=factors, shared=shared, growth=growth, mixture=mixture, beliefs=beliefs
    )


def _change(model: NoiseModel, old: Setting, new: Setting) -> Array:
    """The largest (trials,) relative change of a variance, change of a shared error in sigmas, or
    mean change of the beliefs at a node that is not hovering."""
    sigma = (model.sigma * np.sqrt(new.factors))[:, model.shared.term] * model.shared.unit
    changes = [np.log(new.factors / old.factors), (new.shared - old.shared) / (sigma + 1e-300)]
    changes.append(new.growth - old.growth)
    if new.beliefs is not old.beliefs:
        moved = sum(np.abs(a - b) for a, b in zip(old.beliefs, new.beliefs, strict=True))
        count = model.given.layout.count_at_nodes
        rows = count(model.present)
        by_node = count(moved * model.present) / np.where(rows > _BUSY_ROWS, rows, _FEW_ROWS)
        rank = by_node.shape[1] - 1 - int(HOVERING * by_node.shape[1])
        changes.append(np.partition(by_node, rank, axis=1)[:, rank, None])
    return np.asarray(np.abs(np.hstack(changes)).max(axis=1))
