"""One reading in, and a position, a covariance and a verdict out.

A Kalman filter knows one place, and cannot tell that it is the wrong one. So now and then, and
whenever readings stop fitting, the latest readings are searched for another. A second filter, the
rival, starts there. Wald's sequential test on the readings that follow decides between the two.
"""

import numpy as np

from locmds.arrays import Array
from locmds.device.filter.compiling import formula
from locmds.device.filter.layout import (
    AGES,
    AN_OUTLIER,
    BELIEF_SIZE,
    BLOCKED,
    COVARIANCE,
    EVIDENCE,
    FRESH,
    FULL,
    INTERVAL,
    LAG,
    LATE_RUN,
    LINKS,
    MEMORY_SIZE,
    MISFIT,
    NOISE,
    NOISE_SIZE,
    ODOMETRY,
    OTHER,
    OUTLIER,
    PATIENCE,
    PHASE,
    POSITION,
    READINGS,
    RESULT_SIZE,
    RIVAL_AGE,
    RUNNING,
    SEEN,
    SET_ASIDE,
    SETTLED,
    SHARE,
    SINCE_READING,
    SINCE_SEARCH,
    SIZE,
    STARTING,
    STATUS,
    SURPRISE,
    TOO_LATE,
    UNPLACED,
    USED,
    VELOCITY,
    VX,
    WHEEL_AGE,
    WHEEL_SPEED,
    N,
    P,
    Y,
    Z,
)
from locmds.device.filter.links import is_fresh, measure_site, remember, set_speed
from locmds.device.filter.motion import GAP, driven, predict, take_odometry
from locmds.device.filter.search import find_rival, forget_noise, start
from locmds.device.filter.update import correct, spread
from locmds.device.layout import (
    AMBIGUOUS,
    HUGE,
    INCONSISTENT,
    UNDERDETERMINED,
    UNIQUE,
    XY,
    XZ,
    YZ,
    Site,
)
from locmds.models.odds import AS_GOOD

_LARGEST_READING = 1e7  # metres: anything more is a fault of the driver, and would overflow float32
LATEST = 1.0  # seconds by which a reading may be late and still be used
_LATE_RUN = 8.0  # so many in a row that are later mean that the clock was set back
_LOST = 0.25  # of a squared link: a position this uncertain is past linearising
_PROBATION = 3.0  # rounds of the links in which a new rival's misses are forgiven
_FADING = 0.98
_LEAST_PATIENCE, _MOST_PATIENCE = 8.0, 512.0
_SURPRISED = 0.25
_MISFITTING = 0.7
_SAME = 4.0


@formula
def reset(memory: Array, leader: Array) -> None:
    for entry in range(MEMORY_SIZE):
        memory[entry] = 0.0
    for slot in range(LINKS):
        memory[AGES + slot] = HUGE
    memory[WHEEL_AGE] = np.nan
    forget_noise(leader)


@formula
def _is_lost(memory: Array, belief: Array) -> bool:
    return not spread(belief) < _LOST * memory[SIZE] * memory[SIZE]


@formula
def _gap(leader: Array, rival: Array) -> float:
    """Their squared distance in sds, along the axis where it is largest."""
    most = 0.0
    for axis in range(3):
        gap, at = leader[axis] - rival[axis], P + N * axis + axis
        most = max(most, gap * gap / (leader[at] + rival[at] + 1e-12))
    return most


@formula
def _race(memory: Array, leader: Array, rival: Array, odds: float) -> None:
    """Weigh one reading's likelihood ratio. The loser of the test, or of a merger, is dropped."""
    memory[RIVAL_AGE] += 1.0 / memory[FRESH]
    evidence = _FADING * memory[EVIDENCE] + 2.0 * np.log(odds)
    trying = memory[RIVAL_AGE] < 1.0 + _PROBATION
    merged = not trying and _gap(leader, rival) < _SAME
    if trying:
        evidence = max(evidence, 0.0)
    if evidence > (0.0 if merged else AS_GOOD):
        for entry in range(BELIEF_SIZE):
            leader[entry], rival[entry] = rival[entry], leader[entry]
        evidence, memory[RIVAL_AGE] = -evidence, 1.0 + 2.0 * _PROBATION
    memory[EVIDENCE] = evidence
    if merged or not evidence > -2.0 * AS_GOOD or _is_lost(memory, rival):
        memory[RIVAL_AGE] = memory[SINCE_SEARCH] = 0.0
    if merged:
        memory[PATIENCE] = _LEAST_PATIENCE


@formula
def _begin(site: Site, memory: Array, leader: Array, rival: Array) -> None:
    """Fix the tag from the links in memory."""
    if memory[PHASE] == UNPLACED or leader[NOISE + SEEN] + leader[NOISE + NOISE_SIZE + SEEN] == 0.0:
        measure_site(memory)
    memory[RIVAL_AGE] = memory[EVIDENCE] = memory[SINCE_SEARCH] = 0.0
    memory[PATIENCE] = _LEAST_PATIENCE
    if start(site, memory, leader):
        memory[PHASE] = STARTING
        if find_rival(site, memory, leader, rival):
            memory[RIVAL_AGE] = 1.0


