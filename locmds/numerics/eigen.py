"""The top eigenpairs of a symmetric matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np

from locmds.arrays import Array


def top_eigenpairs(
    product: Callable[[Array], Array], guess: Array, count: int, tolerance: float
) -> tuple[Array, Array]:
    """The `count` largest eigenvalues (by value), rising, and their vectors (size, count).

    Block Lanczos from the rows of `guess`, of which there are at least `count`. `product` takes
    vectors as rows, so a round is one pass over the matrix. `tolerance` is relative, on the values.
    """
    rng, size = np.random.default_rng(0), guess.shape[1]
    block = np.vstack([guess, rng.standard_normal(size)])
    basis, images = np.empty((2, 0, size))
    while True:
        first_round = not len(basis)
        for _ in range(2):  # once leaves rounding errors along the basis
            block = np.linalg.qr((block - block @ basis.T @ basis).T)[0].T
        block = block[: size - len(basis)]
        basis, images = np.vstack([basis, block]), np.vstack([images, product(block)])
        values, mixes = np.linalg.eigh(basis @ images.T)
        top, wanted, largest = mixes[:, -count:].T, values[-count:], np.abs(values).max()
        residuals = top @ images - wanted[:, None] * (top @ basis)
        # An eigenvalue's error is its squared residual over the gap to those that are left out.
        allowed = (
            tolerance * np.abs(wanted) * (wanted - values[-count - 1]) + (1e-12 * largest) ** 2
        )
        settled = (np.vecdot(residuals, residuals) <= allowed).all()
        if len(basis) == size or (settled and not first_round):
            return wanted, (top @ basis).T
        # The random vector's images are followed too, in case the guess missed a direction.
        block = np.vstack([residuals, images[-1]])
        block += 1e-16 * largest * rng.standard_normal(block.shape)
