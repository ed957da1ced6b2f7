"""Trials a second: `locmds.run` with `ml` against a scipy loop and gtsam. All draw and score.

With `--alone` it times only locmds, on more kinds of reading, so that two versions can be compared.
"""

import sys
import tracemalloc
from functools import partial

from common import CORNERS, race, row, square

import gtsam
import numpy as np
from scipy.optimize import least_squares

import locmds

ANCHORS, SOURCES, SIGMA = np.array(CORNERS, float), 16, 0.1
N = len(ANCHORS) + SOURCES
I, J = np.triu_indices(N, 1)  # noqa: E741
USEFUL = J >= 4
A, B = I[USEFUL], J[USEFUL]
ROWS = np.arange(len(A))
BLOCKED = {"share": 0.1, "bias": [0.5, 3.0]}
CAUCHY_WIDTH = 2.385  # sigmas: 95 % efficient on Gaussian noise


def classical_start(ranges):
    squares = np.zeros((N, N))
    squares[I, J] = squares[J, I] = ranges**2
    squares -= squares.mean(axis=0)
    values, vectors = np.linalg.eigh(-0.5 * (squares - squares.mean(axis=1, keepdims=True)))
    points = vectors[:, -2:] * np.sqrt(values[-2:])
    points -= points[:4].mean(axis=0)
    left, _, right = np.linalg.svd(points[:4].T @ (ANCHORS - ANCHORS.mean(axis=0)))
    return points[4:] @ left @ right + ANCHORS.mean(axis=0)


def with_scipy(start, ranges, bearings, angle_sigma, blocked):
    """The two bearings of a link come averaged, which halves the peer's angle rows for free."""
    points = np.vstack([ANCHORS, start])

    def vectors(x):
        points[4:] = x.reshape(-1, 2)
        return points[B] - points[A]

    def residuals(x):
        v = vectors(x)
        misses = (np.hypot(v[:, 0], v[:, 1]) - ranges) / SIGMA
        if bearings is None:
            return misses
        turn = (np.arctan2(v[:, 1], v[:, 0]) - bearings + np.pi) % (2 * np.pi) - np.pi
        return np.concatenate([misses, turn / angle_sigma])

    def jacobian(x):
        v = vectors(x)
        length = np.hypot(v[:, :1], v[:, 1:])
        slopes = [v / (length * SIGMA)]
        if bearings is not None:
            slopes.append(v[:, ::-1] * [-1, 1] / (length**2 * angle_sigma))
        matrix = np.zeros((len(slopes), len(A), N, 2))
        for block, slope in zip(matrix, slopes, strict=True):
            block[ROWS, B], block[ROWS, A] = slope, -slope
        return matrix.reshape(-1, 2 * N)[:, 8:]

    options = {"loss": "cauchy", "f_scale": CAUCHY_WIDTH} if blocked else {"method": "lm"}
    fit = least_squares(residuals, start.ravel(), jacobian, ftol=1e-5, **options)
    return fit.x.reshape(-1, 2)


def with_gtsam(start, ranges, bearings, angle_sigma, blocked):
    """gtsam has bearings only from poses, so with angles each node is a pose held level."""
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    sigmas = gtsam.noiseModel.Diagonal.Sigmas
    points, links = np.vstack([ANCHORS, start]), list(zip(A.tolist(), B.tolist(), strict=True))
    if bearings is None:
        noise = gtsam.noiseModel.Isotropic.Sigma(1, SIGMA)
        if blocked:
            cauchy = gtsam.noiseModel.mEstimator.Cauchy.Create(CAUCHY_WIDTH)
            noise = gtsam.noiseModel.Robust.Create(cauchy, noise)
        for node, point in enumerate(points):
            values.insert(node, point)
            if node < 4:
                graph.add(gtsam.PriorFactorPoint2(node, point, sigmas([1e-6, 1e-6])))
        for (a, b), length in zip(links, ranges.tolist(), strict=True):
            graph.add(gtsam.RangeFactor2(a, b, length, noise))
    else:
        noise, held = sigmas([angle_sigma, SIGMA]), [sigmas([s, s, 1e-6]) for s in (1e-6, 1e6)]
        for node, point in enumerate(points):
            values.insert(node, gtsam.Pose2(*point, 0))
            graph.add(gtsam.PriorFactorPose2(node, gtsam.Pose2(*point, 0), held[node >= 4]))
        for (a, b), length, angle in zip(links, ranges.tolist(), bearings.tolist(), strict=True):
            graph.add(gtsam.BearingRangeFactorPose2(a, b, gtsam.Rot2(angle), length, noise))
    result = gtsam.LevenbergMarquardtOptimizer(graph, values).optimize()
    if bearings is None:
        return np.array([result.atPoint2(node) for node in range(4, N)])
    return np.array([result.atPose2(node).translation() for node in range(4, N)])


