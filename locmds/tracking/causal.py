"""Paths from the past alone: each tag's readings of the anchors go through its own `Tracker`."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.network import Network
from locmds.device.filter.layout import AZIMUTH, ELEVATION, ODOMETRY, RANGE, RESULT_SIZE, TDOA
from locmds.device.tracker import PREDICT, Tracker, TrackFix
from locmds.errors import InputError
from locmds.models.kinds import KINDS
from locmds.models.tilt import level

_CODES = {
    "range": RANGE,
    "tdoa": TDOA,
    "azimuth": AZIMUTH,
    "local_azimuth": AZIMUTH,
    "elevation": ELEVATION,
}


class Feed(NamedTuple):
    """Rows for the filters. Nodes are the network's, and angles are read at the anchor."""

    tag: Array
    time: Array
    kind: Array
    anchor: Array
    ref: Array
    value: Array
    sigma: Array  # NaN where not stated; for odometry, the turn


class Filtered(NamedTuple):
    fixes: TrackFix  # a row for each tag and time that was asked for
    weights: dict[str, Array]  # by kind and link: 1, 0 for an outlier, or NaN if it was left out
    noise: dict[int, dict[str, float]]  # what each tag's filter has learnt


def _rows(
    tag: Array,
    time: Array,
    kind: int,
    anchor: Array | int = 0,
    ref: Array | int = 0,
    value: Array | float = np.nan,
    sigma: Array | float = np.nan,
) -> Feed:
    return Feed(*np.broadcast_arrays(tag, time, kind, anchor, ref, value, sigma))


def _levelled(network: Network) -> dict[str, Array]:
    """The readings, with angles in the common frame. They are NaN where a heading is unknown."""
    readings = dict(network.readings)
    if "local_azimuth" in readings:
        readers, local = network.links[:, 0], readings["local_azimuth"]
        climb = readings.get("elevation", np.full(len(local), np.nan))
        turn, levelled = level(local, climb, network.tilts[readers])
        readings["local_azimuth"] = turn + network.headings[readers]
        if "elevation" in readings:
            readings["elevation"] = np.where(np.isnan(local), climb, levelled)
    return readings


def _readings(network: Network, kind: str, values: Array, time: Array) -> tuple[Array, Feed]:
    """The links that join one moving tag to anchors, and their rows."""
    first, second, ref = network.ends.T[:3]
    moves, fixed = ~network.is_static, network.is_anchor
    at_tag = moves[first] & fixed[second] & (fixed[ref] | (kind != "tdoa"))
    at_anchor = fixed[first] & moves[second] & (kind != "tdoa")
    links = np.flatnonzero((at_tag | at_anchor) & ~np.isnan(values))
    at_tag, first, second, value = at_tag[links], first[links], second[links], values[links]
    if _CODES[kind] == AZIMUTH:
        value = value + np.pi * at_tag
    elif kind == "elevation":
        value = np.where(at_tag, -value, value)
    stated = getattr(network, KINDS[kind].sigma_name)
    sigma = np.broadcast_to(np.nan if stated is None else stated, len(values))[links]
    tag, anchor = np.where(at_tag, [first, second], [second, first])
    ref = ref[links] if kind == "tdoa" else anchor
    return links, _rows(tag, time[links], _CODES[kind], anchor, ref, value, sigma)


def _as_ring(rows: Feed) -> tuple[Feed, Array]:
    """TDoA of one moment against one reference share its noise, which the filter would count in
    each. Differences of neighbours around a ring use every arrival twice, and so weigh all alike.

    Returns them, and for each given row the two (2, m) that use its arrival.
    """
    order = np.lexsort((rows.anchor, rows.ref, rows.time, rows.tag))
    rows, count = Feed(*(column[order] for column in rows)), len(order)
    same = np.all([np.diff(key) == 0 for key in (rows.tag, rows.time, rows.ref)], axis=0)
    follows = np.append(False, same & (np.diff(rows.anchor) != 0))[:count]
    leads = np.roll(follows, -1)
    last = np.flatnonzero(follows & ~leads)
    chain = rows._replace(
        ref=np.where(follows, np.roll(rows.anchor, 1), rows.ref),
        value=rows.value - np.where(follows, np.roll(rows.value, 1), 0),
    )
    closing = rows._replace(anchor=rows.ref, ref=rows.anchor, value=-rows.value)
    onward = np.arange(count) + leads
    onward[last] = count + np.arange(len(last))
    uses = np.empty((2, count), int)
    uses[:, order] = np.arange(count), onward
    return Feed(*(np.append(a, b[last]) for a, b in zip(chain, closing, strict=True))), uses


def filtered(network: Network, time: Array, tags: Array, times: Array) -> Filtered:
    """Each of the `tags` at the matching one of `times`, given the readings up to then."""
    parts, uses, start = [], {}, 0
    for kind, values in _levelled(network).items():
        if kind in _CODES:
            links, rows = _readings(network, kind, values, time)
            rows, used = _as_ring(rows) if kind == "tdoa" else (rows, np.arange(len(links))[None])
            parts.append(rows)
            uses[kind], start = (links, start + used), start + len(rows.tag)
    if not start:
        raise InputError(
            "causal tracking needs ranges, TDoA or angles between a moving tag and anchors, and a "
            "known heading for a local_azimuth. Without it, track takes any readings."
        )
    if wheels := network.odometry:
        parts.append(_rows(wheels.node, wheels.time, ODOMETRY, 0, 0, wheels.forward, wheels.turn))
    feed = Feed(*map(np.concatenate, zip(*parts, _rows(tags, times, PREDICT), strict=True)))
    # At one moment, the wheels come first and the question last. The file's order does not count.
    order = np.lexsort((feed.anchor, feed.kind, feed.kind != ODOMETRY, feed.time, feed.tag))
    values, noise = np.empty((len(order), RESULT_SIZE)), {}
    index = np.maximum(np.cumsum(network.is_anchor) - 1, 0)
    for own in np.split(order, np.flatnonzero(np.diff(feed.tag[order])) + 1):
        tag, when, code, anchor, ref, value, sigma = (column[own] for column in feed)
        tracker, driven = _tracker(network, tag[0]), code == ODOMETRY
        turn, sigma = np.where(driven, sigma, 0), np.where(driven, np.nan, sigma)
        fixes = tracker.feed(
            when, code, index[anchor], value, ref=index[ref], sigma=sigma, turn=turn
        )
        values[own], noise[int(tag[0])] = fixes.values, tracker.noise
    trusted = ~TrackFix(values, network.dim).set_aside
    weights = {kind: np.full(len(time), np.nan) for kind in network.readings}
    for kind, (links, used) in uses.items():
        weights[kind][links] = trusted[used].any(axis=0)
    return Filtered(TrackFix(values[len(values) - len(tags) :], network.dim), weights, noise)


def _tracker(network: Network, tag: int) -> Tracker:
    bounds, height = network.bounds, network.known[tag, 2] if network.dim == 3 else np.nan
    limits = {"height": height} | ({"z_min": bounds.z_min, "z_max": bounds.z_max} if bounds else {})
    known = {name: float(z) for name, z in limits.items() if np.isfinite(z)}
    return Tracker(network.known[network.is_anchor], None, **known)
