"""The noise fit as a whole: Gaussian where that holds, and a mixture where it does not."""

from dataclasses import replace
from typing import Literal

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.likelihood.build import noise_laws, spans
from locmds.likelihood.noise_fit import Fit, NoiseFit
from locmds.likelihood.normal import CAP, capped
from locmds.likelihood.offsets import Offsets
from locmds.likelihood.problem import Problem
from locmds.likelihood.search import scattered_starts
from locmds.likelihood.single_node import solve_alone
from locmds.likelihood.statistics import chi_square_limit, spare_rows, t_limit
from locmds.models.noise import depends_on_distance

Loss = Literal["auto", "squared", "huber", "cauchy"]
SET_ASIDE = 0.1  # the trust below which a reading counts as set aside


def fit_noise(
    batch: Batch, problem: Problem, state: Array, cost: Array, loss: Loss, robust: Array
) -> Fit:
    """Go on from a minimum of the problem to the maximum of the likelihood.

    `robust` is the state that outliers have not bent, or NaN where it is yet to be found.
    """
    fit = Fit.plain(problem, state, cost)
    if any(depends_on_distance(readings.noise) for readings in batch.readings.values()):
        fit = _fisher_scoring(batch, fit)
    problem, gaussian = fit.problem, None
    open_path_loss = "rss" in batch.readings and None in vars(batch.path_loss).values()
    if open_path_loss or any(readings.noise is None for readings in batch.readings.values()):
        gaussian = NoiseFit(batch, problem, fit.state)
        gaussian.settle(30)
        fit = gaussian.result()
    if loss in ("huber", "cauchy"):
        weighed, state, cost, scale = _robust_descent(fit.problem, fit.state, batch, loss, 30)
        trust = weighed.weight * scale / (fit.problem.weight + 1e-300)
        fit = replace(fit, problem=weighed, state=state, cost=cost, trust=trust)
    elif loss == "auto" and len(dirty := np.flatnonzero(_looks_dirty(batch, fit, gaussian))):
        ready = ~np.isnan(robust[dirty, 0])
        for trials, start in ((dirty[~ready], state), (dirty[ready], robust)):
            if len(trials):
                some = batch.take(trials), problem.take(trials), start[trials]
                fit = fit.merged(trials, _fit_mixture(*some, ready=start is robust))
    return _without_rss_bias(batch, fit) if "rss" in batch.readings else fit


def _looks_dirty(batch: Batch, fit: Fit, gaussian: NoiseFit | None) -> Array:
    """Whether each trial's residuals reject Gaussian noise. Few clean trials do, at little cost."""
    problem = fit.problem
    if gaussian is None:
        spare = spare_rows(problem, batch.surface is not None)
        dirty = (fit.cost > chi_square_limit(spare, 1e-4 / spare.shape[1])).any(axis=1)
        # One outlier hides in the sum of many squares, but only if that sum is not a low one.
        able = np.flatnonzero(~dirty & (fit.cost.sum(axis=1) > 0.9 * spare.sum(axis=1) + 16))
        rows = problem.weight.shape[1]
        dirty[able] = problem.take(able).costs(fit.state[able]).max(
            axis=1, initial=0
        ) > chi_square_limit(1, 2e-4 / rows)
        return np.asarray(dirty)
    dirty = np.zeros(batch.trials, bool)
    misses, doubt = gaussian.left_out()
    for kind, law in gaussian.laws.items():
        span = gaussian.spans[kind]
        spare = law.present * law.variance / (law.variance + doubt[:, span])
        scores = misses[:, span] / np.sqrt(law.variance + doubt[:, span]) * (spare > 0.05)
        freedom, count, worst = (
            spare.sum(axis=1),
            (spare > 0.05).sum(axis=1) + 1e-9,
            (scores**2).max(axis=1),
        )
        real = law.variance.mean(axis=1) > 1e-16 * law.gross_scale**2  # more than rounding errors
        if law.most_extra:  # the worst reading has widened the sigma that it is measured in
            worst *= np.maximum(freedom - 1, 0) / np.maximum(freedom - worst, 1e-9)
            rough = (law.variance.mean(axis=1) > (0.1 * law.gross_scale) ** 2) & (kind != "rss")
            dirty |= (
                real & (freedom > 1.5) & (rough | (worst > t_limit(freedom - 1, 0.01 / count) ** 2))
            )
        else:
            dirty |= (spare * scores**2).sum(axis=1) > chi_square_limit(freedom, 1e-3)
            dirty |= worst > chi_square_limit(1, 3e-3 / count)
        skew, tails = (scores**3).sum(axis=1) / count, (scores**4).sum(axis=1) / count - 3
        dirty |= (
            real
            & (freedom > 15)
            & ((skew > 0.05 + 3 * np.sqrt(6 / count)) | (tails > 0.1 + 3.5 * np.sqrt(24 / count)))
        )
        if kind == "range":
            offsets = Offsets(batch, kind, problem.weight.shape[1])
            offsets.update(problem, fit.state)
            evidence = offsets.evidence * (offsets.added[:, span] ** 2 > 0.01 * law.variance).any(
                axis=1
            )
            dirty |= real & (freedom > 4) & (evidence * (freedom - 1) > 4.5 * (freedom - evidence))
    return dirty


