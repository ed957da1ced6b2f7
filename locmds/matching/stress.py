"""What a wrong distance costs.

On a part of a surface the shortest path may be cut off, so a distance on the target can rightly
be shorter. Such a path leaves and re-enters by the boundary, so it is no shorter than the depths
of its two ends together. A shortfall within that slack has a bounded cost.
"""

from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array, formula


class Wanted(NamedTuple):
    """The source's distances from some vertices (rows) to the landmarks (columns)."""

    distances: Array
    slack: Array
    weights: Array

    def block(self, rows: slice | Array, columns: int) -> "Wanted":
        return Wanted(*(np.ascontiguousarray(part[rows, :columns]) for part in self))


def wanted(distances: Array, depth: Array, landmark_depth: Array, reach: float) -> Wanted:
    """Bending and meshing both disturb long distances more, so these weigh less."""
    distances = distances.astype(float)
    slack = np.maximum(distances - depth[:, None] - landmark_depth, 0)
    return Wanted(distances, slack, 1 / (distances + 0.1 * reach))


@formula
def excused(error: Any, slack: Any) -> Any:
    return np.minimum(np.maximum(-error, 0.0), slack)


@formula
def cost(error: Any, slack: Any, cap: float) -> Any:
    """The squared error, except that the excused part adds `cap` squared at most."""
    short = excused(error, slack)
    return (error + short) ** 2 + (cap * short) ** 2 / (cap * cap + short * short)


def linearised(error: Array, slack: Array, cap: float) -> tuple[Array, Array]:
    """The residuals and weights of a least-squares problem with the same gradient as `cost`."""
    short = excused(error, slack)
    within = (error < 0) & (-error < slack)
    weights = np.where(within, (cap**2 / (cap**2 + short**2)) ** 2, 1)
    return np.where(within, error, error + short), weights
