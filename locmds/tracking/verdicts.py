"""Where each tag is at any time, and each static node, with a covariance and a status."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.estimate import Status
from locmds.inference.verdicts import status_of
from locmds.models.odds import AS_GOOD
from locmds.noise.model import SET_ASIDE
from locmds.noise.variance import SOME_FREEDOM
from locmds.numerics.sums import sum_by
from locmds.problem.problem import Problem
from locmds.tracking.fit import Fit
from locmds.tracking.pipeline import Tracks
from locmds.tracking.posterior import Posterior
from locmds.tracking.scale import rescaling
from locmds.tracking.sketch import Sketch
from locmds.tracking.survey import beacons_from
from locmds.tracking.symmetry import has_a_frame, mirrored

_SECOND_POSITION = 4.0  # a squared Mahalanobis distance; a nearer course only widens the covariance
_THINNEST = 1e-9  # of a covariance's trace: a known height has no variance
_LOST = 100.0  # typical links, for an sd: such a position says nothing
_NEARBY, _MOST_ASIDE = (
    8,
    0.6,
)  # readings on either side, and the share of them that may be set aside


class Judged(NamedTuple):
    positions: Array
    velocities: Array
    covariance: Array
    status: Array  # codes
    other: Array


def judge(tracks: Tracks, posterior: Posterior, tag: Array, time: Array) -> Judged:
    """The static nodes, and then these tags at these times."""
    knots, beacons = _contradicted(tracks)
    parts = _statics(tracks, posterior, beacons), _paths(tracks, posterior, tag, time, knots)
    found = Judged(*map(np.concatenate, zip(*parts, strict=True)))
    factor, variance = rescaling(tracks.fit)
    if factor != 1 or variance:
        for lengths in (found.positions, found.velocities, found.other):
            lengths[:, :2] *= factor
        found.covariance[:, :2, :2] += variance * np.einsum(
            "na,nb->nab", *[found.positions[:, :2]] * 2
        )
    return found


def _statics(tracks: Tracks, posterior: Posterior, inconsistent: Array) -> Judged:
    run, state = tracks.fit.run, tracks.fit.state
    positions = run.problem.layout.positions(state)[0, : run.statics]
    anchor, covariance = run.batch.is_anchor[: run.statics], posterior.of_statics()
    other = np.full(positions.shape, np.nan)
    if len(nodes := run.beacons):
        _, second, excess = beacons_from(_as_fitted(tracks, state), state, nodes)
        other[nodes] = np.where((excess < AS_GOOD)[:, None], second, np.nan)
    if tracks.sample and _hangs_on_a_choice(tracks):
        sampled = tracks.sample.found.other[0, : run.statics]
        other = np.where(np.isnan(other) & ~anchor[:, None], sampled, other)
    placed = anchor | (run.heard & (np.einsum("naa->n", covariance) < run.size**2))
    found = Judged(positions, positions * np.nan, covariance, anchor, other)
    return _judged(tracks, found, anchor, placed, inconsistent)


def _paths(
    tracks: Tracks, posterior: Posterior, tag: Array, time: Array, contradicted: Array
) -> Judged:
    fit, run = tracks.fit, tracks.fit.run
    cubics, free = fit.unknowns.knots.at(tag, time), np.isnan(run.known)[tag]
    q, covariance = (
        np.maximum(fit.q[cubics.first], _usual_q(fit)[tag]) * free,
        posterior.of_paths(cubics),
    )
    # Too few links hold a tag to a curve, along which the linear model does not see it slide.
    blind = np.where(np.isin(tag, list(run.wheels)), 0, tracks.snapshots.blind_time(tag, time))
    sliding = q * blind[:, None] ** 3 / 3
    unseen = q * cubics.variance[:, None]
    np.einsum("naa->na", covariance)[:] += np.maximum(unseen, sliding)
    placed = np.einsum("naa->n", covariance) < (_LOST * run.size) ** 2
    placed &= sliding.max(axis=1) < run.size**2
    # A cubic keeps its velocity through any gap, whereas a tag stays about the site.
    cubics = cubics.coasting(1 / (1 + unseen.max(axis=1) / run.size**2))
    positions = cubics.positions(fit.values.path)
    if run.batch.bounds:
        positions += run.batch.bounds.way_back(positions) * free
    other = np.full(positions.shape, np.nan)
    if tracks.second:
        tied = tracks.second.as_good[cubics.first] | tracks.second.as_good[cubics.first + 1]
        other[tied] = cubics.positions(tracks.second.path)[tied]
    if tracks.sample and _hangs_on_a_choice(tracks):
        other = np.where(np.isnan(other), positions + _gaps_of_the_sample(tracks, tag, time), other)
    found = Judged(positions, cubics.velocities(fit.values.path), covariance, placed, other)
    nobody = np.zeros(len(tag), bool)
    return _judged(tracks, found, nobody, placed, contradicted[cubics.first])


def _as_fitted(tracks: Tracks, state: Array) -> Problem:
    """The run's problem, with the fit's misses and weights at this state."""
    problem, health = tracks.fit.run.problem, tracks.health
    target = problem.target.copy()
    target[0, :, 0] += (health.misses - problem.residuals(state)[0]) * ~problem.layout.angular
    return replace(problem, target=target, weight=health.weight[None] / tracks.fit.persistence)


def _usual_q(fit: Fit) -> Array:
    """(t, d). In a gap a tag may do what it did at any other time, or cross the site in the time
    that the run takes."""
    tag, run = fit.unknowns.knots.tag, fit.run
    mean = sum_by(tag, fit.q.T, len(run.tags)).T / np.bincount(tag)[:, None]
    return np.asarray(np.maximum(mean, run.size**2 / run.duration**3))


def _judged(
    tracks: Tracks, found: Judged, anchor: Array, placed: Array, inconsistent: Array
) -> Judged:
    """With its statuses, and NaN for what those do not vouch for."""
    positions, velocities, covariance, _, other = found
    placed = placed & (anchor | has_a_frame(tracks.fit.run))
    other = np.where(np.isnan(other) & ~anchor[:, None], mirrored(tracks.fit.run, positions), other)
    rows, ambiguous = np.flatnonzero(placed & np.isfinite(other[:, 0])), np.zeros(len(other), bool)
    gaps, own = (other - positions)[rows], covariance[rows]
    own += (_THINNEST * np.einsum("naa->n", own) + 1e-300)[:, None, None] * np.eye(own.shape[1])
    squares = np.vecdot(gaps, np.linalg.solve(own, gaps[:, :, None])[:, :, 0])
    ambiguous[rows] = squares > _SECOND_POSITION
    covariance[rows] += (gaps[:, :, None] * gaps[:, None] / 2) * ~ambiguous[rows, None, None]
    inconsistent = inconsistent | bool(tracks.mistakes)
    other[~ambiguous | inconsistent] = np.nan
    positions[~placed] = velocities[~placed] = covariance[~placed] = np.nan
    if tracks.fit.run.batch.fitted.any() and tracks.fit.freedom < SOME_FREEDOM:
        covariance[~anchor] = np.nan
    return found._replace(status=status_of(anchor, placed, inconsistent, ambiguous), other=other)


def _contradicted(tracks: Tracks) -> tuple[Array, Array]:
    """The intervals (k,) around which most readings are set aside. A beacon (s,) heard there
    may be in the wrong place, and then so is every interval that hears it."""
    unknowns, run = tracks.fit.unknowns, tracks.fit.run
    present = tracks.health.weight > 0
    aside, counts = (
        np.append(0, unknowns.sum_at_knots(rows).cumsum())
        for rows in (present & (tracks.health.trusts < SET_ASIDE), present)
    )
    low = (counts.searchsorted(counts[:-1] - _NEARBY, "right") - 1).clip(0)
    high = counts.searchsorted(counts[1:] + _NEARBY).clip(max=len(counts) - 1)
    knots = aside[high] - aside[low] > _MOST_ASIDE * (counts[high] - counts[low])
    beacons, layout = np.zeros(run.batch.nodes, bool), run.problem.layout
    if len(run.beacons):
        there = present & np.append(knots, False)[unknowns.knot_of_row]
        beacons[run.beacons] = layout.count_at_nodes(there[None])[0, run.beacons] > _NEARBY
        knots |= unknowns.sum_at_knots(present & beacons[layout.members].any(axis=1)) > 0
    return knots, beacons[: run.statics]


def _hangs_on_a_choice(tracks: Tracks) -> bool:
    """Whether the sample's second positions come from a choice that no path can settle: of which
    anchor is wrong, or of a mirror image of beacons and tags together."""
    assert tracks.sample
    found, first = tracks.sample.found, tracks.sample.sweeps.statics
    mirrored = np.mean(found.status[0, first:] == Status.AMBIGUOUS.code) > 0.5
    beacons = (found.status[0, :first] == Status.AMBIGUOUS.code).any()
    return bool((mirrored and beacons) or not all(fault.mended for fault in tracks.faults))


def _gaps_of_the_sample(tracks: Tracks, tag: Array, time: Array) -> Array:
    assert tracks.sample
    sweeps, found = tracks.sample
    gaps = np.nan_to_num(found.other - found.positions)[0, sweeps.statics :]
    order = np.argsort(sweeps.tag, kind="stable")
    return Sketch(sweeps.tag[order], sweeps.time[order], gaps[order]).at(tag, time)
