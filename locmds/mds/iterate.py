"""The starts of the iterative methods, and the choice among them."""

from dataclasses import dataclass

import numpy as np

from locmds.arrays import Array
from locmds.mds.classical import principal_coordinates
from locmds.mds.nonmetric import Ordinal
from locmds.mds.smacof import Stress, smacof
from locmds.numerics.procrustes import procrustes


@dataclass(frozen=True)
class Schedule:
    starts: int | None
    tolerance: float | None
    steps: int


def classical_start(filled: Array, pinned: Array) -> Array:
    """The map of a matrix (1, n, n), laid on the pinned points (n, dim), which are NaN where
    free."""
    start: Array = principal_coordinates(filled, pinned.shape[1], 1e-4)[0][0]
    if np.isnan(pinned).all():
        return start
    return np.where(np.isnan(pinned), procrustes(start, pinned).apply(start), pinned)


def best_of(data: Stress, start: Array, free: Array, schedule: Schedule) -> tuple[Array, int]:
    """The lowest minimum from `start` and, for a small problem, from other starts as well."""
    n, dim = start.shape
    count = schedule.starts or int(np.clip(80_000 / n**2, 1, 48))
    tolerance = schedule.tolerance or (
        1e-12 if n <= 100 else 1e-5 if isinstance(data, Ordinal) else 1e-6
    )
    taken, floor = 0, 1e-13 if isinstance(data, Ordinal) else 1e-28
    if count > 1 and schedule.steps > 1:
        rng, spread = np.random.default_rng(0), np.sqrt(start.var(axis=0).mean())
        # Half stay near the first start, which may be right but for a few points.
        kept = np.arange(count)[:, None, None] % 2 == 0
        scatter = rng.normal(0, spread, (count, n, dim)) * np.where(
            kept, np.linspace(0, 1, count)[:, None, None], 1
        )
        starts = np.where(free, np.where(kept, start, start.mean(axis=0)) + scatter, start)
        ends, stress, each = smacof(data, starts, free, 1e-6, min(schedule.steps // 2, 250), 1e-12)
        taken = int(each.max())
        start = ends[np.argmax(stress <= stress.min() * (1 + 1e-5) + 1e-11 * data.total)]
    ends, _, more = smacof(data, start[None], free, tolerance, schedule.steps - taken, floor)
    return ends[0], taken + int(more[0])
