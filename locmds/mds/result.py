"""A fitted map."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array, as_floats
from locmds.errors import InputError
from locmds.limits import check_memory
from locmds.mds.classical import inner_products, principal_coordinates
from locmds.mds.dissimilarities import Dissimilarities
from locmds.mds.findings import findings
from locmds.mds.placing import place_by_stress, project
from locmds.numerics.graphs import fill_by_shortest_paths


@dataclass(frozen=True)
class Embedding:
    """What takes long is worked out when it is first asked for."""

    method: str
    positions: Array  # (n, dim), in the input's units
    # Stress-1 of the positions: sqrt(raw_stress / sum of w delta²), or Kruskal's for nonmetric.
    stress: float
    raw_stress: float
    groups: Array  # (n,): points in different groups have no distance between them
    data: Dissimilarities = field(repr=False)  # as fitted, after any power or correction
    steps: int = 0
    eigenvalues: Array | None = None  # classical: those of the axes
    strain: float | None = None  # classical
    radius: float | None = None  # on a sphere
    constant: float = 0.0  # classical: that of the correction
    monotone: tuple[Array, Array] | None = None  # nonmetric: dissimilarities and their disparities
    transform: Any = field(default=np.asarray, repr=False)  # from the input's values to `data`'s

    @property
    def labels(self) -> list[Any]:
        return self.data.labels

    @cached_property
    def _filled(self) -> Array:
        """The largest group's matrix, with shortest paths in its gaps."""
        if self.data.complete:
            return self.data.matrix
        main = np.flatnonzero(self.groups == np.bincount(self.groups).argmax())
        filled: Array = fill_by_shortest_paths(self.data.matrix[np.ix_(main, main)][None])[0]
        return filled

    @cached_property
    def spectrum(self) -> Array:
        """Every eigenvalue of classical scaling, largest first."""
        check_memory(32 * self._filled.size, "the whole spectrum")
        return np.linalg.eigvalsh(inner_products(self._filled))[::-1]

    @cached_property
    def leading_eigenvalues(self) -> Array:
        """The spectrum, or only its top for a large matrix."""
        if len(self._filled) <= 1000:
            return self.spectrum
        top: Array = principal_coordinates(
            self._filled[None], max(self.positions.shape[1] + 2, 10), 1e-3
        )[1][0]
        return top

    @property
    def trace(self) -> float:
        """The sum of the spectrum, negative eigenvalues included."""
        return float(np.vdot(self._filled, self._filled) / (2 * len(self._filled)))

    @property
    def goodness_of_fit(self) -> tuple[float, float]:
        """As R's cmdscale: the kept eigenvalues over all absolute ones, and over the positive
        ones."""
        kept, spectrum = self.spectrum[: self.positions.shape[1]].clip(min=0).sum(), self.spectrum
        if not kept:
            return 1.0, 1.0
        return float(kept / np.abs(spectrum).sum()), float(kept / spectrum.clip(min=0).sum())

    @cached_property
    def findings(self) -> list[str]:
        """What a reader of the map should know, in plain words and by label."""
        return findings(self, self._filled)

    def distances(self, i: Any, j: Any) -> Array:
        """In the map, between the points at these indices."""
        vectors = self.positions[i] - self.positions[j]
        chords: Array = np.sqrt(np.vecdot(vectors, vectors))
        if self.radius:
            return np.asarray(
                2 * self.radius * np.arcsin(np.minimum(chords / (2 * self.radius), 1))
            )
        return chords

    @cached_property
    def _corners(self) -> tuple[Array, Array]:
        """`monotone` without the points inside its flat steps, which are nearly all of them."""
        values, disparities = self.monotone or np.empty((2, 0))
        steps = np.diff(disparities, prepend=-np.inf, append=np.inf) != 0
        return values[steps[:-1] | steps[1:]], disparities[steps[:-1] | steps[1:]]

    def targets(self, dissimilarities: Array) -> Array:
        """The distances that the map aims at, for values on the scale of `data`."""
        if self.monotone is None:
            return dissimilarities
        values, disparities = self._corners
        beyond = dissimilarities / np.clip(dissimilarities, values[0] or 1e-300, values[-1] or 1)
        return np.asarray(np.interp(dissimilarities, values, disparities) * beyond)

    def place(self, dissimilarities: ArrayLike) -> Array:
        """Positions for new points, from their dissimilarities (k, n) or (n,) to the fitted ones.

        NaN is a gap. A point with no more known values than the map has dimensions comes out NaN.
        """
        if self.radius:
            raise InputError(
                "new points cannot be placed on a sphere; locate them with it as their surface"
            )
        given, (n, dim) = as_floats(dissimilarities), self.positions.shape
        rows = np.atleast_2d(given)
        if rows.ndim != 2 or rows.shape[1] != n:
            raise InputError(f"a new point needs {n} dissimilarities, not shape {given.shape}")
        for i, j in np.argwhere((rows < 0) | np.isinf(rows))[:1]:
            raise InputError(
                f"new point {i}, column {self.labels[j]}: {rows[i, j]:g} is negative or not finite"
            )
        wanted, placed = self.targets(self.transform(rows)), np.full((len(rows), dim), np.nan)
        known = np.isfinite(rows).sum(axis=1)
        linear = (known == n) & (self.method == "classical") & self.data.complete
        norms = (self.data.square_sums - self.data.square_sums.mean() / 2) / n
        placed[linear] = project(self.positions, wanted[linear], norms)
        # A point at no distance from a fitted one is that point.
        twin = ~linear & (rows == 0).any(axis=1)
        placed[twin] = self.positions[(rows[twin] == 0).argmax(axis=1)]
        rest = np.flatnonzero(~linear & ~twin & (known > min(dim, n - 1)))
        for first in range(0, len(rest), step := 1 + 50_000 // n):
            chosen = rest[first : first + step]
            placed[chosen] = place_by_stress(self.positions, wanted[chosen])
        return placed.reshape(*given.shape[:-1], dim)
