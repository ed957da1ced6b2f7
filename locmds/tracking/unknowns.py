"""Where each unknown of a run sits in the normal equations, and the readings as rows of them.

The band has the knots, clocks and passing headings in the order of time. The border has what all
times share: static nodes and their headings, the wheels' errors, and then the shared errors.
"""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.numerics.banded import Rows
from locmds.problem.border import Border
from locmds.problem.build import heading_nodes
from locmds.tracking.motion import Knots
from locmds.tracking.run import Run
from locmds.tracking.wheels import WIDTHS, Steps


class Values(NamedTuple):
    """All unknowns. The same fields hold their columns, or -1."""

    path: Array  # (k, 2, d): the position and the velocity at each knot
    heading: Array  # (k,): by how much that of the odometry errs there
    state: Array  # of the run's problem, without what follows from the path
    wheels: Array  # (tags that have them, 4)

    def moved(self, columns: "Values", step: Array) -> "Values":
        padded = np.append(step, 0)
        return Values(*(value + padded[at] for value, at in zip(self, columns, strict=True)))


class Unknowns:
    def __init__(self, run: Run, knots: Knots) -> None:
        self.run, self.knots = run, knots
        self.cubics = knots.at(run.tag[run.statics :], run.time[run.statics :])
        self.steps = {
            tag: Steps(wheels, knots.time[knots.span(tag)], run.size)
            for tag, wheels in run.wheels.items()
        }
        self.width = 0  # of the band, once the rows have shown it
        self._find_steered()
        self._number()
        self._trace_the_offsets()

    @property
    def knot_of_row(self) -> Array:
        """(m,): that which begins each reading's interval, or -1 if it is of no tag."""
        return np.asarray(
            np.append(np.full(self.run.statics, -1), self.cubics.first)[self.run.row_node]
        )

    def sum_at_knots(self, values: Array) -> Array:
        """Sums (k,) of the readings' values (m,)."""
        return np.bincount(self.knot_of_row + 1, values, len(self.knots.tag) + 1)[1:]

    def _trace_the_offsets(self) -> None:
        """Each is a sum of shares of up to two unknowns. Also, how many each term's rows have."""
        layout, columns, run = self.run.problem.layout, self.columns, self.run
        sources = np.pad(
            layout.offsets(columns.state)[:, None], ((0, 0), (0, 1)), constant_values=-1
        )
        shares, (entries, between, steering, _) = np.ones(sources.shape), self.steered
        steered = entries - layout.free.size
        sources[steered], shares[steered] = columns.heading[between], steering
        self.offsets, counts = (sources, shares), (sources >= 0) @ np.ones(2, int)
        by_node = (layout.free @ np.ones(layout.dim, int)) * np.where(run.tag < 0, 1, 4)
        self.widths = [
            int(
                (
                    by_node[term.nodes] @ np.ones(term.nodes.shape[1], int) + counts[term.offset]
                ).max()
            )
            for term in layout.terms
        ]

    def _find_steered(self) -> None:
        """The headings in which tags read angles, where their odometry tells them."""
        run, layout, nodes = self.run, self.run.problem.layout, heading_nodes(self.run.batch)
        reckoned = np.full(len(nodes), np.nan)
        for tag, wheels in run.wheels.items():
            own = run.tag[nodes] == tag
            reckoned[own] = np.interp(
                run.time[nodes[own]], wheels.time, wheels.heading, np.nan, np.nan
            )
        chosen = np.flatnonzero(~np.isnan(reckoned) & layout.free_offsets[1 : 1 + len(nodes)])
        between = self.cubics.first[nodes[chosen] - run.statics, None] + np.arange(2)
        ends = self.knots.time[between]
        later = (run.time[nodes[chosen]] - ends[:, 0]) / (ends[:, 1] - ends[:, 0])
        shares = np.column_stack([1 - later, later])
        self.steered = layout.free.size + 1 + chosen, between, shares, reckoned[chosen]

    def _number(self) -> None:
        run, knots, layout = self.run, self.knots, self.run.problem.layout
        free = np.isnan(run.known)[knots.tag]
        driven = np.isin(knots.tag, list(run.wheels))
        at_knots = np.column_stack([free, free, driven])
        # An offset passes if all of its rows are of one tag at one time.
        owner, other = np.zeros((2, len(layout.free_offsets)), np.int64)
        owner[layout.offset], other[layout.offset[::-1]] = run.row_node, run.row_node[::-1]
        sought = layout.free_offsets.copy()
        sought[self.steered[0] - layout.free.size] = False
        passing = sought & (owner >= run.statics) & (run.time[owner] == run.time[other])
        tag = np.append(knots.tag, run.tag[owner[passing]])
        order = np.lexsort((np.append(knots.time, run.time[owner[passing]]), run.group[tag]))
        counts = np.append(at_knots.sum(axis=1), np.ones(passing.sum(), int))
        first = np.empty(len(tag), np.int64)
        first[order] = counts[order].cumsum() - counts[order]
        count, self.n = len(knots.tag), int(counts.sum())
        own = np.where(at_knots, first[:count, None] + at_knots.cumsum(axis=1) - 1, -1)

        state, fixed = np.full(len(layout.column), -1), np.zeros(len(layout.column), bool)
        layout.offsets(state)[passing] = first[count:]
        layout.positions(fixed)[: run.statics] = layout.free[: run.statics] & run.heard[:, None]
        layout.offsets(fixed)[:] = sought & ~passing
        state[fixed] = self.n + np.arange(fixed.sum())
        wheels = (
            self.n + fixed.sum() + np.arange(len(WIDTHS) * len(run.wheels)).reshape(-1, len(WIDTHS))
        )
        self.size = self.n + int(fixed.sum()) + wheels.size  # without the shared errors
        columns = own[:, :-1].reshape(count, 2, -1), own[:, -1], state, wheels
        self.columns = Values(*(each.astype(np.int32) for each in columns))

    def state(self, values: Values) -> Array:
        """Of the run's problem (1, s)."""
        state = values.state.copy()
        self.run.problem.layout.positions(state)[self.run.statics :] = self.cubics.positions(
            values.path
        )
        entries, between, shares, reckoned = self.steered
        state[entries] = reckoned + np.vecdot(values.heading[between], shares)
        return state[None]

    def readings(self, state: Array, border: Border, shared: Array, stretch: Array) -> list[Rows]:
        """By term, with the weights that they came with. `stretch` is each one's 1 + scale."""
        problem, found = self.run.problem, []
        misses, offsets = problem.residuals(state)[0], problem.offset_slopes(state)[0]
        predicted, added = problem.target[0, :, 0] - misses, border.added(shared[None])[0]
        statics = problem.layout.positions(self.columns.state)[: self.run.statics]
        paths = self.columns.path.reshape(-1, statics.shape[1]), *self.cubics[:2]
        for k, slopes in enumerate(problem.jacobians(state)):
            term, span = problem.layout.terms[k], problem.layout.spans[k]
            chained = _chained(
                (term.nodes, slopes[0], statics, *paths),
                (term.offset, offsets[span], *self.offsets),
                (border.columns[span], border.times[span], predicted[span], self.size),
                stretch[k],
                self.widths[k],
            )
            left = misses[span] - (stretch[k] - 1) * predicted[span] - added[span]
            found.append(Rows(*chained, left, problem.weight[0, span]))
        return found


