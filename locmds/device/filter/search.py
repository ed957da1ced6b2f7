"""Positions from the links in memory alone: the filter's start, and its rivals."""

import numpy as np

from locmds.arrays import Array
from locmds.device.filter.compiling import formula
from locmds.device.filter.layout import (
    AGES,
    BELIEF_SIZE,
    BLOCKED,
    FIRST_SIZE,
    FRESH,
    HAS_RUN,
    INFORMATION,
    KIND,
    LINKS,
    MIDDLE_X,
    MIDDLE_Y,
    NOISE,
    NOISE_SIZE,
    ODOMETRY,
    OFFSET,
    Q_INFORMATION,
    RANGE,
    SCALE,
    SHARE,
    SIZE,
    SLOT_SIZE,
    SLOTS,
    SPEED,
    VARIANCE,
    WIDTH,
    N,
    P,
    Q,
    X,
    Y,
    Z,
)
from locmds.device.filter.learning import BIAS_SD
from locmds.device.filter.links import (
    centre,
    innovation,
    is_angle,
    is_fresh,
    measure_site,
    nominal_variance,
    set_size,
)
from locmds.device.filter.motion import axes, bounced, first_q, forget, forget_velocity, is_level
from locmds.device.layout import HUGE, Site
from locmds.device.matrices import add_outer, add_ridge, clear, hold, quadratic, solve, trace
from locmds.models.geometry import distance
from locmds.models.odds import AS_GOOD

_STEPS = 20
_CAUCHY = 4.0  # the loss' squared scale in variances. It is 4 times that for a short range.
# A descent's loss begins a third of a link wide, and halves at each of its first steps.
_FIRST_BLUR, _BLURRED_STEPS = 0.1, 5
_STOP = 1e-3  # of chi-square: a step that would gain less is a thirtieth of an sd
_RIDGE = 1e-5  # of the information's trace: about the least that float32 can tell from zero
_APART = 16.0  # squared sds: a minimum that is nearer is the leader's own
_SKEW = 0.1  # keeps a start out of the plane of a usual wall
_CALM = 0.2  # of the first q, which also has to cover turns: between them a tag needs less
_INWARD = 0.5  # at most, of the cost: of two mirror images, the one nearer the middle leads
_TIE = 0.01  # of the cost, so that rounding does not choose between mirror images
# Outliers, before any are seen: one reading in 20, twice as wide as the first sigma.
_FIRST_SHARE, _FIRST_WIDTH = 0.05, 4.0


@formula
def _linearise(
    site: Site, memory: Array, belief: Array, x: float, y: float, z: float, blur: float
) -> tuple[float, float, float, float]:
    """The Cauchy cost at a point, and the step of reweighted least squares. Leaves the information.

    A reading's variance grows by the way that the tag may have gone since, and by `blur` m². The
    ridge is the part of the Hessian that J'J omits. Nothing else holds a tag amid flat anchors.
    """
    cost = ridge = u = v = w = 0.0
    clear(memory, INFORMATION)
    for slot in range(LINKS):
        if is_fresh(memory, slot):
            at, gone = SLOTS + SLOT_SIZE * slot, 0.5 * memory[AGES + slot] * memory[SPEED]
            miss, gx, gy, gz, _, bend = innovation(site, memory, belief, at, x, y, z)
            kind = int(memory[at + KIND])
            variance = (
                nominal_variance(site, memory, at) * belief[NOISE + NOISE_SIZE * kind + VARIANCE]
            )
            variance += (bend if is_angle(site, kind) else 1.0) * (gone * gone + blur)
            scale = _CAUCHY * (4.0 if kind == RANGE and miss < 0.0 else 1.0)
            excess = 1.0 + miss * miss / (scale * variance)
            weight = 1.0 / (variance * excess)
            cost += scale * np.log(excess)
            ridge += 0.5 * weight * bend * (abs(miss) + 0.1 * np.sqrt(variance))
            add_outer(memory, INFORMATION, weight, gx, gy, gz)
            u, v, w = u + weight * miss * gx, v + weight * miss * gy, w + weight * miss * gz
    add_ridge(memory, INFORMATION, ridge + _RIDGE * trace(memory, INFORMATION))
    if is_level(site):
        hold(memory, INFORMATION, Z)
    u, v, w = solve(memory, INFORMATION, u, v, w)
    return cost, u, v, w


@formula
def _descend(
    site: Site, memory: Array, belief: Array, x: float, y: float, z: float
) -> tuple[float, float, float, float]:
    """A minimum and its cost."""
    cost, blur = HUGE, _FIRST_BLUR * memory[SIZE] * memory[SIZE]
    for turn in range(_STEPS):
        z = bounced(site, z)
        cost, u, v, w = _linearise(site, memory, belief, x, y, z, blur)
        if turn == _STEPS - 1 or (blur == 0.0 and quadratic(memory, INFORMATION, u, v, w) < _STOP):
            break
        x, y, z, blur = x + u, y + v, z + w, 0.25 * blur if turn < _BLURRED_STEPS else 0.0
    return x, y, z, cost


