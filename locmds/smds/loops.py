"""The loops behind the first two steps."""

import numpy as np

from locmds.arrays import Array, formula, kernel

# A residual of this share of an eigenvalue leaves positions good to a billionth of the site.
_TOLERANCE = 2e-9
_MOST_ROUNDS = 60  # of subspace iteration, which gains a digit or so in each
_SETTLED = 1e-7  # of the vectors' size: a change in one sweep that is far below any noise
_TAYLOR = 1 / np.cumprod(np.arange(16.0).clip(1))  # 1 / k!
_RIDGE = 1e-12  # keeps the fit of an edge finite where all that it meets are parallel


@formula
def _cos_sin(angle: float) -> tuple[float, float]:
    """To 14 digits. Unlike the C library's, it runs in vector lanes.

    A quarter of the wrapped angle goes into Taylor's series, and is then doubled twice.
    """
    x = (angle - 2 * np.pi * np.rint(angle / (2 * np.pi))) / 4
    square, cos, sin = -x * x, _TAYLOR[14], _TAYLOR[15]
    for power in range(12, -1, -2):
        cos, sin = cos * square + _TAYLOR[power], sin * square + _TAYLOR[power + 1]
    cos, sin = 2 * cos * cos - 1, 2 * cos * sin * x
    return 2 * cos * cos - 1, 2 * cos * sin


@kernel
def real_kernel(lengths: Array, angles: Array) -> Array:
    matrix = np.empty(angles.shape)
    for m in range(len(lengths)):
        row, turns, own = matrix[m], angles[m], lengths[m]
        for n in range(len(lengths)):
            row[n] = own * lengths[n] * _cos_sin(turns[n])[0]
    return matrix


@kernel
def complex_kernel(lengths: Array, angles: Array) -> Array:
    matrix = np.empty(angles.shape, np.complex128)
    for m in range(len(lengths)):
        row, turns, own = matrix[m], angles[m], lengths[m]
        for n in range(len(lengths)):
            cos, sin = _cos_sin(turns[n])
            row[n] = complex(own * lengths[n] * cos, own * lengths[n] * sin)
    return matrix


@kernel
def subspace_iteration(matrix: Array, basis: Array, images: Array) -> bool:
    """Turn the rows of `basis` into an orthonormal basis of the eigenvectors with the largest
    eigenvalues by size, and fill `images` with the matrix times each. Says if that converged."""
    images[:] = basis
    for _ in range(_MOST_ROUNDS):
        for k in range(len(basis)):
            _remove(images[k], basis, k, basis[k])
            basis[k] *= 1 / np.sqrt(np.vdot(basis[k], basis[k]).real)
        settled, left = True, np.empty_like(basis[0])
        if len(basis) == 1:  # BLAS is slow to multiply a matrix of one row
            np.dot(matrix, basis[0], images[0])
        else:
            np.dot(basis, matrix.T, images)
        for k in range(len(basis)):
            _remove(images[k], basis, len(basis), left)
            limit = _TOLERANCE**2 * np.vdot(images[k], images[k]).real
            settled &= np.vdot(left, left).real < limit
        if settled:
            return True
    return False


@formula
def _remove(vector: Array, basis: Array, count: int, rest: Array) -> None:
    """Write to `rest` what is left of the vector beside the first rows of the basis."""
    for m in range(len(rest)):
        rest[m] = vector[m]
    for k in range(count):
        share = np.vdot(basis[k], rest)
        for m in range(len(rest)):
            rest[m] -= share * basis[k, m]


@kernel
def known_entries(matrix: Array) -> tuple[Array, Array, Array]:
    """Where each row starts, and the columns and values of the entries that are not NaN."""
    starts = np.zeros(len(matrix) + 1, np.int64)
    for m in range(len(matrix)):
        count = 0
        for n in range(len(matrix)):
            count += matrix[m, n] == matrix[m, n]
        starts[m + 1] = starts[m] + count
    columns, values = np.empty(starts[-1] + 1, np.uint32), np.empty(starts[-1] + 1, matrix.dtype)
    for m in range(len(matrix)):
        at = starts[m]
        for n in range(len(matrix)):  # an unknown entry is written too, and then overwritten
            columns[at], values[at] = n, matrix[m, n]
            at += matrix[m, n] == matrix[m, n]
    return starts, columns, values


@kernel
def fit_complex(
    starts: Array, columns: Array, values: Array, vectors: Array, held: Array, sweeps: int
) -> None:
    """Least squares of K = v v* on the known entries, an edge at a time:
    v[m] = sum of K[m, n] v[n], over the sum of |v[n]|².

    An edge of zero is not reached yet, and so takes no part until the sweep after it is. Sweeps
    that reach new edges count toward `sweeps` only if it is one.
    """
    heard = vectors.copy()
    while sweeps > 0:
        change, size, spreading = 0.0, 0.0, False
        for m in range(len(vectors)):
            total, weight = 0j, 0.0
            for at in range(starts[m], starts[m] if held[m] else starts[m + 1]):
                other = heard[columns[at]]
                total += values[at] * other
                weight += other.real**2 + other.imag**2
            if weight > 0:
                vectors[m] = total * (1 / weight)
                change, size = change + abs(vectors[m] - heard[m]) ** 2, size + abs(vectors[m]) ** 2
                spreading |= heard[m] == 0 and vectors[m] != 0
                if heard[m] != 0:
                    heard[m] = vectors[m]
        heard[:] = vectors
        if change <= _SETTLED**2 * size:
            return
        sweeps -= sweeps == 1 or not spreading


@kernel
def fit_real(starts: Array, columns: Array, values: Array, vectors: Array, sweeps: int) -> None:
    """Likewise of K = V V' for vectors (e, 3), which have a third part of zero in 2-D."""
    for _ in range(sweeps):
        change = size = 0.0
        for m in range(len(vectors)):
            a = b = c = xx = xy = xz = yy = yz = zz = 0.0
            for at in range(starts[m], starts[m + 1]):
                n, value = columns[at], values[at]
                x, y, z = vectors[n, 0], vectors[n, 1], vectors[n, 2]
                a, b, c = a + value * x, b + value * y, c + value * z
                xx, xy, xz = xx + x * x, xy + x * y, xz + x * z
                yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
            ridge = _RIDGE * (xx + yy + zz) + 1e-300
            x, y, z = vectors[m, 0], vectors[m, 1], vectors[m, 2]
            a, b, c = a + ridge * x, b + ridge * y, c + ridge * z
            # Gaussian elimination of the three normal equations.
            xx += ridge
            yy, yz, b = yy + ridge - xy * xy / xx, yz - xy * xz / xx, b - xy * a / xx
            zz, c = zz + ridge - xz * xz / xx - yz * yz / yy, c - xz * a / xx - yz * b / yy
            vectors[m, 2] = c / zz
            vectors[m, 1] = (b - yz * vectors[m, 2]) / yy
            vectors[m, 0] = (a - xy * vectors[m, 1] - xz * vectors[m, 2]) / xx
            change += (vectors[m, 0] - x) ** 2 + (vectors[m, 1] - y) ** 2 + (vectors[m, 2] - z) ** 2
            size += x * x + y * y + z * z
        if change <= _SETTLED**2 * size:
            return
