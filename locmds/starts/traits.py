"""What kind of network each trial is, which decides how it is started and searched."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.starts.surfaces import plane_of_anchors

_DENSE = 20  # links between sources, for each: then shortest paths are nearly straight
_NEARLY_ALL, _TOO_FEW_TO_BE_RIGID = 0.9, 0.4  # shares of all pairs
# Bearings that orient a node, and the share of nodes that may lack them in a network with no fold.
_ORIENTED, _UNORIENTED_SHARE = 3, 0.02


class Traits(NamedTuple):
    relayed: Any  # sources range to each other
    dense: Any
    complete: Any
    may_fold: Any
    curved: Any  # on a surface that no plane through the anchors follows


def _by_trial(batch: Batch) -> Array:
    curved = np.zeros(batch.trials, bool)
    if batch.surface:
        curved = ~plane_of_anchors(batch, batch.surface)[1]
    ranges = batch.readings.get("range") or batch.readings.get("rss")
    if ranges is None:
        return np.column_stack([np.zeros((batch.trials, 4), bool), curved])
    count, pairs = ranges.present.sum(axis=1), batch.nodes * (batch.nodes - 1) / 2
    between = count - ranges.present[:, batch.is_anchor[ranges.links].any(axis=1)].sum(axis=1)
    folds = (between > 0) & (count < _TOO_FEW_TO_BE_RIGID * pairs) & ("range" in batch.readings)
    if folds.any() and len(batch.readings) > 1:
        folds &= (batch.sightings < _ORIENTED).mean(axis=1) >= _UNORIENTED_SHARE
    dense = between > _DENSE * np.count_nonzero(~batch.is_anchor)
    return np.column_stack([between > 0, dense, count >= _NEARLY_ALL * pairs, folds, curved])


def traits_of(batch: Batch) -> Traits:
    """Of a batch whose trials are alike."""
    return Traits(*_by_trial(batch if batch.trials == 1 else batch.take(slice(1)))[0].tolist())


def alike(batch: Batch) -> Iterator[Array]:
    """Sets of trials with the same traits, so that none is treated as its companions need."""
    codes = _by_trial(batch) @ 2 ** np.arange(len(Traits._fields))
    return (np.flatnonzero(codes == code) for code in np.unique(codes))