@formula
def _follow(site: Site, memory: Array, leader: Array, rival: Array, slot: int) -> None:
    density = correct(site, memory, leader, slot)
    memory[SET_ASIDE] = AN_OUTLIER if leader[OUTLIER] > 0.5 else USED
    if memory[RIVAL_AGE] > 0.0:
        _race(memory, leader, rival, correct(site, memory, rival, slot) / density)
        return
    memory[SINCE_SEARCH] += 1.0
    due = _LEAST_PATIENCE if leader[SURPRISE] > _SURPRISED else memory[PATIENCE]
    if memory[SINCE_SEARCH] >= due:
        memory[SINCE_SEARCH] = memory[EVIDENCE] = 0.0
        memory[PATIENCE] = min(2.0 * memory[PATIENCE], _MOST_PATIENCE)
        set_speed(memory)
        memory[RIVAL_AGE] = 1.0 if find_rival(site, memory, leader, rival) else 0.0
        memory[PHASE] = SETTLED


@formula
def report(site: Site, memory: Array, leader: Array, rival: Array) -> int:
    """Put the result at the head of `memory`, and return the status."""
    status = UNIQUE
    doubted = memory[PHASE] != SETTLED or memory[RIVAL_AGE] > 1.0 + 2.0 * _PROBATION
    if memory[PHASE] == UNPLACED or _is_lost(memory, leader):
        status = UNDERDETERMINED
    elif memory[RIVAL_AGE] > 0.0 and (doubted or memory[EVIDENCE] > 0.5 * AS_GOOD):
        status = AMBIGUOUS
    elif leader[MISFIT] > _MISFITTING:
        status = INCONSISTENT
    pace = memory[WHEEL_SPEED] if driven(site, memory) else 1.0
    for axis in range(3):
        memory[POSITION + axis] = leader[axis]
        memory[VELOCITY + axis] = leader[VX + axis] * (1.0 if axis == Z else pace)
        memory[OTHER + axis] = rival[axis] if status == AMBIGUOUS else np.nan
        memory[COVARIANCE + axis] = leader[P + N * axis + axis]
    memory[COVARIANCE + XY] = leader[P + Y]
    memory[COVARIANCE + XZ] = leader[P + Z]
    memory[COVARIANCE + YZ] = leader[P + N + Z]
    if memory[PHASE] == UNPLACED:
        for entry in range(POSITION, RESULT_SIZE):
            memory[entry] = np.nan
    memory[STATUS] = status
    return status


@formula
def _keep_time(site: Site, memory: Array, leader: Array, rival: Array, elapsed: float) -> bool:
    """Move on to a reading's time, unless it is late. Returns whether it may be used."""
    dt = elapsed - memory[LAG]
    memory[LAG] = max(-dt, 0.0)
    if dt > 0.0:
        predict(site, memory, leader, rival, dt)
    if memory[LAG] <= LATEST:
        memory[LATE_RUN] = 0.0
        return True
    memory[LATE_RUN] += 1.0
    if memory[LATE_RUN] >= _LATE_RUN:
        reset(memory, leader)
    memory[SET_ASIDE] = TOO_LATE
    return False


@formula
def take(
    site: Site,
    memory: Array,
    leader: Array,
    rival: Array,
    elapsed: float,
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
    """Take a reading of the anchor at (x, y, z), `elapsed` seconds after the previous one.

    A sigma of 0 is one that is not stated. Odometry has its turn in place of the sigma.
    """
    memory[SET_ASIDE] = USED
    memory[SINCE_READING] += max(elapsed - memory[LAG], 0.0)
    if _keep_time(site, memory, leader, rival, elapsed) and abs(value) < _LARGEST_READING:
        if site[FULL] > 0.0 and kind == ODOMETRY:
            take_odometry(site, memory, leader, rival, value, sigma)
            return report(site, memory, leader, rival)
        dt, usual = memory[SINCE_READING], memory[INTERVAL]
        memory[READINGS], memory[SINCE_READING] = min(memory[READINGS] + 1.0, 64.0), 0.0
        memory[INTERVAL] += (
            (min(dt, GAP * usual) if memory[READINGS] > 32.0 and usual > 0.0 else dt) - usual
        ) / memory[READINGS]
        slot = remember(memory, kind, value, sigma, x, y, z, ref_x, ref_y, ref_z)
        new = not is_fresh(memory, slot)
        if memory[AGES + slot] >= HUGE:
            leader[BLOCKED + slot] = rival[BLOCKED + slot] = leader[
                NOISE + NOISE_SIZE * kind + SHARE
            ]
        memory[AGES + slot] = memory[LAG]
        starting = memory[PHASE] == STARTING and new and memory[FRESH] < 0.5 * float(LINKS)
        if memory[PHASE] == UNPLACED or starting or _is_lost(memory, leader):
            _begin(site, memory, leader, rival)
        else:
            memory[PHASE] = max(memory[PHASE], float(RUNNING))
            _follow(site, memory, leader, rival, slot)
    return report(site, memory, leader, rival)
