"""Any triangle mesh as a surface."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array, as_floats
from locmds.errors import InputError
from locmds.limits import LARGEST_NUMBER, check_limit
from locmds.numerics.graphs import groups_of
from locmds.surfaces.base import Geodesics, Surface, normalised
from locmds.surfaces.windows import propagate

_DIRECTED_SEARCHES = 16  # from one point; for more targets, one search in all directions is quicker


class Mesh(Surface):
    """Repeated vertices are merged; unused vertices, repeated faces and flat faces are dropped.

    `vertex_of` and `input_faces` lead from the input's numbering to this one, and back.
    """

    def __init__(self, vertices: ArrayLike, faces: ArrayLike) -> None:
        self.vertices, self.faces, self.vertex_of, self.input_faces = _repaired(vertices, faces)
        corners = self.vertices[self.faces]
        self._tails = np.roll(corners, -1, axis=1).reshape(-1, 3)  # of each half-edge
        sides = np.roll(corners, -2, axis=1).reshape(-1, 3) - self._tails
        self._lengths = np.linalg.norm(sides, axis=1)
        normals = np.cross(sides[::3], sides[1::3])
        self.areas, self.normals = np.linalg.norm(normals, axis=1) / 2, normalised(normals)
        along = np.vecdot(corners.reshape(-1, 3) - self._tails, sides)
        self._apexes = (along + 2j * np.repeat(self.areas, 3)) / self._lengths
        self._ends = np.stack([np.roll(self.faces, -k, axis=1).ravel() for k in (1, 2)], axis=1)
        self._twins = self._pair_half_edges()
        self.neighbours = self._twins.reshape(-1, 3) // 3
        self.piece = groups_of(self._ends, np.ones(len(self.vertices), bool))[self.faces[:, 0]]

    def _pair_half_edges(self) -> Array:
        keys = np.sort(self._ends) @ [len(self.vertices), 1]
        order = np.argsort(keys)
        same = np.flatnonzero(np.diff(keys[order]) == 0)
        for k in same[:-1][np.diff(same) == 1][:1]:
            a, b = ("({:g}, {:g}, {:g})".format(*self.vertices[v]) for v in self._ends[order[k]])
            raise InputError(
                f"the edge from {a} to {b} is non-manifold: more than two faces share it"
            )
        twins = np.full(len(keys), -1)
        twins[order[same]], twins[order[same + 1]] = order[same + 1], order[same]
        return twins

    @cached_property
    def _tables(self) -> Any:
        """What `windows.propagate` needs."""
        corners, count = self.faces.ravel(), len(self.vertices)
        angles = np.angle((self._apexes - self._lengths) / self._apexes)
        open_edges = np.bincount(self._ends[self._twins < 0].ravel(), minlength=count)
        bends = np.bincount(corners, angles) > np.where(open_edges, np.pi, 2 * np.pi) + 1e-7
        fans = np.argsort(corners)
        fan_start = corners[fans].searchsorted(np.arange(count + 1))
        return (
            self.vertices,
            corners,
            self._twins,
            self._lengths,
            self._apexes,
            bends | (open_edges > 2),
            fan_start,
            fans,
        )

    @cached_property
    def _finder(self) -> tuple[Any, Array]:
        """A tree of points that cover the faces, more of them on long faces, and each one's
        face."""
        from scipy.spatial import KDTree

        longest = self._lengths.reshape(-1, 3).max(axis=1)
        spacing = max(np.sqrt(self.areas.sum() / max(len(longest), 5000)) * 3, 1e-3 * longest.max())
        counts = 6 // len(longest) + np.ceil(
            np.maximum(longest / spacing - 0.5, 4 * self.areas / spacing**2)
        ).astype(int)
        faces = np.repeat(np.arange(len(counts)), counts)
        weights = np.random.default_rng(0).dirichlet([1, 1, 1], len(faces))
        weights[counts.cumsum() - 1] = 1 / 3
        return KDTree(self.points(faces, weights)), faces

    def points(self, faces: Array, weights: Array) -> Array:
        return np.asarray(np.einsum("...c,...cd->...d", weights, self.vertices[self.faces[faces]]))

    def nearest_faces(self, points: Array) -> tuple[Array, Array]:
        """The face and the barycentric weights of the nearest point of the mesh."""
        tree, owners = self._finder
        points, rows = np.nan_to_num(points), np.arange(len(points))
        faces = owners[tree.query(points, 6)[1]]
        found, weights = np.empty(len(points), np.int64), np.empty((len(points), 3))
        while len(rows):  # walk on while a neighbouring face is nearer
            shares, gaps = self._nearest_within(faces, points[rows, None])
            pick = np.arange(len(rows)), gaps.argmin(axis=1)
            found[rows], weights[rows] = faces[pick], shares[pick]
            rows = rows[(pick[1] > 0) | (faces.shape[1] != 4)]
            around = self.neighbours[found[rows]]
            faces = np.column_stack([found[rows], np.where(around < 0, found[rows, None], around)])
        return found, weights

    def _nearest_within(self, faces: Array, points: Array) -> tuple[Array, Array]:
        """The weights of each face's nearest point, and its squared distance."""
        corners = self.vertices[self.faces[faces]]
        tails = np.roll(corners, -1, axis=2)
        sides, offsets = np.roll(corners, -2, axis=2) - tails, points[:, :, None] - tails
        inside = np.vecdot(np.cross(sides, offsets), self.normals[faces][:, :, None])
        along = np.clip(np.vecdot(offsets, sides) / np.vecdot(sides, sides), 0, 1)
        misses = offsets - along[..., None] * sides
        edge = np.vecdot(misses, misses).argmin(axis=2)[..., None]
        share, role = np.take_along_axis(along, edge, 2), (np.arange(3) - edge) % 3
        on_edge = (role == 1) * (1 - share) + (role == 2) * share
        weights = np.where((inside >= 0).all(axis=2, keepdims=True), inside, on_edge)
        weights /= weights.sum(axis=2, keepdims=True)
        gaps = self.points(faces, weights) - points
        return weights, np.vecdot(gaps, gaps)

    def foot(self, points: Array) -> tuple[Array, Array]:
        faces, weights = self.nearest_faces(points)
        return self.points(faces, weights), self.normals[faces]

    def pieces(self, points: Array) -> Array:
        return self.piece.take(self.nearest_faces(points)[0])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        faces = rng.choice(len(self.faces), count, p=self.areas / self.areas.sum())
        return self.points(faces, rng.dirichlet([1, 1, 1], count))

    def triangles(self) -> tuple[Array, Array]:
        return self.vertices, self.faces

    def _inside_faces(self, points: Array) -> tuple[Array, Array]:
        """A path needs a direction, so its ends are moved a hair off edges and corners."""
        faces, weights = self.nearest_faces(points)
        weights = np.maximum(weights, 1e-8)
        return faces, np.ascontiguousarray(weights / weights.sum(axis=1, keepdims=True))

    def _work_space(self) -> tuple[Array, Array, Array]:
        count = len(self.vertices)
        return np.full(count, np.inf), np.empty(count, complex), np.full(len(self.faces), -1)

    def distances_from(self, point: Array) -> Array:
        """The exact distance to every vertex."""
        (face,), weights = self._inside_faces(np.reshape(point, (1, 3)))
        work = self._work_space()
        propagate(self._tables, face, weights[0], np.empty(0, np.int64), weights[:0], *work)
        return work[0]

    def geodesics(self, starts: Array, ends: Array) -> Geodesics:
        """Exact. Points on separate pieces are infinitely far apart."""
        both = np.vstack([starts, ends])
        if not len(both):
            return Geodesics(np.empty(0), starts, ends)
        _, first_use, which = np.unique(
            both @ [1, np.pi, np.e], return_index=True, return_inverse=True
        )
        faces, weights = self._inside_faces(both[first_use])
        tail, head = which.reshape(2, -1)
        length, edge = np.full(len(tail), np.inf), np.zeros(len(tail), np.int64)
        first, last = np.zeros((2, len(tail)), complex)
        order = np.argsort(tail, kind="stable")
        order = order[self.piece[faces[tail[order]]] == self.piece[faces[head[order]]]]
        work = self._work_space()
        for rows in np.split(order, np.flatnonzero(np.diff(tail[order])) + 1):
            for chosen in rows[:, None] if len(rows) <= _DIRECTED_SEARCHES else rows[None]:
                start, targets = tail[chosen[0]], head[chosen]
                work[0].fill(np.inf)
                found = propagate(
                    self._tables,
                    faces[start],
                    weights[start],
                    faces[targets],
                    weights[targets],
                    *work,
                )
                length[chosen], first[chosen], last[chosen], edge[chosen] = found
        return Geodesics(
            length, -self._in_space(first, 3 * faces[tail]), self._in_space(last, edge)
        )

    def _in_space(self, directions: Array, edges: Array) -> Array:
        x = normalised(self.vertices[self._ends[edges, 1]] - self._tails[edges])
        y = np.cross(self.normals[edges // 3], x)
        return normalised(directions.real[:, None] * x + directions.imag[:, None] * y)

    @cached_property
    def _edge_graph(self) -> Any:
        from scipy.sparse import csr_array

        once = self._twins < np.arange(len(self._twins))
        return csr_array(
            (self._lengths[once], tuple(self._ends[once].T)), (len(self.vertices),) * 2
        )

    def rough_distances(self, sources: Array, targets: Array) -> Array:
        """On a fine mesh, along its edges, which overstates them by about a twentieth."""
        from scipy.sparse.csgraph import dijkstra

        if len(self.faces) < 1000:
            return super().rough_distances(sources, targets)
        start, end = (
            self.faces[f, w.argmax(axis=1)] for f, w in map(self.nearest_faces, (sources, targets))
        )
        return np.array([dijkstra(self._edge_graph, False, vertex)[end] / 1.05 for vertex in start])


def _repaired(vertices: ArrayLike, faces: ArrayLike) -> tuple[Array, Array, Array, Array]:
    points, given = as_floats(vertices), np.asarray(faces).astype(np.int64)
    if points.shape[1:] != (3,) or given.shape[1:] != (3,) or not len(given):
        raise InputError(
            f"a mesh needs vertices (v, 3) and faces (f, 3), not {points.shape} and {given.shape}"
        )
    check_limit("faces", len(given), "the mesh")
    for face in np.flatnonzero(((given < 0) | (given >= len(points))).any(axis=1))[:1]:
        raise InputError(f"face {face} names a vertex that is not among the {len(points)}")
    for vertex in given[~(np.abs(points[given]) < LARGEST_NUMBER).all(axis=2)][:1]:
        raise InputError(f"vertex {vertex} is not finite")
    same_as = _first_equal_rows(np.nan_to_num(points))
    triangles = _flip_slivers(points, same_as[given])
    kept = np.flatnonzero(_first_equal_rows(np.sort(triangles)) == np.arange(len(triangles)))
    kept = kept[~_flat(points, triangles[kept])]
    if not len(kept):
        raise InputError("every face of the mesh has zero area")
    used, renumbered = np.unique(triangles[kept], return_inverse=True)
    number = np.full(len(points), -1)
    number[used] = np.arange(len(used))
    return points[used], renumbered.reshape(-1, 3), number[same_as], kept


def _first_equal_rows(rows: Array) -> Array:
    """For each row, the first one that equals it. `np.unique` by rows is slower."""
    order = np.lexsort(rows.T)
    new = np.append(True, np.diff(rows[order], axis=0).any(axis=1))
    first = np.empty_like(order)
    first[order] = order[new][new.cumsum() - 1]
    return first


def _flat(points: Array, faces: Array) -> Array:
    a, b, c = points[faces.T]
    longest = np.maximum.reduce([np.einsum("fd,fd->f", s, s) for s in (b - a, c - b, a - c)])
    return np.asarray(np.linalg.norm(np.cross(b - a, c - a), axis=1) <= 1e-10 * longest)


def _flip_slivers(points: Array, faces: Array) -> Array:
    """A flat face with three distinct corners joins two sides of a seam. Dropping it would open a
    crack, so its middle corner splits the face across its long edge instead."""
    slivers = np.flatnonzero(
        _flat(points, faces) & (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    )
    if not len(slivers):
        return faces
    near = np.flatnonzero(np.isin(faces, faces[slivers]).sum(axis=1) > 1)
    by_edge: dict[frozenset[int], list[int]] = {}
    for face in np.setdiff1d(near, slivers):
        for corner in faces[face]:
            by_edge.setdefault(frozenset(faces[face]) - {corner}, []).append(face)
    for sliver in slivers:
        sides = points[np.roll(faces[sliver], -1)] - points[np.roll(faces[sliver], -2)]
        middle, a, b = np.roll(faces[sliver], -np.vecdot(sides, sides).argmax())
        across = by_edge.get(frozenset((a, b)), [])
        if len(across) == 1 and {a, b} <= set(whole := faces[across[0]].copy()):
            faces[sliver], faces[across[0]] = (
                np.where(whole == end, middle, whole) for end in (a, b)
            )
    return faces
