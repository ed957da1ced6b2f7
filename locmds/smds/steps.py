"""The five steps of Super MDS, and `mrc`, which takes the place of the second and the third."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array
from locmds.errors import InputError
from locmds.limits import check_memory
from locmds.numerics.procrustes import procrustes
from locmds.smds import loops
from locmds.smds.linear import fit_edges
from locmds.starts.edges import Edges

SWEEPS = 500  # over a kernel with gaps. A dense one settles in twenty.
_BYTES_AN_ENTRY = 48  # an angle, a complex entry, and both again in the list of known ones
_SURELY_FITS = 1000  # edges


def check_kernel(edges: int) -> None:
    """Refuse a kernel that is too large for this machine's memory."""
    if edges > _SURELY_FITS:
        check_memory(_BYTES_AN_ENTRY * edges**2, f"a kernel of {edges:,} x {edges:,} edges")


def edge_kernel(lengths: ArrayLike, angles: ArrayLike, *, complex: bool = False) -> Array:
    """Step 1. The edge Gram kernel (e, e): K[m, n] = d[m] d[n] cos(angles[m, n]).

    `angles[m, n]` is the counter-clockwise angle from edge n to edge m, and zero on the diagonal.
    With `complex`, exp(j angle) takes the place of the cosine. NaN is unknown, and stays NaN.
    """
    lengths = np.ascontiguousarray(lengths, float)
    check_kernel(lengths.size)
    angles = np.ascontiguousarray(angles, float)
    if lengths.ndim != 1 or angles.shape != lengths.shape * 2:
        raise InputError(
            f"lengths (e,) need angles (e, e); found {lengths.shape} and {angles.shape}"
        )
    return (loops.complex_kernel if complex else loops.real_kernel)(lengths, angles)


def eigenpairs(kernel: ArrayLike, rank: int, guess: ArrayLike | None = None) -> tuple[Array, Array]:
    """Step 2. The largest eigenvalues (rank,), falling, and their eigenvectors (e, rank).

    The rank is the dimension, or 1 for a complex kernel. A kernel with NaN stands for the matrix of
    that rank which fits its other entries best. That fit is local: where most entries of a real
    kernel are unknown, give a `guess` (e, rank) of the edge vectors, such as the complex kernel's.
    """
    kernel = _square(kernel)
    if not 0 < rank <= len(kernel):
        raise InputError(f"a kernel of {len(kernel)} edges has no rank {rank}")
    if guess is not None:
        guess = np.asarray(guess, kernel.dtype)
        if guess.shape != (len(kernel), rank):
            raise InputError(f"guess has shape {guess.shape}; expected {(len(kernel), rank)}")
    if np.isfinite(np.vdot(kernel, kernel)):
        return _top(kernel, rank, guess)
    vectors, roots, _ = np.linalg.svd(_fitted(kernel, rank, guess), full_matrices=False)
    return roots**2, vectors


def edge_vectors(values: ArrayLike, vectors: ArrayLike) -> Array:
    """Step 3. V = U sqrt(values), as real rows (e, d). They are right up to one turn, and from a
    real kernel up to a mirror image too."""
    scaled = np.asarray(vectors) * np.sqrt(np.maximum(values, 0))
    return _as_rows(scaled[:, 0]) if np.iscomplexobj(scaled) else scaled


def mrc(kernel: ArrayLike, known: ArrayLike, steps: int = SWEEPS) -> Array:
    """Edge vectors (e, 2) from a complex kernel by maximum ratio combining, with no decomposition.

    `known` (e, 2) has the anchors' own edges v, and NaN for the others. One step gives those as
    K[others, anchors] v / |v|². Further steps renew every edge from the whole kernel, and end at
    its top eigenvector. An edge that is not reached stays NaN.
    """
    kernel, known = _square(kernel), np.asarray(known, float)
    if kernel.dtype.kind != "c" or known.shape != (len(kernel), 2) or steps < 1:
        raise InputError("mrc takes a complex kernel (e, e), vectors (e, 2) and at least one step")
    held, vectors = ~np.isnan(known[:, 0]), np.nan_to_num(known) @ [1, 1j]
    entries = loops.known_entries(kernel)
    loops.fit_complex(*entries, vectors, held, 1)
    loops.fit_complex(*entries, vectors, held & False, steps - 1)
    reached = held | (vectors != 0) | (kernel.diagonal() == 0)
    return np.where(reached[:, None], _as_rows(vectors), np.nan)