def loop(solve, trials, degrees, blocked):
    rng, total, angle_sigma = np.random.default_rng(5), 0.0, np.radians(degrees or 0) / np.sqrt(2)
    for _ in range(trials):
        truth = np.vstack([ANCHORS, rng.uniform(0, 10, (SOURCES, 2))])
        v = truth[J] - truth[I]
        ranges = rng.normal(np.hypot(v[:, 0], v[:, 1]), SIGMA)
        if blocked:
            ranges += rng.uniform(*BLOCKED["bias"], len(I)) * (
                rng.random(len(I)) < BLOCKED["share"]
            )
        bearings = (
            rng.normal(np.arctan2(v[:, 1], v[:, 0]), angle_sigma)[USEFUL] if degrees else None
        )
        found = solve(classical_start(ranges), ranges[USEFUL], bearings, angle_sigma, blocked)
        total += ((found - truth[4:]) ** 2).sum()
    return np.sqrt(total / (trials * SOURCES))


def study(trials, degrees=None, blocked=False):
    scenario = square(SIGMA, degrees, seed=5, trials=trials)
    if blocked:
        scenario["measurements"]["range"]["blocked"] = BLOCKED
    return scenario


def rmse_of(scenario):
    return locmds.run(scenario, workers=1).summary["rmse"][0]


def compare(readings, degrees=None, blocked=False):
    trials = {"locmds": 5000 if blocked else 20_000, "scipy": 600, "gtsam": 200}
    seconds, rmse = race(
        {
            "locmds": lambda: rmse_of(study(trials["locmds"], degrees, blocked)),
            "scipy": lambda: loop(with_scipy, trials["scipy"], degrees, blocked),
            "gtsam": lambda: loop(with_gtsam, trials["gtsam"], degrees, blocked),
        },
        rounds=5,
    )
    rate = {name: trials[name] / seconds[name] for name in trials}
    for name in trials:
        row(readings, name, round(rate[name]), rate["locmds"] / rate[name], rmse[name])


def alone():
    row("readings", "µs a trial", "RMSE (m)")
    studies = {
        "ranges": study(20_000),
        "ranges and 5°": study(5000, 5),
        "10 % blocked": study(3000, blocked=True),
        "RSS of 4 dB": study(1000) | {"measurements": {"rss": {"sigma_db": 4}}},
        "TDoA": study(5000) | {"measurements": {"tdoa": {"sigma": SIGMA}}},
    }
    seconds, rmse = race({name: partial(rmse_of, each) for name, each in studies.items()})
    for name, each in studies.items():
        row(name, 1e6 * seconds[name] / each["trials"], rmse[name])
    network = locmds.simulate(study(1)).network
    seconds, _ = race({"locate": partial(locmds.locate, network)}, rounds=300)
    row("`locate` of one network", 1e6 * seconds["locate"], "")


def peak_bytes(trials):
    tracemalloc.start()
    locmds.run(square(SIGMA, trials=trials), workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def against_peers():
    row("readings", "tool", "trials a second", "locmds is faster by", "RMSE (m)")
    compare("ranges")
    compare("ranges and 5°", degrees=5)
    compare("10 % blocked", blocked=True)
    growth = (peak_bytes(600_000) - peak_bytes(300_000)) / 300_000
    print(f"Peak memory grows by {growth:.0f} bytes a trial.")


if __name__ == "__main__":
    (alone if "--alone" in sys.argv else against_peers)()
