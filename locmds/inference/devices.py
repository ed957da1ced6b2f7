"""The health of each device, from the residuals of its readings over all epochs.

An offset or a move x that one device alone had would change its readings by j'x. With weights w
and leverages h, the residuals r estimate it as I⁻¹ sum(w r j), where I = sum(w (1 - h) j j').
"""

from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.convert import Conversion
from locmds.inference.anchors.faults import rows_at
from locmds.inference.pulls import pulls
from locmds.inference.residuals import Residuals
from locmds.inference.verdicts import Solution
from locmds.models.signal import per_neper
from locmds.noise.model import SET_ASIDE
from locmds.numerics.sums import sum_by
from locmds.problem.build import path_loss_guess, spans
from locmds.problem.problem import Problem
from locmds.problem.spread import spread

_WITH_OFFSETS = "range", "tdoa", "rss"  # the table has those of the first that a network reads
_UNSEEN = 1e-4  # of a reading's information: with less left, the positions have absorbed it


def device_table(
    ids: list[Any], conversion: Conversion, solution: Solution, residuals: Residuals
) -> dict[str, Array]:
    """A row for each of the network's `ids`. What the readings cannot show is NaN."""
    given, device = conversion.batch, conversion.devices
    _, model, (setting, assessed), _ = solution
    problem, leverage = model.problem(setting), assessed.spread.leverage
    if not leverage.any():
        leverage = spread(problem, setting.state, leverage=True).leverage
    spare = np.maximum(1 - leverage[0], _UNSEEN**2)

    def by_device(values: Array) -> Array:
        """Sums of values (n,) over the epochs."""
        return np.bincount(device, values, len(ids))

    offset, variance = _offsets(solution, problem, residuals.misses, spare)
    information = by_device(1 / variance)
    information = np.where(information > 0, information, np.nan)
    known, moves = given.centred()[0].known[0], np.full((2, len(ids)), np.nan)
    moves[:, device[given.is_anchor]] = _moves(solution, known, problem, residuals.misses, spare)
    return counts_table(ids, conversion, problem, residuals.trusts) | {
        "offset": by_device(offset / variance) / information,
        "sd_offset": information**-0.5,
        "moved": moves[0],
        "sd_moved": moves[1],
    }


def counts_table(
    ids: list[Any], conversion: Conversion, problem: Problem, trusts: Array
) -> dict[str, Array]:
    """Each device's readings, and the share of them that is set aside."""
    counts = np.ones((3, len(trusts)))
    for kind, span in spans(conversion.batch).items():
        _, pool, kept = conversion.origins[kind]
        size = span.stop - span.start
        counts[0, span] = np.maximum(np.bincount(pool, minlength=size), 1)  # a TDoA's reference
        counts[1, span] = np.bincount(pool, ~kept, size)
    counts[1] = np.where(trusts < SET_ASIDE, counts[0], counts[1])
    at_nodes = problem.layout.count_at_nodes(counts)
    readings, aside, links = sum_by(conversion.devices, at_nodes, len(ids))
    share = aside / np.where(readings > 0, readings, np.nan)
    smoothed = (share * links + 0.5) / (links + 1)  # so that a share of zero has an sd too
    return {
        "id": np.fromiter(ids, object),
        "readings": readings.astype(int),
        "set_aside": share,
        "sd_set_aside": np.sqrt(smoothed * (1 - smoothed) / np.maximum(links, 1)),
    }


