"""One tag's position, in fixed memory and a bounded number of steps.

`export-c` prints these functions as C, so they keep to a small part of Python: floats, integers,
flat arrays, `range` loops and tuples of floats. A 2-D problem is one whose height is known to be 0.
"""

import numpy as np

from locmds.arrays import Array, formula
from locmds.models.geometry import azimuth, distance, elevation

# `site` holds these settings, and from ANCHORS on each anchor's x, y, z and range offset.
# HEIGHT is NaN when it is sought.
RANGE_WEIGHT, ANGLE_WEIGHT, HEIGHT, Z_MIN, Z_MAX, MOST_STEPS, ANCHORS = range(7)
# `out` holds these. `readings` holds the ranges, and with angles then azimuths and elevations.
POSITION, SD, OTHER, COST, STATUS, SET_ASIDE, OUT_SIZE = 0, 3, 6, 9, 10, 11, 12
UNIQUE, AMBIGUOUS, INCONSISTENT, UNDERDETERMINED = range(4)
# A rival within this much chi-square is "about as good". The wrong one of two minima wins by more
# with a chance of at most Phi(-sqrt(11)), or 1 in 2,000, whatever the geometry.
AS_GOOD = 11.0
_MOST_SET_ASIDE = 3
_LOOSE = 1e-5  # of the information: the ridge that float32 can still tell from zero


@formula
def _solve(
    xx: float, xy: float, xz: float, yy: float, yz: float, zz: float, u: float, v: float, w: float
) -> tuple[float, float, float]:
    """A symmetric 3 x 3 system, by elimination."""
    a, b = xy / xx, xz / xx
    second, cross = yy - a * xy, yz - a * xz
    c = cross / second
    z = (w - b * u - c * (v - a * u)) / (zz - b * xz - c * cross)
    y = (v - a * u) / second - c * z
    return u / xx - a * y - b * z, y, z


@formula
def _normal(
    site: Array, count: int, kinds: int, readings: Array, x: float, y: float, z: float
) -> tuple[float, float, float, float, float, float, float, float, float, float, float]:
    """The cost, the ranges' curvature, the information and the pull at a point."""
    cost = bend = xx = xy = xz = yy = yz = zz = u = v = w = 0.0
    for kind in range(kinds):
        for k in range(count):
            reading, at = readings[kind * count + k], ANCHORS + 4 * k
            if reading == reading:
                dx, dy, dz = x - site[at], y - site[at + 1], z - site[at + 2]
                if kind == 0:
                    length, gx, gy, gz = distance(dx, dy, dz)
                    miss, weight = reading - site[at + 3] - length, site[RANGE_WEIGHT]
                    square = miss * miss
                    bend -= weight * miss / (length + abs(miss) + 1e-9)
                else:
                    if kind == 1:
                        cos, sin, gx, gy = azimuth(dx, dy, 1e-3)
                        gz = 0.0
                    else:
                        cos, sin, gx, gy, gz = elevation(dx, dy, dz, 1e-3)
                    east, north, weight = np.cos(reading), np.sin(reading), site[ANGLE_WEIGHT]
                    miss = north * cos - east * sin
                    square = (east - cos) * (east - cos) + (north - sin) * (north - sin)
                cost += weight * square
                xx, xy, xz = xx + weight * gx * gx, xy + weight * gx * gy, xz + weight * gx * gz
                yy, yz, zz = yy + weight * gy * gy, yz + weight * gy * gz, zz + weight * gz * gz
                u, v, w = u + weight * miss * gx, v + weight * miss * gy, w + weight * miss * gz
    return cost, bend, xx, xy, xz, yy, yz, zz, u, v, w


@formula
def _descend(
    site: Array, count: int, kinds: int, readings: Array, x: float, y: float, z: float
) -> tuple[float, float, float, float]:
    """Damped steps to the nearest minimum within the height limits, and its cost."""
    best, damping = 1e30, 0.0
    best_x, best_y, best_z = x, y, z
    for _ in range(int(site[MOST_STEPS])):
        z = min(max(z, site[Z_MIN]), site[Z_MAX])
        cost, bend, xx, xy, xz, yy, yz, zz, u, v, w = _normal(site, count, kinds, readings, x, y, z)
        if cost > best + 1e-5 * best + 1e-4:
            x, y, z = 0.7 * best_x + 0.3 * x, 0.7 * best_y + 0.3 * y, 0.7 * best_z + 0.3 * z
            damping = 3.0 * damping + 3e-3
            continue
        best, best_x, best_y, best_z = cost, x, y, z
        # Ranges that read short pull like a spring, which is all that holds a tag amid flat
        # anchors.
        ridge = max(bend, 0.0) + (damping + _LOOSE) * (xx + yy + zz)
        if (z <= site[Z_MIN] and w <= 0.0) or (z >= site[Z_MAX] and w >= 0.0):
            xz = yz = w = 0.0
        dx, dy, dz = _solve(xx + ridge, xy, xz, yy + ridge, yz, zz + ridge, u, v, w)
        x, y, z, damping = x + dx, y + dy, z + dz, 0.3 * damping
        if dx * u + dy * v + dz * w < 1e-4:
            return x, y, min(max(z, site[Z_MIN]), site[Z_MAX]), cost
    return best_x, best_y, best_z, best


