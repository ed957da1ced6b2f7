"""What was fitted to a run, and the health of its devices."""

from dataclasses import replace
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.convert import Conversion
from locmds.inference.devices import counts_table
from locmds.inference.findings import named_noise
from locmds.inference.residuals import Residuals
from locmds.models.geometry import wrap
from locmds.models.signal import per_neper
from locmds.problem.build import heading_nodes, likelihood, path_loss_guess
from locmds.tracking.fit import Fit
from locmds.tracking.pipeline import Tracks
from locmds.tracking.posterior import Posterior
from locmds.tracking.scale import rescaling

_CLEARLY_WIDER = 1.2  # of a variance


def fitted_noise(fit: Fit) -> dict[str, float]:
    """By name. A stated sigma is among them if the readings show a clearly larger one."""
    wider = np.array([law.variance.max() > _CLEARLY_WIDER for law in fit.laws])
    shown = (fit.run.batch.fitted | wider) & (fit.freedom > 1)
    found = named_noise(
        fit.run.batch, fit.shared, fit.errors, np.where(shown, fit.sigmas, np.nan), 0
    )
    if len(fit.values.wheels):
        (scale, drift, *_), (factor, _) = fit.values.wheels[0], rescaling(fit)
        if factor != 1:
            found["range scale"] = 1 / factor - 1
        else:
            found["odometry scale"] = float(1 / (1 + scale) - 1)
        found["odometry drift"] = float(-drift)
    return found


def static_headings(fit: Fit, posterior: Posterior) -> tuple[Array, Array]:
    """The static nodes' headings (s,), and the sd of each that was fitted."""
    run, nodes = fit.run, heading_nodes(fit.run.batch)
    heading, sd = run.batch.heading[0, : run.statics].copy(), np.full(run.statics, np.nan)
    entries = run.problem.layout.free.size + 1 + np.arange(len(nodes))
    sought = (nodes < run.statics) & (fit.unknowns.columns.state[entries] >= 0)
    heading[nodes[sought]] = wrap(fit.values.state[entries[sought]])
    sd[nodes[sought]] = np.sqrt(posterior.of_offsets(fit.unknowns.columns.state[entries[sought]]))
    return heading, sd


def residuals_of(given: Batch, tracks: Tracks) -> Residuals:
    """`given` has the readings of faulty anchors too."""
    problem, (misses, trusts, weight) = tracks.fit.run.problem, tracks.health
    if not weight.all():
        whole, state = replace(problem, target=likelihood(given).target), tracks.fit.state
        misses = misses + (whole.residuals(state) - problem.residuals(state))[0]
    return Residuals(misses, trusts)


def device_table(
    ids: list[Any], conversion: Conversion, tracks: Tracks, posterior: Posterior
) -> dict[str, Array]:
    """With the columns that `locate` gives."""
    fit, moves, run = tracks.fit, tracks.moves, tracks.fit.run
    offset, moved = np.full((2, 2, len(ids)), np.nan)
    for name in ("gains", "device offsets"):
        if len(own := np.flatnonzero((fit.shared.names == name) & (fit.errors != 0))):
            unit = -per_neper(path_loss_guess(run.batch)[1]) if name == "gains" else 1.0
            sd = abs(unit) * np.sqrt(posterior.moment[own, own])
            offset[:, run.devices[fit.shared.owner[own]]] = unit * fit.errors[own], sd
    given, heard = conversion.batch.centred()[0].known[0], run.heard[moves.anchors]
    move = moves.move + (run.problem.layout.positions(fit.values.state) - given)[moves.anchors]
    distance = np.linalg.norm(move, axis=1)
    way = move / (distance[:, None] + 1e-300)
    sd = np.sqrt(np.einsum("na,nab,nb->n", way, moves.covariance, way))
    moved[:, run.device[moves.anchors[heard]]] = distance[heard], sd[heard]
    table = counts_table(ids, conversion, run.problem, tracks.health.trusts)
    return table | dict(
        zip(("offset", "sd_offset", "moved", "sd_moved"), (*offset, *moved), strict=True)
    )
