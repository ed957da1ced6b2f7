"""What a user should know about one solved network, in plain words."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.convert import Conversion
from locmds.core.estimate import AnchorFault, Estimate, Status
from locmds.errors import listed
from locmds.inference.verdicts import Solution
from locmds.inference.walls import wall_findings
from locmds.models.kinds import KINDS
from locmds.models.signal import per_neper
from locmds.noise.model import SET_ASIDE
from locmds.noise.shared import Shared, named
from locmds.noise.variance import SOME_FREEDOM
from locmds.problem.build import path_loss_guess, spans

_STATUS_MEANINGS = {
    Status.AMBIGUOUS: "another position fits about as well",
    Status.INCONSISTENT: "the readings contradict each other, and no culprit can be singled out",
    Status.UNDERDETERMINED: "the readings do not pin them down",
}
_MEANINGS_FOR_OTHERS = _STATUS_MEANINGS | {
    Status.INCONSISTENT: "the solver's positions do not fit the readings",
    Status.UNDERDETERMINED: "the solver, or the readings that it uses, do not pin them down",
}
_CAUSES = {
    "moved": "anchor {} is not at its given place",
    "swapped": "anchors {} and {} are swapped",
    "faulty": "anchor {} is faulty",
}
_MENDS = {
    "moved": "The readings show that {}: they put it at {}. That place was used.",
    "swapped": "The readings show that {}. Each was given the other's place.",
    "faulty": "The readings show that {}: its own fit no place, and were set aside.",
}
_CLEARLY = 4.0  # standard deviations


def fitted_noise(solution: Solution) -> dict[str, float]:
    """What was fitted to a batch of one trial, by name, in the readings' own units."""
    batch, model, (setting, assessed), _ = solution
    shown = model.fitted & (assessed.freedom[0] > SOME_FREEDOM)
    sigma = np.where(shown, model.sigma[0] * np.sqrt(setting.factors[0]), np.nan)
    layout, clock = model.given.layout, 0.0
    if "rss" in batch.readings:
        clock = layout.offsets(setting.state)[0, layout.offset[spans(batch)["rss"].start]]
    found = named_noise(batch, model.shared, setting.shared[0], sigma, clock)
    if assessed.summary.freedom[0] + SOME_FREEDOM < model.shared.path_loss.sum():
        return {
            name: value for name, value in found.items() if name not in ("rss p0", "rss exponent")
        }
    return found


def named_noise(
    batch: Batch, shared: Shared, values: Array, sigma: Array, clock: float
) -> dict[str, float]:
    """From the shared errors' values (k,), each kind's sigma or NaN, and a sole receiver's p0."""
    found, stretch = dict[str, float](), shared.stretch(values[None], len(sigma))[0]
    added = shared.border.added(values[None] * ~named(shared.names, "wall", "walls"))[0]
    for term, (name, span) in enumerate(spans(batch).items()):
        p0, exponent = path_loss_guess(batch) if name == "rss" else (np.zeros((1, 1)), 0.0)
        unit, offset = per_neper(exponent) if name == "rss" else 1.0, added[span].mean()
        if np.isfinite(sigma[term]):
            found[f"{name} sigma"] = unit * sigma[term]
        if name != "rss":
            errors = {f"{name} offset": offset, f"{name} scale": stretch[term] - 1}
            found |= {label: value for label, value in errors.items() if value}
            continue
        if batch.path_loss.p0 is None:
            found["rss p0"] = p0[0, 0] - unit * (offset - stretch[term] * clock)
        if batch.path_loss.exponent is None:
            found["rss exponent"] = exponent * stretch[term]
    return {name: float(value) for name, value in found.items()}


