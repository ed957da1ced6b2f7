"""Ordinary sites, clean and spoiled, and how far their verdicts can be trusted."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from locmds.core.batch import Batch, Readings
from locmds.core.estimate import Status
from locmds.models.kinds import KINDS
from locmds.solvers.ml import MaximumLikelihood

SIGMAS = {"range": 0.08, "tdoa": 0.08, "azimuth": 0.04, "rss": 3.5}
HALL = np.array([[0, 0], [14, 1], [13, 10], [1, 9], [7, -1], [6, 10], [-1, 5], [14, 6]], float)


@dataclass
class Sites:
    """Many trials of tags that hear every anchor."""

    truth: np.ndarray
    anchors: int
    links: np.ndarray
    values: dict
    rng: np.random.Generator

    @classmethod
    def draw(cls, anchors, tags, trials, kinds="range", low=(0, 0), high=(14, 10), peers=False):
        rng, count = np.random.default_rng(7), len(anchors)
        places = rng.uniform(low, high, (trials, tags, 2))
        truth = np.concatenate([np.broadcast_to(anchors, (trials, count, 2)), places], axis=1)
        links = np.argwhere(np.tri(count + tags, k=-1))
        links = links[(links[:, 0] >= count) & (peers | (links[:, 1] < count))]
        v = truth[:, links[:, 1]] - truth[:, links[:, 0]]
        d = np.linalg.norm(v, axis=2)
        exact = {
            "range": d,
            "tdoa": d - 5,
            "azimuth": np.arctan2(v[..., 1], v[..., 0]),
            "rss": -45 - 28 * np.log10(d),
        }
        return cls(
            truth, count, links, {k: rng.normal(exact[k], SIGMAS[k]) for k in kinds.split()}, rng
        )

    def block(self, share, low=1, high=5):
        ranges = self.values["range"]
        ranges += (self.rng.random(ranges.shape) < share) * self.rng.uniform(
            low, high, ranges.shape
        )
        return self

    def batch(self, stated):
        known = self.truth.copy()
        known[:, self.anchors :] = np.nan
        readings = {
            kind: Readings(
                self.links,
                value,
                KINDS[kind].law(SIGMAS[kind]) if stated else None,
                self.links[:, 0] - self.anchors if kind == "tdoa" else None,
            )
            for kind, value in self.values.items()
        }
        return Batch(range(known.shape[1]), known, np.full(known.shape[:2], np.nan), readings)

    def trust(self, stated):
        found, tags = MaximumLikelihood().estimate(self.batch(stated)), slice(self.anchors, None)
        unique = found.status[:, tags] == Status.UNIQUE.code
        misses = (found.positions - self.truth)[:, tags][unique]
        covariance = found.covariance[:, tags][unique]
        squares = np.vecdot(misses, np.linalg.solve(covariance, misses[..., None])[..., 0])
        error = np.median(np.linalg.norm(misses, axis=1))
        return Trust(
            unique.mean(),
            (squares > 25).sum() / unique.size,
            (squares < chi2.ppf(0.95, 2)).mean(),
            np.median(np.einsum("kaa->k", covariance)) ** 0.5 / error,
            error,
        )


@dataclass
class Trust:
    unique: float
    wrong: float  # unique, and over five standard deviations off
    covered: float  # of the unique, by their 95 % ellipse
    width: float  # their standard deviation over their error; 1.2 is ideal
    error: float

    def holds(self, unique=0.9, width=2.0, covered=0.9, wrong=0.01):
        within = self.wrong <= wrong and self.width <= width
        return within and self.unique >= unique and self.covered >= covered
