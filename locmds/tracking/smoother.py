"""From a rough path to a settled fit, on knots that suit the motion that it finds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.noise.walls import crossings
from locmds.problem.build import state_of
from locmds.problem.minimise import with_best_offsets
from locmds.tracking import errors
from locmds.tracking.fit import Fit
from locmds.tracking.law import Law
from locmds.tracking.motion import SPACING, Knots
from locmds.tracking.rounds import Stage, descended, improved
from locmds.tracking.run import Run
from locmds.tracking.sketch import Sketch
from locmds.tracking.unknowns import Unknowns, Values
from locmds.tracking.wheels import WIDTHS, Slip

# An offset comes before a skew, which would take its place; unless the sketch assumes late ranges.
FROM_A_SKETCH = Stage(False, False, False), Stage(True, False, False), *[Stage(skewed=False)] * 3
FROM_INSIDE = Stage(False, False), Stage(True, False)
_MOST_ROUNDS, _FIRST_STEPS = 40, 2
_SETTLED = 0.001  # of a step's chi-square for each degree of freedom: a thirtieth of an sd
_OF_Q = 0.5  # the weight there of the squared change of ln q
_MEDIAN_SQUARE = 0.455  # of a Gaussian
_QUIETEST = 1e-4  # of a usual variance: the least that a first law has
_FIRST_SMOOTHING = (
    2.0  # readings for each axis in the first τ, which is short so as to miss no turn
)
_OF_THE_SKETCH = 0.2  # of the time between two of its places
_RESPACED = 1.5  # the factor by which the spacing of knots may be off
_MOST_CLOCKED = 24  # readings between two knots
_STIFFEST = 100.0  # τ over the spacing: beyond this, rounding would swamp the readings
_FEWEST_KNOTS = 8  # of a long run, so that a turn has some


def first_state(run: Run, sketch: Sketch, statics: Array) -> Array:
    """Of the run's problem, along a sketch and with the static nodes at these places (s, d)."""
    places = np.vstack([statics, sketch.at(run.tag[run.statics :], run.time[run.statics :])])
    places = np.where(run.batch.unknown, places, run.batch.known[0])
    return with_best_offsets(run.problem, state_of(run.problem, run.batch, places[None]))


def begun(run: Run, sketch: Sketch, statics: Array) -> Fit:
    dim, state = run.batch.dim, first_state(run, sketch, statics)
    present = [run.problem.weight[0, span] > 0 for span in run.problem.layout.spans]
    laws = _first_laws(run, state, present)
    information, smoothing = _information(run, laws), _FIRST_SMOOTHING * dim * run.pace
    # A sketch has few places only where its tag is slow, and there a longer τ misses nothing.
    places, readings = (
        np.bincount(tag, minlength=len(run.tags)) for tag in (sketch.tag, run.events[1])
    )
    smoothing = np.maximum(
        smoothing, _OF_THE_SKETCH * run.pace * readings / places.clip(1) * (places > 0)
    )
    smoothing = np.minimum(
        smoothing, (information * sketch.agility(len(run.tags)) + 1e-300) ** -0.25
    )
    knots = _knots(run, SPACING * smoothing[run.events[1]])
    known, count = run.known[knots.tag], len(knots.tag)
    path, heading = np.zeros((count, 2, dim)), np.zeros(count)
    path[:, 0] = np.where(np.isnan(known), sketch.at(*knots), known)
    for tag, wheels in run.wheels.items():
        span = knots.span(tag)
        heading[span] = wheels.heading_errors(knots.time[span], path[span, 0], run.size)
    unknowns = Unknowns(run, knots)
    shared = errors.variables(run, state, unknowns.n)
    fit = Fit(
        unknowns,
        Values(path, heading, state[0], np.zeros((len(run.wheels), len(WIDTHS)))),
        shared,
        errors=np.zeros(len(shared.names)),
        laws=laws,
        spare=[1.0 * rows for rows in present],
        q=(1 / (information * smoothing**4))[knots.tag, None].repeat(dim, axis=1),
        slip={tag: Slip.first(run.size) for tag in run.wheels},
        variance=(dim / (information * smoothing))[knots.tag],
        springs=np.zeros(count),
        last_step=np.zeros((count, dim)),
    )
    return _recrossed(fit)


