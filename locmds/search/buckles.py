"""Propose other heights for a network that is nearly flat.

Ranges see a height above its plane (in 2-D, its line) only to second order, so any region may
buckle up or down at little cost, and no mirror separates it from the rest.
"""

from collections.abc import Iterator

import numpy as np

from locmds.arrays import Array
from locmds.search.loop import BETTER, Proposal, Search
from locmds.search.mirrors import has_unsighted_source
from locmds.search.nodes import DISTINCT

# The standard deviation of the heights, over a typical link, below which a network is flat: a flip
# then changes a range by about a hundredth.
_FLAT = 0.12
_MOST_NODES = 200  # each proposal is a descent of the whole network
_WAVES = 6  # each in a direction of its own
_WAVE_NUMBER = 1.0  # radians for each standard deviation of the layout: about one crest across it


def buckle(search: Search) -> Iterator[Proposal]:
    batch = search.batch
    if not search.traits.relayed or batch.surface or batch.nodes > _MOST_NODES:
        return
    # Known heights cannot buckle, and without anchors a mirror image is the same answer.
    if not batch.unknown[:, -1].any() or not batch.is_anchor.any():
        return
    centred = search.positions - search.positions.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(centred.mT @ centred / batch.nodes)
    blind = has_unsighted_source(batch)
    trials = np.flatnonzero(blind & (variances[:, 0] < (_FLAT * batch.size[:, 0]) ** 2))
    if not len(trials):
        return
    local, normal = (centred @ axes)[trials], axes[trials, None, :, 0]
    flat = search.positions[trials] - local[:, :, :1] * normal
    for heights in _other_heights(local):
        start = np.where(batch.unknown, flat + heights[:, :, None] * normal, batch.known[trials])
        other, excess, _ = search.compare(Proposal(trials, start, whole=True))
        here, there = search.positions[trials], search.layout.positions(other)
        moved = np.linalg.norm(there - here, axis=2) > DISTINCT * batch.size[trials]
        at = lane, node = np.nonzero(moved)
        search.rivals.offer(trials[lane], node, here[at], there[at], excess[at])
        if (better := (moved & (excess < BETTER)).any(axis=1)).any():
            yield Proposal(trials[better], there[better], whole=True)


def _other_heights(local: Array) -> Iterator[Array]:
    """From coordinates (trials, n, d) along the principal axes, the height first."""
    spread, rng = local.std(axis=1, keepdims=True) + 1e-300, np.random.default_rng(0)
    heights, plan = local[:, :, 0], (local / spread)[:, :, 1:]
    yield -heights
    for _ in range(_WAVES):
        wave = np.sin(plan @ rng.normal(0, _WAVE_NUMBER, plan.shape[2]) + rng.uniform(0, 2 * np.pi))
        for sign in (1, -1):
            yield sign * np.sign(wave) * heights
            yield sign * 2 * spread[:, :, 0] * wave
