"""A weighted least-squares problem over a batch: its residuals, its steps and its inverse."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from locmds.arrays import Array, kernel
from locmds.core.bounds import Bounds
from locmds.models import geometry
from locmds.models.losses import Loss
from locmds.models.tilt import linearise_tilted, own_axes, predict_tilted
from locmds.numerics.dense import DenseFactor
from locmds.numerics.sums import sum_by
from locmds.numerics.trees import rows_of
from locmds.problem.assembly import TILT, Rows, Tile, assemble
from locmds.problem.border import Border
from locmds.problem.layout import Layout

if TYPE_CHECKING:
    from locmds.numerics.sparse import SparseFactor

_BY_TRIAL = ("target", "weight", "size", "spring", "prior", "prior_weight")
# Every unknown is held by this share of its node's stiffness, so that a free one shows up as a
# huge variance and not as a failed factorisation.
RIDGE = 1e-12
_UNDAMPED = np.empty((0, 0))
_WALL = 30.0  # times the stiffest reading: a node gives way to a bound by a small part of a sigma


class Factored(NamedTuple):
    """The normal equations of the trials in one tile."""

    lanes: slice
    factor: "DenseFactor | SparseFactor"
    tile: Tile
    stiffness: Array  # (unknowns, lanes): the mean diagonal that readings give each one's node


@dataclass(frozen=True)
class Problem:
    """cost = sum of loss(weight * residual²) + sum of prior_weight * (state - prior)²."""

    layout: Layout
    # (trials, m, channels): a reading; an angle's cosine and sine; or the data of a linear row
    target: Array
    weight: Array  # (trials, m), zero for a missing reading
    size: Array  # (trials, 1): a typical link's length, from which tolerances take their scale
    spring: Array | None = None  # (trials, m) stiffness across a range, beyond its gradient's
    prior: Array | None = None  # (trials, s)
    prior_weight: Array | None = None
    bounds: Bounds | None = None
    loss: Loss | None = None

    held_axes: ClassVar[int] = 0  # of each node, by a surface

    def take(self, trials: Array) -> Self:
        arrays = {name: getattr(self, name) for name in _BY_TRIAL}
        taken: dict[str, Any] = {
            name: rows_of(a, trials) for name, a in arrays.items() if a is not None
        }
        return replace(self, **taken)

    def like(self, layout: Layout, target: Array, weight: Array, size: Array) -> Self:
        """Other readings in the same space."""
        rows: dict[str, Any] = {"target": target, "weight": weight, "size": size}
        return replace(self, layout=layout, **rows, spring=None, prior=None, prior_weight=None)

    def with_prior(self, state: Array, weight: Array) -> Self:
        """Draw entries of the state to these values too, where no prior holds them yet."""
        if self.prior is not None and self.prior_weight is not None:
            held = self.prior_weight > 0
            state = np.where(held, self.prior, state)
            weight = np.where(held, self.prior_weight, weight)
        return replace(self, prior=state, prior_weight=weight)

    def evened(self) -> Self:
        """With every reading and prior about as firm as any other."""
        even = (self.weight > 0) * np.where(self.layout.metric, self.size**-2, 1)
        held = None if self.prior_weight is None else (self.prior_weight > 0) * self.size**-2
        return replace(self, weight=even, prior_weight=held)

    @property
    def row_stiffness(self) -> Array:
        """About how stiffly (trials, m) each row holds its nodes, per square metre."""
        metric = self.layout.metric
        return self.weight if metric.all() else self.weight * np.where(metric, 1, self.size**-2)

    def held_along(self, state: Array) -> Array:
        """The direction (trials or 1, n, 3) in which each node cannot move, or zeros."""
        return np.asarray(~self.layout.free[None, :, -1:] * [0.0, 0.0, 1.0])

    def as_straight(self, state: Array) -> "Problem":
        """A problem with the same residuals here, whose ranges are straight lines."""
        return self

    def along_the_surface(self, covariance: Array, state: Array) -> Array:
        """Blocks (trials, n, d, d) without what lies in a direction that a surface holds."""
        return covariance

    def feasible(self, state: Array) -> Array:
        """The nearest state that a search may start from."""
        return state

    def lengths(self, state: Array) -> Array:
        """The straight distance (trials, m) between the ends of each row. Of an angle between two
        edges, it is the shorter one."""
        layout = self.layout
        positions = np.ascontiguousarray(layout.positions(state))
        lengths = geometry.lengths(layout.links, positions)
        for term, span in zip(layout.terms, layout.spans, strict=True):
            if term.model in (geometry.ANGLE_AT_A_NODE, geometry.ANGLE_BETWEEN_EDGES):
                reference = geometry.lengths(term.nodes[:, -3:-1].copy(), positions)
                lengths[:, span] = np.minimum(lengths[:, span], reference)
        return lengths

    def predicted(self, state: Array) -> Array:
        """What each row would read (trials, m) at this state."""
        layout = self.layout
        positions, offsets, by_term = layout.positions(state), layout.offsets(state), []
        for term, span in zip(layout.terms, layout.spans, strict=True):
            if term.model and term.tilted:
                frame = offsets[:, term.offset], self.target[:, span, TILT]
                by_term.append(predict_tilted(term.model, term.nodes, positions, *frame))
            elif term.model:
                by_term.append(term.model.predict(term.nodes, positions))
                if len(layout.free_offsets) > 1:
                    by_term[-1] -= offsets[:, term.offset]
        return np.hstack(by_term) if by_term[1:] else by_term[0]

    def residuals(self, state: Array) -> Array:
        """Reading minus prediction (trials, m), in the model's unit."""
        misses = self.target[:, :, 0] - self.predicted(state)
        for term, span in zip(self.layout.terms, self.layout.spans, strict=True):
            if term.model and term.model.angular:
                cos, sin = self.target[:, span, 0], self.target[:, span, 1]
                misses[:, span] = geometry.wrap(misses[:, span] - cos + np.arctan2(sin, cos))
        return misses

    def chords(self, state: Array) -> Array:
        """The residuals whose squares are costs: for an angle e, 2 sin(e / 2)."""
        misses = self.residuals(state)
        for term, span in zip(self.layout.terms, self.layout.spans, strict=True):
            if term.model and term.model.angular:
                misses[:, span] = 2 * geometry.cos_and_sin(misses[:, span] / 2)[1]
        return misses

    def costs(self, state: Array) -> Array:
        """Each row's share (trials, m) of the cost."""
        return self.under_loss(self.chords(state))[0]

    def under_loss(self, chords: Array) -> tuple[Array, Array | float]:
        """Each row's cost, and the share of its weight that the loss leaves it."""
        squares = self.weight * chords**2
        if self.loss is None:
            return squares, 1.0
        return self.loss.evaluate(squares, self.layout.ranging & (chords < 0))

    def jacobians(self, state: Array) -> list[Array]:
        """For each term, its rows' slopes (trials, m, coordinates) for their nodes."""
        return [
            np.stack(self._slopes(state, k)[: term.nodes.shape[1] * self.layout.dim], axis=-1)
            for k, term in enumerate(self.layout.terms)
            if term.model
        ]

    def offset_slopes(self, state: Array) -> Array:
        """Each row's slope (trials, m) for its offset."""
        slopes = np.full(self.weight.shape, -1.0)
        for k, term in enumerate(self.layout.terms):
            if term.tilted:
                slopes[:, self.layout.spans[k]] = self._slopes(state, k)[-1]
        return slopes

    def _slopes(self, state: Array, k: int) -> list[Array]:
        """Of term k, for each coordinate, and if it is tilted for the heading."""
        layout, term, near = self.layout, self.layout.terms[k], geometry.NEAR * self.size
        assert term.model
        points = geometry.points_of(term.nodes, layout.positions(state))
        if not term.tilted:
            return term.model.linearise(points, near)[1]
        pitch, roll = np.moveaxis(self.target[:, layout.spans[k], TILT], 2, 0)
        axes = own_axes(layout.offsets(state)[:, term.offset], pitch, roll)
        return linearise_tilted(term.model, points, axes, near)[1]

    def outside(self, state: Array, trials: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Each node's way back (trials, n, d) within the bounds, and the weight (trials, 1, 1) that
        its square has in the cost."""
        layout = self.layout
        back = self.bounds.way_back(layout.positions(state)) if self.bounds else 0.0
        free = layout.free
        if self.prior_weight is not None:  # bounds are on sources, not on surveyed anchors
            free = free & (layout.positions(self.prior_weight[trials]) == 0)
        return back * free, _WALL * self.row_stiffness[trials].max(axis=1)[:, None, None]

    def propose(
        self, trials: Array, state: Array, damping: Array, newton: Array
    ) -> tuple[Array, Array, Array]:
        """A `levenberg.Propose`. Under a loss it is a step of reweighted least squares."""
        if self.loss is None:
            return self.step(trials, state, damping, newton)
        own, state, layout = self.take(trials), state[trials], self.layout
        chords = own.chords(state)
        costs, share = own.under_loss(chords)
        reweighted = replace(own, weight=own.weight * share, loss=None)
        cost, gain, moved = reweighted.step(
            np.arange(len(trials)), state, damping[trials], newton[trials]
        )
        cost += sum_by(layout.row_part, costs - reweighted.weight * chords**2, layout.parts)
        return cost, gain, moved

    def step(
        self, trials: Array, state: Array, damping: Array, newton: Array
    ) -> tuple[Array, Array, Array]:
        """Solve (H + damping * stiffness) step = J'Wr."""
        layout = self.layout
        cost, gain = np.empty((2, len(trials), layout.parts))
        moved = state.take(trials, axis=0)
        for lanes in self._tiles(len(trials)):
            own = trials[lanes]
            curved = newton[own].T.astype(float, order="C")
            tile = self._assemble(own, state, curved, None)
            if self.bounds:
                self._add_bounds(tile, state[own], own)
            factor = self._factorise(tile, own, state, damping[own])[0]
            step = factor.solve(tile.pull)
            shares = step * tile.pull
            if curved.any():
                shares[~factor.definite()] = np.nan
            cost[lanes], gain[lanes] = tile.cost[:-1].T, layout.sum_by_part(shares).T
            _add_steps(moved[lanes], layout.unknowns, step)
        return cost, gain, moved

    def information(
        self, state: Array, border: Border | None = None, with_slopes: bool = False
    ) -> Iterator[Factored]:
        """The factorised Fisher information, tile by tile."""
        trials = np.arange(len(state))
        for lanes in self._tiles(len(state)):
            tile = self._assemble(trials[lanes], state, None, border, with_slopes)
            factor, stiffness = self._factorise(tile, trials[lanes], state, _UNDAMPED)
            yield Factored(lanes, factor, tile, stiffness)

    def _tiles(self, count: int) -> list[slice]:
        width = self.layout.lanes
        return [slice(first, first + width) for first in range(0, count, width)]

    def _assemble(
        self,
        trials: Array,
        state: Array,
        newton: Array | None,
        border: Border | None,
        with_slopes: bool = False,
    ) -> Tile:
        target, weight = np.ascontiguousarray(self.target), np.ascontiguousarray(self.weight)
        rows = Rows(target, weight, self.spring, self.size)
        return assemble(
            self.layout, rows, trials, _in_lanes(state, trials), newton, border, with_slopes
        )

    def _factorise(
        self, tile: Tile, trials: Array, state: Array, damping: Array
    ) -> tuple["DenseFactor | SparseFactor", Array]:
        """Add the prior and the damping. Also returns the stiffness of each unknown's node."""
        layout, matrix = self.layout, tile.matrix
        places = layout.diagonal, layout.siblings, layout.column_part
        stiffness = _damp(matrix, *places, damping)
        if self.prior is not None and self.prior_weight is not None:
            weight = self.prior_weight[trials].T[layout.unknowns]
            miss = (self.prior[trials] - state[trials]).T[layout.unknowns]
            matrix[layout.diagonal] += weight
            tile.pull[:] += weight * miss
            tile.cost[:-1] += layout.sum_by_part(weight * miss**2)
        if layout.dense:
            return DenseFactor(matrix, RIDGE * stiffness), stiffness
        return layout.factor.update(matrix), stiffness

    def _add_bounds(self, tile: Tile, state: Array, trials: Array) -> None:
        """A stiff spring along the way back, which leaves a node free to slide along the wall."""
        layout = self.layout
        back, weight = self.outside(state, trials)
        way = back / (np.linalg.norm(back, axis=2, keepdims=True) + 1e-300)
        lower = (layout.node_slots >= 0) & np.tri(layout.dim, dtype=bool)
        tile.matrix[layout.node_slots[lower]] += (
            weight[..., None] * way[..., None] * way[:, :, None]
        )[:, lower].T
        pull = np.zeros_like(tile.pull)
        pull[: layout.free.sum()] = back[:, layout.free].T
        tile.pull[:] += weight.ravel() * pull
        tile.cost[:-1] += weight.ravel() * layout.sum_by_part(pull**2)


@kernel
def _in_lanes(state: Array, trials: Array) -> Array:
    """The states (s, lanes) of the listed trials."""
    at = np.empty((state.shape[1], len(trials)))
    for entry in range(len(at)):
        for t in range(len(trials)):
            at[entry, t] = state[np.uintp(trials[t]), entry]
    return at


@kernel
def _damp(matrix: Array, diagonal: Array, siblings: Array, part: Array, damping: Array) -> Array:
    """Add the ridge and any damping (lanes, parts), as shares of the stiffness, which is returned.
    A node is damped alike along every axis, so that steps do not depend on the frame."""
    stiffness = np.full((len(diagonal), matrix.shape[1]), 1e-100)
    for unknown in range(len(diagonal)):
        for axis in range(len(siblings)):
            slot = diagonal[siblings[axis, unknown]]
            for t in range(matrix.shape[1]):
                stiffness[unknown, t] += abs(matrix[slot, t]) / len(siblings)
    for unknown in range(len(diagonal)):
        slot, own = diagonal[unknown], part[unknown]
        for t in range(matrix.shape[1]):
            share = RIDGE + (damping[t, own] if len(damping) else 0.0)
            matrix[slot, t] += share * stiffness[unknown, t]
    return stiffness


@kernel
def _add_steps(state: Array, unknowns: Array, step: Array) -> None:
    for t in range(len(state)):
        for unknown in range(len(unknowns)):
            state[t, np.uintp(unknowns[unknown])] += step[unknown, t]