def _fit_mixture(batch: Batch, problem: Problem, state: Array, ready: bool) -> Fit:
    fit = NoiseFit(batch, problem, state)
    if "rss" in batch.readings:
        fit.settle(8)
    weighed = fit.problem
    if ready:
        fit.state, scale = state, _scale(batch, weighed, weighed.costs(state), True)
    else:
        _, fit.state, _, scale = _robust_descent(weighed, fit.state, batch, "auto", rounds=8)
        fit.state = _rescue_nodes(batch, replace(weighed, weight=weighed.weight / scale), fit.state)
    misses = weighed.residuals(fit.state)
    fit.problem = replace(weighed, weight=weighed.weight / (scale + weighed.weight * misses**2 / 6))
    if ready:
        trust = capped(weighed.weight / scale, misses, CAP) ** 3
        fit.problem = replace(weighed, weight=weighed.weight / scale * trust)
    for kind, law in fit.laws.items():
        span = fit.spans[kind]
        if law.most_extra:
            law.extra = law.extra * scale[:, span][:, :1]
        elif np.max(batch.readings[kind].repeats) > 1:
            law.most_extra, law.extra = 1.0, law.extra * 0 + 0.3
        law.open_up(misses[:, span])
    if "range" in batch.readings and np.median(spare_rows(problem, False).sum(axis=1)) > 4:
        fit.allow_offsets("range")
    fit.settle(40 if batch.trials == 1 else 14)
    for _ in range(0 if ready else 3):
        if (unsupported := _unsupported(batch, fit)).any():
            fit.restore(unsupported)
    return fit.result()


def _robust_descent(
    problem: Problem, state: Array, batch: Batch, loss: Loss, rounds: int
) -> tuple[Problem, Array, Array, Array]:
    """Reweighted least squares. Also returns each row's variance over the one that it came with."""
    for left in range(rounds - 1, -1, -1):
        costs = problem.costs(state)
        scale = _scale(batch, problem, costs, left <= 1)
        squares = costs / scale / (problem.sternness(state) if loss == "auto" else 1)
        trust = (
            1 / (1 + squares / 2.385**2)
            if loss != "huber"
            else 1.345 / np.maximum(squares**0.5, 1.345)
        )
        weighed = replace(problem, weight=problem.weight * trust / scale)
        state, cost = weighed.minimise(state, steps=8 if left else 50)
    return weighed, state, cost, scale


