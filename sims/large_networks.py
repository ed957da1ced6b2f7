"""Sparse networks on ranges alone: folds, speed and memory. Noise is 5 % of the radio range.

Usage: large_networks.py [folds] [harder] [speed] [scale]
"""

import itertools
import resource
import sys
import time

from common import race, row

import gtsam
import numpy as np
import shapely
from scipy.optimize import least_squares
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

import locmds
from locmds.core.convert import to_batch
from locmds.problem.build import likelihood, state_of
from locmds.problem.minimise import minimise

SQUARE = shapely.box(0, 0, 1, 1)
SHAPES = {
    "square": SQUARE,
    "C": SQUARE - shapely.box(0.3, 0.3, 1, 0.7),
    "ring": SQUARE - shapely.box(0.25, 0.25, 0.75, 0.75),
    "H": SQUARE - shapely.box(0.3, 0, 0.7, 0.35) - shapely.box(0.3, 0.65, 0.7, 1),
    "L": SQUARE - shapely.box(0.4, 0.4, 1, 1),
    "S": SQUARE - shapely.box(0.25, 0.6, 1, 0.75) - shapely.box(0, 0.25, 0.75, 0.4),
}


def draw(shape, n, anchors, seed, degree=12, dim=2):
    """A network and its truth. `anchors` is a share, or "corners"."""
    rng = np.random.default_rng([seed, n])
    truth = rng.uniform(0, [1, 1, 0.4][:dim], (2 * n, dim))
    truth = truth[shapely.contains_xy(SHAPES[shape], *truth[:, :2].T)][:n]
    if anchors == "corners":
        corners = np.array([[0, 0, 0], [1, 0, 0.4], [1, 1, 0], [0, 1, 0.4]])[:, :dim]
        known = KDTree(truth).query(corners)[1]
    else:
        known = np.arange(round(anchors * n))
    tree = KDTree(truth)
    radius = np.partition(tree.query(truth, 3 * degree)[0][:, 1:].ravel(), degree * n)[degree * n]
    links = tree.query_pairs(radius, output_type="ndarray")
    ranges = rng.normal(np.linalg.norm(np.subtract(*truth[links.T]), axis=1), 0.05 * radius)
    given = np.full(truth.shape, np.nan)
    given[known] = truth[known]
    return locmds.Network(given, links, range=ranges, range_sigma=0.05 * radius), truth


def descend(network, start):
    """Plain least squares from a start."""
    batch = to_batch(network).batch
    problem = likelihood(batch)
    return problem.layout.positions(minimise(problem, state_of(problem, batch, start[None])).state)[
        0
    ]


def landmark_mds(network):
    n, anchors = len(network.ids), np.flatnonzero(network.is_anchor)
    graph = csr_array((np.maximum(network.range, 1e-9), tuple(network.links.T)), (n, n))
    marks = np.random.default_rng(0).choice(n, 30, replace=False)
    squares = dijkstra(graph, False, marks) ** 2
    reached = np.isfinite(squares).mean(axis=1) > 0.5
    marks, squares = marks[reached], np.nan_to_num(squares[reached], posinf=0)
    inner = squares[:, marks] - squares[:, marks].mean(axis=0)
    values, vectors = np.linalg.eigh(-0.5 * (inner - inner.mean(axis=1, keepdims=True)))
    points = -0.5 * squares.T @ (vectors[:, -network.dim :] / np.sqrt(values[-network.dim :]))
    points = locmds.procrustes(points[anchors], network.known[anchors]).apply(points)
    return np.where(np.isnan(network.known), points, network.known)


def judge(network, truth, found=None):
    """The share of unique sources; and on those, our RMSE and the recipe's over the best."""
    found = found or locmds.locate(network)
    unique = found.status == "unique"
    layouts = found.positions, descend(network, landmark_mds(network)), descend(network, truth)
    ours, recipe, best = (np.linalg.norm((layout - truth)[unique]) + 1e-300 for layout in layouts)
    return unique.sum() / (~network.is_anchor).sum(), ours / best, recipe / best


