"""Between a user's network and the batch that solvers work on."""

from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch, Readings
from locmds.core.network import Network
from locmds.models.geometry import MODEL_OF, RANGE
from locmds.models.noise import Gaussian, VonMises, depends_on_distance


def to_batch(network: Network) -> tuple[Batch, list[Any] | None]:
    """A batch of one trial, and each of its nodes' epoch.

    With epochs, a node that is not an anchor becomes one node for each epoch that names it.
    """
    links, nodes, epochs = network.links, np.arange(len(network.ids)), None
    if network.epoch is not None:
        labels = {epoch: k for k, epoch in enumerate(dict.fromkeys(network.epoch), 1)}
        when = np.fromiter(map(labels.__getitem__, network.epoch), np.int64)
        keys = np.where(network.is_anchor[links], 0, when[:, None]) * len(nodes) + links
        timeless = nodes[
            network.is_anchor | (np.bincount(links.ravel(), minlength=len(nodes)) == 0)
        ]
        copies = np.union1d(keys, timeless)
        when, nodes = np.divmod(copies, len(nodes))
        names = [None, *labels]
        links, epochs = copies.searchsorted(keys), [names[k] for k in when]
    readings = {}
    for kind, column in network.readings.items():
        rows, sigma = ~np.isnan(column), network.sigma_of(kind)
        law = Gaussian if MODEL_OF[kind] == RANGE else VonMises
        noise = None if sigma is None else law(sigma[rows] if sigma.ndim else float(sigma))
        readings[kind] = Readings(links[rows], column[None, rows], noise)
    ids = [network.ids[node] for node in nodes]
    known, heading = network.known[None, nodes], network.headings[None, nodes]
    ground = network.surface, network.range_path == "geodesic", network.height_sigma
    return Batch(ids, known, heading, readings, network.anchor_sigma, *ground), epochs


def to_network(batch: Batch, trial: int) -> Network:
    """One trial, with the readings of a link side by side in a row."""
    keys, values, sigmas = {}, {}, {}
    for kind, readings in batch.readings.items():
        rows = ~np.isnan(readings.value[trial])
        values[kind] = readings.value[trial, rows]
        key = readings.links[rows] @ [batch.nodes, 1]
        keys[kind] = key + _repeat_number(key) * batch.nodes**2
        if (law := readings.noise) and depends_on_distance(law):
            sigmas[kind] = law.information(np.maximum(values[kind], 0.05 * batch.size)) ** -0.5
        elif law:
            sigmas[kind] = law.sigma[rows] if np.ndim(law.sigma) else law.sigma
    table = np.unique(np.concatenate(list(keys.values())))
    columns: dict[str, Any] = {}
    for kind, key in keys.items():
        rows = table.searchsorted(key)
        columns.setdefault(kind, np.full(len(table), np.nan))[rows] = values[kind]
        name = "range_sigma" if kind == "range" else "angle_sigma"
        if np.ndim(sigmas.get(kind, 0)):
            columns.setdefault(name, np.full(len(table), np.nan))[rows] = sigmas[kind]
        elif kind in sigmas:
            columns[name] = sigmas[kind]
    links = np.stack(np.divmod(table % batch.nodes**2, batch.nodes), axis=1)
    network = Network(
        batch.known[trial],
        links,
        headings=batch.heading[trial],
        anchor_sigma=batch.anchor_sigma,
        surface=batch.surface,
        range_path="geodesic" if batch.geodesic else "straight",
        height_sigma=batch.height_sigma,
        **columns,
    )
    network.ids = list(batch.ids)
    return network


def _repeat_number(keys: Array) -> Array:
    """How many times each key has occurred before."""
    order = np.argsort(keys, kind="stable")
    repeats = np.empty_like(order)
    repeats[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return repeats
