"""A run cut into sweeps, in each of which a tag hears its links about once."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.core.batch import Batch
from locmds.inference.sample import among, merged
from locmds.starts.simple import centroids
from locmds.tracking.run import Run
from locmds.tracking.sketch import Sketch

_PATIENCE = 4  # times the readings that a fix needs: then a sweep ends with the links that it has


class Sweeps(NamedTuple):
    """A batch with the static nodes, and then a node for each tag in each sweep."""

    batch: Batch
    statics: int
    sweep: Array  # of each of those nodes, numbered in the order of group and time
    tag: Array
    time: Array

    @classmethod
    def of(cls, run: Run) -> "Sweeps":
        first, tag, time = run.statics, run.tag[run.statics :], run.time[run.statics :]
        sweep = (_beginnings(run).searchsorted(run.group[tag] + 1j * time, "right") - 1).clip(0)
        keys = sweep * len(run.tags) + tag
        _, some, number = np.unique(keys, return_index=True, return_inverse=True)
        numbers, nodes = (np.append(np.arange(first), first + each) for each in (number, some))
        middle = np.bincount(number, time) / np.bincount(number)
        return cls(merged(run.batch, numbers, nodes), first, sweep[some], tag[some], middle)

    def take(self, chosen: Array) -> "Sweeps":
        """Those of the nodes that a mask has."""
        nodes = np.flatnonzero(np.append(np.ones(self.statics, bool), chosen))
        return Sweeps(among(self.batch, nodes), self.statics, *(each[chosen] for each in self[2:]))

    def sample(self, most: int) -> "Sweeps":
        """About so many nodes, spread over the run."""
        return self.take(self.sweep % -(-len(self.sweep) // most) == 0)

    def inside(self, sketch: Sketch) -> Sketch:
        """Each tag at the centroid of what it hears, with the other tags along this sketch."""
        places = np.vstack([self.batch.known[0, : self.statics], sketch.at(self.tag, self.time)])
        order = np.argsort(self.tag, kind="stable")
        places = centroids(self.batch, np.nan_to_num(places))[self.statics :]
        return Sketch(self.tag[order], self.time[order], places[order])


def _beginnings(run: Run) -> Array:
    """Of the sweeps, each as group + i time, which is how they sort."""
    layout = run.problem.layout
    link = np.empty(len(layout.links), np.int64)
    for span, (order, numbers) in zip(layout.spans, run.series, strict=True):
        link[span.start + order] = span.start + numbers
    worth = np.where(layout.free_offsets[layout.offset], 0.5, 1.0)  # a clock takes its share
    rows = np.flatnonzero((run.row_node >= run.statics) & (run.problem.weight[0] > 0))
    rows = rows[np.lexsort((run.row_node[rows], run.group[run.tag[run.row_node[rows]]]))]
    tag, time = run.tag[run.row_node[rows]], run.time[run.row_node[rows]]
    needed = np.bincount(run.group, np.isnan(run.known).sum(axis=1) + 1)
    longest = _PATIENCE**2 * (run.batch.dim + 1) * run.pace[tag]
    opens = _openings(run.group[tag], time, link[rows], worth[rows], needed, longest)
    return np.asarray(run.group[tag] + 1j * time)[opens]


@kernel
def _openings(
    group: Array, time: Array, link: Array, worth: Array, needed: Array, longest: Array
) -> Array:
    """The rows that begin a sweep: where a link comes again once enough have been heard."""
    opens, heard_in = np.zeros(len(group), np.bool_), np.full(link.max() + 1, -1)
    first, links, rows = 0, 0.0, 0.0
    for row in range(len(group)):
        enough = links >= needed[group[row]] or rows >= _PATIENCE * needed[group[row]]
        over = (enough and heard_in[link[row]] == first) or time[row] - time[first] > longest[row]
        if row == 0 or group[row] != group[row - 1] or (over and time[row] > time[first]):
            first, links, rows = row, 0.0, 0.0
            opens[row] = True
        links += worth[row] * (heard_in[link[row]] != first)
        heard_in[link[row]], rows = first, rows + worth[row]
    return opens
