"""The causal filter: against its bound, against filterpy, and as C.

    python sims/tracker.py [accuracy] [speed] [c] [FOLDER]

FOLDER holds measured runs, each a folder with nodes.csv, measurements.csv, truth.csv and perhaps
odometry.csv.
"""

import sys
import tempfile
from pathlib import Path

from common import race, row

import numpy as np

import locmds
from locmds.io.places import read_paths
from locmds.site.export import export_tracker

sys.path.append(str(Path(__file__).parents[1] / "tests" / "embedded"))
import cortex_m4
from c_tracker import follow_in_c
from walks import HALL, SQUARE, Walk, errands, inside, rms, wander

SETTLED = 100  # readings that are left out at the start
WANDERS = {  # kind, anchors, readings a second, sigma, q
    "room, ranges": ("range", SQUARE, 40, 0.1, 0.1),
    "the same, agile": ("range", SQUARE, 40, 0.1, 3.0),
    "the same, sluggish": ("range", SQUARE, 40, 0.1, 0.003),
    "the same, 4 readings a second": ("range", SQUARE, 4, 0.1, 0.02),
    "the same, 1 m of noise": ("range", SQUARE, 40, 1.0, 0.1),
    "three anchors": ("range", SQUARE[:3], 40, 0.1, 0.1),
    "2 m table, 3 mm": ("range", SQUARE / 10, 100, 0.003, 0.01),
    "2 km bay, 3 m": ("range", SQUARE * 100, 0.5, 3.0, 0.01),
    "3-D hall, ranges": ("range", HALL, 40, 0.1, 0.03),
    "3-D hall, TDoA": ("tdoa", HALL, 40, 0.1, 0.03),
    "room, azimuths": ("azimuth", SQUARE, 40, 0.03, 0.1),
}
ERRANDS = {  # anchors, speed, seconds of rest, share of links blocked, seconds of silence
    "sharp turns": (SQUARE, 1.2, 0, 0, 0),
    "the same at 5 m/s": (SQUARE, 5, 0, 0, 0),
    "stops of 10 s": (SQUARE, 1.2, 10, 0, 0),
    "silences of 30 s": (SQUARE, 1.2, 0, 0, 30),
    "a tenth of 4 links blocked": (SQUARE, 1.2, 0, 0.1, 0),
    "a fifth of 8 links blocked, 3-D": (HALL, 1.2, 0, 0.2, 0),
}


def scores(runs):
    """The RMSE of unique rows, then the percent in the ellipse, unique, and unique but 5 sd off."""
    errors, covariance, unique = (
        np.concatenate([part[SETTLED:] for part in parts])
        for parts in zip(
            *((fix.position - w.path, fix.covariance, fix.status == "unique") for w, fix in runs),
            strict=True,
        )
    )
    wrong = unique & ((errors**2).sum(axis=1) > 25 * covariance.trace(axis1=1, axis2=2))
    held = inside(errors, covariance)
    return rms(errors[unique]), 100 * held.mean(), 100 * unique.mean(), 100 * wrong.mean()


