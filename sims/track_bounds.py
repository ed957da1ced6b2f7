"""The filter and the smoother on random walks: RMSE over the posterior bound, and coverage.

python sims/track_bounds.py [TRIALS]
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import chi2

from locmds.core.estimate import Status
from locmds.io.scenarios import read_scenario
from locmds.solvers.tracked import Filter, Smoother
from locmds.study.posterior import posterior_bound
from locmds.study.trial import scene_of

HALL = {
    "region": {"box": [30, 20]},
    "anchors": {"count": 4, "layout": "corners"},
    "sources": {"count": 1},
    "motion": {"duration": 60, "rate": 10},
    "measurements": {"range": {"sigma": 0.1}},
}
CASES = {
    "ranges": {},
    "sigma not stated": {"assume": {"range": "unknown"}},
    "half lost": {"links": {"loss": 0.5}},
    "2 Hz": {"motion": {"duration": 200, "rate": 2}},
    "sigma 1 m": {"measurements": {"range": {"sigma": 1}}},
    "TDoA": {"measurements": {"tdoa": {"sigma": 0.1}}},
    "azimuths": {"measurements": {"aoa": {"sigma_deg": 2, "at": "anchors"}}},
    "3-D": {"region": {"box": [20, 15, 8]}, "anchors": {"count": 8, "layout": "perimeter"}},
    "office": {
        "region": {"walls": Path(__file__).parents[1] / "scenarios/office.wkt"},
        "anchors": {"count": 6, "layout": "corners"},
        "links": {"loss": 0.2},
    },
}


def measure(scenario: dict, solver: Smoother, trials: int) -> str:
    [point] = read_scenario(scenario)[1]
    squares, bounds, held, unique = [], [], [], []
    for trial in range(trials):
        scene = scene_of(point, trial)
        found, moving = solver.estimate(scene.batch), ~scene.batch.is_anchor
        miss = (found.positions - scene.positions)[0]
        placed = moving & np.isfinite(miss).all(axis=1)
        miss = miss[placed]
        scaled = np.linalg.solve(found.covariance[0, placed], miss[:, :, None])[:, :, 0]
        squares += (miss**2).sum(axis=1).tolist()
        bounds += posterior_bound(point.scenario, scene, solver.causal)[0, placed].tolist()
        held += ((miss * scaled).sum(axis=1) < chi2.ppf(0.95, miss.shape[1])).tolist()
        unique += (found.status[0, moving] == Status.UNIQUE.code).tolist()
    rmse, bound = np.sqrt(np.mean(squares)), np.sqrt(np.mean(bounds))
    return f"{rmse:.3f} m | {rmse / bound:.2f} | {np.mean(held):.1%} | {np.mean(unique):.1%}"


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 20
    print("| Case | Solver | RMSE | Over the bound | In the 95 % ellipse | Unique |")
    for name, change in CASES.items():
        for method in (Filter(), Smoother()):
            row = measure(HALL | change, method, count)
            print(f"| {name} | {type(method).__name__.lower()} | {row} |", flush=True)
