"""The kernel that turns readings into normal equations, for a tile of trials at a time.

Inside a tile the trial is the last axis (the lane), so the innermost loops are vectorised.
"""

from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array, formula, kernel
from locmds.models import geometry

CAP = 12.0  # about -2 ln of the odds that a range is blocked, and long by just that much


class Structure(NamedTuple):
    """What the trials of a problem share. A state is n * dim coordinates, then the offsets.

    An offset is subtracted from the readings that name it. Offset 0 is zero; the rest are headings,
    and the clocks of TDoA readings.
    """

    dim: int
    zero: int  # the entry of offset 0
    near: float  # see geometry.azimuth
    model: Array  # (m,) of each row
    entries: Array  # (m, 2 dim + 1) of the state: the row's two nodes, then its offset
    columns: Array  # like entries, but as unknowns, and -1 for a constant
    slots: Array  # (m, pairs of columns) where their product goes in the matrix, or -1
    row_part: Array  # (m,), -1 for a row without unknowns


class Tile(NamedTuple):
    """Sums over the rows."""

    matrix: Array  # (slots, lanes)
    pull: Array  # (unknowns, lanes): minus half the gradient of the cost
    cost: Array  # (parts, lanes)


@formula
def capped(weight: Any, miss: Any, cap: float) -> Any:
    """The share of a range's cost that is kept, so that it levels off at `cap` if the reading is
    long and at four times that if it is short. Its cube is the share of the pull."""
    share = weight * miss * miss / (cap * (1.0 + 3.0 * (miss < 0)))
    return 1.0 / np.sqrt(1.0 + share * share)


def assemble(
    shape: Structure, data: tuple[Any, ...], trials: Array, at: Array, curved: Array, tile: Tile
) -> None:
    """Add the rows of the listed trials, linearised at the state `at` (s, lanes), to the tile.

    `data` is the target, weight, spring and cap of a `Problem`. Where `curved` (parts, lanes) is 1,
    the matrix includes the curvature of the ranges, as in Newton's method.
    """
    offsets = at[shape.zero :]
    turn = np.cos(offsets), np.sin(offsets)
    work = tuple(np.zeros((rows, len(trials))) for rows in (3, 7, 3, 7, 5))
    inputs: tuple[Any, ...] = (*data, trials.view(np.uintp), at, *turn, curved, *tile, *work)
    _assemble(*shape, *inputs)


