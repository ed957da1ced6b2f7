"""How far default `ml` can be trusted in simulation: efficiency, robustness and coverage."""

from common import row, square

import numpy as np

import locmds
from locmds.io.scenarios import read_scenario
from locmds.simulation.scene import chunks, draw
from locmds.solvers.ml import MaximumLikelihood

SPARSE = {
    "sources": {"count": 40},
    "anchors": {"count": 8, "layout": "perimeter"},
    "links": {"radius": 3.3},
}
TAGS = {"sources": {"count": 1}, "anchors": {"count": 8, "layout": "perimeter"}}
BLOCKED = {"range": {"sigma": 0.1, "blocked": {"bias": [1, 5], "share": 0.1}}}


def scenario(stated, trials=1000, dim=2, **keys):
    assume = {} if stated else {"range": "unknown"}
    return square(0.1, dim=dim, seed=505, trials=trials, assume=assume) | keys


def coverage(name, stated, **keys):
    """Scored in the plane, where the 95 % ellipse is at a squared distance of 5.991."""
    drawn, squares, shares = read_scenario(scenario(stated, **keys))[0], [], []
    for chunk in chunks(drawn):
        scene = draw(drawn, chunk)
        found = MaximumLikelihood().estimate(scene.batch)
        unique = found.status == locmds.Status.UNIQUE.code
        misses = (found.positions - scene.positions)[unique, :2]
        inverse = np.linalg.inv(found.covariance[unique, :2, :2])
        squares.append(np.einsum("ka,kab,kb->k", misses, inverse, misses))
        shares.append(unique[:, ~scene.batch.is_anchor].ravel())
    squares = np.concatenate(squares)
    row(
        name,
        stated,
        np.concatenate(shares).mean(),
        (squares < 5.991).mean(),
        1000 * (squares > 25).mean(),
    )


if __name__ == "__main__":
    row("network", "sigma stated", "clean RMSE / bound", "with 10 % blocked / clean")
    for name, keys in (("all pairs", {}), ("one tag, 8 anchors", TAGS)):
        for stated in (True, False):
            clean = locmds.run(scenario(stated, **keys)).summary
            blocked = locmds.run(scenario(stated, 500, measurements=BLOCKED, **keys)).summary
            row(
                name,
                stated,
                (clean["rmse"] / clean["crlb"])[0],
                (blocked["rmse"] / clean["rmse"])[0],
            )
    row("network", "sigma stated", "unique", "in the 95 % ellipse", "over 5 sd, per 1,000")
    for stated in (True, False):
        coverage("all pairs", stated)
        coverage("all pairs, 3-D", stated, dim=3, trials=300)
        coverage("all pairs, 10 % blocked", stated, measurements=BLOCKED, trials=300)
        coverage("mean degree 10", stated, trials=300, **SPARSE)
        coverage("one tag, 8 anchors", stated, trials=4000, **TAGS)
