"""Starts that take one step: from bearings, from a map of the ranges, or from nothing."""

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.mds.classical import rough_coordinates
from locmds.models.kinds import BETWEEN_EDGES
from locmds.models.noise import SHORTEST_LINK
from locmds.numerics.sums import sum_by
from locmds.problem.build import as_ranges
from locmds.starts.angles import from_edge_angles
from locmds.starts.classical import map_ranges
from locmds.starts.edges import Pooling, edge_problem, solve_edges
from locmds.starts.headings import common_frame_edges

_NUDGE, _SCATTER = 1e-3, 0.1  # of a typical link
# A map is doubted if its minimum lies this many links away, and its variance across is under this
# share of that along it. It is then pressed almost flat, unless it has many nodes.
_FAR_FROM_THE_MAP, _THIN, _PRESSED, _MOST_PRESSED = 0.08, 0.25, 0.99, 200


def from_bearings(batch: Batch) -> Array:
    """The linear solution on edges, with NaN for the nodes that it does not reach."""
    positions = batch.known
    if batch.readings.keys() & {"azimuth", "local_azimuth"}:
        rooted = batch if batch.is_anchor.any() else batch.with_origin()
        edges = common_frame_edges(Pooling(rooted), rough=True)
        positions = solve_edges(edge_problem(edges, rooted.unknown, batch.size), rooted.known)
    if batch.readings.keys() & BETWEEN_EDGES:
        positions = from_edge_angles(batch, positions)
    return positions


def range_map(batch: Batch) -> Array:
    """Classical MDS, nudged so that no node starts on a saddle in the plane of its neighbours."""
    return map_ranges(batch, rough_coordinates) + _NUDGE * _shake(batch)


def amid_the_anchors(batch: Batch) -> Array:
    return np.where(batch.unknown, batch.middle + _SCATTER * _shake(batch), batch.known)


def flattened(batch: Batch, mapped: Array, positions: Array) -> tuple[Array, Array]:
    """Where the map was far from the minimum, its thinnest direction may have been mostly noise.

    Returns those trials, pressed flat so that the anchors choose each node's side.
    """
    moves = np.einsum("tnd,tnd->tn", positions - mapped, positions - mapped).max(axis=1)
    far = moves > (_FAR_FROM_THE_MAP * batch.size[:, 0]) ** 2
    trials = np.flatnonzero(far & (batch.nodes <= _MOST_PRESSED) & (not batch.surface))
    centred = positions[trials] - positions[trials].mean(axis=1, keepdims=True)
    spreads, axes = np.linalg.eigh(centred.mT @ centred)
    normal = axes[:, None, :, 0]
    heights = np.vecdot(centred, normal)[:, :, None] * normal * batch.unknown
    thin = spreads[:, 0] < _THIN * spreads[:, -1]
    return trials[thin], (positions[trials] - _PRESSED * heights)[thin]


def _shake(batch: Batch) -> Array:
    """The same random moves of about a link in every trial."""
    moves = np.random.default_rng(0).standard_normal(batch.unknown.shape) * batch.unknown
    return np.asarray(moves * batch.size[:, :, None])


def centroids(batch: Batch, positions: Array) -> Array:
    """For one trial: each node (n, d) among those that it hears, weighted by 1 / range².

    Walls lengthen ranges and so push a fit outward, but they cannot push this.
    """
    ranges = as_ranges(batch).readings["range"]
    weight = np.nan_to_num(np.maximum(ranges.value[0], SHORTEST_LINK * batch.size[0, 0]) ** -2.0)
    near, far = np.vstack([ranges.links, ranges.links[:, ::-1]]).T
    values = np.tile(weight, 2) * np.vstack([positions[far].T, np.ones(len(far))])
    sums = sum_by(near, values, batch.nodes).T
    return np.divide(
        sums[:, :-1], sums[:, -1:], out=positions.copy(), where=batch.unknown & (sums[:, -1:] > 0)
    )
