"""The estimate of `track(causal=True)`."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.convert import Conversion, to_batch
from locmds.core.estimate import Estimate, Estimates, Status
from locmds.core.network import Network
from locmds.errors import InputError
from locmds.inference.devices import counts_table
from locmds.inference.findings import track_findings
from locmds.inference.residuals import Residuals, residual_table
from locmds.limits import check_limit
from locmds.problem.build import likelihood, spans
from locmds.tracking.causal import Filtered, filtered


def causal_estimate(network: Network, times: Array, when: Array, at: Array | None) -> Estimate:
    """`when` (m,) indexes the `times` of the links. The rows are those of the smoother."""
    if not network.is_anchor.any():
        raise InputError("causal tracking needs anchors: surveying them takes the whole run")
    conversion = to_batch(network, when + 1)
    moves = conversion.moments > 0
    statics, tag = conversion.devices[~moves], conversion.devices[moves]
    time, heard = times[conversion.moments[moves] - 1], len(tag)
    if at is not None:
        tags = np.unique(tag)
        check_limit("nodes", len(at) * len(tags), "the rows asked for")
        tag, time = np.append(tag, np.tile(tags, len(at))), np.append(time, at.repeat(len(tags)))
    found = filtered(network, times[when], tag, time)
    fixes, rows = found.fixes, slice(None if at is None else heard, None)
    back = network.bounds.way_back(fixes.position) if network.bounds else 0.0
    positions, known = fixes.position + np.nan_to_num(back), network.known[statics]
    fixed, blank = network.is_anchor[statics], np.full(known.shape, np.nan)
    spread = np.where(fixed, network.anchor_sigma[statics] ** 2, np.nan)
    status = np.array([Status.UNDERDETERMINED, Status.ANCHOR], object)[fixed.astype(int)]
    device = np.append(statics, tag[rows])
    residuals = _residuals(conversion, np.vstack([known, positions[:heard]]), found)
    estimate = Estimate(
        ids=np.fromiter(network.ids, object)[device].tolist(),
        positions=np.vstack([np.where(fixed[:, None], known, np.nan), positions[rows]]),
        covariance=np.vstack([spread[:, None, None] * np.eye(network.dim), fixes.covariance[rows]]),
        status=np.append(status, fixes.status[rows]),
        other=np.vstack([blank, fixes.other[rows]]),
        headings=network.headings[device],
        heading_sd=np.full(len(device), np.nan),
        residuals=residual_table(network, conversion, residuals),
        noise=_typical(list(found.noise.values())),
        devices=counts_table(
            network.ids, conversion, likelihood(conversion.batch), residuals.trusts
        ),
        times=np.append(np.full(len(statics), np.nan), time[rows]),
        velocities=np.vstack([blank, fixes.velocity[rows]]),
    )
    findings = track_findings(replace(conversion.batch, walls=None), estimate)
    return replace(estimate, findings=[*_left_out(network, found), *findings])


def _residuals(conversion: Conversion, positions: Array, found: Filtered) -> Residuals:
    """At the filter's positions, and less its last bias."""
    batch = conversion.batch
    placed = replace(Estimates.bare(positions[None]), heading=batch.heading)
    misses, trusts = Residuals.at(batch, batch, placed)
    for kind, span in spans(batch).items():
        links, pool, _ = conversion.origins[kind]
        trusts[span][pool] = found.weights[kind][links]
    if ranges := batch.readings.get("range"):
        bias = np.zeros((conversion.devices.max() + 1, 2))
        for tag, noise in found.noise.items():
            bias[tag] = noise.get("range offset", 0), noise.get("range scale", 0)
        offset, scale = bias[conversion.devices[ranges.links]].sum(axis=1).T
        span = spans(batch)["range"]
        misses[span] -= offset + scale * (ranges.value[0] - misses[span])
    return Residuals(misses, trusts)


def _typical(learnt: list[dict[str, float]]) -> dict[str, float]:
    """The median over the tags."""
    names = dict.fromkeys(name for noise in learnt for name in noise)
    return {n: float(np.median([noise[n] for noise in learnt if n in noise])) for n in names}


def _left_out(network: Network, found: Filtered) -> list[str]:
    findings = []
    counts = {
        kind: np.count_nonzero(np.isnan(found.weights[kind]) & ~np.isnan(values))
        for kind, values in network.readings.items()
    }
    if left := [f"{count:,} of {kind}" for kind, count in counts.items() if count]:
        findings.append(
            f"Readings that were left out: {', '.join(left)}. The causal filter takes ranges, TDoA "
            "and angles of known heading between one moving tag and anchors."
        )
    if network.walls or network.anchor_sigma.any():
        findings.append("The causal filter uses no floor plan, and takes the anchors as exact.")
    return findings
