"""Edge vectors from ranges and angles, and the linear system that turns them into positions."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.levelling import levelled
from locmds.models.kinds import BETWEEN_EDGES
from locmds.models.noise import depends_on_distance, variance
from locmds.numerics.sums import sum_by
from locmds.problem.assembly import SLOPES, TARGET
from locmds.problem.build import first_weights, noise_laws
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

    @classmethod
    def of(cls, links: Array, vectors: Array) -> "Edges":
        """Vectors (trials, e, d) of equal weight, with NaN for a gap."""
        weight = np.where(np.isnan(vectors).any(axis=2), 0.0, 1.0)
        vectors = np.nan_to_num(vectors)
        plan = vectors[..., 0] + 1j * vectors[..., 1]
        slant = np.abs(plan) + 1j * vectors[..., 2:].sum(axis=2)
        rising = weight * (_CERTAIN if vectors.shape[2] == 2 else 1)
        return cls(links, np.abs(slant), weight, unit(plan), weight, unit(slant), rising)

    def take(self, trials: Array, chosen: Array, links: Array) -> "Edges":
        """The chosen edges, with new numbers for their nodes."""
        return Edges(links, *(a[trials][:, chosen] for a in list(vars(self).values())[1:]))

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
        batch = replace(
            batch, readings={k: r for k, r in batch.readings.items() if k not in BETWEEN_EDGES}
        )
        self.batch, self.weights = batch, first_weights(batch)
        if (ranges := batch.readings.get("range")) and depends_on_distance(ranges.noise):
            # Weights that followed each reading's own error would favour the short ones.
            self.weights["range"] = ranges.present / variance(
                noise_laws(batch)["range"], batch.size
            )
        self._keys = {
            kind: np.sort(r.links) @ [batch.nodes, 1] for kind, r in batch.readings.items()
        }
        self._pairs = np.unique(np.concatenate([np.empty(0, np.int64), *self._keys.values()]))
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

    def lengths_of(self, links: Array) -> tuple[Array, Array]:
        """The mean range (trials, e) of each of these pairs, which are in ascending order, and its
        weight. Both are zero for a pair that has none."""
        if "range" not in self.batch.readings or not len(links):
            return (nothing := np.zeros((self.batch.trials, len(links)))), nothing
        keys, weight = links @ [self.batch.nodes, 1], self.weights["range"]
        edge = keys.searchsorted(self._keys["range"])
        edge[keys.take(edge, mode="clip") != self._keys["range"]] = -1
        total = sum_by(edge, weight * np.nan_to_num(self.batch.readings["range"].value), len(keys))
        weight = sum_by(edge, weight, len(keys))
        return total / (weight + 1e-300), weight

    def edges(self, bearing: Array) -> Edges:
        """The edges whose horizontal directions are these weighted sums."""
        length, length_weight = self.lengths_of(self.links)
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
        weights = Moments.of(edges, length, size).weights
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


class Moments(NamedTuple):
    """Of the errors of edges. An error e of direction takes d e² / 2 off the component along an
    edge of length d, which has a variance and a mean."""

    weights: list[Array]  # along each edge, and across it to the side and upward
    square: Array  # the mean squared length of its error
    shrinkage: Array  # with this added to its length, weight * (measured - true) averages zero

    @classmethod
    def of(cls, edges: Edges, length: Array, size: Array) -> "Moments":
        """If they are about this long."""
        ranging = 1 / (edges.length_weight + (edges.length_weight == 0) * size**-2)
        square, flat = length**2 + ranging, edges.climb.real**2
        spreads = [flat / (edges.bearing_weight + 1), 1 / (edges.climb_weight + 1)]
        along = ranging + square * (spreads[0] ** 2 + spreads[1] ** 2) / 2
        weights = [
            edges.complete / along,
            edges.bearing_weight / (square * (flat + spreads[1])),
            (edges.bearing_weight > 0) * edges.climb_weight / square,
        ]
        directions = 1 + (edges.climb_weight < _CERTAIN)
        spread = spreads[0] + spreads[1]
        shrinkage = length * ((directions * along - ranging * spread) / square - spread / 2)
        return cls(weights, ranging + length**2 * spread, shrinkage)


def solve_edges(problem: Problem, known: Array) -> Array:
    """The positions that fit the edges best, with NaN for nodes that they do not tie down."""
    state = minimise(problem, edge_state(known)).state
    tied = spread(problem, state).dilution < _UNTIED
    return np.where(tied[:, :, None], problem.layout.positions(state), known)


def edge_state(positions: Array) -> Array:
    return np.pad(np.nan_to_num(positions).reshape(len(positions), -1), ((0, 0), (0, 1)))