@kernel
def _assemble(
    dim: int,
    zero: int,
    near: float,
    models: Array,
    entries: Array,
    columns: Array,
    slots: Array,
    row_part: Array,
    target: Array,
    weights: Array,
    springs: Array,
    cap: float,
    trials: Array,
    at: Array,
    turn_cos: Array,
    turn_sin: Array,
    curved: Array,
    matrix: Array,
    pull: Array,
    cost: Array,
    vector: Array,
    goal: Array,
    slope: Array,
    jacobian: Array,
    scalars: Array,
) -> None:
    lanes = len(trials)
    weight, miss, spring, firm, scaled = scalars[0], scalars[1], scalars[2], scalars[3], scalars[4]
    for t in range(lanes):
        jacobian[2 * dim, t] = -1.0
    for row in range(len(entries)):
        part, model, offset = row_part[row], models[row], entries[row, 2 * dim]
        if part < 0:
            continue
        for t in range(lanes):
            weight[t], goal[0, t] = weights[trials[t], row], target[trials[t], row, 0]
        for channel in range(1, 1 if model <= geometry.LOG_RANGE else target.shape[2]):
            for t in range(lanes):
                goal[channel, t] = target[trials[t], row, channel]
        for axis in range(dim):
            tail, head = entries[row, axis], entries[row, dim + axis]
            for t in range(lanes):
                vector[axis, t] = at[head, t] - at[tail, t]

        # The row adds firm J J' to the matrix, and a spring between its two nodes.
        if model == geometry.RANGE:
            for t in range(lanes):
                scaled[t], slope[0, t], slope[1, t], slope[2, t] = geometry.distance(
                    vector[0, t], vector[1, t], vector[2, t]
                )
            for t in range(lanes):
                length, wanted = scaled[t], goal[0, t] + at[offset, t]
                stretch = 1.0 - wanted / (length + near)
                # A negative range has a cusp at length zero, which a spring alone steps into.
                cusp = wanted < 0 and offset == zero
                share = 1.0 if cusp else curved[part, t]
                spring[t] = weight[t] * share * (stretch if stretch > -4.0 else -4.0)
                firm[t] = 0.0 if cusp else weight[t] - spring[t]
                miss[t], scaled[t] = wanted - length, (wanted - length) ** 2
            for t in range(lanes if cap and offset == zero else 0):
                kept = capped(weight[t], miss[t], cap)
                scaled[t], miss[t] = kept * scaled[t], kept**3 * miss[t]
                firm[t], spring[t] = kept**3 * firm[t], kept**3 * spring[t]
        else:
            if model == geometry.LINEARISED:
                for t in range(lanes):
                    miss[t], scaled[t] = goal[0, t], goal[0, t] ** 2
            elif model == geometry.LOG_RANGE:
                for t in range(lanes):
                    value, slope[0, t], slope[1, t], slope[2, t] = geometry.log_distance(
                        vector[0, t], vector[1, t], vector[2, t], near
                    )
                    miss[t], scaled[t] = goal[0, t] - value, (goal[0, t] - value) ** 2
            elif model == geometry.PROJECTION:
                for t in range(lanes):
                    slope[0, t], slope[1, t], slope[2, t] = goal[1, t], goal[2, t], goal[3, t]
                for t in range(lanes):
                    along = slope[0, t] * vector[0, t] + slope[1, t] * vector[1, t]
                    miss[t] = goal[0, t] - along - slope[2, t] * vector[2, t]
                    scaled[t] = miss[t] ** 2
            else:
                if model == geometry.AZIMUTH:
                    for t in range(lanes):
                        goal[2, t], goal[3, t], slope[0, t], slope[1, t] = geometry.azimuth(
                            vector[0, t], vector[1, t], near
                        )
                        slope[2, t] = 0.0
                else:
                    for t in range(lanes):
                        goal[2, t], goal[3, t], slope[0, t], slope[1, t], slope[2, t] = (
                            geometry.elevation(vector[0, t], vector[1, t], vector[2, t], near)
                        )
                k = offset - zero
                for t in range(lanes):
                    cos = goal[0, t] * turn_cos[k, t] - goal[1, t] * turn_sin[k, t]
                    sin = goal[1, t] * turn_cos[k, t] + goal[0, t] * turn_sin[k, t]
                    miss[t] = sin * goal[2, t] - cos * goal[3, t]
                    # The squared chord is the von Mises cost, 2 (1 - cos), without its rounding.
                    scaled[t] = (cos - goal[2, t]) ** 2 + (sin - goal[3, t]) ** 2
            for t in range(lanes):
                spring[t], firm[t] = 0.0, weight[t]

        for t in range(lanes if springs.shape[1] else 0):
            spring[t] += springs[trials[t], row]
        for t in range(lanes):
            cost[part, t] += weight[t] * scaled[t]
            miss[t] *= weight[t]
        for axis in range(dim):
            for t in range(lanes):
                jacobian[axis, t], jacobian[dim + axis, t] = -slope[axis, t], slope[axis, t]
        for entry in range(2 * dim if model == geometry.LINEARISED else 0):
            for t in range(lanes):
                jacobian[entry, t] = goal[1 + entry, t]
        pair = -1
        for a in range(2 * dim + 1):
            column, stiff = columns[row, a], weight if a == 2 * dim else firm
            for t in range(lanes if column >= 0 else 0):
                pull[column, t] += miss[t] * jacobian[a, t]
            for b in range(a + 1):
                pair += 1
                slot = slots[row, pair]
                if slot >= 0:
                    sign = 0.0 if a == 2 * dim else 1.0 if a == b else -1.0 if a - dim == b else 0.0
                    for t in range(lanes):
                        product = stiff[t] * jacobian[a, t] * jacobian[b, t]
                        matrix[slot, t] += product + sign * spring[t]
