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
        self._trace_the_state()

    def sum_at_knots(self, values: Array) -> Array:
        """Sums (k,) of the readings' values (m,), at the knot that begins each one's interval."""
        knot = np.append(np.full(self.run.statics, -1), self.cubics.first)[self.run.row_node]
        return np.bincount(knot + 1, values, len(self.knots.tag) + 1)[1:]

    def _trace_the_state(self) -> None:
        """Each entry of the problem's state is a sum of `shares` of up to four `sources`."""
        layout, columns = self.run.problem.layout, self.columns
        dim, size = layout.dim, layout.free.size
        self.sources = np.pad(columns.state[:, None], ((0, 0), (0, 3)), constant_values=-1)
        self.shares, moving = np.ones(self.sources.shape), slice(self.run.statics * dim, size)
        self.sources[moving] = columns.path.reshape(-1, dim)[self.cubics.four].mT.reshape(-1, 4)
        self.shares[moving] = self.cubics.position.repeat(dim, axis=0)
        entries, between, shares, _ = self.steered
        self.sources[entries, :2], self.shares[entries, :2] = columns.heading[between], shares
        by_node, counts = np.arange(size).reshape(-1, dim), (self.sources >= 0) @ np.ones(4, int)
        self.entries = [
            np.column_stack([*by_node[t.nodes.T], size + t.offset]) for t in layout.terms
        ]
        self.widths = [
            int((counts[each] @ np.ones(each.shape[1], int)).max()) for each in self.entries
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
        for term, slopes in enumerate(problem.jacobians(state)):
            span = problem.layout.spans[term]
            own = self.entries[term], slopes[0], offsets[span], stretch[term]
            common = border.columns[span], border.times[span], predicted[span], self.size
            chained = _chained(*own, self.sources, self.shares, self.widths[term], *common)
            left = misses[span] - (stretch[term] - 1) * predicted[span] - added[span]
            found.append(Rows(*chained, left, problem.weight[0, span]))
        return found


@kernel
def _chained(
    entries: Array,
    jacobian: Array,
    offsets: Array,
    stretch: float,
    sources: Array,
    shares: Array,
    width: int,
    shared: Array,
    times: Array,
    predicted: Array,
    first_shared: int,
) -> tuple[Array, Array]:
    """The chain rule, from a row's slopes for the state to those for the unknowns."""
    shape = len(entries), width + shared.shape[1]
    columns, slopes = np.full(shape, -1, np.int32), np.zeros(shape)
    for row in range(len(entries)):
        count = 0
        for a in range(entries.shape[1]):
            entry = entries[row, a]
            slope = stretch * (jacobian[row, a] if a < jacobian.shape[1] else offsets[row])
            for k in range(4):
                if sources[entry, k] < 0:
                    break
                columns[row, count], slopes[row, count] = (
                    sources[entry, k],
                    slope * shares[entry, k],
                )
                count += 1
        for a in range(shared.shape[1]):
            if shared[row, a] >= 0:
                columns[row, count] = first_shared + shared[row, a]
                slopes[row, count] = predicted[row] if a == 0 else times[row, a]
                count += 1
    return columns, slopes
