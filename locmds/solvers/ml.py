"""Joint maximum likelihood on every reading, with a verdict on every node."""

from dataclasses import dataclass, replace

import numpy as np

from locmds.analysis.verdicts import verdicts
from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.likelihood.build import likelihood, state_of, with_best_headings
from locmds.likelihood.scales import fit_from
from locmds.likelihood.search import keep_better, search
from locmds.mds.classical import rough_coordinates
from locmds.solvers.base import Solver
from locmds.solvers.classical_mds import map_ranges
from locmds.solvers.edges import Pooling, edge_problem, solve_edges
from locmds.solvers.headings import common_frame_edges


@dataclass(frozen=True)
class MaximumLikelihood(Solver):
    def place(self, batch: Batch) -> Array:
        return self.estimate(batch).positions

    def estimate(self, batch: Batch) -> Estimates:
        given, (batch, centre) = batch, batch.centred()
        problem = likelihood(batch)
        first, *others = (state_of(batch, positions) for positions in _starts(batch))
        state, cost = problem.minimise(with_best_headings(problem, first))
        for start in others:
            state, cost = keep_better(problem, state, cost, start)
        fit = fit_from(batch, problem, state, cost)
        state, rivals = search(fit.problem, fit.state, fit.cost, batch.unknown)
        if fit.problem is not problem and not np.array_equal(state, fit.state):
            # The noise was fitted at a wrong minimum.
            fit = fit_from(batch, fit.problem, *fit.problem.minimise(state))
            state, rivals = search(fit.problem, fit.state, fit.cost, batch.unknown)
        found = verdicts(batch, fit.problem, state, rivals, fit.calibrated)
        positions = found.positions + centre
        positions[:, batch.is_anchor] = given.known[:, batch.is_anchor]
        return replace(found, positions=positions, other=found.other + centre)


def _starts(batch: Batch) -> list[Array]:
    """Positions to descend from: the linear solution where bearings give one, and the range map."""
    if not batch.readings.keys() & {"azimuth", "local_azimuth"}:
        return [_range_map(batch)]
    rooted = batch if batch.is_anchor.any() else batch.with_origin()
    problem = edge_problem(common_frame_edges(Pooling(rooted), rough=True), rooted.unknown, batch.size, True)
    linear = solve_edges(problem, rooted.known)
    if not np.isnan(linear).any():
        return [linear]
    mapped = _range_map(batch)
    return [np.where(np.isnan(linear), mapped, linear), mapped]


def _range_map(batch: Batch) -> Array:
    """Classical MDS, nudged so that no node starts on a saddle in the plane of its neighbours."""
    nudge = np.random.default_rng(0).normal(0, 1e-3 * batch.size, batch.unknown.shape) * batch.unknown
    if "range" in batch.readings:
        return map_ranges(batch, rough_coordinates) + nudge
    return np.nan_to_num(batch.known) + 100 * nudge
