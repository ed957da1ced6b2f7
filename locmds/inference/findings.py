"""What a user should know about one solved network, in plain words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.convert import Conversion
from locmds.core.estimate import Estimate, Status
from locmds.core.network import Network
from locmds.errors import listed
from locmds.models.geometry import ANGLES, MODEL_OF, wrap
from locmds.models.signal import per_neper
from locmds.noise.fit import Fit
from locmds.noise.robust import SET_ASIDE
from locmds.problem.build import path_loss_guess, spans

_STATUS_MEANINGS = {
    Status.AMBIGUOUS: "another position fits about as well",
    Status.INCONSISTENT: "the readings contradict each other, and no culprit can be singled out",
    Status.UNDERDETERMINED: "the readings do not pin them down",
}


def residual_table(network: Network, conversion: Conversion, fit: Fit) -> dict[str, Array]:
    """A row per reading. A residual is the reading less its prediction and any common offset."""
    batch, pieces = conversion.batch, []
    misses, rows_of = fit.problem.residuals(fit.state)[0], spans(batch)
    for kind, (rows, pool, kept) in conversion.origins.items():
        if rows_of[kind].stop > len(misses):  # the solver did not use this kind
            continue
        miss, trust, readings = (
            misses[rows_of[kind]],
            fit.trust[0, rows_of[kind]],
            batch.readings[kind],
        )
        if kind == "range":
            miss = (
                miss
                - fit.shift[0, rows_of[kind]]
                - np.nan_to_num(fit.fitted.get("range offset", 0))
            )
        elif kind == "rss":
            miss = -miss * per_neper(fit.fitted.get("rss exponent", path_loss_guess(batch)[1][0]))
        elif readings.clock is not None:
            miss = miss - miss[-readings.clock.max() - 1 :][readings.clock]
        value = network.readings[kind][rows]
        residual = value - readings.value[0, pool] + miss[pool]
        residual = wrap(residual) if MODEL_OF[kind] in ANGLES else residual
        pieces.append((rows, np.full(len(rows), kind, object), value, residual, trust[pool] * kept))
    link, kinds, value, residual, weight = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(link, kind="stable")
    names = np.fromiter(network.ids, object)[network.links[link]]
    table = {} if network.epoch is None else {"epoch": np.fromiter(network.epoch, object)[link]}
    table |= {"link": link, "from": names[:, 0], "to": names[:, 1], "kind": kinds}
    table |= {"reading": value, "residual": residual, "weight": weight}
    return {name: column[order] for name, column in table.items()}


def findings(conversion: Conversion, estimate: Estimate) -> list[str]:
    found, batch = [], conversion.batch
    for status, meaning in _STATUS_MEANINGS.items():
        if len(nodes := np.flatnonzero(estimate.status == status)):
            names = listed((_name(estimate, k) for k in nodes[:5]), len(nodes))
            found.append(f"{status.title()} ({meaning}): {names}.")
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
    if "azimuth" in name or "elevation" in name:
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