@kernel
def _chained(
    of_nodes: tuple[Array, Array, Array, Array, Array, Array],
    of_offsets: tuple[Array, Array, Array, Array],
    of_shared: tuple[Array, Array, Array, int],
    stretch: float,
    width: int,
) -> tuple[Array, Array]:
    """The chain rule, from a row's slopes for the problem's state to those for the unknowns."""
    nodes, jacobian, statics, path, first, cubic = of_nodes
    offset, offset_slope, sources, shares = of_offsets
    shared, times, predicted, first_shared = of_shared
    shape, dim = (len(nodes), width + shared.shape[1]), statics.shape[1]
    columns, slopes = np.full(shape, -1, np.int32), np.zeros(shape)
    for row in range(len(nodes)):
        count = 0
        for end in range(nodes.shape[1]):
            node = nodes[row, end]
            own = node - len(statics)  # among the tags' nodes
            for axis in range(dim):
                for k in range(1 if own < 0 else 4):
                    column = statics[node, axis] if own < 0 else path[2 * first[own] + k, axis]
                    if column >= 0:
                        slope = stretch * jacobian[row, end * dim + axis]
                        slopes[row, count] = slope if own < 0 else slope * cubic[own, k]
                        columns[row, count], count = column, count + 1
        for k in range(2):
            if sources[offset[row], k] >= 0:
                slopes[row, count] = stretch * offset_slope[row] * shares[offset[row], k]
                columns[row, count], count = sources[offset[row], k], count + 1
        for k in range(shared.shape[1]):
            if shared[row, k] >= 0:
                slopes[row, count] = predicted[row] if k == 0 else times[row, k]
                columns[row, count], count = first_shared + shared[row, k], count + 1
    return columns, slopes
