"""What every solver is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import ClassVar

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.errors import InputError
from locmds.numerics.graphs import connected_groups


class Solver(ABC):
    """A frozen dataclass whose fields are its options in a scenario."""

    # Each entry lists kinds of reading, or "surface", of which the solver needs at least one.
    needs: ClassVar[tuple[tuple[str, ...], ...]] = ()

    trusts_values: ClassVar[bool] = True  # or only their order, which cannot convict an anchor
    batched: ClassVar[bool] = True  # whether it gains from many trials at once
    range_free: ClassVar[bool] = False  # whether it uses only that a link exists: there is no bound
    libraries: ClassVar[tuple[str, ...]] = ("scipy.special",)  # slow imports that it may need

    @abstractmethod
    def place(self, batch: Batch) -> Array:
        """Positions (trials, n, d), with NaN for a node that the method cannot place."""

    def estimate(self, batch: Batch) -> Estimates:
        """The positions, with whatever else the method knows of them."""
        return Estimates.bare(self.place(batch))

    def restricted(self, batch: Batch) -> Batch:
        """The batch with only what the method uses. It is solved, judged and bounded on that."""
        return batch

    def gives_verdicts(self, batch: Batch) -> bool:
        """Whether its estimates come with statuses and covariances."""
        return False

    def prepared(self, batch: Batch) -> Callable[[], Estimates]:
        """`estimate`, with everything done beforehand that is no part of the method's time."""
        for name in self.libraries:
            import_module(name)
        return partial(self.estimate, batch)

    def objection(self, kinds: Collection[str], dim: int) -> str | None:
        """Why the solver cannot work on these kinds of reading, if it cannot."""
        for choices in self.needs:
            if not any(kind in kinds for kind in choices):
                return (
                    "needs a surface"
                    if "surface" in choices
                    else f"needs {' or '.join(choices)} readings"
                )
        return None


class RangeSolver(Solver):
    """It uses the ranges, or else the signal strengths, as straight lines in free space."""

    needs: ClassVar[tuple[tuple[str, ...], ...]] = (("range", "rss"),)
    cooperative: ClassVar[bool] = True  # whether it uses links between two sources

    def restricted(self, batch: Batch) -> Batch:
        kind = "range" if "range" in batch.readings else "rss"
        batch, readings = only(batch, [kind]), batch.readings[kind]
        if not self.cooperative and (peers := ~batch.is_anchor[readings.links].any(axis=1)).any():
            readings = replace(readings, value=np.where(peers, np.nan, readings.value))
            batch = replace(batch, readings={kind: readings})
        return replace(batch, surface=None, geodesic=False) if batch.surface else batch


def only(batch: Batch, kinds: Collection[str]) -> Batch:
    """With no other kinds of reading. It is the same object if it had none."""
    kept = {kind: readings for kind, readings in batch.readings.items() if kind in kinds}
    return batch if len(kept) == len(batch.readings) else replace(batch, readings=kept)


def where_linked(batch: Batch, positions: Array) -> Array:
    """With NaN for a source that no chain of readings joins to an anchor, or without anchors to
    the largest group. A map of all nodes puts those anywhere."""
    readings = batch.readings["range" if "range" in batch.readings else "rss"]
    group = connected_groups(readings.links, readings.present * 1.0, np.ones(batch.nodes, bool))
    if not group.any():
        return positions
    counts, trials = np.zeros(group.shape), np.arange(batch.trials)[:, None]
    if batch.is_anchor.any():
        counts[trials, group[:, batch.is_anchor]] = 1
        kept = counts[trials, group] > 0
    else:
        np.add.at(counts, (trials, group), 1)
        kept = group == counts.argmax(axis=1, keepdims=True)
    return np.where(kept[:, :, None], positions, np.nan)


def check_anchor_count(batch: Batch, name: str, least: int) -> None:
    if batch.is_anchor.sum() < least:
        raise InputError(f"the solver {name} needs {f'{least} ' * (least > 1)}anchors")
