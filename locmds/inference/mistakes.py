"""When a fit is bad, see whether another unit or convention would make it good."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates, Status
from locmds.inference.sample import among, surroundings
from locmds.models.kinds import BETWEEN_EDGES, KINDS
from locmds.models.signal import SPEEDS
from locmds.noise.variance import robust_factors
from locmds.problem.build import likelihood
from locmds.problem.problem import Problem
from locmds.problem.spread import spare_rows
from locmds.search.loop import search
from locmds.search.nodes import ON_STATION, RUNAWAY, move_nodes
from locmds.search.restarts import first_minimum

# Each guess costs a solve, so a larger network is sampled around a few of its anchors.
_MOST_NODES, _CENTRES = 600, 6
_MOST_SEARCHED = 30  # nodes: with more, the few that a start misplaces do not matter
# Typical misses, as shares of a link or in radians: of a poor fit, of one that fits, and one that
# is worth explaining if many nodes are bad as well.
_POOR, _FITS, _NOTICEABLE, _MANY_BAD = 0.08, 0.05, 0.01, 0.3
_FITS_THE_SIGMA = 9.0  # times a stated variance
_FAR_BETTER, _BY_CHANCE = 3.0, 0.01
_SPOILED = 0.7  # a mistake spoils nearly all readings, so the worst beyond this share are cut
_SHORTEST = 0.2  # of a typical link
_LENGTHS = {"mm": 0.001, "cm": 0.01, "ft": 0.3048, "km": 1000.0}
_TIMES = {  # in metres
    "seconds, of sound (--range-unit s --speed sound)": SPEEDS["sound"],
    "milliseconds, of sound (--range-unit ms --speed sound)": SPEEDS["sound"] * 1e-3,
    "seconds, of radio (--range-unit s --speed light)": SPEEDS["light"],
    "nanoseconds, of radio (--range-unit ns --speed light)": SPEEDS["light"] * 1e-9,
}
_UNITS = {f"{unit} (--range-unit {unit})": size for unit, size in _LENGTHS.items()} | _TIMES
_NODE_UNITS = {"feet": 0.3048, "inches": 0.0254, "centimetres": 0.01, "millimetres": 0.001}
_CONVENTION = "the angles were in the other convention (--angles math or compass)"
_ANGLES = "azimuth", "local_azimuth", "elevation", *BETWEEN_EDGES


class _Guess(NamedTuple):
    cause: str
    kinds: tuple[str, ...]  # that it bears on
    convert: Callable[[str, Array], Array] | None = None  # of their values
    node_unit: float = 1.0


_GUESSES = [
    *(
        _Guess(
            f"the ranges were in {unit}",
            ("range", "tdoa"),
            partial(lambda factor, _, v: v * factor, factor),
        )
        for unit, factor in _UNITS.items()
    ),
    *(
        _Guess(f"the nodes' coordinates were in {unit}", ("range", "tdoa"), node_unit=factor)
        for unit, factor in _NODE_UNITS.items()
    ),
    _Guess(
        _CONVENTION,
        ("azimuth", "local_azimuth", *BETWEEN_EDGES),
        lambda kind, v: np.pi / 2 * (kind == "azimuth") - v,
    ),
    _Guess("the azimuths had the opposite sign", ("azimuth",), lambda _, v: -v),
    _Guess("the elevations or TDoAs had the opposite sign", ("elevation", "tdoa"), lambda _, v: -v),
    _Guess("the angles were read at `to`, not at `from`", ("azimuth",), lambda _, v: v + np.pi),
    _Guess("the angles were in radians (--angle-unit rad)", _ANGLES, lambda _, v: np.degrees(v)),
    _Guess("the angles were in degrees, not radians", _ANGLES, lambda _, v: np.radians(v)),
]


def likely_mistakes(given: Batch, found: Estimates) -> tuple[list[str], bool]:
    """Findings for a batch of one trial, and whether a mistake was found."""
    batch, model, (setting, _), _ = found.solution
    if batch.surface:
        return [], False
    if found.faults and _mirrored(given, _misfit(batch, model.given, setting.state)):
        return [f"The readings would fit if {_CONVENTION}, or if anchors were swapped."], True
    bad = sum((found.status == s.code).sum() for s in (Status.INCONSISTENT, Status.UNDERDETERMINED))
    sources, now = np.count_nonzero(~batch.is_anchor), _misfit(batch, model.given, setting.state)
    blind = all(KINDS[name].model.angular for name in batch.readings)
    if now < _POOR and not (bad > _MANY_BAD * sources and (blind or now > _NOTICEABLE)):
        return [], False
    notes = ["Some bearings do not meet in front of their stations, or are too few."] * bool(
        bad and blind
    )
    if batch.nodes > _MOST_NODES:
        some = np.argsort(~batch.is_anchor, kind="stable")[:_CENTRES]
        batch = among(batch, surroundings(batch, some, _MOST_NODES // _CENTRES))
    scores = {guess.cause: _misfit_if(batch, guess) for guess in _GUESSES}
    least, spare = min(scores.values()), spare_rows(model.given).sum()
    # Each spare reading fits this much better by luck with a chance of about least / now.
    unlikely = min(least / max(now, _FITS), 1) ** spare < _BY_CHANCE if spare else bad == sources
    if not (least < _FITS and least < now / _FAR_BETTER and unlikely):
        return notes, False
    causes = [cause for cause, score in scores.items() if score <= 2 * least + _NOTICEABLE / 10]
    return [*notes, f"The readings would fit far better if {', or if '.join(causes)}."], True


def _mirrored(given: Batch, mended: float) -> bool:
    """Angles between edges that turn the other way give the mirror image, which swapped anchors can
    mimic. Says whether turning them back fits about as well as the anchors that were `mended`."""
    if given.readings.keys().isdisjoint(BETWEEN_EDGES):
        return False
    guess = next(guess for guess in _GUESSES if guess.cause == _CONVENTION)
    return _misfit_if(given, guess) < min(2 * mended + _NOTICEABLE / 10, _FITS)


def _misfit_if(batch: Batch, guess: _Guess) -> float:
    """One if the guess does not apply, or leaves the readings at odds with a stated sigma."""
    cause, kinds, convert, node_unit = guess
    if batch.readings.keys().isdisjoint(kinds):
        return 1.0
    changed = {
        kind: replace(r, value=convert(kind, r.value))
        for kind, r in batch.readings.items()
        if convert and kind in kinds
    }
    other = replace(
        batch,
        known=batch.known * node_unit,
        anchor_sigma=batch.anchor_sigma * node_unit,
        readings=batch.readings | changed,
        heading=np.pi / 2 - batch.heading if cause == _CONVENTION else batch.heading,
        bounds=None,
    )
    other = other.centred()[0]
    problem = likelihood(other)
    found = first_minimum(other, problem, restarts=False)
    if batch.nodes <= _MOST_SEARCHED:
        found = search(other, problem, found, [move_nodes])[0]
    # A sigma column shares the unit of its readings, so one that was changed may be wrong too.
    stated = ~batch.fitted & [name not in kinds for name in batch.readings]
    if (robust_factors(problem, found.state)[0, stated] > _FITS_THE_SIGMA).any():
        return 1.0
    return _misfit(other, problem, found.state)


def _misfit(batch: Batch, problem: Problem, state: Array) -> float:
    """The mean miss of the kind that fits worst. A node on a station misses fully, and so does
    one far off, unless by TDoA: a plane wave is a fair fit.

    A length's miss is a share of the link, but of no more than the site, since every node fits from
    far enough away. That of a TDoA or an angle is a share of their span, since tiny ones all fit.
    """
    lengths, size = problem.lengths(state)[0], problem.size[0, 0]
    anchors = batch.known[0, batch.is_anchor]
    site = np.ptp(anchors, axis=0).max() if len(anchors) > 1 else 0
    on_station, far = lengths < ON_STATION * size, lengths > RUNAWAY * size
    residuals, worst = np.abs(problem.residuals(state)[0]), 0.0
    for (name, readings), span in zip(batch.readings.items(), problem.layout.spans, strict=True):
        scale = np.minimum(np.maximum(lengths[span], _SHORTEST * size), site or np.inf)
        if readings.clock is not None:
            scale = np.minimum(scale, np.ptp(readings.value) + 1e-300)
        if KINDS[name].model.angular:
            scale = np.minimum(np.ptp(readings.value), 1) or 1
        misses = residuals[span] / scale
        absurd = on_station[span] | (far[span] & (readings.clock is None))
        misses = np.where(absurd, 1, np.minimum(misses, 1))
        if KINDS[name].unit != "decibels":
            ranks = np.arange(len(misses))
            cut = np.interp(_SPOILED * ranks[-1], ranks, np.sort(misses))  # np.quantile is slow
            worst = max(worst, np.minimum(misses, cut).mean())
    return float(worst)
