"""What identifies an estimator in cache keys: its libraries' versions, its parameters and its own code."""

import dis
import hashlib
import pickle
import re
import sys
from functools import cache, partial
from importlib.metadata import packages_distributions, version
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from kimbal_dsl.methods.estimators.parameters import get_params

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# A longer description is cut; the digest still covers all of it.
_MAX_DESCRIPTION = 300
_distributions = cache(packages_distributions)
_version = cache(version)


def code_fingerprint(value: object) -> object:
    """A function's code and constants, in a form whose text is the same in every process."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [code_fingerprint(constant) for constant in value.co_consts]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value


def describe(estimator: Any) -> str:
    """The estimator as one line of Python, such as `SVC(C=3)`."""
    text = repr(estimator)
    if type(estimator).__repr__ is object.__repr__:
        values = (f"{key}={value!r}" for key, value in get_params(estimator, deep=False).items())
        text = f"{type(estimator).__name__}({', '.join(values)})"
    text = " ".join(_ADDRESS.sub("", text).split())
    return text if len(text) <= _MAX_DESCRIPTION else f"{text[:_MAX_DESCRIPTION]}…"


def libraries_used_by(function: Any) -> dict[str, str]:
    """Versions of the packages that a function imports or names, such as that of an estimator it returns."""
    code, namespace = function.__code__, function.__globals__
    modules = [step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"]
    for value in (namespace[name] for name in _names(code) if name in namespace):
        modules.append(value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", ""))
    return {name: found for module in modules for name, found in _libraries_holding(module or "").items()}


def _libraries_holding(module: str) -> dict[str, str]:
    top = module.partition(".")[0]
    return {} if top == "kimbal_dsl" else {name: _version(name) for name in _distributions().get(top, ())}


class Fingerprint:
    """`libraries` maps each installed package that the estimator uses to its version.

    `digest` covers its parameters, and the code of classes and functions that no such package holds.
    """

    def __init__(self, estimator: Any) -> None:
        self.libraries: dict[str, str] = {}
        self._seen: dict[int, object] = {}  # It holds each object, so that no id is used twice.
        self.digest = hashlib.sha256(repr(self._walk(estimator)).encode()).hexdigest()[:12]

    def _is_installed(self, module: str | None) -> bool:
        """Whether a version stands for the module's code. Notes that version."""
        top = (module or "").partition(".")[0]
        self.libraries |= (found := _libraries_holding(top))
        return bool(found) or top in sys.stdlib_module_names or top == "kimbal_dsl"

    def _walk(self, value: Any) -> object:
        """The value as nested plain data."""
        if value is None or isinstance(value, int | float | str | bytes | np.generic):
            return value
        if isinstance(value, tuple | list):
            return [self._walk(item) for item in value]
        if isinstance(value, set | frozenset | dict):
            items = value.items() if isinstance(value, dict) else value
            return sorted(repr(self._walk(item)) for item in items)
        if isinstance(value, ModuleType):
            return value.__name__, self._is_installed(value.__name__)
        if id(value) in self._seen:
            return getattr(value, "__qualname__", type(value).__qualname__)
        self._seen[id(value)] = value
        if isinstance(value, type | FunctionType):
            is_installed = self._is_installed(value.__module__)
            return value.__qualname__, value.__module__ if is_installed else self._walk(_definition(value))
        if isinstance(value, CodeType):
            return code_fingerprint(value)
        if isinstance(value, partial):
            return self._walk((value.func, value.args, value.keywords))
        if hasattr(value, "get_params"):
            fitted = {key: item for key, item in getattr(value, "__dict__", {}).items() if key.endswith("_")}
            return self._walk((type(value), get_params(value, deep=False), fitted))
        if not self._is_installed(type(value).__module__):
            return self._walk((type(value), getattr(value, "__dict__", None)))
        try:
            return hashlib.sha256(pickle.dumps(value)).hexdigest()
        except Exception:  # Pickling raises whatever the object does.
            return _ADDRESS.sub("", repr(value))


def _definition(value: Any) -> object:
    """A class's bases and members, or a function's code and the values that it reads."""
    if isinstance(value, type):
        members = {
            name: getattr(member, "fget", getattr(member, "__func__", member))
            for name, member in vars(value).items()
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
        }
        # scikit-learn adds a `set_fit_request` and the like to each subclass.
        return value.__bases__, {name: m for name, m in members.items() if not name.endswith("_request")}
    used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
    cells = [cell.cell_contents for cell in value.__closure__ or ()]
    return value.__code__, value.__defaults__, value.__kwdefaults__, cells, used


def _names(code: CodeType) -> list[str]:
    """The global and attribute names in some code, its nested functions included."""
    nested = (name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner))
    return sorted({*code.co_names, *nested})
