"""An estimator's `get_params` as parameters of the language, and copies of it with other values."""

import inspect
import re
from copy import deepcopy
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Parameter, ParameterKind

_SEEDS = ("random_state", "random_seed", "seed")
_THREAD_COUNTS = ("n_jobs", "nthread", "num_threads", "thread_count")
# A spec sets none of these. `memory` names a folder from which a pipeline would unpickle.
_RESERVED = (*_SEEDS, *_THREAD_COUNTS, "verbose", "verbosity", "memory", "class_name")
# With no dot, colon or slash, a word is neither an import path nor a file's.
_PLAIN_WORD = re.compile(r"[\w+\-]+")
# LightGBM otherwise prints to standard output, and picks its histogram layout by timing both.
_LIGHTGBM_DEFAULTS = {"verbose": -1, "deterministic": True, "force_col_wise": True}


class StrictFloat(float):
    """A float that equals no int: to scikit-learn, `max_features=1.0` is all columns and `1` is one."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, float) and float(self) == float(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = float.__hash__


@dataclass(frozen=True)
class EstimatorValue(ParameterKind):
    """Any scalar, which the estimator itself validates. `registered` is the value that it came with."""

    registered: Any = None

    def _describe_values(self) -> str:
        return "a number or a word"

    def convert(self, name: str, value: object) -> Any:
        """The value as a `Step` holds it. `none` stays a word, since None there means unset."""
        if not isinstance(value, str):
            return _scalar(value)
        if value == self.registered:
            return value
        if not _PLAIN_WORD.fullmatch(value):
            raise KimbalError(
                f"`{name}` takes a number or a plain word, as a spec cannot name code or files",
                "set it on the estimator that you register",
            )
        return {"true": True, "false": False, "none": "none"}.get(value.lower(), value)


def get_params(estimator: Any, deep: bool = True) -> dict[str, Any]:
    """The estimator's parameters; none if it has no `get_params`."""
    has_params = hasattr(estimator, "get_params") and not isinstance(estimator, type)
    return dict(estimator.get_params(deep=deep)) if has_params else {}


def estimator_parameters(estimator: Any) -> dict[str, Parameter]:
    """Those that a spec can write. A default of None leaves the value as it was registered."""
    parameters = {}
    for keyword, value in sorted(get_params(estimator).items()):
        default = _scalar(value)
        is_sizes = isinstance(value, tuple | list) and all(isinstance(item, int) for item in value)
        is_writable = default is not None or value is None or isinstance(value, float) or is_sizes
        if is_writable and keyword.isidentifier() and _leaf(keyword) not in _RESERVED:
            words = ("true", "false") if isinstance(default, bool) else ("none",)
            text = f"`{keyword}` of `{type(estimator).__name__}`"
            kind = EstimatorValue(text, default, words=words)
            name = keyword.removesuffix("_")
            parameters[name] = Parameter(name, keyword, kind, default)
    return parameters


def configure(estimator: Any, values: dict[str, Any], rng: np.random.Generator) -> Any:
    """An unfitted copy with a spec's `values`, one thread, and a seed wherever it had none."""
    current, changes = get_params(estimator), {}
    for keyword, value in values.items():
        if value is not None and _scalar(current[keyword]) != _scalar(value):
            changes[keyword] = (
                None if value == "none" else float(value) if isinstance(value, float) else value
            )
    for keyword, value in sorted(current.items()):
        owner = current.get(keyword.rpartition("__")[0], estimator)
        if _leaf(keyword) in _SEEDS and not isinstance(value, int | np.integer):
            changes[keyword] = int(rng.integers(2**31 - 1))
        # None is one thread in scikit-learn, and every core in LightGBM and XGBoost.
        elif _leaf(keyword) in _THREAD_COUNTS and (value is not None or _library(owner) != "sklearn"):
            changes[keyword] = 1
    for prefix, part in {"": estimator, **{f"{key}__": part for key, part in current.items()}}.items():
        if _library(part) == "lightgbm" and f"{prefix}force_row_wise" not in current:
            changes |= {prefix + k: v for k, v in _LIGHTGBM_DEFAULTS.items() if prefix + k not in current}
    return with_params(estimator, changes)


def with_params(estimator: Any, changes: dict[str, Any]) -> Any:
    """An unfitted copy with these parameters changed."""
    from sklearn.base import BaseEstimator, clone

    if not isinstance(estimator, BaseEstimator):
        return _rebuild(estimator, changes)
    changes = dict(changes)
    for key, part in get_params(estimator).items():
        nested = [name for name in changes if name.startswith(f"{key}__")]
        if nested and not isinstance(part, BaseEstimator):
            changes[key] = _rebuild(part, {name[len(key) + 2 :]: changes.pop(name) for name in nested})
    try:
        copy = clone(estimator)
    except (RuntimeError, TypeError):  # A constructor that alters its arguments cannot be cloned.
        copy = _copy(estimator)
    return copy.set_params(**changes) if changes else copy


def _rebuild(estimator: Any, changes: dict[str, Any]) -> Any:
    """A copy through the constructor, as smote-variants' samplers take a seed only there."""
    if not changes:
        return _copy(estimator)
    accepted = inspect.signature(type(estimator)).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    values = _copy(get_params(estimator, deep=False)) | changes
    direct = {
        key: value for key, value in values.items() if key in accepted or (takes_any and "__" not in key)
    }
    copy = type(estimator)(**direct)
    if rest := {key: value for key, value in changes.items() if key not in direct}:
        copy.set_params(**rest)
    return copy


def _copy(value: Any) -> Any:
    """A deep copy. An unseeded sampler may hold `np.random` itself, which cannot be copied."""
    return deepcopy(value, {id(np.random): np.random})


def _scalar(value: object) -> Any:
    """The value as a `Step` holds it, or None if a spec cannot write it."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return StrictFloat(value) if isfinite(value) else None
    return value if isinstance(value, int) or (isinstance(value, str) and value.isprintable()) else None


def _leaf(keyword: str) -> str:
    """`C` of `svc__C`."""
    return keyword.rpartition("__")[2]


def _library(value: object) -> str:
    return type(value).__module__.partition(".")[0]
