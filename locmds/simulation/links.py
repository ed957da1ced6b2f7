"""Which nodes hear each other."""

import numpy as np

from locmds.arrays import Array
from locmds.limits import check_limit
from locmds.models.geometry import RANGE
from locmds.simulation.scenario import Links


def candidate_pairs(rule: Links, positions: Array, anchors: int) -> tuple[Array, Array]:
    """Pairs (m, 2), lower node first, and which of them are near enough in each trial."""
    trials, n = positions.shape[:2]
    if rule.between == "anchors_and_sources":
        return _to_anchors(rule, positions, anchors)
    if rule.radius is None and rule.nearest is None:
        pairs = np.stack(np.triu_indices(n, 1), axis=1)
        return pairs, np.ones((trials, len(pairs)), bool)
    from scipy.spatial import KDTree

    # Trials are set apart along one more axis, so that a single tree serves them all.
    reach = 2 * float(np.ptp(positions, axis=(0, 1)).sum()) + 1
    apart = np.repeat(np.arange(trials) * 2 * reach, n)
    points = np.column_stack([positions.reshape(trials * n, -1), apart])
    tree, reach = KDTree(points), min(rule.radius or reach, reach)
    if rule.nearest is None:
        if n > 10_000:  # nodes may cluster, so this cannot be known from the scenario
            sample = points[:: n // 1000]
            heard = tree.query_ball_point(sample, reach, return_length=True).mean()
            check_limit("readings", n * heard / 2, "links.radius")
        found = tree.query_pairs(reach, output_type="ndarray")
    else:
        distance, other = tree.query(points, min(rule.nearest + 1, n))
        own = np.broadcast_to(np.arange(len(points))[:, None], other.shape)
        found = np.sort(np.stack([own, other], axis=2)[(distance <= reach) & (own != other)])
    keys, column = np.unique(found % n @ [n, 1], return_inverse=True)
    keys = keys if len(keys) else np.array([n - 1])  # a batch needs a pair, if only with gaps
    near = np.zeros((trials, len(keys)), bool)
    near[found[:, 0] // n, column] = True
    return np.stack(np.divmod(keys, n), axis=1), near


def _to_anchors(rule: Links, positions: Array, anchors: int) -> tuple[Array, Array]:
    """Each source with every anchor within the radius, or with its nearest ones."""
    pairs = np.argwhere(np.ones((anchors, positions.shape[1] - anchors), bool)).copy()
    pairs[:, 1] += anchors
    lengths = RANGE.predict(pairs, positions).reshape(len(positions), anchors, -1)
    near = lengths <= (rule.radius or np.inf)
    if rule.nearest:
        near &= lengths.argsort(axis=1).argsort(axis=1) < rule.nearest
    near = near.reshape(len(positions), -1)
    used = np.flatnonzero(near.any(axis=0)) if near.any() else [0]
    return pairs.take(used, axis=0), near.take(used, axis=1)
