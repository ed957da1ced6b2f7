"""Choose the outliers of nodes with few readings as a set, and keep the other explanations."""

import numpy as np

from locmds.arrays import Array
from locmds.noise.fit import Fit, left_out
from locmds.noise.model import MOST_READINGS, NoiseModel, Setting
from locmds.numerics import trees
from locmds.problem.cut_out import cut_out
from locmds.problem.spread import own_unknowns
from locmds.search.loop import best_among_neighbours
from locmds.search.modes import Modes
from locmds.search.weighing import COPIES, Choice, Weighing

_DOUBTED = 0.05  # the chance of being an outlier that makes a reading's nodes worth a closer look


def explain(model: NoiseModel, fit: Fit) -> tuple[Setting, Array, Modes]:
    """The setting with better explanations, the share of nodes (trials,) with one, and the rest."""
    layout, problem = model.given.layout, model.problem(fit.setting)
    setting = fit.setting
    believed = model.law(setting).expect(*left_out(model, fit, problem)).inlier
    doubted = model.present & (np.minimum(believed, setting.beliefs.inlier) < 1 - _DOUBTED)
    chosen = model.few_readings & (_has_few(model) | (layout.count_at_nodes(doubted) > 0))

    choice, flagged, modes = _weigh(model, fit, *np.nonzero(chosen))
    moving, state = best_among_neighbours(problem, choice.merit), setting.state.copy()
    faulty, at_mover = np.where(moving, choice.faulty, setting.faulty), moving[:, layout.members]
    kept = ~(flagged & at_mover).any(axis=2)
    inlier = np.where(at_mover.any(axis=2), kept, setting.beliefs.inlier)
    inlier[faulty[:, layout.members].any(axis=2)] = 0
    layout.positions(state)[moving] = choice.position[moving]
    beliefs = setting.beliefs._replace(inlier=inlier)
    return (
        setting._replace(state=state, beliefs=beliefs, faulty=faulty),
        moving.mean(axis=1),
        modes,
    )


def _has_few(model: NoiseModel) -> Array:
    """(trials, 1): whether all of the spare readings could be one node's."""
    needed = own_unknowns(model.given).sum()
    return np.asarray(model.present.sum(axis=1, keepdims=True) - needed <= MOST_READINGS)


def _weigh(model: NoiseModel, fit: Fit, trial: Array, node: Array) -> tuple[Choice, Array, Modes]:
    """Each node's best explanation, which readings (trials, m, members) each node takes for
    outliers, and the other explanations."""
    setting, layout = fit.setting, model.given.layout
    here = layout.positions(setting.state)
    choice = Choice(np.zeros(here.shape[:2]), here.copy(), setting.faulty.copy())
    flagged, modes = np.zeros((len(here), *layout.members.shape), bool), [Modes.none(layout.dim)]
    for alone in cut_out(model.inliers(setting), setting.state, trial, node, COPIES):
        trials, nodes = trial[alone.chosen], node[alone.chosen]
        own_end = (layout.members[alone.rows] == nodes[:, None, None]).argmax(axis=2)
        best, aside, others = Weighing(model, fit, alone, trials, nodes).run()
        trees.put(choice, (trials, nodes), best)
        lane, slot = np.nonzero(aside)
        flagged[trials[lane], alone.rows[lane, slot], own_end[lane, slot]] = True
        modes.append(others)
    return choice, flagged, Modes.joined(*modes)
