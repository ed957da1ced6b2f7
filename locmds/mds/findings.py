"""What a map's reader should be told."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from locmds.arrays import Array, kernel
from locmds.errors import listed
from locmds.mds.classical import lowest_eigenvalue, principal_coordinates

_SAMPLE = 500  # points: beyond this many, checks use an even sample
_FAIR = 0.1  # the stress that Kruskal calls fair


def findings(embedding: Any, filled: Array) -> list[str]:
    """`filled` is the `Embedding`'s matrix without gaps."""
    data = embedding.data
    found = [
        *data.notes,
        *_thin_points(embedding),
    ]
    found += (
        [f"The radius is {embedding.radius:.7g}."]
        if embedding.radius
        else _dimensions(embedding, filled)
    )
    if embedding.method != "nonmetric":
        found += _triangles(data.matrix, data.labels)
    return found + list(_worst(embedding))


def _thin_points(embedding: Any) -> Iterator[str]:
    data, dim = embedding.data, embedding.positions.shape[1]
    if not data.complete:
        thin = np.flatnonzero(np.isfinite(data.matrix).sum(axis=1) - 1 <= dim)
        if len(thin):
            names = listed(data.labels[k] for k in thin)
            yield f"Too few distances to fix a position in {dim}-D: {names}."


def _dimensions(embedding: Any, filled: Array) -> Iterator[str]:
    values, dim = embedding.leading_eigenvalues, embedding.positions.shape[1]
    if values[0] <= 0:
        yield "All dissimilarities are 0."
        return
    whole = len(values) == len(filled)
    lowest = values[-1] if whole else lowest_eigenvalue(filled, 1e-2)
    if embedding.data.complete and lowest < -1e-6 * values[0]:
        advice = " A Cailliez or Lingoes correction removes that." * (
            embedding.method == "classical"
        )
        yield (
            f"The matrix is not Euclidean: its lowest eigenvalue is {lowest:.3g}, "
            f"{-100 * lowest / values[0]:.2g} % of the highest.{advice}"
        )
    # Noise gives eigenvalues of both signs, so one no larger than the lowest is not structure.
    real = values[values > max(-1.5 * lowest, 1e-9 * values[0])]
    real = real if len(real) else values[:1]
    needed = int(np.searchsorted(real.cumsum(), 0.99 * real.sum())) + 1
    if not embedding.data.complete and embedding.stress < 1e-3:
        yield f"{dim} dimensions fit the known distances."
    elif not whole and len(real) == len(values):
        yield f"The data need {needed} dimensions or more."
    elif (stress := _stress_in(needed, embedding, filled)) > _FAIR:
        yield (
            f"The noise hides how many dimensions the data need: {needed} would hold what stands "
            f"out from it, but with a stress of about {stress:.2g}."
        )
    else:
        count = "One dimension is" if needed == 1 else f"{needed} dimensions are"
        yield f"{count} enough: that holds 99 % of the variance that stands out from the noise."
    if embedding.eigenvalues is not None and (empty := ~embedding.positions.any(axis=0)).any():
        yield f"Axis {empty.argmax() + 1} has no positive eigenvalue, so its coordinates are 0."


def _stress_in(dim: int, embedding: Any, filled: Array) -> float:
    """Of the known distances, in a classical map that is scaled to fit them."""
    from scipy.spatial.distance import pdist

    if dim >= embedding.positions.shape[1] and embedding.stress <= _FAIR:
        return float(embedding.stress)
    chosen = _sample(len(filled))
    points = np.flatnonzero(embedding.groups == np.bincount(embedding.groups).argmax())[chosen]
    given = embedding.data.matrix[np.ix_(points, points)][np.triu_indices(len(points), 1)]
    drawn = pdist(principal_coordinates(filled[np.ix_(chosen, chosen)][None], dim)[0][0])
    given, drawn = given[known := np.isfinite(given)], drawn[known]
    explained = (given @ drawn) ** 2 / ((given @ given) * (drawn @ drawn) or 1)
    return float(np.sqrt(max(1 - explained, 0)))


def _sample(count: int) -> Array:
    return np.unique(np.linspace(0, count - 1, _SAMPLE).round().astype(int))


def _triangles(matrix: Array, labels: list[Any]) -> Iterator[str]:
    chosen = _sample(len(matrix))
    sample = np.tril(matrix[np.ix_(chosen, chosen)], -1).astype(float)
    sample += sample.T
    broken = _count_shortcuts(sample)
    if broken.any():
        detours = [
            np.nanmin(sample[i] + sample, axis=1, initial=np.inf) for i in range(len(sample))
        ]
        i, j = np.unravel_index(np.nanargmax(sample - detours), sample.shape)
        via = np.nanargmin(sample[i] + sample[j])
        first, second, third = (labels[chosen[k]] for k in (i, j, via))
        among = f" among {len(chosen)} of the points" * (len(chosen) < len(matrix))
        yield (
            f"{broken.sum():,} triples{among} break the triangle inequality. The worst: {first} to "
            f"{second} is {sample[i, j]:.6g}, but only {sample[i, via] + sample[via, j]:.6g} "
            f"through {third}."
        )


@kernel
def _count_shortcuts(matrix: Array) -> Array:
    counts = np.zeros(len(matrix), np.int64)
    for i in range(len(matrix)):
        for j in range(i):
            direct, count = matrix[i, j] * (1 - 1e-6), 0
            for via in range(len(matrix)):
                count += matrix[i, via] + matrix[j, via] < direct
            counts[i] += count
    return counts


def _worst(embedding: Any) -> Iterator[str]:
    if embedding.stress < 1e-6:
        return
    labels, matrix = embedding.labels, embedding.data.matrix
    by_point, pairs = np.zeros(len(matrix)), []
    for i in range(1, len(matrix)):
        shown, wanted = embedding.distances(slice(i), i), embedding.targets(matrix[i, :i])
        squares = np.fmax((shown - wanted) ** 2, 0)
        by_point[:i] += squares
        by_point[i] += squares.sum()
        pairs += [
            (squares[j], j, i, wanted[j], shown[j])
            for j in np.argpartition(-squares, min(2, i - 1))[:3]
        ]
    yield (
        "Worst pairs: "
        + "; ".join(
            f"{labels[j]} and {labels[i]} ({wanted:.4g} drawn as {shown:.4g})"
            for square, j, i, wanted, shown in sorted(pairs, reverse=True)[:3]
            if square
        )
        + "."
    )
    shares = 100 * by_point / by_point.sum()
    worst = (f"{labels[k]} ({shares[k]:.2g} %)" for k in np.argsort(-shares)[:3])
    yield f"Worst points, by their share of the squared error: {listed(worst)}."
