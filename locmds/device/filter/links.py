"""The latest reading of each link, and what they tell of the site."""

import numpy as np

from locmds.arrays import Array
from locmds.device.filter.compiling import formula, inlined
from locmds.device.filter.layout import (
    AGES,
    ANCHOR,
    AZIMUTH,
    FIRST_SIZE,
    FRESH,
    FULL,
    INTERVAL,
    KEYS,
    KIND,
    LINKS,
    OFFSET,
    RANGE,
    REFERENCE,
    SCALE,
    SIGMA,
    SIZE,
    SLOT_SIZE,
    SLOTS,
    SPEED,
    TDOA,
    VALUE,
    X,
    Y,
    Z,
)
from locmds.device.filter.motion import clip
from locmds.device.layout import HUGE, NEAR, Site
from locmds.models.geometry import azimuth, distance, elevation

# Until it is learnt, noise is taken to be large, since too small a sigma rejects good readings.
_FIRST_SIGMA = 0.05  # of a typical link, or radians
# A tag's speed is taken to be what this acceleration, in m/s², reaches over half a link: 2 m/s
# in a room and 20 m/s on an airfield. But whoever ranges slowly has a slow tag, which moves at
# most _STRIDE of a link between readings.
_ACCELERATION, _STRIDE = 0.5, 0.03
_STALE = 0.5  # of a link: a reading says nothing once the tag may have gone this far
_MIX = 0.7853982  # no layout of anchors cancels its powers, so that they tell links apart
_LEAST_SIZE = 0.01  # metres
# Of the anchors' spacing: a link amid a square, and the longest at which the first sigma still lets
# the anchors tell a direction.
_AMID, _AFAR = 0.67, 3.0


@formula
def remember(
    memory: Array,
    kind: int,
    value: float,
    sigma: float,
    x: float,
    y: float,
    z: float,
    ref_x: float,
    ref_y: float,
    ref_z: float,
) -> int:
    """Put a reading in its link's slot, or in place of the oldest. A new link's age is HUGE."""
    key = (
        _MIX
        + float(kind)
        + _MIX * (x + _MIX * (y + _MIX * (z + _MIX * (ref_x + _MIX * (ref_y + _MIX * ref_z)))))
    )
    slot = 0
    for k in range(LINKS):
        if memory[KEYS + k] == key:
            slot = k
            break
        if memory[AGES + k] > memory[AGES + slot]:
            slot = k
    if memory[KEYS + slot] != key:
        memory[KEYS + slot], memory[AGES + slot] = key, HUGE
    at = SLOTS + SLOT_SIZE * slot
    memory[at + KIND], memory[at + VALUE], memory[at + SIGMA] = kind, value, sigma
    memory[at + ANCHOR + X], memory[at + ANCHOR + Y], memory[at + ANCHOR + Z] = x, y, z
    at += REFERENCE
    memory[at + X], memory[at + Y], memory[at + Z] = ref_x, ref_y, ref_z
    return slot


@formula
def is_fresh(memory: Array, slot: int) -> bool:
    fresh: bool = memory[AGES + slot] * memory[SPEED] <= _STALE * memory[SIZE]
    return fresh


@formula
def is_angle(site: Site, kind: int) -> bool:
    angle: bool = site[FULL] > 0.0 and kind > TDOA
    return angle


@formula
def nominal_variance(site: Site, memory: Array, at: int) -> float:
    """The stated one, or a first guess. The learnt noise is a multiple of it."""
    sigma: float = memory[at + SIGMA]
    if not sigma > 0.0:
        sigma = _FIRST_SIGMA * (
            1.0 if is_angle(site, int(memory[at + KIND])) else memory[FIRST_SIZE]
        )
    return sigma * sigma


@inlined
def innovation(
    site: Site, memory: Array, belief: Array, at: int, x: float, y: float, z: float
) -> tuple[float, float, float, float, float, float]:
    """A reading less its value at a point, that value's gradient, its slope by the scale, and
    the largest of its second derivatives."""
    kind, value = int(memory[at + KIND]), memory[at + VALUE]
    dx, dy, dz = (
        x - memory[at + ANCHOR + X],
        y - memory[at + ANCHOR + Y],
        z - memory[at + ANCHOR + Z],
    )
    length, gx, gy, gz = distance(dx, dy, dz)
    bend = 1.0 / (length + NEAR)
    if is_angle(site, kind):
        if kind == AZIMUTH:
            cos, sin, gx, gy = azimuth(dx, dy, NEAR)
            gz = 0.0
        else:
            cos, sin, gx, gy, gz = elevation(dx, dy, dz, NEAR)
        east, north = np.cos(value), np.sin(value)
        miss = np.arctan2(north * cos - east * sin, east * cos + north * sin)
        return miss, gx, gy, gz, 0.0, gx * gx + gy * gy + gz * gz
    if kind == TDOA:
        at += REFERENCE
        other, ux, uy, uz = distance(x - memory[at + X], y - memory[at + Y], z - memory[at + Z])
        gx, gy, gz = gx - ux, gy - uy, gz - uz
        # Far away, the two distances bend alike.
        bend = 0.5 * np.sqrt(gx * gx + gy * gy + gz * gz) / (min(length, other) + NEAR)
        return value - length + other, gx, gy, gz, 0.0, bend
    gain = 1.0 + belief[SCALE]
    return value - belief[OFFSET] - gain * length, gain * gx, gain * gy, gain * gz, length, bend


@formula
def centre(memory: Array) -> tuple[float, float, float]:
    """Of the anchors heard lately. It counts their links too."""
    count = x = y = z = 0.0
    for slot in range(LINKS):
        if is_fresh(memory, slot):
            at = SLOTS + SLOT_SIZE * slot + ANCHOR
            count, x, y, z = count + 1.0, x + memory[at + X], y + memory[at + Y], z + memory[at + Z]
    memory[FRESH] = count
    return x / count, y / count, z / count


@formula
def measure_site(memory: Array) -> None:
    """Before there is a position, a typical link is the mean range, within bounds that follow from
    the anchors' spacing: their mean distance from the first."""
    spacing = pairs = length = ranges = 0.0
    for slot in range(LINKS):
        at = SLOTS + SLOT_SIZE * slot
        if memory[AGES + slot] < HUGE:
            other, first = at + REFERENCE, SLOTS + ANCHOR  # but for TDoA, a link's own anchor
            apart, _, _, _ = distance(
                memory[other + X] - memory[first + X],
                memory[other + Y] - memory[first + Y],
                memory[other + Z] - memory[first + Z],
            )
            if apart > _LEAST_SIZE:
                spacing, pairs = spacing + apart, pairs + 1.0
            if int(memory[at + KIND]) == RANGE:
                length, ranges = length + abs(memory[at + VALUE]), ranges + 1.0
    size = length / max(ranges, 1.0)
    if pairs > 0.0:
        spacing /= pairs
        size = clip(size, _AMID * spacing, _AFAR * spacing)
    memory[FIRST_SIZE] = size if size > _LEAST_SIZE else 1.0
    set_size(memory, 0.0)


@formula
def set_size(memory: Array, away: float) -> None:
    """The site is as large as it first seemed, or as the tag's distance from the anchors."""
    size = max(memory[FIRST_SIZE], away)
    memory[SIZE] = size
    memory[SPEED] = min(np.sqrt(_ACCELERATION * size), _STRIDE * size / memory[INTERVAL])
