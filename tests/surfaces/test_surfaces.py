import numpy as np
import pytest
import trimesh
from networks import numerical_jacobian
from pyproj import Transformer
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial.distance import pdist

import locmds
from locmds.surfaces.base import grid_faces

RNG = np.random.default_rng
HILLS = locmds.sample_terrain().cropped(9000, 9000, 10_200, 10_200)
SURFACES = {
    "plane": (locmds.Plane(10, 10), 0.01),
    "sphere": (locmds.Sphere(5), 0.01),
    "cylinder": (locmds.Cylinder(2, 6), 0.01),
    "wgs84": (locmds.Wgs84(), 100),
    "terrain": (HILLS, 0.3),
    "mesh": (
        locmds.Mesh(*(lambda m: (m.vertices * [3, 4, 5], m.faces))(trimesh.creation.icosphere(1))),
        0.003,
    ),
}


def all_pairs(surface, count, path, sigma=0.0, **options):
    surface = surface.for_geodesics() if path == "geodesic" else surface
    truth, links = surface.sample(count, RNG(3)), np.stack(np.triu_indices(count, 1), axis=1)
    exact = surface.geodesics(*truth[links.T]).length if path == "geodesic" else pdist(truth)
    readings = {"range": RNG(4).normal(exact, sigma), "range_sigma": sigma or None}
    return truth, locmds.Network(
        truth[:6], links, surface=surface, range_path=path, **readings, **options
    )


def test_great_circles_and_the_quarter_meridian():
    assert locmds.Sphere(2).geodesics(
        np.array([[2.0, 0, 0]]), np.array([[-1.0, 1, 0]])
    ).length == pytest.approx([1.5 * np.pi])
    earth = locmds.Wgs84()
    points = earth.from_geodetic(np.radians([0, 0, 12.5]), np.radians([0, 90, -41]), [0, 0, 800])
    assert earth.geodesics(points[:1], points[1:2]).length == pytest.approx([10_001_965.729])
    assert points[2] == pytest.approx(
        Transformer.from_crs(4979, 4978).transform(-41, 12.5, 800), abs=1e-6
    )
    assert earth.to_geodetic(points)[2] == pytest.approx([0, 0, 800], abs=1e-5)


def test_a_rolled_up_sheet_keeps_its_flat_distances():
    along, across = np.meshgrid(np.arange(40), np.arange(12))
    turns = np.cumsum(0.1 + 0.01 * np.arange(40))
    spiral = np.cumsum(np.exp(1j * turns))[along.ravel()]
    rolled = locmds.Mesh(np.c_[spiral.real, spiral.imag, across.ravel()], grid_faces(12, 40))
    flat = locmds.Mesh(np.c_[along.ravel(), 0 * along.ravel(), across.ravel()], grid_faces(12, 40))
    faces, weights = RNG(0).integers(800, size=(2, 30)), RNG(1).dirichlet([1, 1, 1], (2, 30))
    expected = np.linalg.norm(np.subtract(*flat.points(faces, weights)), axis=1)
    assert rolled.geodesics(*rolled.points(faces, weights)).length == pytest.approx(expected)


def test_exact_distances_on_rough_ground_with_a_hole_match_pygeodesic():
    geodesic = pytest.importorskip("pygeodesic.geodesic")
    heights = HILLS.heights * 3
    heights[5:8, 4:9] = np.nan
    mesh = locmds.Terrain(heights, HILLS.cell).for_geodesics()
    expected = geodesic.PyGeodesicAlgorithmExact(mesh.vertices, mesh.faces).geodesicDistances([3])[
        0
    ]
    assert mesh.distances_from(mesh.vertices[3]) == pytest.approx(expected, abs=1e-4)
    for count in (10, 100):  # by directed searches, and by one for all
        found = mesh.geodesics(mesh.vertices[[3] * count], mesh.vertices[-count:]).length
        assert found == pytest.approx(expected[-count:], abs=1e-4)


@pytest.mark.parametrize("name", SURFACES)
def test_geodesic_gradients(name):
    surface, scale = SURFACES[name][0].for_geodesics(), SURFACES[name][1]
    a, b = surface.sample(20, RNG(0)).reshape(2, 10, 3)
    step = RNG(1).normal(0, 1e-3 * scale, (2, 10, 3))
    moved = [surface.foot(p + s)[0] for p, s in zip((a, b), step, strict=True)]
    paths = surface.geodesics(a, b)
    change = np.vecdot(paths.at_start, moved[0] - a) + np.vecdot(paths.at_end, moved[1] - b)
    assert surface.geodesics(*moved).length - paths.length == pytest.approx(
        change, abs=1e-6 * scale
    )


