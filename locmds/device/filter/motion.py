"""The prediction: nearly constant velocity, or dead reckoning where there is odometry.

Odometry needs no other state and no first heading. The velocity's two entries then hold the
vector d = (metres a wheel metre) (cos heading, sin heading), in which the motion is linear:
position += forward d, and d turns.
"""

import numpy as np

from locmds.arrays import Array
from locmds.device.filter.compiling import formula, inlined
from locmds.device.filter.layout import (
    AGES,
    D_P,
    D_STATE,
    DRIVEN,
    FULL,
    INTERVAL,
    LINKS,
    PHASE,
    Q_INFORMATION,
    RIVAL_AGE,
    ROLLED,
    SIZE,
    SPEED,
    TURN_RATE,
    TURNED,
    UNPLACED,
    VX,
    VY,
    VZ,
    WHEEL_AGE,
    WHEEL_INTERVAL,
    WHEEL_SPEED,
    Z_MAX,
    Z_MIN,
    N,
    P,
    Q,
    X,
    Z,
)
from locmds.device.layout import Site

# A silence of this many usual intervals is a gap, in which the tag may do anything that tags do.
GAP = 32.0
_WHEEL_SILENCE = 5.0  # of its own intervals: odometry that is silent for longer has stopped
_HEADING_WANDER = 1e-3  # rad² a second, before any is learnt: 14 degrees in a minute
_SLIP = 1e-4  # m² a metre: 10 cm in 100 m
_UPWARD = 0.1  # of a horizontal variance, until more is learnt: most tags keep near one height
_FROM_REST = 0.05  # of the usual squared speed: what a tag gains before its start is noticed
_SKID = 0.01  # rad²: what a turn that the odometry missed does to the heading
_MOST_ASTRAY = 0.01  # of a squared link: more is a wild reading, or else work for the search
_TIED = 0.7  # the correlation of the errors in position and velocity after a turn


@inlined
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inlined
def is_level(site: Site) -> bool:
    """Whether the height is known."""
    level: bool = site[Z_MIN] == site[Z_MAX]
    return level


@inlined
def axes(site: Site) -> int:
    return 2 if is_level(site) else 3


@formula
def _usual_q(memory: Array) -> float:
    """The q at which a tag changes its velocity entirely while it crosses the site."""
    q: float = memory[SPEED] * memory[SPEED] * memory[SPEED] / memory[SIZE]
    return q


@formula
def driven(site: Site, memory: Array) -> bool:
    """Whether odometry moves the tag."""
    driving: bool = site[FULL] > 0.0 and memory[DRIVEN] > 0.0
    return driving


@formula
def first_q(site: Site, memory: Array, group: int) -> float:
    """Before any is learnt. Group 0 is the horizontal, and 1 the vertical."""
    if group == 1:
        return 0.0 if is_level(site) else _UPWARD * _usual_q(memory)
    return _HEADING_WANDER if driven(site, memory) else _usual_q(memory)


@formula
def forget(belief: Array, entry: int, variance: float) -> None:
    """Give one entry of the state this variance, and no tie to the others."""
    for k in range(N):
        belief[P + N * entry + k] = belief[P + N * k + entry] = 0.0
        belief[D_P + N * entry + k] = belief[D_P + N * k + entry] = 0.0
    belief[P + N * entry + entry], belief[D_STATE + entry] = variance, 0.0


@formula
def forget_velocity(site: Site, memory: Array, belief: Array) -> None:
    square = memory[SPEED] * memory[SPEED]
    for axis in range(3):
        belief[VX + axis] = 0.0
        forget(belief, VX + axis, 0.5 if driven(site, memory) else square)
    forget(belief, VZ, 0.0 if is_level(site) else _UPWARD * square)


@formula
def allow_turn(site: Site, memory: Array, belief: Array, square: float) -> None:
    """Widen P for a velocity that has changed by its own size, and has led `square` m² astray."""
    square = min(square, _MOST_ASTRAY * memory[SIZE] * memory[SIZE])
    gained = belief[VX] * belief[VX] + belief[VY] * belief[VY]
    gained = _SKID if driven(site, memory) else gained + _FROM_REST * memory[SPEED] * memory[SPEED]
    for axis in range(axes(site)):
        at, part = P + N * axis + axis, _UPWARD if axis == Z else 1.0
        tie = _TIED * part * np.sqrt(square * gained)
        belief[at] += part * square
        belief[at + VX] += tie
        belief[at + N * VX] += tie
        belief[at + N * VX + VX] += part * gained


@inlined
def bounced(site: Site, z: float) -> float:
    """A height mirrored in the limit that it is past. Merely stopping there could leave the tag in
    the plane of the anchors, where no range would pull it out."""
    return clip(2.0 * clip(z, site[Z_MIN], site[Z_MAX]) - z, site[Z_MIN], site[Z_MAX])


@inlined
def keep_height(site: Site, belief: Array) -> None:
    z = bounced(site, belief[Z])
    if z != belief[Z]:
        belief[Z], belief[VZ] = z, -belief[VZ]
        for k in range(N):
            belief[P + N * Z + k], belief[P + N * VZ + k] = (
                -belief[P + N * Z + k],
                -belief[P + N * VZ + k],
            )
        for k in range(N):
            belief[P + N * k + Z], belief[P + N * k + VZ] = (
                -belief[P + N * k + Z],
                -belief[P + N * k + VZ],
            )


