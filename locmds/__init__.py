"""Positions of a sensor network's nodes from noisy ranges, angles and signal strengths."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from locmds import smds as smds
    from locmds.core.estimate import Estimate as Estimate
    from locmds.core.estimate import Status as Status
    from locmds.core.network import Network as Network
    from locmds.device.locator import Locator as Locator
    from locmds.device.tracker import Tracker as Tracker
    from locmds.errors import InputError as InputError
    from locmds.inference.bound import crlb as crlb
    from locmds.io.floor_plans import read_walls as read_walls
    from locmds.io.matrices import read_matrix as read_matrix
    from locmds.io.networks import read_network as read_network
    from locmds.io.surfaces import read_surface as read_surface
    from locmds.io.surfaces import sample_terrain as sample_terrain
    from locmds.matching.fit import Match as Match
    from locmds.matching.fit import match as match
    from locmds.mds.alignment import procrustes as procrustes
    from locmds.mds.embedding import embed as embed
    from locmds.mds.result import Embedding as Embedding
    from locmds.site.calibration import calibrate as calibrate
    from locmds.solvers.locate import locate as locate
    from locmds.solvers.track import track as track
    from locmds.study.figures import plot_cdf as plot_cdf
    from locmds.study.figures import plot_rmse as plot_rmse
    from locmds.study.figures import plot_trial as plot_trial
    from locmds.study.runner import run as run
    from locmds.study.summary import Study as Study
    from locmds.study.trial import simulate as simulate
    from locmds.surfaces.mesh import Mesh as Mesh
    from locmds.surfaces.shapes import Cylinder as Cylinder
    from locmds.surfaces.shapes import Plane as Plane
    from locmds.surfaces.shapes import Sphere as Sphere
    from locmds.surfaces.shapes import Wgs84 as Wgs84
    from locmds.surfaces.terrain import Terrain as Terrain

__version__ = "0.1.0"

# A name is imported when it is first used, so that the command line starts at once.
_HOMES = {
    "Estimate": "core.estimate",
    "Embedding": "mds.result",
    "InputError": "errors",
    "Network": "core.network",
    "Status": "core.estimate",
    "Study": "study.summary",
    "embed": "mds.embedding",
    "procrustes": "mds.alignment",
    "read_matrix": "io.matrices",
    "locate": "solvers.locate",
    "track": "solvers.track",
    "read_network": "io.networks",
    "read_walls": "io.floor_plans",
    "crlb": "inference.bound",
    "plot_cdf": "study.figures",
    "plot_rmse": "study.figures",
    "plot_trial": "study.figures",
    "run": "study.runner",
    "simulate": "study.trial",
    "Cylinder": "surfaces.shapes",
    "Plane": "surfaces.shapes",
    "Sphere": "surfaces.shapes",
    "Wgs84": "surfaces.shapes",
    "Mesh": "surfaces.mesh",
    "Terrain": "surfaces.terrain",
    "read_surface": "io.surfaces",
    "sample_terrain": "io.surfaces",
    "match": "matching.fit",
    "Match": "matching.fit",
    "Locator": "device.locator",
    "Tracker": "device.tracker",
    "calibrate": "site.calibration",
}
__all__ = [*_HOMES, "smds"]


def __getattr__(name: str) -> Any:
    if name == "smds":
        return import_module("locmds.smds")
    if name not in _HOMES:
        raise AttributeError(f"module 'locmds' has no attribute '{name}'")
    globals()[name] = getattr(import_module(f"locmds.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
