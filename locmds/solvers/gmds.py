"""Generalised MDS (Bronstein, Bronstein and Kimmel, 2006): least stress on a surface."""

from dataclasses import dataclass

from locmds.core.batch import Batch
from locmds.solvers.base import only
from locmds.solvers.ml import MaximumLikelihood


@dataclass(frozen=True)
class Gmds(MaximumLikelihood):
    """The weighted stress of the ranges is their likelihood, so this is `ml` without the angles."""

    needs = (("range",), ("surface",))

    def restricted(self, batch: Batch) -> Batch:
        return super().restricted(only(batch, ["range"]))
