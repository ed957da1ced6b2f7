"""From the rows of a term to normal equations, for a tile of trials at a time.

Inside a tile the trial is the last axis (the lane), so the innermost loops are vectorised. The
kernel itself evaluates the usual models of two nodes, and numpy any other before it.
"""

from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.models import geometry
from locmds.models.tilt import linearise_tilted, own_axes
from locmds.numerics.dense import lane_zeros
from locmds.problem.border import Border, symmetric
from locmds.problem.layout import Layout

# A linear row's data are its target, what it measures (for a shared scale), and then its slopes.
TARGET, VALUE, SLOPES = range(3)
TILT = slice(2, 4)  # an angle's data are its cosine and sine, and then any pitch and roll
# The Hessian of a range that reads far too long is held to this many times its weight.
_MOST_BUCKLING = 4.0
_NONE, _NO_STACK = np.empty((0, 0)), np.empty((0, 0, 0))
# Where the kernel takes a row's value and slopes from: numpy, the row's data, or a formula.
_GIVEN, _LINEAR, _RANGE, _LOG_RANGE, _AZIMUTH, _ELEVATION = range(6)
_FORMULAS = {
    geometry.RANGE: _RANGE,
    geometry.LOG_RANGE: _LOG_RANGE,
    geometry.AZIMUTH: _AZIMUTH,
    geometry.ELEVATION: _ELEVATION,
}
_WORK = 12  # values that the kernel keeps of a row, besides its slopes
_NO_BORDER = Border.of(np.empty((0, 0), np.int64), 0)


class Tile(NamedTuple):
    """Sums over the rows, with weights W, residuals r, and slopes J (unknowns) and B (border)."""

    matrix: Array  # (slots, lanes): J'WJ
    pull: Array  # (unknowns, lanes): J'Wr
    cost: Array  # (parts + 1, lanes): r'Wr; the last is of rows that only the border moves
    coupling: Array  # (depth of the border, unknowns, lanes): B'WJ
    corner: Array  # (border, border + 1, lanes): B'WB, then B'Wr
    slopes: list[tuple[Array, Array]]  # if asked for, by term: its slots, and J (m, width, lanes)

    @classmethod
    def zeros(cls, layout: Layout, border: Border, lanes: int) -> "Tile":
        count, k = len(layout.unknowns), border.size
        shapes = (layout.slot_count,), (count,), (layout.parts + 1,), (border.depth, count)
        matrix, pull, cost, coupling, corner = (
            lane_zeros(*shape, lanes) for shape in (*shapes, (k, k + 1))
        )
        return cls(matrix, pull, cost, coupling, corner, [])


class Rows(NamedTuple):
    """The data of a `Problem`, by trial and row."""

    target: Array
    weight: Array
    spring: Array | None
    size: Array


def assemble(
    layout: Layout,
    rows: Rows,
    trials: Array,
    at: Array,
    newton: Array | None,
    border: Border | None,
    with_slopes: bool = False,
) -> Tile:
    """The normal equations of the listed trials, linearised at the state `at` (s, lanes).

    Where `newton` (parts, lanes) is 1, the matrix includes the curvature of ranges and of their
    logarithms. With None it is the Fisher information, in which the readings' values have no part.
    """
    lanes, near = len(trials), geometry.NEAR * rows.size[trials, 0]
    border = border or _NO_BORDER
    tile = Tile.zeros(layout, border, lanes)
    data = rows.target, rows.weight, _NONE if rows.spring is None else rows.spring
    shared = border.columns, border.times, border.places
    for term, block, span in zip(layout.terms, layout.blocks, layout.spans, strict=True):
        model, given, turns = term.model, _NO_STACK, _NO_STACK
        source = _LINEAR if model is None else _FORMULAS.get(model, _GIVEN)
        if model and (term.tilted or source == _GIVEN):
            source, target = _GIVEN, rows.target[trials, span].T
            given = _linearised(model, term.tilted, target, at[block.entries.T], layout.dim, near)
        angular = bool(model and model.angular)
        if angular and not term.tilted and term.offset.any():
            turns = np.stack([np.cos(at[layout.free.size :]), np.sin(at[layout.free.size :])])
        work = lane_zeros(_WORK + block.entries.shape[1], lanes)
        slopes = lane_zeros(*block.entries.shape, lanes) if with_slopes else _NO_STACK
        tile.slopes.append((block.slots, slopes))
        kind = source, angular, term.tilted
        place = (layout.dim, layout.free.size, span.start, layout.row_part, *block)
        state = trials.view(np.uintp), at, turns, near, _NONE if newton is None else newton
        inputs: tuple[Any, ...] = (
            *kind,
            *place,
            *shared,
            *data,
            given,
            *state,
            *tile[:-1],
            slopes,
            work,
        )
        _add_rows(*inputs)
    if border.size:
        symmetric(tile.corner)
    return tile


