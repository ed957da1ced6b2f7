"""One reading's correction of a belief.

An innovation e with the variance S = h'Ph + R is Gaussian with the chance c, and else an outlier
from Student's t with 3 degrees of freedom and width w. The mixture's mean and covariance are

    W = c / S + (1 - c) 4 / (w² + e²)      x += Ph W e      P -= Ph h'P (W - c (1 - c) e² / S²)

so a doubtful reading widens P, where a gate would shut the filter out.
"""

import numpy as np

from locmds.arrays import Array
from locmds.device.filter.compiling import formula, inlined
from locmds.device.filter.layout import (
    BLOCKED,
    D_P,
    D_PH,
    D_STATE,
    FRESH,
    INTERVAL,
    KIND,
    LAG,
    MISFIT,
    NOISE,
    NOISE_SIZE,
    OFFSET,
    OUTLIER,
    PH,
    RANGE,
    SCALE,
    SHARE,
    SIZE,
    SLOT_SIZE,
    SLOTS,
    SPEED,
    SURPRISE,
    TURN_ODDS,
    VARIANCE,
    VX,
    VY,
    VZ,
    WHEEL_SPEED,
    WIDTH,
    N,
    P,
    X,
    Y,
    Z,
)
from locmds.device.filter.learning import hold_bias, lasting, learn_link, learn_noise, learn_q
from locmds.device.filter.links import innovation, nominal_variance
from locmds.device.filter.motion import allow_turn, axes, driven, first_q, is_level, keep_height
from locmds.device.layout import Site

_PEAK, _T_PEAK = float(1 / np.sqrt(2 * np.pi)), float(2 / np.pi)
_WIDE = 9.0  # of S: outliers and turns are at least 3 sd wide, or they would pass for noise
_LEAN = 0.95  # an outlying range is 40 times as often long as short
_PERSISTENCE = 0.7  # how far a link's own record sets its chance of an outlier
_MOST_ODDS = 30.0  # that one reading gives a turn, so that it takes two or three to show one


@formula
def spread(belief: Array) -> float:
    """The trace of the position's covariance."""
    total: float = belief[P] + belief[P + N + Y] + belief[P + 2 * N + Z]
    return total


@inlined
def _along(belief: Array, at: int, gx: float, gy: float, gz: float, go: float, gs: float) -> float:
    """h'v, where h has these entries for the position, the offset and the scale."""
    total: float = (
        gx * belief[at + X]
        + gy * belief[at + Y]
        + gz * belief[at + Z]
        + (go * belief[at + OFFSET] + gs * belief[at + SCALE])
    )
    return total


@inlined
def _project(
    belief: Array, out: int, matrix: int, gx: float, gy: float, gz: float, go: float, gs: float
) -> float:
    """Leave A h at `out`, and return h'A h."""
    for k in range(N):
        at = matrix + k
        belief[out + k] = (
            gx * belief[at + N * X]
            + gy * belief[at + N * Y]
            + gz * belief[at + N * Z]
            + (go * belief[at + N * OFFSET] + gs * belief[at + N * SCALE])
        )
    return _along(belief, out, gx, gy, gz, go, gs)


@inlined
def _gaussian(miss: float, inverse: float) -> float:
    density: float = _PEAK * np.sqrt(inverse) * np.exp(-0.5 * miss * miss * inverse)
    return density


