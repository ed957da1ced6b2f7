"""A mesh reduced to its edge lengths: every face laid flat in a plane of its own."""

from typing import NamedTuple

import numpy as np

from locmds.arrays import Array, kernel
from locmds.surfaces.mesh import Mesh


class Chart(NamedTuple):
    faces: Array  # (f, 3)
    neighbours: Array  # (f, 3), across the edge opposite each corner
    corners: Array  # (f, 3, 2)
    slopes: Array  # (f, 3, 2), the gradients of the barycentric weights
    lengths: Array  # (f, 3), of the edge opposite each corner
    star: Array  # 3 * face + corner, sorted by vertex
    star_start: Array  # (v + 1,)
    areas: Array  # (v,), a third of each face around the vertex
    mesh_faces: Array  # (f,), indices in the mesh
    mesh_vertices: Array  # (v,)


class Points(NamedTuple):
    faces: Array  # (n,)
    weights: Array  # (n, 3)


def largest_piece(mesh: Mesh, unit: float) -> Chart:
    """Lengths are in multiples of `unit`, so that tolerances hold at any scale."""
    kept = np.flatnonzero(mesh.piece == np.bincount(mesh.piece, mesh.areas).argmax())
    used, flat = np.unique(mesh.faces[kept].ravel(), return_inverse=True)
    renumbered = np.full(len(mesh.faces) + 1, -1)  # the spare entry keeps -1 as it is
    renumbered[kept] = np.arange(len(kept))

    a, b, c = mesh.vertices[mesh.faces[kept].T]
    ab, ac = (b - a) / unit, (c - a) / unit
    base = np.maximum(np.linalg.norm(ab, axis=1), 1e-12)
    corners = np.zeros((len(kept), 3, 2))
    corners[:, 1, 0] = base
    corners[:, 2, 0] = (ab * ac).sum(axis=1) / base
    corners[:, 2, 1] = np.maximum(np.linalg.norm(np.cross(ab, ac), axis=1) / base, 1e-12)
    edges = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
    twice_area = base * corners[:, 2, 1]
    return Chart(
        faces=flat.reshape(-1, 3),
        neighbours=renumbered[mesh.neighbours[kept]],
        corners=corners,
        slopes=np.stack([-edges[..., 1], edges[..., 0]], axis=2) / twice_area[:, None, None],
        lengths=np.linalg.norm(edges, axis=2),
        star=np.argsort(flat, kind="stable"),
        star_start=np.append(0, np.cumsum(np.bincount(flat))),
        areas=np.bincount(flat, np.repeat(twice_area / 6, 3)),
        mesh_faces=kept,
        mesh_vertices=used,
    )


def at_vertices(chart: Chart, vertices: Array) -> Points:
    faces, corner = np.divmod(chart.star[chart.star_start[vertices]], 3)
    return Points(faces, np.eye(3)[corner])


def offsets(chart: Chart, points: Points) -> Array:
    """The (n, 3) squared distances from points to the corners of their faces."""
    corners = chart.corners[points.faces]
    arms = corners - points.weights[:, None] @ corners
    return np.asarray((arms**2).sum(axis=2))


def nearest_corners(chart: Chart, points: Points) -> Array:
    return np.asarray(chart.faces[points.faces, offsets(chart, points).argmin(axis=1)])


def moved(chart: Chart, points: Points, steps: Array) -> Points:
    """Follow straight lines over the surface. Each step lies in the plane of its point's face."""
    faces, weights = points.faces.copy(), points.weights.copy()
    _walk(chart.faces, chart.neighbours, chart.corners, chart.slopes, faces, weights, steps)
    weights = np.maximum(weights, 0)
    return Points(faces, weights / weights.sum(axis=1, keepdims=True))


@kernel
def _walk(
    faces: Array,
    neighbours: Array,
    corners: Array,
    slopes: Array,
    at: Array,
    weights: Array,
    steps: Array,
) -> None:
    for i in range(len(at)):
        face, x, y, entry = at[i], steps[i, 0], steps[i, 1], -1
        for k in range(3):  # a line through a vertex has no one way to go on
            weights[i, k] = weights[i, k] * (1 - 3e-7) + 1e-7
        for _ in range(500):
            share, out = 1.0, -1
            for k in range(3):
                rate = slopes[face, k, 0] * x + slopes[face, k, 1] * y
                if k != entry and rate < 0 and weights[i, k] < -rate * share:
                    share, out = max(-weights[i, k] / rate, 0.0), k
            for k in range(3):
                weights[i, k] += share * (slopes[face, k, 0] * x + slopes[face, k, 1] * y)
            if out < 0:
                break
            a, b = (out + 1) % 3, (out + 2) % 3
            ex = corners[face, b, 0] - corners[face, a, 0]
            ey = corners[face, b, 1] - corners[face, a, 1]
            along = (1 - share) * (x * ex + y * ey) / (ex * ex + ey * ey)
            across = (1 - share) * abs(x * ey - y * ex) / (ex * ex + ey * ey)
            beyond = neighbours[face, out]
            if beyond < 0:
                if entry >= 0 and neighbours[face, entry] < 0:
                    break  # caught in a corner of the boundary
                x, y, entry = along * ex, along * ey, out
                continue
            # By vertex, not by position: neighbours need not be wound the same way.
            new_a = new_b = 0
            for k in range(3):
                if faces[beyond, k] == faces[face, a]:
                    new_a = k
                elif faces[beyond, k] == faces[face, b]:
                    new_b = k
            face, entry = beyond, 3 - new_a - new_b
            weights[i, new_a], weights[i, new_b] = weights[i, a], weights[i, b]
            weights[i, entry] = 0.0
            ex = corners[face, new_b, 0] - corners[face, new_a, 0]
            ey = corners[face, new_b, 1] - corners[face, new_a, 1]
            if new_b != (new_a + 1) % 3:
                across = -across
            x, y = along * ex - across * ey, along * ey + across * ex
        at[i] = face
