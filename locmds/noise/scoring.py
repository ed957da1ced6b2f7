"""Readings whose noise grows with distance."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.numerics.levenberg import Minimum
from locmds.problem.build import noise_laws, spans
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem

_ROUNDS = 3  # each gains about a digit
_REACH = 4.0  # sigmas, within which the approximation holds
_SHORTEST = 0.01  # of a typical link: below this the information is too large to use
_MOST_BIAS = 0.3  # of ln d: a sigma that implies more says nothing of the distance


def fisher_scoring(batch: Batch, problem: Problem, state: Array) -> tuple[Problem, Minimum]:
    """Stand Gaussian ranges in for the real ones, with the same score and information:
    target = value + score / information, and weight = information."""
    law, span, ranges = noise_laws(batch)["range"], spans(batch)["range"], batch.readings["range"]
    for _ in range(_ROUNDS):
        value = np.maximum(problem.predicted(state)[:, span], _SHORTEST * batch.size)
        information = law.information(value)
        reach = _REACH / np.sqrt(information)
        step = law.score(np.where(ranges.present, ranges.value, value), value) / information
        target, weight = problem.target.copy(), problem.weight.copy()
        target[:, span, 0] = np.maximum(value + np.clip(step, -reach, reach), 0)
        weight[:, span] = information * ranges.present
        problem = replace(problem, target=target, weight=weight)
        found = minimise(problem, state)
        state = found.state
    return problem, found


def without_rss_bias(batch: Batch, problem: Problem, state: Array) -> Array:
    """A range from RSS is log-normal, so it is too long on average by exp(sigma² / 2)."""
    span, target = spans(batch)["rss"], problem.target.copy()
    target[:, span, 0] -= np.minimum(0.5 / (problem.weight[:, span] + 1e-300), _MOST_BIAS)
    return minimise(replace(problem, target=target), state).state
