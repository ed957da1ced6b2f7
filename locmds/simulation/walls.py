"""What walls do to links, and the floor that they enclose."""

from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.walls import Walls

_WIDEST_DOOR = 3.0  # metres: a narrower gap in an outer wall does not let the outside in
_ENCLOSED = 0.9  # of an outline that must run along walls; the rest is doors


def crosses_wall(walls: Walls, pairs: Array, positions: Array) -> Array:
    """(trials, m): whether the straight line between a pair meets a wall."""
    crossed = np.zeros((len(positions), len(pairs)), bool)
    for links in (pairs, pairs[:, ::-1]):  # one that grazes a wall's end crosses it one way only
        crossed[walls.crossings(links, positions)[:2]] = True
    return crossed


def sum_over_walls(walls: Walls, pairs: Array, positions: Array, amounts: Array) -> Array:
    """(trials, m): the sum of `amounts` (trials, walls) over the walls that each pair crosses."""
    trial, link, wall = walls.crossings(pairs, positions)
    sums = np.zeros((len(positions), len(pairs)))
    np.add.at(sums, (trial, link), amounts[trial, wall])
    return sums


def footprint(lines: list[list[list[float]]]) -> Any:
    """The shapely polygon within the outer walls. Walls that enclose no one floor give their convex
    hull, which may have no area."""
    import shapely

    walls, reach = shapely.MultiLineString(lines), _WIDEST_DOOR / 2
    closed = walls.buffer(reach, cap_style="square", join_style="mitre")
    if isinstance(closed, shapely.Polygon):
        floor = shapely.Polygon(closed.exterior).buffer(-reach, join_style="mitre")
        if isinstance(floor, shapely.Polygon) and not floor.is_empty:
            along_walls = floor.exterior.intersection(walls.buffer(reach / 10)).length
            if along_walls > _ENCLOSED * floor.exterior.length:
                return floor
    return walls.convex_hull
