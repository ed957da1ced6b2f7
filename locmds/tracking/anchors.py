"""How a track's residuals pull on its anchors, and the check of those that look wrong."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.inference.anchors.faults import Fault, mended
from locmds.inference.pulls import pulls
from locmds.noise.model import SET_ASIDE
from locmds.tracking.fit import Fit, linearised, residuals, sigmas
from locmds.tracking.law import lagged_product

# An anchor is looked at closely if a move of this share of a link would take so much chi-square
# off each of its readings, or if this share of them is set aside.
_MOVE, _GAIN, _SHARE, _MANY_ASIDE = 0.02, 0.5, 0.2, 0.5
_LEFT = 0.4
_ROUGH, _ODD_SCALE = 0.1, 0.15  # a sigma, as a share of a link or in radians, and a scale


class Health(NamedTuple):
    """By row of the problem, and then by anchor."""

    misses: Array
    trusts: Array
    weight: Array
    anchors: Array
    move: Array  # (a, d): that the residuals ask for, with the paths held
    covariance: Array
    gain: Array  # of chi-square from that move, for each of its readings
    share: Array  # and over that of all errors that last

    @classmethod
    def of(cls, fit: Fit) -> "Health":
        run, readings = fit.unknowns.run, linearised(fit).readings
        misses, weight = (np.concatenate([rows[k] for rows in readings]) for k in (2, 3))
        trusts = np.concatenate(
            [
                law.weights(residuals(fit, term, readings[term].misses))[1]
                for term, law in enumerate(fit.laws)
            ]
        )
        layout, anchors = run.problem.layout, np.flatnonzero(run.batch.is_anchor)
        tempering = np.array([law.tempering for law in fit.laws])[layout.term_of]
        # The devices' own offsets may have taken up most of a move.
        whole = misses + fit.shared.border.added(fit.errors[None] * fit.shared.of_devices)
        state = fit.unknowns.state(fit.values)
        (pull,), (information,) = pulls(
            run.problem, state, anchors, whole, (weight * tempering)[None]
        )
        ridge = 1e-3 * np.einsum("naa->n", information)[:, None, None] + run.size**-2
        covariance = np.linalg.inv(information + ridge * np.eye(layout.dim))
        move = np.einsum("nab,nb->na", covariance, pull)
        counts = layout.count_at_nodes(weight[None] > 0)[0, anchors]
        lasting = fit.persistence * tempering.max()
        gain = np.vecdot(move, pull)
        share = gain / max(_lasting_cost(fit, whole[0] * np.sqrt(weight * tempering)), 1.0)
        gain /= np.maximum(counts, lasting * 10)
        return cls(
            misses, trusts * (weight > 0), weight, anchors, move, covariance * lasting, gain, share
        )

    def suspicious(self, fit: Fit) -> bool:
        run = fit.unknowns.run
        layout, present = run.problem.layout, run.problem.weight > 0
        aside, counts = layout.count_at_nodes(
            np.vstack([present & (self.trusts < SET_ASIDE), present])
        )[:, self.anchors]
        far = np.linalg.norm(self.move, axis=1) > _MOVE * run.size
        models = [term.model for term in layout.terms if term.model]
        units = np.array(
            [run.size if model.metric else 1 if model.angular else np.inf for model in models]
        )
        early = sigmas(fit) * np.sqrt([law.variance[0] / law.variance.mean() for law in fit.laws])
        rough = (early > _ROUGH * units) | (np.abs(fit.stretch - 1) > _ODD_SCALE) & np.isfinite(
            units
        )
        return bool(
            (far & (self.gain > _GAIN) & (self.share > _SHARE)).any()
            or (aside > _MANY_ASIDE * counts).any()
            or rough.any()
        )


def _lasting_cost(fit: Fit, scores: Array) -> float:
    """The sum of each score (m,) times the one before on its link."""
    run, total = fit.unknowns.run, 0.0
    for span, (order, link) in zip(run.problem.layout.spans, run.series, strict=True):
        total += lagged_product(scores[span][order], link)
    return total


def is_mended(before: Fit, after: Fit) -> bool:
    """Whether most of the lasting error is gone. Walls alone can make a sample blame an anchor."""
    costs = []
    for fit in (before, after):
        health = Health.of(
            replace(fit, laws=before.laws, errors=fit.errors * ~fit.shared.of_devices)
        )
        costs.append(_lasting_cost(fit, health.misses * np.sqrt(health.weight)))
    return bool(costs[1] < _LEFT * costs[0])


def as_checked(batch: Batch, found: Estimates, statics: int) -> Batch:
    """The batch with its anchors mended as they were in a sample, which has the same static nodes."""
    solved = found.solution.batch
    faulty = [
        Fault("faulty", fault.rows)
        for fault in found.faults
        if fault.cause == "faulty" and fault.mended
    ]
    batch = mended(batch, faulty)
    batch.anchor_sigma[:statics] = (solved.anchor_sigma * np.ones(solved.nodes))[:statics]
    for own, theirs in (
        (batch.known, solved.known),
        (batch.heading, solved.heading),
        (batch.tilt, solved.tilt),
    ):
        if own is not None:
            own[:, :statics] = theirs[:, :statics]
    return replace(batch)
