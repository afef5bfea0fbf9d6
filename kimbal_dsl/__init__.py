"""Honest scores and readable rules for rare outcomes and linked data, from a line of text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.version import VERSION as __version__

if TYPE_CHECKING:
    from kimbal_dsl.api.estimators import estimator, sampler
    from kimbal_dsl.api.running import Run, open_run, parse, run

__all__ = ["KimbalError", "Run", "__version__", "estimator", "open_run", "parse", "run", "sampler"]

# Each name loads on first use, so that the command starts without scikit-learn.
_HOMES = {
    **dict.fromkeys(("estimator", "sampler"), "estimators"),
    **dict.fromkeys(("Run", "open_run", "parse", "run"), "running"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
