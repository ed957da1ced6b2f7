"""The shared errors of a calibration: an offset for each device, the same in all of its epochs.

A device's range offset is half the common offset plus its own part. The own parts are drawn about
zero with a spread that the readings decide, so a part that they hardly show is shrunk away.
"""

import itertools
from dataclasses import replace

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.models.odds import AS_GOOD
from locmds.noise.shared import FLAT_PRIOR, Shared
from locmds.problem.gauge import Freedom
from locmds.problem.problem import Problem
from locmds.problem.spread import spare_rows

OWN_PARTS = {"range": "device offsets", "rss": "gains"}  # their names among the shared errors
# Widths in sigmas, all equally likely. Whoever calibrates expects offsets, so none is zero.
_COMMON_WIDTHS = (0.3, 3.0, 100.0)
_OWN_WIDTHS = (0.1, 0.3, 1.0, 3.0, 10.0, 300.0)
# With fewer spare readings, a fitted sigma is so vague that real offsets would be shrunk too.
_FEW_SPARE = 6


def device_numbers(batch: Batch) -> Array:
    """(n,): for each node, the first one that has its id."""
    first: dict[object, int] = {}
    return np.array([first.setdefault(name, node) for node, name in enumerate(batch.ids)])


def calibration_errors(batch: Batch, given: Problem) -> Shared:
    """The usual common errors but for the scale, and an own part for every device that is heard."""
    layout, device = given.layout, device_numbers(batch)
    shared, columns = Shared.of(batch, layout, optional=True), np.full(layout.links.shape, -1)
    for term, (kind, span) in enumerate(zip(batch.readings, layout.spans, strict=True)):
        if kind in OWN_PARTS:
            owners, place = np.unique(device[layout.links[span]], return_inverse=True)
            columns[span] = len(shared.names) + place
            shared = shared._with(OWN_PARTS[kind], term, owners)
    shared = shared._with_columns(layout, columns)
    # Between known positions, an offset that is not shrunk is still as good as a reading.
    spare = _spare(batch, given) - np.isin(shared.names, list(OWN_PARTS.values())).sum()
    widths = _widths(shared, shrunk=spare >= (_FEW_SPARE if batch.is_anchor.all() else 1))
    # Errors that change with direction pass for offsets, and in a self-survey those move the nodes.
    # So there the devices' ranges are taken to differ only beyond doubt.
    differ = devices_differ(widths, shared.names) & ~batch.is_anchor.all()
    return replace(
        shared,
        widths=widths,
        prior=AS_GOOD * differ,
        unit=shared.unit * (shared.names != "scale"),
        largest=np.full(shared.largest.shape, np.inf),
    )


def devices_differ(widths: Array, names: Array) -> Array:
    """(h,): the hypotheses under which devices have range offsets of their own to speak of."""
    return np.asarray((widths[:, names == OWN_PARTS["range"]] > min(_OWN_WIDTHS)).any(axis=1))


def _widths(shared: Shared, shrunk: bool) -> Array:
    """(h, k). It takes spare readings to tell the devices' spread from noise, and so to shrink."""
    own = [shared.names == name for name in OWN_PARTS.values() if name in shared.names]
    common = shared.names == "offset"
    if not shrunk:
        return np.asarray(FLAT_PRIOR * np.any([shared.path_loss, common, *own], axis=0)[None])
    choices = [
        np.outer([FLAT_PRIOR], shared.path_loss),
        *(np.outer(_OWN_WIDTHS, parts) for parts in own),
    ]
    if common.any():
        choices.append(np.outer(_COMMON_WIDTHS, common))
    return np.asarray(np.sum(list(itertools.product(*choices)), axis=1))


def _spare(batch: Batch, given: Problem) -> int:
    """Readings beyond those that the positions need."""
    spare = spare_rows(given)[0].sum() + np.count_nonzero(
        given.weight[0, given.layout.row_part < 0]
    )
    if not batch.is_anchor.any():
        freedom = Freedom.of(batch)
        spare += freedom.slides + freedom.turns * (freedom.turns - 1) // 2
    return int(spare)
