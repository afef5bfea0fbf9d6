"""The processor that Numba compiles for: this one, unless `NUMBA_CPU_NAME` and the like say otherwise."""

from functools import cache
from typing import Any

import numba
from llvmlite import binding

# Numba makes its settings at run time, where a type checker cannot see them.
config: Any = numba.config


def target_name() -> str:
    return binding.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME


@cache
def target_features() -> frozenset[str]:
    """The enabled instruction sets by LLVM's names, such as `avx512f`."""
    if config.CPU_FEATURES is not None:
        return frozenset(flag[1:] for flag in config.CPU_FEATURES.split(",") if flag.startswith("+"))
    try:
        host = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on some systems.
        return frozenset()
    return frozenset(
        name
        for name, enabled in host.items()
        if enabled and (config.ENABLE_AVX or not name.startswith("avx"))
    )