def solve(edges: ArrayLike, vectors: ArrayLike, known: ArrayLike | None = None) -> Array:
    """Step 5. The least-squares positions X (n, d) in C X = V, for the incidence matrix C.

    Each of `edges` (e, 2) has a vector from its first node to its second, or NaN. `known` (n, d)
    holds nodes in place, and is NaN for the others. Without it the first edge starts at the origin.
    """
    edges, vectors = np.asarray(edges), np.asarray(vectors, float)
    if edges.dtype.kind not in "iu" or edges.shape[1:] != (2,) or not len(edges) or edges.min() < 0:
        raise InputError("edges are pairs (e, 2) of the nodes' numbers, counted from 0")
    if vectors.shape not in ((len(edges), 2), (len(edges), 3)):
        raise InputError(f"{len(edges)} edges need vectors (e, 2) or (e, 3), not {vectors.shape}")
    if known is None:
        known = np.full((edges.max() + 1, vectors.shape[1]), np.nan)
        known[edges[np.isnan(vectors[:, 0]).argmin(), 0]] = 0
    known = np.asarray(known, float)
    if known.shape[1:] != vectors.shape[1:] or len(known) <= edges.max():
        raise InputError(f"known has shape {known.shape}, but needs a row for each node")
    measured = Edges.of(edges.astype(np.int64, order="C"), vectors[None])
    return np.asarray(fit_edges(measured, known[None], np.ones((1, 1)), weighted=False)[0])


def align(
    points: ArrayLike, known: ArrayLike, *, scale: bool = True, reflection: bool = True
) -> Array:
    """Step 4. Procrustes: the points (..., n, d), laid on the rows of `known` that are not NaN.

    The `scale` undoes the shrinkage that angle errors cause. Only a real kernel can mirror.
    """
    return procrustes(points, known, scale=scale, reflection=reflection).apply(points)


def _square(kernel: Any) -> Array:
    matrix = np.ascontiguousarray(kernel, complex if np.iscomplexobj(kernel) else float)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"a kernel is a square matrix, not of shape {matrix.shape}")
    return matrix


def _as_rows(numbers: Array) -> Array:
    return np.ascontiguousarray(numbers).view(float).reshape(-1, 2)


def _top(kernel: Array, rank: int, guess: Array | None) -> tuple[Array, Array]:
    if guess is None:
        guess = np.random.default_rng(0).standard_normal((len(kernel), rank))
    basis = guess.T.astype(kernel.dtype, order="C")
    if loops.subspace_iteration(kernel, basis, images := np.empty_like(basis)):
        values, mixes = np.linalg.eigh(basis.conj() @ images.T)
        if values[0] > 0:  # otherwise the largest by size are not the largest
            return values[::-1], images.T @ (mixes / values)[:, ::-1]
    from scipy.linalg import eigh

    values, vectors = eigh(kernel, subset_by_index=[len(kernel) - rank, len(kernel) - 1])
    return values[::-1], vectors[:, ::-1]


def _fitted(kernel: Array, rank: int, guess: Array | None) -> Array:
    """The V (e, rank) whose V V* is nearest to the known entries."""
    entries = loops.known_entries(kernel)
    if np.isinf(entries[2][:-1]).any():
        raise InputError("the kernel has an infinite entry; NaN marks one that is unknown")
    if rank > (1 if kernel.dtype.kind == "c" else 3):
        raise InputError("a kernel with gaps has a rank of up to 3, or of 1 if it is complex")
    if kernel.dtype.kind == "c":
        squares, fitted = np.nan_to_num(kernel.diagonal().real), np.zeros(len(kernel), complex)
        fitted[squares.argmax()] = np.sqrt(squares.max())
        fitted = fitted if guess is None else guess[:, 0].copy()
        loops.fit_complex(*entries, fitted, np.zeros(len(kernel), bool), SWEEPS)
        return fitted[:, None]
    if guess is None:
        share = entries[0][-1] / kernel.size
        guess = edge_vectors(*_top(np.nan_to_num(kernel) / share, rank, None))
    fitted = np.zeros((len(kernel), 3))
    fitted[:, :rank] = guess
    loops.fit_real(*entries, fitted, SWEEPS)
    return fitted[:, :rank]
