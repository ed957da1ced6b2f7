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
    BURST,
    COVARIANCE,
    EVIDENCE,
    FRESH,
    FULL,
    HAS_RUN,
    INTERVAL,
    LAG,
    LATE_RUN,
    LEVERAGE,
    LINKS,
    MEMORY_SIZE,
    MISFIT,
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
    SET_ASIDE,
    SETTLED,
    SINCE_READING,
    SINCE_SEARCH,
    SINCE_SURVEY,
    SIZE,
    STARTING,
    STATUS,
    SURPRISE,
    TOO_LATE,
    UNPLACED,
    USED,
    VELOCITY,
    VX,
    WHEEL_SPEED,
    N,
    P,
    Y,
    Z,
)
from locmds.device.filter.learning import lasting
from locmds.device.filter.links import is_fresh, remember
from locmds.device.filter.motion import GAP, axes, driven, predict, take_odometry
from locmds.device.filter.search import find_rival, refine, start, survey
from locmds.device.filter.update import correct, spread
from locmds.device.layout import (
    AMBIGUOUS,
    HUGE,
    INCONSISTENT,
    LARGEST_READING,
    UNDERDETERMINED,
    UNIQUE,
    XY,
    XZ,
    YZ,
    Site,
)
from locmds.models.odds import AS_GOOD

LATEST = 1.0  # seconds by which a reading may be late and still be used
_LATE_RUN = 16.0  # so many in a row that are later mean that the clock was set back
_INTERVALS = 64.0  # in the mean time between readings: twice GAP, so that it spans a burst
_LOST = 0.25  # of a squared link: a position that is uncertain by half a link is past linearising
# Where the prediction is vaguer than this, readings that come together give a better fix than the
# filter, which linearises each once. They are together within a tenth of the mean interval.
_VAGUE, _TOGETHER = 0.005, 0.1
_PROBATION = 3.0  # rounds of the links in which a new rival's misses are forgiven
_STANDING = 30.0  # rounds: a rival that lasts so long is no accident
_DECISIVE = 2.0 * AS_GOOD  # twice that of one fix, since the test is made at every reading
_FADING = 0.98  # of the evidence, a reading: mirror images stay level however long they run
_LEAST_PATIENCE, _MOST_PATIENCE = 8.0, 512.0  # readings between searches
_SURPRISED = 0.25  # two outliers more than usual among the latest eight readings
_MISFITTING = 0.7  # of the latest readings: more outliers than any site is taken to have
_SAME = 4.0  # squared sds: two filters that are nearer have merged
_REPEATS = 5.0  # how often the test is taken to count an error that lasts


@formula
def reset(memory: Array) -> None:
    for entry in range(MEMORY_SIZE):
        memory[entry] = 0.0
    for slot in range(LINKS):
        memory[AGES + slot] = HUGE


@formula
def _is_wider(memory: Array, belief: Array, share: float) -> bool:
    """Whether the position's variance is over this share of a squared link."""
    return not spread(belief) < share * memory[SIZE] * memory[SIZE]


@formula
def _have_merged(leader: Array, rival: Array) -> bool:
    for axis in range(3):
        gap, at = leader[axis] - rival[axis], P + N * axis + axis
        if gap * gap > _SAME * (leader[at] + rival[at]):
            return False
    return True


@formula
def _search(site: Site, memory: Array, leader: Array, rival: Array) -> None:
    memory[SINCE_SEARCH] = memory[EVIDENCE] = 0.0
    memory[RIVAL_AGE] = 1.0 if find_rival(site, memory, leader, rival) else 0.0


@formula
def _race(site: Site, memory: Array, leader: Array, rival: Array, odds: float) -> None:
    """Weigh one reading's likelihood ratio. A rival that loses, merges or fails too is dropped."""
    memory[RIVAL_AGE] += 1.0 / memory[FRESH]
    repeats = 1.0 + _REPEATS * lasting(leader) / (1.0 - lasting(leader))
    evidence = _FADING * memory[EVIDENCE] + 2.0 * np.log(odds) / repeats
    trying = memory[RIVAL_AGE] < 1.0 + _PROBATION
    if trying:
        evidence = max(evidence, 0.0)
    if evidence > _DECISIVE:
        for entry in range(BELIEF_SIZE):
            leader[entry], rival[entry] = rival[entry], leader[entry]
        evidence = -evidence
    memory[EVIDENCE] = evidence
    merged = not trying and _have_merged(leader, rival)
    failing = not trying and min(leader[SURPRISE], rival[SURPRISE]) > _SURPRISED
    if merged or failing or not evidence > -_DECISIVE or _is_wider(memory, rival, _LOST):
        standing, memory[RIVAL_AGE] = memory[RIVAL_AGE] > _STANDING, 0.0
        if standing and not merged:  # a turn may have thrown it off, and its cause remain
            memory[PHASE] = RUNNING
            _search(site, memory, leader, rival)
    if merged:  # as mirror images do at the mirror, and soon they part again
        memory[PATIENCE] = _LEAST_PATIENCE


