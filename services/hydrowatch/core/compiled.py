"""Decorators for the loops that numba compiles."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Called from Python. Compiled on first use, then cached on disk; it releases the interpreter's lock."""
    return cast(F, njit(cache=True, nogil=True, **_OPTIONS)(function))


def summing_kernel(function: F) -> F:
    """A ``kernel`` whose sums may be taken in any order, so that they vectorize."""
    return cast(F, njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, **_OPTIONS)(function))


def inner(function: F) -> F:
    """Called only from kernels, and compiled into them. Editing it does not expire another file's cache."""
    return register_jitable(**_OPTIONS)(function)


def tight(function: F) -> F:
    """An ``inner`` that allocates nothing, and so is spared the counting of references to its arrays."""
    return register_jitable(_nrt=False, **_OPTIONS)(function)
