"""A device log as live fixes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from locmds.device.locator import Locator
from locmds.io.calibrations import Corrections
from locmds.io.logs import Record, device_name
from locmds.io.places import Places
from locmds.models.tilt import level


def fixes(
    records: Iterable[Record],
    nodes: Places | None,
    corrections: Corrections,
    unknown: set[str],
    **options: Any,
) -> Iterator[dict[str, Any]]:
    """A row of the positions table per record. Anchors that nothing places are added to
    `unknown`."""
    known: Mapping[str, Any] = nodes.anchors if nodes else {}
    headings = (
        dict(zip(nodes.ids, nodes.headings, strict=True)) if nodes else {}
    ) | corrections.headings
    tilts = dict(zip(nodes.ids, nodes.tilts, strict=True)) if nodes else {}
    tilts |= corrections.tilts
    dim, last, locator = nodes.coordinates.shape[1] if nodes else 3, None, None
    for epoch, record in enumerate(records):
        places = known or record.places
        tag = device_name(record.tag, places, corrections.ids)
        if epoch == 0:
            corrections.check_ids([*places, *record.readings.keys() - places.keys(), tag])
        if len(unknown) < 20:
            unknown |= record.readings.keys() - places.keys()
        if not (heard := [anchor for anchor in record.readings if anchor in places]):
            continue
        points = [tuple(places[anchor]) for anchor in heard]
        if locator is None or points != last:
            locator, last = Locator(points, **options), points
        ranges, turns, climbs = np.transpose(
            [
                [
                    record.readings[a].get(kind, np.nan)
                    for kind in ("range", "local_azimuth", "elevation")
                ]
                for a in heard
            ]
        )
        ranges -= [corrections.offsets.get(a, 0) + corrections.offsets.get(tag, 0) for a in heard]
        if np.isnan(turns).all():
            fix = locator.fix(ranges)
        else:
            turns, climbs = level(
                np.radians(turns) * [corrections.signs.get(a, 1) for a in heard],
                np.radians(climbs),
                np.array([tilts.get(a, (0.0, 0.0)) for a in heard]),
            )
            turns += [headings.get(a, np.nan) for a in heard]
            fix = locator.fix(ranges, turns, climbs if dim == 3 else None)
        row = {
            "epoch": epoch,
            "id": record.tag,
            **dict(zip("xyz", fix.position.tolist(), strict=False)),
            "status": fix.status,
        }
        for prefix, values in (("sd_", fix.sd), ("other_", fix.other)):
            row |= {
                prefix + axis: value for axis, value in zip("xyz", values.tolist(), strict=False)
            }
        yield row | {
            "set_aside": " ".join(heard[k % len(heard)] for k in np.flatnonzero(fix.set_aside))
        }
