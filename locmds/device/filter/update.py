"""One reading's correction of a belief, and what the belief learns from it.

An innovation e with the variance S = h'Ph + R is Gaussian, or else an outlier's, which tells
nothing. With the chance c that it is clean, the mixture's mean and covariance are

    x += Ph c e / S        P -= Ph h'P (c / S - c (1 - c) e² / S²)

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
    KIND,
    LAG,
    LONG,
    MISFIT,
    NOISE,
    NOISE_SIZE,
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
    SURPRISE,
    VARIANCE,
    VX,
    VY,
    VZ,
    WHEEL_SPEED,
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
from locmds.device.filter.links import innovation, nominal_variance
from locmds.device.filter.motion import driven, first_q
from locmds.device.layout import Site

_PEAK = float(1 / np.sqrt(2 * np.pi))
_LEAST_WIDTH = 9.0  # of S: outliers are at least 3 sd wide, or they would pass for noise
_LEAST_SHARE, _MOST_SHARE = 0.002, 0.6
_PERSISTENCE = 0.7  # how far a link's own record sets its chance of an outlier
_LINK_GAIN = 0.3
_MISFIT_GAIN = 0.125
_LEAST_GAIN = 0.003
_LEAST_VARIANCE = 1e-5
_Q_GAIN = 0.3
_FIRST_Q_VARIANCE = 4.0
_LEAST_Q, _MOST_Q = 1e-4, 1e3
_BIAS_DRIFT = 1e-6
OFFSET_SD, SCALE_SD = 0.02, 0.02
_JUMP = 0.0


@formula
def spread(belief: Array) -> float:
    """The trace of the position's covariance."""
    total: float = belief[P] + belief[P + N + Y] + belief[P + 2 * N + Z]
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
            + go * belief[at + N * OFFSET]
            + gs * belief[at + N * SCALE]
        )
    return _along(belief, out, gx, gy, gz, go, gs)


@inlined
def _along(belief: Array, at: int, gx: float, gy: float, gz: float, go: float, gs: float) -> float:
    """h'v."""
    total: float = gx * belief[at + X] + gy * belief[at + Y] + gz * belief[at + Z]
    return total + go * belief[at + OFFSET] + gs * belief[at + SCALE]


@inlined
def _learn_q(belief: Array, group: int, usual: float, score: float, information: float) -> None:
    """A step of recursive maximum likelihood on ln q."""
    belief[Q_INFORMATION + group] += information
    gain = _Q_GAIN + 1.0 / (1.0 / _FIRST_Q_VARIANCE + belief[Q_INFORMATION + group])
    step = min(max(gain * score, -0.5), 2.0)
    q = belief[Q + group] * (1.0 + step + 0.5 * step * step)
    belief[Q + group] = min(max(q, _LEAST_Q * usual), _MOST_Q * usual)


@inlined
def _learn_noise(
    belief: Array, noise: int, clean: float, miss: float, square: float, part: float, width: float
) -> None:
    """Online EM. `square` is e² / S, `part` is R / S, and `width` is in nominal variances."""
    outlier = 1.0 - clean
    belief[noise + SEEN] = min(belief[noise + SEEN] + part * part, 3.0 / _LEAST_GAIN)
    gain = 3.0 / (6.0 + belief[noise + SEEN])
    variance = belief[noise + VARIANCE] * (1.0 + gain * clean * part * (square - 1.0))
    belief[noise + VARIANCE] = max(variance, _LEAST_VARIANCE)
    slow = min(gain, 0.02)
    share = belief[noise + SHARE] + slow * (outlier - belief[noise + SHARE])
    belief[noise + SHARE] = min(max(share, _LEAST_SHARE), _MOST_SHARE)
    slow = min(slow * outlier / belief[noise + SHARE], 0.1)
    belief[noise + LONG] += slow * ((0.97 if miss > 0.0 else 0.3) - belief[noise + LONG])
    belief[noise + WIDTH] *= 1.0 + slow * width


