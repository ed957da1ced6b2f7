"""Where unknown nodes may lie."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError


@dataclass(frozen=True)
class Bounds:
    z_min: float = -np.inf
    z_max: float = np.inf
    inside: Any = None  # a shapely polygon, for x and y
    origin: Any = 0.0  # of the coordinates that are checked, in the frame of the limits
    curvature: float = 0.0  # of the level from which heights count, as on the Earth

    @classmethod
    def of(cls, z_min: float | None, z_max: float | None, inside: Any, dim: int) -> "Bounds | None":
        """From a user's options; `inside` is WKT, corners or a shapely polygon."""
        if z_min is None and z_max is None and inside is None:
            return None
        low, high = -np.inf if z_min is None else z_min, np.inf if z_max is None else z_max
        if not low < high:
            raise InputError(f"z_min ({low:g}) must be below z_max ({high:g})")
        if dim == 2 and (z_min, z_max) != (None, None):
            raise InputError("z_min and z_max need a 3-D network: give the anchors a z")
        if inside is not None:
            import shapely

            if isinstance(inside, str):
                inside = shapely.from_wkt(inside, on_invalid="ignore")
            elif not isinstance(inside, shapely.Geometry):
                inside = shapely.Polygon(inside)
            if inside is None or not inside.is_valid or not inside.area:
                raise InputError(
                    "inside must be a valid polygon, such as POLYGON ((0 0, 9 0, 9 9, 0 0))"
                )
        return cls(low, high, inside)

    def way_back(self, points: Array) -> Array:
        """The shortest vector from each point (..., d) to where it may lie."""
        points = points + self.origin
        back = np.zeros(points.shape)
        if points.shape[-1] == 3:
            height = points[..., 2] + self.curvature * (points[..., :2] ** 2).sum(axis=-1) / 2
            back[..., 2] = np.clip(height, self.z_min, self.z_max) - height
        if self.inside is not None:
            import shapely

            shapely.prepare(self.inside)
            out = ~shapely.intersects_xy(self.inside, points[..., 0], points[..., 1])
            out &= np.isfinite(points[..., 0])
            lines = shapely.shortest_line(shapely.points(points[out, :2]), self.inside)
            back[out, :2] = shapely.get_coordinates(lines)[1::2] - points[out, :2]
        return back
