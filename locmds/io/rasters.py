"""Terrain from GeoTIFF and ESRI ASCII grids, in metres or refused with the cause."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.io.text import PathLike, read_text
from locmds.io.units import LENGTHS, known_unit
from locmds.limits import check_memory
from locmds.surfaces.terrain import Terrain

TIFFS, ASCII_GRIDS = (".tif", ".tiff"), (".asc", ".txt", ".grd")
_PROJECT = "project the grid to metres first, for example to its UTM zone with gdalwarp"
_US_FOOT = 1200 / 3937
_HEIGHT_UNITS = LENGTHS | {"foot": 0.3048} | dict.fromkeys(["us survey foot", "ftus"], _US_FOOT)
_TRUE_TO_SCALE = 0.005  # national grids keep within it, and Web Mercator nowhere does
_STEEPEST = 10.0  # mean rise over run: no ground is so steep, but any is if its cells are degrees
_ESRI_NO_DATA = -9999  # where the header names none
_ESRI_HEADER = re.compile(r"(\s*(?!nan)[a-z_]+\s+\S+)*", re.IGNORECASE)


def read_raster(path: PathLike) -> Terrain:
    with _opened(Path(path)) as grid:
        dx, skew_x, west, skew_y, dy, top = grid.transform[:6]
        bands = [band for band in grid.colorinterp if band.name != "alpha"]
        if len(bands) != 1 or grid.transform.is_identity or skew_x or skew_y or dx <= 0:
            raise InputError("expected one band of heights, with north up and a cell size")
        check_memory(32 * grid.width * grid.height, f"{grid.width:,} x {grid.height:,} heights")
        stored = grid.read(1, masked=True).astype(float).filled(np.nan)
        if grid.driver == "AAIGrid" and grid.nodata is None:
            stored[stored == _ESRI_NO_DATA] = np.nan
        heights = (stored * grid.scales[0] + grid.offsets[0]) * _height_unit(grid)
        if grid.crs:
            _check_cells(grid)
        elif max(map(abs, grid.bounds)) <= 361 and _mean_step(heights) > _STEEPEST * dx:
            raise InputError(f"the cells seem to be in degrees; {_PROJECT}")
    south = min(top, top + dy * len(heights))
    origin = west + dx / 2, south + abs(dy) / 2
    return Terrain(heights[::-1] if dy < 0 else heights, (dx, abs(dy)), origin)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The driver is named, since some of GDAL's others follow a file's links elsewhere."""
    import rasterio

    try:
        with warnings.catch_warnings(), ExitStack() as files:
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            if path.suffix.lower() in TIFFS:
                path.stat()
                yield files.enter_context(rasterio.open(path.resolve(), driver="GTiff"))
            else:
                yield _ascii_grid(path, files)
    except rasterio.errors.RasterioError as error:
        kind = "a GeoTIFF" if path.suffix.lower() in TIFFS else "an ESRI ASCII grid"
        cause = re.sub(r"'?/vsimem/\S+ ", "", str(error.__cause__ or error))
        raise InputError(f"cannot read this as {kind}: {cause}") from None
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None


def _ascii_grid(path: Path, files: ExitStack) -> Any:
    """GDAL takes neither UTF-16 nor a byte-order mark, so it gets copies as plain text."""
    from rasterio import MemoryFile

    text = read_text(path, "bytes of table").strip()
    prj = next(filter(Path.exists, map(path.with_suffix, (".prj", ".PRJ"))), None)
    projection = read_text(prj, "bytes of table") if prj else ""
    copy = files.enter_context(MemoryFile(f"{text}\n".encode(), filename="g.asc"))
    if projection:
        files.enter_context(MemoryFile(projection.encode(), Path(copy.name).parent.name, "g.prj"))
    grid = files.enter_context(copy.open(driver="AAIGrid", DATATYPE="Float64"))
    _check_words(text, grid.shape)
    if projection and not grid.crs:
        raise InputError(f"{prj} is not a projection in ESRI's form; save it so, or remove it")
    if re.search(r"zunits\s+feet", projection, re.IGNORECASE):  # which GDAL ignores
        raise InputError(f"{prj} says that the heights are in feet; convert them to metres")
    return grid


def _check_words(text: str, shape: tuple[int, int]) -> None:
    """GDAL reads a word that is no number as 0, and stops short if there are too many."""
    body = _ESRI_HEADER.sub("", text, count=1).lower().replace("nan", "0")
    if odd := re.search(r"[^-+\d.,e\s]\S*|(?<!\S)[-+.,e]+(?!\S)", body, re.ASCII):
        line = text.count("\n") - body.count("\n", odd.start()) + 1
        raise InputError(f"line {line}: '{odd[0]:.40}' is not a number")
    if (count := len(body.split())) != shape[0] * shape[1]:
        raise InputError(f"the header says {shape[0]} x {shape[1]} heights, but there are {count}")


def _height_unit(grid: Any) -> float:
    """Metres up, for each unit of the band."""
    from pyproj import CRS

    for axis in CRS(grid.crs).axis_info[2:] if grid.crs else ():
        return float(axis.unit_conversion_factor) * (-1 if axis.direction == "down" else 1)
    unit = (grid.units[0] or "m").strip().lower()
    if (size := _HEIGHT_UNITS.get(known_unit(unit) or unit)) is None:
        raise InputError(f"the heights are in '{unit}', which is none of {', '.join(LENGTHS)}")
    return size


def _check_cells(grid: Any) -> None:
    """The nodes share the grid's x and y, so a metre of those must be a metre on the ground."""
    from pyproj import CRS, Transformer

    crs: Any = CRS(grid.crs).to_2d()
    if crs.is_geographic or crs.axis_info[0].unit_conversion_factor != 1:
        raise InputError(
            f"the cells' unit is the {crs.axis_info[0].unit_name} ({crs.name}); {_PROJECT}. If the "
            "heights are in feet, convert them too."
        )
    if not crs.is_projected:
        return
    x, y = grid.xy(grid.height // 2, grid.width // 2)
    to_degrees = Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    lon, lat = np.array(to_degrees.transform([x, x + 1, x], [y, y, y + 1]))
    lon, lat = np.degrees([lon, lat]) * crs.geodetic_crs.axis_info[0].unit_conversion_factor
    on_the_ground = crs.get_geod().inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])[2]
    worst = max(on_the_ground, key=lambda metres: abs(metres - 1))
    if abs(worst - 1) > _TRUE_TO_SCALE:
        raise InputError(f"a metre of {crs.name} is {worst:.3f} m on the ground here; {_PROJECT}")


def _mean_step(heights: Array) -> float:
    steps = np.abs(np.concatenate([np.diff(heights, axis=axis).ravel() for axis in (0, 1)]))
    return float(np.nansum(steps) / max(np.isfinite(steps).sum(), 1))
