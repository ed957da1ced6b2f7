"""The local minimum of a problem. In a large one, a few loose nodes must not set the pace."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import NEAR, lengths
from locmds.numerics import levenberg
from locmds.numerics.levenberg import Minimum, Needless, Propose, Stop
from locmds.numerics.sums import sum_by
from locmds.problem.layout import Layout
from locmds.problem.problem import Problem

# A part is done when a step would gain less than this much chi-square a row, as if it had at least
# `_FEW_ROWS`. That step is within a few hundredths of a standard deviation, and it is taken too.
_TOLERANCE, _FEW_ROWS = 1e-3, 100
_ROUNDING = 1e-22  # the square of a residual, over that of a link, that floats cannot resolve
_LEVEL = 0.02  # of the way down to a bar: a step that gains less has levelled off
_LARGE_PART = 3000  # unknowns, from which a factorisation costs more than solving loose spots apart
_MANY_PARTS = 200  # from which the slow few are worth a problem of their own
_REACH = 2  # links around a change, beyond which nodes hardly move
_TRIED_TURNS = np.radians(np.arange(0, 360, 45))  # one is then well within reach of a descent


def minimise(
    problem: Problem,
    start: Array,
    steps: int = 200,
    needless: Needless | None = None,
    bar: Array | None = None,
) -> Minimum:
    """The local minimum below `start`, for each part of each trial on its own. A part whose cost
    levels off above a `bar` (trials, parts) is left there."""
    layout, start = problem.layout, problem.feasible(start)
    if not len(layout.unknowns):
        return Minimum.at(start.copy(), np.zeros((len(start), 1)), 0)
    rows = np.bincount(layout.row_part + 1, minlength=layout.parts + 1)[1:]
    tolerance = _TOLERANCE / np.maximum(rows, _FEW_ROWS)
    floor = (
        _ROUNDING * problem.weight.max(axis=1, initial=0) * np.minimum(problem.size[:, 0], 1) ** 2
    )
    propose = problem.propose if layout.dense or not layout.ranging.any() else _braced(problem)
    propose = propose if bar is None else _giving_up(propose, bar)
    if steps > 1 and _has_a_large_part(problem):
        found = _descend(problem, start, propose, steps)
        if found.converged.all():
            return found
        start = found.state
    hand_over = _has_many_parts(problem)
    found = levenberg.minimise(
        propose, start, layout.part_of, tolerance, floor, steps, hand_over, needless
    )
    slow = found.stop[0] == Stop.HANDED_OVER
    return _finish(problem, found, slow, steps) if slow.any() else found


def around(problem: Problem, chosen: Array) -> Problem:
    """One trial in which only the chosen nodes (n,), and those near them, may move."""
    layout, present = problem.layout, problem.weight[0] > 0
    near = chosen.copy()
    for _ in range(_REACH):
        rows = layout.rows_at(np.flatnonzero(near & layout.movable))[1]
        near[layout.members[rows[present[rows]]]] = True
        near &= layout.movable | chosen
    rows = np.unique(layout.rows_at(np.flatnonzero(near))[1])
    rows = rows[present[rows]]
    own = np.zeros(len(layout.free_offsets), bool)
    own[layout.offset[rows[near[layout.links[rows, 0]]]]] = True
    nearby = Layout(
        layout.terms_of(rows), layout.free & near[:, None], layout.free_offsets & own, 1
    )
    data = problem.target.take(rows, axis=1), problem.weight.take(rows, axis=1), problem.size
    return replace(
        problem.like(nearby, *data), prior=problem.prior, prior_weight=problem.prior_weight
    )


def with_best_offsets(problem: Problem, state: Array) -> Array:
    """The state with each unknown heading and clock set to suit the positions."""
    layout = problem.layout
    if not layout.free_offsets.any():
        return state
    state, misses, count = state.copy(), problem.residuals(state), len(layout.free_offsets)
    mean = sum_by(layout.offset, problem.weight * misses, count)
    mean /= sum_by(layout.offset, problem.weight, count) + 1e-300
    if len(rows := np.flatnonzero(layout.free_headings[layout.offset])):
        votes = problem.weight[:, rows] * np.exp(1j * misses[:, rows])
        turns = np.angle(sum_by(layout.offset[rows], votes, count))
        if layout.tilted:
            turns = _best_turns(problem, state, turns)
        mean = np.where(layout.free_headings, turns, mean)
    layout.offsets(state)[:] -= layout.free_offsets * mean
    return state


def _best_turns(problem: Problem, state: Array, guess: Array) -> Array:
    """A tilted device's angles do not turn with its heading one for one, so several are tried."""
    layout, costs = problem.layout, []
    tried = np.stack([0 * guess, *(guess + turn for turn in _TRIED_TURNS)])
    for turns in tried:
        turned = state.copy()
        layout.offsets(turned)[:] -= layout.free_headings * turns
        costs.append(sum_by(layout.offset, problem.costs(turned), len(layout.free_offsets)))
    return np.asarray(np.take_along_axis(tried, np.argmin(costs, axis=0)[None], axis=0)[0])


