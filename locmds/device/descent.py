"""Weighted least squares for one tag: the residuals, and the way down to a local minimum."""

import numpy as np

from locmds.arrays import Array, formula
from locmds.device.layout import (
    ANCHOR_SIZE,
    ANCHORS,
    ANGLE_SCALE,
    AZIMUTH,
    COUNT,
    CURVATURE,
    DECREMENT,
    HUGE,
    INFORMATION,
    KINDS,
    MEAN_LINK,
    MOST_STEPS,
    NEAR,
    NONLINEARITY,
    OFFSET,
    PULL,
    RANGE,
    RANGE_SCALE,
    READINGS,
    XX,
    XY,
    XZ,
    YY,
    YZ,
    Z_MAX,
    Z_MIN,
    ZZ,
    Site,
    X,
    Y,
    Z,
)
from locmds.device.matrices import add_ridge, hold, solve, trace
from locmds.models.geometry import azimuth, distance, elevation

NO_AXIS = -1
_TINY_LENGTH = 1e-9  # metres: keeps 0 / 0 away from a tag that sits on an anchor
_STOP = 1e-4  # of chi-square: a step that would gain less is under a hundredth of an sd
# A rise of chi-square below this share of it, plus _STOP, may be float32's rounding.
_ROUNDING = 1e-5
# Damping is a share of the information's trace. The least is what float32 can tell from zero.
_LEAST_DAMPING, _FIRST_DAMPING = 1e-5, 3e-3
_SHRINK = 0.3  # what is left of a step that failed, and of the damping after one that did not


@formula
def residual(
    site: Site, kind: int, anchor: int, reading: float, x: float, y: float, z: float
) -> tuple[float, float, float, float, float, float]:
    """A reading's chi-square, its residual and its gradient in sigmas, and its link's length.

    An angle that is off by e has the residual sin(e) and the chi-square 2 - 2 cos(e), as under
    the von Mises distribution.
    """
    at = ANCHORS + ANCHOR_SIZE * anchor
    dx, dy, dz = x - site[at + X], y - site[at + Y], z - site[at + Z]
    length, gx, gy, gz = distance(dx, dy, dz)
    if kind == RANGE or site[KINDS] == 1.0:  # the second test lets a C compiler drop the angles
        scale, miss = site[RANGE_SCALE], reading - site[at + OFFSET] - length
        square = miss * miss
    else:
        scale = site[ANGLE_SCALE]
        square, miss, gx, gy, gz = _angle_residual(kind, reading, dx, dy, dz)
    if site[Z_MIN] == site[Z_MAX]:
        gz = 0.0
    return scale * scale * square, scale * miss, scale * gx, scale * gy, scale * gz, length


@formula
def _angle_residual(
    kind: int, reading: float, dx: float, dy: float, dz: float
) -> tuple[float, float, float, float, float]:
    if kind == AZIMUTH:
        cos, sin, gx, gy = azimuth(dx, dy, NEAR)
        gz = 0.0
    else:
        cos, sin, gx, gy, gz = elevation(dx, dy, dz, NEAR)
    east, north = np.cos(reading), np.sin(reading)
    chord = (east - cos) * (east - cos) + (north - sin) * (north - sin)
    return chord, north * cos - east * sin, gx, gy, gz


@formula
def linearise(site: Site, work: Array, x: float, y: float, z: float) -> float:
    """Chi-square r'r at a point. Leaves the information J'J and the pull J'r in `work`.

    It also leaves the ranges' part of the Hessian that J'J omits, the links' mean length, and the
    nonlinearity |J| / (shortest link), which bounds the residuals' second derivatives.
    """
    count, nearest = int(site[COUNT]), HUGE
    cost = curvature = links = lengths = xx = yy = zz = xy = xz = yz = u = v = w = 0.0
    for kind in range(int(site[KINDS])):
        for anchor in range(count):
            reading = work[READINGS + kind * count + anchor]
            if reading == reading:
                square, miss, gx, gy, gz, length = residual(site, kind, anchor, reading, x, y, z)
                if kind == RANGE:
                    curvature -= miss / (length * site[RANGE_SCALE] + abs(miss) + _TINY_LENGTH)
                cost, links, lengths = cost + square, links + 1.0, lengths + length
                nearest = min(nearest, length)
                xx, yy, zz = xx + gx * gx, yy + gy * gy, zz + gz * gz
                xy, xz, yz = xy + gx * gy, xz + gx * gz, yz + gy * gz
                u, v, w = u + miss * gx, v + miss * gy, w + miss * gz
    work[INFORMATION + XX], work[INFORMATION + YY], work[INFORMATION + ZZ] = xx, yy, zz
    work[INFORMATION + XY], work[INFORMATION + XZ], work[INFORMATION + YZ] = xy, xz, yz
    work[PULL + X], work[PULL + Y], work[PULL + Z] = u, v, w
    work[CURVATURE] = curvature * site[RANGE_SCALE] * site[RANGE_SCALE]
    work[MEAN_LINK] = lengths / links
    work[NONLINEARITY] = np.sqrt(xx + yy + zz) / nearest
    return cost


@formula
def descend(
    site: Site, work: Array, held: int, x: float, y: float, z: float
) -> tuple[float, float, float, float]:
    """The nearest minimum within the height limits, and its chi-square. The axis `held` is fixed.

    Levenberg-Marquardt: step = inv(J'J + ridge I) J'r. It leaves in `work` the Newton decrement
    step' J'r, which is the chi-square that is still to be gained.
    """
    best, damping = HUGE, 0.0
    best_x, best_y, best_z = x, y, z
    for _ in range(int(site[MOST_STEPS])):
        z = min(max(z, site[Z_MIN]), site[Z_MAX])
        cost = linearise(site, work, x, y, z)
        if cost > best + _ROUNDING * best + _STOP:
            x = best_x + _SHRINK * (x - best_x)
            y = best_y + _SHRINK * (y - best_y)
            z = best_z + _SHRINK * (z - best_z)
            damping = damping / _SHRINK + _FIRST_DAMPING
            continue
        best, best_x, best_y, best_z = cost, x, y, z
        # Ranges that read short pull like a spring, which is all that holds a tag amid flat
        # anchors.
        ridge = max(work[CURVATURE], 0.0) + (damping + _LEAST_DAMPING) * trace(work, INFORMATION)
        add_ridge(work, INFORMATION, ridge)
        u, v, w = work[PULL + X], work[PULL + Y], work[PULL + Z]
        if (z <= site[Z_MIN] and w <= 0.0) or (z >= site[Z_MAX] and w >= 0.0):
            hold(work, INFORMATION, Z)
        if held != NO_AXIS:
            hold(work, INFORMATION, held)
        dx, dy, dz = solve(work, INFORMATION, u, v, w)
        x, y, z, damping = x + dx, y + dy, z + dz, _SHRINK * damping
        work[DECREMENT] = dx * u + dy * v + dz * w
        if work[DECREMENT] < _STOP:
            return x, y, min(max(z, site[Z_MIN]), site[Z_MAX]), cost
    return best_x, best_y, best_z, best
