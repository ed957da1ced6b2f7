"""The smoother on measured runs, against gtsam, and as the readings grow.

    python sims/tracks.py FOLDER [accuracy] [speed] [growth]

FOLDER holds the runs, each a folder with nodes.csv, measurements.csv, truth.csv and perhaps
odometry.csv. A run is scored in plan at the truth's times, from 2 s after its first reading.
"""

import itertools
import resource
import sys
from pathlib import Path

from common import race, row

import numpy as np

import locmds
from locmds.io.places import read_paths

FOLDER = Path(sys.argv[1])


def runs():
    return sorted(path.parent for path in FOLDER.glob("*/truth.csv"))


def scored_truth(run, network):
    truth = read_paths(run / "truth.csv", network, None, None)
    scored = (truth.times >= network.time.min() + 2) & (truth.times <= network.time.max())
    return np.array(truth.ids)[scored], truth.times[scored], truth.coordinates[scored, :2]


def scores(run, network):
    """Without anchors, after a rigid fit."""
    ids, times, truth = scored_truth(run, network)
    found = locmds.track(network, at=np.unique(times))
    index = {key: k for k, key in enumerate(zip(found.ids, found.times, strict=True))}
    rows = [index[key] for key in zip(ids, times, strict=True)]
    places, covariance = found.positions[rows, :2], found.covariance[rows, :2, :2]
    if not network.is_anchor.any():
        source, target = ((points - points.mean(axis=0)) @ [1, 1j] for points in (places, truth))
        turn = np.vdot(source, target)
        return float(np.sqrt(np.mean(abs(source * turn / abs(turn) - target) ** 2))), "", "", ""
    errors = places - truth
    squares = np.vecdot(errors, np.linalg.solve(covariance, errors[:, :, None])[:, :, 0])
    lengths, sd = np.linalg.norm(errors, axis=1), np.sqrt(covariance.trace(axis1=1, axis2=2))
    unique = 100 * np.mean(found.status[rows] == "unique")
    rmse = np.sqrt(np.mean(lengths**2))
    return rmse, 100 * np.mean(squares < 5.991), unique, np.median(sd) / np.median(lengths)


def accuracy():
    row("run", "given", "RMSE", "% in ellipse", "% unique", "median sd over median error")
    for run in runs():
        files = run / "measurements.csv", run / "nodes.csv"
        network = locmds.read_network(*files)
        row(run.name, "anchors", *scores(run, network))
        for odometry in run.glob("odometry.csv"):
            row(run.name, "both", *scores(run, locmds.read_network(*files, odometry=odometry)))
            unanchored = locmds.read_network(files[0], odometry=odometry, static=network.anchors)
            row(run.name, "odometry", *scores(run, unanchored))


