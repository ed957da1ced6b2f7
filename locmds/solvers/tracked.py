"""`track` as a solver of a study, whose batch has a node for each source and round."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.convert import to_network
from locmds.core.estimate import Estimates, Status
from locmds.core.network import Network
from locmds.solvers.base import Solver


@dataclass(frozen=True)
class Smoother(Solver):
    causal: ClassVar[bool] = False
    batched: ClassVar[bool] = False
    libraries: ClassVar[tuple[str, ...]] = (*Solver.libraries, "locmds.solvers.track")

    def place(self, batch: Batch) -> Array:
        return self.estimate(batch).positions

    def estimate(self, batch: Batch) -> Estimates:
        from locmds.solvers.track import track

        assert batch.time is not None
        moving = np.flatnonzero(~batch.is_anchor)
        path = track(timed_network(batch), at=np.unique(batch.time[moving]), causal=self.causal)
        assert path.times is not None
        row_of = {key: row for row, key in enumerate(zip(path.ids, path.times, strict=True))}
        rows = [row_of[batch.ids[node], batch.time[node]] for node in moving.tolist()]
        found = Estimates.bare(batch.known.copy())
        found.status[0, batch.is_anchor] = Status.ANCHOR.code
        found.status[0, moving] = [status.code for status in path.status[rows]]
        for name in ("positions", "covariance", "other"):
            getattr(found, name)[0, moving] = getattr(path, name)[rows]
        return found

    def gives_verdicts(self, batch: Batch) -> bool:
        return True

    def objection(self, kinds: Collection[str], dim: int) -> str | None:
        return None if "motion" in kinds else "needs a scenario with motion; for a file, use track"


@dataclass(frozen=True)
class Filter(Smoother):
    causal: ClassVar[bool] = True


def timed_network(batch: Batch) -> Network:
    """The first trial, with one node for all the rounds of a source, and a time for each link."""
    assert batch.time is not None
    network = to_network(batch, 0)
    network.time, network.ids = (
        np.fmax(*batch.time[network.links].T),
        list(dict.fromkeys(batch.ids)),
    )
    number = {node: k for k, node in enumerate(network.ids)}
    merged = np.array([number[node] for node in batch.ids])
    network.links = merged[network.links]
    network.ref = None if network.ref is None else merged[network.ref]
    for name in ("known", "headings", "tilts", "anchor_sigma"):  # the first round comes first
        setattr(network, name, getattr(network, name)[: len(number)])
    return network
