"""What a map of tracks shows, in a figure or in a report. It needs no drawing library."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.plot.view import COLOURS, NetworkView
from locmds.simulation.track_scores import Comparison, Paths, gaps

TRUE_PATH = "#c8c8c8"
# Those that do not mean a doubtful verdict come first.
_TAG_COLOURS = tuple(COLOURS[k] for k in (0, 2, 3, 6, 5, 1, 4, 7))


@dataclass(frozen=True)
class Tag:
    """The rows of a node that moves. Among rows, -1 stands for a break in its path."""

    id: Any
    rows: Array
    times: Array  # of those rows, in order, from the start of the whole track
    colour: str = ""

    @staticmethod
    def take(values: Array, rows: Array) -> Array:
        taken = values[rows]
        taken[rows < 0] = np.nan
        return taken

    def _kept(self, most: int) -> Array:
        """At most so many places among its rows, evenly spread, and a break at each gap in time."""
        count = len(self.rows)
        kept = np.linspace(0, count - 1, min(most, count)).round().astype(int)
        stretch = np.append(0, gaps(self.times).cumsum())[kept]
        # In a sample, a gap that is no longer than the sample's own steps does not show.
        breaks = np.flatnonzero((np.diff(stretch) > 0) & gaps(self.times[kept])) + 1
        return np.insert(kept, breaks, -1)

    def thinned(self, most: int) -> Array:
        return np.append(self.rows, -1)[self._kept(most)]

    def curve(self, values: Array, most: int) -> Array:
        """Values over time (2, n)."""
        return self.take(np.column_stack([self.times, values[self.rows]]), self._kept(most)).T

    def rows_at(self, times: Array, patience: float) -> Array:
        """The latest row at each time. In a gap, or at the end, one lasts for `patience`."""
        latest = self.times.searchsorted(times, "right") - 1
        bridged = np.append(~gaps(self.times), False)[latest]
        known = (latest >= 0) & (bridged | (times - self.times[latest] <= patience))
        return np.where(known, self.rows[latest], -1)


@dataclass(frozen=True)
class TrackView:
    nodes: NetworkView  # a row for each node and time
    times: Array  # NaN for what does not move
    comparison: Comparison | None = None

    @property
    def is_still(self) -> Array:
        return np.asarray(np.isnan(self.times))

    @cached_property
    def start(self) -> float:
        return float(np.fmin.reduce(self.times))

    @property
    def duration(self) -> float:
        return float(np.fmax.reduce(self.times)) - self.start

    @cached_property
    def tags(self) -> list[Tag]:
        tags = self._moving(Paths(self.nodes.ids, self.times, self.nodes.positions)).values()
        return [replace(t, colour=_TAG_COLOURS[k % len(COLOURS)]) for k, t in enumerate(tags)]

    @cached_property
    def stated_errors(self) -> Array:
        """Horizontal, as an RMS."""
        return np.asarray(np.sqrt(np.einsum("naa->n", self.nodes.covariance[:, :2, :2]).clip(0)))

    def _moving(self, paths: Paths) -> dict[Any, Tag]:
        return {
            node: Tag(node, rows, paths.times[rows] - self.start)
            for node, rows in (paths.rows().items() if len(paths.ids) else ())
            if not np.isnan(paths.times[rows[0]])
        }

    def still(self) -> NetworkView:
        """The anchors and static nodes, with the truth of the latter."""
        nodes, rows, true = self.nodes, np.flatnonzero(self.is_still).tolist(), {}
        if self.comparison:
            found, places = self.comparison.found, self.comparison.true[:, :2]
            true = {found.ids[k]: places[k] for k in np.flatnonzero(np.isnan(found.times)).tolist()}
        ids = [nodes.ids[k] for k in rows]
        truth = np.reshape([true.get(node, (np.nan, np.nan)) for node in ids], (-1, 2))
        columns = nodes.positions, nodes.covariance, nodes.status, nodes.other
        at, covariance, status, other = (column[rows] for column in columns)
        return NetworkView(ids, at, covariance, status, other, nodes.links, truth, nodes.barriers)

    def true_paths(self, tags: list[Tag], most: int) -> list[Array]:
        """In plan, of those tags that have one, with at most about so many points in all."""
        if not self.comparison:
            return []
        truth = self.comparison.truth
        true = self._moving(truth)
        paths = [true[tag.id] for tag in tags if tag.id in true]
        return [Tag.take(truth.positions[:, :2], t.thinned(most // len(paths) + 2)) for t in paths]

    def error_curve(self, tag: Tag, most: int) -> Array | None:
        """The horizontal error against the truth over time (2, n), if it has a truth."""
        scored, errors = self._scored
        return scored[tag.id].curve(errors, most) if tag.id in scored else None

    @cached_property
    def _scored(self) -> tuple[dict[Any, Tag], Array]:
        if not self.comparison:
            return {}, np.empty(0)
        return self._moving(self.comparison.found), self.comparison.horizontal_errors