@pytest.mark.parametrize("path", ["straight", "geodesic"])
@pytest.mark.parametrize("name", SURFACES)
def test_gmds_is_exact_without_noise(name, path):
    surface, scale = SURFACES[name]
    truth, network = all_pairs(surface, 14, path)
    assert locmds.locate(network, "gmds").positions == pytest.approx(truth, abs=1e-4 * scale)


@pytest.mark.parametrize("height_sigma", [0, 5])
def test_covariance_on_terrain_matches_finite_differences(height_sigma):
    _, network = all_pairs(HILLS, 9, "straight", 1.0, height_sigma=height_sigma)
    found = locmds.locate(network, {"ml": {"loss": "squared"}})
    axes = [HILLS.origin[k] + HILLS.cell[k] * np.arange(HILLS.heights.shape[1 - k]) for k in (0, 1)]
    ground = RegularGridInterpolator(axes, HILLS.heights.T)

    def residuals(x):
        plan, lift = x[:6].reshape(3, 2), x[6:] * height_sigma
        return np.append(
            pdist(np.vstack([network.known[:6], np.c_[plan, ground(plan) + lift]])), x[6:]
        )

    plan = found.positions[6:, :2]
    jacobian = numerical_jacobian(
        residuals,
        np.append(plan, (found.positions[6:, 2] - ground(plan)) / (height_sigma or 1)),
        1e-3,
    )
    expected = np.sqrt(np.diag(np.linalg.inv(jacobian.T @ jacobian)))[:6]
    assert found.sd[6:, :2].ravel() == pytest.approx(expected, rel=1e-3)


def test_a_ridge_hides_what_is_behind_it():
    ridge = locmds.Terrain([[0, 0, 9, 0, 0]] * 2, 10)
    starts, ends = np.array([[0, 5, 2.0]] * 2), np.array([[40, 5, 2.0], [10, 5, 2]])
    assert ridge.hides(starts, ends).tolist() == [True, False]


@pytest.mark.parametrize("suffix", ["obj", "ply", "stl", "off"])
def test_mesh_files_give_the_cube_diagonal(tmp_path, suffix):
    trimesh.creation.box().export(path := tmp_path / f"cube.{suffix}")
    assert locmds.read_surface(path).distances_from([0.5, 0.5, 0.5]).max() == pytest.approx(5**0.5)
    path.write_bytes(path.read_bytes()[:90])
    with pytest.raises(locmds.InputError, match=f"cube.{suffix}"):
        locmds.read_surface(path)


def test_flat_faces_and_unused_vertices_leave_no_crack():
    vertices = [[0, 0, 0], [2, 0, 0], [1, 1, 0], [1, 0, 0], [1, -1, 0], [9, 9, 9]]
    mesh = locmds.Mesh(vertices, [[0, 1, 2], [0, 3, 1], [0, 4, 3], [3, 4, 1], [2, 2, 1]])
    assert mesh.geodesics(
        np.array([[0.7, 0.5, 0]]), np.array([[0.7, -0.5, 0]])
    ).length == pytest.approx([1])


def test_faults_name_their_place():
    with pytest.raises(locmds.InputError, match=r"\(1, 0, 0\).*non-manifold"):
        locmds.Mesh(
            [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, -1, 0]],
            [[0, 1, 2], [0, 1, 3], [0, 1, 4]],
        )
    two = locmds.Mesh(np.vstack([np.eye(3), np.eye(3) + 5]), [[0, 1, 2], [3, 4, 5]])
    for second, message in (
        ((6, 5, 5), "'A' and 'B' are on separate pieces"),
        ((0, 3, 0), "'B' is 2 m off"),
    ):
        anchors, links = {"A": (1, 0, 0), "B": second}, [("A", "T"), ("B", "T")]
        with pytest.raises(locmds.InputError, match=message):
            locmds.locate(
                locmds.Network(anchors, links, range=[1, 1], surface=two, range_path="geodesic")
            )


@pytest.mark.parametrize("radius", [True, 7.0])
def test_embed_onto_a_sphere(radius):
    truth, network = all_pairs(locmds.Sphere(7), 15, "geodesic")
    found = locmds.embed(network.range, sphere=radius)
    assert pdist(found.positions) == pytest.approx(pdist(truth), abs=1e-6)
    assert found.stress < 1e-7


def test_locate_on_a_surface_from_the_command_line(cli):
    quarter = np.pi / 2
    ranges = f"from,to,range\nA,T,{quarter}\nB,T,{quarter}\nC,T,{quarter / 2}\n"
    nodes = f"id,x,y,z\nA,1,0,0\nB,0,1,0\nC,{0.5**0.5},0,{0.5**0.5}\n"
    result = cli(
        "locate m.csv --nodes n.csv --surface sphere:1 --range-path geodesic --plot p.png",
        m_csv=ranges,
        n_csv=nodes,
    )
    assert [float(result.rows[-1][axis]) for axis in "xyz"] == pytest.approx([0, 0, 1], abs=1e-7)
