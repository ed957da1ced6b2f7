"""The coarsest level: put landmarks on samples of the target by trying them."""

import numpy as np

from locmds.arrays import Array, kernel
from locmds.matching.stress import Wanted, cost

BEAM_DEPTH, BEAM_WIDTH, KEPT_PER_ROOT = 6, 32, 4
BEST_ROOTS, WIDE_BEAM = 12, 200


def starts(between: Array, want: Wanted, cap: float) -> Array:
    """Rows of one sample for each landmark, best first. `between` holds the samples' distances.

    Every place for the first landmark has a beam of its own. In one shared beam, the many pairs
    that fit by chance would crowd out the right one. The best places are searched again widely,
    because symmetric answers can share one.
    """
    around = np.ascontiguousarray(np.argsort(between, axis=1)[:, 1:6])

    def beam(root: int, early: int, late: int) -> tuple[Array, Array]:
        paths, totals = np.array([[root]]), np.zeros(1)
        for k in range(1, len(want.distances)):
            width = early if k < BEAM_DEPTH - 1 else late
            paths, totals = _extend(between, around, *want, cap, paths, totals, width)
        return paths, totals

    beams = [beam(root, BEAM_WIDTH, KEPT_PER_ROOT) for root in range(len(between))]
    best = np.argsort([totals[0] for _, totals in beams])[:BEST_ROOTS]
    beams += [beam(root, WIDE_BEAM, WIDE_BEAM) for root in best]
    paths, totals = map(np.concatenate, zip(*beams, strict=True))
    return np.asarray(paths[np.argsort(totals, kind="stable")])


def distinct(between: Array, paths: Array, apart: float, count: int) -> Array:
    """The indices of the first paths that lie `apart` from each other, in root mean square."""
    left, chosen = np.arange(len(paths)), list[int]()
    while len(left) and len(chosen) < count:
        chosen.append(left[0])
        left = left[1:][(between[paths[left[0]], paths[left[1:]]] ** 2).mean(axis=1) > apart**2]
    return np.array(chosen)


def best_samples(to_samples: Array, want: Wanted, cap: float) -> Array:
    """For each row of `want`, the best of the samples, given their distances to the landmarks."""
    return _best_samples(np.ascontiguousarray(to_samples, dtype=float), *want, cap)


@kernel
def _extend(
    between: Array,
    around: Array,
    distances: Array,
    slack: Array,
    weights: Array,
    cap: float,
    paths: Array,
    totals: Array,
    width: int,
) -> tuple[Array, Array]:
    k, samples = paths.shape[1], len(between)
    best, choice = np.full(width, np.inf), np.zeros(width, np.int64)
    sums = np.empty(samples)
    for p in range(len(paths)):
        sums[:] = totals[p]
        for j in range(k):
            row, goal, give, weight = (
                between[paths[p, j]],
                distances[k, j],
                slack[k, j],
                weights[k, j],
            )
            for s in range(samples):
                sums[s] += weight * cost(row[s] - goal, give, cap)
        for s in range(samples):
            wins = sums[s] < best[-1]
            if wins and k > 1:  # local minima only, or near copies of one path fill the beam
                for other in around[s]:
                    wins &= sums[s] <= sums[other]
            if wins:
                place = width - 1
                while place and best[place - 1] > sums[s]:
                    best[place], choice[place] = best[place - 1], choice[place - 1]
                    place -= 1
                best[place], choice[place] = sums[s], p * samples + s
    while width > 1 and best[width - 1] == np.inf:
        width -= 1
    longer = np.empty((width, k + 1), np.int64)
    for p in range(width):
        for j in range(k):
            longer[p, j] = paths[choice[p] // samples, j]
        longer[p, k] = choice[p] % samples
    return longer, best[:width].copy()


@kernel
def _best_samples(
    to_samples: Array, distances: Array, slack: Array, weights: Array, cap: float
) -> Array:
    chosen = np.zeros(len(distances), np.int64)
    for i in range(len(distances)):
        best = np.inf
        for s in range(len(to_samples)):
            total = 0.0
            for j in range(distances.shape[1]):
                total += weights[i, j] * cost(to_samples[s, j] - distances[i, j], slack[i, j], cap)
                if total > best:
                    break
            if total < best:
                best, chosen[i] = total, s
    return chosen
