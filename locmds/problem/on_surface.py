"""Generalised MDS: the likelihood of nodes that lie on a surface."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import RANGE
from locmds.problem.assembly import SLOPES, TARGET, VALUE
from locmds.problem.border import Border
from locmds.problem.layout import Layout, Term
from locmds.problem.problem import Factored, Problem
from locmds.surfaces.base import UNREACHABLE, Geodesics, Surface, normalised

_REMEMBERED = 4  # shapes of problem whose last geodesics are kept
_FRESH = 0.5  # of the noise: how far the ends of a geodesic may move before it is found again
_WILD_FACTOR, _WILD_LINKS = 2, 3  # a chord this far past its reading is not worth a search


@dataclass(frozen=True, kw_only=True)
class SurfaceProblem(Problem):
    """A step is taken in each node's tangent plane, and ends at the foot of where it leads.

    With a `height_sigma` the nodes may leave the surface, and each one's height above it is one
    more reading, of zero. Its cost is in a minimum's but not in the rows' own arrays.
    """

    surface: Surface
    geodesic: bool
    height_sigma: float
    memory: dict[tuple[int, ...], Array] = field(default_factory=dict)  # shared with copies

    held_axes = 1

    def feasible(self, state: Array) -> Array:
        return self._landed(state, always=self.layout.movable.sum() == 1)

    def predicted(self, state: Array) -> Array:
        values = super().predicted(state)
        if self.geodesic:
            clocks = self.layout.offsets(state)[:, self.layout.offset]
            values[self._along] = self._geodesics(state).length - clocks[self._along]
        return values

    def jacobians(self, state: Array) -> list[Array]:
        jacobian = np.concatenate(super().jacobians(state), axis=1)
        if self.geodesic:
            _, jacobian[self._along, :3], jacobian[self._along, 3:] = self._geodesics(state)
        if not self.height_sigma:
            normals = self.held_along(state)
            for end, slopes in enumerate((jacobian[..., :3], jacobian[..., 3:])):
                up = normals[:, self.layout.links[:, end]]
                slopes -= np.vecdot(slopes, up)[..., None] * up
        return [np.ascontiguousarray(jacobian[:, span]) for span in self.layout.spans]

    def held_along(self, state: Array) -> Array:
        positions = self.layout.positions(state)
        return normalised(self.surface.foot(positions.reshape(-1, 3))[1]).reshape(positions.shape)

    def as_straight(self, state: Array) -> Problem:
        if not self.geodesic:
            return self
        target = self.target.copy()
        target[:, :, 0] += super().predicted(state) - self.predicted(state)
        return Problem(self.layout, target, self.weight, self.size)

    def with_chords(self, state: Array) -> "SurfaceProblem":
        """On the same surface and with the same residuals here, but with straight ranges."""
        return replace(self, target=self.as_straight(state).target, geodesic=False)

    def information(
        self, state: Array, border: Border | None = None, with_slopes: bool = False
    ) -> Iterator[Factored]:
        linear = self._linearised(state)
        border = border and border.with_idle_rows(self.layout.movable.sum())  # the heights
        return linear.information(np.zeros_like(state), border, with_slopes)

    def along_the_surface(self, covariance: Array, state: Array) -> Array:
        if self.height_sigma:
            return covariance
        up = self.held_along(state)
        tangent = np.eye(3) - up[..., None] * up[..., None, :]
        return np.asarray(tangent @ covariance @ tangent)

    @property
    def _along(self) -> Array:
        ranges = np.array([term.model == RANGE for term in self.layout.terms])
        return np.asarray((self.weight > 0) & ranges[self.layout.term_of])

    def _geodesics(self, state: Array) -> Geodesics:
        """They take long, so one whose ends have moved far less than the noise is extrapolated."""
        along = self._along
        trial, row = np.nonzero(along)
        ends = np.hstack(self.layout.positions(state)[trial, self.layout.links[row].T])
        if along.shape not in self.memory:
            if len(self.memory) >= _REMEMBERED:
                del self.memory[min(self.memory, key=math.prod)]
            self.memory[along.shape] = np.full((*along.shape, 13), np.nan)
        known = self.memory[along.shape][along]  # both ends, both gradients, and the length
        misses = np.abs(known[:, 12] - self.target[along, 0])
        totals, size = np.bincount(trial, np.nan_to_num(misses)), self.size[trial, 0]
        noise = np.fmin(self.weight[along] ** -0.5, totals[trial] / np.bincount(trial)[trial])
        stale = ~(np.linalg.norm(ends - known[:, :6], axis=1) <= _FRESH * noise)
        chords = ends[:, 3:] - ends[:, :3]
        lengths = np.linalg.norm(chords, axis=1)
        wild = lengths > _WILD_FACTOR * np.abs(self.target[along, 0]) + _WILD_LINKS * size
        wild &= ~self.layout.free_offsets[self.layout.offset[row]]  # a clock may take up anything
        if (stale := stale & ~wild).any():
            length, *gradients = self.surface.geodesics(ends[stale, :3], ends[stale, 3:])
            known[stale] = np.column_stack(
                [ends[stale], *gradients, np.minimum(length, UNREACHABLE * size[stale])]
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
        layout, rows = self.layout, len(self.layout.links)
        positions = layout.positions(state)[:, layout.movable]
        feet, up = (a.reshape(positions.shape) for a in self.surface.foot(positions.reshape(-1, 3)))
        target = np.zeros((len(state), rows + positions.shape[1], SLOPES + 6 + layout.tilted))
        target[:, :rows, TARGET] = self.chords(state)
        target[:, :rows, VALUE] = self.target[:, :, 0] - target[:, :rows, TARGET]
        target[:, :rows, SLOPES : SLOPES + 6] = np.concatenate(self.jacobians(state), axis=1)
        if layout.tilted:
            target[:, :rows, -1] = self.offset_slopes(state)
        target[:, rows:, TARGET] = np.vecdot(feet - positions, up)
        target[:, rows:, SLOPES : SLOPES + 3] = up
        # When the nodes are held on the surface, the rows of heights only keep the matrix regular.
        firm = self.row_stiffness.max(axis=1, keepdims=True, initial=1e-100)
        heights = np.broadcast_to(
            self.height_sigma**-2 if self.height_sigma else firm, up.shape[:2]
        )
        return Problem(
            _with_heights(layout),
            target,
            np.hstack([self.weight, heights]),
            self.size,
            None if self.spring is None else np.hstack([self.spring, 0 * heights]),
            None if self.prior is None else self.prior - state,
            self.prior_weight,
        )

    def step(
        self, trials: Array, state: Array, damping: Array, newton: Array
    ) -> tuple[Array, Array, Array]:
        state, every = state[trials], np.arange(len(trials))
        linear = (self if len(trials) == len(self.weight) else self.take(trials))._linearised(state)
        cost, gain, step = linear.step(
            every, np.zeros_like(state), damping[trials], newton[trials] & False
        )
        return cost, gain, self._landed(state + step)


def _with_heights(layout: Layout) -> Layout:
    if layout.linearised is None:
        nodes = np.flatnonzero(layout.movable)
        readings = Term(None, layout.links, layout.offset, layout.tilted)
        terms = [readings, Term(None, nodes[:, None], 0 * nodes)]
        layout.linearised = Layout(terms, layout.free, layout.free_offsets, layout.trials)
    return layout.linearised