@formula
def _start(
    site: Array, count: int, kinds: int, readings: Array
) -> tuple[float, float, float, float, float, float, float]:
    """A point in the plane (or line) nearest to the anchors heard, its normal, and how far along
    that the ranges put the tag."""
    heard = cx = cy = cz = 0.0
    for k in range(count):
        if readings[k] == readings[k] or (kinds > 1 and readings[count + k] == readings[count + k]):
            at = ANCHORS + 4 * k
            heard, cx, cy, cz = heard + 1.0, cx + site[at], cy + site[at + 1], cz + site[at + 2]
    cx, cy, cz = cx / heard, cy / heard, cz / heard
    level = site[HEIGHT] == site[HEIGHT]
    ranged = mean = xx = xy = xz = yy = yz = zz = u = v = w = 0.0
    for k in range(count):
        if (
            readings[k] == readings[k]
        ):  # squared ranges are linear in the position, but for their mean
            at = ANCHORS + 4 * k
            dx, dy, dz = site[at] - cx, site[at + 1] - cy, site[at + 2] - cz
            square = (readings[k] - site[at + 3]) * (readings[k] - site[at + 3])
            if level:
                square, dz = (
                    square - (site[at + 2] - site[HEIGHT]) * (site[at + 2] - site[HEIGHT]),
                    0.0,
                )
            square -= dx * dx + dy * dy + dz * dz
            ranged, mean = ranged + 1.0, mean + square
            xx, xy, xz, yy, yz, zz = (
                xx + dx * dx,
                xy + dx * dy,
                xz + dx * dz,
                yy + dy * dy,
                yz + dy * dz,
                zz + dz * dz,
            )
            u, v, w = u - 0.5 * square * dx, v - 0.5 * square * dy, w - 0.5 * square * dz
    ridge = 1e-4 * (xx + yy + zz) + 1e-6
    xx, yy, zz = xx + ridge, yy + ridge, zz + ridge
    if level:
        zz, cz = 1e4 * (xx + yy), site[HEIGHT]
    nx, ny, nz = 0.3, 0.5, 0.8
    for _ in range(2):
        nx, ny, nz = _solve(xx, xy, xz, yy, yz, zz, nx * ridge, ny * ridge, nz * ridge)
    _, nx, ny, nz = distance(nx, ny, nz)
    x, y, z = _solve(xx, xy, xz, yy, yz, zz, u, v, w)
    along = x * nx + y * ny + z * nz
    x, y, z = x - along * nx, y - along * ny, z - along * nz
    thickness = (
        nx * (xx * nx + 2.0 * (xy * ny + xz * nz)) + ny * (yy * ny + 2.0 * yz * nz) + nz * zz * nz
    )
    if thickness < 100.0 * ridge:
        rest = np.sqrt(max(mean / max(ranged, 1.0) - x * x - y * y - z * z, 100.0 * ridge))
        along = rest if along > 1e-2 * rest else -rest
    return cx + x, cy + y, cz + z, nx, ny, nz, along


@formula
def _both_sides(site: Array, count: int, kinds: int, readings: Array, out: Array) -> float:
    """Put the best minimum in `out`, with its mirror image if that is as good. Returns the cost."""
    px, py, pz, nx, ny, nz, along = _start(site, count, kinds, readings)
    x, y, z, cost = _descend(
        site, count, kinds, readings, px + along * nx, py + along * ny, pz + along * nz
    )
    height = (x - px) * nx + (y - py) * ny + (z - pz) * nz
    if z <= site[Z_MIN] or z >= site[Z_MAX]:
        height = height if site[Z_MIN] == site[Z_MAX] else along
    other_x, other_y, other_z = x - 2.0 * height * nx, y - 2.0 * height * ny, z - 2.0 * height * nz
    other_cost, _, _, _, _, _, _, _, _, _, _ = _normal(
        site, count, kinds, readings, other_x, other_y, other_z
    )
    if other_cost < 4.0 * (cost + AS_GOOD):
        other_x, other_y, other_z, other_cost = _descend(
            site, count, kinds, readings, other_x, other_y, other_z
        )
        if other_cost < cost - 1e-2:
            x, y, z, cost, other_x, other_y, other_z, other_cost = (
                other_x,
                other_y,
                other_z,
                other_cost,
                x,
                y,
                z,
                cost,
            )
    if other_cost > cost + AS_GOOD:
        other_x, other_y, other_z = x, y, z
    out[POSITION], out[POSITION + 1], out[POSITION + 2] = x, y, z
    out[OTHER], out[OTHER + 1], out[OTHER + 2] = other_x, other_y, other_z
    return cost


