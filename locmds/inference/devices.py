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
from locmds.problem.build import path_loss_guess, spans
from locmds.problem.problem import Problem
from locmds.problem.spread import spread

_WITH_OFFSETS = "range", "tdoa", "rss"  # the table has those of the first that a network reads
_UNSEEN = 1e-4  # of a reading's information: with less left, the positions have absorbed it


def device_table(
    ids: list[Any], conversion: Conversion, solution: Solution, residuals: Residuals
) -> dict[str, Array]:
    """A row for each of the network's `ids`. What the readings cannot show is NaN."""
    given, number = conversion.batch, {name: k for k, name in enumerate(ids)}
    device = np.array([number[name] for name in given.ids])
    _, model, (setting, assessed), _ = solution
    problem, leverage = model.problem(setting), assessed.spread.leverage
    if not leverage.any():
        leverage = spread(problem, setting.state, leverage=True).leverage
    spare = np.maximum(1 - leverage[0], _UNSEEN**2)

    def by_device(values: Array) -> Array:
        """Sums of values (n,) over the epochs."""
        return np.bincount(device, values, len(ids))

    readings, aside, links = map(by_device, _counts(conversion, problem, residuals.trusts))
    share = aside / np.where(readings > 0, readings, np.nan)
    smoothed = (share * links + 0.5) / (links + 1)  # so that a share of zero has an sd too
    pull, information = map(by_device, _offsets(solution, problem, residuals.misses, spare))
    information = np.where(information > 0, information, np.nan)
    known, moves = given.centred()[0].known[0], np.full((2, len(ids)), np.nan)
    moves[:, device[given.is_anchor]] = _moves(solution, known, problem, residuals.misses, spare)
    return {
        "id": np.fromiter(ids, object),
        "readings": readings.astype(int),
        "set_aside": share,
        "sd_set_aside": np.sqrt(smoothed * (1 - smoothed) / np.maximum(links, 1)),
        "offset": pull / information,
        "sd_offset": information**-0.5,
        "moved": moves[0],
        "sd_moved": moves[1],
    }


def _counts(conversion: Conversion, problem: Problem, trusts: Array) -> Array:
    """Each node's (3, n) readings, those set aside, and those that are no repeats."""
    counts = np.ones((3, len(trusts)))
    for kind, span in spans(conversion.batch).items():
        _, pool, kept = conversion.origins[kind]
        size = span.stop - span.start
        counts[0, span] = np.maximum(np.bincount(pool, minlength=size), 1)  # a TDoA's reference
        counts[1, span] = np.bincount(pool, ~kept, size)
    counts[1] = np.where(trusts < SET_ASIDE, counts[0], counts[1])
    return problem.layout.count_at_nodes(counts)


def _offsets(solution: Solution, problem: Problem, misses: Array, spare: Array) -> Array:
    """The sum and the I (2, n) of each node's offset, beyond the one that all readings share."""
    batch, model, (setting, assessed), _ = solution
    layout, state = problem.layout, setting.state
    kind = next((kind for kind in _WITH_OFFSETS if kind in batch.readings), None)
    if kind is None:
        return np.zeros((2, layout.nodes))
    span, weight, applied = spans(batch)[kind], *np.zeros((2, len(misses)))
    weight[span] = problem.weight[0, span]
    applied[span] = model.shared.added(setting.shared)[0, span]
    applied[span] -= applied[span].mean()
    pull, information, total, in_the_fit = layout.count_at_nodes(
        weight * np.stack([misses, spare, np.ones(len(misses)), applied])
    )
    # A node that is sought absorbs an offset in all of its readings at once, by moving.
    nodes = np.flatnonzero(layout.movable)
    lever = pulls(problem, state, nodes, np.ones((1, len(misses))), weight[None]).pull[0]
    absorbed = np.einsum("na,nab,nb->n", lever, assessed.spread.covariance[0, nodes], lever)
    information[nodes] = total[nodes] - absorbed
    information[layout.links[span][layout.free_offsets[layout.offset[span]], 0]] = 0  # a clock does
    information *= information > _UNSEEN * total
    pull = (pull + information * in_the_fit / (total + 1e-300)) * (information > 0)

    # A faulty anchor's readings took no part in the fit, and have a scatter of their own.
    unused = span.start + np.flatnonzero(~model.present[0, span])
    for node in np.intersect1d(
        layout.links[unused], np.flatnonzero(batch.is_anchor & (total == 0))
    ):
        if len(own := misses[unused[rows_at(layout.links[unused], [node])]]) > 1:
            information[node] = len(own) / (own.var(ddof=1) + 1e-100)
            pull[node] = information[node] * own.mean()
    unit = -per_neper(path_loss_guess(batch)[1]) if kind == "rss" else 1.0
    return np.stack([pull / unit, information / unit**2])


def _moves(
    solution: Solution, known: Array, problem: Problem, misses: Array, spare: Array
) -> Array:
    """How far the readings put each anchor (2, anchors) from its given place, and the sd of that."""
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
