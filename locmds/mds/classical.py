"""Classical MDS (principal coordinates): the top eigenpairs of B = -J D² J / 2."""

import numpy as np

from locmds.arrays import Array, kernel
from locmds.mds.complete import Complete
from locmds.numerics.eigen import top_eigenpairs

_SMALL = 120  # points, up to which the whole spectrum is the quickest way to its top


def principal_coordinates(
    distances: Array, dim: int, tolerance: float = 1e-12
) -> tuple[Array, Array]:
    """Coordinates (trials, n, dim) and eigenvalues, largest first, of matrices (trials, n, n).

    An eigenvalue at or below zero gives a column of zeros.
    """
    if distances.shape[1] <= _SMALL or 8 * dim > distances.shape[1]:
        values, vectors = np.linalg.eigh(inner_products(distances))
    else:
        found = [
            top_eigenpairs(data.inner_product, data.likely_axes(dim), dim, tolerance)
            for data in map(Complete, distances)
        ]
        values, vectors = (np.stack(arrays) for arrays in zip(*found, strict=True))
    missing = [(0, max(dim - values.shape[1], 0))]
    values = np.pad(values[:, ::-1][:, :dim], [(0, 0), *missing])
    vectors = np.pad(vectors[:, :, ::-1][:, :, :dim], [(0, 0), (0, 0), *missing])
    significant = values > 1e-13 * values[:, :1]
    return vectors * np.sqrt(values * significant)[:, None, :], values


def inner_products(distances: Array, power: int = 2) -> Array:
    """B, from the lower triangle of matrices (..., n, n)."""
    squares = np.tril(distances, -1).astype(float, copy=False) ** power
    squares += squares.mT
    means = squares.mean(axis=-1, keepdims=True)
    centred: Array = squares - means
    centred -= (means - means.mean(axis=-2, keepdims=True)).mT
    centred *= -0.5
    return centred


def lowest_eigenvalue(distances: Array, tolerance: float = 1e-12) -> float:
    """Of B. It is negative when no points in any space have these distances."""
    if len(distances) <= 4 * _SMALL:
        return float(np.linalg.eigvalsh(inner_products(distances))[0])
    product = Complete(distances).inner_product
    guess = np.random.default_rng(1).standard_normal((1, len(distances)))
    return -float(top_eigenpairs(lambda vectors: -product(vectors), guess, 1, tolerance)[0][0])


def lingoes_constant(distances: Array) -> float:
    """The least c for which sqrt(d² + 2c) is Euclidean."""
    return max(-lowest_eigenvalue(distances), 0.0)


def cailliez_constant(distances: Array) -> float:
    """The least c for which d + c is Euclidean.

    B(d + c) = B(d) + 2c B1 + c² J / 2. Each round raises c until the lowest eigenvector's
    quadratic form is zero, which converges from below like Newton's method.
    """
    from scipy.linalg import eigh

    n, constant = len(distances), 0.0
    square, linear = inner_products(distances), inner_products(distances, 1)
    for _ in range(50):
        matrix = square + 2 * constant * linear + constant**2 / 2 * (np.eye(n) - 1 / n)
        [lowest], vectors = eigh(matrix, subset_by_index=[0, 0])
        if lowest > -1e-13 * np.trace(matrix):
            break
        a, b = (vectors[:, 0] @ form @ vectors[:, 0] for form in (square, linear))
        constant = float(np.sqrt(4 * b * b - 2 * a) - 2 * b)
    return constant


def rough_coordinates(distances: Array, dim: int, checked: bool = True) -> Array:
    """Principal coordinates up to a rotation, as closely as a start needs them, and far sooner."""
    if len(distances) < 8 or distances.shape[1] > _SMALL:
        return principal_coordinates(distances, dim)[0]
    coordinates, settled = _subspace_iteration(distances, dim)
    if not checked:
        settled = np.isfinite(coordinates.sum(axis=(1, 2)))
    if not settled.all():
        coordinates[~settled] = principal_coordinates(distances[~settled], dim)[0]
    return coordinates


@kernel
def _subspace_iteration(distances: Array, dim: int) -> tuple[Array, Array]:
    """X = B Q (Q'BQ)^(-1/2), with Q first the columns of far points and then the last X."""
    count, n = len(distances), distances.shape[1]
    coordinates, settled = np.empty((count, n, dim)), np.empty(count, np.bool_)
    inner, means, left = np.empty((n, n)), np.empty(n), np.empty(n)
    x, q = np.empty((dim, n)), np.empty(n)
    for trial in range(count):
        grand = 0.0
        for i in range(n):
            total = 0.0
            for j in range(n):
                total += distances[trial, i, j] ** 2
            means[i] = total / n
            grand += total / (n * n)
        for i in range(n):
            for j in range(n):
                inner[i, j] = 0.5 * (means[i] + means[j] - grand - distances[trial, i, j] ** 2)
            left[i] = inner[i, i]
        positive = True
        for sweep in range(3):
            for axis in range(dim):
                far = 0
                for i in range(n if sweep == 0 else 0):
                    far = i if left[i] > left[far] else far
                for i in range(n):
                    q[i] = x[axis, i] if sweep else 1.0 if i == far else 0.0
                for i in range(n):
                    total = inner[far, i] if sweep == 0 else 0.0
                    for j in range(n if sweep else 0):
                        total += inner[i, j] * q[j]
                    x[axis, i] = total
                for earlier in range(axis):
                    overlap = 0.0
                    for i in range(n):
                        overlap += x[earlier, i] * q[i]
                    for i in range(n):
                        x[axis, i] -= overlap * x[earlier, i]
                energy = 0.0
                for i in range(n):
                    energy += x[axis, i] * q[i]
                positive &= energy > 0
                shrink = 1 / np.sqrt(energy)
                for i in range(n):
                    x[axis, i] *= shrink
                    left[i] -= x[axis, i] ** 2
                    coordinates[trial, i, axis] = x[axis, i]
        # What is left of B must be small, or a further eigenvalue may rival the last one kept.
        rest = last = 0.0
        for i in range(n):
            rest += abs(left[i] + 2 * inner[i, i]) / 3
            last += x[dim - 1, i] ** 2
        settled[trial] = positive and rest < 0.5 * last
    return coordinates, settled
