"""Propose other places for single nodes: mirror images, second roots, and starts all around."""

from collections.abc import Iterator

import numpy as np

from locmds.arrays import Array, kernel
from locmds.models.geometry import LOG_RANGE, RANGE
from locmds.models.odds import AS_GOOD
from locmds.numerics.levenberg import Needless
from locmds.problem.cut_out import CutOut, cut_out
from locmds.problem.minimise import minimise, with_best_offsets
from locmds.search.loop import Proposal, Search, best_among_neighbours
from locmds.search.mirrors import SIGHTED, Mirrors, mirrors

DISTINCT = 0.01  # of a typical link: minima nearer than this are one
ON_STATION, RUNAWAY = 1e-3, 1e3  # of a typical link: where rays that do not meet lead a node
_STEPS = 40
_RIDGE = 1e-12  # of the diagonal: safely above its rounding
# The second-order cost of a mirror image is rough, so it is tried up to this many times `AS_GOOD`,
# and from a quarter of the height at which it becomes a minimum.
_MIRROR_MARGIN, _LEAST_BARRIER = 6.0, 2.0
_STRAINED = 5.0  # standard deviations of a node's chi-square
# Readings for each axis that leave a node one minimum: of ranges beside others, or of bearings that
# agree to within so many standard deviations of chi-square.
_ENOUGH_RANGES, _ENOUGH_BEARINGS, _AGREEING = 3, 4, 3.0
# Starts lie this far from the middle of a node's neighbours, over their own spread. The axes are
# skewed, so that no start lies in a plane of neighbours that were laid out by hand.
_INSIDE, _OUTSIDE, _LEAST_SPREAD = 0.1, 1.2, 0.5
_AXES = np.array([[0.9, -0.2, -0.2], [0.1, 0.9, -0.2], [0.1, 0.1, 0.9]])


def move_nodes(search: Search) -> Iterator[Proposal]:
    problem, layout, positions = search.problem, search.layout, search.positions
    sought = search.batch.unknown.any(axis=1)
    own_group = np.where(sought, np.arange(layout.nodes), -1)
    own_group[-1] = layout.nodes - 1
    planes = mirrors(problem, search.state, np.tile(own_group, (len(positions), 1)))
    there, excess = positions.copy(), np.full(positions.shape[:2], np.inf)
    for suspect, everywhere in zip(_suspects(search, planes), (False, True), strict=True):
        trial, node = np.nonzero(suspect & sought)
        copies = 2 + everywhere * (2 * layout.dim + 1)
        for alone in cut_out(problem, search.state, trial, node, copies):
            at = trial[alone.chosen], node[alone.chosen]
            starts = [positions[at], planes.reflect(*at, positions[at])]
            if everywhere:
                starts += [*scattered_starts(alone), *_second_roots(alone)]
            there[at], excess[at] = _best_other(alone, starts)
    trial, node = np.nonzero(np.isfinite(excess))
    at = trial, node
    search.rivals.offer(*at, positions[at], there[at], excess[at])
    tied = np.where(np.abs(excess) < AS_GOOD, np.arange(layout.nodes), -1)
    merit = excess + search.spacing.penalty(problem, search.state, there, tied)
    moving = best_among_neighbours(problem, merit)
    if len(trials := np.flatnonzero(moving.any(axis=1))):
        yield Proposal(trials, np.where(moving[:, :, None], there, positions)[trials])


def _suspects(search: Search, planes: Mirrors) -> tuple[Array, Array]:
    """The nodes (trials, n) that may have just a mirror image, and those that may be anywhere."""
    problem, layout, state = search.problem, search.layout, search.state
    height = np.einsum("tnd,tnd->tn", search.positions - planes.centre, planes.normal)
    level = np.maximum(search.cost.sum(axis=1) / (planes.ranges.sum(axis=1) / 2 + 1), 1)[:, None]
    # To second order the mirror image costs 4 h² T, and it is a minimum when P h² > 8 T.
    cheap = 4 * height**2 * planes.thickness < _MIRROR_MARGIN * AS_GOOD * level + 2 * planes.misfit
    foldable = cheap & (planes.pull * height**2 > _LEAST_BARRIER * planes.thickness)
    loose = planes.misfit > level * (planes.ranges + _STRAINED * np.sqrt(2 * planes.ranges))
    others = np.zeros_like(height)
    if not layout.ranging.all():
        bearings, enough = search.batch.sightings, _ENOUGH_BEARINGS * layout.dim
        others = layout.count_at_nodes((problem.weight > 0) & ~layout.ranging)
        foldable &= bearings < SIGHTED
        few = (others > 0) & (np.minimum(others, planes.ranges) < _ENOUGH_RANGES * layout.dim)
        few &= ~search.batch.is_anchor
        if (few & (bearings >= enough)).any():
            misfit = layout.count_at_nodes(problem.costs(state) * ~layout.ranging)
            few &= (bearings < enough) | (misfit > others + _AGREEING * np.sqrt(2 * others))
        loose |= few
    if problem.bounds:
        loose |= problem.outside(state)[0].any(axis=2)
    linked = planes.ranges + others > 0
    return foldable & ~loose & linked, loose & linked


def descend(alone: CutOut, start: Array, needless: Needless | None = None) -> tuple[Array, Array]:
    """The state at the minimum below each node's start (nodes, d), and its cost."""
    state = with_best_offsets(alone.problem, alone.moved_to(start))
    found = minimise(alone.problem, state, _STEPS, needless)
    return found.state, found.cost[:, 0]