def findings(
    conversion: Conversion, estimate: Estimate, converged: Array, best_fit: bool = True
) -> list[str]:
    """`best_fit` says that the positions are those of maximum likelihood."""
    found, batch = list[str](), conversion.batch
    for status, meaning in (_STATUS_MEANINGS if best_fit else _MEANINGS_FOR_OTHERS).items():
        if len(nodes := np.flatnonzero(estimate.status == status.value)):
            names = listed((_name(estimate, k) for k in nodes[:5]), len(nodes))
            found.append(f"{status.title()} ({meaning}): {names}.")
    if len(nodes := np.flatnonzero(~converged & np.isin(estimate.status, ["unique", "ambiguous"]))):
        names = listed((_name(estimate, k) for k in nodes[:5]), len(nodes))
        found.append(f"The solver ran out of steps before it converged on: {names}.")
    found += _side_of_the_anchors(batch, estimate)
    if best_fit:
        found += [*_impossible_pairs(conversion, estimate), *_set_aside(estimate.residuals)]
    found += _fitted(batch, estimate)
    if (np.isfinite(estimate.positions) & np.isnan(estimate.sd)).any():
        found.append(
            "The standard deviations are empty: no reading is redundant and no sigma was stated."
        )
    if not batch.is_anchor.any() and not batch.frame:
        origin = estimate.ids[
            int(np.nan_to_num(np.abs(estimate.positions[:, :2]).sum(axis=1), nan=np.inf).argmin())
        ]
        found.append(
            f"There are no anchors, so the frame is arbitrary, with {origin} at its origin. A "
            "frame can be named."
        )
    return found


def range_free_findings(estimate: Estimate) -> list[str]:
    found = [
        "Only hop counts were used. They fit a whole region, so each position is ambiguous and "
        "has no standard deviation."
    ]
    if len(nodes := np.flatnonzero(estimate.status == Status.UNDERDETERMINED)):
        names = listed((_name(estimate, k) for k in nodes[:5]), len(nodes))
        found.append(f"Underdetermined (links lead to too few anchors): {names}.")
    return found


def track_findings(batch: Batch, estimate: Estimate) -> list[str]:
    assert estimate.times is not None
    found, start = [], np.min(estimate.times, initial=np.inf, where=np.isfinite(estimate.times))
    for status, meaning in _STATUS_MEANINGS.items():
        if len(rows := np.flatnonzero(estimate.status == status.value)):
            times: dict[Any, list[float]] = {}
            since = (estimate.times[rows] - start).tolist()
            for row, time in zip(rows.tolist(), since, strict=True):
                times.setdefault(estimate.ids[row], []).append(time)
            names = listed((_stretch(*each) for each in islice(times.items(), 5)), len(times))
            found.append(f"{status.title()} ({meaning}): {names}.")
    found += [*_side_of_the_anchors(batch, estimate), *_set_aside(estimate.residuals)]
    return [*found, *_fitted(batch, estimate)]


def _stretch(name: Any, times: list[float]) -> str:
    if np.isnan(times[0]):
        return str(name)
    if len(times) == 1:
        return f"{name}, {times[0]:.4g} s after the first row"
    return f"{name} in {len(times):,} rows, {min(times):.4g} to {max(times):.4g} s after the first"


def _fitted(batch: Batch, estimate: Estimate) -> Iterator[str]:
    if estimate.noise:
        yield f"Fitted: {', '.join(f'{k} {_shown(k, v)}' for k, v in estimate.noise.items())}."
    yield from wall_findings(estimate.walls, batch.walls)


def wrong_anchors(estimate: Estimate) -> list[str]:
    """A finding for each fault that was mended, and one for those that cannot be ruled out."""
    mended = [fault for fault in estimate.faults if fault.mended]
    found = [
        _MENDS[fault.cause].format(_fault(estimate, fault), _place(estimate, fault))
        for fault in mended
    ]
    if rivals := [_fault(estimate, fault) for fault in estimate.faults if not fault.mended]:
        condition = "if instead" if mended else "if"
        found.append(f"The readings fit about as well {condition} {', or if '.join(rivals)}.")
    return found


def _fault(estimate: Estimate, fault: AnchorFault) -> str:
    return _CAUSES[fault.cause].format(*(estimate.ids[row] for row in fault.rows))


