"""Majorization sped up by limited-memory BFGS, over a batch."""

from collections.abc import Callable

import numpy as np

from locmds.arrays import Array

# evaluate(trials, x) gives the value (t,), the gradient (t, size), and the gradient times the
# inverse Hessian of a majorizer: subtracting that last one from x lowers the value.
Evaluate = Callable[[Array, Array], tuple[Array, Array, Array]]

_MEMORY = 7


def descend(
    evaluate: Evaluate, start: Array, tolerance: float, floor: float, steps: int
) -> tuple[Array, Array, Array]:
    """A local minimum from each start (trials, size), its value, and the steps that it took.

    The value never rises: a step that would raise it is dropped for a plain majorization step.
    A trial ends when two steps in a row gain less than `tolerance` times the value plus `floor`,
    or one step gains a tenth of that.
    """
    trials: Array = np.arange(len(start))
    x = start.copy()
    value, gradient, plain = evaluate(trials, x)
    result, result_value = x.copy(), value.copy()
    history: list[list[Array]] = []  # changes of x, gradient and plain step, and 1 / curvature
    stride: Array = np.ones(len(x))
    scale: Array = np.ones(len(x))
    calm: Array = np.zeros(len(x), int)
    taken = np.zeros(len(x), int)
    while len(trials) and taken[trials[0]] < steps:
        taken[trials] += 1
        move = -stride[:, None] * _direction(gradient, plain, history, scale)
        new_value, new_gradient, new_plain = evaluate(trials, x + move)
        gain = value - new_value
        failed = ~(gain >= 0)
        if failed.any():
            move[failed], new_value[failed] = 0, value[failed]
            new_gradient[failed], new_plain[failed] = gradient[failed], plain[failed]
            # First try a shorter step, and then forget the history.
            for entry in history:
                entry[3][failed & (stride < 1)] = 0
        change, plain_change = new_gradient - gradient, new_plain - plain
        curvature, bend = np.vecdot(move, change), np.vecdot(change, plain_change)
        convex = (curvature > 0) & (bend > 0)
        inverse = np.divide(1, curvature, out=np.zeros(len(x)), where=convex)
        scale = np.divide(curvature, bend, out=np.where(stride < 1, 1.0, scale), where=convex)
        history = [*history[1 - _MEMORY :], [move, change, plain_change, inverse]]
        stride = np.where(failed, stride / 4, 1.0)
        x, value, gradient, plain = x + move, new_value, new_gradient, new_plain
        result[trials], result_value[trials] = x, value

        slack = tolerance * value + floor
        calm = np.where(np.abs(gain) <= slack, calm + 1 + (np.abs(gain) <= slack / 10), 0)
        going = (calm < 2) & (stride > 1e-6)
        if not going.all():
            trials, x, value, gradient, plain, stride, scale, calm = (
                array[going] for array in (trials, x, value, gradient, plain, stride, scale, calm)
            )
            history = [[array[going] for array in entry] for entry in history]
    return result, result_value, taken


def _direction(gradient: Array, plain: Array, history: list[list[Array]], scale: Array) -> Array:
    """The two-loop recursion, with the majorizer as the first guess at the Hessian."""
    gradient, direction, shares = gradient.copy(), plain.copy(), []
    for move, change, plain_change, inverse in reversed(history):
        shares.append((inverse * np.vecdot(move, gradient))[:, None])
        gradient -= shares[-1] * change
        direction -= shares[-1] * plain_change
    direction *= scale[:, None]
    for (move, change, _, inverse), share in zip(history, reversed(shares), strict=True):
        direction += move * (share - (inverse * np.vecdot(change, direction))[:, None])
    return direction
