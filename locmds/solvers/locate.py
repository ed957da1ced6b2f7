"""Positions for one network."""

from typing import Any

import numpy as np

from locmds.analysis.verdicts import judged_by
from locmds.core.convert import to_batch
from locmds.core.estimate import Estimate, Status
from locmds.core.network import Network
from locmds.errors import InputError
from locmds.likelihood.build import heading_nodes
from locmds.solvers.ml import MaximumLikelihood
from locmds.solvers.registry import make_solver

_STATUSES = np.array(list(Status), dtype=object)


def locate(network: Network, solver: Any = "ml") -> Estimate:
    """Estimate the unknown nodes' positions, with a covariance and a status for each.

    `solver` is a name, {name: {option: value}}, "package.module:function" or a function.
    """
    label, method = make_solver(solver)
    if objection := method.objection(
        [*network.readings, *["surface"] * bool(network.surface)], network.dim
    ):
        raise InputError(f"solver {label} {objection}")
    batch, epochs = to_batch(network)
    if isinstance(method, MaximumLikelihood):
        found = method.estimate(batch)
    else:
        found = judged_by(MaximumLikelihood().estimate(batch), batch, method.place(batch))
    estimate = Estimate(
        ids=list(batch.ids),
        positions=found.positions[0],
        covariance=found.covariance[0],
        status=_STATUSES[found.status[0]],
        other=found.other[0],
        headings=found.heading[0],
        heading_sd=np.sqrt(found.heading_variance[0]),
        estimated_headings=bool(np.isnan(batch.heading[0, heading_nodes(batch)]).any()),
        epochs=epochs,
    )
    if not batch.is_anchor.any():
        estimate.findings.append("No anchors: the positions are right up to a rigid motion.")
    if (np.isfinite(estimate.positions) & np.isnan(estimate.sd)).any():
        estimate.findings.append(
            "The standard deviations are empty: no reading is redundant and no sigma was stated."
        )
    return estimate
