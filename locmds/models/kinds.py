"""The kinds of reading. Readers, simulator, likelihood and bound all follow from this table."""

from dataclasses import dataclass
from typing import Literal

from locmds.models.geometry import (
    ANGLE_AT_A_NODE,
    ANGLE_BETWEEN_EDGES,
    AZIMUTH,
    ELEVATION,
    LOG_RANGE,
    RANGE,
    Model,
)
from locmds.models.noise import Gaussian, VonMises


@dataclass(frozen=True)
class Kind:
    """reading = model(positions) - offset + noise.

    The sigmas below are in the model's unit, or for a length a share of a typical link.
    """

    model: Model
    unit: Literal["length", "angle", "decibels"]  # in files and in `Network`
    sigma_name: str  # of the column and the option that state its noise
    usual_sigma: float = 0.02  # assumed until one is fitted
    largest_sigma: float = 0.5  # the end of the flat prior on a fitted one
    offset: Literal["heading", "clock"] | None = None  # an unknown of the node that reads
    tilts: bool = False  # whether it can be read in a device's own frame; see models/tilt.py
    reversible: bool = False  # whether it is the same from either end of a link
    can_be_late: bool = False  # whether its outliers are mostly too long
    shared: tuple[str, ...] = ()  # errors that its readings may have in common; see noise/shared.py
    nodes: int = 2  # that one reading depends on

    @property
    def law(self) -> type[Gaussian | VonMises]:
        return VonMises if self.model.angular else Gaussian


KINDS = {
    "range": Kind(
        RANGE,
        "length",
        "range_sigma",
        reversible=True,
        can_be_late=True,
        shared=("scale", "offset", "device offsets"),
    ),
    "azimuth": Kind(AZIMUTH, "angle", "angle_sigma"),
    "local_azimuth": Kind(AZIMUTH, "angle", "angle_sigma", offset="heading", tilts=True),
    "elevation": Kind(ELEVATION, "angle", "angle_sigma", tilts=True),
    # The model is of ln d, so these sigmas are 4 and 16 dB at the usual exponent.
    "rss": Kind(
        LOG_RANGE,
        "decibels",
        "rss_sigma",
        usual_sigma=0.37,
        largest_sigma=1.5,
        reversible=True,
        shared=("exponent", "p0", "gains"),
    ),
    "tdoa": Kind(RANGE, "length", "tdoa_sigma", offset="clock", shared=("scale",)),
    "adoa": Kind(ANGLE_AT_A_NODE, "angle", "angle_sigma", nodes=3),
    "edge_angle": Kind(ANGLE_BETWEEN_EDGES, "angle", "angle_sigma", nodes=4),
}
BETWEEN_EDGES = "adoa", "edge_angle"  # angles between edges that share a node, and that do not
# The columns that name a reading's further nodes: which node each is, and the kinds that need it.
REFERENCES = {"ref": ("third", ("tdoa", *BETWEEN_EDGES)), "ref_from": ("fourth", ("edge_angle",))}
