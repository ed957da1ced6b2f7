"""Generalised MDS: the likelihood of nodes that lie on a surface."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import LINEARISED, RANGE
from locmds.problem.layout import Layout
from locmds.problem.problem import Problem, Spread
from locmds.surfaces.base import Geodesics, Surface, normalised


@dataclass(frozen=True, kw_only=True)
class SurfaceProblem(Problem):
    """A step is taken in each node's tangent plane, and ends at the foot of where it leads.

    With a `height_sigma` the nodes may leave the surface, and each one's height above it is one
    more reading, of zero. Its cost is in `minimise` but not in the rows' own arrays.
    """

    surface: Surface
    geodesic: bool
    height_sigma: float
    memory: dict[tuple[int, ...], Array] = field(default_factory=dict)  # shared with copies

    def minimise(self, start: Array, steps: int = 60) -> tuple[Array, Array]:
        return super().minimise(self._landed(start, always=self.layout.movable.sum() == 1), steps)

    def predicted(self, state: Array) -> Array:
        values = super().predicted(state)
        if self.geodesic:
            clocks = self.layout.offsets(state)[:, self.layout.ends[:, 2]]
            values[self._along] = self._geodesics(state).length - clocks[self._along]
        return values

    def jacobian(self, state: Array) -> Array:
        jacobian = super().jacobian(state)
        if self.geodesic:
            _, jacobian[self._along, :3], jacobian[self._along, 3:6] = self._geodesics(state)
        if not self.height_sigma:
            normals = self.held_along(state)
            for end, slopes in enumerate((jacobian[..., :3], jacobian[..., 3:6])):
                up = normals[:, self.layout.links[:, end]]
                slopes -= np.vecdot(slopes, up)[..., None] * up
        return jacobian

    def held_along(self, state: Array) -> Array:
        positions = self.layout.positions(state)
        return normalised(self.surface.foot(positions.reshape(-1, 3))[1]).reshape(positions.shape)

    def as_straight(self, state: Array) -> Problem:
        if not self.geodesic:
            return self
        target = self.target.copy()
        target[:, :, 0] += super().predicted(state) - self.predicted(state)
        return Problem.of(self.layout, target, self.weight)

    def inverse(
        self, state: Array, slots: Array, vectors: Array | None = None
    ) -> tuple[Array, Array, Array]:
        return self._linearised(state).inverse(np.zeros_like(state), slots, vectors)

    def spread(self, state: Array) -> Spread:
        spread = super().spread(state)
        if self.height_sigma:
            return spread
        up = self.held_along(state)
        tangent = np.eye(3) - up[..., None] * up[..., None, :]
        return spread._replace(covariance=tangent @ spread.covariance @ tangent)

    @property
    def _along(self) -> Array:
        return np.asarray((self.weight > 0) & (self.layout.model == RANGE))

    def _geodesics(self, state: Array) -> Geodesics:
        """They take long, so one whose ends have moved far less than the noise is extrapolated."""
        along = self._along
        trial, row = np.nonzero(along)
        ends = np.hstack(self.layout.positions(state)[trial, self.layout.links[row].T])
        if along.shape not in self.memory:
            if len(self.memory) > 3:
                del self.memory[min(self.memory, key=math.prod)]
            self.memory[along.shape] = np.full((*along.shape, 13), np.nan)
        known = self.memory[along.shape][along]  # both ends, both gradients, and the length
        misses = np.abs(known[:, 12] - self.target[along, 0])
        noise = np.fmin(
            self.weight[along] ** -0.5, np.median(np.nan_to_num(misses)) if len(ends) else 0
        )
        stale = ~(np.linalg.norm(ends - known[:, :6], axis=1) <= 0.5 * noise)
        # A link that a wild step has stretched far past its reading is not worth a search.
        chords = ends[:, 3:] - ends[:, :3]
        lengths = np.linalg.norm(chords, axis=1)
        wild = lengths > 2 * np.abs(self.target[along, 0]) + 3 * self.layout.size
        wild &= ~self.layout.free_offsets[self.layout.ends[row, 2]]  # a clock may take up anything
        if (stale := stale & ~wild).any():
            length, *gradients = self.surface.geodesics(ends[stale, :3], ends[stale, 3:])
            known[stale] = np.column_stack(
                [ends[stale], *gradients, np.minimum(length, 1e6 * self.layout.size)]
            )
            self.memory[along.shape][along] = known
        way = normalised(chords[wild])
        known[wild] = np.column_stack([ends[wild], -way, way, lengths[wild]])
        length = known[:, 12] + np.vecdot(known[:, 6:12], ends - known[:, :6])
        return Geodesics(length, known[:, 6:9], known[:, 9:12])

    def _landed(self, state: Array, always: bool = False) -> Array:
        if self.height_sigma and not always:
            return state
        state, movable = state.copy(), self.layout.movable
        positions = self.layout.positions(state)
        feet = self.surface.foot(positions[:, movable].reshape(-1, 3))[0]
        positions[:, movable] = feet.reshape(len(state), -1, 3)
        return state

    def _linearised(self, state: Array) -> Problem:
        """The problem in the step from `state`, with a row more per node for its height."""
        layout, rows = self.layout, len(self.layout.model)
        positions = layout.positions(state)[:, layout.movable]
        feet, up = (a.reshape(positions.shape) for a in self.surface.foot(positions.reshape(-1, 3)))
        target = np.zeros((len(state), rows + positions.shape[1], 7))
        misses = self.residuals(state)
        target[:, :rows, 0] = np.where(layout.angular, 2 * np.sin(misses / 2), misses)
        target[:, :rows, 1:] = self.jacobian(state)[..., :6]
        target[:, rows:, 0], target[:, rows:, 4:] = np.vecdot(feet - positions, up), up
        # When the nodes are held on the surface, the rows of heights only keep the matrix regular.
        slope = layout.squared_slopes
        firm = (self.weight * slope).max(axis=1, keepdims=True) + 1e-100
        heights = np.broadcast_to(
            self.height_sigma**-2 if self.height_sigma else firm, target[:, rows:, 0].shape
        )
        linear = Problem.of(_with_heights(layout), target, np.hstack([self.weight, heights]))
        if self.spring.size:
            linear = replace(linear, spring=np.hstack([self.spring, 0 * heights]))
        return (
            linear.with_prior(self.prior - state, self.prior_weight) if self.prior.size else linear
        )

    def propose(
        self, trials: Array, state: Array, damping: Array, newton: Array
    ) -> tuple[Array, Array, Array]:
        state, every = state[trials], np.arange(len(trials))
        linear = (self if len(trials) == len(self.weight) else self.take(trials))._linearised(state)
        cost, gain, step = linear.propose(
            every, np.zeros_like(state), damping[trials], newton[trials] & False
        )
        return cost, gain, self._landed(state + step)


def _with_heights(layout: Layout) -> Layout:
    if layout.derived is None:
        nodes = np.flatnonzero(layout.movable)
        # A row needs two nodes. The other one has no slope, and is chosen so as to tie no parts.
        other = np.full(layout.nodes, layout.movable.argmin())
        if layout.movable.all():
            other[layout.links[:, 0]], other[layout.links[:, 1]] = (
                layout.links[:, 1],
                layout.links[:, 0],
            )
        ends = np.vstack([layout.ends, np.column_stack([other[nodes], nodes, 0 * nodes])])
        model = np.full(len(ends), LINEARISED)
        layout.derived = Layout(
            model, ends, layout.free, layout.free_offsets, layout.size, layout.trials
        )
    return layout.derived
