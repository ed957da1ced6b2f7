"""Trilateration: each source on its own, by linear least squares on its ranges to the anchors."""

from dataclasses import dataclass

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.numerics.sums import sum_by
from locmds.problem.build import as_ranges
from locmds.solvers.base import RangeSolver, check_anchor_count

_FLAT = 1e-12  # of the anchors' scatter: with less along some axis, they lie in a line or a plane


@dataclass(frozen=True)
class Trilateration(RangeSolver):
    cooperative = False

    def place(self, batch: Batch) -> Array:
        check_anchor_count(batch, "trilateration", 1)
        ranges = as_ranges(batch).readings["range"]
        rows = batch.is_anchor[ranges.links].sum(axis=1) == 1
        links = ranges.links[rows]
        sources, anchors = np.where(batch.is_anchor[links[:, :1]], links[:, ::-1], links).T
        return laterate(batch, sources, anchors, ranges.value[:, rows])


def laterate(batch: Batch, sources: Array, anchors: Array, ranges: Array) -> Array:
    """Positions from ranges (trials, m) between these sources (m,) and anchors (m,).

    A range gives 2 a'x - |x|² = |a|² - r². Less their mean, a source's equations are linear:
    S x = sum((a - ā) (|a|² - r²)) / 2, with the scatter S = sum((a - ā) (a - ā)').
    """
    (batch, centre), present = batch.centred(), ~np.isnan(ranges)

    def total(values: Array) -> Array:
        """Sums (trials, n, k) of values (trials, m, k) over each source's ranges."""
        columns = np.moveaxis(np.where(present[:, :, None], values, 0), 2, 0)
        return np.stack([sum_by(sources, column, batch.nodes) for column in columns], axis=2)

    places = batch.known[:, anchors]
    mean = total(places) / np.maximum(total(present[:, :, None]), 1)
    gaps, sides = places - mean[:, sources], np.vecdot(places, places) - ranges**2
    scatter = np.stack([total(gaps * gaps[:, :, [axis]]) for axis in range(batch.dim)], axis=3)
    right = total(gaps * sides[:, :, None]) / 2
    # A known coordinate, such as a height, moves to the right-hand side.
    right -= np.einsum("tnab,tnb->tna", scatter, np.nan_to_num(batch.known))
    free, trace = batch.unknown, np.einsum("tnaa->tn", scatter)[:, :, None, None]
    scatter = np.where(free[:, :, None] & free[:, None], scatter, trace * np.eye(batch.dim))
    spanned = np.linalg.eigvalsh(scatter)[:, :, 0] > _FLAT * (trace[:, :, 0, 0] + batch.size**2)
    positions = np.full(batch.known.shape, np.nan)
    positions[spanned] = np.linalg.solve(scatter[spanned], right[spanned, :, None])[:, :, 0]
    return np.asarray(np.where(free, positions, batch.known) + centre)
