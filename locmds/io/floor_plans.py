"""Floor plans from GeoJSON, WKT and DXF files."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from locmds.arrays import Array
from locmds.core.walls import Walls
from locmds.errors import InputError, needs_extra
from locmds.io.text import PathLike, naming, read_text, replacing
from locmds.limits import check_limit

SUFFIXES = (".geojson", ".json", ".wkt", ".txt", ".dxf")
_METRES_IN = {
    "metres": 1.0,
    "millimetres": 0.001,
    "centimetres": 0.01,
    "inches": 0.0254,
    "feet": 0.3048,
}
# By the header's $INSUNITS. 0 is no unit, and 21 the US survey foot, which ezdxf does not convert.
_METRES_IN_DXF = {0: 1, 1: 0.0254, 2: 0.3048, 4: 0.001, 5: 0.01, 6: 1, 7: 1000, 10: 0.9144, 14: 0.1}
_METRES_IN_DXF[21] = 1200 / 3937
_DXF_LINES = ("LINE", "LWPOLYLINE", "POLYLINE", "ARC", "CIRCLE", "ELLIPSE", "SPLINE")
_CHORD_ERROR = 0.01  # metres that a curve's segments may stray from it: less than any wall is thick

_SMALLEST_PLAN = 0.1  # metres across; a building in degrees, or in metres read as mm, is smaller
_SMALLEST_SITE = 5.0  # metres across: a room, however close together its anchors are
# How far the corners of a plan's box lie from those of the anchors' box, in diagonals of the latter
_SAME_BOX, _SIMILAR_BOX, _OTHER_BOX = 0.1, 0.5, 1.0
# A typical wall, in diagonals of the anchors' box: longer than is likely, and than is possible
_LONG_WALL, _ABSURD_WALL = 3.0, 30.0

_log = logging.getLogger(__name__)


def read_walls(path: PathLike, anchors: Any = None) -> Walls:
    """The lines of a GeoJSON, WKT or DXF file, in metres.

    With `anchors` (n, d), a plan that is in other units or lies elsewhere is refused.
    """
    with naming(path):
        suffix, unit = Path(path).suffix.lower(), 1.0
        if suffix == ".dxf":
            lines, unit = _dxf(path)
        elif suffix in (".geojson", ".json"):
            lines = _geojson(read_text(path, "bytes of table"))
        elif suffix in (".wkt", ".txt"):
            lines = _wkt(read_text(path, "bytes of table"))
        else:
            raise InputError(f"a floor plan's file ends in one of {', '.join(SUFFIXES)}")
        walls = Walls.of(lines)
        _check_size(walls)
        if anchors is not None and len(anchors):
            places = np.asarray(anchors, float)[:, :2]
            _check_unit(walls, unit, places, path)
            _check_place(walls, places)
    return walls


def write_walls(path: PathLike, walls: Walls) -> None:
    """As WKT, a wall on each line."""
    lines = shapely.to_wkt([shapely.LineString(line) for line in walls.lines], -1)
    with replacing(path) as temporary:
        temporary.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _geojson(text: str) -> list[Any]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: this is not JSON: {error.msg}") from None
    if not isinstance(document, dict) or "type" not in document:
        raise InputError("this is not GeoJSON: it has no 'type', such as FeatureCollection")
    features = document.get("features", [document])
    if not isinstance(features, list):
        raise InputError("'features' must be a list")
    shapes = []
    for number, feature in enumerate(features, 1):
        try:
            if geometry := feature.get("geometry", feature):  # a feature's may be null
                with np.errstate(invalid="ignore"):
                    shapes.append(shapely.geometry.shape(geometry))
        except (
            shapely.errors.ShapelyError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise InputError(f"feature {number} is not a valid geometry: {error}") from None
    return shapes


def _wkt(text: str) -> list[Any]:
    """One geometry, or several in a row."""
    shapes, line = [], 1
    # Within a geometry, a comma or a bracket follows each closing bracket, and never a word.
    for piece in re.split(r"(?:(?<=\))|(?<=EMPTY))(?=[\s;]*[A-Za-z])", text):
        if geometry := piece.strip("; \t\r\n"):
            try:
                with np.errstate(invalid="ignore"):
                    shapes.append(shapely.from_wkt(re.sub(r"^SRID=\d+;", "", geometry)))
            except (shapely.errors.ShapelyError, NotImplementedError) as error:
                line += piece[: piece.index(geometry)].count("\n")
                raise InputError(
                    f"line {line}: this is not WKT such as LINESTRING (0 6, 30 6): {error}"
                ) from None
        line += piece.count("\n")
    return shapes


def _dxf(path: PathLike) -> tuple[list[Any], float]:
    """The lines of model space in metres, and the metres in the drawing's unit."""
    with needs_extra("dxf"):
        from ezdxf.filemanagement import readfile
        from ezdxf.lldxf.const import DXFError
        from ezdxf.path import make_path
    try:
        drawing = readfile(path)
    except OSError as error:
        raise InputError(error.strerror or "this is not a DXF file") from None
    except (DXFError, StopIteration, LookupError, ValueError) as error:
        raise InputError(f"the drawing is damaged or cut short. {error}".strip()) from None
    if (unit := _METRES_IN_DXF.get(drawing.units)) is None:
        raise InputError(f"$INSUNITS is {drawing.units}, no unit of a floor plan; use metres or mm")
    hidden = {
        layer.dxf.name.lower() for layer in drawing.layers if layer.is_off() or layer.is_frozen()
    }
    lines, segments = [], 0
    try:
        for entity in _visible_lines(drawing.modelspace(), hidden):
            points = [(p.x, p.y) for p in make_path(entity).flattening(_CHORD_ERROR / unit)]
            if len(set(points)) > 1:  # an upright line is a point in plan
                lines.append(unit * np.array(points))
                segments += len(points) - 1
                check_limit("wall segments", segments, path)
    except DXFError as error:
        raise InputError(f"the drawing is damaged. {error}") from None
    except RecursionError:
        raise InputError("a block of the drawing contains itself") from None
    if not lines:
        raise InputError(
            "the drawing has no lines, polylines or arcs on a visible layer of its model"
        )
    return lines, unit


