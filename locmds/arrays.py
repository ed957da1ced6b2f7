"""Arrays from what users pass, and the decorators that compile loops over arrays."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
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


def as_floats(values: Any) -> Array:
    """Numbers as floats, without a copy if they are. What a masked array hides is NaN."""
    if hasattr(values, "filled"):
        values = values.astype(float).filled(np.nan)
    elif isinstance(values, list | tuple) and any(hasattr(row, "filled") for row in values[:1]):
        values = [as_floats(row) for row in values]
    return np.asarray(values, dtype=float)


@cache
def source_digest() -> bytes:
    """A hash of all of this package's source."""
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    source = b"".join(path.read_bytes() for path in paths)
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).digest()  # as git writes it on Windows


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and keep the result on disk."""
    try:
        compiled = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # numba found no folder that it may write to
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))
    # numba stamps the cache with the kernel's own file, and so misses a change to a callee.
    compiled._cache._cache_file._source_stamp = source_digest()
    return cast(Function, compiled)


def formula(function: Function) -> Function:
    """Leave a function as plain Python, and let kernels call it too."""
    return cast(Function, register_jitable(**_OPTIONS)(function))
