"""Where an anchor can be mounted."""

import numpy as np
import shapely

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.simulation.deployment import Site
from locmds.simulation.scenario import Scenario

_STAND_OFF = 0.05  # metres from a wall to the antenna, which puts it on one side of the wall
_NARROWEST_ROOM = 0.6  # metres; a narrower space is the inside of a wall that is drawn as two lines
_SMALLEST_SITE = 5.0  # metres across; on a smaller one, such as a bench, the two above shrink
_SHARPEST_BEND = 0.2  # metres that an outline must stray from a straight line to have a corner


def on_walls(site: Site, count: int) -> Array:
    """(k, 2): about so many spots along both faces of the walls, and the rooms' corners."""
    scale = min(1.0, site.diagonal / _SMALLEST_SITE)
    stand_off, half = _STAND_OFF * scale, _NARROWEST_ROOM * scale / 2
    floor = site.floor or shapely.Polygon(site.outline)
    walls = shapely.MultiLineString(site.walls.lines)
    rooms = floor.difference(walls.buffer(half, cap_style="flat", join_style="mitre"))
    rooms = rooms.buffer(half - stand_off, join_style="mitre")
    spots = np.empty(0, object)
    if not rooms.is_empty:
        faces = rooms.boundary
        evenly = shapely.line_interpolate_point(faces, np.arange(count) / count, normalized=True)
        corners = np.unique(shapely.get_coordinates(faces.simplify(_SHARPEST_BEND * scale)), axis=0)
        spots = np.append(evenly, shapely.points(corners[:: 1 + len(corners) // count]))
    # The rooms' outlines also run across doors, and round the tips of walls.
    on_a_face = np.isclose(shapely.distance(spots, walls), stand_off, rtol=0.1)
    spots = spots[on_a_face & shapely.contains(floor, spots)]
    if not len(spots):
        raise InputError("no wall has room for an anchor; try --mount ceiling")
    return np.asarray(shapely.get_coordinates(spots))


def on_ceiling(site: Site, count: int) -> Array:
    """(k, 2): about so many spots over the whole floor, and half as many at its walls."""
    return np.vstack([site.lattice(count, 0.0)[:, :2], on_walls(site, count // 2)])


def usual_heights(scenario: Scenario, anchors: Array, ceiling: float) -> list[float]:
    """The scenario's `anchors.z`; or else that of the other anchors; or else the ceiling's."""
    if scenario.anchors.z:
        return scenario.anchors.z
    if not len(anchors):
        return [ceiling]
    heights = np.sort(anchors[:, 2]).tolist()
    if scenario.sources.known_height:
        return [heights[len(heights) // 2]]
    return [heights[0], heights[-1]]  # it takes two to tell a tag's height
