"""RMSE over the Cramér-Rao bound: the worst of range sigma 0.05, 0.1, 0.2 and 0.3 m."""

from common import row, square

import locmds


def worst(solver, *angles, sigmas=(0.05, 0.1, 0.2, 0.3), dim=2):
    sweep = {"measurements.range.sigma": list(sigmas)}
    scenario = square(0.1, *angles, dim=dim, seed=2027, trials=3000, solvers=[solver], sweep=sweep)
    summary = locmds.run(scenario).summary
    assert not summary["failed"].any()
    ratio = summary["rmse"] / summary["crlb"]
    readings = "ranges" + (" and {}° {}".format(*angles) if angles else "")
    row(
        solver, f"{dim}-D", readings, ratio.max(), sigmas[ratio.argmax()], summary["unplaced"].max()
    )


row("solver", "space", "readings", "RMSE / bound", "at range sigma", "unplaced")
for dim in (2, 3):
    worst("ml", dim=dim)
    for frame in ("common", "local"):
        for degrees in (1, 5, 15):
            worst("ml", degrees, frame, dim=dim)
worst("smacof")
for frame in ("common", "local"):
    for degrees in (1, 5):
        worst("super_mds", degrees, frame, sigmas=(0.2, 0.3))
