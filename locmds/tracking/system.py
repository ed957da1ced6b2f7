"""A fit's terms as linear equations, and their solution."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.limits import check_memory
from locmds.numerics.banded import BandedFactor, Rows, band_width
from locmds.tracking.fit import Fit

_WALL = 100.0  # times a knot's own information: it gives way to a limit by a small part of an sd
_PINNED = 1e12  # the weight that holds the first pose, by the square link or radian
_BYTES = 32  # for each entry of the band and the border, in all their copies
_RIDGE = 1e-12  # of the information: a free unknown shows as a huge variance, and not as a failure


class System(NamedTuple):
    """Rows with their weights."""

    readings: list[Rows]  # by term
    motion: Rows
    odometry: list[Rows]  # by tag that has any
    priors: list[Rows]


class Solved(NamedTuple):
    """The border has first the run's own unknowns o, and then the shared errors s."""

    system: System
    factor: BandedFactor
    own_inverse: Array  # (o, o): their covariance, with the shared errors held
    own_moves: Array  # (o, s): by which each of those moves them back
    information: Array  # (s, s), with all else free
    pull: Array

    def step(self, errors: Array) -> Array:
        """Of everything (size, c), for each of some steps (s, c) of the shared errors."""
        count = len(self.own_inverse)
        own = (self.own_inverse @ self.factor.pull[:count])[:, None] - self.own_moves @ errors
        border = np.vstack([own, errors])
        return np.vstack([self.factor.step[:, None] - self.factor.moves @ border, border])

    @property
    def held_step(self) -> Array:
        """(size, 1), with the shared errors as they are."""
        return self.step(np.zeros((len(self.pull), 1)))


def weighted_readings(fit: Fit) -> list[Rows]:
    terms = fit.unknowns.readings(fit.state, fit.shared.border, fit.errors, fit.stretch)
    for term, (rows, law) in enumerate(zip(terms, fit.laws, strict=True)):
        weight, _ = law.weights(fit.residuals(term, rows.misses))
        terms[term] = rows._replace(weight=rows.weight * weight / law.tempering)
    return terms


def linearised(fit: Fit) -> System:
    knots, values, columns = fit.unknowns.knots, fit.values, fit.unknowns.columns
    odometry, priors = [], [*_surveyed(fit), *_limits(fit), *_gauge(fit)]
    for k, (tag, steps) in enumerate(fit.unknowns.steps.items()):
        span, own, border = knots.span(tag), values.wheels[k], columns.wheels[k, 0]
        used = np.column_stack([columns.path[span, 0, :2], columns.heading[span]])
        rows = steps.rows(values.path[span, 0], values.heading[span], used, own, border)
        odometry.append(steps.weighted(rows, fit.slip[tag]))
        priors.append(steps.priors(own, fit.slip[tag], border))
    motion = knots.rows(values.path, columns.path, fit.q)
    return System(weighted_readings(fit), motion, odometry, priors)


def solved(fit: Fit, damped: bool) -> Solved:
    """Damping keeps a step within about a link, along whatever no reading holds."""
    unknowns, run, system = fit.unknowns, fit.run, linearised(fit)
    terms = [*system.readings, system.motion, *system.odometry, *system.priors]
    if damped:
        placed = run.problem.layout.positions(unknowns.columns.state)[: run.statics]
        springs = fit.springs[:, None] + run.size**-2
        terms.append(_holding(unknowns.columns.path[:, 0], 0.0, springs))
        terms.append(_holding(placed, 0.0, run.size**-2))
    n, count = unknowns.n, unknowns.size - unknowns.n
    if not unknowns.width:
        unknowns.width = max(band_width(rows.columns, n) for rows in terms)
        check_memory(_BYTES * n * (unknowns.width + count + len(fit.errors)), "this run")
    factor = BandedFactor(terms, n, count + len(fit.errors), unknowns.width)
    own, coupling = factor.information[:count, :count], factor.information[:count, count:]
    inverse = np.linalg.inv(own + np.diag(_RIDGE * factor.corner.diagonal()[:count] + 1e-100))
    moves = inverse @ coupling
    information = factor.information[count:, count:] - coupling.T @ moves
    pull = factor.pull[count:] - moves.T @ factor.pull[:count]
    return Solved(system, factor, inverse, moves, information, pull)


def _holding(columns: Array, misses: Array | float, weight: Array | float) -> Rows:
    """A row for each of some unknowns alone."""
    flat = [np.broadcast_to(each, columns.shape).astype(float).ravel() for each in (misses, weight)]
    return Rows(columns.reshape(-1, 1).copy(), np.ones((columns.size, 1)), *flat)


def _surveyed(fit: Fit) -> list[Rows]:
    """Anchors that have a sigma."""
    problem = fit.run.problem
    if problem.prior is None or problem.prior_weight is None:
        return []
    held = np.flatnonzero(problem.prior_weight[0])
    misses = problem.prior[0, held] - fit.values.state[held]
    return [_holding(fit.unknowns.columns.state[held], misses, problem.prior_weight[0, held])]


def _limits(fit: Fit) -> list[Rows]:
    """A stiff spring along each knot's way back within them."""
    if not (bounds := fit.run.batch.bounds):
        return []
    columns = fit.unknowns.columns.path[:, 0]
    back = bounds.way_back(fit.values.path[:, 0]) * (columns >= 0)
    length = np.linalg.norm(back, axis=1)
    out = np.flatnonzero(length)
    weight = np.full(len(out), _WALL / np.median(fit.variance))
    return [Rows(columns[out], back[out] / length[out, None], length[out], weight)]


def _gauge(fit: Fit) -> list[Rows]:
    """Without anchors, the frame is the first pose of the first tag with odometry."""
    run, columns, values = fit.run, fit.unknowns.columns, fit.values
    if run.batch.is_anchor.any():
        return []
    tag, steps = next(iter(fit.unknowns.steps.items()))
    knot = fit.unknowns.knots.span(tag).start + steps.first[:1]
    return [
        _holding(columns.path[knot, 0], -values.path[knot, 0], _PINNED / run.size**2),
        _holding(columns.heading[knot], -values.heading[knot], _PINNED),
    ]