class Batch:
    """gtsam's own factors: a Cauchy range, and a constant-velocity prior as a linear factor. There
    is a state at each time, and it starts at our answer smoothed over two seconds."""

    def __init__(self, network, start, sigma, q):
        import gtsam

        self.graph, self.values, dim = gtsam.NonlinearFactorGraph(), gtsam.Values(), network.dim
        eye, zero = np.eye(dim), np.zeros(dim)
        moving = np.flatnonzero(np.isfinite(start.times))
        self.keys = {(start.ids[k], start.times[k]): 2 * int(k) for k in moving}
        for node in np.flatnonzero(network.is_anchor).tolist():
            key = self.keys[network.ids[node]] = 2 * start.ids.index(network.ids[node])
            self.values.insert(key, network.known[node])
            tight = gtsam.noiseModel.Isotropic.Sigma(dim, 1e-5)
            self.graph.add(gtsam.PriorFactorVector(key, network.known[node], tight))
        for tag in dict.fromkeys(start.ids[k] for k in moving):
            own = [int(k) for k in moving if start.ids[k] == tag]
            times, height = start.times[own], network.known[network.ids.index(tag), -1]
            sums = np.vstack([zero, start.positions[own].cumsum(axis=0)])
            low, high = times.searchsorted(times - 1), times.searchsorted(times + 1, "right")
            for k, place in zip(own, (sums[high] - sums[low]) / (high - low)[:, None], strict=True):
                self.values.insert(2 * k, place)
                self.values.insert(2 * k + 1, zero)
                if np.isfinite(height):
                    level = gtsam.noiseModel.Diagonal.Sigmas(np.array([1e4, 1e4, 1e-3]))
                    self.graph.add(gtsam.PriorFactorVector(2 * k, place, level))
            for a, b, h in zip(own, own[1:], np.diff(times).clip(1e-3), strict=False):
                moves = 2 * b, eye, 2 * a, -eye, 2 * a + 1, -h * eye
                turns = 2 * b + 1, eye, 2 * a + 1, -eye
                for terms, variance in ((moves, q * h**3 / 3), (turns, q * h)):
                    noise, origin = (
                        gtsam.noiseModel.Isotropic.Variance(dim, variance),
                        gtsam.Values(),
                    )
                    for key in terms[::2]:
                        origin.insert(key, zero)
                    linear = gtsam.JacobianFactor(*terms, zero, noise)
                    self.graph.add(gtsam.LinearContainerFactor(linear, origin))
        cauchy = gtsam.noiseModel.Robust.Create(
            gtsam.noiseModel.mEstimator.Cauchy.Create(2.385),
            gtsam.noiseModel.Isotropic.Sigma(1, sigma),
        )
        factor = gtsam.RangeFactor2 if dim == 2 else gtsam.RangeFactor3
        for ends, time, value in zip(network.links, network.time, network.range, strict=True):
            names = [network.ids[end] for end in ends]
            keys = [self.keys.get((name, time), self.keys.get(name)) for name in names]
            self.graph.add(factor(*keys, value, cauchy))

    def solve(self):
        import gtsam

        return gtsam.LevenbergMarquardtOptimizer(self.graph, self.values).optimize()

    def rmse(self, ids, times, truth):
        found, errors = self.solve(), []
        for tag in set(ids):
            own = {key[1]: k for key, k in self.keys.items() if key[:-1] == (tag,)}
            path = np.array([found.atVector(k)[:2] for k in own.values()])
            there = [np.interp(times[ids == tag], list(own), axis) for axis in path.T]
            errors.append(np.transpose(there) - truth[ids == tag])
        return np.sqrt(2 * np.mean(np.vstack(errors) ** 2))


def speed():
    """The peer's sigma and q are tuned against the truth, and only its solve is timed."""
    row("run", "track, s", "gtsam, s", "ratio", "gtsam's RMSE")
    ratios = []
    for run in runs():
        network = locmds.read_network(run / "measurements.csv", run / "nodes.csv")
        if "range" not in network.readings:
            continue
        start, truth = locmds.track(network), scored_truth(run, network)
        grid = itertools.product(start.noise["range sigma"] * np.array([1, 4]), (0.003, 0.05, 1))
        tried = [Batch(network, start, sigma, q) for sigma, q in grid]
        errors = [peer.rmse(*truth) for peer in tried]
        peer = tried[np.argmin(errors)]
        seconds, _ = race({"ours": lambda n=network: locmds.track(n), "peer": peer.solve})
        ratios.append(seconds["peer"] / seconds["ours"])
        row(run.name, seconds["ours"], seconds["peer"], ratios[-1], min(errors))
    row("geometric mean", "", "", np.exp(np.mean(np.log(ratios))), "")


def growth():
    """A tag among eight anchors at 50 readings a second, a twentieth of them blocked."""
    rng = np.random.default_rng(0)
    anchors = np.array([(x, y) for x in (0, 10, 20, 30) for y in (0, 20.0)])
    row("readings", "seconds", "RMSE", "peak GB")
    for count in (100_000, 1_000_000):
        times, heard = np.arange(count) / 50, np.arange(count) % 8
        path = [15, 10] + [12, 8] * np.sin(times[:, None] * [0.1, 0.173])
        ranges = rng.normal(np.linalg.norm(path - anchors[heard], axis=1), 0.1)
        ranges += (rng.random(count) < 0.05) * rng.exponential(1, count)
        links = np.column_stack([heard, np.full(count, 8)])
        network = locmds.Network(anchors, links, range=ranges, time=times)
        seconds, found = race({"ours": lambda n=network: locmds.track(n).positions[8:]}, rounds=1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        row(count, seconds["ours"], np.sqrt(2 * np.mean((found["ours"] - path) ** 2)), peak)


PARTS = {"accuracy": accuracy, "speed": speed, "growth": growth}
for part in sys.argv[2:] or PARTS:
    PARTS[part]()
