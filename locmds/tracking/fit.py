"""The most likely paths: Gauss-Newton steps, in turn with steps of all that is fitted."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD
from locmds.noise.hypotheses import Summary
from locmds.noise.shared import Shared
from locmds.numerics.banded import BandedFactor, Rows, band_width, quadratic_forms
from locmds.tracking.law import Law, Residuals, long_run_factor
from locmds.tracking.unknowns import Unknowns, Values
from locmds.tracking.wheels import Slip

# Errors that last also come back when a tag does, which no correlation shows, and then pass for
# a scale or offsets. If all of the noise lasts, each of those needs so much more chi-square.
_DOUBT = 2 * AS_GOOD
_ANY_COST = 1e9  # with stated sigmas only its changes count, and no hypothesis may gain it all
_RIDGE = 1e-9  # of the information: a common offset is also the sum of the devices' own
_LEAST_SPARE = 0.05  # of a reading: a fit that follows it so closely says nothing of its error
_WALL = 100.0  # times a knot's own information: it gives way to a limit by a small part of an sd
_FINEST = 1e-12  # of a usual variance: exact readings have no noise to fit
# A knot whose step undoes this share of the one before gets a spring, which grows, and then fades.
_REBOUND, _SPRING_GROWTH, _SPRING_DECAY = 0.5, 4.0, 0.5


@dataclass(frozen=True)
class Fit:
    unknowns: Unknowns
    values: Values
    shared: Shared
    errors: Array  # (k,): the shared errors' values
    laws: list[Law]  # by term
    spare: list[Array]  # by term: one less each reading's leverage
    q: Array  # (knots, d)
    slip: dict[int, Slip]  # by tag
    variance: Array  # (knots,): the sum of a position's
    springs: Array  # (knots,) that damp their steps
    last_step: Array  # (knots, d)
    persistence: float = 1.0  # how much less the readings say of a shared error than it seems

    @property
    def used(self) -> Array:
        """By term: the degrees of freedom that the unknowns take from its readings."""
        return np.array([np.sum(1 - spare, where=spare > 0) for spare in self.spare])

    @property
    def stretch(self) -> Array:
        return self.shared.stretch(self.errors[None], len(self.laws))[0]


class Stage(NamedTuple):
    """What a round may fit. Until the paths have settled, their own errors would pass for these."""

    lasting: bool = True
    shared: bool = True
    skewed: bool = True


class System(NamedTuple):
    """A fit's rows, with their weights."""

    readings: list[Rows]  # by term
    motion: Rows
    odometry: list[Rows]
    priors: list[Rows]

    @property
    def terms(self) -> list[Rows]:
        return [*self.readings, self.motion, *self.odometry, *self.priors]


class Solved(NamedTuple):
    """A system's step. The border has first the unknowns o, and then the shared errors s."""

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


def residuals(fit: Fit, term: int, misses: Array) -> Residuals:
    run = fit.unknowns.run
    given = run.problem.weight[0, run.problem.layout.spans[term]]
    return Residuals(misses * np.sqrt(given), fit.spare[term], run.along[term])


def linearised(fit: Fit) -> System:
    unknowns, values, readings = fit.unknowns, fit.values, []
    unweighted = unknowns.readings(
        unknowns.state(values), fit.shared.border, fit.errors, fit.stretch
    )
    for term, (rows, law) in enumerate(zip(unweighted, fit.laws, strict=True)):
        weight = law.weights(residuals(fit, term, rows.misses))[0]
        readings.append(rows._replace(weight=rows.weight * weight / law.tempering))
    columns, odometry, priors = unknowns.columns, [], [*_surveyed(fit), *_limits(fit), *_gauge(fit)]
    for k, (tag, steps) in enumerate(unknowns.steps.items()):
        span, border = unknowns.knots.span(tag), columns.wheels[k, 0]
        own = np.column_stack([columns.path[span, 0, :2], columns.heading[span]])
        rows = steps.rows(values.path[span, 0], values.heading[span], own, values.wheels[k], border)
        odometry.append(steps.weighted(rows, fit.slip[tag]))
        priors.append(steps.priors(values.wheels[k], fit.slip[tag], border))
    return System(readings, unknowns.knots.rows(values.path, columns.path, fit.q), odometry, priors)


def deviance(fit: Fit) -> float:
    """Of the readings, under the laws that were fitted to them."""
    readings = linearised(fit).readings
    return sum(
        law.deviance(residuals(fit, k, readings[k].misses)) for k, law in enumerate(fit.laws)
    )


def holding(columns: Array, misses: Array | float, weight: Array | float) -> Rows:
    """A row for each of some unknowns alone."""
    flat = [np.broadcast_to(each, columns.shape).astype(float).ravel() for each in (misses, weight)]
    return Rows(columns.reshape(-1, 1).copy(), np.ones((columns.size, 1)), *flat)


