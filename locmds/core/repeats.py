"""Pool the repeats of a link. They share its bias, so they are one reading with less jitter."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import wrap


class Pooled(NamedTuple):
    first: Array  # (p,) a reading that stands for each pool
    value: Array  # (p,)
    variance: Array  # (p,) of that mean, from the stated sigmas or else from the scatter
    size: Array  # (p,)
    unrest: Array  # (p,) the variance of its own link's repeats, over the usual one
    pool: Array  # (m,) of each reading
    kept: Array  # (m,) False for one that lies far from the other repeats


def pool_repeats(keys: Array, values: Array, sigma: Array | None, angular: bool) -> Pooled:
    """Readings with the same key form clusters of like values, and each cluster is a pool.

    A cluster of at most half the largest one's size is set aside. Rivals that are left stay apart,
    for the rest of the network to judge. A median would fail where most repeats are wild.
    """
    link = np.unique(keys, return_inverse=True)[1]
    if angular:
        middle = np.arctan2(np.bincount(link, np.sin(values)), np.bincount(link, np.cos(values)))
        values = middle[link] + wrap(values - middle[link])
    order = np.lexsort((values, link))
    link, x = link[order], values[order]
    scale = _jitter(link, x) if sigma is None else np.maximum(sigma[order], 1e-150)
    cluster = np.cumsum((np.diff(link, prepend=-1) > 0) | (np.diff(x, prepend=0) > 6 * scale)) - 1
    size = np.bincount(cluster)
    first = size.cumsum() - size
    by_size = np.lexsort((size, link[first]))
    largest = by_size[np.diff(link[first][by_size], append=link[-1] + 1) > 0][link[first]]
    minor = 2 * size <= size[largest]
    # Readings trail off from a large cluster without a gap, so its ends are trimmed too.
    quartiles = [x[first + (size - 1) * k // 4] for k in (1, 2, 3)]
    reach = 4.5 * np.maximum((quartiles[2] - quartiles[0])[cluster] / 1.35, scale)
    kept = ~minor[cluster] & ((np.abs(x - quartiles[1][cluster]) <= reach) | (size < 5)[cluster])
    pool = (np.cumsum(~minor) - 1)[np.where(minor, largest, np.arange(len(size)))][cluster]

    weight = kept / (1.0 if sigma is None else scale**2)
    total, count = np.bincount(pool, weight), np.bincount(pool, kept)
    mean = np.bincount(pool, weight / total[pool] * x)
    variance = 1 / total
    if sigma is None:
        variance *= (kept * (x - mean[pool]) ** 2).sum() / max((count - 1).sum(), 1)
    elif not sigma.any():
        variance *= 0
    own = np.bincount(pool, np.minimum((x - mean[pool]) ** 2, (10 * scale) ** 2))
    spare = np.bincount(pool) - 1
    usual = np.median((own / np.maximum(spare, 1))[spare > 0]) + 1e-300 if spare.any() else 1.0
    unrest = 0.5 + 0.5 * (own / usual + 3) / (spare + 3)
    back = np.argsort(order)
    return Pooled(order[first[~minor]], mean, variance, count, unrest, pool[back], kept[back])


def _jitter(link: Array, x: Array) -> float:
    """A robust sigma of the repeats, from the narrowest span that holds half of each link's."""
    size = np.bincount(link)
    ahead = np.minimum(np.arange(len(x)) + np.maximum(size // 2, 1)[link], len(x) - 1)
    spans = np.where((link[ahead] == link) & (ahead > np.arange(len(x))), x[ahead] - x, np.inf)
    narrowest = np.minimum.reduceat(spans, size.cumsum() - size)[size > 1]
    # With few repeats that span is short by chance; these factors undo that for Gaussian noise.
    few = np.array([0, 0, 0.95, 0.37, 0.85, 0.57, 0.9, 0.7, 0.95])
    typical = np.median(narrowest / np.where(size < 9, few[np.minimum(size, 8)], 1.15)[size > 1])
    steps = np.diff(x)[(np.diff(link) == 0) & (np.diff(x) > 0)]
    # Rounded readings often repeat exactly, and a step of the rounding is no outlier.
    rounding = steps.min() if typical == 0 and len(steps) > 3 else 0.0
    return float(max(typical, rounding, 1e-9 * np.median(np.abs(x))))
