"""Which nodes have readings that contradict each other, and which rivals a link radius rules
out."""

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.geometry import ANGLES, MODEL_OF
from locmds.noise.fit import Fit
from locmds.noise.robust import SET_ASIDE
from locmds.numerics.graphs import groups_of
from locmds.problem.build import spans
from locmds.problem.problem import Problem
from locmds.problem.statistics import chi_square_limit, spare_rows
from locmds.search.loop import AS_GOOD, Rivals

_INEXCUSABLE = 0.25  # a miss that no fitted scale excuses: of a range's length, or in radians


def inconsistent(batch: Batch, fit: Fit) -> Array:
    """(trials, n). Ranges that fit their stated noise need no closer look."""
    suspect = np.ones(batch.trials, bool)
    if all(r.noise for r in batch.readings.values()) and "range" in batch.readings:
        limit = chi_square_limit(spare_rows(fit.problem, batch.surface is not None), 1e-3)
        suspect = (fit.cost > limit).any(axis=1) | (fit.trust < 1).any(axis=1)
    found = np.zeros((batch.trials, batch.nodes), bool)
    if len(trials := np.flatnonzero(suspect)):
        found[trials] = _contradicted(
            batch, fit.problem.take(trials), fit.state[trials], fit.trust[trials]
        )
    return found


def _contradicted(batch: Batch, problem: Problem, state: Array, trust: Array) -> Array:
    layout, found = problem.layout, np.zeros((len(state), batch.nodes), bool)
    counted = problem.weight > 0
    kept, misses = counted & (trust >= SET_ASIDE), problem.residuals(state)
    lengths = np.linalg.norm(
        np.diff(layout.positions(state)[:, layout.links], axis=2)[:, :, 0], axis=2
    )
    stated, loose, sighted = np.zeros((3, len(layout.model)), bool)
    for kind, span in spans(batch).items():
        stated[span] = batch.readings[kind].noise is not None
        loose[span], sighted[span] = (
            kind == "rss" and len(batch.readings) > 1,
            MODEL_OF[kind] in ANGLES,
        )
        if not stated[span].any() and kind != "rss":
            size = (
                1.0
                if MODEL_OF[kind] in ANGLES
                else np.minimum(lengths[:, span], 2 * batch.size) ** 2
            )
            squares, sizes = np.zeros((2, *misses.shape))
            squares[:, span], sizes[:, span] = (
                (kept * trust * misses**2)[:, span],
                (kept * trust)[:, span] * size,
            )
            found |= layout.count_at_nodes(squares) > _INEXCUSABLE**2 * layout.count_at_nodes(sizes)
    rows = layout.count_at_nodes(kept & stated)
    found |= layout.count_at_nodes(kept * stated * problem.weight * misses**2) > chi_square_limit(
        np.maximum(rows - layout.dim, 1), 1e-4
    )
    aside, left = (layout.count_at_nodes(chosen & ~loose) for chosen in (counted & ~kept, kept))
    found |= aside > left + 1
    # With no redundancy left, nothing shows that the right readings were set aside.
    found |= (aside > 0) & (left <= layout.unknowns_at_nodes(batch.surface is not None))
    # Rays that meet behind a station are fitted best by a node that sits on that station.
    on_station = layout.count_at_nodes(kept & sighted & (lengths < 1e-3 * batch.size)) > 0
    return np.asarray(found | (on_station & (layout.count_at_nodes(kept & ~sighted) == 0)))


def by_link_radius(batch: Batch, fit: Fit, rivals: Rivals) -> tuple[Array, Rivals]:
    """With a stated radius, two nodes well within it would have a link. Of two rival layouts of a
    group, drop the one that has more such pairs without one."""
    from scipy.spatial import KDTree

    layout, state = fit.problem.layout, fit.state.copy()
    positions, reach = layout.positions(state), 0.85 * (batch.link_radius or 0)
    for trial in np.flatnonzero((rivals.excess < AS_GOOD).any(axis=1)):
        links = layout.links[fit.problem.weight[trial] > 0]
        nodes = np.flatnonzero(torn := rivals.excess[trial] < AS_GOOD)
        group, part = groups_of(links, torn), groups_of(links, ~batch.is_anchor)
        tree, linked, missing = KDTree(positions[trial]), np.sort(links) @ [batch.nodes, 1], []
        for places in (positions[trial, nodes], rivals.position[trial, nodes]):
            near = KDTree(places).sparse_distance_matrix(tree, reach, output_type="ndarray")
            i, j = nodes[near["i"]], near["j"]
            unheard = ~np.isin(np.minimum(i, j) * batch.nodes + np.maximum(i, j), linked)
            unheard &= (group[i] != group[j]) & (batch.is_anchor[j] | (part[i] == part[j]))
            missing.append(np.bincount(group[i], unheard, group.max() + 1)[group[nodes]])
        swapped = nodes[missing[0] > missing[1]]
        positions[trial, swapped] = rivals.position[trial, swapped]
        rivals.excess[trial, nodes[missing[0] != missing[1]]] = np.inf
    return fit.problem.minimise(state)[0], rivals
