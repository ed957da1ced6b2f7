"""One map from overlapping patches: agree on their mirrorings, then their turns, then join them.

Each choice is a vote of many overlaps, so a bad patch is outvoted and errors do not pile up.
"""

from typing import Any

import numpy as np
from scipy.sparse import bsr_array, csr_array, diags_array
from scipy.sparse.linalg import splu

from locmds.arrays import Array, kernel
from locmds.mds.pairs import Pairs
from locmds.numerics.graphs import groups_of
from locmds.numerics.growth import Graph
from locmds.numerics.procrustes import nearest_orthogonal
from locmds.starts.patches import Patches

_PARTNERS = 20  # of a patch: enough to outvote a bad one, and few enough for a sparse system
_OUTVOTED = 1e-4  # the weight left to a pair whose mirroring lost, which keeps the system regular
_DISAGREEMENT = (
    0.1  # of the reach: a link whose votes fall this short of its range counts a quarter
)
_CENTRAL = 5  # a patch's vote fades with a node's rank from its centre, by half at this one


def stitch(graph: Graph, patches: Patches) -> Array:
    """Positions (n, d) in some frame, with NaN for the nodes that the patches do not join."""
    n, (count, size, dim) = len(graph.starts) - 1, patches.points.shape
    members = csr_array(
        (np.ones(count * size), patches.nodes.ravel(), np.arange(count + 1) * size), (count, n)
    )
    pairs = _overlapping(members @ members.T, dim)
    products, scatter = np.zeros((len(pairs), dim, dim)), np.zeros(len(pairs))
    _compare(*patches, pairs, np.full(n, -1), products, scatter)
    strengths = np.linalg.svd(products, compute_uv=False)
    misfit = np.maximum(scatter - 2 * strengths.sum(axis=1), 0)
    misfit += np.median(misfit) / 2 + 1e-9 * scatter + 1e-100 if len(pairs) else 0
    turns = nearest_orthogonal(products, True)
    group = groups_of(pairs, np.ones(count, bool))
    joined = group == np.bincount(group).argmax()
    root = int((patches.trust.sum(axis=1) * joined).argmax())

    # Mirroring one patch of a pair costs four times the least strength: that is its vote's weight.
    handedness, weight = np.sign(np.linalg.det(turns)), strengths[:, -1] / misfit
    signs = np.where(
        _agree(count, pairs, handedness[:, None, None], weight, root)[:, 0, 0] < 0, -1, 1
    )
    mirrors = np.where(np.arange(dim) == 0, signs[:, None], 1)
    weight = (
        strengths[:, 0] / misfit * np.where(handedness == signs[pairs].prod(axis=1), 1, _OUTVOTED)
    )
    turns = nearest_orthogonal(
        mirrors[pairs[:, 0], :, None] * products * mirrors[pairs[:, 1], None], False
    )
    frames = _agree(count, pairs, turns, weight, root)
    frames = nearest_orthogonal(
        frames / (np.abs(frames).max(axis=(1, 2), keepdims=True) + 1e-300), False
    )
    points = (patches.points * mirrors[:, None]) @ frames
    return _join(graph, Patches(patches.nodes, points, patches.trust * joined[:, None]))


def _overlapping(shared: Any, dim: int) -> Array:
    """Each patch with those that share most nodes with it."""
    shared = shared.tocoo()
    useful = (shared.data > dim + 1) & (shared.row != shared.col)
    first, second, overlap = shared.row[useful], shared.col[useful], shared.data[useful]
    order = np.argsort(first * (overlap.max(initial=0) + 1) - overlap)
    rank = np.arange(len(order)) - first[order].searchsorted(first[order])
    chosen = order[rank < _PARTNERS]
    keys = np.unique(
        np.sort(np.column_stack([first, second])[chosen]) @ np.array([shared.shape[0], 1])
    )
    return np.stack(np.divmod(keys, shared.shape[0]), axis=1)


