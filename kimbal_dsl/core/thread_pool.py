"""Spreads the work on a large table over threads. NumPy, Arrow and kernels release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 4
_ROWS_A_THREAD = 50_000


def threads_for(rows: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, _MOST_THREADS, rows // _ROWS_A_THREAD))


def spread(work: Callable[[T], R], items: Iterable[T], rows: int) -> list[R]:
    """`work` on each item, in order. `rows` is the length of the table."""
    if (threads := threads_for(rows)) == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def shares(items: range, rows: int) -> list[range]:
    """One stretch of `items` for each thread."""
    threads = threads_for(rows)
    return [items[len(items) * at // threads : len(items) * (at + 1) // threads] for at in range(threads)]