@formula
def correct(site: Site, memory: Array, belief: Array, slot: int) -> float:
    """Use the reading in a slot. Returns its probability density."""
    at, lag = SLOTS + SLOT_SIZE * slot, memory[LAG]
    kind = int(memory[at + KIND])
    noise, nominal = NOISE + NOISE_SIZE * kind, nominal_variance(site, memory, at)
    back = lag * memory[WHEEL_SPEED] if driven(site, memory) else lag
    miss, gx, gy, gz, gs, bend = innovation(
        site,
        memory,
        belief,
        at,
        belief[X] - back * belief[VX],
        belief[Y] - back * belief[VY],
        belief[Z] - lag * belief[VZ],
    )
    go = 1.0 if kind == RANGE else 0.0
    known = _project(belief, PH, P, gx, gy, gz, go, gs)
    d_known = _project(belief, D_PH, D_P, gx, gy, gz, go, gs)
    d_value = _along(belief, D_STATE, gx, gy, gz, go, gs)

    # What the straight line misses over the position's spread counts as noise, as in the
    # second-order filter. So does the unknown part of the way since a late reading.
    slope = gx * gx + gy * gy + gz * gz
    across = bend * spread(belief)
    variance = nominal * belief[noise + VARIANCE]
    total = max(known, 0.0) + variance + 0.5 * across * across
    if lag > 0.0:
        total += slope * back * back * (belief[P + N * VX + VX] + belief[P + N * VY + VY])
    inverse = 1.0 / total
    pull = miss * inverse
    square = miss * pull

    # Outliers follow Student's t with two degrees of freedom, and a range's lean to the long side.
    prior = belief[noise + SHARE] + _PERSISTENCE * (belief[BLOCKED + slot] - belief[noise + SHARE])
    width = nominal * belief[noise + WIDTH] + _LEAST_WIDTH * total
    tail = 1.0 / (width + miss * miss)
    lean = go * (2.0 * belief[noise + LONG] - 1.0) * miss / np.sqrt(miss * miss + total)
    wild = prior * (1.0 + lean) * 0.5 * width * tail * np.sqrt(tail)
    tame = (1.0 - prior) * _PEAK * np.sqrt(inverse) * np.exp(-0.5 * min(square, 100.0))
    density: float = tame + wild
    clean = tame / density
    outlier = 1.0 - clean

    step, weight = clean * pull, clean * inverse
    shrink = weight - outlier * step * pull
    d_step, d_shrink = weight * (d_value + pull * d_known), 0.5 * weight * inverse * d_known
    d_up, d_known_up = gz * belief[D_STATE + Z], gz * gz * belief[D_P + N * Z + Z]
    for k in range(N):
        belief[k] += step * belief[PH + k]
        belief[D_STATE + k] += step * belief[D_PH + k] - d_step * belief[PH + k]
        belief[D_PH + k] = weight * belief[D_PH + k] - d_shrink * belief[PH + k]
    for row in range(N):
        u, v = belief[PH + row], belief[D_PH + row]
        for k in range(N):
            belief[P + N * row + k] -= shrink * (u * belief[PH + k])
            belief[D_P + N * row + k] -= u * belief[D_PH + k] + v * belief[PH + k]

    for group in range(1 if site[Z_MIN] == site[Z_MAX] else 2):
        moved = d_value - d_up if group == 0 else d_up
        widened = inverse * (d_known - d_known_up if group == 0 else d_known_up)
        score = step * moved + 0.5 * clean * widened * (square - 1.0)
        information = weight * moved * moved + 0.5 * clean * widened * widened
        _learn_q(belief, group, first_q(site, memory, group), score, information)
    _learn_noise(
        belief, noise, clean, miss, square, variance * inverse, 3.0 * miss * miss * tail - 1.0
    )
    belief[BLOCKED + slot] += _LINK_GAIN * (outlier - belief[BLOCKED + slot])
    belief[MISFIT] += _MISFIT_GAIN * (outlier - belief[MISFIT])
    belief[SURPRISE] = belief[MISFIT] - belief[noise + SHARE]
    belief[OUTLIER] = outlier
    belief[P + N * OFFSET + OFFSET] += (
        _BIAS_DRIFT * (OFFSET_SD * memory[SIZE]) * (OFFSET_SD * memory[SIZE])
    )
    belief[P + N * SCALE + SCALE] += _BIAS_DRIFT * SCALE_SD * SCALE_SD
    _keep_height(site, belief)
    return density


@inlined
def _keep_height(site: Site, belief: Array) -> None:
    """Move the state to the likeliest one within the limits of z."""
    excess = belief[Z] - min(max(belief[Z], site[Z_MIN]), site[Z_MAX])
    if excess != 0.0:
        excess /= belief[P + N * Z + Z]
        for k in range(N):
            belief[k] -= excess * belief[P + N * Z + k]
