"""Default `locate` on measured networks. Usage: measured.py FOLDER [NAME ...]

Each subfolder holds nodes.csv, measurements.csv and truth.csv.
"""

import sys
from pathlib import Path

from common import race, row

import numpy as np

import locmds
from locmds.io.places import read_places, truth_for


def score(folder, **options):
    network = locmds.read_network(folder / "measurements.csv", folder / "nodes.csv", **options)
    seconds, results = race({"locate": lambda: locmds.locate(network)}, rounds=0)
    estimate = results["locate"]
    truth = truth_for(estimate, read_places(folder / "truth.csv", timed=True))
    scored = np.isfinite(truth[:, 0]) & (estimate.status != "anchor")
    misses = (estimate.positions[:, :2] - truth[:, :2])[scored]
    errors, unique = np.linalg.norm(misses, axis=1), estimate.status[scored] == "unique"
    inverse = np.linalg.inv(estimate.covariance[scored][unique, :2, :2])
    covered = np.einsum("ka,kab,kb->k", misses[unique], inverse, misses[unique]) < 5.991
    name = folder.name + (", path loss given" if options else "")
    placed = f"{np.isfinite(errors).sum()} of {scored.sum()}"
    row(
        name,
        placed,
        np.nanmean(errors**2) ** 0.5,
        np.nanmedian(errors),
        unique.mean(),
        covered.mean(),
        np.median(np.linalg.norm(estimate.sd[scored][unique, :2], axis=1))
        / np.median(errors[unique]),
    )
    return estimate, seconds


if __name__ == "__main__":
    row(
        "set",
        "placed",
        "RMSE (m)",
        "median (m)",
        "unique",
        "of those, in the 95 % ellipse",
        "sd / error",
    )
    for path in sorted(Path(sys.argv[1]).glob("*/truth.csv")):
        if path.parent.name in (sys.argv[2:] or [path.parent.name]):
            score(path.parent)
            if path.parent.name == "rss-office":
                score(path.parent, rss_p0=-37.47, rss_exponent=2.30)
