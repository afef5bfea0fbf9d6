"""A thread pool for the work on a large table. NumPy, Arrow and kernels release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 4
# A table gets a thread for every so many rows, so that a small one starts none.
_ROWS_PER_THREAD = 50_000


def thread_count(n_rows: int) -> int:
    """The number of threads for a table of this length."""
    n_cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(n_cpus, _MAX_THREADS, n_rows // _ROWS_PER_THREAD))


def parallel_map(function: Callable[[T], R], items: Iterable[T], n_rows: int) -> list[R]:
    """Parallel map, in the items' order, on as many threads as a table of `n_rows` is worth."""
    if (n_threads := thread_count(n_rows)) == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))


def split_for_threads(items: range, n_rows: int) -> list[range]:
    """Split `items` into even, contiguous chunks, one for each thread that a table of `n_rows` gets."""
    n_threads = thread_count(n_rows)
    return [items[len(items) * i // n_threads : len(items) * (i + 1) // n_threads] for i in range(n_threads)]
