"""How the residuals at a node pull on it: the score of a move that the fit has not allowed."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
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
        r, w = (np.ascontiguousarray(values[:, span], float) for values in (misses, weight))
        _add_pulls(number[term.nodes], np.ascontiguousarray(slopes), r, w, pull, information)
    return Pulls(pull, information)


@kernel
def _add_pulls(
    labels: Array, slopes: Array, misses: Array, weight: Array, pull: Array, information: Array
) -> None:
    dim = pull.shape[2]
    for trial in range(len(pull)):
        for row in range(len(labels)):
            for end in range(labels.shape[1]):
                node = labels[row, end]
                if node < 0:
                    continue
                for a in range(dim):
                    lever = weight[trial, row] * slopes[trial, row, end * dim + a]
                    pull[trial, node, a] += lever * misses[trial, row]
                    for b in range(dim):
                        information[trial, node, a, b] += lever * slopes[trial, row, end * dim + b]