def is_spurious(alone: CutOut, state: Array) -> Array:
    """Whether each node has run away, or has only bearings and sits where any one fits."""
    problem = alone.problem
    lengths, present = problem.lengths(state) / problem.size, problem.weight > 0
    sighted = (problem.layout.angular | ~present).all(axis=1)
    on_station = sighted & (present & (lengths < ON_STATION)).any(axis=1)
    return np.asarray(on_station | ((lengths > RUNAWAY) | ~present).all(axis=1))


def _best_other(alone: CutOut, starts: list[Array]) -> tuple[Array, Array]:
    """Each node's best minimum besides the one below the first start, and its excess cost."""
    count, (first, *others) = len(alone.state), starts
    lanes = np.repeat(np.arange(count), len(others))
    home, least = (values[lanes] for values in descend(alone, first))
    copies, back = alone.take(lanes), np.zeros(len(lanes), bool)
    home, reach = copies.position(home).copy(), DISTINCT * copies.problem.size[:, 0]

    def heads_home(trials: Array, state: Array, cost: Array) -> Array:
        """Most descents do, and their last steps would show nothing new."""
        return _mark_returns(trials, state, cost, home, least, reach, back)

    state, cost = descend(copies, np.stack(others, axis=1).reshape(home.shape), heads_home)
    back |= np.linalg.norm(copies.position(state) - home, axis=1) < reach
    back |= is_spurious(copies, state) & (cost - least > -AS_GOOD)
    minima = copies.position(state).reshape(count, len(others), -1)
    excess = np.where(back, np.inf, cost - least).reshape(count, -1)
    best = np.arange(count), excess.argmin(axis=1)
    return minima[best], excess[best]


@kernel
def _mark_returns(
    trials: Array, state: Array, cost: Array, home: Array, least: Array, reach: Array, back: Array
) -> Array:
    """Whether the node's next step leads down to within reach of home."""
    for trial in trials:
        square = 0.0
        for axis in range(home.shape[1]):
            square += (state[trial, axis] - home[trial, axis]) ** 2
        back[trial] = square < reach[trial] ** 2 and cost[trial, 0] > least[trial]
    return np.asarray(back[trials])


def scattered_starts(alone: CutOut) -> list[Array]:
    """Starts (nodes, d) among each node's neighbours, and then on all sides of them."""
    layout, (centre, spread) = alone.problem.layout, alone.neighbourhood()
    reach = np.maximum(np.sqrt(spread), _LEAST_SPREAD * alone.problem.size)
    axes = _AXES[: layout.dim, : layout.dim]
    return [
        centre + reach * way for way in (_INSIDE * axes[0], *_OUTSIDE * axes, *-_OUTSIDE * axes)
    ]


def _second_roots(alone: CutOut) -> Iterator[Array]:
    """Bancroft's two solutions, for readings with an unknown offset u of the node's own.

    Arrivals t give |x - a|² = (t + u)², and signal strengths |x - a|² = u exp(2 t). Both are
    linear in x and u but for one term q = |x|² - k u², which leaves a quadratic in q.
    """
    layout, problem = alone.problem.layout, alone.problem
    here, free = alone.position(alone.state), layout.free[0]
    for term, span in zip(layout.terms, layout.spans, strict=True):
        rows = span.start + np.flatnonzero(layout.free_offsets[term.offset])
        if term.model not in (RANGE, LOG_RANGE) or not len(rows):
            continue
        origin = np.where(free, scattered_starts(alone)[1], here)  # in no plane of the neighbours
        ends = (layout.positions(alone.state)[:, 1 + rows] - origin[:, None]) / problem.size[
            ..., None
        ]
        read, present = problem.target[:, rows, 0], problem.weight[:, rows] > 0
        read = read - np.max(read, axis=1, keepdims=True, where=present, initial=-1e300)
        read, timed = np.where(present, read, 0), term.model == RANGE
        column = -2 * read / problem.size if timed else -np.exp(2 * read)
        right = timed * column**2 / 4 - (ends**2).sum(axis=2)
        matrix = np.concatenate([-2 * ends * free, column[..., None]], axis=2) * present[..., None]
        inverse = _pseudo_inverse(matrix)
        base, slope = np.vecdot(inverse, right[:, None]), -inverse.sum(axis=2)
        signs = np.append(np.ones(layout.dim), -1.0 * timed)
        a, b = np.vecdot(slope * signs, slope), 2 * np.vecdot(base * signs, slope) - 1
        root = np.sqrt(np.maximum(b * b - 4 * a * np.vecdot(base * signs, base), 0))
        for q in (-b + np.array([[1], [-1]]) * root) / np.where(np.abs(a) > 1e-12, 2 * a, 1e-12):
            offset = np.clip((base + q[:, None] * slope)[:, :-1], -RUNAWAY, RUNAWAY)
            yield origin + offset * problem.size


def _pseudo_inverse(matrices: Array) -> Array:
    """By the normal equations, which are exact enough for a start, and faster than an SVD."""
    normal = matrices.mT @ matrices
    ridge = _RIDGE * np.einsum("kaa->ka", normal) + 1e-100
    normal += ridge[:, :, None] * np.eye(normal.shape[1])
    return np.asarray(np.linalg.inv(normal) @ matrices.mT)
