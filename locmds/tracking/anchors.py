"""How a track's residuals pull on its anchors, and whether a fault that a sample shows is real."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.inference.anchors.faults import Fault, mended
from locmds.inference.pulls import pulls
from locmds.noise.model import SET_ASIDE
from locmds.tracking.fit import Fit
from locmds.tracking.law import lagged_product
from locmds.tracking.system import weighted_readings

# An anchor is looked at closely if a move of this share of a link would take so much chi-square off
# each of its readings, and this share off all errors that last; or if many of them are set aside.
_MOVE, _GAIN, _SHARE, _MANY_ASIDE = 0.02, 0.5, 0.2, 0.5
_ROUGH, _ODD_SCALE = 0.1, 0.15  # so are all, for such a sigma (of a link, or radians) or scale
_FEWEST_LOOKS = 10  # independent readings, as which an anchor with fewer is counted
_RIDGE = 1e-3  # of an anchor's information: it is not moved along what its readings hardly see
_LEFT = 0.4  # of the errors that last, once a real fault is mended
_SOME_SHORT = 0.05  # of a faulty anchor's ranges; one that is only ever late is just blocked


class Health(NamedTuple):
    """By row of the problem."""

    misses: Array
    trusts: Array
    weight: Array

    @classmethod
    def of(cls, fit: Fit) -> "Health":
        columns = []
        for term, rows in enumerate(weighted_readings(fit)):
            _, trusts = fit.laws[term].weights(fit.residuals(term, rows.misses))
            columns.append([rows.misses, trusts * (rows.weight > 0), rows.weight])
        return cls(*np.hstack(columns))


class Moves(NamedTuple):
    """What the residuals ask of each anchor, with the paths held."""

    anchors: Array
    move: Array  # (a, d)
    covariance: Array
    notable: Array  # whether it would explain much

    @classmethod
    def of(cls, fit: Fit, health: Health) -> "Moves":
        run, layout = fit.run, fit.run.problem.layout
        anchors = np.flatnonzero(run.batch.is_anchor)
        tempering = np.array([law.tempering for law in fit.laws])
        weight = health.weight[None] * tempering[layout.term_of]
        # The devices' own offsets may have taken up most of a move.
        misses = health.misses + fit.shared.border.added(fit.errors[None] * fit.shared.of_devices)
        (pull,), (information,) = pulls(run.problem, fit.state, anchors, misses, weight)
        ridge = _RIDGE * np.einsum("naa->n", information)[:, None, None] + run.size**-2
        covariance = np.linalg.inv(information + ridge * np.eye(layout.dim))
        move, lasting = np.vecdot(covariance, pull[:, None]), fit.persistence * tempering.max()
        gain, counts = np.vecdot(move, pull), layout.count_at_nodes(weight > 0)[0, anchors]
        notable = np.linalg.norm(move, axis=1) > _MOVE * run.size
        notable &= gain > _GAIN * np.maximum(counts, _FEWEST_LOOKS * lasting)
        notable &= gain > _SHARE * _lasting_cost(fit, (misses * np.sqrt(weight))[0])
        return cls(anchors, move, covariance * lasting, notable)


def is_suspicious(fit: Fit, health: Health, moves: Moves) -> bool:
    layout, present = fit.run.problem.layout, health.weight > 0
    counts = layout.count_at_nodes(np.stack([present & (health.trusts < SET_ASIDE), present]))
    aside, total = counts[:, moves.anchors]
    if moves.notable.any() or (aside > _MANY_ASIDE * total).any():
        return True
    for term, span in enumerate(layout.spans):
        metric, angular = layout.metric[span.start], layout.angular[span.start]
        early = np.sqrt(fit.laws[term].variance[0] / fit.run.usual_weight[term])
        if metric and (early > _ROUGH * fit.run.size or abs(fit.stretch[term] - 1) > _ODD_SCALE):
            return True
        if angular and early > _ROUGH:
            return True
    return False


def as_checked(batch: Batch, found: Estimates, statics: int) -> Batch:
    """With its anchors mended as they were in a sample, which has the same static nodes."""
    solved = found.solution.batch
    faults = [Fault("faulty", f.rows) for f in found.faults if f.cause == "faulty" and f.mended]
    batch = mended(batch, faults)  # its arrays are copies
    batch.anchor_sigma[:statics] = np.broadcast_to(solved.anchor_sigma, solved.nodes)[:statics]
    for name in ("known", "heading", "tilt"):
        if (own := getattr(batch, name)) is not None:
            own[:, :statics] = getattr(solved, name)[:, :statics]
    return batch


def is_only_late(fit: Fit, health: Health, anchor: int) -> bool:
    """Whether all that is wrong with an anchor's ranges is that they are long."""
    layout = fit.run.problem.layout
    rows = (layout.members == anchor).any(axis=1)
    short = health.misses[rows] < -_MOVE * fit.run.size - 3 * fit.sigmas[layout.term_of[rows]]
    return bool(layout.ranging[rows].all() and short.mean() < _SOME_SHORT)


def is_mended(before: Fit, after: Fit) -> bool:
    """Whether most of the lasting error is gone. Walls alone can make a sample blame an anchor."""
    costs = []
    for fit in (before, after):
        common = fit.errors * ~fit.shared.of_devices
        health = Health.of(replace(fit, laws=before.laws, errors=common))
        costs.append(_lasting_cost(fit, health.misses * np.sqrt(health.weight)))
    return costs[1] < _LEFT * costs[0]


def _lasting_cost(fit: Fit, scores: Array) -> float:
    """The sum of each score (m,) times the one before on its link."""
    terms = zip(fit.run.problem.layout.spans, fit.run.series, strict=True)
    return sum(lagged_product(scores[span][order], link) for span, (order, link) in terms)
