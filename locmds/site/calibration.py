"""Each device's range offset and each direction finder's heading, with a self-survey if need be."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.convert import to_batch
from locmds.core.network import Network
from locmds.errors import InputError, listed
from locmds.models.geometry import AZIMUTH, RANGE, wrap
from locmds.solvers.locate import locate

_METRES_PER_NS, _METRES_PER_TICK = 0.299792458, 4.6918e-3  # the tick is the DW1000's
_MOST_UNKNOWNS = 2000
_EXACT_STEPS = {"atol": 1e-12, "btol": 1e-12, "regularize": False}


@dataclass(frozen=True)
class Calibration:
    table: dict[str, Any]  # a row per device, as the calibration file has it
    findings: list[str]


def calibrate(network: Network) -> Calibration:
    """range = distance + offset + offset, and direction = heading + sign * local_azimuth."""
    if (
        network.geographic
        or network.surface
        or not network.readings.keys() & {"range", "local_azimuth"}
    ):
        raise InputError("calibrate needs ranges or local azimuths, between nodes in x, y and z")
    batch, findings = to_batch(network).batch, list[str]()
    number = {node: k for k, node in enumerate(network.ids)}
    device = np.array([number[node] for node in batch.ids])
    table: dict[str, Any] = {"id": network.ids}
    positions = batch.known[0]
    if "range" in batch.readings:
        offsets, sd, positions = _range_offsets(network, batch, device, findings)
        table |= {"range_offset": offsets, "sd_range_offset": sd}
        table |= {
            "antenna_delay_ns": offsets / _METRES_PER_NS,
            "dw1000_ticks": offsets / _METRES_PER_TICK,
        }
    if "local_azimuth" in batch.readings:
        table |= _headings(network, batch, device, positions, findings)
    if network.epoch is None and not batch.is_anchor.all():
        table |= dict(zip("xyz", positions.T, strict=False))
    return Calibration(table, findings)


def _range_offsets(
    network: Network, batch: Batch, device: Array, findings: list[str]
) -> tuple[Array, Array, Array]:
    from scipy.optimize import least_squares
    from scipy.sparse import csr_array, hstack

    ranges, free, count = batch.readings["range"], batch.unknown, len(network.ids)
    if count + free.sum() > _MOST_UNKNOWNS:
        raise InputError(
            f"calibrate takes up to {_MOST_UNKNOWNS:,} offsets and coordinates; use fewer epochs"
        )
    links, value, rows = ranges.links, ranges.value[0], np.arange(len(ranges.links))
    shares = csr_array(
        (np.ones(links.size), (rows.repeat(2), device[links].ravel())), (len(rows), count)
    )
    cells = (
        rows.repeat(2 * batch.dim),
        (links[:, :, None] * batch.dim + np.arange(batch.dim)).ravel(),
    )

    def placed(x: Array) -> Array:
        positions: Array = batch.known[0].copy()
        positions[free] = x[count:]
        return positions

    def misses(x: Array) -> Array:
        return np.asarray(RANGE.predict(links, placed(x)[None])[0] + shares @ x[:count] - value)

    def jacobian(x: Array) -> Any:
        slopes = RANGE.gradient(np.diff(placed(x)[links], axis=1)[:, 0], 0)
        by_node = csr_array((np.hstack([-slopes, slopes]).ravel(), cells), (len(rows), free.size))
        return hstack([shares, by_node[:, free.ravel()]], "csr")

    solve = partial(least_squares, misses, max_nfev=60, jac=jacobian, tr_options=_EXACT_STEPS)
    fit = min(map(solve, _starts(network, batch)), key=lambda f: f.cost)
    scale = max(2 * float(np.median(np.abs(fit.fun))), 1e-2)
    fit = solve(fit.x, loss="soft_l1", f_scale=2 * scale)

    matrix = jacobian(fit.x)
    strengths, axes = np.linalg.eigh((matrix.T @ matrix).toarray())
    firm = strengths > 1e-10 * strengths[-1]
    loose, spare = axes[:count, ~firm], len(links) - int(firm.sum())
    variance = (
        np.minimum(fit.fun**2, (4 * scale) ** 2).sum() / spare if spare else ranges.jitter or np.nan
    )
    variance = float(np.mean(ranges.noise.sigma**2)) if ranges.noise and not spare else variance
    sd = np.sqrt(variance * (axes[:count, firm] ** 2 / strengths[firm]).sum(axis=1))
    # What no reading can tell is shared out evenly, which is harmless if it cancels in every link.
    offsets = fit.x[:count] - loose @ np.linalg.lstsq(loose, fit.x[:count], 1e-6)[0] * (
        np.abs(loose).max(initial=0) > 1e-6
    )
    heard, split = shares.sum(axis=0) > 0, np.abs(loose).max(axis=1, initial=0) > 1e-6
    untold = np.abs(shares @ loose).max(axis=1, initial=0) > 1e-6
    lost = untold @ shares > 0
    if lost.any():
        names = listed(network.ids[k] for k in np.flatnonzero(lost))
        findings.append(
            f"The readings cannot tell the offsets of {names} from their positions. Survey more "
            "nodes, or link more of them."
        )
    elif (split & heard).any():
        findings.append(
            "Only sums of offsets are known, as no ring of links is odd. They are split "
            "evenly: good for these links, but not as antenna delays."
        )
    offsets[lost | ~heard], sd[split] = np.nan, np.nan
    positions = placed(fit.x)
    if batch.is_anchor.any():
        moving = np.zeros(free.shape, bool)
        moving[free] = np.abs(axes[count:, ~firm]).max(axis=1, initial=0) > 1e-6
        positions[moving.any(axis=1)] = np.nan
    positions[lost[device] & ~batch.is_anchor] = np.nan
    return offsets, sd, positions


def _starts(network: Network, batch: Batch) -> list[Array]:
    """Offsets may dwarf the distances, so a few common ones are tried for the self-survey."""
    count, ranges = len(network.ids), batch.readings["range"]
    if batch.is_anchor.all():
        return [np.zeros(count)]
    extra = ranges.value[0] - RANGE.predict(ranges.links, batch.known)[0]
    shortest, spread = ranges.value.min(), np.ptp(ranges.value)
    surveyed = extra[np.isfinite(extra)]
    starts = []
    for common in (
        [np.median(surveyed)] if len(surveyed) else [0, shortest - 0.3 * spread, shortest - spread]
    ):
        guess = copy.copy(network)
        guess.range, guess.local_azimuth = network.readings["range"] - common, None
        found = locate(guess, {"ml": {"loss": "squared"}}).positions
        found = np.where(
            np.isnan(found),
            np.random.default_rng(0).normal(batch.middle[0], batch.size[0], found.shape),
            found,
        )
        starts.append(np.append(np.full(count, common / 2), found[batch.unknown]))
    return starts


def _headings(
    network: Network, batch: Batch, device: Array, positions: Array, findings: list[str]
) -> dict[str, Array]:
    readings = batch.readings["local_azimuth"]
    true = AZIMUTH.predict(readings.links, positions[None])[0]
    heading, sd, signs = np.full((3, len(network.ids)), np.nan)
    for finder in np.unique(device[readings.links[:, 0]]):
        rows = (device[readings.links[:, 0]] == finder) & np.isfinite(true)
        fits = []
        for sign in (1, -1) if rows.sum() > 1 else ():
            turns = true[rows] - sign * readings.value[0, rows]
            mean = np.angle(np.exp(1j * turns).sum())
            fits.append(((wrap(turns - mean) ** 2).sum(), sign, mean))
        fits.sort()
        if fits and fits[1][0] > fits[0][0] * (1 + 11 / (rows.sum() - 1)) + 1e-4:
            misfit, signs[finder], heading[finder] = fits[0]
            sd[finder] = np.sqrt(misfit / (rows.sum() * (rows.sum() - 1)))
        else:
            findings.append(
                f"The heading and sign of {network.ids[finder]} need known nodes in clearly "
                "different directions."
            )
    return {"heading": np.degrees(heading), "sd_heading": np.degrees(sd), "sign": signs}
