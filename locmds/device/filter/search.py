"""Positions from the links in memory alone: the filter's start, and its rivals."""

import numpy as np

from locmds.arrays import Array
from locmds.device.filter.compiling import formula
from locmds.device.filter.layout import (
    AGES,
    BELIEF_SIZE,
    BLOCKED,
    FRESH,
    INFORMATION,
    KIND,
    LASTING,
    LINKS,
    LONG,
    MISFIT,
    NOISE,
    NOISE_SIZE,
    ODOMETRY,
    OFFSET,
    OUTLIER,
    PH,
    Q_INFORMATION,
    RANGE,
    SCALE,
    SEEN,
    SHARE,
    SIZE,
    SLOT_SIZE,
    SLOTS,
    SPEED,
    SURPRISE,
    VARIANCE,
    WIDTH,
    Z_MAX,
    Z_MIN,
    N,
    P,
    Q,
    X,
    Y,
    Z,
)
from locmds.device.filter.links import centre, innovation, is_angle, is_fresh, nominal_variance
from locmds.device.filter.motion import first_q, forget, forget_velocity
from locmds.device.filter.update import OFFSET_SD, SCALE_SD
from locmds.device.layout import HUGE, Site
from locmds.device.matrices import add_outer, add_ridge, clear, hold, quadratic, solve, trace
from locmds.models.odds import AS_GOOD

_STEPS = 20
_CAUCHY = 4.0  # the loss' squared scale, in variances: 95 % efficient on Gaussian noise at 5.7
_NARROWING = 0.25
_STOP = 1e-3
_APART = 16.0
_TIE = 0.01
_FIRST_SHARE, _FIRST_WIDTH, _FIRST_LONG = 0.05, 4.0, 0.8
_STATED_SEEN = 0.0


@formula
def _linearise(
    site: Site, memory: Array, belief: Array, x: float, y: float, z: float, blur: float
) -> tuple[float, float, float, float]:
    """The Cauchy cost at a point, and the step of reweighted least squares. Leaves the information.

    A reading's variance grows by the way that the tag may have gone since, and by `blur` m².
    """
    cost = ridge = u = v = w = 0.0
    clear(memory, INFORMATION)
    for slot in range(LINKS):
        if is_fresh(memory, slot):
            at, gone = SLOTS + SLOT_SIZE * slot, memory[AGES + slot] * memory[SPEED]
            miss, gx, gy, gz, _, bend = innovation(site, memory, belief, at, x, y, z)
            kind = int(memory[at + KIND])
            variance = nominal_variance(site, memory, at) * belief[NOISE + NOISE_SIZE * kind]
            slope = bend if is_angle(site, kind) else 1.0
            variance += slope * (0.25 * gone * gone + blur)
            # A range is seldom too short.
            scale = _CAUCHY * (4.0 if kind == RANGE and miss < 0.0 else 1.0)
            excess = 1.0 + miss * miss / (scale * variance)
            weight = 1.0 / (variance * excess)
            cost += scale * np.log(excess)
            ridge += weight * bend * (abs(miss) + 0.1 * np.sqrt(variance))
            add_outer(memory, INFORMATION, weight, gx, gy, gz)
            u, v, w = u + weight * miss * gx, v + weight * miss * gy, w + weight * miss * gz
    add_ridge(memory, INFORMATION, 0.5 * ridge + 1e-5 * trace(memory, INFORMATION))
    if (z <= site[Z_MIN] and w <= 0.0) or (z >= site[Z_MAX] and w >= 0.0):
        hold(memory, INFORMATION, Z)
    u, v, w = solve(memory, INFORMATION, u, v, w)
    return cost, u, v, w


@formula
def _descend(
    site: Site, memory: Array, belief: Array, x: float, y: float, z: float, blur: float
) -> tuple[float, float, float, float]:
    """The nearest minimum and its cost. The loss begins wide and narrows."""
    cost = HUGE
    for turn in range(_STEPS):
        z = min(max(z, site[Z_MIN]), site[Z_MAX])
        cost, u, v, w = _linearise(site, memory, belief, x, y, z, blur)
        if turn == _STEPS - 1 or (blur == 0.0 and quadratic(memory, INFORMATION, u, v, w) < _STOP):
            break
        x, y, z, blur = x + u, y + v, z + w, _NARROWING * blur if turn < 5 else 0.0
    return x, y, z, cost


