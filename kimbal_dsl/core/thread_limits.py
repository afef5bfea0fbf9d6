"""Libraries' thread pools would compete with kimbal's workers, and their sums vary with the thread count."""

import os
import sys
from functools import cache
from typing import Any

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_BRING_POOLS = ("numpy", "scipy.linalg", "sklearn")


def one_thread() -> Any:
    """Limit the pools from now on. The answer restores them, as a context or by `restore_original_limits`."""
    if not ONE_THREAD.items() <= os.environ.items():
        import scipy.linalg  # noqa: F401  # It brings a BLAS of its own, which only a loaded pool's limit reaches.
    return _pools(tuple(name in sys.modules for name in _BRING_POOLS)).limit(limits=1)


@cache
def _pools(loaded: tuple[bool, ...]) -> Any:
    """Finding them takes longer than a small fit, so it is done again only when more are loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
