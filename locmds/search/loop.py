"""Look for other minima: move to a better one, and remember one that is about as good."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.device.fix import AS_GOOD as AS_GOOD
from locmds.numerics.graphs import connected_groups
from locmds.problem.build import with_best_offsets
from locmds.problem.problem import Problem
from locmds.search.crowding import Spacing, may_fold
from locmds.search.cuts import loose_groups
from locmds.search.mirrors import mirrors
from locmds.search.nearby import adopt, compare
from locmds.search.single_node import solve_alone

_BETTER = -1e-3


class Rivals(NamedTuple):
    """For each node, the farthest other minimum that is about as good, or else the best."""

    position: Array  # (trials, n, d)
    excess: Array  # (trials, n): its cost less that of the state; infinite if there is none

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> "Rivals":
        return cls(np.zeros(shape), np.full(shape[:2], np.inf))

    def offer(
        self, trials: Array, nodes: Array, here: Array, position: Array, excess: Array
    ) -> None:
        held = self.excess[trials, nodes]
        new, old = (
            np.linalg.norm(p - here, axis=1) for p in (position, self.position[trials, nodes])
        )
        better = np.where(np.maximum(excess, held) < AS_GOOD, new > old, excess < held)
        trials, nodes = trials[better], nodes[better]
        self.position[trials, nodes], self.excess[trials, nodes] = position[better], excess[better]

    def record(
        self, trials: Array, here: Array, there: Array, excess: Array, taken: Array, size: float
    ) -> None:
        """A move from `here` to `there` (trials, n, d) was tried, and `taken` by some nodes. In a
        tie the loser is a rival, and a clear gain does away with the earlier ones."""
        moved = np.linalg.norm(there - here, axis=2) > 0.1 * size
        lane, node = np.nonzero(moved & taken & (excess < -AS_GOOD))
        self.excess[trials[lane], node] = np.inf
        tied = lane, node = np.nonzero(moved & (np.abs(excess) < AS_GOOD))
        ends = np.stack([here[tied], there[tied]])
        winner, loser = np.where(taken[tied][:, None], ends[::-1], ends)
        self.offer(trials[lane], node, winner, loser, np.abs(excess[tied]))

    def merge(self, other: "Rivals", here: Array) -> None:
        at = trials, nodes = np.nonzero(np.isfinite(other.excess))
        self.offer(trials, nodes, here[at], other.position[at], other.excess[at])


class _Moves(NamedTuple):
    """What a round of the search has found, by trial and node."""

    rivals: Rivals
    merit: Array  # of moving the node alone: its excess cost and its handicap
    whole: Array  # (trials, n, d): where the groups go that gain by a mirroring, or NaN


def search(
    problem: Problem, state: Array, cost: Array, batch: Batch, earlier: Rivals | None = None
) -> tuple[Array, Array, Rivals]:
    """The best minimum within reach of `state`, its cost, and its rivals, `earlier` ones too."""
    sought, layout = batch.unknown, problem.layout
    state, cost = state.copy(), cost.copy()
    rivals, folds = Rivals.none(batch.known.shape), may_fold(batch)
    earlier = earlier or Rivals.none(batch.known.shape)
    trials, open_problem = np.arange(len(state)), problem
    spacing = Spacing.of(problem, state, batch)
    groupings = [_unless_sighted(group, batch) for group in _groupings(problem, batch)]
    improved = np.zeros(len(state), bool)
    for rounds_left in range(8, -1, -1):
        now, shape = state[trials], (len(trials), layout.nodes, layout.dim)
        found = _Moves(Rivals.none(shape), np.full(shape[:2], np.inf), np.full(shape, np.nan))
        bearings = batch.sightings[trials]
        _move_nodes(open_problem, now, cost[trials], bearings, sought, spacing.take(trials), found)
        alone = found.rivals.position.copy()
        for group in groupings:
            _mirror_groups(open_problem, now, sought, group[trials], spacing.take(trials), found)
        rivals.position[trials], rivals.excess[trials] = found.rivals
        moved = _take_best(open_problem, now, alone, found)
        going = np.flatnonzero((moved != now).any(axis=1))
        if not len(going) or not rounds_left:
            break
        trials, open_problem = trials[going], open_problem.take(going)
        now = state[trials]
        other, excess, merit = compare(open_problem, now, moved[going], spacing.take(trials))
        if folds:  # there, a move is not always found again from its other end
            ends = layout.positions(now), layout.positions(other)
            earlier.record(trials, *ends, excess, merit < 0, layout.size)
        state[trials], improved[trials] = adopt(open_problem, now, other, merit < 0), True
        going = np.flatnonzero((merit < _BETTER).any(axis=1))
        if not len(going):
            break
        trials, open_problem = trials[going], open_problem.take(going)
    if len(trials := np.flatnonzero(improved)):
        state[trials], cost[trials] = problem.take(trials).minimise(state[trials])
    rivals.merge(earlier, layout.positions(state))
    return state, cost, rivals


def keep_better(problem: Problem, state: Array, cost: Array, start: Array) -> tuple[Array, Array]:
    """Part by part, the lower of a minimum and the one below another start."""
    other, other_cost = problem.minimise(with_best_offsets(problem, start))
    better = other_cost < cost
    return np.where(better[:, problem.layout.part_of], other, state), np.minimum(cost, other_cost)


def _take_best(problem: Problem, state: Array, there: Array, found: _Moves) -> Array:
    """The state with the improvements that do not get in each other's way."""
    layout, gains, with_group = problem.layout, found.merit < _BETTER, ~np.isnan(found.whole)
    if not gains.any() and not with_group.any():
        return state
    best_nearby, state = found.merit.copy(), state.copy()
    trial, row = np.nonzero((problem.weight > 0) & gains[:, layout.links].all(axis=2))
    for near, far in (layout.links[row].T, layout.links[row].T[::-1]):
        np.minimum.at(best_nearby, (trial, near), found.merit[trial, far])
    alone = (gains & (found.merit <= best_nearby))[:, :, None]
    np.copyto(layout.positions(state), there, where=alone)
    np.copyto(layout.positions(state), found.whole, where=with_group)
    return state