def _linearised(
    model: geometry.Model, tilted: bool, target: Array, variables: Array, dim: int, near: Array
) -> Array:
    """Each row's value (of an angle, the cosine and sine) and its slopes: (those, m, lanes).

    A tilted term adds the slope for its offset, which is otherwise -1.
    """
    points = variables[:-1].reshape(len(variables) // dim, dim, *variables.shape[1:])
    if tilted:
        axes = own_axes(variables[-1], *target[TILT])
        value, slopes = linearise_tilted(model, points, axes, near)
    else:
        value, slopes = model.linearise(points, near)
    return np.stack([*value, *slopes])


@kernel
def _add_rows(
    source: int,
    angular: bool,
    tilted: bool,
    dim: int,
    zero: int,
    first_row: int,
    row_part: Array,
    entries: Array,
    columns: Array,
    slots: Array,
    shared: Array,
    times: Array,
    places: Array,
    target: Array,
    weights: Array,
    springs: Array,
    given: Array,
    trials: Array,
    at: Array,
    turns: Array,
    near: Array,
    newton: Array,
    matrix: Array,
    pull: Array,
    cost: Array,
    coupling: Array,
    corner: Array,
    slopes: Array,
    work: Array,
) -> None:
    """A row adds `firm` J J' to the matrix, and a `spring` between its two nodes."""
    lanes, last, jacobian = len(trials), len(work) - _WORK - 1, work[_WORK:]
    weight, miss, square, value, spring, firm = work[0], work[1], work[2], work[3], work[4], work[5]
    wanted, lever, sine, vector = work[6], work[7], work[8], work[9:_WORK]
    x, y, z = vector[0], vector[1], vector[2]
    for t in range(lanes):
        jacobian[last, t] = -1.0
    for own in range(len(entries)):
        row = first_row + own
        part, offset = row_part[row], entries[own, last]
        if part < 0 and not len(corner):
            continue
        for t in range(lanes):
            weight[t] = weights[trials[t], row]
            spring[t], firm[t] = 0.0, weight[t]

        if source == _GIVEN:
            for t in range(lanes):
                value[t], sine[t] = given[0, own, t], given[1, own, t]
            for a in range(last + tilted):
                for t in range(lanes):
                    jacobian[a, t] = given[1 + angular + a, own, t]
        elif source == _LINEAR:
            for t in range(lanes):
                value[t] = 0.0
            for a in range(last + tilted):
                entry = entries[own, a]
                for t in range(lanes):
                    jacobian[a, t] = target[trials[t], row, SLOPES + a]
                for t in range(lanes):
                    value[t] += jacobian[a, t] * at[entry, t]
        else:
            for axis in range(dim):
                tail, head = entries[own, axis], entries[own, dim + axis]
                for t in range(lanes):
                    vector[axis, t] = at[head, t] - at[tail, t]
            if source == _RANGE:
                for t in range(lanes):
                    value[t], x[t], y[t], z[t] = geometry.distance(x[t], y[t], z[t])
            elif source == _LOG_RANGE:
                for t in range(lanes):
                    value[t], x[t], y[t], z[t] = geometry.log_distance(x[t], y[t], z[t], near[t])
            elif source == _AZIMUTH:
                for t in range(lanes):
                    value[t], sine[t], x[t], y[t] = geometry.azimuth(x[t], y[t], near[t])
                    z[t] = 0.0
            else:
                for t in range(lanes):
                    value[t], sine[t], x[t], y[t], z[t] = geometry.elevation(
                        x[t], y[t], z[t], near[t]
                    )
            for axis in range(dim):
                for t in range(lanes):
                    jacobian[axis, t], jacobian[dim + axis, t] = -vector[axis, t], vector[axis, t]
        for a in range(slopes.shape[1]):
            for t in range(lanes):
                slopes[own, a, t] = jacobian[a, t]

        if angular:
            if len(turns):  # a reading is held against the direction less the heading
                for t in range(lanes):
                    cos, sin = turns[0, offset - zero, t], turns[1, offset - zero, t]
                    value[t], sine[t] = (
                        value[t] * cos + sine[t] * sin,
                        sine[t] * cos - value[t] * sin,
                    )
            for t in range(lanes):
                miss[t], square[t] = target[trials[t], row, 1], target[trials[t], row, 0]
            for t in range(lanes):
                # The squared chord is the von Mises cost, 2 (1 - cos), without its rounding.
                sin, cos = miss[t], square[t]
                miss[t] = sin * value[t] - cos * sine[t]
                square[t] = (cos - value[t]) ** 2 + (sin - sine[t]) ** 2
        else:
            for t in range(lanes):
                wanted[t] = target[trials[t], row, TARGET] + (0.0 if tilted else at[offset, t])
            for t in range(lanes):
                miss[t], square[t] = wanted[t] - value[t], (wanted[t] - value[t]) ** 2
        if source == _LINEAR and len(corner):
            for t in range(lanes):
                value[t] = target[trials[t], row, VALUE]

        if source == _RANGE and len(newton):
            for t in range(lanes):
                stretch = 1.0 - wanted[t] / (value[t] + near[t])
                # A negative range has a cusp at length zero, which a spring alone steps into.
                cusp = (wanted[t] < 0) & (offset == zero)
                curved = newton[part, t]
                share = 1.0 if cusp else curved
                stretch = stretch if stretch > -_MOST_BUCKLING else -_MOST_BUCKLING
                spring[t] = weight[t] * share * stretch
                firm[t] = 0.0 if cusp else weight[t] - spring[t]
        elif source == _LOG_RANGE and len(newton):  # the Hessian of ln d is |J|² - 2 J J'
            for t in range(lanes):
                bend = weight[t] * newton[part, t] * miss[t]
                spring[t] = -bend * (x[t] * x[t] + y[t] * y[t] + z[t] * z[t])
                firm[t] = weight[t] + 2 * bend
        if len(springs):
            for t in range(lanes):
                spring[t] += springs[trials[t], row]

        home = part if part >= 0 else len(cost) - 1
        for t in range(lanes):
            cost[home, t] += weight[t] * square[t]
        pair = -1
        for a in range(last + 1):
            column, stiff = columns[own, a], weight if a == last else firm
            if column >= 0:
                for t in range(lanes):
                    pull[column, t] += weight[t] * miss[t] * jacobian[a, t]
            for b in range(a + 1):
                pair += 1
                slot = slots[own, pair]
                if slot >= 0:
                    sign = 0.0 if a == last else 1.0 if a == b else -1.0 if a - dim == b else 0.0
                    for t in range(lanes):
                        product = stiff[t] * jacobian[a, t] * jacobian[b, t]
                        matrix[slot, t] += product + sign * spring[t]

        for e in range(shared.shape[1]):
            variable = shared[row, e]
            if variable < 0:
                continue
            amount, place = times[row, e], places[row, e]
            if e == 0:
                for t in range(lanes):
                    lever[t] = weight[t] * value[t]
            else:
                for t in range(lanes):
                    lever[t] = weight[t] * amount
            for t in range(lanes):
                corner[variable, len(corner), t] += lever[t] * miss[t]
            for f in range(e + 1):  # half of B'WB
                other, share = shared[row, f], 0.5 if f == e else 1.0
                if other >= 0 and f == 0:
                    for t in range(lanes):
                        corner[variable, other, t] += share * lever[t] * value[t]
                elif other >= 0:
                    share *= times[row, f]
                    for t in range(lanes):
                        corner[variable, other, t] += share * lever[t]
            for a in range(last + 1):
                column = columns[own, a]
                if column >= 0:
                    for t in range(lanes):
                        coupling[place, column, t] += lever[t] * jacobian[a, t]
