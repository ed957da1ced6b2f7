"""A rough path, from which a fit begins."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.numerics.sums import sum_by

_LEAP, _SHORT_RUN = 5.0, 16  # usual steps, and places


class Sketch(NamedTuple):
    """Some places of each tag, in the order of tag and time."""

    tag: Array
    time: Array
    place: Array  # (e, d)

    def at(self, tag: Array, time: Array) -> Array:
        """Along straight lines; the origin for a tag that has none."""
        places = np.zeros((len(tag), self.place.shape[1]))
        if not len(self.tag):
            return places
        # One tag after another, on a single axis of time.
        starts = self.tag.searchsorted(np.arange(max(tag.max(initial=0), self.tag[-1]) + 2))
        has = np.diff(starts)[tag] > 0
        tag, apart = tag[has], 2 * np.ptp(self.time) + 1
        within = np.clip(time[has], self.time[starts[tag]], self.time[starts[tag + 1] - 1])
        for axis, known in enumerate(self.place.T):
            places[has, axis] = np.interp(tag * apart + within, self.tag * apart + self.time, known)
        return places

    def agility(self, tags: int) -> Array:
        """(t,): the q that each tag's turns show, as a geometric mean so that no spike rules it."""
        inner = np.flatnonzero(self.tag[:-2] == self.tag[2:])
        before, after = (self.time[inner + k + 1] - self.time[inner + k] + 1e-300 for k in (0, 1))
        steps = np.diff(self.place, axis=0)
        turns = steps[inner + 1] / after[:, None] - steps[inner] / before[:, None]
        logs = np.log(3 * np.mean(turns**2, axis=1) / (before + after) + 1e-300)
        total, count = sum_by(self.tag[inner], np.stack([logs, 1 + 0 * logs]), tags)
        return np.asarray(np.exp(total / count.clip(1)) * (count > 0))

    def without_spikes(self, sound: Array) -> "Sketch":
        """Each place that is not `sound` as the median of five."""
        rows = np.arange(len(self.tag))[:, None]
        first, last = (self.tag.searchsorted(self.tag, side)[:, None] for side in ("left", "right"))
        reach = np.minimum(rows - first, last - 1 - rows)
        near = rows + np.clip(np.arange(-2, 3), -reach, reach)
        return self._replace(
            place=np.where(sound[:, None], self.place, np.sort(self.place[near], axis=1)[:, 2])
        )

    def without_excursions(self) -> "Sketch":
        """Without the short runs of places that it leaps out to and straight back from."""
        steps = np.linalg.norm(np.diff(self.place, axis=0), axis=1)
        if not len(steps):
            return self
        leaps = np.flatnonzero((steps > _LEAP * np.median(steps)) & (np.diff(self.tag) == 0))
        out, back = leaps[:-1], leaps[1:]
        across = np.linalg.norm(self.place[back + 1] - self.place[out], axis=1)
        wrong = (2 * across < np.minimum(steps[out], steps[back])) & (back - out <= _SHORT_RUN)
        kept = np.ones(len(self.tag), bool)
        for first, last in zip(out[wrong], back[wrong], strict=True):
            kept[first + 1 : last + 1] = self.tag[first] != self.tag[last]
        return Sketch(*(each[kept] for each in self))

    def with_path(self, path: "Sketch") -> "Sketch":
        """With these tags' places instead of their own."""
        kept = ~np.isin(self.tag, path.tag)
        joined = [np.concatenate([own[kept], new]) for own, new in zip(self, path, strict=True)]
        order = np.argsort(joined[0], kind="stable")
        return Sketch(*(each[order] for each in joined))