def _groupings(problem: Problem, batch: Batch) -> Iterator[Array]:
    """Labels (trials, n) of groups that may flip as one: connected groups of sources, and then
    those that hang on so few nodes that a line or plane passes through them all."""
    layout, n = problem.layout, batch.nodes
    if batch.is_anchor[layout.links].any(axis=1).all():  # single nodes are tried on their own
        return
    if batch.sightings[:, ~batch.is_anchor].min() >= 6:
        return
    complete = len(layout.links) >= n * (n - 1) / 2 and problem.weight.all()
    if not complete or _anchors_are_flat(batch):
        yield connected_groups(layout.links, problem.weight, ~batch.is_anchor)
    if complete:
        return
    least = 3 if batch.surface or not batch.unknown[:, -1].any() else layout.dim + 1
    # A cut of a node or two more is no hold either, if its nodes are nearly in line.
    labels = np.full((1 if batch.geodesic else 3, len(problem.weight), n), -1)
    for trial, weight in enumerate(problem.weight):
        links = layout.links[weight > 0]
        keys = np.sort(np.concatenate([links @ [n, 1], links @ [1, n]]))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        starts, held = keys.searchsorted(np.arange(n + 1) * n), batch.is_anchor.copy()
        for needed, label in enumerate(labels, least):
            if held.sum() < needed:  # then the best-linked patch stands for the whole
                hub = np.diff(starts).argmax()
                held[keys[starts[hub] : starts[hub + 1]] % n] = held[hub] = True
            label[trial] = loose_groups(starts, keys % n, held, needed)
    for label in labels:
        label[:, batch.is_anchor] = -1
        if label.max() >= 0:
            yield label


def _unless_sighted(group: Array, batch: Batch) -> Array:
    """Without the groups whose many bearings no mirror image would keep."""
    if not batch.sightings.any():
        return group
    label = (group + 1 + (group.max() + 2) * np.arange(len(group))[:, None]).ravel()
    bearings, members = np.bincount(label, batch.sightings.ravel()), np.bincount(label)
    return np.where((bearings >= 6 + 3 * members)[label].reshape(group.shape), -1, group)


def _anchors_are_flat(batch: Batch) -> bool:
    """Whether, in any trial, they lie near enough to a line or plane to be worth mirroring in."""
    spread = batch.known[:, batch.is_anchor] - batch.middle
    scatter = spread.mT @ spread / max(spread.shape[1], 1)
    (xx, xy), yy = scatter[:, 0, :2].T, scatter[:, 1, 1]
    thinnest = (xx * yy - xy * xy) / (xx + yy + 1e-300)  # within a factor of two
    return batch.dim == 3 or bool(thinnest.min() < (0.3 * batch.size) ** 2)


def _mirror_groups(
    problem: Problem, state: Array, sought: Array, group: Array, spacing: Spacing, found: _Moves
) -> None:
    """Mirror each group whose neighbours nearly share a line or plane."""
    layout = problem.layout
    if group.max() < 0:
        return
    planes = mirrors(problem, state, group)
    flat = planes.thickness < planes.pull * (0.2 * layout.size) ** 2
    if not flat.any():
        return
    trial, node = np.nonzero(group >= 0)
    label = group[trial, node]
    members = np.zeros(flat.shape, int)
    np.add.at(members, (trial, label), 1)
    chosen = (flat & (members > 1) & (planes.ranges > 0))[trial, label]
    if not chosen.any():
        return
    trial, node, label = trial[chosen], node[chosen], label[chosen]
    trials, lane = np.unique(trial, return_inverse=True)
    problem, now = problem.take(trials), state[trials]
    start, here = now.copy(), layout.positions(state)[trial, node]
    layout.positions(start)[lane, node] = np.where(
        sought[node], planes.reflect(trial, label, here), here
    )
    other = compare(problem, now, start, Spacing(*np.zeros((2, len(now)))))[0]
    change = np.zeros((len(trials), flat.shape[1] + 1))
    row_group = group[trials][:, layout.links].max(axis=2)
    np.add.at(
        change,
        (np.arange(len(trials))[:, None], row_group),
        problem.costs(other) - problem.costs(now),
    )
    if problem.bounds:
        for sign, (back, weight) in ((1, problem.trespass(other)), (-1, problem.trespass(now))):
            np.add.at(change, (lane, label), sign * (weight * back**2).sum(axis=2)[lane, node])
    there, excess = layout.positions(other)[lane, node], change[lane, label]
    moved = np.linalg.norm(there - here, axis=1) > 1e-3 * layout.size
    found.rivals.offer(trial[moved], node[moved], here[moved], there[moved], excess[moved])
    handicap = spacing.take(trials).handicap(problem, now, layout.positions(other), group[trials])
    gains = excess + handicap[lane, node] < _BETTER
    gains &= np.all(np.isnan(found.whole), axis=(1, 2))[trial]  # one grouping at a time
    found.whole[trial[gains], node[gains]] = there[gains]


