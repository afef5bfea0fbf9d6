"""Honest scores and readable rules for rare outcomes and linked data, from a line of text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kimbal_dsl.core.errors import KimbalError as KimbalError
from kimbal_dsl.core.version import VERSION

if TYPE_CHECKING:
    from kimbal_dsl.api.builder import *  # noqa: F403
    from kimbal_dsl.api.estimators import estimator as estimator
    from kimbal_dsl.api.estimators import sampler as sampler
    from kimbal_dsl.api.loaded import load as load
    from kimbal_dsl.api.registering import register as register
    from kimbal_dsl.api.running import Run as Run
    from kimbal_dsl.api.running import open_run as open_run
    from kimbal_dsl.api.running import run as run
    from kimbal_dsl.api.running import verify as verify
    from kimbal_dsl.api.values import Spec as Spec
    from kimbal_dsl.api.values import parse as parse
    from kimbal_dsl.api.values import tune as tune

__version__ = VERSION

# Each name loads on first use, so that the command starts without scikit-learn.
_VERBS = """data where derive links aggregate reduce resample discretize mine prune vote fit decide
eval compare expect let try_ experiments"""
_MODULE_BY_NAME = {
    **dict.fromkeys(("estimator", "sampler"), "estimators"),
    "load": "loaded",
    "register": "registering",
    **dict.fromkeys(("Run", "open_run", "run", "verify"), "running"),
    **dict.fromkeys(("Spec", "parse", "tune"), "values"),
    **dict.fromkeys(_VERBS.split(), "builder"),
}
# `import *` must not replace Python's own `eval`.
__all__ = ["KimbalError", "__version__", *sorted(_MODULE_BY_NAME.keys() - {"eval"})]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "eval"]


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext kimbal_dsl` adds the `%%kimbal` cell magic."""
    import_module(f"{__name__}.api.notebook").register(shell)
