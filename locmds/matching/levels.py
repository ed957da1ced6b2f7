"""From coarse to fine: many layouts of a few landmarks, a few of many, then every vertex."""

from functools import partial

import numpy as np

from locmds.arrays import Array
from locmds.matching import distances, refine, search, settle
from locmds.matching.chart import Points, at_vertices, largest_piece, nearest_corners
from locmds.matching.refine import Layout, Stations
from locmds.matching.stress import Wanted, excused, wanted
from locmds.surfaces.mesh import Mesh

SAMPLES = 500
COARSE, MIDDLE = (20, 96), (48, 12)  # landmarks, and layouts carried to that level
FINALISTS, LANDMARKS = 3, 96
EXACT_FINALISTS, EXACT_VERTICES = 6, 10_000
# Shares of the source's reach:
APART = 0.07  # layouts that are nearer to each other are one answer
NOISE = 0.001  # stresses that are nearer to each other may differ by meshing alone


class Levels:
    """The landmarks of a source and the samples of a target, with their distances."""

    def __init__(self, source_mesh: Mesh, target_mesh: Mesh, unit: float) -> None:
        self.source = source = largest_piece(source_mesh, unit)
        self.target = target = largest_piece(target_mesh, unit)
        self.source_mesh, self.target_mesh, self.unit = source_mesh, target_mesh, unit
        # A source as large as the target lacks nothing that a shorter path could cross.
        whole = source.areas.sum() > 0.95 * target.areas.sum()
        self.depth = (
            np.full(len(source.areas), np.inf) if whole else distances.from_boundary(source)
        )
        self.landmarks, self.source_rows = distances.spread(source, LANDMARKS, self.depth)
        self.reach = float(self.source_rows.max())
        self.want = self._wanted(self.landmarks)
        self.samples, rows = distances.spread(target, SAMPLES)
        self.diameter = float(rows.max())
        between = rows[:, self.samples].astype(float)
        self.nearest = rows.argmin(axis=0)
        self.stations = Stations(rows, np.ascontiguousarray(between + between.T) / 2, self.nearest)
        self.cap = 0.06 * self.reach
        self.noise = NOISE * self.reach  # of the stresses that `layouts` returns

    def layouts(self) -> list[Layout]:
        """The best layouts that differ from each other, best first."""
        (count, carried), between = COARSE, self.stations.between
        want = self.want.block(slice(count), count)
        paths = search.starts(between, want, self.cap)
        paths = paths[search.distinct(between, paths, APART * self.reach, carried)]
        self.cap /= 2
        layouts = [
            self._grown(at_vertices(self.target, self.samples[path]), count) for path in paths
        ]
        count, carried = MIDDLE
        layouts = self._best(layouts, carried)
        self._tighten(layouts[0])
        layouts = [self._grown(layout.points, count) for layout in layouts]
        layouts = self._best(layouts, EXACT_FINALISTS)
        best = layouts[0]
        self._tighten(best)
        layouts = [each for each in layouts if each.stress < 1.3 * best.stress + 3 * self.noise]
        small = max(len(self.source.areas), len(self.target.areas)) <= EXACT_VERTICES
        if small and np.isfinite(self.depth[0]) and best.stress < 5 * self.noise:
            self.noise = settle.MESHING * self.reach
            return self._best(self._settled(layouts), FINALISTS)
        return self._best([self._polished(each) for each in layouts[:FINALISTS]], FINALISTS)

    def separation(self, first: Layout, second: Layout) -> float:
        """The root mean square distance between two layouts, to the nearest sample."""
        count = min(len(first.points.faces), len(second.points.faces))
        gaps = self.stations.between[self._path(first)[:count], self._path(second)[:count]]
        return float(np.sqrt((gaps**2).mean()))

    def every_vertex(self, layout: Layout) -> tuple[Points, Array]:
        """Each source vertex's place, and the root mean square error of its distances."""
        rows = distances.from_points(self.target, layout.points)
        more = self.landmarks[len(rows) :]
        if len(more):
            added, _ = self._placed(more, rows)
            rows = np.vstack([rows, distances.from_points(self.target, added)])
        vertices = np.arange(len(self.depth))
        faces, weights, distortion = [], [], []
        for chunk in np.array_split(vertices, len(vertices) // 1000 + 1):
            points, errors = self._placed(chunk, rows)
            faces.append(points.faces)
            weights.append(points.weights)
            distortion.append(errors)
        return Points(np.concatenate(faces), np.concatenate(weights)), np.concatenate(distortion)

    def _placed(self, vertices: Array, rows: Array) -> tuple[Points, Array]:
        want = self._wanted(vertices).block(slice(None), len(rows))
        # A tight cap would let a vertex on the boundary escape its shortfalls by moving inward.
        cap = max(self.cap, 0.01 * self.reach)
        start = self.samples[search.best_samples(rows[:, self.samples].T, want, 3 * cap)]
        points = at_vertices(self.target, start)
        points, error = refine.separately(self.target, rows, points, want, cap)
        return points, np.sqrt(((error + excused(error, want.slack)) ** 2).mean(axis=1))

    def _wanted(self, vertices: Array) -> Wanted:
        rows = np.ascontiguousarray(self.source_rows[:, vertices].T)
        return wanted(rows, self.depth[vertices], self.depth[self.landmarks], self.reach)

    def _path(self, layout: Layout) -> Array:
        return np.asarray(self.nearest[nearest_corners(self.target, layout.points)])

    def _best(self, layouts: list[Layout], count: int) -> list[Layout]:
        layouts = sorted(layouts, key=lambda layout: layout.stress)
        hopeless = 3 * layouts[0].stress + 3 * NOISE * self.reach
        paths = np.array([self._path(layout) for layout in layouts if layout.stress <= hopeless])
        chosen = search.distinct(self.stations.between, paths, APART * self.reach, count)
        return [layouts[k] for k in chosen]

    def _grown(self, points: Points, count: int) -> Layout:
        """Add landmarks up to `count`, each at its best sample, and refine them all."""
        have, every = len(points.faces), np.arange(len(self.samples))
        if have < min(count, len(self.landmarks)):
            to_samples, _ = distances.read(self.target, self.stations.rows, every, points)
            new = search.best_samples(
                to_samples.T, self.want.block(slice(have, count), have), self.cap
            )
            added = at_vertices(self.target, self.samples[new])
            points = Points(*map(np.concatenate, zip(points, added, strict=True)))
        want = self.want.block(slice(count), count)
        return refine.together(self.target, self.stations, points, want, self.cap)

    def _polished(self, layout: Layout) -> Layout:
        count = len(layout.points.faces)
        want = self.want.block(slice(count), count)
        rows = partial(distances.from_points, self.target)
        return refine.together(self.target, rows, layout.points, want, self.cap)

    def _settled(self, layouts: list[Layout]) -> list[Layout]:
        """Approximate distances cannot rank close fits of a smooth part, so all are finished."""
        vertices = self.landmarks[: settle.LANDMARKS]
        count = len(vertices)
        starts = [Points(faces[:count], weights[:count]) for (faces, weights), _ in layouts]
        want = self.want.block(slice(count), count)
        if (self.target.neighbours < 0).any():
            rim = np.flatnonzero(self.depth == 0)
            anchors, clear = settle.anchors(self.source, rim, self.source_rows[:count])
            vertices = np.append(vertices, anchors)
            want = self._wanted(vertices).block(slice(None), count)
            want.slack[count:][clear] = 0
            for k, start in enumerate(starts):
                added, _ = self._placed(anchors, distances.from_points(self.target, start))
                starts[k] = Points(*map(np.concatenate, zip(start, added, strict=True)))
        places = self.source_mesh.vertices[self.source.mesh_vertices[vertices]]
        tied = settle.ties(self.source_mesh, self.unit, places, want)
        finished = (
            settle.settled(self.target_mesh, self.target, self.unit, tied, start, self.reach)
            for start in starts
        )
        return [Layout(Points(f[:count], w[:count]), stress) for (f, w), stress in finished]

    def _tighten(self, best: Layout) -> None:
        """Shortfalls beyond the general level of error are taken for paths that were cut off."""
        self.cap = max(best.stress, 2 * NOISE * self.reach)
