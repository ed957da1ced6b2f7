"""From the rows of a term to normal equations, for a tile of trials at a time.

Inside a tile the trial is the last axis (the lane), so the innermost loops are vectorised. Ranges
are linearised inside the kernel, for speed, and every other model by numpy before it.
"""

from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.models import geometry
from locmds.models.tilt import linearise_tilted, own_axes
from locmds.problem.border import Border, symmetric
from locmds.problem.layout import Layout, Term

# A linear row's data are its target, what it measures (for a shared scale), and then its slopes.
TARGET, VALUE, SLOPES = range(3)
TILT = slice(2, 4)  # an angle's data are its cosine and sine, and then any pitch and roll
# The Hessian of a range that reads far too long is held to this many times its weight.
_MOST_BUCKLING = 4.0
_NONE = np.empty((0, 0))
_NO_BORDER = Border.of(np.empty((0, 0), np.int64), 0)


class Tile(NamedTuple):
    """Sums over the rows, with weights W, residuals r, and slopes J (unknowns) and B (border)."""

    matrix: Array  # (slots, lanes): J'WJ
    pull: Array  # (unknowns, lanes): J'Wr
    cost: Array  # (parts + 1, lanes): r'Wr; the last is of rows that only the border moves
    coupling: Array  # (depth of the border, unknowns, lanes): B'WJ
    corner: Array  # (border, border + 1, lanes): B'WB, then B'Wr

    @classmethod
    def zeros(cls, layout: Layout, border: Border, lanes: int) -> "Tile":
        count, k = len(layout.unknowns), border.size
        shapes = (layout.slot_count,), (count,), (layout.parts + 1,), (border.depth, count)
        return cls(*(np.zeros((*shape, lanes)) for shape in (*shapes, (k, k + 1))))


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
) -> Tile:
    """The normal equations of the listed trials, linearised at the state `at` (s, lanes).

    Where `newton` (parts, lanes) is 1, the matrix includes the curvature of the ranges. With None
    it is the Fisher information, in which the readings' values have no part.
    """
    lanes, near = len(trials), geometry.NEAR * rows.size[trials, 0]
    border = border or _NO_BORDER
    tile = Tile.zeros(layout, border, lanes)
    data = rows.target, rows.weight, _NONE if rows.spring is None else rows.spring
    shared = border.columns, border.times, border.places
    for term, block, span in zip(layout.terms, layout.blocks, layout.spans, strict=True):
        linear = np.empty((0, 0, 0))
        if term.model != geometry.RANGE:
            target = rows.target[trials, span].T
            linear = _linearised(term, target, at, block.entries, layout.dim, near)
        work = np.zeros((block.entries.shape[1], lanes)), np.zeros((11, lanes))
        place = (layout.dim, layout.free.size, span.start, layout.row_part, *block)
        state = trials.view(np.uintp), at, near, _NONE if newton is None else newton
        inputs: tuple[Any, ...] = (*place, *shared, *data, linear, *state, *tile, *work)
        _add_rows(*inputs)
    if border.size:
        symmetric(tile.corner)
    return tile


