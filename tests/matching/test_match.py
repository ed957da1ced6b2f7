"""Matches against correspondences that are known by construction."""

import csv

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.spatial import ConvexHull, Delaunay

from locmds.cli.match import match as command
from locmds.errors import InputError
from locmds.matching import distances
from locmds.matching.chart import Points, largest_piece, moved
from locmds.matching.fit import match
from locmds.surfaces.mesh import Mesh

SCALENE = np.array([[0, 0], [5, 0], [4, 2], [0.5, 3]])
RECTANGLE = np.array([[0, 0], [5, 0], [5, 3], [0, 3]])


def sheet(corners, side, seed):
    """A flat quadrilateral, with shuffled vertices and faces wound at random."""
    rng = np.random.default_rng(seed)
    grid = rng.permutation(np.mgrid[:side, :side].reshape(2, -1).T).astype(float)
    grid += (grid % (side - 1) > 0) * rng.uniform(-0.25, 0.25, grid.shape)
    s, t = grid.T / (side - 1)
    flat = np.c_[(1 - s) * (1 - t), s * (1 - t), s * t, (1 - s) * t] @ corners
    return np.c_[flat, np.zeros(len(flat))], rng.permuted(Delaunay(grid).simplices, axis=1)


def rolled(points):
    """Bend round a cylinder, which keeps every geodesic distance."""
    x, y, _ = points.T
    return np.c_[y + 10, 1.5 * np.cos(x / 1.5), 1.5 * np.sin(x / 1.5) - 4]


def test_distances_and_steps_are_straight_lines_on_a_plane():
    mesh = Mesh(*sheet(RECTANGLE, 15, 0))
    chart = largest_piece(mesh, 1.0)
    start = Points(*mesh.nearest_faces(np.array([[2.4, 1.6, 0]])))
    truth = np.linalg.norm(mesh.vertices - [2.4, 1.6, 0], axis=1)
    assert distances.from_points(chart, start)[0] == pytest.approx(truth, abs=0.01)
    end = moved(chart, start, np.array([[0.72, -0.96]]))
    place = end.weights[0] @ mesh.vertices[mesh.faces[end.faces[0]]]
    assert np.linalg.norm(place - [2.4, 1.6, 0]) == pytest.approx(1.2, abs=1e-4)


def test_command_matches_a_sheet_to_its_bent_and_remeshed_copy(tmp_path):
    trimesh = pytest.importorskip("trimesh")
    (source, faces), (target, target_faces) = sheet(SCALENE, 9, 1), sheet(SCALENE, 15, 2)
    # An unused vertex, and an empty face, in front must not shift the numbering.
    source, faces = np.vstack([[9, 9, 9], source]), faces + 1
    target = np.vstack([[9, 9, 9], rolled(target)])
    target_faces = np.vstack([[1, 1, 2], target_faces + 1])
    a, b, out, plot = (str(tmp_path / name) for name in ("a.off", "b.off", "m.csv", "m.png"))
    trimesh.Trimesh(source, faces, process=False).export(a)
    trimesh.Trimesh(target, target_faces, process=False).export(b)
    result = CliRunner().invoke(command, [a, b, "--out", out, "--plot", plot])
    assert result.exit_code == 0, result.output
    assert "81 vertices matched" in result.output
    assert "about as good" not in result.output
    assert "units" not in result.output
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")

    _, unused, *rows = csv.reader((tmp_path / "m.csv").read_text().splitlines())
    assert unused == ["0"] + [""] * 9
    table = np.array(rows, float)
    points, corners = table[:, 1:4], target[target_faces[table[:, 4].astype(int)]]
    assert table[:, 0].tolist() == list(range(1, 82))
    assert np.linalg.norm(points - rolled(source[1:]), axis=1).max() < 0.04
    assert np.einsum("nc,ncd->nd", table[:, 5:8], corners) == pytest.approx(points, abs=1e-6)
    gaps = np.linalg.norm(corners - points[:, None], axis=2).min(axis=1)
    nearest = target[table[:, 8].astype(int)]
    assert np.linalg.norm(nearest - points, axis=1) == pytest.approx(gaps, abs=1e-6)
    assert table[:, 9].max() < 0.02


def test_a_part_whose_shortest_paths_are_cut_off_is_placed():
    (source, faces), target = sheet(SCALENE, 20, 3), sheet(SCALENE, 23, 4)
    for vertices in (source, target[0]):  # a flat part would fit in many places
        for x, y, height in ((1.3, 1.6, 0.9), (3.5, 1.0, 0.6)):
            vertices[:, 2] += height * np.exp(-2 * ((vertices[:, :2] - [x, y]) ** 2).sum(axis=1))
    x, y, _ = source[faces].mean(axis=1).T
    faces = faces[(np.abs(x - 2.5) > 0.5) | (y < 1.2)]
    found = match((source, faces), target)
    assert np.nanmedian(np.linalg.norm(found.points - source, axis=1)) < 0.027


def test_a_flat_part_is_held_by_the_rim_of_the_target():
    source, faces = sheet(SCALENE, 20, 3)
    x, y, _ = source[faces].mean(axis=1).T
    found = match((source, faces[(np.abs(x - 2.5) > 0.5) | (y < 1.2)]), sheet(SCALENE, 23, 4))
    assert np.nanmedian(np.linalg.norm(found.points - source, axis=1)) < 0.027


def test_a_smooth_half_does_not_slide():
    def egg(count, seed):
        u = np.random.default_rng(seed).normal(size=(count, 3))
        u /= np.linalg.norm(u, axis=1, keepdims=True)
        bumps = np.exp(4 * (u @ [[0.6, 0], [0, -0.8], [0.8, 0.6]] - 1)) @ [0.4, 0.2]
        return u * [1, 1.25, 0.8] * (1 + bumps[:, None]), ConvexHull(u).simplices

    source, faces = egg(1500, 0)
    found = match((source, faces[source[faces, 2].mean(axis=1) > 0]), egg(2000, 1))
    assert np.nanmedian(np.linalg.norm(found.points - source, axis=1)) < 0.01
    assert not found.ambiguous


def test_a_symmetric_shape_is_reported_and_gives_the_same_answer_again():
    source, target = sheet(RECTANGLE, 5, 5), sheet(RECTANGLE, 8, 6)
    found = match(source, target)
    assert found.ambiguous
    assert found.diameter == pytest.approx(np.hypot(5, 3), rel=0.005)
    assert "symmetric" in found.findings[0]
    middle = [2.5, 1.5, 0]
    assert abs(found.points - middle) == pytest.approx(abs(source[0] - middle), abs=0.03)
    assert np.array_equal(found.points, match(source, target).points)


def test_other_units_and_stray_pieces_are_reported():
    vertices, faces = sheet(SCALENE, 4, 7)
    source = 1000 * np.vstack([vertices, 9 + 0.001 * np.eye(3)]), np.vstack([faces, [16, 17, 18]])
    found = match(source, (vertices, faces))
    assert "2 separate pieces" in found.findings[0]
    assert "coordinates by 0.001." in found.findings[1]
    assert (found.faces < 0).tolist() == [False] * 16 + [True] * 3


def test_bad_input_names_the_mesh():
    vertices, faces = sheet(SCALENE, 4, 8)
    with pytest.raises(InputError, match="source: give a Mesh or a pair"):
        match(vertices, (vertices, faces))
    with pytest.raises(InputError, match="target: face"):
        match((vertices, faces), (vertices[:-1], faces))
