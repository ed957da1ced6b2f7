"""The problem whose normal matrix is the Fisher information of a batch's readings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from locmds.arrays import Array, kernel
from locmds.core.batch import Batch, Readings
from locmds.core.edge_pairs import edge_pairs
from locmds.models.geometry import AZIMUTH, NEAR
from locmds.models.noise import depends_on_distance
from locmds.problem.assembly import Tile
from locmds.problem.border import Border
from locmds.problem.build import count_edge_angles, likelihood, noise_laws, state_of
from locmds.problem.problem import Problem

_COINCIDENT = 1e-9  # metres: keeps the information of a law that grows with distance finite


def fisher_problem(batch: Batch, positions: Array, heading: Array) -> tuple[Problem, Array]:
    """With its state at these positions and headings. It serves for inverses, and not for a fit."""
    if count_edge_angles(batch) > batch.nodes**2:  # one dense matrix is less work than their rows
        return _with_angles_summed(batch, positions, heading)
    problem = likelihood(batch)
    state = state_of(problem, batch, positions, heading)
    weight = (problem.weight > 0).astype(float)
    for law, span in zip(noise_laws(batch).values(), problem.layout.spans, strict=True):
        value = problem.predicted(state)[:, span] if depends_on_distance(law) else np.empty(0)
        weight[:, span] *= law.information(np.maximum(value, _COINCIDENT))
    return replace(problem, weight=weight), state


class _Angles(NamedTuple):
    """Of one kind."""

    pairs: Array  # (m, 2) edges
    value: Array  # (trials, m), NaN for a gap
    information: Array  # (trials, m)


@dataclass(frozen=True, kw_only=True)
class _WithAngles(Problem):
    """An angle is the difference of two edges' directions. So together they have the information
    G' L G, for the directions' gradients G and the Laplacian L of the graph that joins edges."""

    edges: Array
    angles: tuple[_Angles, ...]
    # (trials,): where every pair of edges has a row and all weigh the same, that weight; or zeros.
    # It is then quicker to take the gaps off the complete graph's G' L G than to add up the rest.
    complete: Array

    def take(self, trials: Array) -> Self:
        angles = tuple(
            _Angles(a.pairs, a.value[trials], a.information[trials]) for a in self.angles
        )
        return replace(super().take(trials), angles=angles, complete=self.complete[trials])

    def evened(self) -> Self:
        angles = tuple(
            a._replace(information=np.broadcast_to(1.0, a.value.shape)) for a in self.angles
        )
        return replace(super().evened(), angles=angles, complete=np.sign(self.complete))

    @property
    def row_stiffness(self) -> Array:
        """The last row stands for the angles too."""
        stiffness = super().row_stiffness.copy()
        for angles in self.angles:
            stiffness[:, -1:] += angles.information[:, :1].sum(axis=1, keepdims=True) / self.size**2
        return stiffness

    @cached_property
    def _cells(self) -> tuple[Array, Array, Array]:
        """The slots between coordinates, and the two entries of the state for each."""
        found = []
        for block in self.layout.blocks:
            a, b = np.nonzero(np.tri(block.entries.shape[1] - 1, dtype=bool))
            cells = block.slots[:, : len(a)], block.entries[:, a], block.entries[:, b]
            found.append(np.reshape(cells, (3, -1)))
        slots, a, b = np.hstack(found)
        first = np.unique(slots, return_index=True)[1]
        first = first[slots[first] >= 0]
        return slots[first], a[first], b[first]

    def _assemble(
        self,
        trials: Array,
        state: Array,
        newton: Array | None,
        border: Border | None,
        with_slopes: bool = False,
    ) -> Tile:
        tile, layout = super()._assemble(trials, state, newton, border, with_slopes), self.layout
        vectors = np.diff(layout.positions(state[trials])[:, self.edges], axis=2)[:, :, 0]
        slopes = np.ascontiguousarray(AZIMUTH.gradient(vectors, NEAR * self.size[trials])[..., :2])
        half = np.zeros((len(trials), layout.free.size, layout.free.size))
        for k, angles in enumerate(self.angles):
            complete = self.complete[trials]
            _add_half(self.edges * layout.dim, slopes, *angles, trials, complete, k == 0, half)
        slots, a, b = self._cells
        tile.matrix[slots] += (half[:, a, b] + half[:, b, a]).T
        return tile


def _with_angles_summed(batch: Batch, positions: Array, heading: Array) -> tuple[Problem, Array]:
    (edges, kinds), laws, angles = edge_pairs(batch), noise_laws(batch), []
    for kind, (pairs, _) in kinds.items():
        value = batch.readings[kind].value
        information = np.broadcast_to(laws[kind].information(np.empty(0)), value.shape)
        angles.append(_Angles(pairs, value, information))
    count, complete = len(edges), np.zeros(batch.trials)
    weights = [np.atleast_2d(laws[kind].information(np.empty(0))) for kind in kinds]
    if sum(len(each.pairs) for each in angles) == count * (count - 1) // 2:
        read = np.eye(count, dtype=bool)
        for each in angles:
            read[*each.pairs.T] = True
        if (read | read.T).all() and all((each == weights[0][:, :1]).all() for each in weights):
            complete += weights[0][:, 0]
    # Readings that no trial has keep a place in the matrix for each pair of nodes without one.
    others = {kind: r for kind, r in batch.readings.items() if kind not in kinds}
    linked = np.eye(batch.nodes, dtype=bool)
    for readings in others.values():
        linked[*readings.links.T] = True
    low, high = np.nonzero(np.triu(~(linked | linked.T)))
    gaps = Readings(
        np.column_stack([low, high, high]), np.full((batch.trials, len(low)), np.nan), None
    )
    rest, state = fisher_problem(
        replace(batch, readings=others | {"adoa": gaps}), positions, heading
    )
    return _WithAngles(**vars(rest), edges=edges, angles=tuple(angles), complete=complete), state


@kernel
def _add_half(
    places: Array,
    slopes: Array,
    pairs: Array,
    value: Array,
    information: Array,
    trials: Array,
    complete: Array,
    first: bool,
    half: Array,
) -> None:
    """Add a matrix that gives G' L G with its transpose. `places` (e, 2) has the x of each edge's
    ends in the state, and `slopes` (lanes, e, 2) the gradient of its direction at its head."""
    product, degree = np.empty((len(places), half.shape[1])), np.empty(len(places))
    for lane, trial in enumerate(trials):
        slope, own, each = slopes[lane], value[trial], complete[lane] * first
        product[0], degree[:] = 0.0, each * len(places)
        for edge in range(len(places)):
            for axis in range(2):
                product[0, places[edge, 0] + axis] += each / 2 * slope[edge, axis]
                product[0, places[edge, 1] + axis] -= each / 2 * slope[edge, axis]
        for edge in range(1, len(places)):
            for column in range(half.shape[1]):
                product[edge, column] = product[0, column]
        sign = -1.0 if complete[lane] else 1.0
        for row in range(len(pairs)):
            if (own[row] == own[row]) == (sign < 0):
                continue
            weight = sign * information[trial, row]
            a, b = np.uintp(pairs[row, 0]), np.uintp(pairs[row, 1])
            degree[a] += weight
            degree[b] += weight
            for axis in range(2):
                product[a, np.uintp(places[b, 0] + axis)] += weight * slope[b, axis]
                product[a, np.uintp(places[b, 1] + axis)] -= weight * slope[b, axis]
        for edge in range(len(places)):
            for axis in range(2):
                product[edge, places[edge, 0] + axis] -= degree[edge] / 2 * slope[edge, axis]
                product[edge, places[edge, 1] + axis] += degree[edge] / 2 * slope[edge, axis]
            for axis in range(2):
                tail, head = half[lane, places[edge, 0] + axis], half[lane, places[edge, 1] + axis]
                for column in range(len(tail)):
                    tail[column] -= slope[edge, axis] * product[edge, column]
                    head[column] += slope[edge, axis] * product[edge, column]
