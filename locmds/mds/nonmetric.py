"""Non-metric MDS: only the order of the dissimilarities counts."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from locmds.arrays import Array
from locmds.mds.pairs import Pairs, of_trials
from locmds.numerics.isotonic import isotonic

Ties = Literal["weak", "strong"]
# Stress pushes points apart, so in a sound map hardly any is this much nearer to its neighbour.
_ON_ONE_SPOT, _TOO_MANY = 0.02, 0.2


class Ordinal:
    """Kruskal's stress-1, squared, as a `Stress`. It is scaled by `total`, as the raw stress is.

    Weak ties may get different disparities; strong ties get the same. With `rank_images`, the
    disparities are the distances in sorted order (Guttman) and not their isotonic regression.
    """

    def __init__(self, pairs: Pairs, ties: Ties = "weak", rank_images: bool = False) -> None:
        self._even = pairs.weight.min() == pairs.weight.max()
        key = pairs.value if self._even else np.where(pairs.weight > 0, pairs.value, np.inf)
        order = np.argsort(key, axis=1)
        self._order: Array | None = order
        if len(order) == 1:  # sort the pairs themselves, once
            pairs = Pairs(
                pairs.points,
                pairs.links.take(order[0], 0),
                pairs.value.take(order),
                pairs.weight if self._even else pairs.weight.take(order),
            )
            self._order, key = None, pairs.value if pairs.weight.all() else key.take(order)
        else:
            key = np.take_along_axis(key, order, axis=1)
        self.pairs, self.total = pairs, pairs.total
        self._strong, self._rank_images = ties == "strong", rank_images
        self._tied = np.pad((key[:, 1:] == key[:, :-1]) & (key[:, 1:] < np.inf), ((0, 0), (1, 0)))
        self._any_ties = bool(self._tied.any())

    def laplacian_solver(self, movable: Array) -> Callable[[Array, Array], Array]:
        return self.pairs.laplacian_solver(movable)

    def stress(self, trials: Array, x: Array) -> tuple[Array, Array]:
        distances = self.pairs.distances(x)
        weight = of_trials(self.pairs.weight, trials)
        disparities, pull = self.disparities(trials, distances)
        excess = np.subtract(distances, disparities, out=disparities)
        size, misfit = (np.vecdot(v if self._even else v * weight, v) for v in (distances, excess))
        squared = misfit / (size + 1e-300)
        slopes = excess  # of misfit / size, times size / 2
        slopes -= squared[:, None] * distances
        if pull is not None:
            slopes -= pull
        gradient = self.pairs.gradient(x, distances, slopes if self._even else slopes * weight)
        return squared * self.total, gradient * (self.total / (size + 1e-300))[:, None, None]

    def disparities(self, trials: Array, distances: Array) -> tuple[Array, Array | None]:
        """The monotone fit to distances (t, m); and for rank images, which move with the distances,
        what that adds to the gradient."""
        count, m = distances.shape
        rows = trials % len(self._tied)
        order: Array | slice = slice(None)
        if self._order is not None:
            order = (self._order[rows] + m * np.arange(count)[:, None]).ravel()
        # Lifting each configuration, or each tie, above the one before lets one call serve all.
        step = 1.001 * distances.max() + 1e-300 if count > 1 or self._any_ties else 0.0
        if self._any_ties:
            tied = self._tied[rows].ravel()
            if not self._strong:
                order = np.arange(count * m)[order]
                within = np.flatnonzero(tied | np.roll(tied, -1))
                lifted = distances.ravel()[order[within]] + step * np.cumsum(~tied[within])
                order[within] = order[within][np.argsort(lifted)]
        lift = step * np.arange(count)[:, None]
        series = (distances + lift if count > 1 else distances).ravel()[order]
        weight = None if self._even else self.pairs.weight[rows].ravel()[order]
        blocks = np.flatnonzero(~tied) if self._any_ties and self._strong else None
        fitted, pull = _monotone(series, weight, blocks, self._rank_images)
        if not isinstance(order, slice):
            fitted[order] = fitted.copy()
            if pull is not None:
                pull[order] = pull.copy()
        fitted = fitted.reshape(count, m)
        return fitted - lift if count > 1 else fitted, None if pull is None else pull.reshape(
            count, m
        )


def collapsed(positions: Array, metric: Array) -> bool:
    """Whether the map is degenerate: many points share a spot, though the metric map parts them."""
    from scipy.spatial import KDTree

    def room(points: Array) -> Array:
        """The distance to each point's nearest neighbour, as a share of the map's size."""
        size = np.sqrt(points.var(axis=0).sum()) or 1
        return np.asarray(KDTree(points).query(points, [2])[0][:, 0] / size)

    left, usual = room(positions), room(metric)
    crushed = np.count_nonzero((left < _ON_ONE_SPOT * usual) & (usual > 1e-6))  # twins may meet
    return bool(crushed > max(2, _TOO_MANY * len(positions)))


def _monotone(
    series: Array, weight: Array | None, blocks: Array | None, rank_images: bool
) -> tuple[Array, Array | None]:
    """A rising series near this one, constant within the `blocks` that start at these places."""
    if blocks is None and not rank_images:
        weight = None if weight is None else weight + 1e-12 * weight.max()
        return isotonic(series, weight), None
    weight = np.ones(len(series)) if weight is None else weight + 1e-12 * weight.max()
    first = np.arange(len(series)) if blocks is None else blocks
    sizes, totals = np.diff(first, append=len(series)), np.add.reduceat(weight, first)

    def means(values: Array) -> Array:
        return np.asarray(np.add.reduceat(values * weight, first) / totals)

    if not rank_images:
        return np.repeat(isotonic(means(series), totals), sizes), None
    present = np.flatnonzero(weight > 2e-12 * weight.max())
    source = np.arange(len(series))
    source[present] = present[np.argsort(series[present])]
    images = np.repeat(means(series[source]), sizes)
    pull = np.empty(len(series))
    pull[source] = np.repeat(means(series - images), sizes) * weight / weight[source]
    return images, pull
