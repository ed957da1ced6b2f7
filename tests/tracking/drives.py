"""Tags that move by the smoother's own model, or along waypoints, and scores of their paths."""

import numpy as np

import locmds

ROOM = np.array([(0, 0), (20, -1), (21, 12), (-1, 13), (9, -2), (11, 14.0)])
HALL = np.column_stack([ROOM, [0.3, 4, 0.5, 4.2, 3, 1]])


def wander(rng, times, start, q=0.05):
    """White acceleration, drawn exactly, with a weak pull that keeps the tag near its start."""
    place, velocity, path = np.array(start, float), np.zeros(len(start)), []
    for h in np.diff(times, prepend=times[0]):
        a, b = np.sqrt(q * h) * rng.standard_normal((2, len(start)))
        place = place + h * (velocity + a / 2 + b / np.sqrt(12))
        velocity = velocity + a - h * (0.02 * (place - start) + 0.1 * velocity)
        path.append(place)
    return np.array(path)


def figure_of_eight(times, period=40.0):
    turn = 2 * np.pi * np.asarray(times) / period
    return np.column_stack([10 + 7 * np.sin(turn), 6 + 4 * np.sin(2 * turn)])


def ranged(rng, anchors, times, path, sigma=0.1, errors=0.0, given=None, **options):
    """One anchor at a time, in turn. `given` are the places that the network is told."""
    heard = np.arange(len(times)) % len(anchors)
    ranges = np.linalg.norm(path - anchors[heard], axis=1) + rng.normal(0, sigma, len(times))
    known = {f"A{k}": place for k, place in enumerate(anchors if given is None else given)}
    links = [("T", f"A{k}") for k in heard]
    return locmds.Network(known, links, range=ranges + errors, time=times, **options)


def wheels(rng, times, path, scale=1.0, drift=0.0, noise=0.002):
    """Odometry of a tag that faces the way it goes."""
    steps = np.diff(path[:, 0] + 1j * path[:, 1])
    facing = np.unwrap(np.angle(np.gradient(path[:, 0] + 1j * path[:, 1], edge_order=2)))
    forward = np.append(0, scale * np.abs(steps) * rng.normal(1, 5 * noise, len(steps)))
    turn = np.append(0, np.diff(facing) + drift * np.diff(times) + rng.normal(0, noise, len(steps)))
    return {"time": times, "id": ["T"] * len(times), "forward": forward, "turn": turn}


def score(estimate, path, name="T"):
    """The RMSE, the share within the 95 % ellipses, and the share that is unique."""
    rows = np.array([each == name for each in estimate.ids])
    errors = (estimate.positions[rows] - path)[:, :2]
    covariance = np.nan_to_num(estimate.covariance[rows, :2, :2]) + 1e-20 * np.eye(2)
    squares = np.vecdot(errors, np.linalg.solve(covariance, errors[:, :, None])[:, :, 0])
    rmse = np.sqrt(np.nanmean(np.vecdot(errors, errors)))
    return rmse, np.mean(squares < 5.991), np.mean(estimate.status[rows] == "unique")


def bound(anchors, times, path, sigma, q):
    """The root of the mean posterior Cramér-Rao bound in the plane, by a Kalman smoother."""
    dim = path.shape[1]
    covariance, ahead, filtered, moves = np.eye(2 * dim) * 1e4, [], [], []
    for k, h in enumerate(np.diff(times, prepend=times[0])):
        moves.append(np.kron([[1, h], [0, 1]], np.eye(dim)))
        noise = q * np.kron([[h**3 / 3, h**2 / 2], [h**2 / 2, h]], np.eye(dim))
        ahead.append(moves[-1] @ covariance @ moves[-1].T + noise)
        way = np.append(path[k] - anchors[k % len(anchors)], np.zeros(dim))
        lever = ahead[-1] @ way / np.linalg.norm(way)
        covariance = ahead[-1] - np.outer(lever, lever) / (
            way @ lever / np.linalg.norm(way) + sigma**2
        )
        filtered.append(covariance)
    total = np.trace(covariance[:2, :2])
    for k in reversed(range(len(times) - 1)):
        gain = filtered[k] @ moves[k + 1].T @ np.linalg.inv(ahead[k + 1])
        covariance = filtered[k] + gain @ (covariance - ahead[k + 1]) @ gain.T
        total += np.trace(covariance[:2, :2])
    return np.sqrt(total / len(times))
