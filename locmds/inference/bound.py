"""The Cramér-Rao bound of a whole network, with unknown headings as nuisance terms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.convert import to_batch
from locmds.core.estimate import Estimate
from locmds.core.network import Network
from locmds.errors import InputError
from locmds.inference.covariance import singular
from locmds.models.kinds import KINDS
from locmds.problem.build import heading_nodes
from locmds.problem.fisher import fisher_problem
from locmds.problem.gauge import Freedom, choose_frame, into_frame, move, pinned
from locmds.problem.problem import Problem
from locmds.problem.spread import solve, spread


def crlb(network: Network, positions: Any, headings: ArrayLike | None = None) -> Array:
    """The Cramér-Rao bound on each node's covariance (n, d, d), if the nodes are at `positions`.

    Those are rows as in an estimate, a dict by id, or an estimate. A block is infinite where the
    readings give no bound. Only tilted devices of unknown heading need their true `headings` (n,).
    """
    batch = to_batch(network).batch
    if network.geographic:
        raise InputError("crlb needs a network in metres, not in latitude and longitude")
    if unstated := [KINDS[k].sigma_name for k, r in batch.readings.items() if r.noise is None]:
        raise InputError(f"a bound needs the noise: give the network {unstated[0]}")
    if "rss" in batch.readings and None in (batch.path_loss.p0, batch.path_loss.exponent):
        raise InputError("a bound needs the path loss: give the network rss_p0 and rss_exponent")
    if isinstance(positions, Estimate):
        positions, headings = positions.positions, positions.headings
    elif isinstance(positions, Mapping):
        given = zip(batch.ids, batch.known[0], strict=True)
        positions = [positions.get(node, known) for node, known in given]
    points = _rows("positions", positions, batch.known)
    points = np.where(np.isnan(points), batch.known, points)
    turns = batch.heading if headings is None else _rows("headings", headings, batch.heading)
    if headings is None and batch.tilted and np.isnan(turns[:, heading_nodes(batch)]).any():
        raise InputError("the bound of tilted devices depends on their headings: give those too")
    nowhere = np.isnan(points[0]).any(axis=1)  # their readings can help no other node
    readings = {
        kind: replace(r, value=np.where(nowhere[r.links].any(axis=1), np.nan, r.value))
        for kind, r in batch.readings.items()
    }
    return np.asarray(
        cramer_rao(replace(batch, readings=readings), np.nan_to_num(points), turns)[0]
    )


def _rows(name: str, values: Any, like: Array) -> Array:
    try:
        rows = np.asarray(values, float)[None]
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers of shape {like.shape[1:]}") from None
    if rows.shape != like.shape or np.isinf(rows).any():
        raise InputError(
            f"{name} must be finite, with a row for each node, anchors too: "
            f"shape {like.shape[1:]}, not {rows.shape[1:]}"
        )
    return rows


def cramer_rao(batch: Batch, positions: Array, heading: Array) -> Array:
    """Each node's block (trials, n, d, d) of the bound, at the true positions and headings.

    Without anchors it holds in the frame that is named, or else after a rigid fit.
    """
    problem, state = fisher_problem(batch, positions, heading)
    if batch.is_anchor.any():
        found = spread(problem, state)
        bound, free = found.covariance, singular(problem, state, found)
    else:
        bound, free = _without_anchors(batch, problem, state)
    exact = all(r.noise and not np.any(r.noise.sigma) for r in batch.readings.values())
    if exact and not np.any(batch.anchor_sigma):
        bound[:] = 0
    bound[free] = np.inf
    return bound


def _without_anchors(batch: Batch, problem: Problem, state: Array) -> tuple[Array, Array]:
    """The bound, and the nodes (trials, n) that have none."""
    layout, freedom = problem.layout, Freedom.of(batch)
    frame = choose_frame(problem, layout.positions(state), batch.frame)
    alignment = into_frame(layout.positions(state), frame, freedom)
    state = move(problem, state, alignment)
    problem = pinned(problem, state, frame, freedom)
    found, rotation = spread(problem, state), alignment.rotation[:, None]
    bound, free = found.covariance, singular(problem, state, found)
    if not batch.frame:
        bound = _after_rigid_fit(problem, state, bound, ~free)
    return rotation @ bound @ rotation.mT, free


def _after_rigid_fit(problem: Problem, state: Array, bound: Array, scored: Array) -> Array:
    """P C P', where C is the bound in some frame and P = I - N N' removes the rigid motions N."""
    layout = problem.layout
    positions, dim = layout.positions(state), layout.dim
    motions = [np.broadcast_to(axis, positions.shape) for axis in np.eye(dim)]
    for a, b in zip(*np.triu_indices(dim, 1), strict=True):
        spin = np.zeros((dim, dim))
        spin[a, b], spin[b, a] = 1, -1
        motions.append(positions @ spin)
    basis = (np.stack(motions, axis=3) * scored[:, :, None, None]).reshape(
        len(state), -1, len(motions)
    )
    basis = np.linalg.qr(basis)[0] * np.repeat(scored, dim, axis=1)[:, :, None]
    padded = np.zeros((len(state), basis.shape[2], state.shape[1]))
    padded[:, :, : layout.free.size] = basis.mT
    products = solve(problem, state, padded[:, :, layout.unknowns])
    padded[:], padded[:, :, layout.unknowns] = 0, products
    pushed = padded[:, :, : layout.free.size].mT
    correction = (pushed - basis @ (basis.mT @ pushed) / 2).reshape(*positions.shape, -1)
    cross = correction @ basis.reshape(correction.shape).mT
    return np.asarray(bound - cross - cross.mT)
