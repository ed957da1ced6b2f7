"""`Locator` against scipy and the bound, and the exported C on a Cortex-M4: 8 anchors in 3-D."""

import sys
import tempfile
from pathlib import Path

from common import race, row

import numpy as np
from scipy.optimize import leastsq

import locmds
from locmds.site.export import export_c

sys.path.append(str(Path(__file__).parents[1] / "tests" / "embedded"))
import cortex_m4

rng = np.random.default_rng(707)
anchors = np.array([[x, y, z] for x in (0, 12) for y in (0, 9) for z in (0, 3.5)], float)
tags = rng.uniform(0, [12, 9, 3.5], (20_000, 3))
vectors = tags[:, None] - anchors
lengths = np.linalg.norm(vectors, axis=2)
ranges, locator, centre = (
    rng.normal(lengths, 0.1),
    locmds.Locator(anchors, 0.1),
    anchors.mean(axis=0),
)


def misses(x, measured):
    return np.sqrt(((x - anchors) ** 2).sum(axis=1)) - measured


def slopes(x, _):
    return (v := x - anchors) / np.sqrt((v * v).sum(axis=1, keepdims=True))


seconds, found = race(
    {
        "leastsq": lambda: [
            leastsq(misses, centre, (r,), slopes, ftol=1e-5)[0] for r in ranges[:4000]
        ],
        "Locator.fix, a call": lambda: [locator.fix(r).position for r in ranges],
        "Locator.fix, a batch": lambda: locator.fix(ranges).position,
    },
    rounds=5,
)
units = vectors / lengths[..., None]
bounds = 0.01 * np.einsum("taa->t", np.linalg.inv(units.mT @ units))
each = {name: seconds[name] / len(found[name]) for name in found}
row("tool", "µs a fix", "faster by", "RMSE / bound")
for name, positions in found.items():
    count = len(positions)
    ratio = np.sqrt(((np.array(positions) - tags[:count]) ** 2).sum() / bounds[:count].sum())
    row(name, 1e6 * each[name], each["leastsq"] / each[name], ratio)

with tempfile.TemporaryDirectory() as name:
    export_c(locator, list("abcdefgh"), folder := Path(name))
    code, stack = cortex_m4.build(folder)
    print(cortex_m4.selftest(folder, "-singlestep", "-d", "exec,nochain", "-D", "trace").strip())
    counts = []
    for function in (line.split()[-1] for line in (folder / "trace").open()):
        if function == "main":
            counts += [0] * (not counts or counts[-1] > 0)
        elif counts:
            counts[-1] += 1
    print(
        f"{code} bytes of code, {stack} of stack; instructions a fix: median "
        f"{np.median(counts[:32]):.0f}, most {max(counts[:32])}"
    )
