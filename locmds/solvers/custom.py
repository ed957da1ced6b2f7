"""A user's own function as a solver."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.convert import to_network
from locmds.errors import InputError
from locmds.own_code import load
from locmds.solvers.base import Solver


@dataclass(frozen=True)
class Custom(Solver):
    """`function(network, **options)` returns an (n, d) array, a dict by id, or an Estimate."""

    function: str | Callable[..., Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    folder: Path = Path()  # searched for the module, after the installed ones

    batched = False

    def load(self) -> Callable[..., Any]:
        return load(self.function, self.folder, "solver")

    def place(self, batch: Batch) -> Array:
        function, placed = self.load(), np.empty_like(batch.known)
        for trial in range(batch.trials):
            answer = function(to_network(batch, trial), **self.options)
            if isinstance(answer, Mapping):
                answer = [answer.get(node, [np.nan] * batch.dim) for node in batch.ids]
            positions = np.asarray(getattr(answer, "positions", answer), float)
            if positions.shape != placed.shape[1:]:
                raise InputError(
                    f"solver '{self.function}' returned shape {positions.shape}; "
                    f"expected {placed.shape[1:]}, a row for each of network.ids"
                )
            placed[trial] = positions
        return placed
