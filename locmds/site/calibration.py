"""Each device's offset, gain and mounting, with a self-survey if need be."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.batch import Batch
from locmds.core.convert import to_batch
from locmds.core.network import Network
from locmds.errors import InputError, listed
from locmds.inference.findings import wrong_anchors
from locmds.limits import check_limit
from locmds.noise.calibrating import OWN_PARTS
from locmds.site.offsets import Offsets, Survey, survey
from locmds.site.orientation import UNKNOWN, Sightings, orientation
from locmds.solvers.locate import as_estimate

_METRES_PER_NS, _METRES_PER_TICK = 0.299792458, 4.6918e-3  # the tick is the DW1000's
_COLUMNS = {"range": "range_offset", "rss": "rss_gain"}
_DECIMALS = 9  # of a metre: what lies below is the rounding of the turn into the frame


@dataclass(frozen=True)
class Calibration:
    table: dict[str, Any]  # a row per device, as the calibration file has it
    findings: list[str]


def calibrate(network: Network) -> Calibration:
    """range = distance + offset + offset, rss = path loss + gain + gain, and each direction
    finder's heading, pitch, roll and the sign of its azimuths."""
    if (
        network.geographic
        or network.surface
        or not network.readings.keys() & {*OWN_PARTS, "local_azimuth"}
    ):
        raise InputError(
            "calibrate needs ranges, RSS or local azimuths, between nodes in x, y and z"
        )
    batch, findings = to_batch(network).batch, list[str]()
    number = {node: k for k, node in enumerate(network.ids)}
    device = np.array([number[node] for node in batch.ids])
    table: dict[str, Any] = {"id": network.ids}
    positions = batch.known[0]
    if batch.readings.keys() & OWN_PARTS:
        check_limit("devices to calibrate", len(network.ids), "the network")
        surveyed = survey(_without_own_frames(batch))
        table |= _offset_columns(surveyed, device, len(network.ids))
        findings += surveyed.mistakes or _findings(surveyed, batch)
        positions = positions if surveyed.mistakes else _positions(surveyed, batch, device)
    if "local_azimuth" in batch.readings:
        table |= _orientation_columns(network, batch, device, positions, findings)
    fixed = network.is_static | (network.epoch is None)
    if (fixed & ~network.is_anchor).any():
        places = np.full(network.known.shape, np.nan)
        places[device[fixed[device]]] = positions[fixed[device]]
        table |= dict(zip("xyz", places.T, strict=False))
    return Calibration(table, findings)


def _without_own_frames(batch: Batch) -> Batch:
    """Angles cannot help to place the nodes before their device's mounting is known."""
    if "local_azimuth" not in batch.readings:
        return batch
    kinds = [kind for kind in batch.readings if kind not in ("local_azimuth", "elevation")]
    return replace(batch, readings={kind: batch.readings[kind] for kind in kinds})


def _positions(surveyed: Survey, batch: Batch, device: Array) -> Array:
    """As the readings have them, even for a wrong anchor. NaN where an offset hides one."""
    found, first = surveyed.found, next(iter(surveyed.offsets.values()))
    elsewhere = batch.is_anchor[:, None] & np.isfinite(found.other[0])
    positions = np.where(elsewhere, found.other[0], found.positions[0]).round(_DECIMALS) + 0.0
    positions[np.isin(device, device[first.nodes[first.lost]]) & ~batch.is_anchor] = np.nan
    return np.asarray(positions)


def _offset_columns(surveyed: Survey, device: Array, count: int) -> dict[str, Array]:
    columns: dict[str, Array] = {}
    for kind, offsets in surveyed.offsets.items():
        value, sd = np.full((2, count), np.nan)
        value[device[offsets.nodes]], sd[device[offsets.nodes]] = offsets.value, offsets.sd
        columns |= {_COLUMNS[kind]: value, f"sd_{_COLUMNS[kind]}": sd}
        if kind == "range":
            # A two-way range is long by half of each end's TX and RX delays together.
            columns["antenna_delay_ns"] = value / _METRES_PER_NS
            columns["dw1000_ticks"] = value / _METRES_PER_TICK
    columns |= {f"rss_{name}": np.full(count, value) for name, value in surveyed.path_loss.items()}
    return {name: np.full(count, np.nan) for name in columns} if surveyed.mistakes else columns


def _findings(surveyed: Survey, batch: Batch) -> Iterator[str]:
    yield from wrong_anchors(as_estimate(batch, surveyed.found))
    for kind, offsets in surveyed.offsets.items():
        yield from _offset_findings(kind, offsets, batch)
    if surveyed.alike:
        yield (
            "The ranges show no clear difference between the devices, so their offsets are drawn "
            "together. More links between known positions would show smaller ones."
        )


def _offset_findings(kind: str, offsets: Offsets, batch: Batch) -> Iterator[str]:
    what = "offsets" if kind == "range" else "gains"
    if offsets.lost.any():
        names = listed(batch.ids[node] for node in offsets.nodes[offsets.lost])
        yield (
            f"The readings cannot tell the {what} of {names} from their positions. Survey more "
            "nodes, or link more of them."
        )
    if offsets.split.any():
        yield (
            f"Only sums of {what} are known, as no ring of links is odd. They are split evenly: "
            "good for these links" + (", but not as antenna delays." if kind == "range" else ".")
        )


def _orientation_columns(
    network: Network, batch: Batch, device: Array, positions: Array, findings: list[str]
) -> dict[str, Array]:
    turns = batch.readings["local_azimuth"]
    vectors = np.pad(np.diff(positions[turns.links], axis=1)[:, 0], ((0, 0), (0, 3 - batch.dim)))
    climbs, usable = np.full(len(vectors), np.nan), np.linalg.norm(vectors, axis=1) > 0
    if "elevation" in batch.readings:
        partner = batch.same_link("local_azimuth", "elevation")
        climbs = np.where(partner >= 0, batch.readings["elevation"].value[0, partner], np.nan)
    readers, found = device[turns.links[:, 0]], [UNKNOWN] * len(network.ids)
    for finder in np.unique(readers):
        rows = (readers == finder) & usable
        seen = Sightings(vectors[rows], turns.value[0, rows], climbs[rows])
        found[finder] = orientation(seen, network.tilts[finder])
    if unknown := [network.ids[k] for k in np.unique(readers) if found[k] is UNKNOWN]:
        findings.append(
            f"The heading and sign of {listed(unknown)} need known nodes in clearly different "
            "directions."
        )
    angles, sd, signs = map(np.array, zip(*found, strict=True))
    columns: dict[str, Array] = {}
    for k, name in enumerate(["heading", "pitch", "roll"]):
        if name == "heading" or "elevation" in batch.readings:
            columns |= {name: np.degrees(angles[:, k]), f"sd_{name}": np.degrees(sd[:, k])}
    return columns | {"sign": signs}
