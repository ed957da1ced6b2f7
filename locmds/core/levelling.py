"""The bearings of tilted devices in the level frame, for methods that work on edge vectors."""

from dataclasses import replace

import numpy as np

from locmds.core.batch import Batch
from locmds.models.noise import VonMises
from locmds.models.tilt import level

_STEEPEST = 0.05  # the cosine of an elevation beyond which an azimuth says next to nothing


def levelled(batch: Batch) -> Batch:
    """The batch that level devices would have read.

    An azimuth's sigma grows as 1 / cos(elevation), since it has no meaning straight up or down.
    """
    if not batch.tilted:
        return batch
    turns, tilt = batch.readings["local_azimuth"], batch.tilt_of("local_azimuth")
    readings, own_climb = dict(batch.readings), np.full(turns.value.shape, np.nan)
    if climbs := batch.readings.get("elevation"):
        partner = batch.same_link("local_azimuth", "elevation")
        own_climb = np.where(partner >= 0, climbs.value[:, partner], np.nan)
        own_turn = turns.value[:, batch.same_link("elevation", "local_azimuth")]
        own_tilt = batch.tilt_of("elevation")
        value = level(own_turn, climbs.value, own_tilt)[1]
        readings["elevation"] = replace(
            climbs, value=np.where(own_tilt.any(axis=2), value, climbs.value)
        )
    turn, climb = level(turns.value, own_climb, tilt)
    wider = 1 / np.maximum(np.cos(np.nan_to_num(climb) * tilt.any(axis=2)), _STEEPEST)
    readings["local_azimuth"] = replace(
        turns,
        value=turn,
        noise=turns.noise and VonMises(turns.noise.sigma * wider),
        relative_variance=turns.relative_variance * wider**2,
    )
    return replace(batch, readings=readings, tilt=None)