def _visible_lines(entities: Iterable[Any], hidden: set[str], layer: str = "0") -> Iterator[Any]:
    """With blocks opened. What a block has on layer 0 goes on `layer`, where the block was put."""
    for entity in entities:
        kind = entity.dxftype()
        if kind not in (*_DXF_LINES, "INSERT", "MLINE"):
            continue
        own = layer if entity.dxf.layer == "0" else entity.dxf.layer.lower()
        if own in hidden or entity.dxf.invisible:
            continue
        if kind == "INSERT" and entity.mcount > 1:  # a grid of copies
            yield from _visible_lines(entity.multi_insert(), hidden, own)
        elif kind in ("INSERT", "MLINE"):
            yield from _visible_lines(entity.virtual_entities(), hidden, own)
        elif kind != "POLYLINE" or entity.is_2d_polyline or entity.is_3d_polyline:  # not a mesh
            yield entity


def _box(points: Array) -> Array:
    """(2, 2): the lowest corner, and the highest."""
    points = points.reshape(-1, 2)
    return np.array([points.min(axis=0), points.max(axis=0)])


def _across(box: Array) -> float:
    return float(np.linalg.norm(box[1] - box[0]))


def _check_size(walls: Walls) -> None:
    box = _box(walls.segments)
    if (size := _across(box)) >= _SMALLEST_PLAN:
        return
    in_degrees = size < np.abs(box).max() / 100 and (np.abs(box) <= [180, 90]).all()
    raise InputError(
        f"the plan is only {size:.2g} m across, so "
        + (
            "it seems to be in longitude and latitude. Save it in metres, in the anchors' frame."
            if in_degrees
            else "its units are wrong. Save it in metres, or state a DXF's true unit in $INSUNITS."
        )
    )


def _check_unit(walls: Walls, unit: float, anchors: Array, path: PathLike) -> None:
    """Anchors may cover just a part of a plan, so a large plan proves nothing. It is refused where
    another unit lays it right on the anchors, or where its single walls dwarf them."""
    plan, site = _box(walls.segments), _box(anchors)
    size = _across(site)

    def misfit(metres: float) -> float:
        return float(np.linalg.norm(plan * metres / unit - site, axis=1).max())

    name = min(_METRES_IN, key=lambda name: misfit(_METRES_IN[name]))
    best, as_read = misfit(_METRES_IN[name]), misfit(unit)
    same = best < _SAME_BOX * size and as_read > _SIMILAR_BOX * size
    similar = best < _SIMILAR_BOX * size and as_read > _OTHER_BOX * size
    lengths = np.linalg.norm(walls.segments[:, 2:] - walls.segments[:, :2], axis=1)
    wall = np.median(lengths) / max(size, _SMALLEST_SITE)
    cause = (
        f"the plan is {_across(plan):,.5g} m across and the anchors {_across(site):,.5g} m, so it "
        f"seems to be drawn in {name if same or similar else 'other units, such as millimetres'}. "
        "Save it in metres, or state a DXF's true unit in $INSUNITS."
    )
    if same or wall > (_LONG_WALL if similar else _ABSURD_WALL):
        raise InputError(cause)
    if similar:
        _log.warning("%s: %s If the anchors cover only a part of it, all is well.", path, cause)


def _check_place(walls: Walls, anchors: Array) -> None:
    plan, site = _box(walls.segments), _box(anchors)
    gap = float(np.linalg.norm(np.maximum(plan[0] - site[1], site[0] - plan[1]).clip(min=0)))
    if gap > max(_across(plan), _across(site), _SMALLEST_SITE):
        middles = ("({:.1f}, {:.1f})".format(*box.mean(axis=0)) for box in (plan, site))
        raise InputError(
            "the plan is far from the anchors: it lies around {}, and they around {}. "
            "Give both the same origin and units.".format(*middles)
        )
