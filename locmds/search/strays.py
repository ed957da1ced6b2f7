"""Bring back nodes that gross outliers have led astray, and so have most readings against them."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.models.losses import Huber
from locmds.noise.model import MOST_READINGS, SET_ASIDE
from locmds.numerics import trees
from locmds.numerics.levenberg import Minimum
from locmds.problem.cut_out import CutOut, cut_out
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem
from locmds.search.nodes import descend, scattered_starts

_ROUNDS = 4  # each node that is back helps its neighbours
_MANY_ASIDE = 0.4  # of a node's readings. One with few has all their explanations tried instead.
_GAIN = 1.0  # of chi-square


def without_strays(problem: Problem, found: Minimum) -> Minimum:
    """For a problem whose loss ignores outliers, and so cannot pull a node back from afar."""
    found, trials = trees.take(found, np.arange(len(found.state))), np.arange(len(found.state))
    for _ in range(_ROUNDS):
        own, state = problem.take(trials), found.state[trials]
        layout, present = own.layout, own.weight > 0
        aside = present & (own.under_loss(own.chords(state))[1] < SET_ASIDE)
        degree = layout.count_at_nodes(present)
        stray = (layout.count_at_nodes(aside) > _MANY_ASIDE * degree) & (degree > MOST_READINGS)
        trial, node = np.nonzero(stray & layout.movable)
        moved, there = np.zeros(len(trials), bool), state.copy()
        for alone in cut_out(own, state, trial, node, 2 * layout.dim + 1):
            places, gain = _best_places(alone)
            at = trial[alone.chosen][gain > _GAIN], node[alone.chosen][gain > _GAIN]
            layout.positions(there)[at], moved[at[0]] = places[gain > _GAIN], True
        if not len(trials := trials[moved]):
            break
        trees.put(found, trials, minimise(problem.take(trials), there[moved]))
    return found


def _best_places(alone: CutOut) -> tuple[Array, Array]:
    """From all sides, under a loss that forgives short ranges too, and then under its own."""
    starts, count = np.stack(scattered_starts(alone), axis=1), len(alone.state)
    copies = alone.take(np.arange(count).repeat(starts.shape[1]))
    forgiving = copies._replace(problem=replace(copies.problem, loss=Huber()))
    near, _ = descend(forgiving, starts.reshape(len(copies.state), -1))
    state, cost = descend(copies, copies.position(near))
    best = cost.reshape(count, -1).argmin(axis=1) + starts.shape[1] * np.arange(count)
    return copies.position(state)[best], alone.problem.costs(alone.state).sum(axis=1) - cost[best]
