"""Metric MDS onto a sphere, where distances are arcs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from locmds.arrays import Array
from locmds.mds.pairs import Pairs
from locmds.numerics.eigen import top_eigenpairs


@dataclass(frozen=True)
class Spherical:
    """A `Stress` of the directions of 3-D points. With no radius, each step takes the best one."""

    pairs: Pairs
    radius: float | None

    @property
    def total(self) -> float:
        return self.pairs.total

    def laplacian_solver(self, movable: Array) -> Callable[[Array, Array], Array]:
        return self.pairs.laplacian_solver(movable)

    def fit(self, x: Array) -> tuple[Array, Array, Array]:
        """The unit vectors (t, n, 3), their angles (t, m) and the radius (t, 1)."""
        unit = x / np.linalg.norm(x, axis=2, keepdims=True)
        angles = 2 * np.arcsin(np.minimum(self.pairs.distances(unit) / 2, 1))
        weighted = angles * self.pairs.weight
        best = np.vecdot(weighted, self.pairs.value) / np.vecdot(weighted, angles)
        return unit, angles, np.full(len(x), self.radius or best)[:, None]

    def stress(self, trials: Array, x: Array) -> tuple[Array, Array]:
        unit, angles, radius = self.fit(x)
        excess = radius * angles - self.pairs.value
        slopes = self.pairs.weight * excess * radius / np.maximum(np.cos(angles / 2), 1e-6)
        gradient = self.pairs.gradient(unit, 2 * np.sin(angles / 2), slopes)  # by way of the chords
        gradient -= np.vecdot(gradient, unit)[..., None] * unit
        return np.vecdot(excess * self.pairs.weight, excess), gradient / np.linalg.norm(
            x, axis=2, keepdims=True
        )

    def start(self, filled: Array) -> Array:
        """Arcs d on a sphere of radius r have cos(d / r) = X X', so X is its top eigenvectors."""
        least = filled.max() / np.pi
        radii = [self.radius] if self.radius else least * np.geomspace(1, 30, 16)
        guess, tries = np.random.default_rng(0).normal(size=(3, len(filled))), []
        for radius in radii:
            values, vectors = top_eigenpairs(np.cos(filled / radius).__rmatmul__, guess, 3, 1e-8)
            unit, _, fitted = self.fit((vectors * np.sqrt(np.maximum(values, 1e-12)))[None])
            tries.append(unit * fitted[0, 0])
        return np.asarray(
            min(tries, key=lambda x: float(self.stress(np.zeros(1, int), x)[0][0]))[0]
        )
