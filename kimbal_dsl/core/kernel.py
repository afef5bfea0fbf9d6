"""Numba compilation, set up once for every kernel.

Kernels are serial and release the GIL; parallelism lives above them. Numba's cache does not notice a
change in another file, so kernels that call each other share a file. A kernel is plain loops over numbers:
no comprehension, inner function or hashing of text.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, overload

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.core.sigutils import normalize_signature

F = TypeVar("F", bound=Callable[..., Any])
_IDLE_PASSES = ("InlineClosureLikes", "NopythonRewrites")


class _Compiler(Compiler):
    """Without the passes for closures and array expressions, which take 6% of the time to find none."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [entry for entry in pipeline.passes if entry[0].__name__ not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]


class _Cache(FunctionCache):
    """A damaged file or a full disk only means compiling again."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that it could compile, SciPy's algebra included: 0.2 s a process."""
        rtsys.initialize(context)
        try:
            compiled = self._load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that save different signatures at the same moment can pick the same file.
        return compiled if compiled and compiled.signature.args == normalize_signature(signature)[0] else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile on first use and keep the result on disk. Options go to `numba.njit`."""
    if function is None:
        return partial(kernel, **options)
    options = dict(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    compiled: Any = numba.njit(function, pipeline_class=_Compiler, **options)
    with suppress(RuntimeError):  # No cache folder is writable.
        compiled._cache = _Cache(function)
    return compiled
