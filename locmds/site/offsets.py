"""Range offsets and signal gains, from the same fit that surveys the nodes.

range = distance + offset + offset        rss = path loss + gain + gain
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.inference.findings import fitted_noise
from locmds.inference.mistakes import likely_mistakes
from locmds.inference.verdicts import Solution
from locmds.models.geometry import RANGE
from locmds.models.signal import per_neper
from locmds.noise.calibrating import OWN_PARTS, devices_differ
from locmds.noise.fit import assess, weigh
from locmds.noise.variance import widening
from locmds.problem.build import likelihood, path_loss_guess, spans
from locmds.search.restarts import first_minimum
from locmds.solvers.ml import MaximumLikelihood

# Guesses at the shortest true distance, as shares of the span of the ranges: from a crowd of
# devices to a few that are nearly equally far apart.
_SHORTEST = (0.05, 0.15, 0.4, 1.0)
_WILD = 0.02  # the share of ranges at each end that the span leaves out
_FAR_BETTER = 0.5  # of the misfit: an offset that gains less is within the fit's own reach
_UNSEEN = 1e-6  # of one reading's information: a combination of offsets with less is not shown
_INVOLVED = 1e-3  # the part that a device has in such a combination, beyond rounding


class Offsets(NamedTuple):
    """Of one kind of reading, for each device that has some."""

    nodes: Array  # one of the batch's for each device
    value: Array  # NaN where it is lost
    sd: Array
    lost: Array  # whether the readings cannot tell it from positions
    split: Array  # whether they show only its sums with others


class Survey(NamedTuple):
    found: Estimates
    offsets: dict[str, Offsets]  # by kind, in metres or decibels
    path_loss: dict[str, float]
    alike: bool  # whether the ranges show no clear difference between the devices
    mistakes: list[str]  # such as a wrong unit, with which the offsets mean nothing


def survey(batch: Batch) -> Survey:
    """For a batch of one trial."""
    gross = _gross_offset(batch.centred()[0]) if "range" in batch.readings else 0.0
    found = MaximumLikelihood().estimate(replace(_less(batch, gross), calibrating=True))
    offsets, path_loss, alike = {}, {}, False
    if "range" in batch.readings:
        ranges = _offsets(found.solution, "range")
        offsets["range"] = ranges._replace(value=ranges.value + gross / 2)
        alike = _alike(found.solution)
    if "rss" in batch.readings:
        gains, unit = _offsets(found.solution, "rss"), per_neper(path_loss_guess(batch)[1])
        offsets["rss"] = gains._replace(value=-unit * gains.value, sd=unit * gains.sd)
        path_loss = _path_loss(found.solution, unit)
    return Survey(found, offsets, path_loss, alike, _mistakes(batch, found))


def _less(batch: Batch, offset: float) -> Batch:
    if not offset:
        return batch
    ranges = batch.readings["range"]
    shorter = replace(ranges, value=ranges.value - offset)
    return replace(batch, readings=batch.readings | {"range": shorter})


def _gross_offset(batch: Batch) -> float:
    """A radio's delay may dwarf the distances, and no start would then lie near the layout. So the
    offset that all links share is first guessed, by how well a layout fits without it."""
    ranges = batch.readings["range"]
    extra = (ranges.value - RANGE.predict(ranges.links, batch.known))[0]
    shortest, longest = np.quantile(ranges.value, [_WILD, 1 - _WILD])
    guesses = [shortest - share * (longest - shortest) for share in _SHORTEST]
    if np.isfinite(extra).any():
        guesses = [np.nanmedian(extra)]
    misfits = [_misfit(_less(batch, guess)) for guess in guesses]
    far_better = min(misfits) < _FAR_BETTER * _misfit(batch)
    return float(guesses[np.argmin(misfits)]) if far_better else 0.0


def _misfit(batch: Batch) -> float:
    problem = likelihood(batch)
    misses = problem.residuals(first_minimum(batch, problem, restarts=False).state)
    return float(np.abs(misses[0, spans(batch)["range"]]).mean())


def _mistakes(batch: Batch, found: Estimates) -> list[str]:
    """A mistake must explain the readings as they came far better than the offsets do."""
    model, setting = found.solution.model, found.solution.fit.setting
    corrected = replace(model, given=model.core(setting))
    solution = found.solution._replace(batch=batch, model=corrected)
    findings, mistaken = likely_mistakes(batch, replace(found, solution=solution))
    return findings if mistaken else []


def _offsets(solution: Solution, kind: str) -> Offsets:
    """In the unit of the kind's model. Each end of a link gets half of a common range offset."""
    batch, model, (setting, assessed) = solution.batch, solution.model, solution.fit
    shared, term = model.shared, list(batch.readings).index(kind)
    own = np.flatnonzero(shared.names == OWN_PARTS[kind])
    totals = (
        np.eye(len(shared.names))[own] + ((shared.names == "offset") & (shared.term == term)) / 2
    )
    value = totals @ assessed.shared[0]
    # An offset that was too doubtful to apply may be real, so the sd does without that caution.
    impartial = replace(model, shared=replace(shared, prior=0 * shared.prior))
    even = assess(impartial, setting, model.problem(setting))
    variance = np.vecdot(totals @ even.shared_moment[0], totals)
    variance += (totals @ even.shared[0] - value) ** 2
    noise = model.sigma[0, term] ** 2 * setting.factors[0, term]
    if assessed.effective_freedom[0] == 0:  # then only the scatter of repeats shows the noise
        variance *= ((kind == "range" and batch.readings[kind].jitter) or np.nan) / noise
    else:
        variance *= widening(assessed.effective_freedom[0])

    strengths, axes = np.linalg.eigh(assessed.summary.information[0][np.ix_(own, own)])
    unseen = axes[:, strengths * noise < _UNSEEN]
    rows = model.present[0] & (model.given.layout.term_of == term)
    ends = shared.border.columns[rows, 2:4] - own[0]
    sum_is_shown = np.linalg.norm(unseen[ends[:, 0]] + unseen[ends[:, 1]], axis=1) < _INVOLVED
    lost = np.bincount(ends[sum_is_shown].ravel(), minlength=len(own)) == 0
    alone = np.linalg.norm(unseen, axis=1) < _INVOLVED
    sd = np.where(alone, np.sqrt(variance), np.nan)
    return Offsets(shared.owner[own], np.where(lost, np.nan, value), sd, lost, ~alone & ~lost)


def _alike(solution: Solution) -> bool:
    shared, (setting, assessed) = solution.model.shared, solution.fit
    chances = weigh(solution.model, setting, assessed.summary).chances[0]
    return bool(chances @ devices_differ(shared.widths, shared.names) < 0.5)


def _path_loss(solution: Solution, unit: float) -> dict[str, float]:
    """As stated or fitted. The p0 that `locate` reports has the links' mean gain in it."""
    batch, shared = solution.batch, solution.model.shared
    fitted, values = fitted_noise(solution), solution.fit.setting.shared
    if "rss p0" in fitted:
        gains = shared.border.added(values * (shared.names == OWN_PARTS["rss"]))[
            0, spans(batch)["rss"]
        ]
        fitted["rss p0"] += unit * gains.mean()
    stated = {"p0": batch.path_loss.p0, "exponent": batch.path_loss.exponent}
    return {
        name: fitted.get(f"rss {name}", np.nan) if value is None else value
        for name, value in stated.items()
    }
