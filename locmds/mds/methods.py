"""The three methods, on one connected matrix."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from locmds.arrays import Array
from locmds.mds.classical import principal_coordinates
from locmds.mds.complete import Complete
from locmds.mds.dissimilarities import Dissimilarities
from locmds.mds.iterate import Schedule, best_of, classical_start
from locmds.mds.nonmetric import Ordinal, Ties, collapsed
from locmds.mds.pairs import Pairs
from locmds.mds.result import Embedding
from locmds.mds.smacof import smacof
from locmds.mds.spherical import Spherical
from locmds.numerics.graphs import fill_by_shortest_paths

_FIRST = np.zeros(1, np.int64)
_COLLAPSED = (
    "The order of the values alone lets points collapse onto each other, as it does with clusters "
    "far apart or with distances only between two sets. This is the metric map instead."
)


@dataclass(frozen=True)
class Fitting:
    data: Dissimilarities
    method: str
    schedule: Schedule
    ties: Ties
    rank_images: bool
    sphere: bool | float

    @cached_property
    def _metric(self) -> Complete | Pairs:
        if self.data.complete and self.data.weights is None:
            return Complete(self.data.matrix)
        return Pairs.from_matrix(self.data.matrix, self.data.weights)

    @cached_property
    def _order(self) -> Ordinal:
        return Ordinal(Pairs.from_matrix(self.data.matrix, self.data.weights), self.ties)

    @cached_property
    def _arcs(self) -> Spherical:
        radius = None if self.sphere is True else self.sphere
        return Spherical(Pairs.from_matrix(self.data.matrix, self.data.weights), radius)

    def solve(self, pinned: Array, start: Array | None) -> tuple[Array, int]:
        """The positions, and the steps taken. `pinned` (n, dim) is NaN where a point is free."""
        dim, free, own_frame, matrix = (
            pinned.shape[1],
            np.isnan(pinned),
            start is None,
            self.data.matrix,
        )
        filled = matrix[None] if self.data.complete else fill_by_shortest_paths(matrix[None])
        if self.method == "classical":
            return _signed(principal_coordinates(filled, dim)[0][0]), 0
        if self.sphere:
            first = self._arcs.start(np.nan_to_num(filled[0])) if start is None else start
            positions, steps = best_of(self._arcs, first, free, self.schedule)
            unit, _, radius = self._arcs.fit(positions[None])
            return unit[0] * radius, steps
        if start is None:
            start = classical_start(filled, pinned)
        if not self.data.square_sums.any():
            return start, 0
        if self.method == "smacof":
            positions, steps = best_of(self._metric, start, free, self.schedule)
        else:
            # Metric steps cost a tenth as much, and lead the same way.
            metric = smacof(self._metric, start[None], free, 1e-5, 100)[0][0]
            start = metric if own_frame else start
            order = Ordinal(self._order.pairs, self.ties, True) if self.rank_images else self._order
            positions, steps = best_of(order, start, free, self.schedule)
            if collapsed(positions, metric):
                positions, steps = best_of(self._metric, metric, free, self.schedule)
                self.data.notes.extend({_COLLAPSED} - set(self.data.notes))
            if free.all():
                squares = order.pairs.distances(positions[None])[0] ** 2
                positions *= np.sqrt(order.total / (order.pairs.weight[0] @ squares))
        if own_frame and free.all():
            positions -= positions.mean(axis=0)
            positions = _signed(positions @ np.linalg.eigh(positions.T @ positions)[1][:, ::-1])
        return positions, steps

    def measure(self, positions: Array, groups: Array) -> Embedding:
        """The figures of merit, from the positions that are returned."""
        data = self.data
        if self.method == "nonmetric":
            pairs = self._order.pairs
            distances = pairs.distances(positions[None])
            fitted = self._order.disparities(_FIRST, distances)[0][0]
            raw, total = (
                float(pairs.weight[0] @ v**2) for v in (distances[0] - fitted, distances[0])
            )
            values = pairs.value[0]
            if not (differs := values[1:] != values[:-1]).all():  # ties get their mean
                first = np.flatnonzero(np.append(True, differs))
                sizes = np.diff(first, append=len(fitted))
                values, fitted = values[first], np.add.reduceat(fitted, first) / sizes
            monotone = values, fitted
            return Embedding(
                self.method, positions, _root(raw, total), raw, groups, data, monotone=monotone
            )
        raw = float(
            (self._arcs if self.sphere else self._metric).stress(_FIRST, positions[None])[0][0]
        )
        total = data.square_sums.sum() / 2 if data.weights is None else self._metric.total
        embedding = Embedding(self.method, positions, _root(raw, total), raw, groups, data)
        if self.sphere:
            return replace(embedding, radius=float(np.linalg.norm(positions[0])))
        if self.method != "classical":
            return embedding
        kept, sums, n = np.vecdot(positions.T, positions.T), data.square_sums, len(positions)
        whole = (data.fourth_sum - 2 * sums @ sums / n + (sums.sum() / n) ** 2) / 4
        strain = _root(max(whole - kept @ kept, 0), whole) if data.complete else None
        return replace(embedding, eigenvalues=kept, strain=strain)


def _root(part: float, whole: float) -> float:
    return float(np.sqrt(part / whole)) if whole else 0.0


def _signed(positions: Array) -> Array:
    """Each axis turned so that its farthest point is positive, which makes the map repeatable."""
    farthest = positions[np.abs(positions).argmax(axis=0), np.arange(positions.shape[1])]
    return np.where(farthest < 0, -positions, positions)
