"""A weighted least-squares problem over a batch: its minimum and its inverse information."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from locmds.arrays import Array, kernel
from locmds.core.bounds import Bounds
from locmds.models import geometry
from locmds.numerics import levenberg
from locmds.numerics.dense import DenseFactor
from locmds.numerics.sums import sum_by
from locmds.problem import assembly as normal
from locmds.problem import large
from locmds.problem.layout import Layout

if TYPE_CHECKING:
    from locmds.numerics.sparse import SparseFactor

UNUSED = np.empty((0, 0))
_BY_TRIAL = ("target", "weight", "spring", "prior", "prior_weight")
# Every unknown is held by this share of its node's stiffness, so that a free one shows up as a
# huge variance and not as a failed factorisation.
RIDGE = 1e-12


class Spread(NamedTuple):
    """The inverse information, with zeros for what is known."""

    covariance: Array  # (trials, n, d, d)
    offset_variance: Array  # (trials, offsets)
    dilution: Array  # (trials, n): variance over what the node's own readings alone would allow


@dataclass(frozen=True)
class Problem:
    """An array that is not in use is `UNUSED`."""

    layout: Layout
    # (trials, m, channels): a length; an angle's cosine and sine; or a length and its direction
    target: Array
    weight: Array  # (trials, m), zero for a missing reading
    spring: Array  # (trials, m) stiffness across a range, beyond what its gradient gives
    prior: Array  # (trials, s) values that entries of the state are drawn to
    prior_weight: Array  # (trials, s)
    bounds: Bounds | None = None
    cap: float = 0.0  # if not zero, the most that a long range can cost; see `normal.capped`

    @classmethod
    def of(cls, layout: Layout, target: Array, weight: Array) -> "Problem":
        target, weight = np.ascontiguousarray(target), np.ascontiguousarray(weight)
        return cls(layout, target, weight, UNUSED, UNUSED, UNUSED)

    def take(self, trials: Array) -> Self:
        names = [name for name in _BY_TRIAL if len(getattr(self, name))]
        return replace(self, **{name: getattr(self, name)[trials] for name in names})

    def like(self, layout: Layout, target: Array, weight: Array) -> "Problem":
        """Other readings in the same space."""
        plain = Problem.of(layout, target, weight)
        return replace(self, **vars(replace(plain, bounds=self.bounds, cap=self.cap)))

    def held_along(self, state: Array) -> Array:
        """The direction (trials or 1, n, 3) in which each node cannot move, or zeros."""
        return np.asarray(~self.layout.free[None, :, -1:] * [0.0, 0.0, 1.0])

    def as_straight(self, state: Array) -> "Problem":
        """A problem with the same residuals here, whose ranges are straight lines."""
        return self

    def with_prior(self, state: Array, weight: Array) -> "Problem":
        """Draw entries of the state to these values too, where no prior holds them yet."""
        if self.prior.size:
            held = self.prior_weight > 0
            state, weight = (
                np.where(held, self.prior, state),
                np.where(held, self.prior_weight, weight),
            )
        return replace(self, prior=state, prior_weight=weight)

    def minimise(self, start: Array, steps: int = 200) -> tuple[Array, Array]:
        """The state at the local minimum below `start`, and its cost (trials, parts)."""
        layout = self.layout
        if not len(layout.unknowns):
            return start.copy(), np.zeros((len(start), 1))
        rows = np.bincount(layout.row_part + 1, minlength=layout.parts + 1)[1:]
        # The last step is within a few hundredths of a standard deviation, and it is taken too.
        tolerance = 1e-3 / np.maximum(rows, 100)
        floor = float(self.weight[:8].max(initial=0)) * 1e-22 * min(layout.size**2, 1)
        propose = self.propose if layout.dense or not layout.ranging.any() else large.braced(self)
        if large.pays(self) and steps > 1:
            start, cost = large.descend(self, start, propose, steps)
            if cost is not None:
                return start, cost
        slow = np.zeros(layout.parts, bool) if large.has_many_parts(self) else None
        state, cost = levenberg.minimise(
            propose, start, layout.part_of, tolerance, floor, steps, slow
        )
        return large.finish(self, state, cost, slow, steps) if np.any(slow) else (state, cost)

    def around(self, chosen: Array) -> "Problem":
        """One trial in which only the chosen nodes (n,), and those within two links, may move."""
        layout, present = self.layout, self.weight[0] > 0
        near = chosen.copy()
        for _ in range(2):
            rows = layout.rows_at(np.flatnonzero(near & layout.movable))[1]
            near[layout.links[rows[present[rows]]]] = True
            near &= layout.movable | chosen
        rows = np.unique(layout.rows_at(np.flatnonzero(near))[1])
        rows = rows[present[rows]]
        own = np.zeros(len(layout.free_offsets), bool)
        own[layout.ends[rows[near[layout.ends[rows, 0]]], 2]] = True
        free = layout.free & near[:, None], layout.free_offsets & own
        nearby = Layout(layout.model[rows], layout.ends[rows], *free, layout.size, 1)
        problem = self.like(nearby, self.target[:, rows], self.weight[:, rows])
        return replace(problem, prior=self.prior, prior_weight=self.prior_weight)

    def spread(self, state: Array) -> Spread:
        layout = self.layout
        wanted = np.concatenate([layout.node_slots.ravel(), layout.entry_slots[layout.free.size :]])
        inverse, stiffness, _ = self.inverse(state, wanted)
        blocks = layout.node_slots.size
        covariance = inverse[:, :blocks].reshape(len(state), *layout.node_slots.shape)
        first_column = layout.column[np.arange(layout.nodes) * layout.dim + layout.free.argmax(1)]
        dilution = np.einsum("tnaa->tn", covariance)
        if stiffness.size:
            dilution = dilution * stiffness[:, first_column]
        return Spread(covariance, inverse[:, blocks:], dilution)

    def inverse(
        self, state: Array, slots: Array, vectors: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """The inverse information at `slots` (zero at -1), the stiffness of each unknown, and the
        products of the inverse with `vectors` (trials, k, unknowns)."""
        layout, count, size = self.layout, len(state), len(self.layout.unknowns)
        products = np.empty((count, 0, size)) if vectors is None else vectors.copy()
        inverse, stiffness = np.zeros((count, len(slots))), np.empty((count, size))
        trials, nothing = np.arange(count), np.zeros((count, layout.parts))
        for lanes in self._tiles(count if size else 0):
            factor, _, scale = replace(self, bounds=None)._factorise(
                trials[lanes], state, nothing, nothing
            )
            for k in range(products.shape[1]):
                products[lanes, k] = factor.solve(products[lanes, k].T).T
            inverse[lanes], stiffness[lanes] = factor.inverse(np.maximum(slots, 0)).T, scale.T
        inverse *= slots >= 0
        return inverse, stiffness, products

    def predicted(self, state: Array) -> Array:
        """What each row would read (trials, m) at this state."""
        layout = self.layout
        positions = np.ascontiguousarray(layout.positions(state))
        values = np.empty(self.weight.shape)
        for model, rows in layout.by_model:
            values[:, rows] = geometry.predict(model, layout.links[rows], positions)
        if len(layout.free_offsets) > 1:
            values -= layout.offsets(state)[:, layout.ends[:, 2]]
        return values

    def residuals(self, state: Array) -> Array:
        """Reading minus prediction (trials, m), in metres or radians."""
        angular = self.layout.angular
        misses = self.target[:, :, 0] - self.predicted(state)
        if angular.any():
            cos, sin = self.target[:, angular, 0], self.target[:, angular, 1]
            misses[:, angular] = geometry.wrap(misses[:, angular] - cos + np.arctan2(sin, cos))
        return misses

    def costs(self, state: Array) -> Array:
        """Each row's share (trials, m) of the cost."""
        misses = self.residuals(state)
        if (angular := self.layout.angular).any():
            misses[:, angular] = 2 * np.sin(misses[:, angular] / 2)
        costs: Array = self.weight * misses**2
        if self.cap:
            costs *= np.where(self.layout.ranging, normal.capped(self.weight, misses, self.cap), 1)
        return costs

    def sternness(self, state: Array) -> Array:
        """How much later a robust loss should forgive each row: ranges are seldom too short."""
        return np.where(self.layout.ranging & (self.residuals(state) < 0), 8.0, 1.0)

    def jacobian(self, state: Array) -> Array:
        """Each row's gradient (trials, m, 2 d + 1), in the order of `Structure.entries`."""
        layout = self.layout
        positions = layout.positions(state)
        vectors = positions[:, layout.links[:, 1]] - positions[:, layout.links[:, 0]]
        for model, rows in layout.by_model:
            vectors[:, rows] = geometry.gradient(model, vectors[:, rows], layout.structure.near)
        return np.concatenate([-vectors, vectors, -np.ones_like(vectors[:, :, :1])], axis=2)

    def transposed(self, state: Array, values: Array) -> Array:
        """J' times values (trials, k, m): (trials, k, unknowns)."""
        terms = values[..., None] * self.jacobian(state)[:, None]
        columns, count = self.layout.structure.columns.ravel(), len(self.layout.unknowns)
        return sum_by(columns, terms.reshape(-1, len(columns)), count).reshape(
            *values.shape[:2], count
        )

    def trespass(self, state: Array, trials: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Each node's way back (trials, n, d) within the bounds, and the weight (trials, 1, 1) that
        its square has in the cost."""
        layout = self.layout
        back = self.bounds.way_back(layout.positions(state)) if self.bounds else 0.0
        slope = layout.squared_slopes
        return back * layout.free, 30 * (self.weight[trials] * slope).max(axis=1)[:, None, None]

    def leverage(self, state: Array) -> Array:
        """How much of each reading (trials, m) the fit uses up. The rest is redundancy."""
        inverse = self.inverse(state, np.arange(self.layout.slot_count))[0]
        variance = _quadratic_forms(self.jacobian(state), self.layout.structure.slots, inverse)
        return np.asarray(np.clip(variance * self.weight, 0, 1))

    def _tiles(self, count: int) -> list[slice]:
        width = self.layout.lanes
        return [slice(first, first + width) for first in range(0, count, width)]

    def _factorise(
        self, trials: Array, state: Array, damping: Array, newton: Array
    ) -> tuple["DenseFactor | SparseFactor", normal.Tile, Array]:
        """The damped normal equations of one tile, and the stiffness of each unknown's node."""
        layout = self.layout
        at = state[trials].T.copy()
        sizes = layout.slot_count, len(layout.unknowns), layout.parts
        matrix, pull, cost = tile = normal.Tile(*(np.zeros((n, len(trials))) for n in sizes))
        curved = newton[trials].T.astype(float, order="C")
        data = self.target, self.weight, self.spring, self.cap
        normal.assemble(layout.structure, data, trials, at, curved, tile)
        if self.bounds:
            self._add_bounds(tile, state[trials], trials)
        diagonal = matrix[layout.diagonal]
        if self.prior.size:
            weight = self.prior_weight[trials].T[layout.unknowns]
            miss = (self.prior[trials].T - at)[layout.unknowns]
            diagonal += weight
            pull += weight * miss
            cost += layout.sum_by_part(weight * miss**2)
        # A node is damped alike along every axis, so that steps do not depend on the frame.
        stiffness = np.abs(diagonal)[layout.siblings].sum(axis=0) / layout.dim + 1e-100
        diagonal += (damping[trials].T[layout.column_part] + RIDGE) * stiffness
        matrix[layout.diagonal] = diagonal
        if layout.dense:
            return DenseFactor(matrix, RIDGE * stiffness), tile, stiffness
        return layout.factor.update(matrix), tile, stiffness

    def _add_bounds(self, tile: normal.Tile, state: Array, trials: Array) -> None:
        """A stiff spring along the way back, which leaves a node free to slide along the wall."""
        layout = self.layout
        back, weight = self.trespass(state, trials)
        way = back / (np.linalg.norm(back, axis=2, keepdims=True) + 1e-300)
        lower = (layout.node_slots >= 0) & np.tri(layout.dim, dtype=bool)
        tile.matrix[layout.node_slots[lower]] += (
            weight[..., None] * way[..., None] * way[:, :, None]
        )[:, lower].T
        pull = np.zeros_like(tile.pull)
        pull[: layout.free.sum()] = back[:, layout.free].T
        tile.pull[:] += weight.ravel() * pull
        tile.cost[:] += weight.ravel() * layout.sum_by_part(pull**2)

    def propose(
        self, trials: Array, state: Array, damping: Array, newton: Array
    ) -> tuple[Array, Array, Array]:
        """A `levenberg.Propose`."""
        layout = self.layout
        cost, gain = np.empty((2, len(trials), layout.parts))
        moved = state[trials]
        for lanes in self._tiles(len(trials)):
            factor, tile, _ = self._factorise(trials[lanes], state, damping, newton)
            step = factor.solve(tile.pull)
            shares = step * tile.pull
            if newton[trials[lanes]].any():
                shares[~factor.definite()] = np.nan
            cost[lanes], gain[lanes] = tile.cost.T, layout.sum_by_part(shares).T
            moved[lanes, layout.unknowns] += step.T
        return cost, gain, moved


@kernel
def _quadratic_forms(jacobian: Array, slots: Array, matrix: Array) -> Array:
    """J M J' (trials, m) for each row's gradient J, with M stored by slot."""
    forms = np.empty(jacobian.shape[:2])
    for trial in range(len(jacobian)):
        for row in range(len(slots)):
            total, pair = 0.0, 0
            for a in range(jacobian.shape[2]):
                for b in range(a + 1):
                    if slots[row, pair] >= 0:
                        term = jacobian[trial, row, a] * jacobian[trial, row, b]
                        total += (1 + (a != b)) * term * matrix[trial, slots[row, pair]]
                    pair += 1
            forms[trial, row] = total
    return forms
