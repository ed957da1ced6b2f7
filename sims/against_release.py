"""This checkout beside another, such as the last release, in processor time on one thread.

Usage: against_release.py FOLDER_OF_THE_OTHER [WORD ...]. Words choose rows by their names.
Each checkout runs in a process of its own, and they take turns on the same inputs.
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from common import CORNERS, row, square

import numpy as np
from scipy.spatial import KDTree

HERE, ROUNDS = Path(__file__).resolve().parents[1], 4  # the first round compiles
DEGREE, ANCHOR_SHARE = 12, 0.1  # of the sparse networks


def study(trials, scenario):
    """Seconds a trial, and the RMSE."""
    import locmds

    began = time.process_time()
    summary = locmds.run(scenario | {"trials": trials, "seed": 5}, workers=1).summary
    return (time.process_time() - began) / trials, float(summary["rmse"][0])


def located(networks):
    """Seconds a network, and the RMSE of the unique sources."""
    import locmds

    given, truths = zip(*networks(locmds.Network), strict=True)
    began = time.process_time()
    found = [locmds.locate(network) for network in given]
    seconds = (time.process_time() - began) / len(given)
    misses = [(f.positions - x)[f.status == "unique"] for f, x in zip(found, truths, strict=True)]
    return seconds, float(np.sqrt((np.vstack(misses) ** 2).sum(axis=1).mean()))


def sparse(nodes):
    """Nodes at random in 10 x 10 m, with noise of 2 % of the radio range."""
    anchors, radius = round(ANCHOR_SHARE * nodes), float(10 * np.sqrt(DEGREE / np.pi / nodes))
    counts = {"anchors": {"count": anchors}, "sources": {"count": nodes - anchors}}
    return square(0.02 * radius, links={"radius": radius}) | counts


def measured(make, rng, truth, anchors, links, sigma, blocked=0.0):
    """A network and its truth. A blocked link reads 5 to 30 sigmas too long."""
    ranges = rng.normal(np.linalg.norm(np.subtract(*truth[links.T]), axis=1), sigma)
    ranges += (rng.random(len(links)) < blocked) * rng.uniform(5, 30, len(links)) * sigma
    known = np.where(np.arange(len(truth))[:, None] < anchors, truth, np.nan)
    return make(known, links, range=np.abs(ranges), range_sigma=sigma), truth


def clean(make):
    rng, links = np.random.default_rng(5), np.column_stack(np.triu_indices(20, 1))
    for _ in range(100):
        truth = np.vstack([CORNERS, rng.uniform(0, 10, (16, 2))])
        yield measured(make, rng, truth, 4, links[links[:, 1] >= 4], 0.1)


def large(make, nodes=3000):
    rng = np.random.default_rng(5)
    for _ in range(2):
        truth = rng.uniform(0, np.sqrt(np.pi * nodes / DEGREE), (nodes, 2))
        links = KDTree(truth).query_pairs(1, output_type="ndarray")
        yield measured(make, rng, truth, ANCHOR_SHARE * nodes, links, 0.02, blocked=0.1)


ROWS = {
    "study of RSS": partial(study, 1000, square(0, measurements={"rss": {"sigma_db": 3}})),
    "study of TDoA": partial(study, 1000, square(0, measurements={"tdoa": {"sigma": 0.1}})),
    "sparse study of 40 nodes": partial(study, 128, sparse(40)),
    "sparse study of 100 nodes": partial(study, 48, sparse(100)),
    "locate 20 clean nodes": partial(located, clean),
    "locate 3,000 nodes, 10 % blocked": partial(located, large),
}


def use(folder):
    sys.path.insert(0, str(folder))
    import locmds

    assert Path(locmds.__file__).is_relative_to(folder), f"{folder} holds no checkout of locmds"


def compare(other, words):
    context = multiprocessing.get_context("spawn")
    pools = [ProcessPoolExecutor(1, context, use, (folder,)) for folder in (HERE, other)]
    row("task", "ms", "the other's ms", "faster by", "RMSE", "the other's RMSE")
    for name, task in ROWS.items():
        if not words or any(word in name for word in words):
            rounds = [[pool.submit(task).result() for pool in pools] for _ in range(ROUNDS)]
            (ours, rmse), (theirs, their_rmse) = np.min(rounds, axis=0)
            row(name, 1000 * ours, 1000 * theirs, theirs / ours, rmse, their_rmse)
    for pool in pools:
        pool.shutdown()


if __name__ == "__main__":
    compare(Path(sys.argv[1]).resolve(), sys.argv[2:])
