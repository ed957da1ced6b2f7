"""The shared errors of a run, by the hypotheses that `locate` weighs.

A path gives them evidence that single fixes do not, and that cannot be trusted: it is smoother with
one offset or scale than with another. That part is taken out.
"""

from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.inference.sample import merged
from locmds.models.odds import AS_GOOD
from locmds.noise.hypotheses import Summary
from locmds.noise.shared import Shared
from locmds.noise.walls import crossings
from locmds.problem.border import Border
from locmds.tracking.fit import Fit
from locmds.tracking.run import Run
from locmds.tracking.system import Solved

# Errors that last also come back when a tag does, which no correlation shows, and then pass for
# a scale or offsets. If all of the noise lasts, each of those needs so much more chi-square.
_DOUBT = 2 * AS_GOOD
_ANY_COST = 1e9  # with known sigmas only its changes count, and no hypothesis may gain it all
_RIDGE = 1e-9  # of the information: a common offset is also the sum of the devices' own
_LARGEST_BORDER = 2e7  # entries, beyond which devices and walls get no variables of their own


def variables(run: Run, state: Array, band: int) -> Shared:
    """For so many unknowns in the band. A device's owner is its place in `run.devices`."""
    batch, layout = run.batch, run.problem.layout
    shared = Shared.of(batch, layout, optional=True).common()
    if band * len(run.devices) < _LARGEST_BORDER:
        # A sole tag's offset is the common one, so it is left as a node for each time.
        number = np.where(run.tag < 0, np.arange(batch.nodes), run.statics + run.tag)
        by_device = batch
        if len(run.tags) > 1:
            by_device = merged(batch, number, np.unique(number, return_index=True)[1])
        for name in ("gains", "device offsets"):
            shared = shared.with_devices(by_device, layout, name)
    if batch.walls:
        walls = crossings(batch, run.problem, layout.positions(state))[1]
        room = band * batch.walls.count < _LARGEST_BORDER
        shared = shared.with_walls(batch, walls if room else walls[:0])
    # The band has no use for a border that is packed by parts.
    return replace(shared, border=Border.of(*shared.border[:3]))


def to_apply(fit: Fit, found: Solved) -> Array:
    """The values (k,) that the evidence supports."""
    doubt = _DOUBT * max(law.correlation for law in fit.laws)
    return _averaged(fit, found, fit.shared.doubted(doubt))[0]


def second_moment(fit: Fit, found: Solved) -> Array:
    """About the values that were applied (k, k). What was doubted may still be there."""
    values, moment = _averaged(fit, found, fit.shared)
    return np.asarray(moment + np.outer(values - fit.errors, values - fit.errors))


def freed(fit: Fit, found: Solved) -> Array:
    """Their step if all but the devices' had their widest priors."""
    shared = fit.shared
    widths = shared.widths.max(axis=0) * shared.unit[0] * fit.sigmas[shared.term]
    widths = np.minimum(widths, shared.largest[0]) * ~shared.of_devices
    matrix = np.eye(len(widths)) + widths[:, None] * found.information * widths
    return np.asarray(widths * np.linalg.solve(matrix, widths * found.pull))


def _averaged(fit: Fit, found: Solved, shared: Shared) -> tuple[Array, Array]:
    information, pull = _from_the_readings(found, found.pull - _pull_to_shrink(fit, found))
    information, pull = information[None] / fit.persistence, pull[None] / fit.persistence
    summary = Summary(information, pull, np.array([_ANY_COST]), fit.freedom)
    values, _, moment, _ = shared.weigh(
        summary, fit.errors[None], fit.sigmas[None], None
    ).averaged()
    return values[0], moment[0]


def _pull_to_shrink(fit: Fit, found: Solved) -> Array:
    """A larger scale lets a smaller path fit the readings. The determinant of the paths'
    information undoes that gain, with 2 ln(1 + scale) for each degree of freedom that they use; or
    while q is too large, for each unit of their cost."""
    step, cost = found.held_step, 0.0
    for rows in (found.system.motion, *found.system.odometry):
        cost += rows.weight @ (rows.misses - rows.times(step)[:, 0]) ** 2
    used = np.maximum(fit.used - fit.run.offsets, 1e-300)
    used *= min(cost, used.sum()) / used.sum()
    return np.asarray(fit.shared.scales * (used / fit.stretch)[fit.shared.term])


def _from_the_readings(found: Solved, pull: Array) -> tuple[Array, Array]:
    """The same estimate, with the information R I⁻¹ R, where R is I less the motion term's part."""
    count, motion = len(pull), found.system.motion
    bent = motion.times(found.factor.moves)  # its rows have no column in the border
    bent *= np.sqrt(motion.weight)[:, None]
    border = np.vstack([-found.own_moves, np.eye(count)])
    seen = found.information - border.T @ (bent.T @ bent) @ border
    diagonal = found.information.diagonal()
    scale = np.sqrt(np.where(diagonal > 1e-100, diagonal, np.inf))
    inverse = np.linalg.inv(found.information / scale / scale[:, None] + _RIDGE * np.eye(count))
    inverse /= scale * scale[:, None]
    information = seen @ inverse @ seen
    return information, information @ inverse @ pull
