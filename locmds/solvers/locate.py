"""Positions for one network."""

from dataclasses import replace
from typing import Any

import numpy as np

from locmds.core.batch import Batch
from locmds.core.convert import to_batch
from locmds.core.estimate import Estimate, Estimates, Status
from locmds.core.network import Network
from locmds.errors import InputError
from locmds.inference.devices import device_table
from locmds.inference.far_sources import far_sources
from locmds.inference.findings import findings, fitted_noise, wrong_anchors
from locmds.inference.mistakes import likely_mistakes
from locmds.inference.residuals import Residuals, residual_table
from locmds.inference.verdicts import condemned, judged_by
from locmds.inference.walls import wall_table
from locmds.problem.build import heading_nodes
from locmds.solvers.base import Solver
from locmds.solvers.geographic import on_the_earth
from locmds.solvers.ml import MaximumLikelihood
from locmds.solvers.registry import make_solver

_STATUSES = np.array(list(Status), dtype=object)


def locate(network: Network, solver: Any = "ml") -> Estimate:
    """Estimate the unknown nodes' positions, with a covariance and a status for each.

    `solver` is a name, {name: {option: value}}, "package.module:function" or a function.
    """
    if not isinstance(network, Network):
        raise InputError(
            f"locate takes a Network, not a {type(network).__name__}. For files, use "
            "locmds.locate(locmds.read_network(measurements, nodes))."
        )
    label, method = make_solver(solver)
    if objection := method.objection(
        [*network.readings, *["surface"] * bool(network.surface)], network.dim
    ):
        raise InputError(f"solver {label} {objection}")
    if network.geographic:
        estimate = on_the_earth(network, lambda flat: _solve(flat, method))
    else:
        estimate = _solve(network, method)
    return replace(estimate, findings=wrong_anchors(estimate) + estimate.findings + network.notes)


def as_estimate(batch: Batch, found: Estimates) -> Estimate:
    """Of a batch of one trial."""
    return Estimate(
        ids=list(batch.ids),
        positions=found.positions[0],
        covariance=found.covariance[0],
        status=_STATUSES[found.status[0]],
        other=found.other[0],
        headings=found.heading[0],
        heading_sd=np.sqrt(found.heading_variance[0]),
        faults=found.faults,
    )


def _solve(network: Network, method: Solver) -> Estimate:
    conversion = to_batch(network)
    batch = conversion.batch
    likeliest = method if isinstance(method, MaximumLikelihood) else MaximumLikelihood()
    found = likeliest.estimate(batch)
    mistakes, mistaken = likely_mistakes(found)
    if mistaken:
        found = condemned(batch, found)
    if not method.trusts_values:
        other = np.where(batch.is_anchor[:, None], np.nan, found.other)
        found = replace(found, faults=(), other=other)
    if likeliest is not method:
        found = judged_by(found, batch, method.estimate(_as_mended(batch, found)))
    residuals = Residuals.of(batch, found.solution)
    estimate = replace(
        as_estimate(batch, found),
        estimated_headings=bool(np.isnan(batch.heading[0, heading_nodes(batch)]).any()),
        epochs=conversion.epochs,
        residuals=residual_table(network, conversion, residuals),
        devices=device_table(network.ids, conversion, found.solution, residuals),
        walls=wall_table(found.solution),
        noise=fitted_noise(found.solution),
        faults=() if mistaken else found.faults,
    )
    notes = mistakes or list(far_sources(batch, estimate))
    return replace(estimate, findings=findings(conversion, estimate, found.converged[0]) + notes)


def _as_mended(batch: Batch, found: Estimates) -> Batch:
    """For another solver: each anchor where the readings put it, and none that is faulty."""
    if not found.faults:
        return batch
    solved, elsewhere = found.solution.batch, batch.is_anchor[:, None] & np.isfinite(found.other)
    known = np.where(elsewhere, found.other, batch.known)
    return replace(
        batch, known=known, heading=solved.heading, tilt=solved.tilt, readings=solved.readings
    )
