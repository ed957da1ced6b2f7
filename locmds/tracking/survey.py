"""Beacons placed from a path, and a path and its beacons from odometry alone."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.losses import Cauchy
from locmds.problem.build import spans
from locmds.problem.cut_out import cut_out
from locmds.problem.problem import Problem
from locmds.search.nodes import DISTINCT, descend, scattered_starts
from locmds.tracking.fit import Fit
from locmds.tracking.run import Run
from locmds.tracking.sketch import Sketch
from locmds.tracking.smoother import begun, first_state, settled
from locmds.tracking.wheels import Wheels

_CLEAR = 2.0  # of chi-square: for less, a beacon stays where it is
_ROUNDS = 6  # of each stage, which need only be near enough for the next
_FIRST_SHARE = 1 / 16  # of the readings: the most that a first stage takes, unless it goes nowhere
_FAR = 0.2  # of a typical link: a beacon that moves so far has found another minimum
_STAGE, _LEAST_GROWTH = 4.0, 1.1  # typical links that a stage adds, unless it has grown so little
_FIRST_WAY = 1.0  # typical links that the tag goes in that stage


def beacons_from(problem: Problem, state: Array, nodes: Array) -> tuple[Array, Array, Array]:
    """With all else held: each node's best place (k, d), its next best, and that one's excess."""
    best = problem.layout.positions(state)[0, nodes]
    second, excess = best.copy(), np.full(len(nodes), np.inf)
    for alone in cut_out(problem, state, 0 * nodes, nodes, 1):
        ends = [descend(alone, start) for start in (best[alone.chosen], *scattered_starts(alone))]
        places = np.stack([alone.position(end) for end, _ in ends], axis=1)
        costs, each = np.column_stack([cost for _, cost in ends]), np.arange(len(places))
        least = costs.argmin(axis=1)
        least[costs[:, 0] < costs[each, least] + _CLEAR] = 0
        apart = np.linalg.norm(places - places[each, least, None], axis=2) > DISTINCT * problem.size
        others = np.where(apart, costs - costs[each, least, None], np.inf)
        best[alone.chosen] = places[each, least]
        second[alone.chosen] = places[each, others.argmin(axis=1)]
        excess[alone.chosen] = others.min(axis=1)
    return best, second, excess


def resurveyed(fit: Fit) -> tuple[Array, bool]:
    """The static nodes' places (s, d) from a fit's paths, and whether any has moved far."""
    run, state = fit.run, fit.state
    places = run.problem.layout.positions(state)[0, : run.statics].copy()
    places[~run.heard & ~run.batch.is_anchor[: run.statics]] = np.nan
    if not len(run.beacons):
        return places, False
    variances = np.array([law.variance.mean() for law in fit.laws])[run.problem.layout.term_of]
    problem = replace(run.problem, weight=run.problem.weight / variances, loss=Cauchy())
    before = places[run.beacons]
    places[run.beacons] = beacons_from(problem, state, run.beacons)[0]
    return places, bool(
        np.linalg.norm(places[run.beacons] - before, axis=1).max() > _FAR * run.size
    )


def surveyed(run: Run, tag: int) -> tuple[Sketch, Array]:
    """One tag's path, and the places (s, d) of the static nodes that it hears, or NaN.

    Dead reckoning drifts, so the run is taken in stages, each a few links longer than the last. The
    anchors are sought like any beacon, and then bring the whole into their frame.
    """
    wheels, dim = run.wheels[tag], run.batch.dim
    own = run.problem.layout.members
    own = ((run.tag[own] == tag) | (own < run.statics)).all(axis=1) & (run.tag[run.row_node] == tag)
    times = np.sort(run.time[run.row_node[own]])
    moved = np.interp(_FIRST_WAY * run.size, wheels.travelled, wheels.time)
    count = max(int(_FIRST_SHARE * len(times)), int(times.searchsorted(moved)), 1)
    place = np.zeros((len(wheels.time), dim))
    place[:, 0], place[:, 1] = wheels.place.real, wheels.place.imag
    sketch = Sketch(np.full(len(place), tag), wheels.time, place)
    statics, heard = np.zeros((run.statics, dim)), np.zeros(run.statics, bool)
    while len(times):
        end = times[count] if count < len(times) else np.inf
        part = replace(run, wheels={tag: wheels.until(end)})
        part = part.with_batch(_unanchored(run.batch, own & (run.time[run.row_node] <= end)))
        problem = replace(part.problem, loss=Cauchy())
        heard, state = part.heard, first_state(part, sketch, statics)
        statics[heard] = beacons_from(problem, state, np.flatnonzero(heard))[0]
        fit = settled(begun(part, sketch, statics), rounds=_ROUNDS)
        sketch = _reckoned_on(fit, tag, wheels)
        statics = problem.layout.positions(fit.values.state)[: run.statics].copy()
        if count >= len(times):
            break
        further = np.interp(end, wheels.time, wheels.travelled) + _STAGE * run.size
        reached = int(
            times.searchsorted(np.interp(further, wheels.travelled, wheels.time, right=np.inf))
        )
        count = min(2 * count, max(reached, int(_LEAST_GROWTH * count) + 1))
    statics[~heard] = np.nan
    return _in_the_anchors_frame(run, sketch, statics)


def _unanchored(batch: Batch, rows: Array) -> Batch:
    """With only these rows, and with no node's place or heading known but for its height."""
    known, readings = batch.known.copy(), {}
    known[:, :, :2] = np.nan
    for (kind, given), span in zip(batch.readings.items(), spans(batch).values(), strict=True):
        usable = rows[span] & (kind != "azimuth")  # whose frame is not the odometry's
        readings[kind] = replace(given, value=np.where(usable, given.value, np.nan))
    unknown = np.full(batch.heading.shape, np.nan)
    return replace(
        batch,
        known=known,
        heading=unknown,
        readings=readings,
        anchor_sigma=0.0,
        bounds=None,
        walls=None,
    )


def _reckoned_on(fit: Fit, tag: int, wheels: Wheels) -> Sketch:
    """The fitted path, and beyond it the odometry with its fitted errors taken out."""
    knots, values = fit.unknowns.knots, fit.values
    tags = np.full(len(wheels.time), tag)
    place = knots.at(tags, wheels.time).positions(values.path)
    knot = knots.span(tag).start + fit.unknowns.steps[tag].first.max(initial=-1) + 1
    rest = wheels.time > knots.time[knot]
    onward = wheels.at(np.append(knots.time[knot], wheels.time[rest]))
    way = onward.corrected(values.heading[knot], values.wheels[0])
    place[rest] = values.path[knot, 0]
    place[rest, :2] += np.column_stack([way.real, way.imag])
    return Sketch(tags, wheels.time, place)


def _in_the_anchors_frame(run: Run, sketch: Sketch, statics: Array) -> tuple[Sketch, Array]:
    """By the turn, scale and shift in the plane that best suit the anchors that were heard."""
    known, plane = run.batch.known[0, : run.statics], [1, 1j]
    tied = np.isfinite(known[:, 0] + statics[:, 0])
    if not tied.any():
        return sketch, statics
    source, target = statics[tied, :2] @ plane, known[tied, :2] @ plane
    spread = source - source.mean()
    turn = np.vdot(spread, target) / np.vdot(spread, spread) if tied.sum() > 1 else 1.0
    for points in (sketch.place, statics):
        moved = (points[:, :2] @ plane - source.mean()) * turn + target.mean()
        points[:, 0], points[:, 1] = moved.real, moved.imag
    return sketch, statics
