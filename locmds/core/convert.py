"""Between a user's network and the batch that solvers work on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch, Readings
from locmds.core.network import Network
from locmds.core.repeats import pool_repeats
from locmds.models.kinds import BETWEEN_EDGES, KINDS
from locmds.models.noise import SHORTEST_LINK, depends_on_distance


class Origin(NamedTuple):
    """Where a network's readings of one kind went."""

    rows: Array  # of the network
    pool: Array  # the batch's reading that each one is part of
    kept: Array  # False for a repeat that was set aside


@dataclass(frozen=True)
class Conversion:
    batch: Batch
    epochs: list[Any] | None  # of each of the batch's nodes
    ends: Array  # the network's links, their `ref` and any `ref_from`, as the batch's nodes
    origins: dict[str, Origin]
    devices: Array  # for each of the batch's nodes, the network's
    moments: Array  # and the number of its epoch, or zero


def to_batch(network: Network, when: Array | None = None) -> Conversion:
    """A batch of one trial.

    With epochs, a node that may move becomes one node for each epoch that names it. `when` (m,)
    numbers the links' epochs from 1, in place of the network's own.
    """
    ends, names = network.ends, None
    if when is None and network.epoch is not None:
        labels = {epoch: k for k, epoch in enumerate(dict.fromkeys(network.epoch), 1)}
        when, names = np.fromiter(map(labels.__getitem__, network.epoch), np.int64), [None, *labels]
    nodes, moments = np.arange(len(network.ids)), np.zeros(len(network.ids), np.int64)
    if when is not None:
        is_static = network.is_static
        keys = np.where(is_static[ends], 0, when[:, None]) * len(nodes) + ends
        always = is_static | (np.bincount(ends.ravel(), minlength=len(nodes)) == 0)
        moving = np.sort(keys[keys >= len(nodes)])
        copies = np.append(nodes[always], moving[np.diff(moving, prepend=0) > 0])
        ends, (moments, nodes) = copies.searchsorted(keys), np.divmod(copies, len(nodes))
    epochs = None if names is None else [names[k] for k in moments.tolist()]
    readings, origins = {}, {}
    for kind, column in network.readings.items():
        rows, sigma = np.flatnonzero(~np.isnan(column)), getattr(network, KINDS[kind].sigma_name)
        sigma = sigma if sigma is None or not sigma.ndim else sigma[rows]
        readings[kind], pool, kept = _readings(kind, ends[rows], column[rows], sigma, len(nodes))
        origins[kind] = Origin(rows, pool, kept)
    ids = [network.ids[node] for node in nodes.tolist()]
    batch = Batch(
        ids,
        network.known[None, nodes],
        network.headings[None, nodes],
        readings,
        network.anchor_sigma[nodes],
        network.surface,
        network.range_path == "geodesic",
        network.height_sigma,
        network.path_loss,
        network.bounds,
        network.link_radius,
        tuple(ids.index(node) for node in network.frame),
        network.walls,
        network.tilts[None, nodes] if network.tilts.any() else None,
    )
    return Conversion(batch, epochs, ends, origins, nodes, moments)


def _readings(
    name: str, ends: Array, values: Array, sigma: Any, n: int
) -> tuple[Readings, Array, Array]:
    """`ends` has further columns for the references."""
    kind = KINDS[name]
    keys = (np.sort(ends[:, :2]) if kind.reversible else ends[:, :2]) @ [n, 1]
    for reference in ends.T[2 : 3 if kind.offset == "clock" else kind.nodes]:
        keys = np.unique(keys, return_inverse=True)[1] * n + reference
    pool, kept, jitter = np.arange(len(keys)), np.ones(len(keys), bool), 0.0
    relative: Any = 1.0
    if not np.diff(np.sort(keys)).all():
        each = None if sigma is None else np.broadcast_to(sigma, values.shape)
        first, values, least, jitter, relative, pool, kept = pool_repeats(
            keys, values, each, kind.model.angular
        )
        ends, sigma = ends[first], None if sigma is None else least
    links, clock = ends.take([0, *range(kind.nodes - 1, 1, -1), 1], axis=1), None
    if kind.offset == "clock":  # each reference adds an arrival at time zero
        _, first, clock = np.unique(ends[:, :3:2] @ [n, 1], return_index=True, return_inverse=True)
        links, clock = np.vstack([links, ends[first, :3:2]]), np.append(clock, clock[first])
        values, jitter = np.append(values, np.zeros(len(first))), jitter / 2
        sigma, relative = (np.append(a, a[first]) if np.ndim(a) else a for a in (sigma, relative))
    noise = None if sigma is None else kind.law(sigma if np.ndim(sigma) else float(sigma))
    return Readings(links, values[None], noise, clock, jitter, relative), pool, kept


