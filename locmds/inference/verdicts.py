"""From a fitted state to positions with a covariance and a status."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates, Status
from locmds.inference.consistency import by_link_radius, inconsistent
from locmds.inference.covariance import uncertainty
from locmds.models.geometry import wrap
from locmds.noise.fit import Fit
from locmds.numerics.procrustes import procrustes
from locmds.problem.build import heading_nodes
from locmds.problem.gauge import Freedom, choose_frame, into_frame, move, pinned
from locmds.problem.statistics import widening
from locmds.search.crowding import may_fold
from locmds.search.loop import AS_GOOD, Rivals


def verdicts(batch: Batch, fit: Fit, rivals: Rivals) -> Estimates:
    problem, state, calibrated = fit.problem, fit.state, fit.freedom > 0
    if batch.link_radius:
        state, rivals = by_link_radius(batch, fit, rivals)
    layout, other = problem.layout, rivals.position
    if not batch.is_anchor.any():
        freedom, frame = (
            Freedom.of(batch),
            choose_frame(problem, layout.positions(state), batch.frame),
        )
        alignment = into_frame(layout.positions(state), frame, freedom)
        state, other = move(problem, state, alignment), alignment.apply(other)
        problem = pinned(problem, state, frame, freedom)
    (covariance, offset_variance, _), placed = uncertainty(problem, state)
    positions = layout.positions(state).copy()
    if problem.bounds:
        positions += problem.trespass(state)[0]

    ambiguous = placed & (rivals.excess < AS_GOOD)
    if ambiguous.any():  # a rival inside the node's own error ellipse is no second position
        gap = other[ambiguous] - positions[ambiguous]
        spread = np.einsum("ka,kab,kb->k", gap, covariance[ambiguous], gap)
        spread *= calibrated[np.nonzero(ambiguous)[0]]
        # In a sparse network one flip shifts many nodes a little, which their ellipses can take in.
        square = np.vecdot(gap, gap)
        shifted = may_fold(batch) & (square < (0.5 * batch.size) ** 2)
        apart = square**2 > np.where(shifted, 16, 4) * spread
        odds = np.exp(-np.abs(rivals.excess[ambiguous]) / 2)
        chance = ~apart * odds / (1 + odds)
        covariance[ambiguous] += chance[:, None, None] * gap[:, :, None] * gap[:, None]
        ambiguous[ambiguous] = apart
    status = np.full(placed.shape, Status.UNIQUE.code, np.int8)
    contradicted = inconsistent(batch, fit)
    ambiguous &= ~contradicted
    status[ambiguous], status[contradicted] = Status.AMBIGUOUS.code, Status.INCONSISTENT.code
    status[~placed] = Status.UNDERDETERMINED.code
    if batch.is_anchor.any():
        covariance += fit.offset_covariance
    if np.isfinite(fit.freedom).any():
        wider = widening(fit.freedom)[:, None]
        covariance, offset_variance = covariance * wider[..., None, None], offset_variance * wider
    status[:, batch.is_anchor] = Status.ANCHOR.code
    positions[~placed] = covariance[~placed] = np.nan
    covariance[~calibrated[:, None] & ~batch.is_anchor] = np.nan

    heading, heading_variance = batch.heading.copy(), np.full(batch.heading.shape, np.nan)
    if layout.free_headings.any():
        nodes = heading_nodes(batch)[np.flatnonzero(layout.free_headings) - 1]
        variance = offset_variance[:, layout.free_headings]
        found = placed[:, nodes] & (variance < 10)
        heading[:, nodes] = np.where(
            found, wrap(layout.offsets(state)[:, layout.free_headings]), np.nan
        )
        heading_variance[:, nodes] = np.where(found & calibrated[:, None], variance, np.nan)
    other = np.where(ambiguous[:, :, None], other, np.nan)
    return Estimates(positions, covariance, status, other, heading, heading_variance, fit)


def judged_by(best: Estimates, batch: Batch, positions: Array) -> Estimates:
    """Another solver's positions, with the verdicts of the maximum-likelihood estimates `best`.

    Its covariance is theirs plus its own offset from them, so it describes the position reported.
    """
    if not batch.is_anchor.any():
        positions = procrustes(positions, best.positions).apply(positions)
    positions = np.where(batch.is_anchor[:, None], batch.known, positions)
    swapped = np.linalg.norm(positions - best.other, axis=2) < np.linalg.norm(
        positions - best.positions, axis=2
    )
    nearest = np.where(swapped[:, :, None], best.other, best.positions)
    offset = positions - nearest
    unplaced = ~np.isfinite(offset.sum(axis=2))
    positions[unplaced] = np.nan
    other = np.where(swapped[:, :, None], best.positions, best.other)
    other[unplaced] = np.nan
    return replace(
        best,
        positions=positions,
        covariance=best.covariance + offset[:, :, :, None] * offset[:, :, None, :],
        status=np.where(unplaced, Status.UNDERDETERMINED.code, best.status),
        other=other,
    )
