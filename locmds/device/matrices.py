"""Symmetric 3 x 3 matrices, each of which lies in `work` from the index `at` on."""

from locmds.arrays import Array, formula
from locmds.device.layout import HUGE, MATRIX_SIZE, XX, XY, XZ, YY, YZ, ZZ


@formula
def clear(work: Array, at: int) -> None:
    for entry in range(MATRIX_SIZE):
        work[at + entry] = 0.0


@formula
def add_outer(work: Array, at: int, weight: float, x: float, y: float, z: float) -> None:
    """A += weight v v'."""
    work[at + XX] += weight * x * x
    work[at + YY] += weight * y * y
    work[at + ZZ] += weight * z * z
    work[at + XY] += weight * x * y
    work[at + XZ] += weight * x * z
    work[at + YZ] += weight * y * z


@formula
def trace(work: Array, at: int) -> float:
    total: float = work[at + XX] + work[at + YY] + work[at + ZZ]
    return total


@formula
def add_ridge(work: Array, at: int, ridge: float) -> None:
    """A += ridge I."""
    for axis in range(3):
        work[at + axis] += ridge


@formula
def hold(work: Array, at: int, axis: int) -> None:
    """Take one coordinate for known, by giving it unlimited information."""
    work[at + axis] = HUGE


@formula
def quadratic(work: Array, at: int, x: float, y: float, z: float) -> float:
    """v' A v."""
    form: float = (
        x * (work[at + XX] * x + 2.0 * (work[at + XY] * y + work[at + XZ] * z))
        + y * (work[at + YY] * y + 2.0 * work[at + YZ] * z)
        + z * work[at + ZZ] * z
    )
    return form


@formula
def solve(work: Array, at: int, u: float, v: float, w: float) -> tuple[float, float, float]:
    """inv(A) (u, v, w), by Gaussian elimination."""
    xx, xy, xz = work[at + XX], work[at + XY], work[at + XZ]
    a, b = xy / xx, xz / xx
    pivot, cross = work[at + YY] - a * xy, work[at + YZ] - a * xz
    c = cross / pivot
    z = (w - b * u - c * (v - a * u)) / (work[at + ZZ] - b * xz - c * cross)
    y = (v - a * u) / pivot - c * z
    return u / xx - a * y - b * z, y, z


@formula
def add_inverse(work: Array, at: int, source: int) -> None:
    """A += inv(B), as three outer products from the factors B = L D L'."""
    xx, xy, xz = work[source + XX], work[source + XY], work[source + XZ]
    a, b = xy / xx, xz / xx
    pivot, cross = work[source + YY] - a * xy, work[source + YZ] - a * xz
    c = cross / pivot
    work[at + XX] += 1.0 / xx
    add_outer(work, at, 1.0 / pivot, -a, 1.0, 0.0)
    add_outer(work, at, 1.0 / (work[source + ZZ] - b * xz - c * cross), a * c - b, -c, 1.0)
