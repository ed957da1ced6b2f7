"""Whether a node moved while its readings were taken. A series is the repeats of one reading.

Two tests look for it. In a long series, the readings of some stretch of time lie to one side of
the rest. In a short or sparse one, each round of readings fits a place of its own.
"""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.convert import Conversion, to_batch
from locmds.core.estimate import Estimates, Status
from locmds.core.network import Network
from locmds.errors import listed
from locmds.models.geometry import wrap
from locmds.models.kinds import KINDS

# What the readings of a still tag drift by, as devices warm up and people pass.
_DRIFT = {"length": 0.1, "angle": np.radians(1), "decibels": 2.0}
_DRIFT_OF_SCALE = 0.005  # the speed of sound changes by this in 3 degrees
_STEP_SIGMAS = 0.954  # the median size of the difference of two Gaussian readings
_LEVEL = 0.001  # of the sign tests of a node, over all stretches of one length
_SHORTEST_STRETCH = 16  # readings
_ROUNDS = 24  # that are solved for a node, at most
_FAR = 5.0  # RMS errors, from a round's place to the middle one
_SHARE_FAR = 0.25  # of rounds. Fewer may be outliers that happen to fit a place.


class _Series(NamedTuple):
    """Readings in the order of node, series and time. One between two nodes is listed for both."""

    node: Array  # of the batch
    series: Array
    link: Array  # shared by the series of several kinds between the same nodes
    row: Array  # of the network
    time: Array
    change: Array  # from the median of its series, in drifts
    sigma: Array  # of its series from one reading to the next, in drifts


def moving_nodes(
    network: Network, conversion: Conversion, solve: Callable[[Batch], Estimates]
) -> Array:
    """Which of the batch's nodes (n,) are shown by the times of their readings to have moved."""
    moved = np.zeros(conversion.batch.nodes, bool)
    if network.time is None or (readings := _repeats(network, conversion)) is None:
        return moved
    moved[_drifting(readings, conversion.batch)] = True
    to_anchors = _unknown_ends(conversion.batch, conversion.ends).sum(axis=1) == 1
    rest = _Series(*(a[~moved[readings.node] & to_anchors[readings.row]] for a in readings))
    moved[_jumping(rest, network, conversion, solve)] = True
    return moved


def moving_finding(conversion: Conversion, moved: Array) -> str:
    ids = dict.fromkeys(conversion.batch.ids[k] for k in np.flatnonzero(moved).tolist())
    return (
        f"The times of the readings show that {listed(ids)} moved"
        f"{' within an epoch' if conversion.moments[moved].any() else ''}, so no one position "
        "holds. For a path, use `locmds track`."
    )


def _unknown_ends(batch: Batch, ends: Array) -> Array:
    """A link that has no reference repeats its second node."""
    unknown = ~batch.is_anchor[ends]
    unknown[:, 2:] &= ends[:, 2:] != ends[:, 1:2]
    return np.asarray(unknown)


def _numbered(*columns: Array) -> Array:
    """A number from 0 for each distinct row, in their sorted order."""
    number = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        number = np.unique(number * (column.max() + 1) + column, return_inverse=True)[1]
    return number


