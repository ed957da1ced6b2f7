"""Which nodes have readings that contradict each other."""

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.kinds import KINDS
from locmds.noise.fit import Fit
from locmds.noise.model import SET_ASIDE, NoiseModel, Setting
from locmds.noise.robust import chi_square_limit
from locmds.numerics import trees
from locmds.problem.spread import own_unknowns
from locmds.search.nodes import ON_STATION

_INEXCUSABLE = 0.25  # a miss that no fitted sigma excuses: of a range's length, or in radians
_LONGEST = 2.0  # typical links: a longer range is excused no more than that
_OUTVOTED = 2  # readings set aside for each that is kept: so few can agree by chance
_SUSPECT, _CONTRADICTED = 1e-3, 1e-4  # the chance of a trial's chi-square, and of a node's


def contradicted(batch: Batch, model: NoiseModel, fit: Fit) -> Array:
    """(trials, n). Ranges that fit their stated noise need no closer look."""
    suspect: Array = np.ones(batch.trials, bool)
    if not model.fitted.any() and "range" in batch.readings:
        limit = chi_square_limit(model.spare, _SUSPECT)
        suspect = fit.setting.corrected | (fit.assessment.spread.cost[:, :-1] > limit).any(axis=1)
    found = fit.setting.faulty.copy()
    if len(trials := np.flatnonzero(suspect)):
        found[trials] |= _looked_at(batch, model.take(trials), trees.take(fit.setting, trials))
    return found


def _looked_at(batch: Batch, model: NoiseModel, setting: Setting) -> Array:
    problem, state = model.problem(setting), setting.state
    layout, count = problem.layout, problem.layout.count_at_nodes
    faint = setting.faulty[:, layout.members].any(axis=2)
    kept = model.present & (setting.beliefs.inlier >= SET_ASIDE)
    misses, lengths = problem.residuals(state), problem.lengths(state)
    decibels = np.array([KINDS[name].unit == "decibels" for name in batch.readings])[layout.term_of]
    stated = kept & ~model.fitted[layout.term_of]
    spare = count(stated) - layout.dim
    found = count(stated * problem.weight * misses**2) > chi_square_limit(spare, _CONTRADICTED)

    excused = _INEXCUSABLE * np.where(
        layout.metric, np.minimum(lengths, _LONGEST * problem.size), 1
    )
    for term in np.flatnonzero(model.fitted):
        trust = kept * setting.beliefs.inlier * ((layout.term_of == term) & ~decibels)
        found |= count(trust * (misses**2 - excused**2)) > 0

    # Signal strengths beside another kind are too rough to accuse or to vouch for anything.
    telling = model.present & ~faint & ~(decibels & (len(batch.readings) > 1))
    aside, left = count(telling & ~kept), count(telling & kept)
    found |= aside > _OUTVOTED * left
    # With no redundancy left, nothing shows that the right readings were set aside.
    found |= (aside > 0) & (left <= own_unknowns(problem))
    # Rays that meet behind a station are fitted best by a node that sits on that station.
    on_station = count(kept & layout.angular & (lengths < ON_STATION * problem.size)) > 0
    return np.asarray(found | (on_station & (count(kept & ~layout.angular) == 0)))
