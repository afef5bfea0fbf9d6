"""Numba compilation, set up once for every kernel.

Kernels are serial and release the GIL; parallelism lives above them. Numba's cache does not notice a
change in another file, so kernels that call each other share a file.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, overload

import numba

F = TypeVar("F", bound=Callable[..., Any])


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile on first use and keep the result on disk. Options go to `numba.njit`."""
    if function is None:
        return partial(kernel, **options)
    compile_ = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        return compile_(cache=True)(function)
    except RuntimeError:  # No cache folder is writable.
        return compile_()(function)
