"""A rough fit of many hypotheses at once, as the trials of one batch.

A *change* leaves one anchor out, or exchanges two. An anchor that is left out is then placed by its
own readings, or taken to be faulty. The best sets of changes grow by one while that pays.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, combinations, product

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.inference.anchors.evidence import Evidence, Weighed
from locmds.inference.anchors.faults import Fault, accused, all_misses, mended, rows_at
from locmds.models.losses import Capped, Cauchy, Huber
from locmds.noise.fit import settle
from locmds.noise.model import NoiseModel, Setting
from locmds.noise.robust import BEST_THIRD, in_sigmas, unbent
from locmds.noise.variance import robust_factors
from locmds.problem.build import likelihood
from locmds.problem.cut_out import cut_out
from locmds.problem.layout import Layout
from locmds.problem.minimise import minimise
from locmds.problem.problem import Problem
from locmds.search.nodes import descend, scattered_starts
from locmds.search.restarts import first_minimum

Changes = frozenset[Fault]  # to leave an anchor out is to take it for faulty

_BEAM = 2  # sets of changes that are grown: beside a second fault, the first may not rank first
_SCHEDULE = Huber(), Cauchy()  # the first pulls from afar, and the second lets outliers go
_STEPS = 10
_HELD = 1e6  # times the stiffest reading


def screen(evidence: Evidence, suspects: list[int]) -> list[Weighed]:
    """Hypotheses from best to worst. The one without faults is among them."""
    batch = evidence.batch
    single = list(_changes(batch, suspects))
    fresh: list[Changes] = [frozenset(), *(frozenset([change]) for change in single)]
    weighed, best = dict[Changes, list[Weighed]](), frozenset[Fault]()
    while fresh := [each for each in fresh if _leaves_a_frame(batch, each)]:
        weighed |= dict(zip(fresh, _weigh(evidence, fresh), strict=True))
        ranked = sorted(weighed, key=lambda each: min(w.score for w in weighed[each]))
        is_gross = any(min(weighed[ranked[0]], key=lambda each: each.score).gross)
        if ranked[0] == best or (len(ranked[0]) > 1 and not is_gross):
            break
        best = ranked[0]
        grown = (
            each | {change}
            for each in ranked[:_BEAM]
            for change in single
            if set(change.anchors).isdisjoint(accused(each))
        )
        fresh = [each for each in dict.fromkeys(grown) if each not in weighed]
    return sorted(chain(*weighed.values()), key=lambda each: each.rank)


def _changes(batch: Batch, suspects: list[int]) -> Iterator[Fault]:
    yield from (Fault("faulty", (node,)) for node in suspects)
    for pair in combinations(suspects, 2):
        yield Fault("swapped", pair)
        if "local_azimuth" in batch.readings and np.isfinite(batch.heading[0, pair]).all():
            yield Fault("swapped", pair, with_frames=True)


def _left_out(changes: Changes) -> list[int]:
    return sorted(accused(changes, "faulty"))


def _swaps(changes: Changes) -> list[Fault]:
    return sorted(change for change in changes if change.cause == "swapped")


def _leaves_a_frame(batch: Batch, changes: Changes) -> bool:
    """Most anchors must be right, or there is nothing to hold the others against."""
    return bool(2 * len(_left_out(changes)) < batch.is_anchor.sum())


def _changed(batch: Batch, changes: Changes) -> Batch:
    """Anchors stay in for the first fit if the others would leave every node a mirror image."""
    faults, left_out = _swaps(changes), _left_out(changes)
    if batch.is_anchor.sum() - len(left_out) > batch.dim:
        faults.append(Fault("faulty", tuple(left_out)))
    return mended(batch, faults)


def _weigh(evidence: Evidence, sets: list[Changes]) -> Iterator[list[Weighed]]:
    """For each set of changes, the hypotheses that it stands for."""
    model, setting = _rough_fit(evidence, sets)
    as_given, state = all_misses(evidence.problem, model, setting), setting.state.copy()
    if at := [(trial, node) for trial, changes in enumerate(sets) for node in _left_out(changes)]:
        trial, node = np.array(at).T
        some, place = np.unique(trial, return_inverse=True)
        state[some] = _with_anchors_free(model.core(setting).take(some), state[some], place, node)
    as_moved = all_misses(evidence.problem, model, setting._replace(state=state))
    positions = evidence.layout.positions(state)
    for k, changes in enumerate(sets):
        choices = [
            (Fault("moved", (node,), positions[k, node]), Fault("faulty", (node,)))
            for node in _left_out(changes)
        ]
        found = []
        for faults in product(*choices):
            faulty = [fault.anchors[0] for fault in faults if fault.cause == "faulty"]
            misses = np.where(rows_at(evidence.layout.members, faulty), as_given[k], as_moved[k])
            found.append(evidence.weigh((*_swaps(changes), *faults), state[k], misses))
        yield found


def _rough_fit(evidence: Evidence, sets: list[Changes]) -> tuple[NoiseModel, Setting]:
    """A trial for each set, fitted so that outliers do not bend it. The model has all readings."""
    each = [_changed(evidence.batch, changes) for changes in sets]
    whole = replace(
        evidence.batch.take(np.zeros(len(sets), int)),
        known=np.concatenate([one.known for one in each]),
        heading=np.concatenate([one.heading for one in each]),
        tilt=None if evidence.batch.tilt is None else np.array([one.tilt for one in each])[:, 0],
    )
    readings = {
        kind: replace(r, value=np.concatenate([one.readings[kind].value for one in each]))
        for kind, r in whole.readings.items()
    }
    batch, given = replace(whole, readings=readings), likelihood(whole)
    present = np.hstack([r.present for r in readings.values()])
    problem = replace(given, weight=given.weight * present)
    model = NoiseModel.of(batch, problem, shared_errors=False)
    found = first_minimum(batch, problem, restarts=False)
    setting = settle(model, model.plain(found.state, found.converged)).setting
    core = model.core(setting)
    state = unbent(core, setting.state, model.fitted)
    capped = replace(in_sigmas(core, state, model.fitted, quantile=BEST_THIRD), loss=Capped())
    state = minimise(capped, state, _STEPS).state
    factors = setting.factors * np.where(model.fitted, robust_factors(core, state), 1)
    return replace(model, given=given), setting._replace(state=state, factors=factors)


def _with_anchors_free(problem: Problem, state: Array, trials: Array, nodes: Array) -> Array:
    """The state in which each listed anchor has moved to suit its readings, in its own trial."""
    layout, free, state = problem.layout, problem.layout.free.copy(), state.copy()
    free[nodes] = True
    loose = replace(problem, layout=Layout(layout.terms, free, layout.free_offsets, len(state)))
    layout.positions(state)[trials, nodes] = _resect(
        replace(loose, bounds=None), state, trials, nodes
    )
    # One layout serves all trials, so a prior holds the anchors that only other trials free.
    held = np.zeros(state.shape)
    layout.positions(held)[:, nodes] = _HELD * problem.row_stiffness.max(axis=1)[:, None, None]
    loose = loose.with_prior(state.copy(), held)
    assert loose.prior is not None and loose.prior_weight is not None
    layout.positions(loose.prior)[trials, nodes] = layout.positions(state)[trials, nodes]
    layout.positions(loose.prior_weight)[trials, nodes] = problem.size[trials] ** -2
    for loss in _SCHEDULE:
        state = minimise(replace(loose, loss=loss), state, _STEPS).state
    return state


def _resect(problem: Problem, state: Array, trials: Array, nodes: Array) -> Array:
    """Where its own readings put each anchor (nodes, d), with its neighbours held."""
    layout, places = problem.layout, np.empty((len(nodes), problem.layout.dim))
    for alone in cut_out(problem, state, trials, nodes, 2 * layout.dim + 2):
        given = alone.position(alone.state)
        starts, count = np.stack([given, *scattered_starts(alone)], axis=1), len(given)
        copies = alone.take(np.repeat(np.arange(count), starts.shape[1]))
        points: Array = starts.reshape(-1, layout.dim)
        for loss in _SCHEDULE:
            end, cost = descend(copies._replace(problem=replace(copies.problem, loss=loss)), points)
            points = copies.position(end)
        points = points.reshape(starts.shape)
        # Of two mirror images, the one nearer to the given place is the likelier.
        prior = ((points - given[:, None]) ** 2).sum(axis=2) / alone.problem.size**2
        places[alone.chosen] = points[np.arange(count), (cost.reshape(count, -1) + prior).argmin(1)]
    return places
