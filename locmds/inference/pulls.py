"""How the residuals at a node pull on it: the score of a move that the fit has not allowed."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.numerics.sums import sum_by
from locmds.problem.problem import Problem


class Pulls(NamedTuple):
    """With slopes j, residuals r and weights w, summed over each node's readings."""

    pull: Array  # (trials, nodes, d): g = sum of w r j
    information: Array  # (trials, nodes, d, d): I = sum of w j j'


def pulls(problem: Problem, state: Array, nodes: Array, misses: Array, weight: Array) -> Pulls:
    """On the listed nodes. A node would move by I⁻¹g, and the cost would fall by g'I⁻¹g."""
    layout, dim, count = problem.layout, problem.layout.dim, len(nodes)
    number = np.full(layout.nodes, -1)
    number[nodes] = np.arange(count)
    pull, information = np.zeros((len(state), count, dim)), np.zeros((len(state), count, dim, dim))
    for term, span, slopes in zip(
        layout.terms, layout.spans, problem.jacobians(state), strict=True
    ):
        for end, labels in enumerate(number[term.nodes.T]):
            if labels.max(initial=-1) < 0:
                continue
            own = slopes[:, :, end * dim : (end + 1) * dim]
            for a in range(dim):
                weighted = weight[:, span] * own[:, :, a]
                pull[:, :, a] += sum_by(labels, weighted * misses[:, span], count)
                for b in range(a + 1):
                    information[:, :, a, b] += sum_by(labels, weighted * own[:, :, b], count)
                    information[:, :, b, a] = information[:, :, a, b]
    return Pulls(pull, information)
