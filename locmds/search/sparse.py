"""The layout of a network with so few links that it could fold."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.losses import Capped
from locmds.noise.robust import in_sigmas
from locmds.numerics import trees
from locmds.numerics.levenberg import Minimum
from locmds.problem.build import likelihood
from locmds.problem.minimise import minimise
from locmds.problem.on_surface import SurfaceProblem
from locmds.problem.problem import Problem
from locmds.search.buckles import buckle
from locmds.search.crossover import cross_over, other_starts
from locmds.search.folds import mend_folds
from locmds.search.groups import mirror_groups
from locmds.search.loop import search
from locmds.search.modes import Rivals
from locmds.search.nodes import move_nodes
from locmds.search.restarts import first_minimum, lower
from locmds.starts.sparse import without_long_ranges
from locmds.surfaces.mesh import Mesh

_OUTLIER = 30  # the chi-square that shows one reading to be wrong
_SCHEDULE = Capped(40.0), Capped()  # gently at first, while good ranges are still bent


def sparse_layout(batch: Batch, problem: Problem) -> tuple[Minimum, Rivals, Array]:
    """The best minimum, its rivals, and the trials (trials,) in which it ignores outliers."""
    shortened = without_long_ranges(batch)
    plain = problem if shortened is batch else likelihood(shortened)
    restarts = bool(batch.surface) or not other_starts(batch)  # the crossover has its own
    best, rivals = first_minimum(shortened, plain, restarts), Rivals.none(batch.known.shape)
    dirty = (plain.target != problem.target).any(axis=(1, 2))

    def scaled(trials: Array) -> Problem:
        return in_sigmas(problem.take(trials), best.state[trials], batch.fitted)

    def repair(trials: Array, some: Problem) -> None:
        own, found = shortened.take(trials), trees.take(best, trials)
        if some.loss or not np.array_equal(some.weight, problem.weight[trials]):
            found = minimise(some, found.state)
        found, tried = _unfolded(own, some, found)
        found, tried = search(own, some, found, [move_nodes, mirror_groups, buckle], tried)
        trees.put(best, trials, found)
        trees.put(rivals, trials, tried)

    if len(trials := np.flatnonzero(~dirty)):
        repair(trials, scaled(trials))
        dirty[trials] = scaled(trials).costs(best.state[trials]).max(axis=1) > _OUTLIER
    if len(trials := np.flatnonzero(dirty)):
        gentle, last = _SCHEDULE
        trees.put(best, trials, minimise(replace(scaled(trials), loss=gentle), best.state[trials]))
        repair(trials, replace(scaled(trials), loss=last))
    return best, rivals, dirty


def _unfolded(batch: Batch, problem: Problem, found: Minimum) -> tuple[Minimum, Rivals]:
    """A geodesic on a mesh takes a search of its own, so there chords stand in for them."""
    quick = problem
    if isinstance(problem, SurfaceProblem) and batch.geodesic and isinstance(batch.surface, Mesh):
        quick = problem.with_chords(found.state)
    mended, rivals = search(batch, quick, found, [mend_folds, cross_over], rounds=1)
    if quick is not problem:
        mended = lower(problem, found, minimise(problem, mended.state))
    return mended, rivals
