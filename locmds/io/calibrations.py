"""The file that `calibrate` writes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from locmds.core.network import Network
from locmds.errors import InputError
from locmds.io.tables import Table
from locmds.io.text import PathLike


@dataclass(frozen=True)
class Corrections:
    """By device id."""

    offsets: dict[str, float] = field(default_factory=dict)
    headings: dict[str, float] = field(default_factory=dict)  # radians
    signs: dict[str, float] = field(default_factory=dict)

    def apply(self, network: Network) -> None:
        ids, (first, second) = network.ids, network.links.T
        offsets = np.array([self.offsets.get(node, 0.0) for node in ids])
        if network.range is not None:
            network.range = network.range - offsets[first] - offsets[second]
        if network.local_azimuth is not None:
            network.local_azimuth = (
                network.local_azimuth * np.array([self.signs.get(node, 1.0) for node in ids])[first]
            )
        network.headings = np.array(
            [self.headings.get(*pair) for pair in zip(ids, network.headings, strict=True)]
        )


def read_corrections(path: PathLike | None) -> Corrections:
    if path is None:
        return Corrections()
    table = Table(path, ("id",))
    if "range_offset" not in table and "heading" not in table:
        raise InputError(f"{table.place()}: a calibration has a column range_offset or heading")

    def column(name: str, factor: float = 1.0) -> dict[str, Any]:
        values = (
            table.numbers(name) * factor if name in table else np.full(len(table.lines), np.nan)
        )
        return {node: v for node, v in zip(table.texts("id"), values, strict=True) if v == v}

    if set(column("sign").values()) - {1, -1}:
        raise InputError(f"{table.place(name='sign')}: a sign is 1 or -1")
    return Corrections(column("range_offset"), column("heading", np.pi / 180), column("sign"))
