"""Where nodes lie."""

from functools import cached_property

import numpy as np

from locmds.arrays import Array
from locmds.core.walls import Walls
from locmds.simulation.scenario import Nodes, Region
from locmds.simulation.walls import footprint
from locmds.surfaces.base import Surface


class Site:
    """A region's geometry."""

    def __init__(self, region: Region) -> None:
        assert not isinstance(region.walls, str), "a scenario's reader loads the floor plan"
        self.floor, self.dim, self._lines = region.floor(), region.dim, region.walls
        self._walls_alone = not (region.box or region.polygon)
        if self._walls_alone:
            self.floor = footprint(region.walls)
        if self.floor is None:
            width, depth = (region.box or [])[:2]
            self.outline = np.array([[0, 0], [width, 0], [width, depth], [0, depth], [0, 0]], float)
        else:
            self.outline = np.array(self.floor.exterior.coords)
        self.low = np.append(self.outline.min(axis=0), 0)[: self.dim]
        self.high = np.append(self.outline.max(axis=0), region.ceiling or 0)[: self.dim]
        self.diagonal = float(np.linalg.norm(self.high - self.low))

    @cached_property
    def walls(self) -> Walls:
        """The lines that a link may cross: the outline, the holes and the walls."""
        if self._walls_alone:  # the outer walls are among them
            return Walls.of(self._lines)
        return Walls.of([self.floor or self.outline, *self._lines])

    def contains(self, points: Array) -> Array:
        inside = np.asarray(((points >= self.low) & (points <= self.high)).all(axis=-1))
        if self.floor is not None:
            import shapely

            inside &= shapely.intersects_xy(self.floor, points[..., 0], points[..., 1])
        return inside

    def lattice(self, count: int, height: float | None) -> Array:
        """About so many points on a square lattice over the floor."""
        extent = (self.high - self.low)[:2]
        step = np.sqrt((extent.prod() if self.floor is None else self.floor.area) / count)
        lines = [
            (np.arange(k) + 0.5) / k for k in np.clip(np.round(extent / step), 2, 2000).astype(int)
        ]
        points = self.low[:2] + extent * np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
        points = np.pad(points, ((0, 0), (0, self.dim - 2)), constant_values=height or 0)
        return np.asarray(points[self.contains(points)])

    def uniform(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        draws = rng.random((*shape, self.dim))
        points: Array = self.low + draws * (self.high - self.low)
        if self.floor is not None:
            import shapely

            triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(self.floor))
            chosen = rng.choice(
                len(triangles), shape, p=shapely.area(triangles) / shapely.area(triangles).sum()
            )
            corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[chosen, :3]
            shares = np.diff(np.sort(draws[..., :2]), prepend=0, append=1)
            points[..., :2] = np.einsum("...c,...cd->...d", shares, corners)
        return points


def deploy(nodes: Nodes, site: Site, trials: int, rng: np.random.Generator) -> Array:
    """Positions (trials, count, d)."""
    shape = trials, nodes.size
    if nodes.at is not None or not nodes.size:
        points = np.reshape(nodes.points, (-1, site.dim))
    elif nodes.layout == "uniform":
        points = site.uniform(shape, rng)
    elif nodes.layout == "clustered":
        points = _clustered(nodes, site, trials, rng)
    elif nodes.layout == "grid":
        points = _grid(site, nodes.size, 2 if nodes.z else site.dim)
    else:
        points = _on_outline(site, nodes.size, nodes.layout == "corners")
    positions = np.array(np.broadcast_to(points, (*shape, site.dim)), float, order="C")
    if nodes.z:
        positions[:, :, 2] = rng.uniform(nodes.z[0], nodes.z[1], shape)
    return positions


def on_surface(points: list[list[float]], surface: Surface) -> Array:
    """Given points as an array; one without a z stands on the surface."""
    full = np.reshape([[*point, np.nan][:3] for point in points], (-1, 3))
    return np.where(np.isnan(full), surface.foot(np.nan_to_num(full))[0], full)


def deploy_on(nodes: Nodes, surface: Surface, trials: int, rng: np.random.Generator) -> Array:
    """Positions (trials, count, 3). A grid on a surface is a set of points as far apart as may
    be."""
    if nodes.at is not None:
        points = on_surface(nodes.points, surface)
    elif nodes.layout == "uniform":
        return surface.sample(trials * nodes.size, rng).reshape(trials, nodes.size, 3)
    else:
        pool = surface.sample(2000 + 10 * nodes.size, np.random.default_rng(0))
        points, gaps = (
            np.empty((nodes.size, 3)),
            1e3 * np.linalg.norm(pool - pool.mean(axis=0), axis=1),
        )
        for point in points:
            point[:] = pool[gaps.argmax()]
            gaps = np.minimum(gaps, np.linalg.norm(pool - point, axis=1))
    return np.tile(points, (trials, 1, 1))


def _clustered(nodes: Nodes, site: Site, trials: int, rng: np.random.Generator) -> Array:
    clusters = min(nodes.clusters, nodes.size)
    centres = site.uniform((trials, clusters), rng)[:, np.arange(nodes.size) % clusters]
    spread = nodes.spread or float((site.high - site.low).max()) / 10
    points, outside = centres.copy(), np.ones(centres.shape[:2], bool)
    for _ in range(100):
        points[outside] = rng.normal(centres[outside], spread)
        outside[outside] = ~site.contains(points[outside])
    # A cluster far wider than the region is uniform within it.
    points[outside] = site.uniform((int(outside.sum()),), rng)
    return points


def _grid(site: Site, count: int, axes: int) -> Array:
    """The centres of the coarsest near-square cells that give enough points, thinned evenly."""
    extent, cells = site.high - site.low, np.ones(site.dim, int)
    while True:
        if cells.prod() >= count:
            lines = [(np.arange(k) + 0.5) / k for k in cells]
            points: Array = site.low + extent * np.stack(np.meshgrid(*lines), axis=-1).reshape(
                -1, site.dim
            )
            points = points[site.contains(points)]
            if len(points) >= count:
                return points.take(np.linspace(0, len(points) - 1, count).round().astype(int), 0)
        widest = (extent / cells)[:axes].argmax()
        cells[widest] += 1 + cells[widest] // 50


def _on_outline(site: Site, count: int, corners: bool) -> Array:
    """Evenly along the outline or over its corners; in 3-D on the floor and the ceiling in turn."""
    along = np.append(0, np.linalg.norm(np.diff(site.outline, axis=0), axis=1).cumsum())
    if corners:
        along = np.arange(len(along))
    marks = np.arange(count) * along[-1] / count
    if corners and count < len(along):
        marks = np.floor(marks)
    plan = [np.interp(marks, along, site.outline[:, axis]) for axis in (0, 1)]
    return np.stack([*plan, np.arange(count) % 2 * site.high[-1]][: site.dim], axis=1)
