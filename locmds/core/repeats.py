"""Pool the repeats of a link. They share its bias, so together they are one reading."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import wrap

_GAP = 6.0  # sigmas between sorted repeats, which Gaussian noise leaves once in 40,000 pairs
_TRIM = 4.5  # sigmas from a cluster's median, beyond which a repeat is left out
_QUARTILE_SPAN = 1.35  # sigmas, of a Gaussian
_FEWEST_TO_TRIM = 5
_WILDEST = 10.0  # sigmas: the most that one repeat adds to its link's scatter
_PRIOR_REPEATS = 3  # of the usual scatter, that each link's own is averaged with
# The narrowest span that holds half of 2, 3, ... 8 and more Gaussian repeats, in sigmas.
_HALF_SPANS = np.array([0.95, 0.37, 0.85, 0.57, 0.9, 0.7, 0.95, 1.15])


class Pooled(NamedTuple):
    first: Array  # (p,) a reading that stands for each pool
    value: Array  # (p,)
    sigma: Array  # (p,) the least stated one of its readings
    jitter: float  # the variance that their scatter leaves in a typical pool's mean
    relative_variance: Array  # (p,) from its own link's scatter, over the usual one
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
    cluster = (
        np.cumsum((np.diff(link, prepend=-1) > 0) | (np.diff(x, prepend=0) > _GAP * scale)) - 1
    )
    size = np.bincount(cluster)
    first = size.cumsum() - size
    by_size = np.lexsort((size, link[first]))
    largest = by_size[np.diff(link[first][by_size], append=link[-1] + 1) > 0][link[first]]
    minor = 2 * size <= size[largest]
    # Readings trail off from a large cluster without a gap, so its ends are trimmed too.
    quartiles = [x[first + (size - 1) * k // 4] for k in (1, 2, 3)]
    reach = _TRIM * np.maximum((quartiles[2] - quartiles[0])[cluster] / _QUARTILE_SPAN, scale)
    kept = ~minor[cluster] & (
        (np.abs(x - quartiles[1][cluster]) <= reach) | (size < _FEWEST_TO_TRIM)[cluster]
    )
    pool = (np.cumsum(~minor) - 1)[np.where(minor, largest, np.arange(len(size)))][cluster]

    weight = kept / (1.0 if sigma is None else scale**2)
    total, count = np.bincount(pool, weight), np.bincount(pool, kept)
    mean = np.bincount(pool, weight / total[pool] * x)
    scatter = (kept * (x - mean[pool]) ** 2).sum() / max((count - 1).sum(), 1)
    least = np.full(len(mean), np.inf)
    np.minimum.at(least, pool[kept], 0.0 if sigma is None else sigma[order][kept])
    own = np.bincount(pool, np.minimum((x - mean[pool]) ** 2, (_WILDEST * scale) ** 2))
    spare = np.bincount(pool) - 1
    # Copies and rounded readings do not scatter, so the usual is never below the jitter's scale.
    usual = max(np.median(own / np.maximum(spare, 1)), np.min(scale) ** 2, 1e-300)
    relative = (1 + (own / usual + _PRIOR_REPEATS) / (spare + _PRIOR_REPEATS)) / 2
    back, jitter = np.argsort(order), float(scatter / np.median(count))
    return Pooled(order[first[~minor]], mean, least, jitter, relative, pool[back], kept[back])


def _jitter(link: Array, x: Array) -> float:
    """A robust sigma of the repeats, from the narrowest span that holds half of each link's."""
    size = np.bincount(link)
    ahead = np.minimum(np.arange(len(x)) + np.maximum(size // 2, 1)[link], len(x) - 1)
    spans = np.where((link[ahead] == link) & (ahead > np.arange(len(x))), x[ahead] - x, np.inf)
    narrowest = np.minimum.reduceat(spans, size.cumsum() - size)[size > 1]
    typical = np.median(narrowest / _HALF_SPANS.take(size[size > 1] - 2, mode="clip"))
    steps = np.diff(x)[(np.diff(link) == 0) & (np.diff(x) > 0)]
    # Rounded readings often repeat exactly, and a step of the rounding is no outlier.
    rounding = steps.min() if typical == 0 and len(steps) > 3 else 0.0
    return float(max(typical, rounding, 1e-9 * np.median(np.abs(x))))
