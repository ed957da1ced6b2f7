"""When a fit is bad, see whether another unit or convention would make it good."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates, Status
from locmds.models.geometry import RANGE
from locmds.noise.fit import Fit
from locmds.problem.build import likelihood
from locmds.problem.problem import Problem
from locmds.search.loop import search
from locmds.starts.first import first_minimum

_MOST_READINGS = 20_000  # each guess costs a solve
_LENGTHS = {"mm": 0.001, "cm": 0.01, "ft": 0.3048, "km": 1000.0}
_CONVENTION = "the angles were in the other convention (--angles math or compass)"
_GUESSES: list[tuple[str, tuple[str, ...], Callable[[str, Array], Array]]] = [
    *(
        (
            f"the ranges were in {unit} (--range-unit {unit})",
            ("range", "tdoa"),
            lambda _, v, k=factor: v * k,
        )
        for unit, factor in _LENGTHS.items()
    ),
    (
        _CONVENTION,
        ("azimuth", "local_azimuth"),
        lambda kind, v: np.pi / 2 * (kind == "azimuth") - v,
    ),
    ("the azimuths had the opposite sign", ("azimuth",), lambda _, v: -v),
    ("the elevations or TDoAs had the opposite sign", ("elevation", "tdoa"), lambda _, v: -v),
    ("the angles were read at `to`, not at `from`", ("azimuth",), lambda _, v: v + np.pi),
    (
        "the angles were in radians (--angle-unit rad)",
        ("azimuth", "local_azimuth", "elevation"),
        lambda _, v: np.degrees(v),
    ),
    (
        "the angles were in degrees, not radians",
        ("azimuth", "local_azimuth", "elevation"),
        lambda _, v: np.radians(v),
    ),
]


def likely_mistakes(batch: Batch, found: Estimates, fit: Fit) -> tuple[list[str], bool]:
    """Findings for a batch of one trial, and whether a mistake was found."""
    if len(fit.problem.layout.model) > _MOST_READINGS or batch.surface:
        return [], False
    bad = np.isin(found.status, [Status.INCONSISTENT.code, Status.UNDERDETERMINED.code]).sum()
    offset = abs(np.nan_to_num(fit.fitted.get("range offset", [0])[0])) / batch.size
    now = max(_misfit(fit.problem, fit.state), offset)
    blind = not batch.readings.keys() & {"range", "rss", "tdoa"}
    if now < 0.08 and not (bad > 0.3 * (~batch.is_anchor).sum() and (blind or now > 0.01)):
        return [], False
    now, scores = max(now, 0.05), {}
    for cause, kinds, convert in _GUESSES:
        changed = {
            k: replace(r, value=convert(k, r.value))
            for k, r in batch.readings.items()
            if k in kinds
        }
        if changed:
            heading = np.pi / 2 - batch.heading if cause is _CONVENTION else batch.heading
            other = replace(
                batch, readings=batch.readings | changed, heading=heading, bounds=None
            ).centred()[0]
            problem = likelihood(other)
            state, cost = first_minimum(other, problem, restarts=False)
            if batch.nodes <= 30:
                state = search(problem, state, cost, other)[0]
            scores[cause] = _misfit(problem, state)
    notes = []
    if bad and blind:
        notes.append("Some bearings do not meet in front of their stations, or are too few.")
    good = [cause for cause, score in scores.items() if score < now / 3]
    likeliest = [cause for cause in good if scores[cause] < 2 * min(scores.values()) + 1e-3]
    return notes + [
        f"The readings would fit far better if {cause}." for cause in likeliest[:1]
    ], bool(good)


def _misfit(problem: Problem, state: Array) -> float:
    """The mean miss as a share of the links' lengths. A node on a station or far off misses
    fully."""
    layout = problem.layout
    lengths = np.linalg.norm(
        np.diff(layout.positions(state)[0, layout.links], axis=1)[:, 0], axis=1
    )
    misses = np.abs(problem.residuals(state)[0]) / np.where(
        layout.angular, 1, np.maximum(lengths, 0.2 * layout.size)
    )
    absurd = (lengths < 1e-3 * layout.size) | (lengths > 1e3 * layout.size)
    misses = np.where(absurd, 1, np.minimum(misses, 1))
    for _, rows in layout.by_model:
        if len(misses[rows]) > 300:  # a mistake would spoil nearly all of them
            misses[rows] = np.minimum(misses[rows], np.quantile(misses[rows], 0.7))
    used = layout.angular | (layout.model == RANGE)
    return float(np.mean(misses[used])) if used.any() else 0.0
