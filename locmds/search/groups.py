"""Propose the mirror image of each group of nodes whose neighbours nearly share a line or plane."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.numerics.graphs import connected_groups
from locmds.search.cuts import loose_groups
from locmds.search.loop import BETTER, Proposal, Search
from locmds.search.mirrors import SIGHTED, has_unsighted_source, mirrors

_FLAT_NEIGHBOURS, _FLAT_ANCHORS = 0.2, 0.3  # their distance from the mirror, over a typical link
_SIGHTINGS_A_MEMBER = 3  # more than two, since a bearing within a group is counted at both ends
_WIDER_CUTS = 2  # a cut of a node or two more is no hold either, if its nodes are nearly in line
_SHIFTED = 1e-3  # of a typical link: by less, the group has only come back


def mirror_groups(search: Search) -> Iterator[Proposal]:
    for group in _groupings(search):
        yield from _mirror(search, _unless_sighted(group, search.batch))


def _groupings(search: Search) -> Iterator[Array]:
    """Labels (trials, n) of groups that may flip as one: connected groups of sources, and then
    those that hang on so few nodes that a line or plane passes through them all."""
    batch, problem, layout, n = search.batch, search.problem, search.layout, search.batch.nodes
    if batch.is_anchor[layout.links].any(axis=1).all():  # single nodes are tried on their own
        return
    blind = has_unsighted_source(batch)
    gaps = blind & (not search.traits.complete)
    if (whole := gaps | (blind & _anchors_are_flat(batch))).any():
        yield np.where(
            whole[:, None], connected_groups(layout.links, problem.weight, ~batch.is_anchor), -1
        )
    least = 3 if batch.surface or not batch.unknown[:, -1].any() else layout.dim + 1
    labels = np.full((1 if batch.geodesic else 1 + _WIDER_CUTS, batch.trials, n), -1)
    for trial in np.flatnonzero(gaps):
        keys = (layout.links[problem.weight[trial] > 0] @ [n, 1]).tobytes()
        labels[:, trial] = _cut_off(keys, batch.is_anchor.tobytes(), least, len(labels))
    yield from labels if gaps.any() else ()


@lru_cache(maxsize=1)  # every round of a search asks about the same links
def _cut_off(link_keys: bytes, anchors: bytes, least: int, cuts: int) -> Array:
    """Labels (cuts, n) of the groups that fewer than `least`, `least` + 1, ... nodes hold."""
    is_anchor, keys = np.frombuffer(anchors, bool), np.frombuffer(link_keys, np.int64)
    n, held = len(is_anchor), is_anchor.copy()
    keys = np.sort(np.concatenate([keys, keys % n * n + keys // n]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    starts, labels = keys.searchsorted(np.arange(n + 1) * n), []
    for needed in range(least, least + cuts):
        if held.sum() < needed:  # then the best-linked patch stands for the whole
            hub = np.diff(starts).argmax()
            held[keys[starts[hub] : starts[hub + 1]] % n] = held[hub] = True
        labels.append(loose_groups(starts, keys % n, held, needed))
    found = np.where(is_anchor, -1, labels)
    for wide, narrow in zip(found[1:], labels, strict=False):  # what has not grown has been tried
        wide[~np.isin(wide, wide[narrow < 0])] = -1
    return found


def _unless_sighted(group: Array, batch: Batch) -> Array:
    """Without the groups whose many bearings no mirror image would keep."""
    if not batch.sightings.any():
        return group
    label = (group + 1 + (group.max() + 2) * np.arange(len(group))[:, None]).ravel()
    bearings, members = np.bincount(label, batch.sightings.ravel()), np.bincount(label)
    sighted = bearings >= SIGHTED + _SIGHTINGS_A_MEMBER * members
    return np.where(sighted[label].reshape(group.shape), -1, group)


def _anchors_are_flat(batch: Batch) -> Array:
    """(trials,): whether they lie near enough to a line or plane to be worth mirroring in."""
    spread = batch.known[:, batch.is_anchor] - batch.middle
    scatter = spread.mT @ spread / max(spread.shape[1], 1)
    (xx, xy), yy = scatter[:, 0, :2].T, scatter[:, 1, 1]
    thinnest = (xx * yy - xy * xy) / (xx + yy + 1e-300)  # within a factor of two
    return np.asarray((batch.dim == 3) | (thinnest < (_FLAT_ANCHORS * batch.size[:, 0]) ** 2))


def _mirror(search: Search, group: Array) -> Iterator[Proposal]:
    """All groups are mirrored at once, and each is then judged by its own rows."""
    layout, size = search.layout, search.problem.size
    if group.max() < 0:
        return
    planes = mirrors(search.problem, search.state, group)
    flat = planes.thickness < planes.pull * (_FLAT_NEIGHBOURS * size) ** 2
    trial, node = np.nonzero(group >= 0)
    label, members = group[trial, node], np.zeros(flat.shape, int)
    np.add.at(members, (trial, label), 1)
    chosen = (flat & (members > 1) & (planes.ranges > 0))[trial, label]
    if not chosen.any():
        return
    trial, node, label = trial[chosen], node[chosen], label[chosen]
    trials, lane = np.unique(trial, return_inverse=True)
    problem, now, here = (
        search.problem.take(trials),
        search.state[trials],
        search.positions[trial, node],
    )
    positions = search.positions[trials]
    images = planes.reflect(trial, label, here)
    positions[lane, node] = np.where(search.batch.unknown[node], images, here)
    other = search.compare(Proposal(trials, positions))[0]
    change = np.zeros((len(trials), flat.shape[1] + 1))
    rows = np.arange(len(trials))[:, None], group[trials][:, layout.members].max(axis=2)
    np.add.at(change, rows, problem.costs(other) - problem.costs(now))
    if problem.bounds:
        for sign, (back, weight) in ((1, problem.outside(other)), (-1, problem.outside(now))):
            np.add.at(change, (lane, label), sign * (weight * back**2).sum(axis=2)[lane, node])
    there, excess = layout.positions(other)[lane, node], change[lane, label]
    moved = np.linalg.norm(there - here, axis=1) > _SHIFTED * size[trial, 0]
    search.rivals.offer(trial[moved], node[moved], here[moved], there[moved], excess[moved])
    spacing = search.spacing.take(trials)
    penalty = spacing.penalty(problem, now, layout.positions(other), group[trials])
    if (gains := excess + penalty[lane, node] < BETTER).any():
        positions[lane, node] = np.where(gains[:, None], there, here)
        better = np.unique(lane[gains])
        yield Proposal(trials[better], positions[better])