@formula
def _follow(site: Site, memory: Array, leader: Array, rival: Array, slot: int) -> None:
    memory[PHASE], memory[HAS_RUN] = max(memory[PHASE], float(RUNNING)), 1.0
    density = correct(site, memory, leader, slot)
    memory[SET_ASIDE] = AN_OUTLIER if leader[OUTLIER] > 0.5 else USED
    if memory[BURST] > float(axes(site)):
        refine(site, memory, leader)
    memory[SINCE_SURVEY] += 1.0
    if memory[SINCE_SURVEY] >= float(LINKS):
        memory[SINCE_SURVEY], heard = 0.0, memory[FRESH]
        survey(memory, leader)
        if memory[FRESH] < min(heard, float(2 * axes(site))):  # the few that are left may be flat
            memory[PATIENCE] = _LEAST_PATIENCE
    if memory[RIVAL_AGE] > 0.0:
        _race(site, memory, leader, rival, correct(site, memory, rival, slot) / density)
        return
    memory[SINCE_SEARCH] += 1.0
    if memory[SINCE_SEARCH] >= (
        _LEAST_PATIENCE if leader[SURPRISE] > _SURPRISED else memory[PATIENCE]
    ):
        memory[PHASE], memory[PATIENCE] = SETTLED, min(2.0 * memory[PATIENCE], _MOST_PATIENCE)
        _search(site, memory, leader, rival)


@formula
def _verdict(site: Site, memory: Array, leader: Array) -> int:
    too_few = memory[FRESH] < float(axes(site)) and not driven(site, memory)
    if memory[PHASE] == UNPLACED or too_few or _is_wider(memory, leader, _LOST):
        return UNDERDETERMINED
    # Against a settled leader, a rival counts once it has stood the test for a while, or leads.
    tested = memory[RIVAL_AGE] > 1.0 + 2.0 * _PROBATION or memory[EVIDENCE] > 0.5 * AS_GOOD
    if memory[RIVAL_AGE] > 0.0 and (tested or memory[PHASE] != SETTLED):
        return AMBIGUOUS
    return INCONSISTENT if leader[MISFIT] > _MISFITTING else UNIQUE


@formula
def report(site: Site, memory: Array, leader: Array, rival: Array) -> int:
    """Put the result at the head of `memory`, and return the status.

    P averages a link's noise over axes / (leverage x links) readings, but what lasts does not
    average out. Of that, the residuals show only the share (links - axes) / links.
    """
    status, free = _verdict(site, memory, leader), float(axes(site))
    wider = 1.0 + lasting(leader) * free / (
        leader[LEVERAGE] * max(memory[FRESH] - free, 1.0) + 0.01
    )
    pace = memory[WHEEL_SPEED] if driven(site, memory) else 1.0
    for axis in range(3):
        memory[POSITION + axis] = leader[axis]
        memory[VELOCITY + axis] = leader[VX + axis] * (1.0 if axis == Z else pace)
        memory[OTHER + axis] = rival[axis] if status == AMBIGUOUS else np.nan
        memory[COVARIANCE + axis] = wider * leader[P + N * axis + axis]
    memory[COVARIANCE + XY] = wider * leader[P + Y]
    memory[COVARIANCE + XZ] = wider * leader[P + Z]
    memory[COVARIANCE + YZ] = wider * leader[P + N + Z]
    if memory[PHASE] == UNPLACED:
        for entry in range(POSITION, RESULT_SIZE):
            memory[entry] = np.nan
    memory[STATUS] = status
    return status


@formula
def _keep_time(site: Site, memory: Array, leader: Array, rival: Array, elapsed: float) -> bool:
    """Move on to a reading's time, unless it is late. Returns whether it may be used."""
    dt = elapsed - memory[LAG]
    memory[LAG], memory[SET_ASIDE] = max(-dt, 0.0), USED
    if dt > 0.0:
        memory[SINCE_READING] += dt
        predict(site, memory, leader, rival, dt)
    if memory[LAG] <= LATEST:
        memory[LATE_RUN] = 0.0
        return True
    memory[LATE_RUN] += 1.0
    if memory[LATE_RUN] >= _LATE_RUN:
        reset(memory)
    memory[SET_ASIDE] = TOO_LATE
    return False


@formula
def _learn_interval(memory: Array, leader: Array) -> None:
    dt, usual = memory[SINCE_READING], memory[INTERVAL]
    memory[READINGS], memory[SINCE_READING] = min(memory[READINGS] + 1.0, _INTERVALS), 0.0
    memory[BURST] += 1.0
    if dt > _TOGETHER * usual:
        memory[BURST] = 1.0 if _is_wider(memory, leader, _VAGUE) else -HUGE
    if memory[READINGS] > GAP and usual > 0.0:
        dt = min(dt, GAP * usual)
    memory[INTERVAL] += (dt - usual) / memory[READINGS]


@formula
def _use(site: Site, memory: Array, leader: Array, rival: Array, slot: int) -> None:
    """Start again from all links while the tag is lost or links are new, and else follow it."""
    new = not is_fresh(memory, slot)
    memory[AGES + slot] = memory[LAG]
    starting = memory[PHASE] == STARTING and new and 2.0 * memory[FRESH] < float(LINKS)
    if not (memory[PHASE] == UNPLACED or starting or _is_wider(memory, leader, _LOST)):
        _follow(site, memory, leader, rival, slot)
    elif start(site, memory, leader):
        memory[PHASE], memory[PATIENCE] = STARTING, _LEAST_PATIENCE
        _search(site, memory, leader, rival)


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
    if _keep_time(site, memory, leader, rival, elapsed) and value == value:
        if abs(value) >= LARGEST_READING:
            memory[SET_ASIDE] = AN_OUTLIER
        elif site[FULL] > 0.0 and kind == ODOMETRY:
            take_odometry(site, memory, leader, rival, value, sigma)
        else:
            _learn_interval(memory, leader)
            slot = remember(memory, kind, value, sigma, x, y, z, ref_x, ref_y, ref_z)
            _use(site, memory, leader, rival, slot)
    return report(site, memory, leader, rival)
