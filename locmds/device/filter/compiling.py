"""How the filter's functions are compiled."""

from typing import cast

from numba.extending import register_jitable

from locmds.arrays import Function

# Nothing here allocates, so numba need not count references to the arrays at each call. Sums keep
# their order, which keeps the covariance exactly symmetric.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract", "nsz", "arcp"}}


def formula(function: Function) -> Function:
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A formula that becomes part of its caller, where its constant indices let it vectorise."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))