@formula
def _limit(spare: int) -> float:
    """What chi-square exceeds about once in 2,000 times."""
    return 7.0 + float(spare) + 4.5 * float(np.sqrt(float(spare)))


@formula
def fix(site: Array, count: int, kinds: int, readings: Array, out: Array) -> int:
    """Fill `out`, and turn the readings that are set aside into NaN. `kinds` is 1 or 3."""
    spare = -2 if site[HEIGHT] == site[HEIGHT] else -3
    for k in range(count * kinds):
        if abs(readings[k]) < 1e7:
            spare += 1
        else:
            readings[k] = np.nan
    for k in range(OUT_SIZE):
        out[k] = np.nan
    out[STATUS], out[SET_ASIDE] = UNDERDETERMINED, 0.0
    if spare < 0:
        return UNDERDETERMINED
    cost = _both_sides(site, count, kinds, readings, out)
    for _ in range(_MOST_SET_ASIDE):
        if cost < _limit(spare) or spare < 2:  # the rest must have redundancy to accuse a reading
            break
        culprit, least = 0, 1e30
        for k in range(count * kinds):
            reading = readings[k]
            if reading == reading:
                readings[k] = np.nan
                cost = _both_sides(site, count, kinds, readings, out)
                readings[k] = reading
                if cost < least:
                    culprit, least = k, cost
        readings[culprit], spare = np.nan, spare - 1
        out[SET_ASIDE] += 1.0
        cost = _both_sides(site, count, kinds, readings, out)

    x, y, z = out[POSITION], out[POSITION + 1], out[POSITION + 2]
    _, _, xx, xy, xz, yy, yz, zz, _, _, _ = _normal(site, count, kinds, readings, x, y, z)
    ridge = 0.1 * _LOOSE * (xx + yy + zz)
    if site[HEIGHT] == site[HEIGHT]:
        xz, yz, zz = 0.0, 0.0, 1e30
    # In the anchors' plane a range resists sideways only to second order.
    px, py, pz, nx, ny, nz, _ = _start(site, count, kinds, readings)
    height = (x - px) * nx + (y - py) * ny + (z - pz) * nz
    across = (
        nx * (xx * nx + 2.0 * (xy * ny + xz * nz)) + ny * (yy * ny + 2.0 * yz * nz) + nz * zz * nz
    )
    reach, _, _, _ = distance(x - site[ANCHORS], y - site[ANCHORS + 1], z - site[ANCHORS + 2])
    extra = (
        max(0.5 * np.sqrt(site[RANGE_WEIGHT]) / (reach + 1.0) - across, 0.0)
        if kinds == 1 and height * height < 0.1 * reach * reach
        else 0.0
    )
    xx, xy, xz = xx + ridge + extra * nx * nx, xy + extra * nx * ny, xz + extra * nx * nz
    yy, yz, zz = yy + ridge + extra * ny * ny, yz + extra * ny * nz, zz + ridge + extra * nz * nz
    var_x, _, _ = _solve(xx, xy, xz, yy, yz, zz, 1.0, 0.0, 0.0)
    _, var_y, _ = _solve(xx, xy, xz, yy, yz, zz, 0.0, 1.0, 0.0)
    _, _, var_z = _solve(xx, xy, xz, yy, yz, zz, 0.0, 0.0, 1.0)
    dx, dy, dz = out[OTHER] - x, out[OTHER + 1] - y, out[OTHER + 2] - z
    apart = (
        dx * (xx * dx + 2.0 * (xy * dy + xz * dz)) + dy * (yy * dy + 2.0 * yz * dz) + dz * zz * dz
    )
    status = INCONSISTENT if cost > _limit(spare) else AMBIGUOUS if apart > 4.0 else UNIQUE
    out[SD], out[SD + 1], out[SD + 2] = np.sqrt(var_x), np.sqrt(var_y), np.sqrt(var_z)
    if not (abs(var_x) + abs(var_y) + abs(var_z)) * ridge < 0.1:
        status = UNDERDETERMINED
    for k in range(
        POSITION if status == UNDERDETERMINED else OTHER, OTHER if status == AMBIGUOUS else COST
    ):
        out[k] = np.nan
    out[COST], out[STATUS] = cost, status
    return status
