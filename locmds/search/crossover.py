"""Propose, region by region, what the layouts from other starts do differently.

A fold that fits nearly as well as the truth leaves no strain to find it by. But another start
seldom folds in the same place.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.odds import AS_GOOD
from locmds.numerics import trees
from locmds.numerics.graphs import groups_of
from locmds.numerics.procrustes import procrustes
from locmds.search.folds import mend, mend_folds
from locmds.search.loop import Proposal, Search
from locmds.search.loop import search as run_search
from locmds.search.restarts import Start, descend, for_starts, starts_for
from locmds.search.suspects import Site

# Other starts are tried up to this number, and to this many nodes in all. A larger network takes
# long to map again, and a fold is a small share of it.
_OTHER_STARTS, _NODES_IN_ALL = 3, 4000
_DIFFERENT = 0.25  # of a typical link: more than a flip nearby shifts a node
_FAR_REACHING = 10  # nodes: a region of more may bend the whole network


def other_starts(batch: Batch) -> int:
    return min(_OTHER_STARTS, _NODES_IN_ALL // batch.nodes)


def cross_over(search: Search) -> Iterator[Proposal]:
    """A trial is done once another start has led to the same layout."""
    batch, count = for_starts(search.batch), other_starts(search.batch)
    sites, gained = list(Site.each(search)) if count else [], set[Site]()
    for start in islice(starts_for(batch), 1, 1 + count):
        if not sites:
            break
        others = list(zip(sites, _other_layouts(search, batch, start, sites), strict=True))
        sites = [site for site, there in others if _differences(site, there)]
        yield from search.together(_crossings(site, there, gained) for site, there in others)
    yield from search.together(map(mend, sorted(gained, key=lambda site: site.trial)))


def _other_layouts(search: Search, batch: Batch, start: Start, sites: list[Site]) -> Array:
    """The minima (sites, n, d) below another start."""
    trials = np.array([site.trial for site in sites])
    batch, problem = batch.take(trials), search.problem.take(trials)
    other = descend(batch, problem, start(batch))
    layouts = search.layout.positions(other.state)
    far = np.flatnonzero(
        [
            any(region.sum() > _FAR_REACHING for region in _differences(site, there))
            for site, there in zip(sites, layouts, strict=True)
        ]
    )
    if len(far):  # small folds of its own would hide what it gains by a large region
        some = search.batch.take(trials[far]), problem.take(far), trees.take(other, far)
        layouts[far] = search.layout.positions(run_search(*some, [mend_folds], rounds=1)[0].state)
    return layouts


def _crossings(site: Site, there: Array, gained: set[Site]) -> Iterator[Proposal]:
    """The site's layout with one region after another from `there`. A clear gain is noted."""
    there = _in_frame(site, there)
    for region in _differences(site, there):
        crossed = np.where(region[:, None], there, site.here)
        yield from site.propose(crossed, whole=region.sum() > _FAR_REACHING)
        if site.gain.max() > AS_GOOD:
            gained.add(site)


def _differences(site: Site, there: Array) -> list[Array]:
    """Masks (n,) of the connected regions, of two nodes or more, that lie elsewhere."""
    gaps = np.linalg.norm(_in_frame(site, there) - site.here, axis=1)
    region = groups_of(site.links, gaps > _DIFFERENT * site.size)
    return [region == label for label in np.flatnonzero(np.bincount(region + 1)[1:] > 1)]


def _in_frame(site: Site, there: Array) -> Array:
    """Without anchors, each start has a frame of its own."""
    return there if site.is_anchor.any() else procrustes(there, site.here).apply(there)
