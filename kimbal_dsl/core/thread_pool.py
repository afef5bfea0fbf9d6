"""A thread pool for the work on a large table. NumPy, Arrow and kernels release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 4
# A table gets a thread for every so many rows, so that a small one starts none.
_ROWS_PER_THREAD = 50_000


def thread_count(n_rows: int) -> int:
    """The number of threads for a table of this length."""
    return max(1, min(_max_threads(), n_rows // _ROWS_PER_THREAD))


def _max_threads() -> int:
    n_cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(n_cpus, _MAX_THREADS)


def parallel_map(function: Callable[[T], R], items: Iterable[T], n_rows: int) -> list[R]:
    """Parallel map, in the items' order, on as many threads as a table of `n_rows` is worth."""
    if (n_threads := thread_count(n_rows)) == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))


def prefetch_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Lazy parallel map, in the items' order, that works only a few items ahead of its consumer.

    The first item is mapped on the caller's thread, so that a single one starts no thread.
    """
    items, n_threads = iter(items), _max_threads()
    yield from map(function, islice(items, 1))
    pool, pending = ThreadPoolExecutor(n_threads), deque[Future[R]]()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # An abandoned generator may be closed on one of the pool's own threads, which cannot wait for itself.
        pool.shutdown(wait=False, cancel_futures=True)


def split_for_threads(items: range, n_rows: int) -> list[range]:
    """Split `items` into even, contiguous chunks, one for each thread that a table of `n_rows` gets."""
    n_threads = thread_count(n_rows)
    return [items[len(items) * i // n_threads : len(items) * (i + 1) // n_threads] for i in range(n_threads)]
