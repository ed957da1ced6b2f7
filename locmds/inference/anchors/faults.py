"""What may be wrong with an anchor, and the batch in which it is put right."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.noise.model import NoiseModel, Setting
from locmds.problem.problem import Problem


class Fault(NamedTuple):
    """An anchor is elsewhere; two have each other's place; or one's readings fit no place."""

    cause: Literal["moved", "swapped", "faulty"]
    anchors: tuple[int, ...]
    place: Array | None = None  # of one that has moved
    with_frames: bool = False  # whether a swapped pair have each other's heading and tilt too


Hypothesis = tuple[Fault, ...]


def accused(faults: Iterable[Fault], cause: str | None = None) -> list[int]:
    """The anchors that have this fault, or any."""
    return [node for fault in faults if cause in (None, fault.cause) for node in fault.anchors]


def rows_at(links: Array, nodes: list[int]) -> Array:
    """Whether each link (m,) ends at one of the nodes."""
    return np.asarray((links[:, :, None] == np.array(nodes, int)).any(axis=(1, 2)))


def mended(batch: Batch, faults: Iterable[Fault]) -> Batch:
    """One trial. An anchor that has moved is known only to about a link's length, so its readings
    place it, and its neighbours inherit the doubt. A faulty one loses its readings."""
    known, heading, readings = batch.known.copy(), batch.heading.copy(), batch.readings
    sigma = batch.anchor_sigma * np.ones(batch.nodes)
    tilt = None if batch.tilt is None else batch.tilt.copy()
    for fault in faults:
        nodes = list(fault.anchors)
        if fault.cause == "moved":
            known[0, nodes], sigma[nodes] = fault.place, batch.size[0, 0]
        elif fault.cause == "swapped":
            for pose in (known, heading, tilt) if fault.with_frames else (known,):
                if pose is not None:
                    pose[0, nodes] = pose[0, nodes[::-1]]
        else:
            readings = {
                kind: replace(r, value=np.where(rows_at(r.links, nodes), np.nan, r.value))
                for kind, r in readings.items()
            }
    return replace(
        batch, known=known, heading=heading, tilt=tilt, readings=readings, anchor_sigma=sigma
    )


def all_misses(unmended: Problem, model: NoiseModel, setting: Setting) -> Array:
    """Each reading (trials, m) less its prediction and the shared errors, even one that the fit
    has lacked because its anchor is faulty."""
    target = np.where(model.present[:, :, None], model.given.target, unmended.target)
    core = replace(model, given=replace(model.given, target=target)).core(setting)
    return core.residuals(setting.state) * model.stretch(setting)[:, core.layout.term_of]
