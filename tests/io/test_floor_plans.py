import json
import sys

import ezdxf
import numpy as np
import pytest

import locmds
from locmds.io.floor_plans import write_walls

OFFICE = [[[0, 0], [30, 0], [30, 14], [0, 14], [0, 0]], [[0, 6], [20, 6]], [[12, 0], [12, 6]]]
ANCHORS = np.array([[0.3, 0.3, 2.6], [29.7, 0.3, 2.6], [29.7, 13.7, 2.6], [0.3, 13.7, 2.6]])


def geojson(folder, lines, scale=1.0, shift=0.0):
    shapes = [
        {"type": "LineString", "coordinates": (np.array(line) * scale + shift).tolist()}
        for line in lines
    ]
    features = [{"type": "Feature", "geometry": shape} for shape in [*shapes, None]]
    path = folder / "plan.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def dxf(folder, units, scale, **saving):
    drawing = ezdxf.new(units=units)
    for line in OFFICE:
        drawing.modelspace().add_lwpolyline(np.array(line) * scale)
    drawing.saveas(folder / "plan.dxf", **saving)
    return folder / "plan.dxf"


def assert_lines(walls, expected):
    assert walls.count == len(expected)
    for found, line in zip(walls.lines, expected, strict=True):
        np.testing.assert_allclose(found, line, atol=1e-9)


def test_each_format_gives_the_same_walls(tmp_path):
    wkt = tmp_path / "plan.wkt"
    wkt.write_text(
        "POLYGON ((0 0, 30 0, 30 14,\r\n 0 14, 0 0))\r\nPOINT (1 1)\r\nLINESTRING EMPTY\r\n"
        "SRID=0;MULTILINESTRING Z ((0 6 0, 20 6 0), (12 0 0, 12 6 0));\r\n",
        encoding="utf-16",
    )
    write_walls(tmp_path / "again.wkt", locmds.read_walls(wkt))
    for path in (wkt, tmp_path / "again.wkt", geojson(tmp_path, OFFICE)):
        assert_lines(locmds.read_walls(path, ANCHORS), OFFICE)


@pytest.mark.parametrize(
    ("units", "scale", "form"),
    [(0, 1, "asc"), (4, 1000, "bin"), (1, 1 / 0.0254, "asc"), (21, 3937 / 1200, "asc")],
)
def test_a_drawing_is_read_in_its_own_units(tmp_path, units, scale, form):
    assert_lines(locmds.read_walls(dxf(tmp_path, units, scale, fmt=form), ANCHORS), OFFICE)


def test_blocks_are_placed_and_what_is_no_wall_is_left_out(tmp_path):
    drawing = ezdxf.new(units=6)
    drawing.layers.add("Desks").off()
    drawing.layers.add("Old").freeze()
    drawing.blocks.new("wall", base_point=(1, 0)).add_line((1, 0), (3, 0))
    drawing.blocks.new("room").add_blockref("wall", (0, 1))
    model = drawing.modelspace()
    model.add_blockref("room", (10, 0), {"rotation": 90, "xscale": 2, "yscale": 2})
    model.add_blockref("wall", (0, 0)).grid(size=(2, 1), spacing=(5, 0))
    model.add_lwpolyline([(1, 1), (2, 1), (2, 2)], close=True, dxfattribs={"extrusion": (0, 0, -1)})
    model.add_polyline2d([(7, 7), (8, 8)])
    model.add_blockref("wall", (0, 9), {"layer": "DESKS"})
    model.add_line((0, 0), (9, 9), {"layer": "Old"})
    model.add_line((4, 4, 0), (4, 4, 3))
    model.add_text("Kitchen")
    model.add_linear_dim((0, -1), (0, 0), (3, 0)).render()
    drawing.paperspace().add_line((0, 0), (297, 0))
    drawing.saveas(tmp_path / "plan.dxf")
    mirrored = [(-1, 1), (-2, 1), (-2, 2), (-1, 1)]
    assert_lines(
        locmds.read_walls(tmp_path / "plan.dxf"),
        [[(8, 0), (8, 4)], [(0, 0), (2, 0)], [(0, 5), (2, 5)], mirrored, [(7, 7), (8, 8)]],
    )


def test_curves_are_followed_to_a_centimetre(tmp_path):
    drawing = ezdxf.new(units=4)
    drawing.modelspace().add_arc((0, 0), 5000, 0, 180)
    drawing.modelspace().add_lwpolyline([(5000, 0, 1), (-5000, 0, 0)], format="xyb")
    drawing.saveas(tmp_path / "plan.dxf")
    walls = locmds.read_walls(tmp_path / "plan.dxf")
    middles = (walls.segments[:, :2] + walls.segments[:, 2:]) / 2
    assert walls.count == 2 and (middles[:, 1] > 0).all()
    np.testing.assert_allclose(np.linalg.norm(middles, axis=1), 5, atol=0.011)


@pytest.mark.parametrize(
    ("lines", "scale", "shift", "cause"),
    [
        (OFFICE, 1000, 0, "drawn in millimetres"),
        (OFFICE[1:], 100, 0, "drawn in centimetres"),
        (OFFICE, 1 / 0.3048, 0, "drawn in feet"),
        (OFFICE, 1000, -2e5, "other units"),
        (OFFICE, 1e-5, 48, "longitude and latitude"),
        (OFFICE, 1, 500, "far from the anchors"),
        ([], 1, 0, "no lines"),
    ],
)
def test_a_plan_that_cannot_be_the_anchors_is_refused(tmp_path, lines, scale, shift, cause):
    with pytest.raises(locmds.InputError, match=rf"plan\.geojson: .*{cause}"):
        locmds.read_walls(geojson(tmp_path, lines, scale, shift), ANCHORS)


def test_a_drawing_that_states_the_wrong_unit_is_refused(tmp_path):
    with pytest.raises(locmds.InputError, match="units are wrong"):
        locmds.read_walls(dxf(tmp_path, 4, 1))
    with pytest.raises(locmds.InputError, match="drawn in metres"):
        locmds.read_walls(dxf(tmp_path, 1, 1), ANCHORS)


@pytest.mark.parametrize(
    ("lines", "anchors"),
    [(OFFICE, [[13, 1], [17, 5]]), (OFFICE, [[1, 1]]), (OFFICE[2:], ANCHORS), (OFFICE, [])],
)
def test_plan_and_anchors_need_not_cover_each_other(tmp_path, lines, anchors):
    assert_lines(locmds.read_walls(geojson(tmp_path, lines), anchors), lines)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.wkt", "LINESTRING (0 0, 1 1)\n\nLINESTRING (0 0, 1)", "line 3: this is not WKT"),
        ("a.wkt", "LINESTRING (0 0, 1 nan)", "not a finite number"),
        ("a.json", '{"type":\n', "line 2: this is not JSON"),
        ("a.json", "[1]", "not GeoJSON"),
        ("a.json", '{"type": "LineString", "coordinates": [[0, 0]]}', "feature 1"),
        ("a.dxf", "walls", "not a DXF file"),
        ("a.dxf", "0\nSECTION\n2\nENTITIES\n0\nLINE\n", "damaged"),
        ("a.dxf", "0\nSECTION\n2\nENTITIES\n0\nENDSEC\n0\nEOF\n", "no lines"),
        ("a.dwg", "", r"ends in .* \.dxf"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(locmds.InputError, match=f"{name}: .*{cause}"):
        locmds.read_walls(tmp_path / name)


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ezdxf.filemanagement", None)
    with pytest.raises(locmds.InputError, match=r"\[dxf\]"):
        locmds.read_walls(tmp_path / "plan.dxf")
