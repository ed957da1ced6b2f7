"""Limits of test statistics, by approximations that spare the import of scipy.stats."""

from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.numerics.sums import sum_by
from locmds.problem.problem import Problem


def _normal_limit(chance: Any) -> Any:
    """What a standard normal exceeds with this small chance."""
    square = -2 * np.log(np.minimum(chance, 0.05))
    return np.sqrt(square - np.log(2 * np.pi * square) + np.log(square) / square)


def chi_square_limit(freedom: Any, chance: Any) -> Any:
    """What chi-square exceeds with this chance (Wilson and Hilferty)."""
    freedom = np.maximum(freedom, 1)
    return (
        freedom * (1 - 2 / (9 * freedom) + _normal_limit(chance) * np.sqrt(2 / (9 * freedom))) ** 3
    )


def t_limit(freedom: Any, chance: Any) -> Any:
    """What Student's t exceeds in size with this chance (Wallace)."""
    freedom = np.maximum(freedom, 1)
    normal = _normal_limit(chance / 2) * (8 * freedom + 3) / (8 * freedom + 1)
    return np.sqrt(freedom * np.expm1(normal**2 / freedom))


def widening(freedom: Array) -> Array:
    """The factor on a covariance with a fitted scale that makes its 95 % ellipse hold 95 %."""
    freedom, limit = np.clip(freedom, 1, 1e9), -2 * np.log(0.05)
    return np.asarray(freedom * np.expm1(limit / freedom) / limit)


def spare_rows(problem: Problem, on_surface: bool) -> Array:
    """(trials, parts): readings less unknowns, which is the redundancy if the part is rigid."""
    layout = problem.layout
    unknowns = np.bincount(layout.column_part, minlength=layout.parts) * (
        2 / 3 if on_surface else 1
    )
    if layout.parts == 1:
        rows = np.count_nonzero(problem.weight, axis=1) - np.count_nonzero(
            problem.weight[:, layout.row_part < 0], axis=1
        )
        rows = rows[:, None]
    else:
        rows = sum_by(layout.row_part, problem.weight > 0, layout.parts)
    return np.asarray(np.maximum(rows - unknowns, 0))


def noise_level(problem: Problem, state: Array) -> Array:
    """The typical cost (trials,) of a degree of freedom, which a few bad rows do not raise."""
    rows = np.count_nonzero(problem.weight, axis=1)
    spare = np.maximum(1 - len(problem.layout.unknowns) / np.maximum(rows, 1), 0.2)
    median = np.sort(problem.costs(state))[np.arange(len(rows)), -1 - rows // 2]
    return np.asarray(median / (0.455 * spare) + 1e-12)
