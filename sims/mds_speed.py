"""The MDS family against its peers. Stress is worked out here, from each tool's coordinates.

Usage: mds_speed.py [smacof] [nonmetric] [classical]. vegan needs R with the vegan package.
"""

import shutil
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

from common import race, row

import numpy as np
import s_gd2
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import cdist, pdist, squareform
from skbio import DistanceMatrix
from skbio.stats.ordination import pcoa
from sklearn.manifold import MDS

import locmds

# The classical start is made outside the timed call, in vegan's favour.
VEGAN = """
path <- commandArgs(TRUE)[1]; n <- as.integer(commandArgs(TRUE)[2])
d <- as.dist(matrix(readBin(path, "double", n * n), n)); start <- cmdscale(d)
suppressMessages(library(vegan))
seconds <- system.time(fit <- monoMDS(d, y = start))[["elapsed"]]
writeBin(c(seconds, t(fit$points)), path)
"""


def data(kind, n):
    rng = np.random.default_rng(n + 7)
    if kind == "10-D":
        return pdist(rng.standard_normal((n, 10)))
    return np.abs(rng.normal(pdist(rng.uniform(0, 10, (n, 2))), 0.3))


def metric_stress(values, positions):
    return np.linalg.norm(pdist(positions) - values) / np.linalg.norm(values)


def kruskal_stress(values, positions):
    distances = pdist(positions)[np.argsort(values)]
    return np.linalg.norm(distances - isotonic_regression(distances).x) / np.linalg.norm(distances)


def report(method, kind, n, seconds, stress):
    for peer in list(seconds)[1:]:
        excess = f"{100 * (stress['locmds'] / stress[peer] - 1):+.3f} %"
        row(
            method,
            kind,
            n,
            seconds["locmds"],
            peer,
            seconds[peer],
            seconds[peer] / seconds["locmds"],
            excess,
        )


def smacof(kind, n):
    values = data(kind, n)
    matrix, peer = squareform(values), MDS(init="classical_mds", metric="precomputed")
    contenders = {
        "locmds": lambda: locmds.embed(matrix).positions,
        "scikit-learn": lambda: peer.fit_transform(matrix),
        "s_gd2": lambda: s_gd2.mds_direct(n, values, random_seed=1),
    }
    seconds, maps = race(contenders)
    report("smacof", kind, n, seconds, {k: metric_stress(values, x) for k, x in maps.items()})


def nonmetric(kind, n):
    values = data(kind, n)
    matrix = squareform(values)
    peer = MDS(init="classical_mds", metric="precomputed", metric_mds=False)
    contenders = {
        "locmds": lambda: locmds.embed(matrix, method="nonmetric").positions,
        "scikit-learn": lambda: peer.fit_transform(matrix),
    }
    seconds, maps = race(contenders)
    if shutil.which("Rscript"):
        with tempfile.TemporaryDirectory() as folder:
            matrix.tofile(path := Path(folder, "matrix"))
            subprocess.run(["Rscript", "-e", VEGAN, path, str(n)], check=True)
            answer = np.fromfile(path)
        seconds["vegan"], maps["vegan"] = answer[0], answer[1:].reshape(n, 2)
    report("nonmetric", kind, n, seconds, {k: kruskal_stress(values, x) for k, x in maps.items()})


def classical(kind, n):
    matrix = squareform(data(kind, n))
    checked = DistanceMatrix(matrix)  # its check of the input is not timed; ours is
    seconds, maps = race(
        {
            "locmds": lambda: locmds.embed(matrix, method="classical").positions,
            "scikit-bio": lambda: pcoa(
                checked, method="fsvd", dimensions=2, seed=1
            ).samples.to_numpy(),
        }
    )
    values = squareform(matrix)
    report("classical", kind, n, seconds, {k: metric_stress(values, x) for k, x in maps.items()})


def classical_memory(n=20_000):
    points = np.random.default_rng(0).uniform(0, [10, 10, 1], (n, 3))
    matrix = cdist(points, points)
    tracemalloc.start()
    found = locmds.embed(matrix, method="classical").eigenvalues
    peak = 1 + tracemalloc.get_traced_memory()[1] / matrix.nbytes
    exact = np.linalg.eigvalsh(np.cov(points.T) * (n - 1))[:0:-1]
    print(
        f"n = {n}: {peak:.3f} times the matrix; eigenvalues off by "
        f"{abs(found / exact - 1).max():.1e}"
    )


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["smacof", "nonmetric", "classical"]
    row("method", "data", "n", "seconds", "peer", "its seconds", "faster by", "our stress over its")
    for method, sizes in (
        (smacof, (1000, 3000)),
        (nonmetric, (500, 1000)),
        (classical, (4000, 6000)),
    ):
        for n in sizes if method.__name__ in chosen else ():
            for kind in ("planar", "10-D"):
                method(kind, n)
    if "classical" in chosen:
        classical_memory()
