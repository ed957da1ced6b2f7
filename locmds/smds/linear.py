"""The linear solve of Super MDS, C X = V, with or without weights."""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.models.geometry import lengths
from locmds.models.noise import SHORTEST_LINK, NoiseLaw, depends_on_distance, variance
from locmds.numerics.graphs import connected_groups
from locmds.problem.assembly import TARGET
from locmds.problem.problem import Problem
from locmds.starts.edges import Edges, Moments, edge_problem, edge_state

_LEAST_SPARE = 0.01  # share of the edges: a tree has none to spare, and no misfit either


def fit_edges(
    edges: Edges, known: Array, size: Array, weighted: bool, law: NoiseLaw | None = None
) -> Array:
    """Positions (trials, n, d), with NaN for the nodes that no path of edges ties to a known one.

    `law` is that of the lengths, whose weights in `edges` are those of a link of this `size`.
    """
    problem = edge_problem(edges, np.isnan(known[0]), size, weighted=False)
    misfit, state = _step(problem, edge_state(known))
    if weighted:
        problem = _weighted(problem, state, misfit, edges, law)
    state = _step(problem, state)[1]
    group = connected_groups(edges.links, edges.complete * 1.0, np.ones(known.shape[1], bool))
    trial, anchor = np.nonzero(~np.isnan(known).any(axis=2))
    anchored = np.zeros(group.shape, bool)
    anchored[trial, group[trial, anchor]] = True
    tied = np.take_along_axis(anchored, group, axis=1)
    return np.where(tied[:, :, None], problem.layout.positions(state), known)


def _step(problem: Problem, start: Array) -> tuple[Array, Array]:
    """The least cost (trials,), and its state. The ridge holds that back by a tiny share of the
    way, which a second step makes up."""
    undamped = np.zeros((len(start), problem.layout.parts))
    cost, gain, state = problem.step(np.arange(len(start)), start, undamped, undamped)
    return np.maximum(cost - gain, 0).sum(axis=1), state


def _weighted(
    problem: Problem, state: Array, misfit: Array, edges: Edges, law: NoiseLaw | None
) -> Problem:
    """Weights need each edge's length. Its own reading would favour those that read short, so they
    take that of the unweighted `state`. Shrinkage is undone as far as its `misfit` shows noise."""
    layout, size = problem.layout, problem.size
    fitted = lengths(edges.links, np.ascontiguousarray(layout.positions(state)))
    across = 1 / (edges.bearing_weight + 1)
    if law and depends_on_distance(law):
        typical = np.sqrt(fitted**2 + size**2 * (across + SHORTEST_LINK**2))
        growth = variance(law, typical) / variance(law, size)
        edges = replace(edges, length_weight=edges.length_weight / growth)
    # Wide angle errors bend that state by more than the ranges err, and then those count more.
    bent = edges.length_weight * fitted**2 * across
    moments = Moments.of(edges, (fitted + bent * np.abs(edges.length)) / (1 + bent), size)

    used = edges.complete & (layout.row_part[: len(edges.links)] >= 0)
    spare = 1 - layout.movable.sum() / np.maximum(used.sum(axis=1), 1)
    expected = (used * moments.square).sum(axis=1) * np.maximum(spare, _LEAST_SPARE)
    noisiness = np.minimum(misfit / (expected + 1e-300), 1)
    target = problem.target.copy()
    target[:, : len(edges.links), TARGET] += noisiness[:, None] * moments.shrinkage
    return replace(problem, target=target, weight=np.hstack(moments.weights[: layout.dim]))
