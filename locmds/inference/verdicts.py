"""The one place that gives each node a status, and the covariance that the status vouches for."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates, Status
from locmds.inference.consistency import contradicted
from locmds.inference.covariance import hangs_on_the_path_loss, pinned_down, through_the_border
from locmds.inference.moments import second_moments
from locmds.models.geometry import wrap
from locmds.noise.fit import Fit, headroom, in_shared_units
from locmds.noise.model import FAINT, NoiseModel
from locmds.noise.patterns import Patterns, fit_patterns
from locmds.noise.variance import widening
from locmds.numerics.sums import finite_median
from locmds.problem.build import heading_nodes
from locmds.problem.gauge import Freedom, choose_frame, into_frame, move, pinned
from locmds.problem.spread import Spread, spread
from locmds.search.modes import Modes
from locmds.starts.traits import traits_of

# A mode of chance p at a Mahalanobis distance D is a second position if p D² exceeds this: for two
# equal ones, beyond two standard deviations. A nearer or fainter one only widens the covariance.
_SECOND_POSITION = 2.0
# In a sparse network one flip shifts many nodes a little, which their ellipses can take in: up to
# four standard deviations, and this share of a link.
_SECOND_POSITION_IF_SHIFTED, _SHIFT = 8.0, 0.5
_MOST_BLURRING = 4.0  # of a variance: doubt about a sigma does not make two positions one
_THINNEST = 1e-3  # of a covariance's trace: a gap may leave a surface, where it has no variance
_NO_HEADING = 10.0  # square radians


class Solution(NamedTuple):
    """What lies behind the verdicts."""

    batch: Batch  # as it was solved: centred, and with only the kinds that were used
    model: NoiseModel
    fit: Fit
    modes: Modes


def status_of(anchor: Array, placed: Array, inconsistent: Array, ambiguous: Array) -> Array:
    """Codes (trials, n). The first of these that holds wins."""
    rules = {
        Status.ANCHOR: anchor,
        Status.UNDERDETERMINED: ~placed,
        Status.INCONSISTENT: inconsistent,
        Status.AMBIGUOUS: ambiguous,
    }
    status = np.full(placed.shape, Status.UNIQUE.code, np.int8)
    for name, holds in reversed(rules.items()):
        np.copyto(status, name.code, where=holds)
    return status


def judge(batch: Batch, model: NoiseModel, fit: Fit, modes: Modes) -> Estimates:
    """covariance = (H⁻¹ + M' C M) t + what the model's bends and the other modes add.

    C is the second moment of the shared errors, and t allows for sigmas that were fitted.
    """
    (setting, assessed), layout, border = fit, model.given.layout, model.shared.border
    solution = Solution(batch, model, fit, modes)
    problem, state, found = model.problem(setting), setting.state, assessed.spread
    if not batch.is_anchor.any():
        freedom, frame = (
            Freedom.of(batch),
            choose_frame(problem, layout.positions(state), batch.frame),
        )
        alignment = into_frame(layout.positions(state), frame, freedom)
        state = move(problem, state, alignment)
        modes = modes._replace(gap=(modes.gap[:, None] @ alignment.rotation[modes.trial])[:, 0])
        problem = pinned(problem, state, frame, freedom)
        stretch = model.stretch(setting)[:, model.shared.term]
        found = in_shared_units(spread(problem, state, border), border, stretch)
    found = found._replace(moves=border.unpacked(found.moves))
    covariance, placed = pinned_down(problem, state, found)
    placed &= ~hangs_on_the_path_loss(model, problem, state) | batch.is_anchor
    inconsistent = contradicted(batch, model, fit)
    if setting.faulty.any():  # their readings were faint, and have a sigma of their own
        costs = layout.count_at_nodes(model.core(setting).costs(setting.state))
        own = costs / np.maximum(layout.count_at_nodes(model.present) - layout.dim, 1)
        covariance[setting.faulty] *= FAINT * np.maximum(own[setting.faulty], 1)[:, None, None]

    calibrated = assessed.effective_freedom > 0
    most, widened = headroom(model, setting), np.ones(batch.trials)
    if most is not None:
        widened = np.minimum(widening(assessed.effective_freedom), most)
    tempering = np.ones(batch.trials)
    if model.patterned:
        patterns = fit_patterns(model, fit, problem, state, found)
        covariance, tempering = _with_patterns(
            covariance, found, patterns, placed & ~batch.is_anchor
        )
    telling = np.minimum(widened, _MOST_BLURRING)[:, None, None, None] * covariance
    ambiguous, second, odds = _weigh(batch, modes, telling, calibrated)
    ambiguous &= placed & ~inconsistent
    covariance *= widened[:, None, None, None]
    scale = widened * tempering
    vouched = placed & ~inconsistent & ~ambiguous & ~batch.is_anchor & calibrated[:, None]
    wider = problem if most is None else replace(problem, weight=problem.weight / scale[:, None])
    covariance, sampled = second_moments(wider, state, covariance, found.dilution, vouched)
    odds[sampled[modes.trial, modes.node] & modes.same_readings] = 0  # the sample has those
    moment = assessed.shared_moment * widened[:, None, None]
    covariance += through_the_border(problem, found.moves, moment) * _response(
        found, covariance / scale[:, None, None, None]
    )
    covariance = _with_modes(covariance, modes, odds)

    positions = layout.positions(state).copy()
    if problem.bounds:
        positions += problem.outside(state)[0]
    positions[~placed] = covariance[~placed] = np.nan
    covariance[~calibrated[:, None] & ~batch.is_anchor] = np.nan
    heading, heading_variance = batch.heading.copy(), np.full(batch.heading.shape, np.nan)
    if layout.free_headings.any():
        nodes = heading_nodes(batch)[np.flatnonzero(layout.free_headings) - 1]
        variance = found.offset_variance[:, layout.free_headings]
        known = placed[:, nodes] & (variance < _NO_HEADING)
        turns = wrap(layout.offsets(state)[:, layout.free_headings])
        heading[:, nodes] = np.where(known, turns, np.nan)
        variance = variance * scale[:, None]
        heading_variance[:, nodes] = np.where(known & calibrated[:, None], variance, np.nan)
    return Estimates(
        positions,
        covariance,
        status_of(batch.is_anchor, placed, inconsistent, ambiguous),
        np.where(ambiguous[:, :, None], positions + second, np.nan),
        heading,
        heading_variance,
        np.append(setting.converged, np.ones((batch.trials, 1), bool), axis=1)[:, layout.node_part],
        solution,
    )


def _response(found: Spread, covariance: Array) -> Array:
    """A node moves with an error in proportion to its covariance. So where curvature holds it
    better than H says, the variance that an error causes is this share (trials, n, 1, 1)."""
    linear, real = (np.einsum("tnaa->tn", blocks) for blocks in (found.covariance, covariance))
    return np.asarray(np.minimum(real / (linear + 1e-300), 1)[:, :, None, None] ** 2)


def _with_patterns(
    covariance: Array, found: Spread, patterns: Patterns, counted: Array
) -> tuple[Array, Array]:
    """Also returns how many times noisier (trials,) independent readings would have to be."""
    total = patterns.white[:, None, None, None] * covariance
    total += patterns.covariance * _response(found, covariance)
    ratios = np.einsum("tnaa->tn", total) / (np.einsum("tnaa->tn", covariance) + 1e-300)
    return total, np.nan_to_num(finite_median(np.where(counted, ratios, np.nan)), nan=1)


def _weigh(
    batch: Batch, modes: Modes, covariance: Array, calibrated: Array
) -> tuple[Array, Array, Array]:
    """The nodes (trials, n) that have a second position, the gap to it, and the odds of each mode
    that is to widen a covariance instead."""
    ambiguous, second = np.zeros(covariance.shape[:2], bool), np.zeros(covariance.shape[:3])
    at, odds = (modes.trial, modes.node), np.exp(-np.abs(modes.excess) / 2)
    if not len(odds):
        return ambiguous, second, odds
    own = covariance[at]
    own = own + (_THINNEST * np.einsum("kaa->k", own) + 1e-300)[:, None, None] * np.eye(batch.dim)
    squares = np.vecdot(modes.gap, np.linalg.solve(own, modes.gap[:, :, None])[:, :, 0])
    shifted = np.linalg.norm(modes.gap, axis=1) < _SHIFT * batch.size[modes.trial, 0]
    limit = np.where(
        shifted & traits_of(batch).may_fold, _SECOND_POSITION_IF_SHIFTED, _SECOND_POSITION
    )
    apart = np.flatnonzero((squares * odds / (1 + odds) > limit) | ~calibrated[modes.trial])
    apart = apart[np.argsort(odds[apart], kind="stable")]  # so that the likeliest is written last
    ambiguous[modes.trial[apart], modes.node[apart]] = True
    second[modes.trial[apart], modes.node[apart]], odds[apart] = modes.gap[apart], 0
    return ambiguous, second, odds


def _with_modes(covariance: Array, modes: Modes, odds: Array) -> Array:
    """The sum of p (C + gap gap') over a node's modes, the reported one included."""
    if not odds.any():
        return covariance
    at, total, mixed = (modes.trial, modes.node), np.ones(covariance.shape[:2]), covariance.copy()
    moments = covariance[at] + modes.gap[:, :, None] * modes.gap[:, None]
    np.add.at(total, at, odds)
    np.add.at(mixed, at, odds[:, None, None] * moments)
    return np.asarray(mixed / total[:, :, None, None])


def condemned(batch: Batch, found: Estimates) -> Estimates:
    """With a mistake in the readings, a fit that looks good is good by chance."""
    placed = found.status != Status.UNDERDETERMINED.code
    status = status_of(batch.is_anchor, placed, placed, ~placed)
    return replace(found, status=status, other=np.full(found.other.shape, np.nan))
