"""A source far from its receivers has a direction, though arrivals cannot tell its distance."""

from collections.abc import Iterator

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimate, Status

_MOST_NAMED = 5
_FLAT = 0.05  # receivers thinner than this share of their length cannot tell their two sides apart
_FITS = 0.05  # a plane wave's RMS miss, as a share of the receivers' RMS spread


def far_sources(batch: Batch, estimate: Estimate) -> Iterator[str]:
    """For a batch of one trial: the direction of each unplaced node that a plane wave explains."""
    arrivals = batch.readings.get("tdoa")
    if arrivals is None or arrivals.clock is None:
        return
    senders, receivers = arrivals.links.T
    unplaced = np.unique(senders[estimate.status[senders] == Status.UNDERDETERMINED])
    for node in unplaced[:_MOST_NAMED]:
        rows = (senders == node) & batch.is_anchor[receivers]
        at, clocks = batch.known[0, receivers[rows]], arrivals.clock[rows]
        if (toward := _plane_wave(at, arrivals.value[0, rows], clocks)) is None:
            continue
        azimuth = np.degrees(np.arctan2(toward[1], toward[0])) % 360
        rise = ""
        if batch.dim == 3:
            up = np.degrees(np.arcsin(toward[2]))
            rise = f", and {abs(up):.1f} degrees {'up' if up > 0 else 'down'}"
        epoch = estimate.epochs[node] if estimate.epochs else None
        yield (
            f"{estimate.ids[node]}{f' (epoch {epoch})' * (epoch is not None)} is too far off for "
            f"its distance to be determined. It lies {azimuth:.1f} degrees counter-clockwise from "
            f"+x{rise}."
        )


def _plane_wave(receivers: Array, arrivals: Array, clocks: Array) -> Array | None:
    """The unit vector u that best fits arrival = clock - u . receiver, if any fits."""
    from scipy.optimize import least_squares

    dim = receivers.shape[1]
    if len(receivers) <= dim:
        return None
    same = clocks[:, None] == clocks
    centring = np.eye(len(clocks)) - same / same.sum(axis=1)
    offsets, leads = centring @ receivers, -centring @ arrivals
    start, _, _, spreads = np.linalg.lstsq(offsets, leads)
    if spreads[-1] <= _FLAT * spreads[0] or not start.any():
        return None
    fit = least_squares(lambda v: offsets @ v / np.linalg.norm(v) - leads, start)
    toward: Array = fit.x / np.linalg.norm(fit.x)
    return toward if np.linalg.norm(fit.fun) < _FITS * np.linalg.norm(spreads) else None