def _medians(group: Array, values: Array) -> Array:
    """That of each value's group."""
    size, ordered = np.bincount(group), values[np.lexsort((values, group))]
    first, size = (size.cumsum() - size)[group], size[group]
    return np.asarray((ordered[first + (size - 1) // 2] + ordered[first + size // 2]) / 2)


def _repeats(network: Network, conversion: Conversion) -> _Series | None:
    assert network.time is not None
    links = _numbered(*np.sort(conversion.ends).T)
    pieces = []
    for number, (name, column) in enumerate(network.readings.items()):
        kind, rows = KINDS[name], np.flatnonzero(~np.isnan(column + network.time))
        if not len(rows):
            continue
        ends = conversion.ends[rows]
        series = _numbered(links[rows], *([] if kind.reversible else ends.T))
        # Rows of one time may be sorted by their value, which is no trend.
        shuffled = np.random.default_rng(0).permutation(len(rows))
        order = np.lexsort((shuffled, network.time[rows], series))
        rows, series, ends = rows[order], series[order], ends[order]
        values, time = column[rows], network.time[rows]
        if kind.model.angular:
            middle = np.arctan2(*(np.bincount(series, f(values)) for f in (np.sin, np.cos)))
            values = wrap(values - middle[series])
        median = _medians(series, values)
        drift = np.maximum(_DRIFT[kind.unit], _DRIFT_OF_SCALE * median * (name == "range"))
        change, first = (values - median) / drift, np.diff(series, prepend=-1) > 0
        steps = np.abs(np.diff(change, prepend=0)) * ~first
        sigma = _medians(series, steps) / _STEP_SIGMAS
        lasts = np.bincount(series, time != time[first][series])[series] > 0
        k, end = np.nonzero(_unknown_ends(conversion.batch, ends) & lasts[:, None])
        series = series * len(KINDS) + number
        pieces.append(
            [ends[k, end], *(a[k] for a in (series, links[rows], rows, time, change, sigma))]
        )
    if not sum(len(piece[0]) for piece in pieces):
        return None
    readings = _Series(*map(np.concatenate, zip(*pieces, strict=True)))
    order = np.lexsort((readings.series, readings.node))
    return _Series(*(a[order] for a in readings))


def _drifting(readings: _Series, batch: Batch) -> Array:
    """The nodes for which most links have changed in some stretch of time.

    A link has changed if the stretch's median is more than a drift, and half a sigma, from that of
    the whole series, and a sign test rules out chance. That holds for any law of noise and
    outliers. Some links may be blocked for a while, if the others hold the node in place.
    """
    from scipy.special import bdtrc

    node, count = readings.node, np.bincount(readings.node, minlength=batch.nodes)
    rank = np.empty(len(node), np.int64)
    rank[np.lexsort((readings.time, node))] = np.arange(len(node))
    rank -= (count.cumsum() - count)[node]
    series, link = _numbered(node, readings.series), _numbered(node, readings.link)
    links = np.bincount(node[np.unique(link, return_index=True)[1]], minlength=batch.nodes)
    too_many = np.maximum(links - batch.unknown.sum(axis=1) + 1, 1)
    side = np.sign(readings.change)
    beyond = side * (np.abs(readings.change) > np.maximum(readings.sigma / 2, 1))
    moved, stretches = [np.empty(0, np.int64)], 2
    while count.max() >= stretches * _SHORTEST_STRETCH / 2:
        stretch = node * stretches + rank * stretches // count[node]
        first = np.flatnonzero(np.diff(series, prepend=-1) | np.diff(stretch, prepend=-1))
        size = np.diff(first, append=len(node))
        aside, far = (
            np.maximum(*(np.add.reduceat(signs == s, first, dtype=int) for s in (1, -1)))
            for signs in (side, beyond)
        )
        # Where two links or more must fail, each is tested at the root of the level.
        level = (_LEVEL / stretches) ** (1 / np.minimum(too_many[node[first]], 2))
        changed = 2 * far > size
        changed[changed] = 2 * bdtrc(aside[changed] - 1, size[changed], 0.5) < level[changed]
        _, one, pair = np.unique(stretch[first] * len(node) + link[first], True, True)
        tested, within = np.unique(stretch[first[one]], return_inverse=True)
        failed = np.bincount(within, np.bincount(pair, changed) > 0)
        most = np.maximum(np.bincount(within) // 2 + 1, 2)
        moved.append(tested[failed >= np.minimum(most, too_many[tested // stretches])] // stretches)
        stretches *= 2
    return np.concatenate(moved)


def _jumping(
    readings: _Series, network: Network, conversion: Conversion, solve: Callable[[Batch], Estimates]
) -> list[int]:
    """The nodes whose first rounds of readings fit places that lie far apart."""
    order = np.lexsort((readings.time, readings.node))
    when, suspects = np.zeros(len(network.links), np.int64), {}
    for own in np.split(order, np.flatnonzero(np.diff(readings.node[order])) + 1):
        if not (np.abs(readings.change[own]) > 1).any():
            continue
        rounds = [own[part] for part in _rounds(readings.series[own], readings.time[own])]
        changed = np.array([np.mean(np.abs(readings.change[part]) > 1) >= 0.5 for part in rounds])
        if changed.mean() >= _SHARE_FAR:
            node = int(readings.node[own[0]])
            numbers = conversion.moments[node] * _ROUNDS + 2 + np.arange(len(rounds))
            suspects[node] = numbers, changed
            for number, part in zip(numbers, rounds, strict=True):
                when[readings.row[part]] = number
    if not suspects:
        return []
    apart = with_readings(network, when > 0)
    apart.static, apart.link_radius = (), None
    split = to_batch(apart, np.maximum(when, 1))
    found = solve(split.batch)
    copies = {key: k for k, key in enumerate(zip(split.devices, split.moments, strict=True))}
    moved = []
    for node, (numbers, changed) in suspects.items():
        rows = np.array([copies.get((conversion.devices[node], n), -1) for n in numbers])
        sure = (rows >= 0) & (found.status[0, rows] == Status.UNIQUE.code)
        if sure.sum() > 1:
            far = _far(found.positions[0, rows[sure]], found.covariance[0, rows[sure]])
            moved += [node] * bool((far & changed[sure]).sum() >= _SHARE_FAR * len(rows))
    return moved


def _rounds(series: Array, time: Array) -> list[slice]:
    """A round ends before a series repeats, at the longest pause in its second half."""
    rounds: list[slice] = []
    start, pauses = 0, np.diff(time, append=np.inf)
    while start < len(series) and len(rounds) < _ROUNDS:
        end, heard = start, set()
        while end < len(series) and series[end] not in heard:
            heard.add(series[end])
            end += 1
        end -= int(pauses[(start + end - 1) // 2 : end][::-1].argmax())
        rounds.append(slice(start, end))
        start = end
    return rounds


def _far(places: Array, covariance: Array) -> Array:
    error = np.sqrt(np.trace(covariance, axis1=1, axis2=2))
    if np.isnan(error).all() and len(places) > 5:
        # With no reading to spare, the noise shows only in how rough the path is.
        error = np.sqrt(np.mean(np.diff(places, 2, axis=0) ** 2) * places.shape[1] / 6)
    return np.asarray(np.linalg.norm(places - np.median(places, axis=0), axis=1) > _FAR * error)


def with_readings(network: Network, kept: Array) -> Network:
    """The same nodes and links, with only the readings of the links that are `kept` (m,)."""
    part = copy.copy(network)
    for kind, column in network.readings.items():
        setattr(part, kind, np.where(kept, column, np.nan))
    return part
