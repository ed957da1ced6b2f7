"""What the devices add to their readings: a common offset of ranges, and each busy device's own."""

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.problem.build import spans
from locmds.problem.layout import Layout
from locmds.problem.problem import Problem

_EVIDENCE = 2.0  # the squared t-statistic from which a common offset begins to be believed


class Offsets:
    """Of the ranges or of the signal strengths. Each is shrunk by the evidence for it, since a
    false one distorts the whole network.

    Only anchors get a range offset of their own: a source's would pass for its position. Antenna
    gains differ by so much that every node with many RSS readings gets one.
    """

    def __init__(self, batch: Batch, kind: str, rows: int) -> None:
        links, span = batch.readings[kind].links, spans(batch)[kind]
        degree = np.bincount(links.ravel(), minlength=batch.nodes)
        busy = np.flatnonzero(batch.is_anchor & (degree >= 40) if kind == "range" else degree >= 15)
        if not 3 <= len(busy) <= 100 or len(busy) * rows * batch.trials > 1e7:
            busy = busy[:0]
        self._basis = np.zeros((1 + len(busy), rows))
        self._basis[0, span] = kind == "range"  # that of RSS is its p0
        self._basis[1:, span] = (links[:, :, None] == busy).any(axis=1).T
        self._widest = (0.3 * batch.size if kind == "range" else 0.5) ** 2
        self._values = np.zeros((batch.trials, len(self._basis)))
        self.evidence = np.zeros(batch.trials)  # the squared t of the common offset

    @property
    def added(self) -> Array:
        """(trials, m)."""
        return self._values @ self._basis

    def update(self, problem: Problem, state: Array) -> None:
        """`problem` has had `added` taken off its readings."""
        pull, information, self._moves = regress(problem, state, self._basis[None])
        pull += np.vecdot(information, self._values[:, None])
        information *= 1 + 1e-9 * np.eye(len(self._basis))  # exact readings would make it singular
        prior = np.full(pull.shape, self._widest)
        for _ in range(12 if len(self._basis) > 1 else 1):  # empirical Bayes (MacKay's update)
            covariance = np.linalg.inv(information + np.eye(len(self._basis)) / prior[:, None])
            values, variances = np.vecdot(covariance, pull[:, None]), covariance.diagonal(0, 1, 2)
            used = (1 - variances / prior)[:, 1:].sum(axis=1, keepdims=True)
            prior[:, 1:] = (values[:, 1:] ** 2).sum(axis=1, keepdims=True) / (used + 2) + 1e-30
        self._covariance = covariance
        self.evidence = values[:, 0] ** 2 / variances[:, 0]
        doubt = 1 - np.maximum(1 - _EVIDENCE / (self.evidence + 1e-300), 0) ** 0.5
        values -= (doubt * values[:, 0] / variances[:, 0])[:, None] * covariance[:, 0]
        self._values = np.where(values**2 > 1e-20 * self._widest, values, 0)

    def node_covariance(self, layout: Layout) -> Array:
        """What the doubt about the offsets in use adds to each node's covariance (trials, n, d,
        d)."""
        moves = np.zeros((*self._moves.shape[:2], *layout.free.shape))
        moves[:, :, layout.free] = (
            self._moves[:, :, : layout.free.sum()] * (self._values != 0)[:, :, None]
        )
        by_node = moves.transpose(0, 2, 3, 1)
        return np.asarray(by_node @ self._covariance[:, None] @ by_node.mT)


def regress(problem: Problem, state: Array, basis: Array) -> tuple[Array, Array, Array]:
    """The normal equations of the residuals on columns (trials, k, m), with the positions free;
    and how far each column moves the unknowns."""
    misses, weighted = problem.residuals(state)[:, None], basis * problem.weight[:, None]
    pushes = problem.transposed(
        state, np.concatenate([weighted, problem.weight[:, None] * misses], axis=1)
    )
    moves = problem.inverse(state, np.empty(0, int), pushes[:, :-1])[2]
    pull = np.vecdot(weighted, misses) - np.vecdot(moves, pushes[:, -1:])
    return pull, weighted @ basis.mT - pushes[:, :-1] @ moves.mT, moves
