"""Edge vectors from ranges and angles, and the linear system that turns them into positions."""

from dataclasses import dataclass, replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.levelling import levelled
from locmds.numerics.sums import sum_by
from locmds.problem.assembly import SLOPES, TARGET
from locmds.problem.build import first_weights
from locmds.problem.layout import Layout, Term
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem
from locmds.problem.spread import spread

_CERTAIN = 1e100  # the weight of a 2-D edge's elevation
_UNTIED = 1e8  # the dilution of a node that only the ridge holds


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
        batch = levelled(batch)
        self.batch, self.weights = batch, first_weights(batch)
        self._keys = {
            kind: np.sort(r.links[:, [0, -1]]) @ [batch.nodes, 1]
            for kind, r in batch.readings.items()
        }
        self._pairs = np.unique(np.concatenate(list(self._keys.values())))
        self.links = np.stack(np.divmod(self._pairs, batch.nodes), axis=1)

    def total(self, kind: str, values: Array, chosen: Array | bool = True) -> Array:
        """Sums (trials, e) of the chosen ones of values (trials, m) of one kind."""
        edge = np.where(chosen, self._pairs.searchsorted(self._keys[kind]), -1)
        return sum_by(edge, values, len(self._pairs))

    def angles(self, kind: str) -> tuple[Array, Array]:
        """Weighted sums (trials, e) of unit complex numbers, as read at the lower node and at the
        higher one. Both are turned to point from the lower node."""
        if kind not in self.batch.readings:
            nothing = np.zeros((self.batch.trials, len(self.links)), complex)
            return nothing, nothing
        readings = self.batch.readings[kind]
        votes = self.weights[kind] * readings.phasors
        forward = readings.links[:, 0] < readings.links[:, 1]
        backward = self.total(kind, votes, ~forward)
        return self.total(
            kind, votes, forward
        ), backward.conj() if kind == "elevation" else -backward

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
        bearing_weight, climb_weight = np.abs(bearing), np.minimum(np.abs(climb), _CERTAIN)
        level = np.ones_like(bearing) if self.batch.dim == 2 else unit(climb)
        return Edges(
            self.links, length, length_weight, unit(bearing), bearing_weight, level, climb_weight
        )


def unit(numbers: Array) -> Array:
    """Complex numbers scaled to length one; zero becomes one."""
    size = np.abs(numbers)
    scaled: Array = np.divide(numbers, size, out=np.ones_like(numbers), where=size > 0)
    return scaled


def edge_problem(edges: Edges, free: Array, size: Array, weighted: bool = True) -> Problem:
    """Least squares on each edge's components along and across its measured direction."""
    dim, length = free.shape[1], edges.length
    east, north = edges.bearing.real, edges.bearing.imag
    flat, up = edges.climb.real, edges.climb.imag
    aimed = (edges.bearing_weight > 0) & (edges.climb_weight > 0)
    weights = [edges.complete, edges.bearing_weight > 0, aimed]
    if weighted:
        along, square, _ = _moments(edges, size)
        weights = [
            edges.complete / along,
            edges.bearing_weight / (square * (flat**2 + 1 / (edges.climb_weight + 1))),
            aimed * edges.climb_weight / square,
        ]
    target = np.zeros((len(length), dim, len(edges.links), SLOPES + 2 * dim))
    directions = [(flat * east, flat * north, up), (-north, east), (-up * east, -up * north, flat)]
    for component, direction in enumerate(directions[:dim]):
        for axis, values in enumerate(direction[:dim]):
            target[:, component, :, SLOPES + axis] = -values
            target[:, component, :, SLOPES + dim + axis] = values
    target[:, 0, :, TARGET] = length
    links = np.tile(edges.links, (dim, 1))
    layout = Layout([Term(None, links, 0 * links[:, 0])], free, np.zeros(1, bool), len(length))
    weight = np.hstack(weights[:dim], dtype=float)
    return Problem(layout, target.reshape(len(length), len(links), -1), weight, size)


def _moments(edges: Edges, size: Array) -> tuple[Array, Array, Array]:
    """Each edge's variance along itself, its mean squared length, and its shrinkage.

    An error e of direction takes d e² / 2 off the component along the edge, which has a variance
    and a mean. With the shrinkage added to the length, weight * (measured - true) averages zero.
    """
    variance = 1 / (edges.length_weight + (edges.length_weight == 0) * size**-2)
    square = edges.length**2 + variance
    spreads = [edges.climb.real**2 / (edges.bearing_weight + 1), 1 / (edges.climb_weight + 1)]
    along = variance + square * (spreads[0] ** 2 + spreads[1] ** 2) / 2
    directions = 1 + (edges.climb_weight < _CERTAIN)
    return along, square, edges.length * (directions * along / square - sum(spreads) / 2)


def without_shrinkage(problem: Problem, edges: Edges, known: Array) -> Problem:
    """The weighted problem with its lengths corrected, as far as its misfit bears the noise out."""
    cost = minimise(problem, _state(known)).cost.sum(axis=1)
    spare = (problem.weight > 0).sum(axis=1) - len(problem.layout.unknowns)
    noisiness = np.minimum(cost / np.maximum(spare, 1), 1)
    target = problem.target.copy()
    target[:, : len(edges.links), 0] += noisiness[:, None] * _moments(edges, problem.size)[2]
    return replace(problem, target=target)


def solve_edges(problem: Problem, known: Array) -> Array:
    """The positions that fit the edges best, with NaN for nodes that they do not tie down."""
    state = minimise(problem, _state(known)).state
    tied = spread(problem, state).dilution < _UNTIED
    return np.where(tied[:, :, None], problem.layout.positions(state), known)


def _state(known: Array) -> Array:
    return np.pad(np.nan_to_num(known).reshape(len(known), -1), ((0, 0), (0, 1)))
