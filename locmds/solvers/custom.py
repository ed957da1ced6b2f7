"""A user's own function as a solver."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.convert import to_network
from locmds.core.estimate import Estimates
from locmds.errors import InputError
from locmds.own_code import load
from locmds.solvers.base import Solver, only

_ABSURD = 1e100  # metres: as good as infinite, since the square of an error must be a number


@dataclass(frozen=True)
class Custom(Solver):
    """`function(network, **options)` returns an (n, d) array, a dict by id, or an Estimate."""

    function: str | Callable[..., Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    folder: Path = Path()  # searched for the module, after the installed ones
    uses: tuple[str, ...] = ()  # the kinds of reading that it gets, if not all

    batched = False

    def load(self) -> Callable[..., Any]:
        return load(self.function, self.folder, "solver")

    def objection(self, kinds: Collection[str], dim: int) -> str | None:
        if self.uses and not any(kind in kinds for kind in self.uses):
            return f"needs {' or '.join(self.uses)} readings"
        return None

    def restricted(self, batch: Batch) -> Batch:
        return only(batch, self.uses) if self.uses else batch

    def place(self, batch: Batch) -> Array:
        return self.prepared(batch)().positions

    def prepared(self, batch: Batch) -> Callable[[], Estimates]:
        function, networks = self.load(), [to_network(batch, k) for k in range(batch.trials)]
        return lambda: Estimates.bare(
            np.stack([self._rows(function(each, **self.options), batch) for each in networks])
        )

    def _rows(self, answer: Any, batch: Batch) -> Array:
        if isinstance(answer, Mapping):
            answer = [answer.get(node, [np.nan] * batch.dim) for node in batch.ids]
        positions = np.asarray(getattr(answer, "positions", answer), float)
        if positions.shape != batch.known.shape[1:]:
            raise InputError(
                f"solver '{self.function}' returned shape {positions.shape}; "
                f"expected {batch.known.shape[1:]}, a row for each of network.ids"
            )
        return np.where((np.abs(positions) < _ABSURD).all(axis=1)[:, None], positions, np.nan)