def to_network(batch: Batch, trial: int) -> Network:
    """One trial, with the readings of a link side by side in a row."""
    keys, values, sigmas, n = {}, {}, {}, batch.nodes
    for kind, readings in batch.readings.items():
        rows, values[kind] = np.flatnonzero(readings.present[trial]), readings.value[trial]
        if readings.clock is not None:  # a clock's last arrival is its reference
            last = np.zeros(readings.clock.max() + 1, int)
            last[readings.clock[rows]] = rows
            rows = rows[rows != last[readings.clock[rows]]]
            references = last[readings.clock]
            values[kind], ref = (
                values[kind] - values[kind][references],
                readings.links[references[rows], 1],
            )
        values[kind], key = values[kind][rows], readings.links[rows][:, [0, -1]] @ [n, 1]
        keys[kind] = key + _repeat_number(key) * n**2
        if kind in BETWEEN_EDGES:  # in rows of their own, for their references and sigmas
            after = max(other.max(initial=0) for other in keys.values()) // n**2 + 1
            keys[kind] = key + (after + np.arange(len(key))) * n**2
        if (law := readings.noise) and depends_on_distance(law):
            lengths = np.maximum(values[kind], SHORTEST_LINK * batch.size[trial])
            sigmas[kind] = law.information(lengths) ** -0.5
        elif law:
            sigmas[kind] = law.sigma[rows] if np.ndim(law.sigma) else law.sigma
    table = np.unique(np.concatenate(list(keys.values())))
    links = np.stack(np.divmod(table % n**2, n), axis=1)
    columns: dict[str, Any] = {}
    for kind, key in keys.items():
        rows = table.searchsorted(key)
        columns.setdefault(kind, np.full(len(table), np.nan))[rows] = values[kind]
        if kind == "tdoa":
            columns.setdefault("ref", links[:, 1].copy())[rows] = ref
        if kind in BETWEEN_EDGES:
            nodes = batch.readings[kind].links[batch.readings[kind].present[trial]]
            for name, column in (("ref", -2), ("ref_from", -3))[: KINDS[kind].nodes - 2]:
                columns.setdefault(name, links[:, 1].copy())[rows] = nodes[:, column]
        shared = [s for k, s in sigmas.items() if KINDS[k].sigma_name == KINDS[kind].sigma_name]
        if kind in sigmas and any(np.ndim(s) or s != shared[0] for s in shared):
            columns.setdefault(KINDS[kind].sigma_name, np.full(len(table), np.nan))[rows] = sigmas[
                kind
            ]
        elif kind in sigmas:
            columns[KINDS[kind].sigma_name] = sigmas[kind]
    network = Network(
        batch.known[trial],
        links,
        headings=batch.heading[trial],
        tilts=None if batch.tilt is None else batch.tilt[trial],
        anchor_sigma=batch.anchor_sigma,
        surface=batch.surface,
        range_path="geodesic" if batch.geodesic else "straight",
        height_sigma=batch.height_sigma,
        rss_p0=batch.path_loss.p0,
        rss_exponent=batch.path_loss.exponent,
        link_radius=batch.link_radius,
        walls=batch.walls,
        **columns,
    )
    network.ids, network.bounds = list(batch.ids), batch.bounds
    return network


def _repeat_number(keys: Array) -> Array:
    """How many times each key has occurred before."""
    order = np.argsort(keys, kind="stable")
    repeats = np.empty_like(order)
    repeats[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return repeats
