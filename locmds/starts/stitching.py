"""One map from overlapping patches: agree on their mirrorings, then their turns, then join them.

Each choice is a vote of many overlaps, so a bad patch is outvoted and errors do not pile up.
"""

import numpy as np
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

from locmds.arrays import Array, kernel
from locmds.mds.pairs import Pairs
from locmds.numerics.graphs import grouped, groups_of
from locmds.numerics.growth import Graph
from locmds.numerics.procrustes import nearest_orthogonal
from locmds.numerics.sums import sum_by
from locmds.starts.patches import Patches

_PARTNERS = 20  # of a patch: enough to outvote a bad one, and few enough for a sparse system
_OUTVOTED = 1e-4  # the weight left to a pair whose mirroring lost, which keeps the system regular
_DISAGREEMENT = (
    0.1  # of the reach: a link whose votes fall this short of its range counts a quarter
)
_MOST_DENSE = 160  # unknowns, up to which setting up a sparse matrix takes longer than the solve
_CENTRAL = 5  # a patch's vote fades with a node's rank from its centre, by half at this one


def stitch(graph: Graph, patches: Patches) -> Array:
    """Positions (n, d) in some frame, with NaN for the nodes that the patches do not join."""
    n, (count, _, dim) = len(graph.starts) - 1, patches.points.shape
    pairs = _overlapping(patches.nodes, n, dim)
    products, scatter = np.zeros((len(pairs), dim, dim)), np.zeros(len(pairs))
    _compare(*patches, pairs, np.full(n, -1), products, scatter)
    strengths = _singular_values(products)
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


def _singular_values(matrices: Array) -> Array:
    if matrices.shape[1] > 2:
        return np.asarray(np.linalg.svd(matrices, compute_uv=False))
    a, b, c, d = matrices.reshape(-1, 4).T
    turning, mirroring = np.hypot(a + d, b - c), np.hypot(a - d, b + c)
    return np.asarray(np.column_stack([turning + mirroring, np.abs(turning - mirroring)]) / 2)


def _overlapping(nodes: Array, n: int, dim: int) -> Array:
    """Each patch with those that share most nodes with it."""
    (count, size), (starts, places) = nodes.shape, grouped(nodes.ravel(), n)
    keys = np.unique(_partners(nodes, starts, places // size, dim + 1))
    return np.stack(np.divmod(keys[keys >= 0], count), axis=1)


def _agree(count: int, pairs: Array, relative: Array, weight: Array, root: int) -> Array:
    """Blocks F (count, k, k) with F[a] = relative F[b] in least squares, where F[root] = I."""
    k, size = relative.shape[1], count * relative.shape[1]
    degree = np.bincount(pairs.ravel(), weight.repeat(2), count) * (1 + 1e-9) + 1e-100
    degree[root] = 2 * degree[root] + 1
    a, b = (k * pairs.T[:, :, None] + np.indices((k, k)).reshape(2, 1, -1)).reshape(2, -1)
    ties, diagonal = -(weight[:, None, None] * relative).ravel(), np.arange(size)
    cells = np.concatenate([a, b, diagonal]), np.concatenate([b, a, diagonal])
    values, source = np.concatenate([ties, ties, degree.repeat(k)]), np.zeros((size, k))
    source[k * root : k * root + k] = 1e100 * np.eye(k)  # disagreement makes it fade with distance
    if size <= _MOST_DENSE:
        matrix = np.zeros((size, size))
        matrix[cells] = values
        return np.linalg.solve(matrix, source).reshape(count, k, k)
    factor = splu(csc_array((values, cells)), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    return np.asarray(factor.solve(source).reshape(count, k, k))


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
    pulls = mean.T * (weight * graph.lengths[used] / length)
    pull = (sum_by(links[:, 1], pulls, n) - sum_by(links[:, 0], pulls, n)).T
    solve = Pairs(n, links, length[None], weight[None]).laplacian_solver(np.ones(n, bool))
    covered = np.bincount(links.ravel(), minlength=n) > 0
    return np.where(covered[:, None], solve(np.zeros(1, int), pull[None])[0], np.nan)


@kernel
def _partners(nodes: Array, starts: Array, holders: Array, too_few: int) -> Array:
    """Keys (patches, partners) of pairs, or -1. `holders` lists the patches that hold each node."""
    count = len(nodes)
    keys = np.full((count, _PARTNERS), -1)
    shared, met = np.zeros(count, np.int64), np.empty(count, np.int64)
    for patch in range(count):
        found = 0
        for node in nodes[patch]:
            for k in range(starts[node], starts[node + 1]):
                other = holders[k]
                if shared[other] == 0:
                    met[found], found = other, found + 1
                shared[other] += 1
        shared[patch] = 0
        for rank in range(_PARTNERS):
            best = patch
            for k in range(found):
                best = met[k] if shared[met[k]] > shared[best] else best
            if shared[best] > too_few:
                keys[patch, rank], shared[best] = min(patch, best) * count + max(patch, best), 0
        for k in range(found):
            shared[met[k]] = 0
    return keys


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
