"""Simulated tags for the filter, and the posterior Cramér-Rao bound on their tracks."""

from dataclasses import dataclass

import numpy as np

SQUARE = np.array([[0, 0], [20, 0], [20, 14], [0, 14]], float)
HALL = np.array([[x, y, z] for x in (0, 20) for y in (0, 14) for z in (0, 6)], float)


def wander(rng, times, anchors, q):
    """White acceleration of density q, with a weak spring that keeps the tag among the anchors."""
    middle, spread = anchors.mean(axis=0), 0.18 * np.ptp(anchors, axis=0)
    spring = (q / (2.8 * spread**2)) ** (1 / 3)
    x, v, path = rng.normal(middle, 0.5 * spread), 0 * middle, []
    for dt, (a, b) in zip(
        np.diff(times, prepend=times[0]), rng.normal(size=(len(times), 2, len(middle))), strict=True
    ):
        v = v - dt * spring * (spring * (x - middle) + 1.4 * v)
        x, v = x + v * dt + (q * dt**3) ** 0.5 * (a / 2 + b / 12**0.5), v + (q * dt) ** 0.5 * a
        path.append(x)
    return np.array(path)


def errands(rng, times, anchors, speed, rest=0.0):
    """Straight runs between random points, with sharp turns and a rest at each."""
    low, size = anchors.min(axis=0), np.ptp(anchors, axis=0)
    stops = np.repeat(
        low + size * rng.uniform(0.1, 0.9, (len(times) // 20 + 2, len(low))), 2, axis=0
    )
    spans = np.linalg.norm(np.diff(stops, axis=0), axis=1) / speed
    spans[::2] = rest + 1e-9
    return np.column_stack([np.interp(times, np.r_[0, spans.cumsum()], axis) for axis in stops.T])


@dataclass
class Walk:
    """A tag that reads the anchors in turn."""

    anchors: np.ndarray
    times: np.ndarray
    path: np.ndarray
    kind: str = "range"

    def __post_init__(self):
        self.anchor = np.arange(len(self.times)) % len(self.anchors)
        self.ref = (self.anchor + (self.kind == "tdoa")) % len(self.anchors)
        to, from_ref = self.path - self.anchors[self.anchor], self.path - self.anchors[self.ref]
        length, other = np.linalg.norm(to, axis=1), np.linalg.norm(from_ref, axis=1)
        self.exact, self.slopes = length, to / length[:, None]
        if self.kind == "tdoa":
            self.exact, self.slopes = length - other, self.slopes - from_ref / other[:, None]
        if self.kind == "azimuth":
            self.exact = np.arctan2(to[:, 1], to[:, 0])
            self.slopes = to[:, ::-1] * [-1, 1] / length[:, None] ** 2

    def follow(self, tracker, values):
        if self.kind == "tdoa":
            return tracker.update_tdoa(self.times, self.anchor, self.ref, values)
        update = tracker.update if self.kind == "range" else tracker.update_azimuth
        return update(self.times, self.anchor, values)

    def bound(self, sigma, q):
        """The least mean squared error after each reading: Tichavský's recursion along the path."""
        dim, squares = self.path.shape[1], []
        covariance, eye = 1e4 * np.eye(2 * dim) * np.ptp(self.anchors) ** 2, np.eye(dim)
        shift, noises = np.kron([[0, 1], [0, 0]], eye), {}
        for dt, slope in zip(np.diff(self.times, prepend=0).round(9), self.slopes, strict=True):
            if dt not in noises:
                noises[dt] = q * np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], eye)
            step = np.eye(2 * dim) + dt * shift
            covariance = step @ covariance @ step.T + noises[dt]
            gain = covariance[:, :dim] @ slope
            covariance -= np.outer(gain, gain) / (slope @ gain[:dim] + sigma**2)
            squares.append(covariance[:dim, :dim].trace())
        return np.array(squares)


def inside(errors, covariance):
    """Whether each error lies in its 95 % ellipse."""
    squares = np.einsum("ti,ti->t", errors, np.linalg.solve(covariance, errors[..., None])[..., 0])
    return squares < {2: 5.991, 3: 7.815}[errors.shape[1]]


def rms(errors):
    return float(np.sqrt((errors**2).sum(axis=-1).mean()))
