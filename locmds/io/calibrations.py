"""The file that `calibrate` writes."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.core.network import Network
from locmds.errors import InputError, listed
from locmds.io.tables import Table
from locmds.io.text import PathLike
from locmds.models.signal import PathLoss

CORRECTIONS = ("range_offset", "heading", "rss_gain", "rss_p0")  # a file has one at least


@dataclass(frozen=True)
class Corrections:
    """By device id. Angles are radians."""

    path: PathLike | None = None
    ids: list[str] = field(default_factory=list)
    offsets: dict[str, float] = field(default_factory=dict)
    headings: dict[str, float] = field(default_factory=dict)
    signs: dict[str, float] = field(default_factory=dict)
    tilts: dict[str, tuple[float, float]] = field(default_factory=dict)
    gains: dict[str, float] = field(default_factory=dict)
    path_loss: PathLoss = field(default_factory=PathLoss)

    def check_ids(self, devices: Collection[str]) -> None:
        """Refuse a calibration that would correct nothing."""
        if self.path is None or set(self.ids) & set(devices):
            return
        cause = "Is it of another site?"
        if set(map(_bare_id, self.ids)) & set(map(_bare_id, devices)):
            cause = "They differ in case or in leading zeros, which a spreadsheet may have dropped."
        raise InputError(
            f"{self.path}: none of its ids ({listed(self.ids)}) is one of the devices "
            f"({listed(devices)}). {cause}"
        )

    def apply(self, network: Network) -> None:
        """A heading or a tilt replaces that of the nodes file. A stated path loss stands."""
        self.check_ids(network.ids)
        ids, links = network.ids, network.links

        def by_node(values: dict[str, Any], others: Any) -> Array:
            return np.array([values.get(*pair) for pair in zip(ids, others, strict=True)])

        zeros = np.zeros(len(ids))
        if network.range is not None:
            network.range = network.range - by_node(self.offsets, zeros)[links].sum(axis=1)
        if network.rss is not None:
            network.rss = network.rss - by_node(self.gains, zeros)[links].sum(axis=1)
        if network.local_azimuth is not None:
            network.local_azimuth = (
                network.local_azimuth * by_node(self.signs, zeros + 1)[links[:, 0]]
            )
        network.headings = by_node(self.headings, network.headings)
        network.tilts = by_node(self.tilts, network.tilts)
        network.check_tilts()
        # The two were fitted together, so one does not suit another value of the other.
        if network.path_loss == PathLoss():
            network.path_loss = self.path_loss


def _bare_id(name: str) -> str:
    return name.lower().removeprefix("0x").lstrip("0")


def read_corrections(path: PathLike | None) -> Corrections:
    if path is None:
        return Corrections()
    table = Table(path, ("id",))
    if not any(name in table for name in CORRECTIONS):
        raise InputError(
            f"{table.place()}: a calibration has a column range_offset, heading or rss_gain"
        )
    ids, degree = table.texts("id"), np.pi / 180

    def column(name: str, factor: float = 1.0) -> dict[str, Any]:
        values = table.numbers(name) * factor if name in table else np.full(len(ids), np.nan)
        return {node: v for node, v in zip(ids, values, strict=True) if v == v}

    def constant(name: str) -> float | None:
        if len(values := set(column(name).values())) > 1:
            raise InputError(f"{table.place(name=name)}: it must be the same in every row")
        return float(values.pop()) if values else None

    if set(column("sign").values()) - {1, -1}:
        raise InputError(f"{table.place(name='sign')}: a sign is 1 or -1")
    path_loss = PathLoss(constant("rss_p0"), constant("rss_exponent"))
    if path_loss.exponent is not None and path_loss.exponent <= 0:
        raise InputError(f"{table.place(name='rss_exponent')}: it must be positive")
    pitches, rolls = column("pitch", degree), column("roll", degree)
    return Corrections(
        path,
        ids,
        column("range_offset"),
        column("heading", degree),
        column("sign"),
        {node: (pitches.get(node, 0.0), rolls.get(node, 0.0)) for node in pitches | rolls},
        column("rss_gain"),
        path_loss,
    )