def _giving_up(propose: Propose, bar: Array) -> Propose:
    def hopeful(trials: Array, *rest: Array) -> tuple[Array, Array, Array]:
        cost, gain, moved = propose(trials, *rest)
        return cost, np.where(gain < _LEVEL * (cost - bar[trials]), 0.0, gain), moved

    return hopeful


def _has_a_large_part(problem: Problem) -> bool:
    layout = problem.layout
    if len(problem.weight) > 1 or len(layout.unknowns) < _LARGE_PART or problem.bounds:
        return False
    if not any(term.model for term in layout.terms):  # a linear problem takes one step
        return False
    return bool(np.bincount(layout.column_part).max() > max(_LARGE_PART, layout.free.size / 2))


def _has_many_parts(problem: Problem) -> bool:
    """Whether it is one trial of many parts, such as epochs, that can be solved on their own."""
    layout = problem.layout
    if len(problem.weight) > 1 or layout.parts < _MANY_PARTS:
        return False
    return bool(layout.movable[layout.links[layout.free_offsets[layout.offset], 0]].all())


def _finish(problem: Problem, found: Minimum, slow: Array, steps: int) -> Minimum:
    """Go on with the slow parts (parts,) alone."""
    layout = problem.layout
    rest = around(problem, np.append(slow, False)[layout.node_part])
    last = minimise(rest, found.state, steps)
    home = np.zeros(rest.layout.parts, int)
    home[rest.layout.column_part] = layout.part_of[rest.layout.unknowns]
    stop = np.where(slow, Stop.CONVERGED, found.stop)
    np.maximum.at(stop[0], home, last.stop[0])
    cost = np.where(slow, np.bincount(home, last.cost[0], layout.parts), found.cost)
    return Minimum(last.state, cost, stop, found.steps + last.steps)


# A step that turns a range by more than this many radians has left its tangent behind.
_WILD_SWING = 0.2
# Such a range gets a spring of this share of its weight, which grows while it is wild, then fades.
_FIRST_SPRING, _SPRING_GROWTH, _SPRING_DECAY = 0.02, 3.0, 0.8


def _braced(problem: Problem) -> Propose:
    """Its steps, with a spring on each range that a step swings too far for its tangent."""
    springs, layout = np.zeros(problem.weight.shape), problem.layout
    sprung = replace(problem, spring=springs)

    def propose(
        trials: Array, state: Array, damping: Array, newton: Array
    ) -> tuple[Array, Array, Array]:
        proposal = sprung.propose(trials, state, damping, newton)
        before, size = np.ascontiguousarray(layout.positions(state[trials])), problem.size[trials]
        swing = lengths(layout.links, layout.positions(proposal[2]) - before)
        length = lengths(layout.links, before) + NEAR * size
        wild = layout.ranging & (swing**2 > _WILD_SWING**2 * length * np.maximum(length, size))
        firmer = np.maximum(
            _SPRING_GROWTH * springs[trials], _FIRST_SPRING * problem.weight[trials]
        )
        springs[trials] = np.where(wild, firmer, _SPRING_DECAY * springs[trials])
        return proposal

    return propose


_MOST_LARGE_STEPS, _MOST_HALVINGS, _LOCAL_STEPS = 30, 5, 25
# A large problem has converged when its cost falls, rises or is about to fall by only these shares.
_SMALL_FALL, _SMALL_RISE, _SMALL_GAIN = 3e-5, 3e-4, 2e-4
# The links that are solved again: the share that a step swung most, if by so many sigmas.
_RESTLESS_SHARE, _RESTLESS_SWING = 0.002, 0.1


def _descend(problem: Problem, state: Array, propose: Propose, steps: int) -> Minimum:
    """Gauss-Newton steps, after each of which the places that moved most are solved alone."""
    layout, first = problem.layout, np.zeros(1, np.int64)
    nothing, best, least = np.zeros((1, layout.parts)), state, np.full((1, layout.parts), np.inf)
    halvings, per_metre = 0, np.sqrt(problem.row_stiffness[0])
    for taken in range(1, min(steps, _MOST_LARGE_STEPS) + 1):
        cost, gain, moved = propose(first, state, nothing, nothing > 0)
        total = cost.sum()
        change = total - least.sum()
        if change <= 0:
            best, least, halvings = state, cost, 0
        if -_SMALL_FALL * total <= change <= _SMALL_RISE * total:
            return Minimum.at(best, least, taken)
        if not change <= 0:
            state, halvings = (best + state) / 2, halvings + 1
            if halvings > _MOST_HALVINGS:
                break
            continue
        swings = per_metre * lengths(layout.links, layout.positions(moved - state).copy())[0]
        limit = max(_RESTLESS_SWING, np.quantile(swings, 1 - _RESTLESS_SHARE))
        restless = np.zeros(layout.nodes, bool)
        restless[layout.links[swings > limit]] = True
        state = moved
        if restless.any():
            state = minimise(around(problem, restless), moved, _LOCAL_STEPS).state
        if gain.sum() < _SMALL_GAIN * total and problem.prior is None:  # spares a factorisation
            after = sum_by(layout.row_part, problem.costs(state), layout.parts)
            if -_SMALL_GAIN * total < after.sum() - total <= 0:
                return Minimum.at(state, after, taken)
    return Minimum.at(best, least, taken, Stop.OUT_OF_STEPS)
