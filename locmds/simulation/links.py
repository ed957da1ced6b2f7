"""Which nodes hear each other."""

import numpy as np

from locmds.arrays import Array, kernel
from locmds.limits import check_limit
from locmds.simulation.deployment import Site
from locmds.simulation.scenario import Links


def candidate_pairs(rule: Links, positions: Array) -> tuple[Array, Array]:
    """Pairs (m, 2), lower node first, and which of them are near enough in each trial."""
    trials, n = positions.shape[:2]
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
    near = np.zeros((trials, len(keys)), bool)
    near[found[:, 0] // n, column] = True
    return np.stack(np.divmod(keys, n), axis=1), near


def crosses_wall(site: Site, pairs: Array, positions: Array) -> Array:
    """(trials, m): whether the straight line between a pair passes through a barrier."""
    segments = np.concatenate([np.hstack([line[:-1], line[1:]]) for line in site.barriers])
    return _crosses(segments, pairs, positions, 1e-9 * site.diagonal)


@kernel
def _crosses(segments: Array, pairs: Array, positions: Array, margin: float) -> Array:
    crossed = np.zeros((len(positions), len(pairs)), np.bool_)
    for trial in range(len(positions)):
        for row in range(len(pairs)):
            px, py = positions[trial, pairs[row, 0], 0], positions[trial, pairs[row, 0], 1]
            qx, qy = positions[trial, pairs[row, 1], 0], positions[trial, pairs[row, 1], 1]
            for wall in range(len(segments)):
                ax, ay = segments[wall, 0], segments[wall, 1]
                bx, by = segments[wall, 2], segments[wall, 3]
                side_p = (bx - ax) * (py - ay) - (by - ay) * (px - ax)
                side_q = (bx - ax) * (qy - ay) - (by - ay) * (qx - ax)
                side_a = (qx - px) * (ay - py) - (qy - py) * (ax - px)
                side_b = (qx - px) * (by - py) - (qy - py) * (bx - px)
                # A node that is mounted on a wall is on neither side of it.
                clear = min(abs(side_p), abs(side_q)) > margin * (abs(bx - ax) + abs(by - ay))
                if clear and side_p * side_q < 0 and side_a * side_b <= 0:
                    crossed[trial, row] = True
                    break
    return crossed
