"""What a user should know about one solved network, in plain words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.convert import Conversion
from locmds.core.estimate import Estimate, Status
from locmds.core.network import Network
from locmds.errors import listed
from locmds.inference.verdicts import Solution
from locmds.models.geometry import wrap
from locmds.models.kinds import KINDS
from locmds.models.signal import per_neper
from locmds.noise.model import SET_ASIDE
from locmds.noise.variance import SOME_FREEDOM
from locmds.problem.build import path_loss_guess, spans

_STATUS_MEANINGS = {
    Status.AMBIGUOUS: "another position fits about as well",
    Status.INCONSISTENT: "the readings contradict each other, and no culprit can be singled out",
    Status.UNDERDETERMINED: "the readings do not pin them down",
}


def fitted_noise(solution: Solution) -> dict[str, float]:
    """What was fitted to a batch of one trial, by name, in the readings' own units."""
    batch, model, (setting, assessed) = solution
    found, stretch = dict[str, float](), model.stretch(setting)[0]
    added, clocks = model.shared.added(setting.shared)[0], model.given.layout.offsets(setting.state)
    for term, (name, span) in enumerate(spans(batch).items()):
        p0, exponent = path_loss_guess(batch) if name == "rss" else (np.zeros((1, 1)), 0.0)
        unit = per_neper(exponent) if name == "rss" else 1.0
        if model.fitted[term] and assessed.freedom[0, term] > SOME_FREEDOM:
            found[f"{name} sigma"] = unit * model.sigma[0, term] * setting.factors[0, term] ** 0.5
        offset = added[span].mean()
        if name != "rss":
            shared = {f"{name} offset": offset, f"{name} scale": stretch[term] - 1}
            found |= {label: value for label, value in shared.items() if value}
            continue
        if assessed.summary.freedom[0] + SOME_FREEDOM < model.shared.path_loss.sum():
            continue
        if batch.path_loss.p0 is None:
            own = stretch[term] * clocks[0, model.given.layout.offset[span.start]]
            found["rss p0"] = p0[0, 0] - unit * (offset - own)
        if batch.path_loss.exponent is None:
            found["rss exponent"] = exponent * stretch[term]
    return {name: float(value) for name, value in found.items()}


def residual_table(
    network: Network, conversion: Conversion, solution: Solution
) -> dict[str, Array]:
    """A row per reading. A residual is the reading less its prediction and the shared errors."""
    (batch, model, (setting, _)), pieces = solution, []
    core, rows_of = model.core(setting), spans(batch)
    misses = (core.residuals(setting.state) * model.stretch(setting)[:, core.layout.term_of])[0]
    trusts = model.problem(setting).weight[0] / core.weight[0]
    for kind, (rows, pool, kept) in conversion.origins.items():
        if kind not in rows_of:  # the solver did not use this kind
            continue
        miss, trust, readings = misses[rows_of[kind]], trusts[rows_of[kind]], batch.readings[kind]
        if kind == "rss":
            miss = -miss * per_neper(path_loss_guess(batch)[1])
        elif readings.clock is not None:
            miss = miss - miss[-readings.clock.max() - 1 :][readings.clock]
        value = network.readings[kind][rows]
        residual = value - readings.value[0, pool] + miss[pool]
        residual = wrap(residual) if KINDS[kind].model.angular else residual
        pieces.append((rows, np.full(len(rows), kind, object), value, residual, trust[pool] * kept))
    link, kinds, value, residual, weight = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(link, kind="stable")
    names = np.fromiter(network.ids, object)[network.links[link]]
    table = {} if network.epoch is None else {"epoch": np.fromiter(network.epoch, object)[link]}
    table |= {"link": link, "from": names[:, 0], "to": names[:, 1], "kind": kinds}
    table |= {"reading": value, "residual": residual, "weight": weight}
    return {name: column[order] for name, column in table.items()}


def findings(conversion: Conversion, estimate: Estimate, converged: Array) -> list[str]:
    found, batch = [], conversion.batch
    for status, meaning in _STATUS_MEANINGS.items():
        if len(nodes := np.flatnonzero(estimate.status == status)):
            names = listed((_name(estimate, k) for k in nodes[:5]), len(nodes))
            found.append(f"{status.title()} ({meaning}): {names}.")
    if len(nodes := np.flatnonzero(~converged & np.isin(estimate.status, ["unique", "ambiguous"]))):
        names = listed((_name(estimate, k) for k in nodes[:5]), len(nodes))
        found.append(f"The solver ran out of steps before it converged on: {names}.")
    found += [*_impossible_pairs(conversion, estimate), *_set_aside(estimate.residuals)]
    if estimate.noise:
        found.append(
            "Fitted: "
            + ", ".join(f"{name} {_shown(name, v)}" for name, v in estimate.noise.items())
            + "."
        )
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


def _name(estimate: Estimate, node: Any) -> str:
    epoch = estimate.epochs[node] if estimate.epochs else None
    return f"{estimate.ids[node]}" + (f" (epoch {epoch})" if epoch is not None else "")


def _shown(name: str, value: float, digits: int = 3) -> str:
    if name.endswith("scale"):
        return f"{100 * value:+.{digits}g} %"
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