def _scale(batch: Batch, problem: Problem, costs: Array, as_stated: bool) -> Array:
    """Each row's variance over the one that it came with, from the median cost of its kind.

    A stated sigma is never narrowed, and if `as_stated` it is not widened either.
    """
    scale = np.ones(costs.shape)
    spare = spare_rows(problem, batch.surface is not None).sum(axis=1, keepdims=True)
    used = 1 - spare / np.maximum((problem.weight > 0).sum(axis=1, keepdims=True), 1)
    for kind, span in spans(batch).items():
        # As many residuals as there are unknowns can be zero, so the median is of the others.
        ranked = np.sort(np.where(problem.weight[:, span] > 0, costs[:, span], np.inf), axis=1)
        count = np.isfinite(ranked).sum(axis=1, keepdims=True)
        rank = ((count - 1).clip(0) * (0.5 + 0.4 * used)).astype(int)
        middle = np.where(count, np.take_along_axis(ranked, rank, 1), 1) / 0.45
        if batch.readings[kind].noise is None:
            scale[:, span] = np.maximum(middle, 1e-14)
        elif not as_stated:
            scale[:, span] = np.maximum(middle, 1)
    return scale


def _rescue_nodes(batch: Batch, problem: Problem, state: Array) -> Array:
    """Outliers give a node false minima. Try those with doubtful readings from other starts."""
    layout = problem.layout
    doubtful = layout.count_at_nodes(problem.costs(state) > 16)
    few = doubtful >= 0.2 * layout.count_at_nodes(problem.weight > 0)
    trial, node = np.nonzero((doubtful > 0) & few & ~batch.is_anchor)
    if not len(trial) or batch.geodesic:
        return state
    state, here = state.copy(), layout.positions(state)[trial, node]
    starts = np.concatenate([here[:, None], scattered_starts(problem, state, trial, node)], axis=1)
    minima, costs = solve_alone(problem, state, trial, node, starts, robust=True)
    costs[:, 0] -= 1  # stay unless it is clearly better
    layout.positions(state)[trial, node] = minima[np.arange(len(trial)), costs.argmin(axis=1)]
    return state


def _unsupported(batch: Batch, fit: NoiseFit) -> Array:
    """The readings of nodes that doubt some, but have no redundancy in the rest to accuse them."""
    layout = fit.problem.layout
    counted = fit.present.copy()
    if len(batch.readings) > 1 and "rss" in fit.spans:
        counted[:, fit.spans["rss"]] = False
    doubted = counted & (fit.problem.weight < SET_ASIDE * fit.good_weight)
    short = layout.count_at_nodes(counted & ~doubted) <= layout.unknowns_at_nodes(
        batch.surface is not None
    )
    short &= (layout.count_at_nodes(doubted) > 0) & ~batch.is_anchor
    return np.asarray(counted & short[:, layout.links].any(axis=2))


def _without_rss_bias(batch: Batch, fit: Fit) -> Fit:
    """A range from RSS is log-normal, so it is too long on average by exp(sigma² / 2)."""
    span, target = spans(batch)["rss"], fit.problem.target.copy()
    weight = fit.problem.weight[:, span]
    target[:, span, 0] -= np.minimum(
        fit.trust[:, span] / np.where(weight > 0, 2 * weight, np.inf), 0.3
    )
    problem = replace(fit.problem, target=target)
    state, cost = problem.minimise(fit.state)
    shift = fit.shift + target[:, :, 0] - fit.problem.target[:, :, 0]
    return replace(fit, problem=problem, state=state, cost=cost, shift=shift)


def _fisher_scoring(batch: Batch, fit: Fit) -> Fit:
    """Stand Gaussian ranges in for the real ones, with the same score and information."""
    law, span = noise_laws(batch)["range"], spans(batch)["range"]
    reading = batch.readings["range"].value
    present = ~np.isnan(reading)
    problem, state, cost = fit.problem, fit.state, fit.cost
    for _ in range(3):
        value = np.maximum(problem.predicted(state)[:, span], 1e-2 * batch.size)
        information = law.information(value)
        reach = 4 / np.sqrt(information)  # the approximation holds only nearby
        step = np.clip(
            law.score(np.where(present, reading, value), value) / information, -reach, reach
        )
        target, weight = problem.target.copy(), problem.weight.copy()
        target[:, span, 0], weight[:, span] = np.maximum(value + step, 0), information * present
        problem = replace(problem, target=target, weight=weight)
        state, cost = problem.minimise(state)
    return Fit.plain(problem, state, cost)
