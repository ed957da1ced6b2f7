"""Propose, region by region, what the layouts from other starts do differently.

A fold that fits nearly as well as the truth leaves no strain to find it by. But another start
seldom folds in the same place.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD
from locmds.numerics import trees
from locmds.numerics.graphs import groups_of
from locmds.numerics.levenberg import Minimum
from locmds.numerics.procrustes import procrustes
from locmds.search.folds import mend, mend_folds
from locmds.search.loop import Proposal, Search
from locmds.search.loop import search as run_search
from locmds.search.restarts import descend, for_starts, starts_for
from locmds.search.suspects import Site

# Other starts are tried up to this number, and to this many nodes in all. A larger network takes
# long to map again, and a fold is a small share of it.
_OTHER_STARTS, _NODES_IN_ALL = 3, 4000
_DIFFERENT = 0.25  # of a typical link: more than a flip nearby shifts a node
_FAR_REACHING = 10  # nodes: a region of more may bend the whole network


def cross_over(search: Search) -> Iterator[Proposal]:
    batch, count = for_starts(search.batch), min(_OTHER_STARTS, _NODES_IN_ALL // search.batch.nodes)
    starts = islice(starts_for(batch), 1, 1 + count)
    others = [descend(batch, search.problem, start(batch)) for start in starts]
    for site in Site.each(search) if others else ():
        gain = 0.0
        for other in others:
            for positions, whole in _crossings(site, trees.take(other, site.one)):
                yield from site.propose(positions, whole)
                gain = max(gain, site.gain.max())
        if gain > AS_GOOD:
            yield from mend(site)


def _crossings(site: Site, other: Minimum) -> Iterator[tuple[Array, bool]]:
    """The site's layout with one region from the other, and whether that region is large."""
    if any(region.sum() > _FAR_REACHING for region in _differences(site, other)):
        # Small folds of its own would hide what it gains by a large region.
        batch = site.search.batch.take(site.one)
        other = run_search(batch, site.problem, other, [mend_folds], rounds=1)[0]
    there = _positions(site, other)
    for region in _differences(site, other):
        yield np.where(region[:, None], there, site.here), region.sum() > _FAR_REACHING


def _differences(site: Site, other: Minimum) -> list[Array]:
    """Masks (n,) of the connected regions, of two nodes or more, that lie elsewhere."""
    gaps = np.linalg.norm(_positions(site, other) - site.here, axis=1)
    region = groups_of(site.links, gaps > _DIFFERENT * site.size)
    return [region == label for label in np.flatnonzero(np.bincount(region + 1)[1:] > 1)]


def _positions(site: Site, other: Minimum) -> Array:
    """In the site's frame: without anchors, each start has one of its own."""
    there = site.layout.positions(other.state[0])
    return there if site.is_anchor.any() else procrustes(there, site.here).apply(there)
