"""Terrain from a grid of heights."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array, as_floats
from locmds.errors import InputError
from locmds.limits import check_limit
from locmds.surfaces.base import Geodesics, Surface, grid_faces
from locmds.surfaces.mesh import Mesh


class Terrain(Surface):
    """`heights[i, j]` is at x = origin[0] + j cell[0], y = origin[1] + i cell[1]. NaN is no data.

    Heights between those points are bilinear; for geodesics each cell is two triangles. A cell
    with a corner that has no data is not part of the surface.
    """

    level = True

    def __init__(self, heights: ArrayLike, cell: ArrayLike, origin: ArrayLike = (0, 0)) -> None:
        self.heights = as_floats(heights).copy()
        self.cell, self.origin = np.broadcast_to(cell, 2).astype(float), np.asarray(origin, float)
        if self.heights.ndim != 2 or min(self.heights.shape) < 2:
            raise InputError(
                f"heights must be a grid of at least 2 x 2, not shape {self.heights.shape}"
            )
        if not ((self.cell > 0) & (self.cell < np.inf)).all():
            raise InputError(f"the cell size must be positive, not {cell!r}")
        known = np.isfinite(self.heights)
        self._whole = known[1:, 1:] & known[1:, :-1] & known[:-1, 1:] & known[:-1, :-1]
        if not self._whole.any():
            raise InputError("the grid has no cell with heights at all four corners")

    @cached_property
    def _nearest_whole(self) -> Array:
        """For each cell, the (column, row) of the nearest cell that has data."""
        from scipy.ndimage import distance_transform_edt

        found = distance_transform_edt(~self._whole, self.cell[::-1], False, True)
        return np.asarray(np.moveaxis(found[::-1], 0, -1))

    def cropped(self, west: float, south: float, east: float, north: float) -> "Terrain":
        """The cells that a rectangle touches."""
        j, i = low = np.maximum(np.floor(([west, south] - self.origin) / self.cell), 0).astype(int)
        after_j, after_i = np.maximum(
            np.ceil(([east, north] - self.origin) / self.cell) + 1, 0
        ).astype(int)
        return Terrain(self.heights[i:after_i, j:after_j], self.cell, self.origin + low * self.cell)

    def cells(self, points: Array) -> tuple[Array, Array]:
        """The (column, row) of the cell under each point, or of the nearest one, and the shares
        of its width and depth at which the point lies."""
        at = np.nan_to_num((points[:, :2] - self.origin) / self.cell)
        corner = np.clip(at, 0, np.array(self._whole.shape[::-1]) - 1).astype(int)
        if not self._whole[corner[:, 1], corner[:, 0]].all():
            corner = self._nearest_whole[corner[:, 1], corner[:, 0]]
        return corner, np.clip(at - corner, 0, 1)

    def foot(self, points: Array) -> tuple[Array, Array]:
        corner, within = self.cells(points)
        (j, i), (u, v), h = corner.T, within.T, self.heights
        base, east, north = h[i, j], h[i, j + 1] - h[i, j], h[i + 1, j] - h[i, j]
        twist = h[i + 1, j + 1] - base - east - north
        feet = np.column_stack(
            [
                self.origin + (corner + within) * self.cell,
                base + east * u + north * v + twist * u * v,
            ]
        )
        slopes = np.column_stack([east + twist * v, north + twist * u]) / self.cell
        return feet, np.column_stack([-slopes, np.ones(len(u))])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        cells, shares = self._areas
        i, j = np.divmod(
            cells[shares.searchsorted(rng.random(count) * shares[-1])], self._whole.shape[1]
        )
        return self.foot(
            self.origin + (np.column_stack([j, i]) + rng.random((count, 2))) * self.cell
        )[0]

    @cached_property
    def _areas(self) -> tuple[Array, Array]:
        cells = np.flatnonzero(self._whole)
        i, j = np.divmod(cells, self._whole.shape[1])
        middles = self.origin + (np.column_stack([j, i]) + 0.5) * self.cell
        return cells, np.linalg.norm(self.foot(middles)[1], axis=1).cumsum()

    def hides(self, starts: Array, ends: Array) -> Array:
        """Whether the ground rises above the straight line between each pair of points."""
        hidden = np.zeros(len(starts), bool)
        steps = int(3 * np.abs((ends - starts)[:, :2] / self.cell).max(initial=1))
        for share in np.arange(1, steps) / steps:
            open_ = np.flatnonzero(~hidden)
            between = starts[open_] + share * (ends[open_] - starts[open_])
            hidden[open_] = self.foot(between)[0][:, 2] > between[:, 2] + 1e-9
        return hidden

    def triangles(self, most: float = 80) -> tuple[Array, Array]:
        """With at most `most` vertices along a side."""
        i, j = (
            np.linspace(0, n - 1, int(min(n, most))).round().astype(int) for n in self.heights.shape
        )
        x, y = np.meshgrid(self.origin[0] + j * self.cell[0], self.origin[1] + i * self.cell[1])
        vertices = np.column_stack([x.ravel(), y.ravel(), self.heights[np.ix_(i, j)].ravel()])
        cells = grid_faces(len(i), len(j)).reshape(-1, 6)
        return np.nan_to_num(vertices), cells[np.isfinite(vertices[cells, 2]).all(axis=1)].reshape(
            -1, 3
        )

    @cached_property
    def _mesh(self) -> Mesh:
        check_limit("faces", 2 * self._whole.size, "the terrain, for geodesics; crop it")
        return TerrainMesh(self)

    def for_geodesics(self) -> Surface:
        return self._mesh

    def geodesics(self, starts: Array, ends: Array) -> Geodesics:
        return self._mesh.geodesics(starts, ends)


class TerrainMesh(Mesh):
    """A point's foot is straight down, as on the terrain itself."""

    level = True

    def __init__(self, terrain: Terrain) -> None:
        super().__init__(*terrain.triangles(np.inf))
        self.terrain = terrain
        self._cell_number = terrain._whole.cumsum().reshape(terrain._whole.shape) - 1

    def nearest_faces(self, points: Array) -> tuple[Array, Array]:
        corner, within = self.terrain.cells(points)
        u, v = within.T
        upper = v > u
        weights = np.where(upper, [1 - v, u, v - u], [1 - u, u - v, v]).T
        return 2 * self._cell_number[corner[:, 1], corner[:, 0]] + upper, weights
