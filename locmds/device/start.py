"""Where a descent begins: a position in closed form, and the plane that may mirror it."""

import numpy as np

from locmds.arrays import Array, formula
from locmds.device.layout import (
    ANCHOR_SIZE,
    ANCHORS,
    COUNT,
    INFORMATION,
    KINDS,
    OFFSET,
    READINGS,
    Z_MAX,
    Z_MIN,
    Site,
    X,
    Y,
    Z,
)
from locmds.device.matrices import add_outer, add_ridge, clear, hold, quadratic, solve, trace
from locmds.models.geometry import distance

_SCATTER = INFORMATION  # of the anchors. No linearisation is in use yet, so it takes that place.
# A share of the scatter's trace, and square metres, that let flat or single anchors be solved for.
_SCATTER_RIDGE, _LEAST_SCATTER = 1e-4, 1e-6
_FLAT = 100.0  # ridges: anchors under a tenth as thick as wide give no linear estimate across
_SIDE_HINT = 0.01  # of the distance from the plane: a smaller linear estimate is only rounding
# Inverse iteration starts from a direction that no usual wall is parallel to.
_SKEW_X, _SKEW_Y, _SKEW_Z = 0.3, 0.5, 0.8


@formula
def _centroid(site: Site, work: Array) -> tuple[float, float, float]:
    """Of the anchors that have a range or an azimuth."""
    count, angles = int(site[COUNT]), site[KINDS] > 1.0
    heard = x = y = z = 0.0
    for anchor in range(count):
        k, at = READINGS + anchor, ANCHORS + ANCHOR_SIZE * anchor
        if work[k] == work[k] or (angles and work[k + count] == work[k + count]):
            heard, x, y, z = heard + 1.0, x + site[at + X], y + site[at + Y], z + site[at + Z]
    return x / heard, y / heard, z / heard


@formula
def linear_start(site: Site, work: Array) -> tuple[float, float, float, float, float, float, float]:
    """A point in the plane (or line) nearest to the anchors heard, its normal, and how far along
    that the ranges put the tag.

    Linear least squares: with anchors a about their centroid, r^2 - |a|^2 = |p|^2 - 2 a'p, so
    sum(a a') p = -sum(a (r^2 - |a|^2)) / 2, and the mean of r^2 - |a|^2 is |p|^2.
    """
    cx, cy, cz = _centroid(site, work)
    level = site[Z_MIN] == site[Z_MAX]
    if level:
        cz = site[Z_MIN]
    ranged = total = u = v = w = 0.0
    clear(work, _SCATTER)
    for anchor in range(int(site[COUNT])):
        at = ANCHORS + ANCHOR_SIZE * anchor
        length = work[READINGS + anchor] - site[at + OFFSET]
        if length == length:
            dx, dy, dz = site[at + X] - cx, site[at + Y] - cy, site[at + Z] - cz
            square = length * length - dx * dx - dy * dy - dz * dz
            if level:
                dz = 0.0
            ranged, total = ranged + 1.0, total + square
            add_outer(work, _SCATTER, 1.0, dx, dy, dz)
            u, v, w = u - 0.5 * square * dx, v - 0.5 * square * dy, w - 0.5 * square * dz
    ridge = _SCATTER_RIDGE * trace(work, _SCATTER) + _LEAST_SCATTER
    add_ridge(work, _SCATTER, ridge)
    if level:
        hold(work, _SCATTER, Z)
    nx, ny, nz = _SKEW_X, _SKEW_Y, _SKEW_Z
    for _ in range(2):
        nx, ny, nz = solve(work, _SCATTER, nx * ridge, ny * ridge, nz * ridge)
    _, nx, ny, nz = distance(nx, ny, nz)
    x, y, z = solve(work, _SCATTER, u, v, w)
    along = x * nx + y * ny + z * nz
    x, y, z = x - along * nx, y - along * ny, z - along * nz
    if quadratic(work, _SCATTER, nx, ny, nz) < _FLAT * ridge:
        rest = np.sqrt(max(total / max(ranged, 1.0) - x * x - y * y - z * z, _FLAT * ridge))
        along = rest if along > _SIDE_HINT * rest else -rest
    return cx + x, cy + y, cz + z, nx, ny, nz, along
