"""With a stated link radius, two nodes well within it would have a link."""

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.odds import AS_GOOD
from locmds.numerics.graphs import groups_of
from locmds.problem.problem import Problem
from locmds.search.modes import Rivals

_WELL_WITHIN = 0.85  # of the radius, which leaves room for the positions' own errors


def by_link_radius(
    batch: Batch, problem: Problem, state: Array, rivals: Rivals
) -> tuple[Array, Array, Rivals]:
    """Of two rival layouts of a group, drop the one that has more such pairs without a link.

    Returns the trials in which that was the reported one, the state, and the rivals that are left.
    """
    from scipy.spatial import KDTree

    layout, before, state = problem.layout, state, state.copy()
    positions, reach = layout.positions(state), _WELL_WITHIN * (batch.link_radius or 0)
    for trial in np.flatnonzero((rivals.excess < AS_GOOD).any(axis=1)):
        links = layout.links[problem.weight[trial] > 0]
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
    return (state != before).any(axis=1), state, rivals
