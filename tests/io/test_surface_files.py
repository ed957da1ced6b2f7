import numpy as np
import pytest
import rasterio
from pyproj import CRS

import locmds

HEIGHTS = np.array([[301.5, 302, 303], [304, 305, 306], [307, 308, 309]])
UTM, US_FOOT = "EPSG:26916", 1200 / 3937
HEADER = "NCOLS 3\nnrows 3\nxllcorner 500000\nyllcorner 4000000\ncellsize 10\n"
GRID = HEADER + "\n".join(" ".join(map(str, row)) for row in HEIGHTS) + "\n"


def tiff(path, stored=HEIGHTS, crs=UTM, corner=(500_000, 4_000_030), cell=(10, -10), **more):
    place = rasterio.Affine(cell[0], 0, corner[0], 0, cell[1], corner[1])
    with rasterio.open(path / "g.tif", "w", "GTiff", 3, 3, 1, crs, place, stored.dtype) as file:
        file.write(stored, 1)
        if "mask" in more:
            file.write_mask(more.pop("mask"))
        for name, value in more.items():
            setattr(file, name, value)
    return path / "g.tif"


def ascii_grid(path, text=GRID, crs=None, prj=None, encoding="utf-8"):
    (path / "g.asc").write_text(text, encoding)
    if crs or prj:
        (path / "g.prj").write_text(prj or CRS(crs).to_wkt("WKT1_ESRI"), "utf-8")
    return path / "g.asc"


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (tiff, {}),
        (tiff, {"crs": None}),
        (tiff, {"stored": HEIGHTS / US_FOOT, "crs": f"{UTM}+6360"}),
        (tiff, {"stored": HEIGHTS / 0.3048, "units": ["ft"]}),
        (tiff, {"stored": -HEIGHTS, "crs": f"{UTM}+5715"}),  # depths
        (
            tiff,
            {"stored": (HEIGHTS * 10 - 3000).astype("int16"), "scales": [0.1], "offsets": [300]},
        ),
        (tiff, {"stored": HEIGHTS[::-1], "corner": (500_000, 4_000_000), "cell": (10, 10)}),
        (ascii_grid, {"crs": UTM}),
        (ascii_grid, {"text": GRID.replace(".", ","), "encoding": "utf-16"}),
    ],
)
def test_heights_come_out_in_metres_at_the_middle_of_each_cell(tmp_path, write, options):
    terrain = locmds.read_surface(write(tmp_path, **options))
    np.testing.assert_allclose(terrain.heights, HEIGHTS[::-1], rtol=1e-12)
    assert (*terrain.origin, *terrain.cell) == (500_005, 4_000_005, 10, 10)


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (tiff, {"mask": HEIGHTS != 303}),
        (tiff, {"nodata": 303}),
        (ascii_grid, {"text": GRID.replace("303.0", "-9999")}),
        (ascii_grid, {"text": GRID.replace("303.0", "nan")}),
        (ascii_grid, {"text": GRID.replace(HEADER, HEADER + "NODATA_value 303\n")}),
    ],
)
def test_a_masked_cell_is_no_ground(tmp_path, write, options):
    terrain = locmds.read_surface(write(tmp_path, **options))
    assert np.argwhere(np.isnan(terrain.heights)).tolist() == [[2, 2]]
    points = terrain.sample(300, np.random.default_rng(0))
    assert not (points[:, :2] > [500_015, 4_000_015]).all(axis=1).any()


@pytest.mark.parametrize(
    ("write", "options", "cause"),
    [
        (tiff, {"crs": "EPSG:2263"}, "US survey foot"),
        (ascii_grid, {"crs": "EPSG:2263"}, "US survey foot"),
        (tiff, {"crs": "EPSG:4326", "corner": (8, 47), "cell": (1 / 60, -1 / 60)}, "degree"),
        (tiff, {"crs": None, "corner": (8, 47), "cell": (1 / 60, -1 / 60)}, "degrees"),
        (tiff, {"crs": "EPSG:3857", "corner": (0, 8_399_738)}, r"is 0\.50\d m on the ground"),
        (tiff, {"units": ["fathom"]}, "'fathom'"),
        (ascii_grid, {"text": GRID.replace("305.0", "n/a")}, "line 7: 'n/a'"),
        (ascii_grid, {"text": GRID.replace("305.0", "-")}, "line 7: '-'"),
        (ascii_grid, {"prj": "Site grid"}, "not a projection"),
        (ascii_grid, {"prj": "Projection UTM\nZone 16\nUnits METERS\nZunits FEET\n"}, "in feet"),
        (ascii_grid, {"text": GRID + "1 2 3\n"}, "3 x 3 heights, but there are 12"),
        (ascii_grid, {"text": "1 2\n3 4\n"}, "ESRI ASCII"),
    ],
)
def test_other_grids_are_refused_with_the_cause(tmp_path, write, options, cause):
    with pytest.raises(locmds.InputError, match=rf"g\.(tif|asc): .*{cause}"):
        locmds.read_surface(write(tmp_path, **options))


POINTS = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n2 0 0\n2 1 0\n3 0 0\n"
OBJ = "".join(f"v {line}\n" for line in POINTS.splitlines())
FACES = "4 0 1 2 3\n3 4 6 5\n4 1 4 5 2\n"
PLY = (
    "ply\nformat ascii 1.0\nelement vertex 7\nproperty float x\nproperty float y\n"
    "property float z\nelement face 3\nproperty list uchar int vertex_indices\nend_header\n"
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "m.obj",
            OBJ + "usemtl a\nf 1/1 2/1 3/1 4/1\nusemtl b\nf 5 7 6\nusemtl a\nf 2 5 \\\n6 3\n",
        ),
        ("m.obj", OBJ.replace("v 2 0", "f -4 -3 -2 -1\nv 2 0") + "f -3 -1 -2 # tip\nf 2 5 6 3\n"),
        ("m.off", f"OFF\n# a strip\n7 3 0\n{POINTS}{FACES}"),
        ("m.ply", PLY + POINTS + FACES),
    ],
)
def test_faces_count_in_the_order_of_the_file(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8")
    mesh = locmds.read_surface(tmp_path / name)
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3], [4, 6, 5], [1, 4, 5], [1, 5, 2]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [("f 1 2", "line 8: 'f 1 2' is not a face"), ("f 0 1 2", "not among"), ("v 1,5 0 0", "vertex")],
)
def test_a_bad_line_of_a_mesh_is_named(tmp_path, line, cause):
    (tmp_path / "m.obj").write_text(f"{OBJ}{line}\n", "utf-8")
    with pytest.raises(locmds.InputError, match=cause):
        locmds.read_surface(tmp_path / "m.obj")
