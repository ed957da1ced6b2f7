"""What every solver is."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.estimate import Estimates


class Solver(ABC):
    """A frozen dataclass whose fields are its options in a scenario."""

    # Each entry lists kinds of reading, or "surface", of which the solver needs at least one.
    needs: ClassVar[tuple[tuple[str, ...], ...]] = ()

    trusts_values: ClassVar[bool] = True  # or only their order, which cannot convict an anchor
    batched: ClassVar[bool] = True  # whether it gains from many trials at once

    @abstractmethod
    def place(self, batch: Batch) -> Array:
        """Positions (trials, n, d), with NaN for a node that the method cannot place."""

    def estimate(self, batch: Batch) -> Estimates:
        """The positions, with whatever else the method knows of them."""
        return Estimates.bare(self.place(batch))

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
