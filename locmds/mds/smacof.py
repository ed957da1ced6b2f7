"""Metric MDS: minimise the raw stress, sum of w (delta - distance)², by accelerated SMACOF."""

import numpy as np

from locmds.arrays import Array, kernel
from locmds.mds.pairs import Pairs
from locmds.numerics.quasi_newton import descend


def smacof(
    pairs: Pairs, start: Array, free: Array, tolerance: float, steps: int
) -> tuple[Array, Array, int]:
    """Positions (trials, n, d), their raw stress and the steps taken.

    Only the coordinates marked in `free` (n, d) move from the start.
    """
    shape = start.shape[1:]
    solve = pairs.laplacian_solver(np.any(free, axis=1))

    def evaluate(trials: Array, x: Array) -> tuple[Array, Array, Array]:
        gradient = np.zeros((len(x), *shape))
        rows = trials % len(pairs.value)
        stress = _pair_stress(
            pairs.links, pairs.value, pairs.weight, rows, x.reshape(gradient.shape), gradient
        )
        gradient *= free
        guttman_step = solve(trials, gradient) * free
        return stress, gradient.reshape(x.shape), guttman_step.reshape(x.shape)

    floor = 1e-28 * float(np.vecdot(pairs.weight[0], pairs.value[0] ** 2))
    x, stress, taken = descend(evaluate, start.reshape(len(start), -1), tolerance, floor, steps)
    return x.reshape(start.shape), stress, taken


@kernel
def _pair_stress(
    links: Array, value: Array, weight: Array, rows: Array, x: Array, gradient: Array
) -> Array:
    """The raw stress of each configuration. Half of its gradient is added to `gradient`."""
    stress = np.empty(len(x))
    for t in range(len(x)):
        row, total = rows[t], 0.0
        for pair in range(len(links)):
            i, j = np.uintp(links[pair, 0]), np.uintp(links[pair, 1])
            square = 0.0
            for axis in range(x.shape[2]):
                square += (x[t, i, axis] - x[t, j, axis]) ** 2
            distance = np.sqrt(square)
            excess = distance - value[row, pair]
            total += weight[row, pair] * excess * excess
            tension = weight[row, pair] * excess / distance if distance > 0 else 0.0
            for axis in range(x.shape[2]):
                force = tension * (x[t, i, axis] - x[t, j, axis])
                gradient[t, i, axis] += force
                gradient[t, j, axis] -= force
        stress[t] = total
    return stress