def accuracy():
    rng = np.random.default_rng(1611)
    row("wandering tag", "RMSE / bound", "% in ellipse", "% unique")
    for name, (kind, anchors, rate, sigma, q) in WANDERS.items():
        times = np.arange(3000) / rate
        walks = [Walk(anchors, times, wander(rng, times, anchors, q), kind) for _ in range(20)]
        error, held, unique, _ = scores(
            (w, w.follow(locmds.Tracker(anchors), rng.normal(w.exact, sigma))) for w in walks
        )
        bound = np.mean([walk.bound(sigma, q)[SETTLED:] for walk in walks]) ** 0.5
        row(name, error / bound, held, unique)
    row("tag on errands", "RMSE", "% in ellipse", "% unique", "% unique and wrong")
    for name, (anchors, speed, rest, share, silence) in ERRANDS.items():
        times, runs = np.arange(3000) / 40 + silence * (np.arange(3000) // 700), []
        for _ in range(20):
            walk = Walk(anchors, times, errands(rng, times, anchors, speed, rest))
            spells = (40, len(anchors))  # of 2 s each
            detours = (rng.random(spells) < share) * (0.3 + rng.exponential(1, spells))
            ranges = rng.normal(walk.exact, 0.1) + detours[np.arange(3000) // 80, walk.anchor]
            runs.append((walk, walk.follow(locmds.Tracker(anchors), ranges)))
        row(name, *scores(runs))


def long_walk(anchors, count):
    rng, times = np.random.default_rng(1612), np.arange(count) / 40
    walk = Walk(anchors, times, errands(rng, times, anchors, 1.2, 5))
    return walk, rng.normal(walk.exact, 0.1)


def filterpy_ekf(walk, ranges):
    """Started at the truth, with the true sigma, a good q, and matrices that are built once."""
    from filterpy.kalman import ExtendedKalmanFilter

    dim, dt = walk.path.shape[1], walk.times[1]
    ekf, slope = ExtendedKalmanFilter(2 * dim, 1), np.zeros((1, 2 * dim))
    ekf.x, ekf.R = np.r_[walk.path[0], np.zeros(dim)], np.array([[0.01]])
    ekf.F = np.kron([[1, dt], [0, 1]], np.eye(dim))
    ekf.Q = 0.3 * np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.eye(dim))
    length, found = np.zeros(1), []

    def jacobian(x, anchor):
        way = x[:dim] - anchor
        length[0] = (way @ way) ** 0.5
        slope[0, :dim] = way / length
        return slope

    for k, value in zip(walk.anchor, ranges, strict=False):
        ekf.predict()
        ekf.update(value, jacobian, lambda x: length, args=(walk.anchors[k],))
        found.append(ekf.x[:dim])
    return found


def speed():
    row("anchors", "tool", "µs a reading", "faster by", "RMSE")
    for anchors in (SQUARE, HALL):
        walk, ranges = long_walk(anchors, 200_000)
        rows = list(zip(walk.times.tolist(), walk.anchor.tolist(), ranges.tolist(), strict=True))

        def calls(anchors=anchors, rows=rows[:50_000]):
            tracker = locmds.Tracker(anchors)
            return [tracker.update(*reading).position for reading in rows]

        seconds, found = race(
            {
                "filterpy": lambda w=walk, r=ranges: filterpy_ekf(w, r[:10_000]),
                "Tracker.update, a call": calls,
                "Tracker.update, a batch": lambda w=walk, r=ranges: (
                    w.follow(locmds.Tracker(w.anchors), r).position
                ),
            },
            rounds=5,
        )
        each = {name: seconds[name] / len(found[name]) for name in found}
        for name, positions in found.items():
            error = rms(np.array(positions[SETTLED:10_000]) - walk.path[SETTLED:10_000])
            row(
                f"{len(anchors)} in {anchors.shape[1]}-D",
                name,
                1e6 * each[name],
                each["filterpy"] / each[name],
                error,
            )


def c():
    walk, ranges = long_walk(HALL, 1_000_000)
    ranges += 2 * (np.random.default_rng(0).random(len(ranges)) < 0.05)
    with tempfile.TemporaryDirectory() as name:
        tracker, folder = locmds.Tracker(HALL), Path(name)
        in_c = follow_in_c(tracker, folder, walk.times, walk.anchor, walk.ref, ranges)
        export_tracker(tracker, list("abcdefgh"), folder)
        apart = np.linalg.norm(in_c - walk.follow(tracker, ranges).position, axis=1)
        print(f"{100 * (apart < 0.01).mean():.4f} % of a million updates agree with Python to 1 cm")
        print("{} bytes of code, {} of stack".format(*cortex_m4.build(folder)))
        print(cortex_m4.selftest(folder).strip())


def measured(runs):
    """The horizontal error at the truth's times, from 2 s after the first reading to the last."""
    row("run", "odometry", "RMSE", "% in ellipse", "% unique")
    for run in sorted(path.parent for path in runs.glob("*/truth.csv")):
        for odometry in (None, *run.glob("odometry.csv")):
            network = locmds.read_network(
                run / "measurements.csv", run / "nodes.csv", odometry=odometry
            )
            truth = read_paths(run / "truth.csv", network, None, None)
            scored = (truth.times >= network.time.min() + 2) & (truth.times <= network.time.max())
            found = locmds.track(network, at=np.unique(truth.times[scored]), causal=True)
            index = {key: k for k, key in enumerate(zip(found.ids, found.times, strict=True))}
            rows = [index[truth.ids[k], truth.times[k]] for k in np.flatnonzero(scored)]
            errors = found.positions[rows, :2] - truth.coordinates[scored, :2]
            held, unique = (
                inside(errors, found.covariance[rows, :2, :2]),
                found.status[rows] == "unique",
            )
            row(
                run.name,
                "yes" if odometry else "",
                rms(errors),
                100 * held.mean(),
                100 * unique.mean(),
            )


PARTS = {"accuracy": accuracy, "speed": speed, "c": c}
for part in sys.argv[1:] or PARTS:
    PARTS[part]() if part in PARTS else measured(Path(part))
