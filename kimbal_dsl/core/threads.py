"""Libraries' thread pools would compete with kimbal's workers, and their sums vary with the thread count."""

import os
from typing import Any

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def one_thread() -> Any:
    """Limit the pools from now on. The answer restores them, as a context or by `restore_original_limits`."""
    from threadpoolctl import threadpool_limits

    if not ONE_THREAD.items() <= os.environ.items():
        import scipy.linalg  # noqa: F401  # It brings a BLAS of its own, which only a loaded pool's limit reaches.
    return threadpool_limits(1)
