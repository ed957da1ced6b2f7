"""A track against a truth that was recorded at other times."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.numerics.procrustes import procrustes
from locmds.simulation.scores import errors, report

# A step is a gap, across which a path is unknown, if it is longer than both of these.
_GAP_STEPS, _GAP_SECONDS = 5, 1.0


class Paths(NamedTuple):
    """Rows of positions in metres. A node that does not move has the time NaN."""

    ids: Sequence[Any]
    times: Array
    positions: Array

    def rows(self) -> dict[Any, Array]:
        """The rows of each node, in the order of time."""
        numbers = {node: k for k, node in enumerate(dict.fromkeys(self.ids))}
        number = np.fromiter(map(numbers.__getitem__, self.ids), np.int64)
        order = np.lexsort((self.times, number))
        return dict(zip(numbers, np.split(order, np.bincount(number).cumsum()[:-1]), strict=True))


@dataclass(frozen=True)
class Comparison:
    found: Paths  # wherever there is a truth
    true: Array  # for each of those rows
    truth: Paths  # all of it, in the frame of the track
    fitted: bool

    def report(self) -> Iterator[str]:
        fitted, moves = ", after a rigid fit" * self.fitted, ~np.isnan(self.found.times)
        if not len(moves):
            yield "The truth shares no node and time with the track."
        for what, rows in (("Against the truth", moves), ("Static nodes", ~moves)):
            found, true = self.found.positions[rows], self.true[rows]
            if len(found):
                yield f"{what}{fitted}: {report(found, true)}"
            if len(found) and true.shape[1] == 3:
                yield f"Horizontally: {report(found, true[:, :2])}"

    @property
    def horizontal_errors(self) -> Array:
        return errors(self.found.positions[:, :2], self.true[:, :2])


def compare(track: Paths, truth: Paths, anchors: Collection[Any], reflection: bool) -> Comparison:
    """Without anchors, the truth is fitted rigidly to the moving rows."""
    dim = min(track.positions.shape[1], truth.positions.shape[1])
    track = track._replace(positions=track.positions[:, :dim])
    truth = truth._replace(positions=truth.positions[:, :dim])
    true_rows, ids = truth.rows(), list[Any]()
    pieces = [(np.empty(0), np.empty((0, dim)), np.empty((0, dim)))]
    for node, rows in track.rows().items():
        if node in true_rows and node not in anchors:
            own = true_rows[node]
            pieces.append(
                _paired(
                    track.times[rows], track.positions[rows], truth.times[own], truth.positions[own]
                )
            )
            ids += [node] * len(pieces[-1][0])
    times, found, true = map(np.concatenate, zip(*pieces, strict=True))
    if not anchors and len(times):
        rows = ~np.isnan(times) | np.isnan(times).all()
        fit = procrustes(true[rows], found[rows], reflection=reflection)
        true, truth = fit.apply(true), truth._replace(positions=fit.apply(truth.positions))
    return Comparison(Paths(ids, times, found), true, truth, not anchors)


def _paired(
    times: Array, found: Array, true_times: Array, true: Array
) -> tuple[Array, Array, Array]:
    """Times, with the track and the truth at each. The denser of the two is interpolated."""
    known = np.isfinite(true).all(axis=1)
    true_times, true = true_times[known], true[known]
    if not len(true):
        return true_times, true, true
    if np.isnan(times[0]) or np.isnan(true_times[0]):  # one of them stands still
        return times, found, np.broadcast_to(np.median(true, axis=0), found.shape)
    at_rows, at_truth = _covered(true_times, times), _covered(times, true_times)
    if at_rows.any() and (at_rows.sum() <= at_truth.sum() or not at_truth.any()):
        return times[at_rows], found[at_rows], _between(true_times, true, times[at_rows])
    return true_times[at_truth], _between(times, found, true_times[at_truth]), true[at_truth]


def gaps(times: Array) -> Array:
    """Which steps between these sorted times are far longer than the usual."""
    steps = np.diff(times)
    # Readings come in bursts, so the usual step is one of the longer ones.
    usual = np.quantile(steps, 0.9, method="lower") if len(steps) else 0.0
    return np.asarray(steps > max(_GAP_STEPS * usual, _GAP_SECONDS))


def _covered(times: Array, at: Array) -> Array:
    """Which of `at` are among `times`, or between two of them with no gap."""
    bridged = np.concatenate([[False], ~gaps(times), [False]])
    return np.asarray(bridged[times.searchsorted(at)] | np.isin(at, times))


def _between(times: Array, positions: Array, at: Array) -> Array:
    return np.column_stack([np.interp(at, times, axis) for axis in positions.T])
