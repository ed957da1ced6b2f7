"""Minimise a stress by accelerated SMACOF. The raw stress is the sum of w (delta - distance)²."""

from collections.abc import Callable
from typing import Protocol

from locmds.arrays import Array
from locmds.numerics.quasi_newton import descend


class Stress(Protocol):
    """`Complete`, `Pairs` or `Ordinal`."""

    @property
    def total(self) -> float: ...

    def stress(self, trials: Array, x: Array) -> tuple[Array, Array]: ...

    def laplacian_solver(self, movable: Array) -> Callable[[Array, Array], Array]: ...


def smacof(
    data: Stress, start: Array, free: Array, tolerance: float, steps: int, floor: float = 1e-28
) -> tuple[Array, Array, Array]:
    """Positions (trials, n, d), their stress and the steps that each took.

    Only the coordinates marked in `free` (n, d) move from the start. It stops when steps gain less
    than `tolerance` of the stress plus `floor` of the data's total.
    """
    solve = data.laplacian_solver(free.sum(axis=1) > 0)

    def evaluate(trials: Array, x: Array) -> tuple[Array, Array, Array]:
        stress, gradient = data.stress(trials, x.reshape(len(x), *free.shape))
        gradient *= free
        guttman_step = solve(trials, gradient) * free
        return stress, gradient.reshape(x.shape), guttman_step.reshape(x.shape)

    x, stress, taken = descend(
        evaluate, start.reshape(len(start), -1), tolerance, floor * data.total, steps
    )
    return x.reshape(start.shape), stress, taken
