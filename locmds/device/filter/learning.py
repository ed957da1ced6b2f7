"""What a belief learns from each reading, besides its state: the motion, the noise and the bias."""

from locmds.arrays import Array
from locmds.device.filter.compiling import inlined
from locmds.device.filter.layout import (
    BLOCKED,
    FIRST_SIZE,
    FRESH,
    LAST_ERROR,
    LASTING,
    LEVERAGE,
    MISFIT,
    OFFSET,
    Q_INFORMATION,
    SCALE,
    SEEN,
    SHARE,
    VARIANCE,
    WIDTH,
    N,
    P,
    Q,
)
from locmds.device.filter.motion import axes, clip
from locmds.device.layout import Site

# ln q begins with an sd of 1.7, since tags differ 1,000-fold. The gain then falls to one
# that leaves q a scatter of 25 %, which costs under 1 % of the error.
_FIRST_Q_VARIANCE, _LEAST_Q_GAIN = 3.0, 0.1
_LEAST_Q, _MOST_Q = 1e-4, 1e3  # of the first q
# The noise's gain is 3 / readings, so that a first guess fades as their cube. It ends at a memory
# of 1,000 readings, which gives a sigma to 2 %.
_FADING, _MOST_SEEN = 3.0, 3000.0
_LEAST_VARIANCE = 1e-5  # of the nominal one: float32 cannot resolve much less beside the bias
_MOST_SHARE_GAIN = 0.02  # a turn, at which a few readings miss, must not pass for a noisy site
_LEAST_SHARE, _MOST_SHARE = 0.002, 0.6
_RARE = 0.05  # a share of outliers below which each teaches their width no faster
_LINK_GAIN, _MISFIT_GAIN = 0.3, 0.125  # memories of 3 readings of a link, and of 8 of any
# A correlation over 300 readings scatters by 0.04, so one below 0.1 is taken for chance.
_LASTING_GAIN, _BY_CHANCE, _MOST_LASTING = 0.003, 0.1, 0.9
_LEVERAGE_GAIN = 0.05
BIAS_SD = 0.02  # of the scale, and as a share of a typical link of the offset
_OFFSET_DRIFT = 1e-6  # of that variance, a reading: a radio's delay follows its temperature
_LEAST_LASTING = 0.15  # of the noise's variance: no device's links are quite alike
_BIAS_TAIL = 0.25  # the prior is Student's t with 4 degrees of freedom


@inlined
def learn_q(belief: Array, group: int, first: float, score: float, information: float) -> None:
    """A step of recursive maximum likelihood on ln q. No reading moves q by more than 5 times."""
    belief[Q_INFORMATION + group] += information
    gain = _LEAST_Q_GAIN + 1.0 / (1.0 / _FIRST_Q_VARIANCE + belief[Q_INFORMATION + group])
    step = clip(gain * score, -0.5, 2.0)
    q = belief[Q + group] * (1.0 + step + 0.5 * step * step)
    belief[Q + group] = clip(q, _LEAST_Q * first, _MOST_Q * first)


@inlined
def learn_noise(
    belief: Array, noise: int, clean: float, square: float, part: float, tail_square: float
) -> None:
    """Online EM. `square` is e² / S and `part` is R / S. `tail_square` is as `square` for an
    outlier: it has a mean of 1 if their width is right."""
    belief[noise + SEEN] = min(belief[noise + SEEN] + part * part, _MOST_SEEN)
    gain = _FADING / (2.0 * _FADING + belief[noise + SEEN])
    variance = belief[noise + VARIANCE] * (1.0 + gain * clean * part * (square - 1.0))
    belief[noise + VARIANCE] = max(variance, _LEAST_VARIANCE)
    gain = min(gain, _MOST_SHARE_GAIN)
    share = belief[noise + SHARE] + gain * (1.0 - clean - belief[noise + SHARE])
    belief[noise + SHARE] = clip(share, _LEAST_SHARE, _MOST_SHARE)
    gain *= (1.0 - clean) / (belief[noise + SHARE] + _RARE)
    width = belief[noise + WIDTH] * (1.0 + gain * (tail_square - 1.0))
    belief[noise + WIDTH] = max(width, variance)


@inlined
def learn_link(belief: Array, slot: int, clean: float, error: float, leverage: float) -> None:
    """Running means. `error` is in sds, and `leverage` is h'Ph / S."""
    belief[BLOCKED + slot] += _LINK_GAIN * (1.0 - clean - belief[BLOCKED + slot])
    belief[MISFIT] += _MISFIT_GAIN * (1.0 - clean - belief[MISFIT])
    belief[LASTING] += _LASTING_GAIN * clean * (error * belief[LAST_ERROR + slot] - belief[LASTING])
    belief[LAST_ERROR + slot] = clean * error
    belief[LEVERAGE] += _LEVERAGE_GAIN * (leverage - belief[LEVERAGE])


@inlined
def lasting(belief: Array) -> float:
    """The share of the noise's variance that a link keeps from one reading to the next."""
    return clip(belief[LASTING] - _BY_CHANCE, 0.0, _MOST_LASTING)


@inlined
def hold_bias(site: Site, memory: Array, belief: Array, weight: float) -> None:
    """Pull the offset and the scale toward zero, after a reading of this weight from 0 to 1.

    An error that a link keeps is one piece of evidence, but the filter counts it at each reading.
    So the prior is counted as often: x -= P b (lasting share / links) / var(b). Else a bias that
    the layout hardly shows would take up those errors, and move the tag by many times their size.
    With one link to spare or none, as under four anchors on a ceiling, a bias can pass for a
    height. The filter would drift along that way, so it is held harder.
    """
    spare = memory[FRESH] > float(axes(site) + 1)
    rate = weight * ((_LEAST_LASTING + lasting(belief)) / memory[FRESH] if spare else 0.5)
    scale_prior = BIAS_SD * BIAS_SD
    offset_prior = scale_prior * memory[FIRST_SIZE] * memory[FIRST_SIZE]
    offset, scale = belief[OFFSET], belief[SCALE]
    offset *= rate / (offset_prior + _BIAS_TAIL * offset * offset)
    scale *= rate / (scale_prior + _BIAS_TAIL * scale * scale)
    for k in range(N):
        belief[k] -= offset * belief[P + N * OFFSET + k] + scale * belief[P + N * SCALE + k]
    belief[P + N * OFFSET + OFFSET] += _OFFSET_DRIFT * (
        offset_prior - belief[P + N * OFFSET + OFFSET]
    )
