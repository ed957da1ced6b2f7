"""A rough path, from which a fit begins."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array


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

    def without_spikes(self) -> "Sketch":
        """Each place as the median of five."""
        rows = np.arange(len(self.tag))[:, None]
        first, last = (self.tag.searchsorted(self.tag, side)[:, None] for side in ("left", "right"))
        reach = np.minimum(rows - first, last - 1 - rows)
        near = rows + np.clip(np.arange(-2, 3), -reach, reach)
        return self._replace(place=np.sort(self.place[near], axis=1)[:, 2])

    def with_path(self, path: "Sketch") -> "Sketch":
        """With these tags' places instead of their own."""
        kept = ~np.isin(self.tag, path.tag)
        joined = [np.concatenate([own[kept], new]) for own, new in zip(self, path, strict=True)]
        order = np.argsort(joined[0], kind="stable")
        return Sketch(*(each[order] for each in joined))
