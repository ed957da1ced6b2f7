"""The covariance of one explanation: inv(J'J) where the posterior is Gaussian, and else its
second moment about the position."""

import numpy as np

from locmds.arrays import Array, formula
from locmds.device.descent import NO_AXIS, descend, linearise
from locmds.device.explanations import RIDGE
from locmds.device.layout import (
    COVARIANCE,
    EXPLANATION_SIZE,
    EXPLANATIONS,
    HUGE,
    INFORMATION,
    MATRIX_SIZE,
    NONLINEARITY,
    POSITION,
    SCORE,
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
from locmds.device.matrices import add_inverse, add_outer, add_ridge, clear, hold, trace
from locmds.models.geometry import distance
from locmds.models.odds import AS_GOOD

_SINGULAR = 0.1  # variance x ridge: above it the ridge, not the readings, holds the position
_PROBE = 3.0  # sd from the minimum, where a Gaussian's chi-square has risen by 9
_LINEAR = 0.3  # sigmas: second-order terms that small cannot use up the slack, so need no probe
_PROBE_SLACK = 0.33  # of that rise: with more or less, the sd there is off by a sixth
# A step is halved until chi-square's rise is under _STEP_RISE + _STEP_FACTOR x the last rise. That
# allows about one sd, which the trapezoid rule needs.
_STEP_RISE, _STEP_FACTOR = 2.0, 4.0
_SWERVE = 1.2  # steps: a node that ends farther from the last has cut across a bend
_GROWTH = 1.2  # from step to step, to reach into a long tail
_MOST_TRIALS = 30  # on each side: ten halvings from the sd that the ridge alone gives, and 20 nodes
_FLAT_RISE = 0.01  # of chi-square: a first step that rises less follows a curve of solutions


@formula
def add_gaussian(site: Site, work: Array, held: int) -> bool:
    """Add inv(J'J) of the latest linearisation, given the axis `held`. False if it is singular."""
    ridge, before = RIDGE * trace(work, INFORMATION), trace(work, COVARIANCE)
    add_ridge(work, INFORMATION, ridge)
    if site[Z_MIN] == site[Z_MAX]:
        hold(work, INFORMATION, Z)
    if held != NO_AXIS:
        hold(work, INFORMATION, held)
    add_inverse(work, COVARIANCE, INFORMATION)
    return abs(trace(work, COVARIANCE) - before) * ridge < _SINGULAR


@formula
def _widest_axis(work: Array) -> tuple[float, float, float, float]:
    """The axis of the largest variance, and the mean shift C e / sqrt(e' C e) at one sd on it."""
    axis, x, y, z = X, work[COVARIANCE + XX], work[COVARIANCE + XY], work[COVARIANCE + XZ]
    if work[COVARIANCE + YY] > work[COVARIANCE + axis]:
        axis, x, y, z = Y, work[COVARIANCE + XY], work[COVARIANCE + YY], work[COVARIANCE + YZ]
    if work[COVARIANCE + ZZ] > work[COVARIANCE + axis]:
        axis, x, y, z = Z, work[COVARIANCE + XZ], work[COVARIANCE + YZ], work[COVARIANCE + ZZ]
    sd = np.sqrt(work[COVARIANCE + axis])
    return float(axis), x / sd, y / sd, z / sd


@formula
def _is_gaussian(site: Site, work: Array, cost: float, dx: float, dy: float, dz: float) -> bool:
    """Whether chi-square rises as a parabola both ways along a shift of one sd."""
    x, y, z = work[POSITION + X], work[POSITION + Y], work[POSITION + Z]
    reach = _PROBE
    if 0.5 * reach * reach * (dx * dx + dy * dy + dz * dz) * work[NONLINEARITY] < _LINEAR:
        return True
    for _ in range(2):
        rise = linearise(site, work, x + reach * dx, y + reach * dy, z + reach * dz) - cost
        if not abs(rise - reach * reach) < _PROBE_SLACK * reach * reach:
            return False
        reach = -reach
    return True


@formula
def _integrate_side(
    site: Site, work: Array, cost: float, dx: float, dy: float, dz: float
) -> tuple[float, float]:
    """Add the integral of exp(-rise / 2) g g' along one side of the valley of chi-square.

    The rise is that of the profile likelihood, and g is the gap to the position. Each step goes on
    as the last one went, and then descends across the valley, so that it follows a bend. Returns
    the integral of exp(-rise / 2) by the trapezoid rule, and the rise at the first node.
    """
    x, y, z = work[POSITION + X], work[POSITION + Y], work[POSITION + Z]
    rivalled = work[EXPLANATIONS + EXPLANATION_SIZE + SCORE] < work[EXPLANATIONS + SCORE] + AS_GOOD
    mass = last = first = gx = gy = gz = 0.0
    for _ in range(_MOST_TRIALS):
        step, _, _, _ = distance(dx, dy, dz)
        held = X if abs(dx) > max(abs(dy), abs(dz)) else Y if abs(dy) > abs(dz) else Z
        px, py, pz, rise = x + gx + dx, y + gy + dy, z + gz + dz, HUGE
        if held == Z and (pz < site[Z_MIN] or pz > site[Z_MAX]):
            first = HUGE  # a limit holds the position, as a rise does
        else:
            px, py, pz, rise = descend(site, work, held, px, py, pz)
            rise -= cost
        moved, _, _, _ = distance(px - x - gx, py - y - gy, pz - z - gz)
        if not (rise < _STEP_RISE + _STEP_FACTOR * max(last, 0.0) and moved < _SWERVE * step):
            dx, dy, dz = 0.5 * dx, 0.5 * dy, 0.5 * dz
            continue
        if rivalled and last > 0.0 and rise < last - _FLAT_RISE:
            break  # beyond a crest lies another explanation, which counts by itself
        if mass == 0.0:
            first = max(first, rise)
        before = 0.5 * moved * np.exp(-0.5 * max(last, 0.0))
        after = 0.5 * moved * np.exp(-0.5 * max(rise, 0.0))
        add_outer(work, COVARIANCE, before, gx, gy, gz)
        dx, dy, dz = _GROWTH * (px - x - gx), _GROWTH * (py - y - gy), _GROWTH * (pz - z - gz)
        gx, gy, gz = px - x, py - y, pz - z
        add_outer(work, COVARIANCE, after, gx, gy, gz)
        mass, last = mass + before + after, rise
        if rise > AS_GOOD:
            break
    return mass, first


@formula
def refine(site: Site, work: Array, cost: float, regular: bool) -> bool:
    """Where the Gaussian covariance in `work` is a poor one, integrate along its widest axis.

    C = E[g g'] + inv(J'J given that axis). That is needed near the plane of the anchors, where
    ranges change only to second order, and far outside them, where the posterior bends. Returns
    whether the readings determine the position.
    """
    widest, dx, dy, dz = _widest_axis(work)
    if regular and _is_gaussian(site, work, cost, dx, dy, dz):
        return True
    clear(work, COVARIANCE)
    total, axis = 0.0, int(widest)
    for _ in range(2):
        mass, first = _integrate_side(site, work, cost, dx, dy, dz)
        if not regular and first < _FLAT_RISE:
            return False
        total, dx, dy, dz = total + mass, -dx, -dy, -dz
    for entry in range(MATRIX_SIZE):
        work[COVARIANCE + entry] /= total
    linearise(site, work, work[POSITION + X], work[POSITION + Y], work[POSITION + Z])
    return add_gaussian(site, work, axis)
