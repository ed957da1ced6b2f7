"""Geodesic distances, in rows from a few points to all vertices."""

import heapq
import math

import numpy as np

from locmds.arrays import Array, kernel
from locmds.matching.chart import Chart, Points, offsets


def from_vertices(chart: Chart, vertices: Array, start: Array | None = None) -> Array:
    """The distance of every vertex from the nearest of `vertices`, which begin at `start`."""
    distances = np.full(len(chart.areas), np.inf)
    distances[vertices] = 0 if start is None else start
    _march(chart.faces, chart.lengths, chart.star, chart.star_start, vertices, distances)
    return distances


def from_points(chart: Chart, points: Points) -> Array:
    starts = zip(chart.faces[points.faces], np.sqrt(offsets(chart, points)), strict=True)
    return np.array([from_vertices(chart, *start).astype(np.float32) for start in starts])


def from_boundary(chart: Chart) -> Array:
    """Infinite on a closed surface."""
    face, corner = np.nonzero(chart.neighbours < 0)
    rim = np.union1d(chart.faces[face, (corner + 1) % 3], chart.faces[face, (corner + 2) % 3])
    return from_vertices(chart, rim) if len(rim) else np.full(len(chart.areas), np.inf)


def spread(chart: Chart, count: int, depth: Array | float = np.inf) -> tuple[Array, Array]:
    """Farthest-point samples and their rows. Early ones avoid a small `depth` from the boundary."""
    count = min(count, len(chart.areas))
    samples, rows = np.empty(count, np.int64), np.empty((count, len(chart.areas)), np.float32)
    gap = from_vertices(chart, np.array([chart.areas.argmax()]))
    for k in range(count):
        samples[k] = np.minimum(gap, 3 * depth + 0.1 * gap).argmax()
        rows[k] = from_vertices(chart, samples[k : k + 1])
        gap = np.minimum(gap, rows[k]) if k else rows[k]
    return samples, rows


def read(chart: Chart, rows: Array, which: Array, points: Points) -> tuple[Array, Array]:
    """The (n, k) distances of points in the rows `which`, and their (n, k, 2) gradients.

    Squared distances are interpolated, which is exact on a plane even beside the row's origin.
    """
    at_corners = rows[which[:, None], chart.faces[points.faces][:, None]].astype(float)
    lifted = at_corners**2 - offsets(chart, points)[:, None]
    distances = np.sqrt(np.maximum((lifted @ points.weights[..., None])[..., 0], 1e-18))
    gradients = lifted @ chart.slopes[points.faces]
    # A distance has slope 1 at most; rounding in a sliver of a face can claim more.
    steepness = np.sqrt(gradients[..., 0] ** 2 + gradients[..., 1] ** 2)
    return distances, gradients / np.maximum(2 * distances, steepness)[..., None]


@kernel
def _march(
    faces: Array, lengths: Array, star: Array, star_start: Array, seeds: Array, distances: Array
) -> None:
    """Dijkstra's order, with a circular front carried across each face. A vertex may be
    reopened, since an obtuse face can reach it late."""
    heap = [(distances[seed], seed) for seed in seeds]
    heapq.heapify(heap)
    while heap:
        here, vertex = heapq.heappop(heap)
        if here > distances[vertex]:
            continue
        for s in range(star_start[vertex], star_start[vertex + 1]):
            face, a = star[s] // 3, star[s] % 3
            for turn in (1, 2):
                b, c = (a + turn) % 3, (a + 3 - turn) % 3
                goal, there = faces[face, c], distances[faces[face, b]]
                if distances[goal] <= min(here, there):
                    continue
                ab, ac, bc = lengths[face, c], lengths[face, b], lengths[face, a]
                best = here + ac
                if abs(here - there) < ab < here + there:
                    # With a at the origin and b on the x axis, the front's centre lies below.
                    cx = (ab * ab + ac * ac - bc * bc) / (2 * ab)
                    sx = (ab * ab + here * here - there * there) / (2 * ab)
                    cy = math.sqrt(max(ac * ac - cx * cx, 0.0))
                    sy = math.sqrt(max(here * here - sx * sx, 0.0))
                    if 0 < sx * cy + cx * sy < ab * (cy + sy):
                        best = math.sqrt((cx - sx) ** 2 + (cy + sy) ** 2)
                if best < distances[goal] - 1e-3 * ac:
                    distances[goal] = best
                    heapq.heappush(heap, (best, goal))
