"""`match`, its result and its findings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.matching.chart import Chart, nearest_corners
from locmds.matching.levels import Levels
from locmds.surfaces.mesh import Mesh


@dataclass(frozen=True, eq=False, repr=False)
class Match:
    """Where each source vertex lies on the target.

    Rows and indices follow the meshes as they were given. A vertex that is in no face, or not in
    the source's largest piece, has NaN and -1.
    """

    source: Mesh
    target: Mesh
    points: Array  # (v, 3)
    faces: Array  # (v,)
    barycentric: Array  # (v, 3), the weights of that face's corners
    nearest_vertices: Array  # (v,), the nearest of those corners
    vertex_distortion: Array  # (v,), the RMS error of the vertex's distances to the landmarks
    distortion: float  # the RMS of that over the source's area
    diameter: float  # the longest geodesic distance on the target
    ambiguous: bool  # whether a different answer is about as good
    findings: tuple[str, ...]

    @property
    def relative_distortion(self) -> float:
        return self.distortion / self.diameter

    def __repr__(self) -> str:
        return f"Match({len(self.points)} vertices, distortion {self.distortion:.4g})"


def match(
    source: Mesh | tuple[ArrayLike, ArrayLike], target: Mesh | tuple[ArrayLike, ArrayLike]
) -> Match:
    """Embed `source` in `target` with the least change of geodesic distances.

    This is generalised MDS (Bronstein, Bronstein and Kimmel, 2006). Each mesh is a `Mesh` or a
    pair (vertices, faces), and both are in the same units. The source may be a part of the target.
    """
    source, target = _as_mesh(source, "source"), _as_mesh(target, "target")
    unit = float(np.sqrt(target.areas.sum()))
    levels = Levels(source, target, unit)
    part, whole = levels.source, levels.target
    best, *others = levels.layouts()
    places, distortion = levels.every_vertex(best)
    overall = float(np.sqrt(np.average(distortion**2, weights=part.areas)))

    findings = [*_pieces(source, "source"), *_pieces(target, "target"), *_units(part, whole)]
    if overall > 0.05 * levels.reach:
        findings.append(
            f"Distances change by {overall / levels.reach:.0%} of the source's diameter: the "
            "meshes may not be the same shape, or one may join parts that only touch in the other."
        )
    rivals = [o for o in others if o.stress < 1.25 * best.stress + levels.noise / 2]
    if rivals:
        findings.append(
            f"A different answer, {levels.separation(best, rivals[0]) / levels.diameter:.0%} of "
            f"the diameter away, is about as good (stress {rivals[0].stress * unit:.3g} against "
            f"{best.stress * unit:.3g}). The shape may be symmetric: check which side is which."
        )

    row_of = np.full(len(source.vertices) + 1, -1)  # the spare entry keeps -1 as it is
    row_of[part.mesh_vertices] = np.arange(len(part.areas))
    rows = row_of[source.vertex_of]

    def as_given(values: Array, missing: float) -> Array:
        values = values.take(rows, axis=0)
        values[rows < 0] = missing
        return values

    faces = whole.mesh_faces[places.faces]
    points = (places.weights[:, None] @ target.vertices[target.faces[faces]])[:, 0]
    kept, first_given = np.unique(target.vertex_of, return_index=True)
    nearest = whole.mesh_vertices[nearest_corners(whole, places)]
    return Match(
        source=source,
        target=target,
        points=as_given(points, np.nan),
        faces=as_given(target.input_faces[faces], -1),
        barycentric=as_given(places.weights, np.nan),
        nearest_vertices=as_given(first_given[np.searchsorted(kept, nearest)], -1),
        vertex_distortion=as_given(distortion * unit, np.nan),
        distortion=overall * unit,
        diameter=levels.diameter * unit,
        ambiguous=bool(rivals),
        findings=tuple(findings),
    )


def _as_mesh(given: Mesh | tuple[ArrayLike, ArrayLike], name: str) -> Mesh:
    if isinstance(given, Mesh):
        return given
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InputError(f"{name}: give a Mesh or a pair (vertices, faces)")
    try:
        return Mesh(*given)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _pieces(mesh: Mesh, name: str) -> Iterator[str]:
    areas = np.bincount(mesh.piece, mesh.areas)
    if len(areas) > 1:
        yield (
            f"The {name} has {len(areas)} separate pieces. Only the largest, with "
            f"{areas.max() / areas.sum():.1%} of the area, is matched."
        )


def _units(source: Chart, target: Chart) -> Iterator[str]:
    ratio = source.areas.sum() / target.areas.sum()
    # A part may be small, but a closed surface is no part of a larger one.
    least = 0.02 if (source.neighbours < 0).any() else 1 / 1.3
    if not least < ratio < 1.3:
        yield (
            f"The source has {ratio:.3g} times the target's area. Are the units the same? If both "
            f"show the whole shape, multiply the source's coordinates by {ratio**-0.5:.4g}."
            + (" If the target is the part, swap them." if ratio > 1 else "")
        )