def _first_laws(run: Run, state: Array, present: list[Array]) -> list[Law]:
    squares, laws = run.problem.costs(state)[0], []
    for span, rows, fitted in zip(run.problem.layout.spans, present, run.batch.fitted, strict=True):
        usual = float(np.median(squares[span][rows])) / _MEDIAN_SQUARE if rows.any() else 1.0
        laws.append(Law.first(max(usual, _QUIETEST if fitted else 1.0)))
    return laws


def _recrossed(fit: Fit) -> Fit:
    batch, problem = fit.run.batch, fit.run.problem
    if not batch.walls:
        return fit
    crossed = crossings(batch, problem, problem.layout.positions(fit.state))
    return replace(fit, shared=fit.shared.crossing(problem.layout, *crossed))


def settled(fit: Fit, stages: Sequence[Stage] = FROM_A_SKETCH, rounds: int = _MOST_ROUNDS) -> Fit:
    """After these stages, every round fits everything."""
    fit = descended(fit, _FIRST_STEPS)
    for done in range(rounds):
        before = fit.q
        fit, change = improved(_recrossed(fit), stages[done] if done < len(stages) else Stage())
        fit = replace(fit, q=np.maximum(fit.q, _least_q(fit)[:, None]))
        sought = fit.unknowns.columns.path[:, 0] >= 0
        change += _OF_Q * np.mean(np.log(fit.q / before)[sought]) ** 2
        spaced = _respaced(fit) if done % 2 == 0 and done else fit
        if spaced is fit and change < _SETTLED and done > len(stages):
            break
        fit = spaced
    return fit


def _information(run: Run, laws: list[Law]) -> Array:
    """(t,): what a second's readings say of each axis of a tag's position."""
    worth = np.array([1 / (law.variance[0] * law.tempering) for law in laws])
    return np.asarray(run.information @ worth)


def _least_q(fit: Fit) -> Array:
    knots, spacing = fit.unknowns.knots, np.full(len(fit.q), np.inf)
    spacing[knots.intervals] = np.diff(knots.time)[knots.intervals]
    return np.asarray((_STIFFEST * spacing) ** -4 / _information(fit.run, fit.laws)[knots.tag])


def _knots(run: Run, spacing: Array) -> Knots:
    """With this spacing at each event. Without anchors, one is at the pose that sets the frame."""
    group, tag, time = run.events
    widest = np.maximum(run.duration / _FEWEST_KNOTS, run.pace[tag])
    if run.offsets.sum() > run.statics:  # then each reading may add a clock, which widens the band
        widest = np.minimum(widest, _MOST_CLOCKED * run.pace[tag])
    knots = Knots.spaced(run.group, group, time, np.minimum(spacing, widest))
    if not run.batch.is_anchor.any():
        first, wheels = next(iter(run.wheels.items()))
        own = knots.time[knots.span(first)]
        nearest = knots.time == own[np.abs(own - wheels.time[0]).argmin()]
        knots.time[nearest & (run.group[knots.tag] == run.group[first])] = wheels.time[0]
    return knots


def _respaced(fit: Fit) -> Fit:
    """On other knots, if these are too few or far too many."""
    old, values, run = fit.unknowns.knots, fit.values, fit.unknowns.run
    _, tag, time = run.events
    q = np.where(np.isnan(run.known)[old.tag], fit.q, 0).max(axis=1)
    spacing = SPACING * (q * _information(run, fit.laws)[old.tag]) ** -0.25
    knots = _knots(run, spacing[old.at(tag, time).first])
    cubics = old.at(*knots)
    # A few knots more, where a tag turns, matter as much as many more along the whole path.
    crowded = np.bincount(cubics.first).max() > 2 * _RESPACED
    if not crowded and 1 / _RESPACED**2 < len(knots.tag) / len(old.tag) < _RESPACED:
        return fit
    path = np.stack([cubics.positions(values.path), cubics.velocities(values.path)], axis=1)
    share = cubics.position[:, 2]
    heading = values.heading[cubics.first] * (1 - share) + values.heading[cubics.first + 1] * share
    return replace(
        fit,
        unknowns=Unknowns(run, knots),
        values=values._replace(path=path, heading=heading),
        **{name: getattr(fit, name)[cubics.first] for name in ("q", "variance", "springs")},
        last_step=0 * path[:, 0],
    )
