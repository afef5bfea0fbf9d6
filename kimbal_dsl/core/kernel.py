"""The `@kernel` decorator: `numba.njit` with kimbal's options and its own cache folder.

Kernels are serial and release the GIL; parallelism lives above them.
"""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, overload

import numba

from kimbal_dsl.core import kernel_cache
from kimbal_dsl.core.cpu_target import config

F = TypeVar("F", bound=Callable[..., Any])

_CACHE_DIR_LOCK = threading.Lock()
# At Python's default, collecting garbage takes a sixth of the time of compiling.
_COMPILING_GC_THRESHOLD = 300_000


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, *, allocates: bool = True, **options: Any) -> Any:
    """Compile on first use, and keep the result on disk if possible. Options go to `numba.njit`.

    A kernel that makes no array can say `allocates=False` to go without reference counts, which otherwise
    add about 15% to rule mining and 70% to K-means.
    """
    if not allocates:
        options["_nrt"] = False  # Despite its name, Numba documents this option, under `register_jitable`.
    if function is None:
        return partial(kernel, **options)
    njit = partial(numba.njit, function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    if not config.DISABLE_JIT:
        with _CACHE_DIR_LOCK, suppress(RuntimeError):  # Numba raises it if it finds no writable folder.
            if folder := kernel_cache.folder_for(function.__module__, function.__qualname__):
                dispatcher = _with_cache_dir(folder, partial(njit, cache=True))
                # If it cannot write there, Numba falls back on `__pycache__`, which can be stale.
                if (files := Path(dispatcher.stats.cache_path)).is_relative_to(folder):
                    # Numba calls this method for each new signature, from Python or from another kernel.
                    dispatcher.compile = partial(_load_or_compile, dispatcher, dispatcher.compile, files)
                    return dispatcher
    return njit()


def _with_cache_dir(folder: Path, decorate: Callable[[], Any]) -> Any:
    """Call `decorate` with Numba's cache set to `folder`. Only functions decorated meanwhile are affected."""
    previous = config.CACHE_DIR
    config.CACHE_DIR = str(folder)
    try:
        return decorate()
    finally:
        config.CACHE_DIR = previous


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Raise the garbage collector's threshold meanwhile, unless the program or an outer call has done so."""
    threshold = gc.get_threshold()[0]
    is_low = 0 < threshold < _COMPILING_GC_THRESHOLD
    if is_low:
        gc.set_threshold(_COMPILING_GC_THRESHOLD)
    try:
        yield
    finally:
        if is_low:
            gc.set_threshold(threshold)


@_collecting_seldom()
def _load_or_compile(dispatcher: Any, compile_: Callable[[Any], Any], folder: Path, signature: Any) -> Any:
    """`Dispatcher.compile`, with any fault of the cache in `folder` turned into compiling again."""
    argument_types = tuple(getattr(signature, "args", signature))
    if argument_types in dispatcher.signatures:
        return compile_(signature)
    misses = dispatcher.stats.cache_misses.total()
    if not kernel_cache.is_intact(folder):
        kernel_cache.clear(folder)
    with suppress(OSError):  # The disk is full. The kernel is compiled by then, and stays in memory.
        compile_(signature)
    if argument_types not in dispatcher.signatures:
        # Two processes that save different signatures at the same moment can pick the same file.
        kernel_cache.clear(folder)
        with suppress(OSError):
            compile_(signature)
    if dispatcher.stats.cache_misses.total() > misses:
        kernel_cache.write_checksum(folder)
    return compile_(signature)
