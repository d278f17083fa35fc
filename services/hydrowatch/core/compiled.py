"""Decorators for the loops that numba compiles."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile a function that Python calls. It is cached on disk, and releases the interpreter's lock."""
    return cast(F, njit(cache=True, nogil=True, error_model="numpy")(function))


def summing_kernel(function: F) -> F:
    """Compile a ``kernel`` whose sums may be taken in any order, so that they vectorize."""
    return cast(
        F, njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})(function)
    )


def inner(function: F) -> F:
    """Compile a function into the kernels that call it. Editing it does not expire another file's cache."""
    return register_jitable(error_model="numpy")(function)


def inlined(function: F) -> F:
    """Compile a small ``inner`` into each place that calls it, which spares counting array references."""
    return register_jitable(error_model="numpy", forceinline=True)(function)
