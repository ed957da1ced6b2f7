"""Choose the outliers of nodes with few readings as a set, and keep the other explanations."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.noise.fit import Fit, assess, left_out, resolved
from locmds.noise.model import MOST_READINGS, NoiseModel, Setting
from locmds.numerics import trees
from locmds.problem.cut_out import cut_out
from locmds.problem.spread import own_unknowns
from locmds.search.loop import best_among_neighbours
from locmds.search.modes import Modes
from locmds.search.weighing import COPIES, Choice, Weighing

_DOUBTED = 0.05  # the chance of being an outlier that makes a reading's nodes worth a closer look


def explain(model: NoiseModel, setting: Setting) -> tuple[Setting, Array, Modes]:
    """The setting with better explanations, the trials (trials,) that have one, and the others."""
    layout, few = model.given.layout, _has_few(model)
    # With few readings, a shared error belongs to the current explanation and to no other.
    setting = setting._replace(shared=setting.shared * (model.shared.required | ~few))
    problem = model.problem(setting)
    setting = resolved(problem, setting)
    fit = Fit(setting, assess(model, setting, problem))
    believed = model.law(setting).expect(*left_out(model, fit, problem)).inlier
    doubted = model.present & (np.minimum(believed, setting.beliefs.inlier) < 1 - _DOUBTED)
    chosen = model.few_readings & (few | (layout.count_at_nodes(doubted) > 0))

    choice, flagged, modes = _weigh(model, fit, *np.nonzero(chosen))
    moving, here = best_among_neighbours(problem, choice.merit), layout.positions(setting.state)
    # A node that must wait for a neighbour's move keeps its better explanation as a rival.
    waiting = np.nonzero((choice.merit < 0) & ~moving)
    lead, ones = np.zeros(here.shape), np.ones(len(waiting[0]))
    lead[waiting] = (choice.position - here)[waiting]
    modes = Modes.joined(
        modes._replace(gap=modes.gap + lead[modes.trial, modes.node]),
        Modes(waiting[0], waiting[1], lead[waiting], choice.merit[waiting], ones, ones == 0),
    )

    faulty, at_mover = np.where(moving, choice.faulty, setting.faulty), moving[:, layout.links]
    kept = ~(flagged & at_mover).any(axis=2)
    inlier = np.where(at_mover.any(axis=2), kept, setting.beliefs.inlier)
    inlier[faulty[:, layout.links].any(axis=2)] = 0
    here[moving] = choice.position[moving]
    beliefs = setting.beliefs._replace(inlier=inlier)
    return setting._replace(beliefs=beliefs, faulty=faulty), np.any(moving, axis=1), modes


def _has_few(model: NoiseModel) -> Array:
    """(trials, 1): whether all of the spare readings could be one node's."""
    needed = own_unknowns(model.given).sum()
    return np.asarray(model.present.sum(axis=1, keepdims=True) - needed <= MOST_READINGS)


def _weigh(model: NoiseModel, fit: Fit, trial: Array, node: Array) -> tuple[Choice, Array, Modes]:
    """Each node's best explanation, which readings (trials, m, 2) each end takes for outliers, and
    the other explanations."""
    setting, layout = fit.setting, model.given.layout
    degree, here = layout.count_at_nodes(model.present), layout.positions(setting.state)
    # A neighbour that is held here is really uncertain, by about its share of the leverage.
    slack = (own_unknowns(model.given) / np.maximum(degree, 1)).clip(0, 1)
    choice = Choice(np.zeros(degree.shape), here.copy(), setting.faulty.copy())
    flagged, modes = np.zeros((*model.present.shape, 2), bool), [Modes.none(layout.dim)]
    for alone in cut_out(model.inliers(setting), setting.state, trial, node, COPIES):
        trials, nodes = trial[alone.chosen], node[alone.chosen]
        ends = layout.links[alone.rows]
        own_end = (ends[:, :, 1] == nodes[:, None]).astype(int)
        far = np.where(own_end, ends[:, :, 0], ends[:, :, 1])
        loosened = replace(
            alone.problem, weight=alone.problem.weight / (1 + slack[trials[:, None], far])
        )
        best, aside, others = Weighing(
            model, fit, alone._replace(problem=loosened), trials, nodes
        ).run()
        trees.put(choice, (trials, nodes), best)
        lane, slot = np.nonzero(aside)
        flagged[trials[lane], alone.rows[lane, slot], own_end[lane, slot]] = True
        modes.append(others)
    return choice, flagged, Modes.joined(*modes)
