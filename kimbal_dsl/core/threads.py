"""Libraries' thread pools would compete with kimbal's workers, and their sums vary with the thread count."""

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
