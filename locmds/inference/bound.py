"""The Cramér-Rao bound of a whole network, with unknown headings as nuisance terms."""

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.problem.fisher import fisher_problem
from locmds.problem.gauge import Freedom, choose_frame, into_frame, move, pinned
from locmds.problem.problem import Problem
from locmds.problem.spread import solve, spread


def cramer_rao(batch: Batch, positions: Array, heading: Array, scored: Array) -> Array:
    """Each node's block (trials, n, d, d) of the bound, at the true positions and headings.

    Without anchors it bounds the error that is left after a rigid fit on the `scored` nodes.
    """
    problem, state = fisher_problem(batch, positions, heading)
    if batch.is_anchor.any():
        bound = spread(problem, state).covariance
    else:
        bound = _after_rigid_fit(problem, state, scored, Freedom.of(batch))
    exact = all(r.noise and not np.any(r.noise.sigma) for r in batch.readings.values())
    return np.zeros_like(bound) if exact and not np.any(batch.anchor_sigma) else bound


def _after_rigid_fit(problem: Problem, state: Array, scored: Array, freedom: Freedom) -> Array:
    """P C P', where C is the bound in some frame and P = I - N N' removes the rigid motions N."""
    layout = problem.layout
    frame = choose_frame(problem, layout.positions(state))
    alignment = into_frame(layout.positions(state), frame, freedom)
    state = move(problem, state, alignment)
    problem = pinned(problem, state, frame, freedom)

    positions, dim = layout.positions(state), layout.dim
    motions = [np.broadcast_to(axis, positions.shape) for axis in np.eye(dim)]
    for a, b in zip(*np.triu_indices(dim, 1), strict=True):
        spin = np.zeros((dim, dim))
        spin[a, b], spin[b, a] = 1, -1
        motions.append(positions @ spin)
    basis = (np.stack(motions, axis=3) * scored[:, :, None, None]).reshape(
        len(state), -1, len(motions)
    )
    basis = np.linalg.qr(basis)[0]
    padded = np.zeros((len(state), basis.shape[2], state.shape[1]))
    padded[:, :, : layout.free.size] = basis.mT
    products = solve(problem, state, padded[:, :, layout.unknowns])
    padded[:], padded[:, :, layout.unknowns] = 0, products
    pushed = padded[:, :, : layout.free.size].mT
    correction = (pushed - basis @ (basis.mT @ pushed) / 2).reshape(*positions.shape, -1)
    cross = correction @ basis.reshape(correction.shape).mT
    rotation = alignment.rotation[:, None]
    bound: Array = rotation @ (spread(problem, state).covariance - cross - cross.mT) @ rotation.mT
    return bound
