"""Propose new layouts for the regions where a sparse network is folded over itself."""

from collections.abc import Iterator

import numpy as np

from locmds.arrays import Array
from locmds.models.odds import AS_GOOD
from locmds.numerics.graphs import widen
from locmds.search.limbs import limbs
from locmds.search.loop import Proposal, Search
from locmds.search.mirrors import mirrors
from locmds.search.suspects import Site
from locmds.starts.sparse import bent_onto

_ROUNDS = 4  # a flipped limb may need mending in its turn
_HOPS = (0, 1, 2, 0, 1, 3)  # around the suspects, that are regrown with them, attempt by attempt
_ATTEMPTS = 14  # in all; a spot is given up once each of `_HOPS` has failed there
_EVEN_ATTEMPTS, _RAGGED = 2, 0.4  # after these, this share of the next ring is regrown too
_NECKS = (0.15, 0.3)  # widths to look for, in typical links
_WIDEST_HINGE = 0.6  # of a typical link: the distance of a limb's neighbours from its mirror
_STRAINED_NECK = 3  # suspects, since noise alone makes one or two
# Anchors are few if they are at most so many or this share. Among more, none can drag a limb.
_FEW_ANCHORS, _FEW_ANCHORS_SHARE = 12, 0.03
_LONE = 2  # links, within which a lone anchor has no other to hold its neighbours
_RINGS = 3  # an anchor is regrown alone, and then with one and two rings of neighbours
_ELSEWHERE = 0.3  # of a typical link: an anchor that is grown this far off is on another side


def mend_folds(search: Search) -> Iterator[Proposal]:
    return search.together(map(mend, Site.each(search)))


def mend(site: Site) -> Iterator[Proposal]:
    for _ in range(_ROUNDS):
        yield from _regrow_suspects(site)
        gain = 0.0
        for layouts in (_flipped_limbs, _around_lone_anchors):
            for positions in layouts(site):
                yield from site.propose(positions, whole=True)
                gain = max(gain, site.gain.max())
        if gain < AS_GOOD:
            break


def _regrow_suspects(site: Site) -> Iterator[Proposal]:
    source, rng = ~site.is_anchor, np.random.default_rng(0)
    between, tries = site.links[source[site.links].all(axis=1)], np.zeros(len(source), int)
    for attempt in range(_ATTEMPTS):
        suspect = site.suspects & source & (tries < len(_HOPS))
        if not suspect.any():
            break
        tries += widen(between, suspect, 1)
        removed = widen(between, suspect, _HOPS[attempt % len(_HOPS)])
        if attempt >= _EVEN_ATTEMPTS:  # a different front, and so a different order, each time
            removed |= widen(between, removed, 1) & (rng.random(len(source)) < _RAGGED)
        yield from site.propose(site.regrown(site.here, removed))
        tries[site.gain > AS_GOOD] = 0


def _flipped_limbs(site: Site) -> Iterator[Array]:
    """No repair on the spot would move a whole limb."""
    plan, first = np.ascontiguousarray(site.here[:, : site.axes]), np.zeros(1, int)
    found = [
        limb for neck in _NECKS for limb in limbs(site.graph, plan, neck * site.size, site.dim)
    ]
    for limb in {limb.tobytes(): limb for limb in found}.values():
        moving = limb & ~site.is_anchor
        plane = mirrors(site.problem, site.state, moving[None] - 1)
        if moving.any() and plane.thickness < plane.pull * (_WIDEST_HINGE * site.size) ** 2:
            flipped = np.where(moving[:, None], plane.reflect(first, first, site.here), site.here)
            yield flipped
            yield from _with_neck_regrown(site, flipped, limb)


def _with_neck_regrown(site: Site, flipped: Array, limb: Array) -> Iterator[Array]:
    """A strained neck may hold nodes that belong to the other side."""
    neck = widen(site.links, limb, 1) & widen(site.links, ~limb, 1)
    for hops in (0, 1):
        if (site.suspects & neck).sum() >= _STRAINED_NECK:
            yield site.regrown(flipped, widen(site.links, neck, hops) & ~site.is_anchor)


def _around_lone_anchors(site: Site) -> Iterator[Array]:
    """An anchor on the wrong side of its neighbours has dragged a limb along. It is grown as if it
    were a source, and the layout is then bent to bring it back."""
    is_anchor = site.is_anchor
    if is_anchor.mean() > _FEW_ANCHORS_SHARE and is_anchor.sum() > _FEW_ANCHORS:
        return
    for anchor in np.flatnonzero(is_anchor)[:_FEW_ANCHORS]:
        near = np.arange(len(is_anchor)) == anchor
        if (widen(site.links, near, _LONE) & is_anchor).sum() > 1:
            continue
        for _ in range(_RINGS):
            grown = site.regrown(site.here, near)
            if np.linalg.norm(grown[anchor] - site.here[anchor]) > _ELSEWHERE * site.size:
                yield bent_onto(grown, np.where(is_anchor[:, None], site.here, np.nan))
            near = widen(site.links, near, 1)
