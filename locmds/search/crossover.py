"""Propose, region by region, what the layouts from other starts do differently.

A fold that fits nearly as well as the truth leaves no strain to find it by. But another start
seldom folds in the same place.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from locmds.models.odds import AS_GOOD
from locmds.numerics.graphs import groups_of
from locmds.search.folds import mend
from locmds.search.loop import Proposal, Search
from locmds.search.restarts import descend, for_starts, starts_for
from locmds.search.suspects import Site

# Other starts are tried up to this number, and to this many nodes in all. A larger network takes
# long to map again, and a fold is a small share of it.
_OTHER_STARTS, _NODES_IN_ALL = 3, 6000
_DIFFERENT = 0.25  # of a typical link: more than a flip nearby shifts a node
_FAR_REACHING = 10  # nodes: a region of more may bend the whole network


def cross_over(search: Search) -> Iterator[Proposal]:
    batch, count = for_starts(search.batch), min(_OTHER_STARTS, _NODES_IN_ALL // search.batch.nodes)
    starts = islice(starts_for(batch), 1, 1 + count)
    others = [descend(batch, search.problem, start(batch)).state for start in starts]
    for site in Site.each(search) if others else ():
        gain = 0.0
        for other in others:
            there = site.layout.positions(other[site.trial])
            differs = np.linalg.norm(there - site.here, axis=1) > _DIFFERENT * site.size
            region = groups_of(site.links, differs)
            sizes = np.bincount(region + 1)[1:]
            for label in np.flatnonzero(sizes > 1):  # single nodes are tried on their own
                crossed = np.where((region == label)[:, None], there, site.here)
                yield from site.propose(crossed, whole=sizes[label] > _FAR_REACHING)
                gain = max(gain, site.gain.max())
        if gain > AS_GOOD:
            yield from mend(site)
