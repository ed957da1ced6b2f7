"""The semidefinite relaxation of Biswas and Ye (2004).

minimise sum |v'Zv - r²|  over  Z = [[I, X'], [X, Y]] >= 0,

with v = (0, e_i - e_j) for a range between two sources, and (-a, e_i) for one to the anchor a.
"""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.errors import InputError
from locmds.numerics.graphs import groups_of
from locmds.solvers.base import RangeSolver, check_anchor_count
from locmds.starts.classical import plan_pairs

_MOST_SOURCES = 300  # linked to each other: the time grows faster than their cube
_MOST_FOR_NEWTON = 50  # sources: an interior-point step factorises a matrix of side n² / 2


@dataclass(frozen=True)
class Sdp(RangeSolver):
    batched = False
    libraries = ("cvxpy",)

    def objection(self, kinds: Collection[str], dim: int) -> str | None:
        if not find_spec("cvxpy"):
            return 'needs an extra: in the locmds folder, run pip install ".[sdp]"'
        return super().objection(kinds, dim)

    def place(self, batch: Batch) -> Array:
        return self.estimate(batch).positions

    def estimate(self, batch: Batch) -> Estimates:
        check_anchor_count(batch, "sdp", 1)
        batch, centre = batch.centred()
        (pairs, dim), positions = plan_pairs(batch), batch.known.copy()
        converged = np.ones(batch.trials, bool)
        for trial, known in enumerate(positions):
            present, size = pairs.weight[trial] > 0, batch.size[trial]
            links, ranges = pairs.links[present], pairs.value[trial, present] / size
            group = groups_of(links, ~batch.is_anchor)
            if (largest := np.bincount(group + 1)[1:].max(initial=0)) > _MOST_SOURCES:
                raise InputError(f"sdp takes {_MOST_SOURCES} linked sources, not {largest:,}")
            row_group = group[links].max(axis=1)
            for name in np.unique(row_group[batch.is_anchor[links].sum(axis=1) == 1]):
                sources, rows = np.flatnonzero(group == name), row_group == name
                found, done = _relaxed(known[:, :dim] / size, sources, links[rows], ranges[rows])
                known[sources, :dim] = size * found
                converged[trial] &= done
        return Estimates.bare(np.where(batch.unknown, positions, batch.known) + centre, converged)


def _relaxed(known: Array, sources: Array, links: Array, ranges: Array) -> tuple[Array, bool]:
    """The sources' positions, and whether the optimiser converged."""
    import cvxpy

    cp: Any = cvxpy
    count, dim = len(sources), known.shape[1]
    is_source = links[:, :, None] == sources
    places = np.where(is_source.any(axis=2, keepdims=True), 0, known[links])
    vectors = np.diff(np.concatenate([places, is_source], axis=2), axis=1)[:, 0]
    z = cp.Variable((dim + count, dim + count), PSD=True)
    squares = cp.sum(cp.multiply(vectors @ z, vectors), axis=1)
    problem = cp.Problem(cp.Minimize(cp.norm1(squares - ranges**2)), [z[:dim, :dim] == np.eye(dim)])
    newton = count <= _MOST_FOR_NEWTON
    with warnings.catch_warnings():
        # Exact ranges make the optimum degenerate, and Newton's method ends a few digits short.
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve("CLARABEL" if newton else "SCS")
    return z.value[dim:, :dim], newton or problem.status == cp.OPTIMAL