def table(sizes, seeds, **options):
    """Counts of networks, by size and then by region."""
    cases = list(itertools.product(sizes, SHAPES, (0.05, "corners"), seeds))
    results = [judge(*draw(shape, n, anchors, s, **options)) for n, shape, anchors, s in cases]
    unique, ours, recipe = np.transpose(results)
    good = ours <= 1.25
    row("networks", "count", "pass", "RMSE alone passes", "the recipe's does")
    for group in ("all", *sizes, *SHAPES):
        chosen = np.array([group in ("all", *case[:2]) for case in cases])
        tests = chosen, good & (unique >= 0.9), good, (recipe <= 1.25) & (unique > 0)
        row(group, *((test & chosen).sum() for test in tests))


def folds():
    table((200, 600, 2000), range(8300, 8310))


def harder():
    for options in ({"degree": 8}, {"dim": 3}):
        print(options)
        table((600,), range(8300, 8304), **options)


def with_scipy(network):
    points, free, (i, j) = landmark_mds(network), ~network.is_anchor, network.links.T
    rows, columns = np.arange(len(i)).repeat(4), (2 * network.links[:, :, None] + [0, 1]).ravel()

    def vectors(x):
        points[free] = x.reshape(-1, 2)
        return points[j] - points[i]

    def jacobian(x):
        unit = (v := vectors(x)) / (np.linalg.norm(v, axis=1, keepdims=True) + 1e-12)
        return csr_array(
            (np.hstack([-unit, unit]).ravel(), (rows, columns)), (len(i), points.size)
        )[:, free.repeat(2)]

    fit = least_squares(
        lambda x: np.linalg.norm(vectors(x), axis=1) - network.range,
        points[free].ravel(),
        jacobian,
        ftol=1e-4,
    )
    vectors(fit.x)
    return points


def with_gtsam(network):
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    noise, held = (
        gtsam.noiseModel.Isotropic.Sigma(*a) for a in ((1, float(network.range_sigma)), (2, 1e-7))
    )
    start = landmark_mds(network)
    start += np.random.default_rng(0).normal(0, 1e-3 * network.range_sigma, start.shape)
    for node, point in enumerate(start):  # where two coincide, gtsam cannot take a step
        values.insert(node, point)
    for node, point in network.anchors.items():
        graph.add(gtsam.PriorFactorPoint2(node, point, held))
    for (a, b), length in zip(network.links.tolist(), network.range.tolist(), strict=True):
        graph.add(gtsam.RangeFactor2(a, b, length, noise))
    settings = gtsam.LevenbergMarquardtParams()
    settings.setRelativeErrorTol(1e-4)
    settings.setlambdaUpperBound(1e12)
    result = gtsam.LevenbergMarquardtOptimizer(graph, values, settings).optimize()
    return np.array([result.atPoint2(node) for node in range(len(network.ids))])


def speed():
    row("anchors", "tool", "seconds", "locmds is faster by", "RMSE / sigma")
    for anchors in (0.05, "corners"):
        network, truth = draw("C", 10_000, anchors, 7100)
        tools = {
            "locmds": lambda n: locmds.locate(n).positions,
            "scipy": with_scipy,
            "gtsam": with_gtsam,
        }
        seconds, found = race(
            {name: lambda t=tool, n=network: t(n) for name, tool in tools.items()}, 0
        )
        for name in tools:
            error = np.sqrt(2 * np.nanmean((found[name] - truth) ** 2)) / network.range_sigma
            row(anchors, name, seconds[name], seconds[name] / seconds["locmds"], float(error))


def scale():
    row("nodes", "anchors", "seconds", "peak GB", "unique", "RMSE over the best")
    for anchors, n in itertools.product((0.05, "corners"), (10_000, 100_000)):
        network, truth = draw("C", n, anchors, 7100)
        began = time.perf_counter()
        found = locmds.locate(network)
        seconds, peak = (
            time.perf_counter() - began,
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        )
        unique = found.status == "unique"
        ours, best = (
            np.linalg.norm((x - truth)[unique]) for x in (found.positions, descend(network, truth))
        )
        row(n, anchors, seconds, peak / 1e6, unique.sum() / (~network.is_anchor).sum(), ours / best)


if __name__ == "__main__":
    locmds.locate(draw("C", 2500, 0.05, 0)[0])  # compile before any timing
    for name in sys.argv[1:] or ["scale", "speed", "folds", "harder"]:
        globals()[name]()
