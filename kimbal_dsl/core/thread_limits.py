"""Limits BLAS and OpenMP to one thread: more would compete with the workers, and change the order of sums."""

import os
import sys
from functools import cache
from typing import Any

# The environment that limits each library as it loads. For Apple's BLAS (vecLib) it is the only way.
SINGLE_THREAD_ENV = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_MODULES_WITH_POOLS = ("numpy", "scipy.linalg", "sklearn")


def limit_thread_pools() -> Any:
    """Limit the thread pools from now on. To undo it, use `with` or call `restore_original_limits`."""
    if not SINGLE_THREAD_ENV.items() <= os.environ.items():
        import scipy.linalg  # noqa: F401  # It brings a BLAS of its own, which only a loaded pool's limit reaches.
    return _controller(tuple(name in sys.modules for name in _MODULES_WITH_POOLS)).limit(limits=1)


@cache
def _controller(loaded: tuple[bool, ...]) -> Any:
    """threadpoolctl's controller. Making one takes longer than a small fit, so `loaded` keys a cache."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
