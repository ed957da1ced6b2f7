"""Surfaces from files and from short descriptions."""

from pathlib import Path
from typing import Any

import numpy as np

from locmds.errors import InputError
from locmds.io.meshes import MESHES, read_mesh
from locmds.io.rasters import ASCII_GRIDS, TIFFS, read_raster
from locmds.io.text import PathLike, naming
from locmds.surfaces.base import Surface
from locmds.surfaces.shapes import Cylinder, Plane, Sphere, named_shape
from locmds.surfaces.terrain import Terrain


def read_surface(source: PathLike, cell: Any = None) -> Surface:
    """A mesh or terrain file, or one of plane, wgs84, sphere:RADIUS and cylinder:RADIUS.

    `cell` is the cell size of a plain array (.npy), whose first row is its southernmost.
    """
    if shape := named_shape(str(source)):
        return shape
    suffix = Path(source).suffix.lower()
    if suffix in MESHES:
        return read_mesh(source)
    with naming(source):
        if suffix in (*TIFFS, *ASCII_GRIDS):
            return read_raster(source)
        if suffix != ".npy":
            raise InputError(f"a surface's file ends in {', '.join(MESHES)}, .asc, .tif or .npy")
        if cell is None:
            raise InputError("a plain array needs its cell size")
        try:
            heights = np.asarray(np.load(source), float)
        except (OSError, EOFError, TypeError, ValueError) as error:
            raise InputError(f"cannot read an array of heights: {error}") from None
        return Terrain(heights, cell)


def surface_of(ground: Any, folder: Path) -> Surface:
    """The surface that a scenario's `Ground` describes. Its file is found from `folder`."""
    if ground.file is None:
        return (
            Sphere(ground.sphere)
            if ground.sphere
            else Plane(*ground.plane)
            if ground.plane
            else Cylinder(*ground.cylinder)
        )
    if ground.file == "sample_terrain":
        surface: Surface = sample_terrain()
    else:
        surface = read_surface(
            folder / ground.file if Path(ground.file).suffix else ground.file, ground.cell
        )
    if ground.window and not isinstance(surface, Terrain):
        raise InputError("only terrain takes a window")
    return (
        surface.cropped(*ground.window)
        if isinstance(surface, Terrain) and ground.window
        else surface
    )


def sample_terrain() -> Terrain:
    """The Jacksboro fault, Tennessee, as matplotlib ships it."""
    from matplotlib.cbook import get_sample_data

    data: Any = get_sample_data("jacksboro_fault_dem.npz")
    return Terrain(data["elevation"][::-1], (74.57, 92.47))