@formula
def _best_minimum(
    site: Site, memory: Array, belief: Array, apart: float
) -> tuple[float, float, float, float]:
    """The lowest that lies `apart` squared sds from the belief, from each side of the anchors."""
    cx, cy, cz = centre(memory)
    best, best_x, best_y, best_z = HUGE, cx, cy, cz
    for side in range(2 * axes(site)):
        # Below comes first, and so wins a tie.
        axis, reach = axes(site) - 1 - side // 2, memory[SIZE] * (1.0 if side % 2 == 1 else -1.0)
        skew = _SKEW * reach
        x = cx + (reach if axis == X else skew)
        y = cy + (reach if axis == Y else -skew)
        z = cz + (reach if axis == Z else skew)
        x, y, z, cost = _descend(site, memory, belief, x, y, z)
        gap = quadratic(memory, INFORMATION, x - belief[X], y - belief[Y], z - belief[Z])
        off, _, _, _ = distance(x - site[MIDDLE_X], y - site[MIDDLE_Y], 0.0)
        cost += _INWARD * off / (off + memory[SIZE])
        if cost < best - _TIE and gap >= apart:
            best, best_x, best_y, best_z = cost, x, y, z
    return best_x, best_y, best_z, best


@formula
def _set_position(site: Site, memory: Array, belief: Array, x: float, y: float, z: float) -> None:
    """With the covariance that the links in memory give it there."""
    _, u, v, w = _linearise(site, memory, belief, x, y, z, 0.0)
    belief[X], belief[Y], belief[Z] = x, y, z
    for axis in range(3):
        forget(belief, axis, 0.0)
    for axis in range(axes(site)):
        # Twice the covariance, since the first readings are used again and the tag has moved.
        u, v, w = 2.0 if axis == X else 0.0, 2.0 if axis == Y else 0.0, 2.0 if axis == Z else 0.0
        u, v, w = solve(memory, INFORMATION, u, v, w)
        at = P + N * axis
        belief[at + X], belief[at + Y], belief[at + Z] = u, v, 0.0 if is_level(site) else w


@formula
def refine(site: Site, memory: Array, belief: Array) -> None:
    """Move the position to the nearest minimum."""
    x, y, z, _ = _descend(site, memory, belief, belief[X], belief[Y], belief[Z])
    _set_position(site, memory, belief, x, y, z)


@formula
def _place(site: Site, memory: Array, belief: Array, x: float, y: float, z: float) -> None:
    """Start a belief at a point. It keeps what it has learnt of the noise and the bias."""
    _set_position(site, memory, belief, x, y, z)
    forget_velocity(site, memory, belief)
    for group in range(2):
        belief[Q + group], belief[Q_INFORMATION + group] = _CALM * first_q(site, memory, group), 0.0
    for slot in range(LINKS):
        belief[BLOCKED + slot] = _FIRST_SHARE


@formula
def _forget_all(memory: Array, belief: Array) -> None:
    for entry in range(BELIEF_SIZE):
        belief[entry] = 0.0
    forget(belief, OFFSET, BIAS_SD * memory[FIRST_SIZE] * BIAS_SD * memory[FIRST_SIZE])
    forget(belief, SCALE, BIAS_SD * BIAS_SD)
    for kind in range(ODOMETRY):
        at = NOISE + NOISE_SIZE * kind
        belief[at + VARIANCE], belief[at + SHARE], belief[at + WIDTH] = (
            1.0,
            _FIRST_SHARE,
            _FIRST_WIDTH,
        )


@formula
def survey(memory: Array, belief: Array) -> None:
    """Count the links heard lately, and size the site."""
    x, y, z = centre(memory)
    away, _, _, _ = distance(belief[X] - x, belief[Y] - y, belief[Z] - z)
    set_size(memory, away)


@formula
def start(site: Site, memory: Array, leader: Array) -> bool:
    """Place the leader where the links in memory put the tag, if they are enough."""
    if memory[HAS_RUN] == 0.0:
        measure_site(memory)
        _forget_all(memory, leader)
    _, _, _ = centre(memory)
    if memory[FRESH] < float(axes(site)):
        return False
    x, y, z, cost = _best_minimum(site, memory, leader, -HUGE)
    if cost < HUGE:
        _place(site, memory, leader, x, y, z)
        survey(memory, leader)
    return cost < HUGE


@formula
def find_rival(site: Site, memory: Array, leader: Array, rival: Array) -> bool:
    """Start the rival at another place that the links in memory fit about as well, if any."""
    x, y, z, cost = _best_minimum(site, memory, leader, _APART)
    own, _, _, _ = _linearise(site, memory, leader, leader[X], leader[Y], leader[Z], 0.0)
    if not cost < own + AS_GOOD:
        return False
    for entry in range(BELIEF_SIZE):
        rival[entry] = leader[entry]
    _place(site, memory, rival, x, y, z)
    return True
