"""Positions for one network."""

from dataclasses import replace
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.convert import Conversion, to_batch
from locmds.core.estimate import STATUS_OF_CODE, Estimate, Estimates
from locmds.core.network import Network
from locmds.errors import InputError
from locmds.inference.devices import device_table
from locmds.inference.far_sources import far_sources
from locmds.inference.findings import findings, fitted_noise, range_free_findings, wrong_anchors
from locmds.inference.mistakes import likely_mistakes
from locmds.inference.moving import moving_finding, moving_nodes, with_readings
from locmds.inference.residuals import Residuals, residual_table
from locmds.inference.returned import judged_by
from locmds.inference.verdicts import condemned
from locmds.inference.walls import wall_table
from locmds.problem.build import heading_nodes
from locmds.solvers.base import Solver
from locmds.solvers.geographic import on_the_earth
from locmds.solvers.ml import MaximumLikelihood
from locmds.solvers.registry import make_solver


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
        estimate = on_the_earth(network, lambda flat: _solve(flat, label, method))
    else:
        estimate = _solve(network, label, method)
    return replace(estimate, findings=wrong_anchors(estimate) + estimate.findings + network.notes)


def as_estimate(batch: Batch, found: Estimates) -> Estimate:
    """Of a batch of one trial."""
    return Estimate(
        ids=list(batch.ids),
        positions=found.positions[0],
        covariance=found.covariance[0],
        status=STATUS_OF_CODE[found.status[0]],
        other=found.other[0],
        headings=found.heading[0],
        heading_sd=np.sqrt(found.heading_variance[0]),
        faults=found.faults,
    )


def _solve(network: Network, label: str, method: Solver) -> Estimate:
    """A tag that moved has no one position, and its readings must not bend those of the rest."""
    conversion = to_batch(network)
    moved = moving_nodes(network, conversion, MaximumLikelihood().estimate)
    estimate = _fit(network, conversion, label, method, doomed=bool(moved.any()))
    if not moved.any():
        return estimate
    rest = with_readings(network, np.logical_not(moved[conversion.ends].any(axis=1)))
    kinds = [*rest.readings, *["surface"] * bool(rest.surface)]
    if network.is_anchor.any() and rest.readings and not method.objection(kinds, rest.dim):
        estimate = _fit(rest, to_batch(rest), label, method, kept=(moved, estimate))
    return replace(estimate, findings=[moving_finding(conversion, moved), *estimate.findings])


def _fit(
    network: Network,
    conversion: Conversion,
    label: str,
    method: Solver,
    doomed: bool = False,
    kept: tuple[Array, Estimate] | None = None,
) -> Estimate:
    """No node of a `doomed` network is unique. `kept` has rows (n,) to take from another fit."""
    batch = method.restricted(conversion.batch)
    origins = {kind: conversion.origins[kind] for kind in batch.readings}
    conversion = replace(conversion, batch=batch, origins=origins)
    if method.range_free:
        return _from_links(network, conversion, method.estimate(batch))
    judges = method.gives_verdicts(batch)
    found = (method if judges else MaximumLikelihood()).estimate(batch)
    mistakes, mistaken = ([], True) if doomed else likely_mistakes(batch, found)
    if mistaken:
        found = condemned(batch, found)
    if not method.trusts_values:
        other = np.where(batch.is_anchor[:, None], np.nan, found.other)
        found = replace(found, faults=(), other=other)
    residuals = Residuals.of(batch, found.solution)
    left_out = np.concatenate([~r.present[0] for r in batch.readings.values()])  # no device's fault
    health = residuals._replace(trusts=np.where(left_out, 1, residuals.trusts))
    devices = device_table(network.ids, conversion, found.solution, health)
    solved, model, (setting, assessed), _ = found.solution
    walls = wall_table(solved, model.shared, setting.shared[0], assessed.shared_moment[0])
    noise = fitted_noise(found.solution)
    if not judges:  # it has set no reading aside, and has taken no delay or offset out
        mended = _as_mended(batch, found)
        found = judged_by(found, batch, method.estimate(mended))
        residuals = Residuals.at(batch, mended, found)
        noise, walls = {name: v for name, v in noise.items() if name.endswith("sigma")}, {}
    estimate = replace(
        as_estimate(batch, found),
        estimated_headings=bool(np.isnan(batch.heading[0, heading_nodes(batch)]).any()),
        epochs=conversion.epochs,
        residuals=residual_table(network, conversion, residuals),
        devices=devices,
        walls=walls,
        noise=noise,
        faults=() if mistaken else found.faults,
    )
    if kept:
        for name in ("positions", "covariance", "status", "headings", "heading_sd"):
            getattr(estimate, name)[kept[0]] = getattr(kept[1], name)[kept[0]]
    notes = findings(conversion, estimate, found.converged[0], judges)
    notes += mistakes or far_sources(batch, estimate)
    if unused := [kind for kind in network.readings if kind not in batch.readings]:
        notes.append(f"{label} does not use the {' or '.join(unused)} readings.")
    return replace(estimate, findings=notes)


def _from_links(network: Network, conversion: Conversion, found: Estimates) -> Estimate:
    """No reading's value was used, so there is no fit to describe."""
    batch = conversion.batch
    residuals = Residuals.at(batch, batch, found)
    residuals.trusts[:] = 0
    estimate = as_estimate(batch, found)
    return replace(
        estimate,
        epochs=conversion.epochs,
        residuals=residual_table(network, conversion, residuals),
        devices={"id": np.fromiter(network.ids, object)},
        findings=range_free_findings(estimate),
    )


def _as_mended(batch: Batch, found: Estimates) -> Batch:
    """For another solver: each anchor where the readings put it, and none that is faulty."""
    if not found.faults:
        return batch
    solved, elsewhere = found.solution.batch, batch.is_anchor[:, None] & np.isfinite(found.other)
    known = np.where(elsewhere, found.other, batch.known)
    return replace(
        batch, known=known, heading=solved.heading, tilt=solved.tilt, readings=solved.readings
    )
