"""Time-stamped readings as a least-squares problem, with a node for each tag at each time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.convert import Conversion
from locmds.core.network import Network
from locmds.models.kinds import KINDS
from locmds.numerics.graphs import groups_of
from locmds.problem.build import likelihood
from locmds.problem.problem import Problem
from locmds.tracking.law import blocks_of
from locmds.tracking.wheels import Wheels

_SHORT = 0.1  # of a typical link: the noise changes no further below this, or above its inverse
_SWEEPS = 64  # readings, which span a few rounds of all anchors


def with_statics(batch: Batch, places: Array) -> Batch:
    """With its first nodes known to be at these places (s, d)."""
    known = batch.known.copy()
    known[0, : len(places)] = places
    return replace(batch, known=known, anchor_sigma=0.0)


@dataclass(frozen=True)
class Run:
    """A *tag* is a device that moves. The batch has the nodes that do not, and then the tags'."""

    batch: Batch  # centred
    problem: Problem
    device: Array  # (n,): the network's number for each node
    tags: Array  # (t,): and for each tag
    tag: Array  # (n,): which one each node is, or -1
    time: Array  # (n,): since the first reading, and zero for what does not move
    wheels: dict[int, Wheels]  # by tag

    @classmethod
    def of(cls, network: Network, conversion: Conversion, batch: Batch, times: Array) -> "Run":
        """`times` are those of the conversion's epochs."""
        moving, device = conversion.moments > 0, conversion.devices
        tags = np.flatnonzero(np.bincount(device[moving], minlength=1))
        tag = np.where(moving, tags.searchsorted(device), -1)
        time = np.append(0, times - times[0])[conversion.moments]
        wheels = {}
        if (odometry := network.odometry) is not None:
            for k in np.flatnonzero(np.isin(tags, odometry.node)).tolist():
                _, when, forward, turn = (column[odometry.node == tags[k]] for column in odometry)
                if len(when) > 1:
                    wheels[k] = Wheels.of(when - times[0], forward, turn)
        return cls(batch, likelihood(batch), device, tags, tag, time, wheels)

    def with_batch(self, batch: Batch) -> "Run":
        return replace(self, batch=batch, problem=likelihood(batch))

    @property
    def devices(self) -> Array:
        """The network's numbers of the static nodes, and then of the tags."""
        return np.append(self.device[: self.statics], self.tags)

    @cached_property
    def heard(self) -> Array:
        """(s,): the static nodes that have a reading."""
        return np.asarray(
            self.problem.layout.count_at_nodes(self.problem.weight > 0)[0, : self.statics] > 0
        )

    @property
    def beacons(self) -> Array:
        """The static nodes that are heard, and are sought."""
        return np.flatnonzero(self.heard & ~self.batch.is_anchor[: self.statics])

    @cached_property
    def statics(self) -> int:
        return int(np.count_nonzero(self.tag < 0))

    @property
    def size(self) -> float:
        return float(self.problem.size[0, 0])

    @cached_property
    def known(self) -> Array:
        """(t, d): each tag's coordinates, of which at most its height is not NaN."""
        known = np.empty((len(self.tags), self.batch.dim))
        known[self.tag[self.statics :]] = self.batch.known[0, self.statics :]
        return known

    @cached_property
    def group(self) -> Array:
        """(t,): tags that read each other are in one."""
        members = self.tag[self.problem.layout.members]
        highest = np.broadcast_to(members.max(axis=1, keepdims=True), members.shape)
        tied = (members >= 0) & (members != highest)
        return groups_of(np.column_stack([members[tied], highest[tied]]), self.tags >= 0)

    @cached_property
    def row_node(self) -> Array:
        """(m,): a node of each row, and a tag's if it has one."""
        return np.asarray(np.maximum.reduce(self.problem.layout.members.T.copy()))

    @cached_property
    def series(self) -> list[tuple[Array, Array]]:
        """By term: its rows in the order of link and time, and the number of each one's link."""
        layout, found = self.problem.layout, []
        for term, readings in zip(layout.terms, self.batch.readings.values(), strict=True):
            devices, link = self.device[term.nodes], np.zeros(len(term.nodes), np.int64)
            if readings.clock is not None:  # an arrival at a reference has another companion
                link[-readings.clock.max() - 1 :] = 1
            for end in devices.T:
                link = link * (self.device.max() + 1) + end
            order = np.lexsort((np.maximum.reduce(term.nodes.T.copy()), link))
            found.append((order, np.cumsum(np.diff(link[order], prepend=link[order[0]]) != 0)))
        return found

    @cached_property
    def blocks(self) -> list[Array]:
        return [blocks_of(link) for _, link in self.series]

    @cached_property
    def along(self) -> list[Array]:
        """By term: what a range's noise may grow with. That is the logarithm of the ranges before
        and after it on its link, which share a lasting delay with it but not its own noise."""
        layout, found = self.problem.layout, []
        own = np.log(np.clip(self.problem.target[0, :, 0] / self.size, _SHORT, 1 / _SHORT))
        for span, (order, link) in zip(layout.spans, self.series, strict=True):
            rows, along = np.arange(len(link)), np.zeros(len(link))
            for way in (-1, 1):
                near = (rows + way).clip(0, len(link) - 1)
                along[order] += own[span][order[np.where(link[near] == link, near, rows)]] / 2
            found.append(along * layout.ranging[span])
        return found

    @cached_property
    def usual_weight(self) -> Array:
        """By term."""
        weight, total = self.problem.weight, self.problem.layout.sum_by_term
        return np.ravel((total(weight) + 1e-100) / np.maximum(total(weight > 0), 1))

    @cached_property
    def offsets(self) -> Array:
        """By term: how many unknown clocks or headings its rows have."""
        layout = self.problem.layout
        return np.array(
            [
                layout.free_offsets[np.bincount(term.offset).nonzero()[0]].sum()
                for term in layout.terms
            ]
        )

    @property
    def can_be_late(self) -> list[bool]:
        return [KINDS[kind].can_be_late for kind in self.batch.readings]

    @cached_property
    def events(self) -> tuple[Array, Array, Array]:
        """The group, the tag and the time of each node and row of odometry, by group and time."""
        moving = slice(self.statics, None)
        tag = np.concatenate(
            [self.tag[moving], *(np.full(len(w.time), k) for k, w in self.wheels.items())]
        )
        time = np.concatenate([self.time[moving], *(w.time for w in self.wheels.values())])
        order = np.lexsort((time, self.group[tag]))
        return self.group[tag[order]], tag[order], time[order]

    @property
    def duration(self) -> float:
        return float(self.time[-1]) or 1.0

    @cached_property
    def pace(self) -> Array:
        """(t,): the usual seconds from one of a tag's readings to the next, pauses left out."""
        members = self.problem.layout.members
        nodes = np.sort(members[members >= self.statics])
        nodes = nodes[np.argsort(self.tag[nodes], kind="stable")]
        starts = self.tag[nodes].searchsorted(np.arange(len(self.tags) + 1))
        paces = np.empty(len(self.tags))
        for k, times in enumerate(np.split(self.time[nodes], starts[1:-1])):
            at_once = len(times) // (int(np.count_nonzero(np.diff(times))) + 1)
            lag = max(min(len(times) // 2, _SWEEPS), 2 * at_once)
            spans = times[lag:] - times[:-lag]
            paces[k] = (np.median(spans) / lag if len(spans) else 0) or self.duration / max(
                len(times), 1
            )
        return paces

    @cached_property
    def information(self) -> Array:
        """(t, terms): what a second's readings, as they came, say of each axis of a position."""
        layout, terms = self.problem.layout, len(self.batch.readings)
        cells = (self.tag[self.row_node] + 1) * terms + layout.term_of
        counts = np.bincount(cells, minlength=(len(self.tags) + 1) * terms).reshape(-1, terms)[1:]
        shares = (counts + 1e-9) / (counts + 1e-9).sum(axis=1, keepdims=True)
        metric = layout.metric[[span.start for span in layout.spans]]
        stiffness = np.where(metric, 1, self.size**-2) * self.usual_weight
        return np.asarray(shares * stiffness / (self.pace[:, None] * self.batch.dim))