def _surveyed(fit: Fit) -> list[Rows]:
    problem = fit.unknowns.run.problem
    if problem.prior is None or problem.prior_weight is None:
        return []
    held = np.flatnonzero(problem.prior_weight[0])
    misses = problem.prior[0, held] - fit.values.state[held]
    return [holding(fit.unknowns.columns.state[held], misses, problem.prior_weight[0, held])]


def _limits(fit: Fit) -> list[Rows]:
    """A stiff spring along each knot's way back within them."""
    if not (bounds := fit.unknowns.run.batch.bounds):
        return []
    columns = fit.unknowns.columns.path[:, 0]
    back = bounds.way_back(fit.values.path[:, 0]) * (columns >= 0)
    length = np.linalg.norm(back, axis=1)
    out = np.flatnonzero(length)
    weight = np.full(len(out), _WALL / np.median(fit.variance))
    return [Rows(columns[out], back[out] / length[out, None], length[out], weight)]


def _gauge(fit: Fit) -> list[Rows]:
    """Without anchors, the frame is the first pose of the first tag with odometry."""
    run, columns, values = fit.unknowns.run, fit.unknowns.columns, fit.values
    if run.batch.is_anchor.any():
        return []
    tag, steps = next(iter(fit.unknowns.steps.items()))
    knot = fit.unknowns.knots.span(tag).start + steps.first[0]
    own = np.append(columns.path[knot, 0], columns.heading[knot])
    scales = np.append(np.full(run.batch.dim, run.size), 1.0)
    return [
        holding(own, -np.append(values.path[knot, 0], values.heading[knot]), scales**-2 / _FINEST)
    ]


def solved(fit: Fit, system: System, damped: bool) -> Solved:
    """Damping keeps a step within about a link, along whatever no reading holds."""
    unknowns, terms = fit.unknowns, system.terms
    n, count, run = unknowns.n, unknowns.size - unknowns.n, unknowns.run
    placed = run.problem.layout.positions(unknowns.columns.state)[: run.statics]
    if damped:
        terms.append(holding(unknowns.columns.path[:, 0], 0.0, fit.springs[:, None] + run.size**-2))
        terms.append(holding(placed[placed >= 0], 0.0, run.size**-2))
    if not unknowns.width:
        unknowns.width = max(band_width(rows.columns, n) for rows in terms)
    factor = BandedFactor(terms, n, count + len(fit.errors), unknowns.width)
    own, coupling = factor.information[:count, :count], factor.information[:count, count:]
    inverse = np.linalg.inv(own + np.diag(_FINEST * factor.corner.diagonal()[:count] + 1e-100))
    moves = inverse @ coupling
    information = factor.information[count:, count:] - coupling.T @ moves
    pull = factor.pull[count:] - moves.T @ factor.pull[:count]
    return Solved(system, factor, inverse, moves, information, pull)


def shared_errors(fit: Fit, found: Solved, doubt: float) -> tuple[Array, Array]:
    """Those that the evidence supports, and their second moment about that."""
    information, pull = _from_the_readings(found, found.pull - _pull_to_shrink(fit, found))
    freedom = np.array([sum(spare.sum() for spare in fit.spare)])
    summary = Summary(
        information[None] / fit.persistence,
        pull[None] / fit.persistence,
        0 * freedom + _ANY_COST,
        freedom,
    )
    shared = fit.shared.doubted(doubt * max(law.correlation for law in fit.laws))
    values, _, moment, _ = shared.weigh(
        summary, fit.errors[None], sigmas(fit)[None], None
    ).averaged()
    return values[0], moment[0]


def _pull_to_shrink(fit: Fit, found: Solved) -> Array:
    """A larger scale lets a smaller and so smoother path fit the readings, which is no evidence for
    it. The determinant of the paths' information undoes that gain, with 2 ln(1 + scale) for each
    degree of freedom that they use; or while q is too large, for each unit of their cost."""
    step, cost = found.step(np.zeros((len(found.pull), 1))), 0.0
    for rows in (found.system.motion, *found.system.odometry):
        cost += rows.weight @ (rows.misses - rows.times(step)[:, 0]) ** 2
    used = np.maximum(fit.used - fit.unknowns.run.offsets, 1e-300)
    used *= min(cost / used.sum(), 1)
    return np.asarray(fit.shared.scales * (used / fit.stretch)[fit.shared.term])


def _from_the_readings(found: Solved, pull: Array) -> tuple[Array, Array]:
    """The information I and a pull, without what only the motion term tells: that a path is smoother
    with some offset does not show that the radio has it. The readings' part R gives R I⁻¹ R."""
    count, motion = len(pull), found.system.motion
    bent = motion.times(found.step(np.zeros((count, 1))) - found.step(np.eye(count)))
    seen = found.information - bent.T @ (motion.weight[:, None] * bent)
    scale = np.sqrt(np.abs(found.information.diagonal())) + 1e-150
    inverse = np.linalg.inv(found.information / scale / scale[:, None] + _RIDGE * np.eye(count))
    inverse /= scale * scale[:, None]
    information = seen @ inverse @ seen
    return information, information @ inverse @ pull


