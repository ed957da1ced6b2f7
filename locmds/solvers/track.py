"""Paths for one network whose readings have times."""

import copy
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array
from locmds.core.convert import Conversion, to_batch
from locmds.core.estimate import STATUS_OF_CODE, Estimate
from locmds.core.network import Network
from locmds.core.times import as_seconds
from locmds.errors import InputError
from locmds.inference.findings import track_findings, wrong_anchors
from locmds.inference.residuals import Residuals, residual_table
from locmds.inference.walls import wall_table
from locmds.limits import check_limit
from locmds.solvers.causal import causal_estimate
from locmds.solvers.geographic import on_the_earth
from locmds.tracking.pipeline import follow
from locmds.tracking.posterior import Posterior
from locmds.tracking.run import Run
from locmds.tracking.tables import device_table, fitted_noise, residuals_of, static_headings
from locmds.tracking.verdicts import judge


def track(network: Network, at: ArrayLike | None = None, causal: bool = False) -> Estimate:
    """The most likely path of each node that moves, with velocities, covariances and statuses.

    Anchors and static nodes come first, with a time of NaN. Each other node has a row at each time
    at which it has a reading, or else `at` each of these times. With `causal`, a row depends on no
    later reading.
    """
    if not isinstance(network, Network):
        raise InputError(
            f"track takes a Network, not a {type(network).__name__}. For files, use "
            "locmds.track(locmds.read_network(measurements, nodes))."
        )
    times, when = np.unique(network.checked_time(), return_inverse=True)
    _check(network)
    wanted = None if at is None else _checked_times(at)
    solve = causal_estimate if causal else _smooth
    if network.geographic:
        timed = copy.copy(network)
        timed.epoch = when.tolist()
        estimate = on_the_earth(
            timed,
            lambda flat: solve(flat, times, when, None),
            lambda flat: solve(flat, times, when, wanted),
        )
    else:
        estimate = solve(network, times, when, wanted)
    return replace(estimate, findings=wrong_anchors(estimate) + estimate.findings + network.notes)


def _check(network: Network) -> None:
    if network.surface:
        raise InputError("track does not work on a surface: give the tag a height, or none")
    read = np.any([~np.isnan(values) for values in network.readings.values()], axis=0)
    moving = np.unique(network.ends[read][~network.is_static[network.ends[read]]])
    if not len(moving):
        raise InputError("every node with a reading is an anchor or static: use locate")
    driven = network.odometry is not None and np.isin(network.odometry.node, moving).sum() > 1
    if not (network.is_anchor.any() or driven):
        raise InputError("track needs anchors, or odometry to give it a frame")


def _checked_times(at: ArrayLike) -> Array:
    times = as_seconds(np.atleast_1d(at), "at")
    if times.ndim != 1 or not np.isfinite(times).all():
        raise InputError("at must be a list of times")
    return times


def _smooth(network: Network, times: Array, when: Array, at: Array | None) -> Estimate:
    conversion = to_batch(network, when + 1)
    estimate, residuals = _paths(network, conversion, times, at)  # which frees the fit's memory
    estimate = replace(estimate, residuals=residual_table(network, conversion, residuals))
    return replace(
        estimate, findings=track_findings(conversion.batch, estimate) + estimate.findings
    )


def _paths(
    network: Network, conversion: Conversion, times: Array, at: Array | None
) -> tuple[Estimate, Residuals]:
    given = conversion.batch
    batch, shift = given.centred()
    run = Run.of(network, conversion, batch, times)
    tag, time = run.tag[run.statics :], times[conversion.moments[run.statics :] - 1]
    if at is not None:
        check_limit("nodes", len(at) * len(run.tags), "the rows asked for")
        tag, time = np.tile(np.arange(len(run.tags)), len(at)), at.repeat(len(run.tags))
    tracks = follow(run)
    fit, posterior = tracks.fit, Posterior(tracks.fit)
    found = judge(tracks, posterior, tag, time - times[0])
    positions, other = found.positions + shift[0], found.other + shift[0]
    for fault in tracks.faults:
        if fault.mended and fault.cause != "faulty":
            other[list(fault.rows)] = positions[list(fault.rows)]
    anchors = np.flatnonzero(given.is_anchor)
    positions[anchors] = given.known[0, anchors]
    heading, heading_sd = static_headings(fit, posterior)
    estimate = Estimate(
        ids=np.fromiter(network.ids, object)[
            np.append(run.device[: run.statics], run.tags[tag])
        ].tolist(),
        positions=positions,
        covariance=found.covariance,
        status=STATUS_OF_CODE[found.status],
        other=other,
        headings=np.append(heading, network.headings[run.tags[tag]]),
        heading_sd=np.append(heading_sd, np.full(len(tag), np.nan)),
        estimated_headings=bool(np.isfinite(heading_sd).any()),
        noise=fitted_noise(fit),
        devices=device_table(network.ids, conversion, tracks, posterior),
        findings=list(tracks.mistakes),
        faults=tracks.faults,
        walls=wall_table(fit.run.batch, fit.shared, fit.errors, posterior.moment),
        times=np.append(np.full(run.statics, np.nan), time),
        velocities=found.velocities,
    )
    return estimate, residuals_of(given, tracks)
