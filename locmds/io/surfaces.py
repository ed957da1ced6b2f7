"""Surfaces from files and from short descriptions."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from locmds.errors import InputError
from locmds.io.text import PathLike, naming, read_text
from locmds.surfaces.base import Surface
from locmds.surfaces.mesh import Mesh
from locmds.surfaces.shapes import Cylinder, Plane, Sphere, named_shape
from locmds.surfaces.terrain import Terrain

_MESHES = (".obj", ".ply", ".stl", ".off")
_EXTRA = 'reading this needs the extra "mesh": in the locmds folder, run pip install ".[mesh]"'


def read_surface(source: PathLike, cell: Any = None) -> Surface:
    """A mesh or terrain file, or one of plane, wgs84, sphere:RADIUS and cylinder:RADIUS.

    `cell` is the cell size of a plain array (.npy), whose first row is its southernmost.
    """
    if shape := named_shape(str(source)):
        return shape
    suffix = Path(source).suffix.lower()
    if suffix in _MESHES:
        return read_mesh(source)
    with naming(source):
        if suffix in (".asc", ".txt", ".grd"):
            return _esri_ascii(source)
        if suffix in (".tif", ".tiff"):
            return _geotiff(source)
        if suffix != ".npy":
            raise InputError(f"a surface's file ends in {', '.join(_MESHES)}, .asc, .tif or .npy")
        if cell is None:
            raise InputError("a plain array needs its cell size")
        return Terrain(_parsed(np.load, source), cell)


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


def read_mesh(path: PathLike) -> Mesh:
    with naming(path):
        if Path(path).suffix.lower() not in _MESHES:
            raise InputError(f"a mesh's file ends in {', '.join(_MESHES)}")
        try:
            import trimesh
        except ImportError:
            raise InputError(_EXTRA) from None
        options = {"process": False, "maintain_order": True, "skip_materials": True}
        loaded = _parsed(lambda name: trimesh.load_mesh(name, **options), path)
        return Mesh(loaded.vertices, loaded.faces)


def _parsed(parse: Any, path: PathLike) -> Any:
    try:
        Path(path).stat()
        return parse(str(path))
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    except MemoryError:
        raise
    except Exception as error:  # these parsers raise whatever a damaged file leads them to
        raise InputError(f"cannot read the file: {error}") from None


def _esri_ascii(path: PathLike) -> Terrain:
    words = read_text(path, "bytes of table").lower().replace(",", ".").split()
    header: dict[str, float] = {}
    try:
        while words[2 * len(header)][0].isalpha() and words[2 * len(header)] not in (
            "nan",
            *header,
        ):
            header[words[2 * len(header)]] = float(words[2 * len(header) + 1])
        heights = np.array(words[2 * len(header) :], float)
        shape = int(header["nrows"]), int(header["ncols"])
        cell = [header[f"d{axis}" if f"d{axis}" in header else "cellsize"] for axis in "xy"]
        origin = [
            header[f"{axis}llcenter"]
            if f"{axis}llcenter" in header
            else header[f"{axis}llcorner"] + size / 2
            for axis, size in zip("xy", cell, strict=True)
        ]
    except KeyError as error:
        raise InputError(f"the header of an ESRI ASCII grid needs {error}") from None
    except (IndexError, OverflowError, ValueError) as error:
        raise InputError(f"this is not an ESRI ASCII grid: {error}") from None
    if heights.size != math.prod(shape) or min(shape) < 1:
        raise InputError(
            f"the header says {shape[0]} x {shape[1]} heights, but there are {heights.size}"
        )
    heights[heights == header.get("nodata_value", -9999)] = np.nan
    if (
        max(cell) < 0.01
        and max(map(abs, origin)) <= 360
        and np.nanmax(heights, initial=0) > 1000 * max(cell)
    ):
        raise InputError("the cells seem to be in degrees; project the grid to metres first")
    return Terrain(heights.reshape(shape)[::-1], cell, origin)


def _geotiff(path: PathLike) -> Terrain:
    try:
        import tifffile
    except ImportError:
        raise InputError(_EXTRA) from None

    def read(name: str) -> tuple[Any, Any, Any]:
        with tifffile.TiffFile(name) as file:
            page = file.pages.first
            return page.asarray(), file.geotiff_metadata or {}, page.tags.valueof("GDAL_NODATA")

    stored, keys, no_data = _parsed(read, path)
    if "ModelPixelScale" not in keys or "ModelTiepoint" not in keys or stored.ndim != 2:
        raise InputError("expected one band of heights, with north up and a cell size")
    if keys.get("GTModelTypeGeoKey") == 2 or keys.get("ProjLinearUnitsGeoKey", 9001) != 9001:
        raise InputError("the cells are in degrees or feet; project the grid to metres first")
    heights = stored.astype(float)
    if no_data is not None:
        heights[np.isclose(heights, float(no_data), rtol=1e-6, atol=0)] = np.nan
    (dx, dy), (i, j, _, x, y) = keys["ModelPixelScale"][:2], keys["ModelTiepoint"][:5]
    middle = 0.0 if keys.get("GTRasterTypeGeoKey") == 2 else 0.5  # is the tie a point, or a corner?
    return Terrain(
        heights[::-1], (dx, dy), (x + (middle - i) * dx, y - (len(heights) - 1 + middle - j) * dy)
    )


def sample_terrain() -> Terrain:
    """The Jacksboro fault, Tennessee, as matplotlib ships it."""
    from matplotlib.cbook import get_sample_data

    data: Any = get_sample_data("jacksboro_fault_dem.npz")
    return Terrain(data["elevation"][::-1], (74.57, 92.47))