def sigmas(fit: Fit) -> Array:
    """By term: that of a typical reading, in the model's unit."""
    return np.sqrt([law.variance.mean() for law in fit.laws] / fit.unknowns.run.usual_weight)


def stepped(fit: Fit, step: Array) -> Fit:
    """The fit after a step (size,), with a spring on each knot that rebounds."""
    size, values = fit.unknowns.size, fit.values.moved(fit.unknowns.columns, step)
    moved = values.path[:, 0] - fit.values.path[:, 0]
    last = np.einsum("kd,kd->k", fit.last_step, fit.last_step)
    rebounds = (np.einsum("kd,kd->k", moved, fit.last_step) < -_REBOUND * last) & (
        last > fit.variance / 4
    )
    firmer = np.maximum(_SPRING_GROWTH * fit.springs, 1 / fit.variance)
    springs = np.where(rebounds, firmer, _SPRING_DECAY * fit.springs)
    return replace(
        fit, values=values, errors=fit.errors + step[size:], springs=springs, last_step=moved
    )


def descended(fit: Fit, steps: int) -> Fit:
    """With the noise and the shared errors held."""
    for _ in range(steps):
        found = solved(fit, linearised(fit), damped=True)
        fit = stepped(fit, found.step(np.zeros((len(fit.errors), 1)))[:, 0])
    return fit


def improved(fit: Fit, stage: Stage) -> tuple[Fit, float]:
    """One round, and the chi-square of its step for each degree of freedom of the paths."""
    unknowns, system, run = fit.unknowns, linearised(fit), fit.unknowns.run
    found = solved(fit, system, damped=True)
    inverse = found.factor.inverse()

    def spare_of(rows: Rows) -> Array:
        return np.maximum(1 - rows.weight * quadratic_forms(rows.columns, rows.slopes, inverse), 0)

    spare = [
        np.maximum(spare_of(rows), _LEAST_SPARE) * (rows.weight > 0) for rows in system.readings
    ]
    diagonal = np.append(inverse[:, inverse.shape[1] // 2], 0)
    fit = replace(fit, spare=spare, variance=diagonal[unknowns.columns.path[:, 0]].sum(axis=1))
    # The second step frees the common errors, so that the lack of one does not pass for persistence.
    change = (shared_errors(fit, found, _DOUBT)[0] - fit.errors) * (
        fit.shared.required | stage.shared
    )
    steps = found.step(np.column_stack([change, _freed(fit, found)]))
    laws, persistence = [], 1.0
    for term, (rows, law) in enumerate(zip(system.readings, fit.laws, strict=True)):
        misses, (order, link) = rows.misses[:, None] - rows.times(steps), run.series[term]
        least = _FINEST if run.batch.fitted[term] else 1.0
        law = law.fitted(
            residuals(fit, term, misses[:, 0]), run.can_be_late[term], stage.skewed, least
        )
        scores = (misses * np.sqrt(rows.weight)[:, None]).take(order, axis=0).T.copy()
        laws.append(law.with_correlation(scores[0], link) if stage.lasting else law)
        if (fit.shared.term == term).any():
            independent = fit.laws[term].inefficiency / fit.laws[term].tempering
            persistence = max(
                persistence, long_run_factor(scores[1], run.blocks[term]) * independent
            )

    def after(rows: Rows) -> tuple[Rows, Array]:
        return rows._replace(misses=rows.misses - rows.times(steps[:, :1])[:, 0]), spare_of(rows)

    q = unknowns.knots.fitted(*after(system.motion), fit.q)
    slip = {
        tag: own.fitted(*after(rows), fit.slip[tag])
        for (tag, own), rows in zip(unknowns.steps.items(), system.odometry, strict=True)
    }
    fit = replace(fit, laws=laws, q=q, slip=slip, persistence=persistence)
    gain = found.factor.squared_length(steps[:, 0])
    return stepped(fit, steps[:, 0]), gain / (fit.used.sum() + 1)


def _freed(fit: Fit, found: Solved) -> Array:
    """The step of the shared errors if all but the devices' had their widest priors."""
    shared = fit.shared
    widths = shared.widths.max(axis=0) * shared.unit[0] * sigmas(fit)[shared.term]
    widths = np.minimum(widths, shared.largest[0]) * ~shared.of_devices
    matrix = np.eye(len(widths)) + widths[:, None] * found.information * widths
    return np.asarray(widths * np.linalg.solve(matrix, widths * found.pull))
