"""`gmds` against the bound on each kind of surface, and how often it ends in a wrong minimum.

Usage: surfaces.py [bounds] [sparse_terrain] [large_mesh]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from common import row

import numpy as np
import trimesh
from pygeodesic.geodesic import PyGeodesicAlgorithmExact
from scipy.optimize import least_squares

import locmds

TERRAIN = {"file": "sample_terrain", "window": [15_000, 6000, 17_200, 8200]}


def scenario(surface, sigma, path, radius, trials, sources=24):
    return {
        "seed": 404,
        "trials": trials,
        "region": {"surface": surface},
        "anchors": {"count": 6, "layout": "grid"},
        "sources": {"count": sources},
        "links": {"radius": radius},
        "measurements": {"range": {"sigma": sigma, "path": path}},
        "solvers": ["gmds"],
    }


def against_bound(name, *settings):
    summary = {key: values[0] for key, values in locmds.run(scenario(*settings)).summary.items()}
    ratio, trials = summary["rmse"] / summary["crlb"], summary["trials"]
    row(
        name,
        settings[2],
        trials,
        ratio,
        summary["failed"],
        summary["unplaced"],
        summary["seconds"] / trials,
    )


def wrong_minimum(trial):
    """Whether the fit costs more than that of least squares started at the truth."""
    network, found = trial.network, locmds.locate(trial.network, "gmds").positions
    placed = np.isfinite(found[:, 0])
    rows, free = placed[network.links].all(axis=1), placed & ~network.is_anchor

    def residuals(plan):
        points = network.known.copy()
        points[free] = network.surface.foot(plan.reshape(-1, 2))[0]
        return (
            np.linalg.norm(np.subtract(*points[network.links[rows].T]), axis=1)
            - network.range[rows]
        )

    best = least_squares(residuals, trial.positions[free, :2].ravel(), method="lm").fun
    return (residuals(found[free, :2]) ** 2).sum() > (best**2).sum() + 11


def potato(folder):
    mesh = trimesh.creation.icosphere(3)
    x, y, z = mesh.vertices.T
    mesh.vertices *= (10 + 2 * np.sin(3 * x + 1) * np.cos(2 * y) + np.sin(4 * z))[:, None]
    mesh.export(path := Path(folder, "potato.ply"))
    return str(path)


def bounds():
    row("surface", "ranges", "trials", "RMSE / bound", "failed", "unplaced", "seconds a trial")
    for path in ("straight", "geodesic"):
        against_bound("sphere", {"sphere": 7}, 0.05, path, 12, 400)
        against_bound("cylinder", {"cylinder": [1, 6]}, 0.02, path, 3.5, 400)
        against_bound("terrain", TERRAIN, 1, path, 1500, 400 if path == "straight" else 48)
    with tempfile.TemporaryDirectory() as folder:
        against_bound("mesh", potato(folder), 0.05, "geodesic", 18, 48)


def sparse_terrain():
    sparse = scenario(TERRAIN, 1, "straight", 690, 200, sources=40)
    trials = [locmds.simulate(sparse, k) for k in range(200)]
    degree = np.mean([2 * len(trial.network.links) / 46 for trial in trials])
    print(f"Mean degree {degree:.1f}: {sum(map(wrong_minimum, trials))} of 200 in a wrong minimum")


def large_mesh():
    """200 nodes on 317 x 317 vertices. The baseline is timed on one node and scaled to all."""
    window = {"file": "sample_terrain", "window": [0, 0, 23_550, 29_200]}
    trial = locmds.simulate(scenario(window, 1, "geodesic", 4000, 1, sources=194))
    began = time.perf_counter()
    mesh = trial.network.surface = locmds.Mesh(*trial.network.surface.triangles())
    found = locmds.locate(trial.network, "gmds")
    ours, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    errors = np.linalg.norm(found.positions - trial.positions, axis=1)[found.status == "unique"]
    exact, began = PyGeodesicAlgorithmExact(mesh.vertices, mesh.faces), time.perf_counter()
    for face in mesh.nearest_faces(trial.positions[-1:])[0]:
        exact.geodesicDistances(mesh.faces[face, :1])
    baseline = (time.perf_counter() - began) * 200
    print(
        f"{len(mesh.vertices)} vertices, {len(trial.network.links)} links: {ours:.1f} s against "
        f"{baseline:.0f} s, {peak / 1e6:.2f} GB; {len(errors)} unique, RMSE "
        f"{np.mean(errors**2) ** 0.5:.2f} m"
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["large_mesh", "bounds", "sparse_terrain"]:
        globals()[name]()