def _move_nodes(
    problem: Problem,
    state: Array,
    cost: Array,
    bearings: Array,
    sought: Array,
    spacing: Spacing,
    found: _Moves,
) -> None:
    """Try other places for each node whose readings might allow one."""
    layout = problem.layout
    movable, positions = np.any(sought, axis=1), layout.positions(state)
    own_group = np.tile(np.where(movable, np.arange(layout.nodes), -1), (len(state), 1))
    own_group[:, -1] = layout.nodes - 1
    planes = mirrors(problem, state, own_group)
    height = np.einsum("tnd,tnd->tn", positions - planes.centre, planes.normal)
    level = np.maximum(cost.sum(axis=1) / (planes.ranges.sum(axis=1) / 2 + 1), 1)[:, None]
    # To second order the mirror image costs 4 h² T, and it is a minimum when P h² > 8 T.
    cheap = 4 * height**2 * planes.thickness < 6 * AS_GOOD * level + 2 * planes.misfit
    foldable = cheap & (planes.pull * height**2 > 2 * planes.thickness)
    strained = planes.misfit > level * (planes.ranges + 5 * np.sqrt(2 * planes.ranges))
    sighted = np.zeros_like(height)
    if (angular := ~layout.ranging).any():
        sighted = layout.count_at_nodes((problem.weight > 0) & angular)
        foldable &= bearings < 6
        doubtful = movable & (sighted > 0) & (np.minimum(sighted, planes.ranges) < 3 * layout.dim)
        if (doubtful & (bearings >= 4 * layout.dim)).any():  # so many that agree have one minimum
            misfit = layout.count_at_nodes(problem.costs(state) * angular)
            doubtful &= (bearings < 4 * layout.dim) | (misfit > sighted + 3 * np.sqrt(2 * sighted))
        strained |= doubtful
    if problem.bounds:
        strained |= problem.trespass(state)[0].any(axis=2)
    linked = movable & (planes.ranges + sighted > 0)

    for suspect, scattered in ((foldable & ~strained, False), (strained, True)):
        trial, node = np.nonzero(suspect & linked)
        if not len(trial):
            continue
        here = positions[trial, node]
        starts = np.stack([here, planes.reflect(trial, node, here)], axis=1)
        if scattered:
            starts = np.concatenate([starts, scattered_starts(problem, state, trial, node)], axis=1)
        minima, costs = solve_alone(problem, state, trial, node, starts)
        excess = costs - costs[:, :1]
        excess[np.linalg.norm(minima - minima[:, :1], axis=2) < 1e-2 * layout.size] = np.inf
        slid = np.linalg.norm(minima[:, 0] - here, axis=1) > 1e-2 * layout.size  # off a saddle
        excess[slid, 0] = 2 * _BETTER
        best = np.arange(len(trial)), excess.argmin(axis=1)
        found.rivals.offer(trial, node, here, minima[best], excess[best])
    there, excess = found.rivals
    tied = np.where(np.abs(excess) < AS_GOOD, np.arange(layout.nodes), -1)
    found.merit[:] = excess + spacing.handicap(problem, state, there, tied)


def scattered_starts(problem: Problem, state: Array, trial: Array, node: Array) -> Array:
    """Starts (s, k, d) on all sides of each node's neighbours, and among them."""
    layout = problem.layout
    lane, row, outward = layout.rows_at(node)
    present = problem.weight[trial[lane], row] > 0
    lane, far = lane[present], layout.ends[row, 1 * outward][present]
    neighbours = layout.positions(state)[trial[lane], far]
    first, count = lane.searchsorted(np.arange(len(node))), np.bincount(lane)[:, None]
    centre = np.add.reduceat(neighbours, first) / count
    spread = np.add.reduceat(((neighbours - centre[lane]) ** 2).sum(axis=1), first)[:, None] / count
    reach = np.maximum(np.sqrt(spread), 0.5 * layout.size)
    # The axes are skewed so that no start lies in a plane of neighbours that were laid out by hand.
    axes = np.eye(layout.dim) + 0.1 * np.tri(layout.dim) - 0.2 * np.tri(layout.dim).T
    around: Array = np.concatenate([0.1 * axes[:1], 1.2 * axes, -1.2 * axes]) * reach[:, :, None]
    around += centre[:, None]
    return around
