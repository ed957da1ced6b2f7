"""The array type of annotations, and the decorators that compile loops over arrays."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Freeing one large block makes glibc keep its memory, instead of paging it in for every array.
np.empty(30 << 20, np.uint8)

# NaN marks a missing value, so the fast-math flags that assume it away stay off.
_OPTIONS = {"fastmath": {"contract", "reassoc", "nsz", "arcp"}, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and keep the result on disk."""
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # numba found no folder that it may write to
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def formula(function: Function) -> Function:
    """Leave a function as plain Python, and let kernels call it too."""
    return cast(Function, register_jitable(**_OPTIONS)(function))
