"""A part of a large network, on which hypotheses can be tried in a time that does not grow."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch, Readings

_HOPS = 3  # from an anchor: where sources relay, these reach the anchors around it


def surroundings(batch: Batch, centres: Array, each: int) -> Array:
    """The centres, up to so many nodes around `each` of them, and the anchors that those sources
    hear. In ascending order."""
    links = batch.link_ends(0)
    near, far = np.vstack([links, links[:, ::-1]]).T
    chosen = np.zeros(batch.nodes, bool)
    for centre in centres:
        reached = np.arange(batch.nodes) == centre
        for _ in range(_HOPS):
            relays = reached & ~batch.is_anchor
            relays[centre] = True
            new = np.unique(far[relays[near] & ~reached[far]])
            count = min(len(new), each + 1 - reached.sum())
            reached[new[np.linspace(0, len(new) - 1, count).astype(int)]] = True
        chosen |= reached
    chosen[far[(chosen & ~batch.is_anchor)[near] & batch.is_anchor[far]]] = True
    return np.flatnonzero(chosen)


def among(batch: Batch, nodes: Array) -> Batch:
    """Only these nodes, which are in ascending order, and the readings between them."""
    if len(nodes) == batch.nodes:
        return batch
    number = np.full(batch.nodes, -1)
    number[nodes] = np.arange(len(nodes))
    part = merged(batch, number, nodes)
    return replace(part, readings={kind: r for kind, r in part.readings.items() if r.present.any()})


def merged(batch: Batch, number: Array, nodes: Array) -> Batch:
    """With each node (n,) given a new number, or -1 to drop it. `nodes` has one of each number."""
    readings = {kind: _renumbered(r, number) for kind, r in batch.readings.items()}
    return replace(
        batch,
        ids=[batch.ids[node] for node in nodes],
        known=batch.known[:, nodes],
        heading=batch.heading[:, nodes],
        tilt=None if batch.tilt is None else batch.tilt[:, nodes],
        readings=readings,
        anchor_sigma=_taken(batch.anchor_sigma, nodes),
        link_radius=None,
    )


def _renumbered(readings: Readings, number: Array) -> Readings:
    rows = np.flatnonzero((number[readings.links] >= 0).all(axis=1))
    clock, noise = readings.clock, cast(Any, readings.noise)  # every law is a dataclass
    return replace(
        readings,
        links=number[readings.links[rows]],
        value=readings.value[:, rows],
        noise=noise and replace(noise, sigma=_taken(noise.sigma, rows)),
        clock=None if clock is None else np.unique(clock[rows], return_inverse=True)[1],
        relative_variance=_taken(readings.relative_variance, rows),
    )


def _taken(values: Any, chosen: Array) -> Any:
    """Of one number for all, or of one each."""
    return values[chosen] if np.ndim(values) else values