@inlined
def _carry(belief: Array, state: int, matrix: int, level: float, upward: float) -> None:
    """x = F x and A = F A F', where F adds the velocity times these steps to the position."""
    for axis in range(3):
        step = upward if axis == Z else level
        belief[state + axis] += step * belief[state + VX + axis]
        for k in range(N):
            belief[matrix + N * axis + k] += step * belief[matrix + N * (VX + axis) + k]
    for k in range(N):
        for axis in range(3):
            step = upward if axis == Z else level
            belief[matrix + N * k + axis] += step * belief[matrix + N * k + VX + axis]


@inlined
def _shake(belief: Array, matrix: int, axis: int, gained: float, step: float) -> None:
    """A += gained [[step² / 3, step / 2], [step / 2, 1]] for one axis' position and velocity."""
    at = matrix + N * axis + axis
    belief[at] += gained * step * step / 3.0
    belief[at + VX] += 0.5 * gained * step
    belief[at + N * VX] += 0.5 * gained * step
    belief[at + N * VX + VX] += gained


@formula
def _advance(belief: Array, step: float, dt: float, level_q: float, upward_q: float) -> None:
    """`step` is dt, or with odometry the metres rolled."""
    _carry(belief, X, P, step, dt)
    _carry(belief, D_STATE, D_P, step, dt)
    for axis in range(3):
        gained, span = dt * (upward_q if axis == Z else level_q), dt if axis == Z else step
        _shake(belief, P, axis, gained, span)
        _shake(belief, D_P, axis, gained, span)


@formula
def _turn_pair(belief: Array, first: int, second: int, cos: float, sin: float) -> None:
    u, v = belief[first], belief[second]
    belief[first], belief[second] = cos * u - sin * v, sin * u + cos * v


@formula
def _turn(belief: Array, angle: float) -> None:
    cos, sin = np.cos(angle), np.sin(angle)
    for half in range(2):
        state, matrix = half * D_STATE, P + half * D_STATE
        _turn_pair(belief, state + VX, state + VY, cos, sin)
        for k in range(N):
            _turn_pair(belief, matrix + N * VX + k, matrix + N * VY + k, cos, sin)
        for k in range(N):
            _turn_pair(belief, matrix + N * k + VX, matrix + N * k + VY, cos, sin)


@formula
def _roll(belief: Array, dt: float, forward: float, turn: float) -> None:
    _turn(belief, 0.5 * turn)
    _advance(belief, forward, dt, belief[Q], belief[Q + 1])
    _turn(belief, 0.5 * turn)
    for axis in range(2):
        belief[P + N * axis + axis] += _SLIP * abs(forward)


@formula
def _move(site: Site, memory: Array, belief: Array, dt: float) -> None:
    if driven(site, memory):
        _roll(belief, dt, dt * memory[WHEEL_SPEED], dt * memory[TURN_RATE])
        return
    level_q, upward_q = belief[Q], belief[Q + 1]
    if dt > GAP * memory[INTERVAL]:
        level_q = max(level_q, first_q(site, memory, 0))
        upward_q = max(upward_q, first_q(site, memory, 1))
    _advance(belief, dt, dt, level_q, upward_q)


@formula
def _change_model(site: Site, memory: Array, belief: Array) -> None:
    forget_velocity(site, memory, belief)
    belief[Q], belief[Q_INFORMATION] = first_q(site, memory, 0), 0.0


@formula
def predict(site: Site, memory: Array, leader: Array, rival: Array, dt: float) -> None:
    """Move everything on by dt seconds."""
    for slot in range(LINKS):
        memory[AGES + slot] += dt
    if site[FULL] > 0.0:
        memory[WHEEL_AGE] += dt
    if driven(site, memory):
        memory[ROLLED] += dt * memory[WHEEL_SPEED]
        memory[TURNED] += dt * memory[TURN_RATE]
        if memory[WHEEL_AGE] > _WHEEL_SILENCE * memory[WHEEL_INTERVAL]:
            memory[DRIVEN] = memory[WHEEL_INTERVAL] = 0.0
            _change_model(site, memory, leader)
            _change_model(site, memory, rival)
    if memory[PHASE] != UNPLACED:
        _move(site, memory, leader, dt)
    if memory[RIVAL_AGE] > 0.0:
        _move(site, memory, rival, dt)


@formula
def take_odometry(
    site: Site, memory: Array, leader: Array, rival: Array, forward: float, turn: float
) -> None:
    """Replace what was assumed since the previous row by what the wheels say."""
    span = memory[WHEEL_AGE]
    if driven(site, memory):
        _roll(leader, 0.0, forward - memory[ROLLED], turn - memory[TURNED])
        _roll(rival, 0.0, forward - memory[ROLLED], turn - memory[TURNED])
    elif memory[WHEEL_INTERVAL] > 0.0:  # an earlier row has shown its rate
        memory[DRIVEN] = 1.0
        _change_model(site, memory, leader)
        _change_model(site, memory, rival)
    # Rows that come in a bunch say little of the speed.
    weight = min(2.0 * span / memory[WHEEL_INTERVAL], 1.0) if span > 0.0 else 0.0
    if weight > 0.0:
        memory[WHEEL_SPEED] += weight * (forward / span - memory[WHEEL_SPEED])
        memory[TURN_RATE] += weight * (turn / span - memory[TURN_RATE])
    memory[WHEEL_INTERVAL] = max(span, 0.9 * memory[WHEEL_INTERVAL])
    memory[WHEEL_AGE] = memory[ROLLED] = memory[TURNED] = 0.0
