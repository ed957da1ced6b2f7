"""Super MDS on angles between edges: its accuracy, and its speed against a numpy loop with `eigsh`.

python sims/super_mds.py [accuracy] [weights] [speed]
"""

import sys
from functools import partial

from common import CORNERS, race, row, square

import numpy as np
from scipy.optimize import brentq
from scipy.sparse.linalg import eigsh
from scipy.stats import vonmises

import locmds

ANCHORS = np.array(CORNERS, float)
NOISES = [(0.2, 10), (0.2, 50), (1, 10), (1, 50)]  # of ranges in metres; the bound in degrees
LAWS = {
    "gaussian": [0.02, 0.2, 1, 2],
    "gamma": [0.02, 0.2, 1, 2],
    "proportional": [0.01, 0.1, 0.3],
    "lognormal": [0.01, 0.1, 0.3],
}


def solver(kernel, weighted, **options):
    return {"super_mds": {"kernel": kernel, "weighted": weighted, **options}}


def study(sigma, bound, solvers, trials, sources=16, **angles):
    measurements = {
        "range": {"sigma": sigma, "law": "gamma"},
        "edge_angles": {"bound_deg": bound, **angles},
    }
    keys = {"measurements": measurements, "sources": {"count": sources}, "solvers": solvers}
    return locmds.run(square(sigma, seed=1, trials=trials, **keys), workers=1).summary


def accuracy():
    kernels = ["full", "complex", "mrc"]
    for weighted in (False, True):
        solvers = [*(solver(k, weighted) for k in kernels), solver("mrc", weighted, steps=1)]
        row("weighted" if weighted else "unweighted", "erased", *kernels, "one step", "bound")
        for erasure in (0, 0.3):
            for sigma, bound in NOISES:
                summary = study(sigma, bound, solvers, 400, erasure=erasure)
                row(f"{sigma} m; {bound}°", erasure, *summary["rmse"], summary["crlb"][0])


def weights():
    """The largest ratio of the weighted RMSE to the unweighted one, over a grid of noises."""
    row("angles", *LAWS)
    degrees, solvers = [1, 5, 15, 30], [solver("full", True), solver("full", False)]
    for section in ("aoa", "edge_angles"):
        worst = []
        for law, sigmas in LAWS.items():
            measurements = {"range": {"sigma": 1, "law": law}, section: {"sigma_deg": 1}}
            sweep = {
                "measurements.range.sigma": sigmas,
                f"measurements.{section}.sigma_deg": degrees,
            }
            keys = {"measurements": measurements, "sweep": sweep, "solvers": solvers}
            rmse = locmds.run(square(1, seed=1, trials=200, **keys), workers=1).summary["rmse"]
            worst.append((rmse[::2] / rmse[1::2]).max())
        row(section, *worst)


def loop(sigma, bound, kernel, trials, sources=16):
    """All that does not change is worked out once. It draws, solves and scores."""
    rng, nodes, total = np.random.default_rng(1), len(ANCHORS) + sources, 0.0
    concentration = brentq(lambda k: vonmises.cdf(np.radians(bound), k) - 0.95, 0.01, 1e5)
    tail, head = np.triu_indices(nodes, 1)
    inverse = np.linalg.pinv(np.eye(nodes)[head] - np.eye(nodes)[tail])
    m, n = np.triu_indices(len(tail), 1)
    sought = head >= len(ANCHORS)
    noisy, centred = sought[m] | sought[n], ANCHORS - ANCHORS.mean(axis=0)
    matrix = np.empty((len(tail), len(tail)), complex if kernel == "complex" else float)
    for _ in range(trials):
        truth = np.vstack([ANCHORS, rng.uniform(0, 10, (sources, 2))])
        edges = (truth[head] - truth[tail]) @ [1, 1j]
        exact, directions = np.abs(edges), np.angle(edges)
        lengths = np.where(sought, rng.gamma((exact / sigma) ** 2, sigma**2 / exact), exact)
        angles = directions[m] - directions[n] + noisy * rng.vonmises(0, concentration, len(m))
        turns = np.exp(1j * angles) if kernel == "complex" else np.cos(angles)
        matrix[m, n] = entries = lengths[m] * lengths[n] * turns
        matrix[n, m] = entries.conj()
        np.fill_diagonal(matrix, lengths**2)
        values, vectors = eigsh(matrix, 1 if kernel == "complex" else 2, which="LA")
        vectors = np.ascontiguousarray(vectors * np.sqrt(values)).view(float)
        points = inverse @ vectors
        points -= points[:4].mean(axis=0)
        left, spreads, right = np.linalg.svd(points[:4].T @ centred)
        points = points @ left @ right * spreads.sum() / (points[:4] ** 2).sum()
        total += ((points + ANCHORS.mean(axis=0) - truth)[4:] ** 2).sum()
    return np.sqrt(total / (trials * sources))


def speed(sizes=((16, 4096, 500), (96, 3, 2))):
    row("nodes", "kernel", "tool", "trials a second", "times the loop's", "RMSE (m)")
    for sources, trials, looped in sizes:
        for kernel in ("full", "complex"):

            def ours(weighted, kernel=kernel, trials=trials, sources=sources):
                return study(0.2, 50, [solver(kernel, weighted)], trials, sources)["rmse"][0]

            seconds, rmse = race(
                {
                    "loop": partial(loop, 0.2, 50, kernel, looped, sources),
                    "unweighted": partial(ours, False),
                    "weighted": partial(ours, True),
                }
            )
            rate = {name: (looped if name == "loop" else trials) / s for name, s in seconds.items()}
            for name in rate:
                row(sources + 4, kernel, name, rate[name], rate[name] / rate["loop"], rmse[name])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["accuracy", "weights", "speed"]:
        {"accuracy": accuracy, "weights": weights, "speed": speed}[part]()