def _linearised(
    term: Term, target: Array, at: Array, entries: Array, dim: int, near: Array
) -> Array:
    """Each row's residual, its square, its value and its slopes: (3 + coordinates, m, lanes).

    A tilted term adds the slope for its offset, which is otherwise -1.
    """
    model, variables = term.model, at[entries.T]
    coordinates, offset = variables[:-1], variables[-1]
    if model is None:
        sloped, added = (variables, 0.0) if term.tilted else (coordinates, offset)
        slopes: Any = target[SLOPES : SLOPES + len(sloped)]
        miss = target[TARGET] + added - np.einsum("kml,kml->ml", slopes, sloped)
        return np.stack([miss, miss * miss, target[VALUE], *slopes])
    points = coordinates.reshape(len(coordinates) // dim, dim, *offset.shape)
    if term.tilted:
        value, slopes = linearise_tilted(model, points, own_axes(offset, *target[TILT]), near)
    else:
        value, slopes = model.linearise(points, near)
    if not model.angular:
        miss = target[0] + offset - value[0]
        return np.stack([miss, miss * miss, value[0], *slopes])
    cos, sin = target[0], target[1]
    if offset.any() and not term.tilted:
        used, place = np.unique(entries[:, -1], return_inverse=True)
        turn_cos, turn_sin = np.cos(at[used])[place], np.sin(at[used])[place]
        cos, sin = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
    # The squared chord is the von Mises cost, 2 (1 - cos), without its rounding.
    chord = (cos - value[0]) ** 2 + (sin - value[1]) ** 2
    return np.stack([sin * value[0] - cos * value[1], chord, offset, *slopes])


@kernel
def _add_rows(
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
    linear: Array,
    trials: Array,
    at: Array,
    near: Array,
    newton: Array,
    matrix: Array,
    pull: Array,
    cost: Array,
    coupling: Array,
    corner: Array,
    jacobian: Array,
    work: Array,
) -> None:
    """A row adds `firm` J J' to the matrix, and a `spring` between its two nodes."""
    lanes, last = len(trials), len(jacobian) - 1
    weight, miss, square, value, spring, firm = work[0], work[1], work[2], work[3], work[4], work[5]
    wanted, lever, vector = work[6], work[7], work[8:]
    for t in range(lanes):
        jacobian[last, t] = -1.0
    for own in range(len(entries)):
        row = first_row + own
        part = row_part[row]
        if part < 0 and not len(corner):
            continue
        for t in range(lanes):
            weight[t] = weights[trials[t], row]
            spring[t], firm[t] = 0.0, weight[t]
        if len(linear):
            for t in range(lanes):
                miss[t], square[t], value[t] = (
                    linear[0, own, t],
                    linear[1, own, t],
                    linear[2, own, t],
                )
            for a in range(len(linear) - 3):
                for t in range(lanes):
                    jacobian[a, t] = linear[3 + a, own, t]
        else:
            offset = entries[own, last]
            for t in range(lanes):
                wanted[t] = target[trials[t], row, 0] + at[offset, t]
            for axis in range(dim):
                tail, head = entries[own, axis], entries[own, dim + axis]
                for t in range(lanes):
                    vector[axis, t] = at[head, t] - at[tail, t]
            for t in range(lanes):
                value[t], vector[0, t], vector[1, t], vector[2, t] = geometry.distance(
                    vector[0, t], vector[1, t], vector[2, t]
                )
            for t in range(lanes):
                miss[t], square[t] = wanted[t] - value[t], (wanted[t] - value[t]) ** 2
            for axis in range(dim):
                for t in range(lanes):
                    jacobian[axis, t], jacobian[dim + axis, t] = -vector[axis, t], vector[axis, t]
            if len(newton):
                for t in range(lanes):
                    stretch = 1.0 - wanted[t] / (value[t] + near[t])
                    # A negative range has a cusp at length zero, which a spring alone steps into.
                    cusp = wanted[t] < 0 and offset == zero
                    share = 1.0 if cusp else newton[part, t]
                    stretch = stretch if stretch > -_MOST_BUCKLING else -_MOST_BUCKLING
                    spring[t] = weight[t] * share * stretch
                    firm[t] = 0.0 if cusp else weight[t] - spring[t]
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
            for t in range(lanes):
                lever[t] = weight[t] * (value[t] if e == 0 else times[row, e])
                corner[variable, len(corner), t] += lever[t] * miss[t]
            for f in range(e + 1):  # half of B'WB
                other, share = shared[row, f], 0.5 if f == e else 1.0
                if other >= 0:
                    for t in range(lanes):
                        slope = value[t] if f == 0 else times[row, f]
                        corner[variable, other, t] += share * lever[t] * slope
            for a in range(last + 1):
                column = columns[own, a]
                if column >= 0:
                    for t in range(lanes):
                        coupling[places[row, e], column, t] += lever[t] * jacobian[a, t]
