"""Fit the positions together with what the noise laws leave open."""

from dataclasses import dataclass, replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.likelihood.build import noise_laws, spans
from locmds.likelihood.problem import Problem
from locmds.models.noise import depends_on_distance


@dataclass(frozen=True)
class Fit:
    """A minimum of a problem whose weights are the readings' inverse variances."""

    problem: Problem
    state: Array  # (trials, s)
    cost: Array  # (trials, parts)
    calibrated: Array  # (trials,) False where nothing tells how large the noise is


def fit_from(batch: Batch, problem: Problem, state: Array, cost: Array) -> Fit:
    """Go on from a minimum of the problem to the maximum of the likelihood."""
    fit = Fit(problem, state, cost, np.ones(batch.trials, bool))
    if any(readings.noise is None for readings in batch.readings.values()):
        fit = _fit_sigmas(batch, fit)
    if any(depends_on_distance(readings.noise) for readings in batch.readings.values()):
        fit = _fisher_scoring(batch, fit)
    return fit


def _fit_sigmas(batch: Batch, fit: Fit) -> Fit:
    """Variance components: each kind's squared residuals over its share of the redundancy."""
    unstated = [span for kind, span in spans(batch).items() if batch.readings[kind].noise is None]
    problem, state, cost = fit.problem, fit.state, fit.cost
    heaviest = problem.weight.max() * 1e16
    for done in range(30):
        squares = problem.weight * problem.residuals(state) ** 2
        if done:  # a few wild readings must not set the weight of a whole kind
            squares = np.minimum(squares, 9)
        spare: Array = (problem.weight > 0) - problem.leverage(state)
        misfit = np.stack([squares[:, span].sum(axis=1) for span in unstated])
        redundancy = np.stack([spare[:, span].sum(axis=1) for span in unstated])
        calibrated = redundancy.sum(axis=0) > 0.5
        common = misfit.sum(axis=0) / np.maximum(redundancy.sum(axis=0), 0.5)
        # One borrowed degree of freedom keeps a kind with little redundancy from collapsing.
        factors = np.where(calibrated, (misfit + common) / (redundancy + 1), 1.0) + 1e-300
        weight = problem.weight.copy()
        for span, factor in zip(unstated, factors, strict=True):
            weight[:, span] = np.minimum(
                weight[:, span] / np.maximum(factor, 1e-30)[:, None], heaviest
            )
        problem = replace(problem, weight=weight)
        state, cost = problem.minimise(state)
        relative = factors / (factors[0] if len(unstated) == len(batch.readings) else 1)
        if done and np.abs(np.log(relative)).max() < 0.02:
            break
    stated = len(unstated) < len(batch.readings)
    return Fit(problem, state, cost, calibrated | stated)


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
    return Fit(problem, state, cost, fit.calibrated)
