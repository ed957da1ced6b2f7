"""Edge vectors from ranges and angles, and the linear system that turns them into positions."""

from dataclasses import dataclass, replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.likelihood.build import first_weights
from locmds.likelihood.layout import Layout
from locmds.likelihood.problem import Problem
from locmds.models.geometry import PROJECTION


@dataclass(frozen=True)
class Edges:
    """One measured vector per linked pair. Arrays are (trials, e); a weight is 1 / variance."""

    links: Array  # (e, 2), from the lower node to the higher
    length: Array
    length_weight: Array
    bearing: Array  # a unit complex number
    bearing_weight: Array
    climb: Array  # likewise, of the elevation
    climb_weight: Array

    @property
    def complete(self) -> Array:
        return (self.length_weight > 0) & (self.bearing_weight > 0) & (self.climb_weight > 0)

    def only(self, kept: Array) -> "Edges":
        return replace(
            self,
            length_weight=self.length_weight * kept,
            bearing_weight=self.bearing_weight * kept,
            climb_weight=self.climb_weight * kept,
        )


class Pooling:
    """Sums a batch's readings by the pair of nodes that they join."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.weights = batch, first_weights(batch)
        self._keys = {kind: np.sort(r.links) @ [batch.nodes, 1] for kind, r in batch.readings.items()}
        self._pairs = np.unique(np.concatenate(list(self._keys.values())))
        self.links = np.stack(np.divmod(self._pairs, batch.nodes), axis=1)

    def total(self, kind: str, values: Array) -> Array:
        """Sums (trials, e) of values (trials, m) of one kind."""
        edge = self._pairs.searchsorted(self._keys[kind])
        order = np.argsort(edge, kind="stable")
        edges, first = np.unique(edge[order], return_index=True)
        sums = np.zeros((len(values), len(self._pairs)), values.dtype)
        ordered = values.take(order, axis=1)
        sums[:, edges] = ordered if len(edges) == len(edge) else np.add.reduceat(ordered, first, axis=1)
        return sums

    def angles(self, kind: str) -> tuple[Array, Array]:
        """Weighted sums (trials, e) of unit complex numbers, as read at the lower node and at the
        higher one. Both are turned to point from the lower node."""
        if kind not in self.batch.readings:
            nothing = np.zeros((self.batch.trials, len(self.links)), complex)
            return nothing, nothing
        readings = self.batch.readings[kind]
        votes = self.weights[kind] * np.exp(1j * np.nan_to_num(readings.value))
        forward = readings.links[:, 0] < readings.links[:, 1]
        backward = self.total(kind, votes * ~forward)
        return self.total(kind, votes * forward), backward.conj() if kind == "elevation" else -backward

    def edges(self, bearing: Array) -> Edges:
        """The edges whose horizontal directions are these weighted sums."""
        length, length_weight = np.zeros((2, *bearing.shape))
        if "range" in self.batch.readings:
            weight = self.weights["range"]
            length_weight = self.total("range", weight)
            length = self.total("range", weight * np.nan_to_num(self.batch.readings["range"].value))
            length /= length_weight + 1e-300
        climb = np.full(bearing.shape, np.inf + 0j)
        if self.batch.dim == 3:
            climb = np.add(*self.angles("elevation"))
            rise = np.diff(self.batch.known[:, self.links, 2], axis=2)[:, :, 0]
            implied = (climb == 0) & np.isfinite(rise) & (length > 0)
            sine = np.clip(rise[implied] / length[implied], -1, 1)
            climb[implied] = np.exp(1j * np.arcsin(sine)) * (length**2 * length_weight)[implied]
        bearing_weight, climb_weight = np.abs(bearing), np.minimum(np.abs(climb), 1e100)
        level = np.ones_like(bearing) if self.batch.dim == 2 else unit(climb)
        return Edges(self.links, length, length_weight, unit(bearing), bearing_weight, level, climb_weight)


def unit(numbers: Array) -> Array:
    """Complex numbers scaled to length one; zero becomes one."""
    size = np.abs(numbers)
    scaled: Array = np.divide(numbers, size, out=np.ones_like(numbers), where=size > 0)
    return scaled


def edge_problem(edges: Edges, free: Array, size: float, weighted: bool) -> Problem:
    """Least squares on each edge's components along and across its measured direction."""
    dim = free.shape[1]
    east, north, flat, up = edges.bearing.real, edges.bearing.imag, edges.climb.real, edges.climb.imag
    aimed = (edges.bearing_weight > 0) & (edges.climb_weight > 0)
    length = edges.length
    weights = [edges.complete, edges.bearing_weight > 0, aimed]
    if weighted:
        variance = 1 / (edges.length_weight + (edges.length_weight == 0) * size**-2)
        square = np.where(edges.length_weight > 0, length**2, 0) + variance
        spreads = [flat**2 / (edges.bearing_weight + 1), 1 / (edges.climb_weight + 1)][: dim - 1]
        # An error e of direction takes d e² / 2 off the component along it: that has a variance.
        along = variance + square * sum(spread**2 for spread in spreads) / 2
        weights = [
            edges.complete / along,
            edges.bearing_weight / (square * (flat**2 + 1 / (edges.climb_weight + 1))),
            aimed * edges.climb_weight / square,
        ]
        # It has a mean too. With this length, weight * (measured - true vector) averages zero.
        length = length * (1 + sum(along / square - spread / 2 for spread in spreads))
    target = np.zeros((len(length), dim, len(edges.links), 4))
    directions = [(flat * east, flat * north, up), (-north, east), (-up * east, -up * north, flat)]
    for component, direction in enumerate(directions[:dim]):
        for axis, values in enumerate(direction[:dim]):
            target[:, component, :, 1 + axis] = values
    target[:, 0, :, 0] = length
    ends = np.tile(np.pad(edges.links, ((0, 0), (0, 1))), (dim, 1))
    layout = Layout(np.full(len(ends), PROJECTION), ends, free, np.zeros(1, bool), size, len(length))
    weight = np.hstack(weights[:dim], dtype=float)
    return Problem.of(layout, target.reshape(len(length), -1, 4), weight)


def solve_edges(problem: Problem, known: Array) -> Array:
    """The positions that fit the edges best, with NaN for nodes that they do not tie down."""
    start = np.hstack([np.nan_to_num(known).reshape(len(known), -1), np.zeros((len(known), 1))])
    state, _ = problem.minimise(start)
    tied = problem.spread(state).dilution < 1e8
    return np.where(tied[:, :, None], problem.layout.positions(state), known)