def _offsets(solution: Solution, problem: Problem, misses: Array, spare: Array) -> Array:
    """Each node's offset beyond the common one, and its variance (2, n): infinite if unseen."""
    batch, model, (setting, assessed), _ = solution
    kind = next((kind for kind in _WITH_OFFSETS if kind in batch.readings), None)
    if kind is None:
        return np.stack([np.zeros(batch.nodes), np.full(batch.nodes, np.inf)])
    layout, shared, term = problem.layout, model.shared, list(batch.readings).index(kind)
    of_kind = layout.term_of == term
    offset, variance = _alone(solution, problem, problem.weight[0] * of_kind, misses, spare)

    # Where the fit has offsets of its own, they were estimated together, which is better.
    fitted = np.flatnonzero(shared.of_devices & (shared.term == term) & (setting.shared[0] != 0))
    offset[shared.owner[fitted]] = setting.shared[0, fitted]
    variance[shared.owner[fitted]] = assessed.shared_moment[0, fitted, fitted]

    # A faulty anchor's readings took no part in the fit, and have a scatter of their own.
    unused = np.flatnonzero(of_kind & ~model.present[0])
    for node in np.unique(layout.links[unused]):
        own = misses[unused[rows_at(layout.links[unused], [node])]]
        if batch.is_anchor[node] and np.isinf(variance[node]) and len(own) > 1:
            offset[node], variance[node] = own.mean(), own.var(ddof=1) / len(own) + 1e-100
    unit = -per_neper(path_loss_guess(batch)[1]) if kind == "rss" else 1.0
    return np.stack([offset * unit, variance * unit**2])


def _alone(
    solution: Solution, problem: Problem, weight: Array, misses: Array, spare: Array
) -> tuple[Array, Array]:
    """Each node's offset (n,) in the rows that have a `weight`, if it alone had one, and the
    variance. Offsets of other anchors, with a variance t², add about t² h / (1 - h) to that."""
    setting, assessed = solution.fit
    layout, ones = problem.layout, np.ones(len(misses))
    pull, information, total = layout.count_at_nodes(weight * np.stack([misses, spare, ones]))
    # A node that is sought absorbs an offset in all of its readings at once, as does its clock.
    nodes = np.flatnonzero(layout.movable)
    lever = pulls(problem, setting.state, nodes, ones[None], weight[None]).pull[0]
    absorbed = np.einsum("na,nab,nb->n", lever, assessed.spread.covariance[0, nodes], lever)
    information[nodes] = total[nodes] - absorbed
    information[layout.links[layout.free_offsets[layout.offset] & (weight > 0), 0]] = 0

    seen = information > _UNSEEN * total
    offset, variance = np.zeros(layout.nodes), np.full(layout.nodes, np.inf)
    offset[seen], variance[seen] = pull[seen] / information[seen], 1 / information[seen]
    if (anchors := seen & ~layout.movable).any():
        scatter = np.average((offset**2 - variance)[anchors], weights=information[anchors])
        variance[anchors] += max(scatter, 0) * (total[anchors] / information[anchors] - 1)
    return offset, variance


def _moves(
    solution: Solution, known: Array, problem: Problem, misses: Array, spare: Array
) -> Array:
    """How far the readings put each anchor from its given place, and the sd (2, anchors)."""
    batch, _, (setting, assessed), _ = solution
    layout, anchors = problem.layout, np.flatnonzero(batch.is_anchor)
    pull, information = pulls(
        problem, setting.state, anchors, misses[None] / spare, problem.weight * spare
    )
    # Along a direction that no reading sees, an anchor is taken to be within about a link.
    prior = np.eye(batch.dim) / batch.size[0, 0] ** 2
    least = _UNSEEN**2 * np.einsum("naa->n", information[0])[:, None, None] * np.eye(batch.dim)
    covariance = np.linalg.inv(information[0] + prior + least)
    moves, free = np.einsum("nab,nb->na", covariance, pull[0]), layout.movable[anchors]
    moves[free], covariance[free] = 0, assessed.spread.covariance[0, anchors[free]]
    moves += (layout.positions(setting.state)[0] - known)[anchors]
    distance = np.linalg.norm(moves, axis=1)
    way = moves / (distance[:, None] + 1e-300)
    sd = np.sqrt(np.einsum("na,nab,nb->n", way, covariance, way))
    return np.where(information[0].any(axis=(1, 2)), [distance, sd], np.nan)