@formula
def correct(site: Site, memory: Array, belief: Array, slot: int) -> float:
    """Use the reading in a slot, and learn from it. Returns its probability density."""
    at, lag = SLOTS + SLOT_SIZE * slot, memory[LAG]
    kind = int(memory[at + KIND])
    noise, nominal = NOISE + NOISE_SIZE * kind, nominal_variance(site, memory, at)
    back = lag * memory[WHEEL_SPEED] if driven(site, memory) else lag
    x, y = belief[X] - back * belief[VX], belief[Y] - back * belief[VY]
    miss, gx, gy, gz, gs, bend = innovation(
        site, memory, belief, at, x, y, belief[Z] - lag * belief[VZ]
    )
    go = 1.0 if kind == RANGE else 0.0
    known = max(_project(belief, PH, P, gx, gy, gz, go, gs), 0.0)
    d_known = _project(belief, D_PH, D_P, gx, gy, gz, go, gs)
    d_value = _along(belief, D_STATE, gx, gy, gz, go, gs)
    d_value_up, d_known_up = gz * belief[D_STATE + Z], gz * gz * belief[D_P + N * Z + Z]

    # What a straight line misses over the position's spread counts as noise, as in the
    # second-order filter. So does the unknown part of the way since a late reading.
    slope, across = gx * gx + gy * gy + gz * gz, bend * spread(belief)
    variance = nominal * belief[noise + VARIANCE]
    total = known + variance + 0.5 * across * across
    total += slope * back * back * (belief[P + N * VX + VX] + belief[P + N * VY + VY])
    shown = 1.0 / total
    # With so few links, innovations show at most half of an error that lasts. The rest must be
    # allowed for, or a link that is a little off is set aside for good.
    if memory[FRESH] <= float(2 * axes(site)):
        total += 2.0 * lasting(belief) * variance
    inverse = 1.0 / total
    pull = miss * inverse

    prior = belief[noise + SHARE] + _PERSISTENCE * (belief[BLOCKED + slot] - belief[noise + SHARE])
    width = nominal * belief[noise + WIDTH] + _WIDE * total
    tail = 1.0 / (width + miss * miss)
    lean = go * _LEAN * miss / np.sqrt(miss * miss + total)
    tame = (1.0 - prior) * _gaussian(miss, inverse)
    density: float = tame + prior * (1.0 + lean) * _T_PEAK * width * np.sqrt(width) * tail * tail
    clean = tame / density

    # The derivatives by ln q follow the plain Kalman update, with W for 1 / S.
    weight = clean * inverse + (1.0 - clean) * 4.0 * tail
    step, shrink = weight * miss, weight - clean * (1.0 - clean) * pull * pull
    d_step, d_shrink = weight * (d_value + pull * d_known), 0.5 * weight * inverse * d_known
    for k in range(N):
        belief[k] += step * belief[PH + k]
        belief[D_STATE + k] += step * belief[D_PH + k] - d_step * belief[PH + k]
        belief[D_PH + k] = weight * belief[D_PH + k] - d_shrink * belief[PH + k]
    for row in range(N):
        u, v = belief[PH + row], belief[D_PH + row]
        for k in range(N):
            belief[P + N * row + k] -= shrink * (u * belief[PH + k])
            belief[D_P + N * row + k] -= u * belief[D_PH + k] + v * belief[PH + k]

    for group in range(1 if is_level(site) else 2):
        moved = d_value - d_value_up if group == 0 else d_value_up
        widened = inverse * (d_known - d_known_up if group == 0 else d_known_up)
        score = step * moved + 0.5 * clean * widened * (miss * miss * shown - 1.0)
        information = weight * moved * moved + 0.5 * clean * widened * widened
        learn_q(belief, group, first_q(site, memory, group), score, information)
    learn_noise(
        belief, noise, clean, miss * miss * shown, variance * shown, 4.0 * miss * miss * tail
    )
    learn_link(belief, slot, clean, miss * np.sqrt(shown), known * inverse)
    belief[SURPRISE], belief[OUTLIER] = belief[MISFIT] - belief[noise + SHARE], 1.0 - clean
    if kind == RANGE:
        hold_bias(site, memory, belief, weight * variance)

    # Shiryaev's test for a turn or a stop, after which the innovations of all links are wide. One
    # is expected each time that the tag crosses the site, but a sudden miss can be its doing only
    # if the tag covers an sd in a round of the links.
    stride = memory[SPEED] * memory[INTERVAL]
    sudden = stride * memory[FRESH] * stride * memory[FRESH] * slope * inverse
    hazard = stride / memory[SIZE] * min(sudden, 1.0)
    odds = min(_gaussian(miss, inverse / _WIDE) / density, _MOST_ODDS)
    belief[TURN_ODDS] = (belief[TURN_ODDS] + hazard) * odds
    if belief[TURN_ODDS] > 1.0:
        belief[TURN_ODDS] = 0.0
        allow_turn(site, memory, belief, miss * miss / slope)
    keep_height(site, belief)
    return density
