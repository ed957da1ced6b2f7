"""Procrustes alignment, with the checks that a user's points need."""

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import as_floats
from locmds.errors import InputError
from locmds.numerics import procrustes as unchecked


def procrustes(
    source: ArrayLike, target: ArrayLike, *, scale: bool = False, reflection: bool = True
) -> unchecked.Alignment:
    """The least-squares alignment of `source` (..., n, d) onto `target`.

    A point that is masked or has a NaN, in either set, takes no part in the fit.
    """
    source, target = as_floats(source), as_floats(target)
    if source.shape != target.shape or source.ndim < 2:
        raise InputError(
            f"source and target need one shape (n, d), not {source.shape} and {target.shape}"
        )
    if not (np.isfinite(source) & np.isfinite(target)).all(axis=-1).any(axis=-1).all():
        raise InputError("no point is finite in both source and target, so nothing can be aligned")
    return unchecked.procrustes(source, target, scale=scale, reflection=reflection)
