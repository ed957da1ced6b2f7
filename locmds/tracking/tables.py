"""What was fitted to a run, and the health of its devices."""

from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.convert import Conversion
from locmds.inference.devices import counts_table
from locmds.inference.findings import named_noise
from locmds.models.signal import per_neper
from locmds.problem.build import path_loss_guess
from locmds.tracking.fit import sigmas
from locmds.tracking.pipeline import Tracks
from locmds.tracking.posterior import Posterior
from locmds.tracking.scale import rescaling


def fitted_noise(tracks: Tracks) -> dict[str, float]:
    fit, run = tracks.fit, tracks.fit.unknowns.run
    widened = np.array([law.variance.max() > 1 for law in fit.laws])
    sigma = np.where(run.batch.fitted | widened, sigmas(fit), np.nan)
    found = named_noise(run.batch, fit.shared, fit.errors, sigma, 0.0)
    if len(fit.values.wheels):
        scale, drift, *_ = fit.values.wheels[0]
        if (factor := rescaling(fit)[0]) != 1:
            found["range scale"] = 1 / factor - 1
        errors = {"odometry scale": 1 / (factor * (1 + scale)) - 1, "odometry drift": -drift}
        found |= {name: float(value) for name, value in errors.items() if abs(value) > 1e-12}
    return found


def device_table(
    ids: list[Any], conversion: Conversion, tracks: Tracks, posterior: Posterior
) -> dict[str, Array]:
    """The columns that `locate` gives."""
    fit, health, run = tracks.fit, tracks.health, tracks.fit.unknowns.run
    table = counts_table(ids, conversion, run.problem, health.trusts)
    table |= {
        name: np.full(len(ids), np.nan) for name in ("offset", "sd_offset", "moved", "sd_moved")
    }
    shared = fit.shared
    own = np.flatnonzero(
        shared.of_devices
        & (shared.term == shared.term[shared.of_devices].min(initial=len(fit.laws)))
    )
    unit = -per_neper(path_loss_guess(run.batch)[1]) if "gains" in shared.names[own] else 1.0
    table["offset"][run.device[shared.owner[own]]] = unit * fit.errors[own]
    table["sd_offset"][run.device[shared.owner[own]]] = abs(unit) * np.sqrt(
        posterior.moment[own, own]
    )
    heard = run.heard[health.anchors]
    anchors, given = health.anchors[heard], conversion.batch.centred()[0].known[0]
    move = health.move[heard] + (run.problem.layout.positions(fit.values.state) - given)[anchors]
    way = move / (np.linalg.norm(move, axis=1, keepdims=True) + 1e-300)
    table["moved"][run.device[anchors]] = np.linalg.norm(move, axis=1)
    table["sd_moved"][run.device[anchors]] = np.sqrt(
        np.einsum("na,nab,nb->n", way, health.covariance[heard], way)
    )
    return table