def _place(estimate: Estimate, fault: AnchorFault) -> str:
    """Where the readings put an anchor. A single wrong coordinate suggests a slip of the pen."""
    row = fault.rows[0]
    decimals = (7, 7, 2) if estimate.geographic else (2, 2, 2)
    place = ", ".join(f"{x:z.{n}f}" for x, n in zip(estimate.other[row], decimals, strict=False))
    if estimate.geographic:
        return f"({place})"
    gap = np.abs(estimate.other[row] - estimate.positions[row])
    if len(axes := np.flatnonzero(gap > _CLEARLY * estimate.sd[row])) == 1:
        return f"({place}), so its {'xyz'[axes[0]]} is {gap[axes[0]]:.2f} m off"
    return f"({place}), which is {np.linalg.norm(gap):.2f} m away"


def _side_of_the_anchors(batch: Batch, estimate: Estimate) -> Iterator[str]:
    """If nodes are ambiguous because all anchors are at one height, the option that settles it."""
    if batch.dim < 3 or batch.surface or not batch.is_anchor.any():
        return
    heights, nodes = batch.known[0, batch.is_anchor, 2], estimate.status == Status.AMBIGUOUS
    low, high = np.sort([estimate.positions[nodes, 2], estimate.other[nodes, 2]], axis=0)
    if count := np.count_nonzero((low < heights.min()) & (high > heights.max())):
        level = f"{np.median(heights):z.2f}"
        yield (
            f"All anchors are at a height of about {level} m, so {count} of the nodes could be "
            f"below or above them. If the anchors are on the ceiling, give --z-max {level}; if on "
            f"the floor, --z-min {level}."
        )


def _name(estimate: Estimate, node: Any) -> str:
    epoch = estimate.epochs[node] if estimate.epochs else None
    return f"{estimate.ids[node]}" + (f" (epoch {epoch})" if epoch is not None else "")


def _shown(name: str, value: float, digits: int = 3) -> str:
    if name.endswith("scale"):
        return f"{100 * value:+.{digits}g} %"
    if name == "odometry drift":
        return f"{np.degrees(value):+.{digits}g} degrees a second"
    if KINDS[name.split()[0]].unit == "angle":
        return f"{np.degrees(value):.{digits}g} degrees"
    unit = {"rss sigma": " dB", "rss exponent": ""}.get(name, " dBm" if "rss" in name else " m")
    return f"{value:.{digits}g}{unit}"


def _set_aside(table: dict[str, Array]) -> Iterator[str]:
    rows, total = np.flatnonzero(table["weight"] < SET_ASIDE), len(table["weight"])
    if len(rows):
        worst = rows[np.argsort(-np.abs(table["residual"][rows]), kind="stable")[:8]]
        shown = (
            f"{table['from'][k]} to {table['to'][k]} "
            f"{_shown(table['kind'][k], table['reading'][k], 7)}"
            for k in worst
        )
        yield f"Set aside {len(rows)} of {total} readings: {listed(shown, len(rows))}."


def _impossible_pairs(conversion: Conversion, estimate: Estimate) -> Iterator[str]:
    """For the first few inconsistent nodes, the two ranges to anchors that fit together worst."""
    batch, ranges = conversion.batch, conversion.batch.readings.get("range")
    if ranges is None:
        return
    for node in np.flatnonzero(estimate.status == Status.INCONSISTENT)[:3]:
        row, end = np.nonzero(ranges.links == node)
        others, values = ranges.links[row, 1 - end], ranges.value[0, row]
        anchors, values = others[batch.is_anchor[others]][:50], values[batch.is_anchor[others]][:50]
        apart = np.linalg.norm(batch.known[0, anchors, None] - batch.known[0, anchors], axis=2)
        np.fill_diagonal(apart, np.nan)
        for word, combined, sign in (
            ("differ by", np.abs(values[:, None] - values), 1),
            ("add up to", values[:, None] + values, -1),
        ):
            excess = np.nan_to_num(sign * (combined - apart))
            if excess.max(initial=0) > 0:
                a, b = np.unravel_index(excess.argmax(), excess.shape)
                yield (
                    f"{batch.ids[int(anchors[a])]} and {batch.ids[int(anchors[b])]} are "
                    f"{apart[a, b]:.3g} "
                    "m apart, "
                    f"but their ranges to {_name(estimate, node)} {word} {combined[a, b]:.3g} m."
                )
