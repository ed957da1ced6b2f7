"""Generalised MDS (Bronstein, Bronstein and Kimmel, 2006): least stress on a surface."""

from dataclasses import dataclass, replace

from locmds.core.batch import Batch
from locmds.core.estimate import Estimates
from locmds.solvers.ml import MaximumLikelihood


@dataclass(frozen=True)
class Gmds(MaximumLikelihood):
    """The weighted stress of the ranges is their likelihood, so this is `ml` without the angles."""

    needs = (("range",), ("surface",))

    def estimate(self, batch: Batch) -> Estimates:
        return super().estimate(replace(batch, readings={"range": batch.readings["range"]}))

    def is_default_on(self, batch: Batch) -> bool:
        return batch.readings.keys() == {"range"} and super().is_default_on(batch)
