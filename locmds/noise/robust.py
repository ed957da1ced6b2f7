"""The noise fit as a whole: Gaussian where that holds, and a mixture where it does not."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.noise import depends_on_distance
from locmds.noise.fit import Fit, NoiseFit
from locmds.noise.offsets import Offsets
from locmds.noise.outliers import (
    Loss,
    least_capped,
    rescue_nodes,
    robust_descent,
    robust_scale,
)
from locmds.problem.assembly import CAP, capped
from locmds.problem.build import noise_laws, spans
from locmds.problem.problem import Problem
from locmds.problem.statistics import chi_square_limit, spare_rows, t_limit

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
        weighed, state, cost, scale = robust_descent(fit.problem, fit.state, batch, loss, 30)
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
    by_cap = ready or (weighed.layout.ranging.all() and not batch.surface)
    if not ready:
        _, fit.state, _, scale = robust_descent(weighed, fit.state, batch, "auto", rounds=8)
        scaled = replace(weighed, weight=weighed.weight / scale)
        if by_cap:
            fit.state = least_capped(batch, scaled, fit.state, state)
        else:
            fit.state = rescue_nodes(batch, scaled, fit.state)
    misses = weighed.residuals(fit.state)
    if by_cap:
        scale = robust_scale(batch, weighed, weighed.costs(fit.state), True)
        trust = capped(weighed.weight / scale, misses, CAP) ** 3
    else:
        trust = 1 / (1 + weighed.weight / scale * misses**2 / 6)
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