@formula
def _best_minimum(
    site: Site, memory: Array, belief: Array, avoid: bool
) -> tuple[float, float, float, float]:
    """From a start on each side of the anchors. It may have to `avoid` the belief's position."""
    cx, cy, cz = centre(memory)
    size, best, best_x, best_y, best_z = memory[SIZE], HUGE, cx, cy, cz
    for side in range(4 if site[Z_MIN] == site[Z_MAX] else 6):
        # Down comes before up, and so wins a tie. No start lies on a usual wall.
        axis, reach = (
            side // 2 if site[Z_MIN] == site[Z_MAX] else 2 - side // 2,
            size if side % 2 == 1 else -size,
        )
        x = cx + reach * (1.0 if axis == X else 0.13)
        y = cy + reach * (1.0 if axis == Y else -0.07)
        z = cz + reach * (0.5 if axis == Z else 0.05)
        x, y, z, cost = _descend(site, memory, belief, x, y, z, 0.1 * size * size)
        gap = quadratic(memory, INFORMATION, x - belief[X], y - belief[Y], z - belief[Z])
        if cost < best - _TIE and not (avoid and gap < _APART):
            best, best_x, best_y, best_z = cost, x, y, z
    return best_x, best_y, best_z, best


@formula
def _place(site: Site, memory: Array, belief: Array, x: float, y: float, z: float) -> None:
    """Start a belief at a point. It keeps what it has learnt of the noise."""
    _linearise(site, memory, belief, x, y, z, 0.0)
    for entry in range(P, PH):
        belief[entry] = 0.0
    belief[X], belief[Y], belief[Z] = x, y, z
    level = site[Z_MIN] == site[Z_MAX]
    if level:
        hold(memory, INFORMATION, Z)
    elif memory[INFORMATION + Z] >= HUGE:  # it stands at a limit, and may leave it
        memory[INFORMATION + Z] = memory[INFORMATION + X] + memory[INFORMATION + Y]
    for axis in range(2 if level else 3):
        u, v, w = solve(
            memory,
            INFORMATION,
            1.0 if axis == X else 0.0,
            1.0 if axis == Y else 0.0,
            1.0 if axis == Z else 0.0,
        )
        at = P + N * axis
        belief[at + X], belief[at + Y], belief[at + Z] = 2.0 * u, 2.0 * v, 0.0 if level else 2.0 * w
    forget_velocity(site, memory, belief)
    forget(belief, OFFSET, OFFSET_SD * memory[SIZE] * OFFSET_SD * memory[SIZE])
    forget(belief, SCALE, SCALE_SD * SCALE_SD)
    for group in range(2):
        belief[Q + group], belief[Q_INFORMATION + group] = first_q(site, memory, group), 0.0
    for slot in range(LINKS):
        belief[BLOCKED + slot] = _FIRST_SHARE
    belief[MISFIT] = belief[SURPRISE] = belief[OUTLIER] = 0.0


@formula
def forget_noise(belief: Array) -> None:
    belief[OFFSET] = belief[SCALE] = belief[LASTING] = 0.0
    for kind in range(ODOMETRY):
        at = NOISE + NOISE_SIZE * kind
        belief[at + VARIANCE], belief[at + SEEN], belief[at + SHARE] = 1.0, 0.0, _FIRST_SHARE
        belief[at + WIDTH], belief[at + LONG] = _FIRST_WIDTH, _FIRST_LONG


@formula
def start(site: Site, memory: Array, leader: Array) -> bool:
    """Place the leader where the links in memory put the tag, if they are enough."""
    centre(memory)
    if memory[FRESH] < axes(site):
        return False
    x, y, z, cost = _best_minimum(site, memory, leader, False)
    if not cost < HUGE:
        return False
    _place(site, memory, leader, x, y, z)
    return True


@formula
def axes(site: Site) -> float:
    return 2.0 if site[Z_MIN] == site[Z_MAX] else 3.0


@formula
def find_rival(site: Site, memory: Array, leader: Array, rival: Array) -> bool:
    """Start the rival at another place that the links in memory fit about as well, if any."""
    x, y, z, cost = _best_minimum(site, memory, leader, True)
    own, _, _, _ = _linearise(site, memory, leader, leader[X], leader[Y], leader[Z], 0.0)
    if not cost < own + AS_GOOD:
        return False
    for entry in range(BELIEF_SIZE):
        rival[entry] = leader[entry]
    _place(site, memory, rival, x, y, z)
    return True