def _agree(count: int, pairs: Array, relative: Array, weight: Array, root: int) -> Array:
    """Blocks F (count, k, k) with F[a] = relative F[b] in least squares, where F[root] = I."""
    k, (a, b) = relative.shape[1], pairs.T
    starts = a.searchsorted(np.arange(count + 1))
    upper = bsr_array((weight[:, None, None] * relative, b, starts), shape=(count * k, count * k))
    degree = np.bincount(pairs.ravel(), weight.repeat(2), count) * (1 + 1e-9) + 1e-100
    degree[root] = 2 * degree[root] + 1
    matrix = (diags_array(degree.repeat(k)) - upper - upper.T).tocsc()
    source = np.zeros((count, k, k))
    source[root] = 1e100 * np.eye(k)  # disagreement makes it fade with distance
    factor = splu(matrix, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    return np.asarray(factor.solve(source.reshape(-1, k)).reshape(count, k, k))


def _join(graph: Graph, patches: Patches) -> Array:
    """The positions that best give each link the direction that the patches give it."""
    n, dim = len(graph.starts) - 1, patches.points.shape[2]
    votes, totals = np.zeros((len(graph.neighbours), dim)), np.zeros(len(graph.neighbours))
    _vote(graph.starts, graph.neighbours, *patches, np.full(n, -1), votes, totals)
    used = totals > 0
    links, mean = graph.links[used], votes[used] / totals[used, None]
    length = np.linalg.norm(mean, axis=1) + 1e-300
    # Where the patches disagree, their mean comes out short.
    weight = 1 / (1 + ((length - graph.lengths[used]) / (_DISAGREEMENT * graph.reach)) ** 2) ** 2
    pull = np.zeros((n, dim))
    for end, sign in enumerate((-1, 1)):
        np.add.at(
            pull, links[:, end], sign * mean * (weight * graph.lengths[used] / length)[:, None]
        )
    solve = Pairs(n, links, length[None], weight[None]).laplacian_solver(np.ones(n, bool))
    covered = np.bincount(links.ravel(), minlength=n) > 0
    return np.where(covered[:, None], solve(np.zeros(1, int), pull[None])[0], np.nan)


@kernel
def _compare(
    nodes: Array,
    points: Array,
    trust: Array,
    pairs: Array,
    place: Array,
    products: Array,
    scatter: Array,
) -> None:
    """The weighted cross-covariance of the nodes that two patches share, and their scatter."""
    dim, means = points.shape[2], np.empty((2, 3))
    for pair in range(len(pairs)):
        a, b, total = pairs[pair, 0], pairs[pair, 1], 1e-300
        for k in range(nodes.shape[1]):
            place[nodes[a, k]] = k
        for i in range(dim):
            means[0, i] = means[1, i] = 0.0
        for k in range(nodes.shape[1]):
            own = place[nodes[b, k]]
            if own >= 0:
                weight = min(trust[a, own], trust[b, k])
                total += weight
                for i in range(dim):
                    means[0, i] += weight * points[a, own, i]
                    means[1, i] += weight * points[b, k, i]
                    scatter[pair] += weight * (points[a, own, i] ** 2 + points[b, k, i] ** 2)
                    for j in range(dim):
                        products[pair, i, j] += weight * points[a, own, i] * points[b, k, j]
        for i in range(dim):
            scatter[pair] -= (means[0, i] ** 2 + means[1, i] ** 2) / total
            for j in range(dim):
                products[pair, i, j] -= means[0, i] * means[1, j] / total
        for k in range(nodes.shape[1]):
            place[nodes[a, k]] = -1


@kernel
def _vote(
    starts: Array,
    neighbours: Array,
    nodes: Array,
    points: Array,
    trust: Array,
    place: Array,
    votes: Array,
    totals: Array,
) -> None:
    for patch in range(len(nodes)):
        for k in range(nodes.shape[1]):
            node = nodes[patch, k]
            place[node] = k
            for edge in range(starts[node], starts[node + 1]):
                far = place[neighbours[edge]]
                if far >= 0:
                    # Each link is listed from both ends; the vote goes to the one it is met from.
                    weight = trust[patch, k] * trust[patch, far] / (_CENTRAL + k)
                    totals[edge] += weight
                    for axis in range(points.shape[2]):
                        votes[edge, axis] += weight * (
                            points[patch, far, axis] - points[patch, k, axis]
                        )
        for k in range(nodes.shape[1]):
            place[nodes[patch, k]] = -1
