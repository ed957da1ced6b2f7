"""Draw one signed angle for each pair of edges, or for each pair that shares a node."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.core.batch import Readings
from locmds.models.geometry import AZIMUTH
from locmds.models.noise import VonMises
from locmds.simulation.scenario import EdgeAngles

# There are thousands of angles a trial, so their errors come from a table of quantiles, at a tenth
# of the cost of numpy's sampler. Its knots are the floats with 8 bits of mantissa, which crowd into
# the tail. Between them a straight line is off by a few millionths of a sigma.
_DROPPED_BITS, _RAREST = 52 - 8, 2.0**-32
_FIRST_KNOT = int(np.float64(_RAREST).view(np.int64)) >> _DROPPED_BITS
_WIDEST, _STEPS = 12, 2**17  # sigmas that the table covers; steps of its integral


class _Pairs(NamedTuple):
    """Pairs of edges. Edge e + k is edge k reversed."""

    nodes: Array  # as in `Readings.links`
    reference: Array
    edge: Array
    noisy: Array  # False among anchors alone


def draw_edge_angles(
    spec: EdgeAngles,
    law: VonMises,
    edges: Array,
    linked: Array,
    positions: Array,
    anchors: int,
    streams: tuple[np.random.Generator, np.random.Generator],
) -> dict[str, Readings]:
    """`adoa` and `edge_angle` readings between the edges (e, 2) that are `linked` (trials, e)."""
    directions = np.where(linked, AZIMUTH.predict(edges, positions), np.nan)
    directions, readings = np.hstack([directions, directions + np.pi]), {}
    (for_errors, for_erasures), quantiles = streams, _quantiles(law.sigma)
    for kind, pairs in _pairs(edges.astype(np.int64).tobytes(), anchors, spec.pairs).items():
        value = np.empty((len(linked), len(pairs.edge)))
        for own, direction in zip(value, directions, strict=True):
            _read(_bits(for_errors, len(own)), quantiles, direction, *pairs[1:], own)
            if spec.erasure:
                _erase(_bits(for_erasures, len(own)), spec.erasure, pairs.noisy, own)
        readings[kind] = Readings(pairs.nodes, value, law)
    gap = Readings(np.array([[0, 1, 2]]), np.full((len(linked), 1), np.nan), law)
    return readings or {"adoa": gap}  # solvers were promised angles, though no two edges meet


def _bits(rng: np.random.Generator, count: int) -> Array:
    """At least so many random 32-bit integers, with a sign."""
    return rng.bit_generator.random_raw(count // 2 + 1).view(np.int32)


@lru_cache(maxsize=1)  # most studies have the same edges in every chunk
def _pairs(edge_bytes: bytes, anchors: int, which: str) -> dict[str, _Pairs]:
    edges = np.frombuffer(edge_bytes, np.int64).reshape(-1, 2)
    tail, head = np.vstack([edges, edges[:, ::-1]]).T
    order = np.lexsort((head, tail))
    later = tail[order].searchsorted(tail[order], "right") - np.arange(len(order)) - 1
    first = np.repeat(np.arange(len(order)), later)
    second = first + 1 + np.arange(len(first)) - np.repeat(later.cumsum() - later, later)
    a, b = order[first], order[second]
    found = {"adoa": (np.column_stack([tail[b], head[a], head[b]]), a, b)}
    if which == "all":
        low, high = edges.T[:, :, None]
        apart = (low != low.T) & (low != high.T) & (high != low.T) & (high != high.T)
        a, b = np.nonzero(np.triu(apart))
        found["edge_angle"] = np.column_stack([tail[b], tail[a], head[a], head[b]]), a, b
    sought = np.maximum(tail, head) >= anchors
    return {
        kind: _Pairs(nodes, a.astype(np.uint32), b.astype(np.uint32), sought[a] | sought[b])
        for kind, (nodes, a, b) in found.items()
        if len(a)
    }


@lru_cache(maxsize=16)
def _quantiles(sigma: float) -> Array:
    """At each knot t, the size that a von Mises error exceeds with the chance t."""
    last = int(np.float64(1).view(np.int64)) >> _DROPPED_BITS
    knots = (np.arange(_FIRST_KNOT, last + 2) << _DROPPED_BITS).view(np.float64)
    if sigma == 0:
        return np.zeros(len(knots))
    sizes = np.linspace(min(_WIDEST * sigma, np.pi), 0, _STEPS)
    density = np.exp(-2 * (np.sin(sizes / 2) / sigma) ** 2)
    chances = np.append(0, np.cumsum(density[1:] + density[:-1]))
    return np.asarray(np.interp(knots, chances / chances[-1], sizes))


@kernel
def _read(
    chances: Array,
    quantiles: Array,
    direction: Array,
    reference: Array,
    edge: Array,
    noisy: Array,
    value: Array,
) -> None:
    """One trial's readings, between -pi and pi."""
    for row in range(len(value)):  # the chance of a larger error, with the sign of this one
        value[row] = (chances[row] + 0.5) * 2.0**-31
    for row in range(len(value)):
        bits = np.float64(abs(value[row])).view(np.int64)
        knot = np.uintp((bits >> _DROPPED_BITS) - _FIRST_KNOT)
        beyond = (bits & (2**_DROPPED_BITS - 1)) * 0.5**_DROPPED_BITS
        size = quantiles[knot] + beyond * (quantiles[knot + np.uintp(1)] - quantiles[knot])
        error = np.copysign(size, value[row]) * noisy[row]
        value[row] = direction[edge[row]] - direction[reference[row]] + error
    for row in range(len(value)):
        value[row] -= 2 * np.pi * np.rint(value[row] / (2 * np.pi))


@kernel
def _erase(chances: Array, share: float, noisy: Array, value: Array) -> None:
    for row in range(len(value)):
        erased = (chances[row] < (share - 0.5) * 2.0**32) & noisy[row]
        value[row] = np.nan if erased else value[row]
