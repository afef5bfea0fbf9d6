"""Versions of the software that computes a run: kimbal, the libraries under it, and plugins."""

import hashlib
import platform
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path

from kimbal_dsl.core.source_digest import INTERFACE_LAYERS, package_files, source_digest
from kimbal_dsl.core.version import VERSION
from kimbal_dsl.methods.declare import Method, Step
from kimbal_dsl.methods.estimators.fingerprint import code_fingerprint, libraries_used_by
from kimbal_dsl.methods.estimators.registration import RegisteredMethod
from kimbal_dsl.methods.registry import is_built_in, providing_package, registry
from kimbal_dsl.plan.model import Pipeline


@cache
def core_versions() -> dict[str, str]:
    """Versions of kimbal, Python and the numerical libraries, by name.

    Installs from git share a version number, so `kimbal-code` is a digest of the code that computes.
    """
    code = source_digest(package_files(INTERFACE_LAYERS))
    libraries = {name: version(name) for name in ("numpy", "numba", "scipy", "scikit-learn", "lightgbm")}
    return {"kimbal": VERSION, "kimbal-code": code, "python": platform.python_version(), **libraries}


def external_methods(pipelines: Iterable[Pipeline]) -> list[Method]:
    """The methods in these pipelines that are not built in: those of plugins, scripts and notebooks."""
    steps = (step for pipeline in pipelines for choice in pipeline.choices for step in choice.candidates)
    methods = dict.fromkeys(method for step in steps for method in _nested_methods(step))
    return [method for method in methods if not is_built_in(method)]


def _nested_methods(step: Step) -> Iterator[Method]:
    """A step's method, and those of the steps that it takes as parameters."""
    yield step.method
    for _, value in step.values:
        if isinstance(value, Step):
            yield from _nested_methods(value)


def software_versions(methods: Iterable[Method]) -> dict[str, str]:
    """Versions of kimbal, its libraries and the packages that these methods come from."""
    libraries: dict[str, str] = {}
    sources: dict[str, str] = {}
    for method in methods:
        libraries |= (
            method.versions if isinstance(method, RegisteredMethod) else libraries_used_by(method.function)
        )
        if providing_package(method) or not isinstance(method, RegisteredMethod):
            sources.update([_method_version(method)])
    return core_versions() | libraries | sources


def reaches_workers(method: Method) -> bool:
    """Whether another process can run it: by importing its plugin, or from its pickled estimator."""
    if isinstance(method, RegisteredMethod):
        return method.function.pickled is not None
    return providing_package(method) is not None


def installed_versions() -> dict[str, str]:
    """Versions of kimbal, its libraries and every installed plugin."""
    return software_versions(
        method for methods in registry().values() for method in methods.values() if providing_package(method)
    )


@cache
def _method_version(method: Method) -> tuple[str, str]:
    """The name and version of the package that holds a method, or else of the method's own code.

    A plugin changes under one version number while it is being written, so its source counts too.
    """
    if package := providing_package(method):
        top_module = sys.modules[method.function.__module__.partition(".")[0]]
        files = [
            file
            for folder in getattr(top_module, "__path__", ())
            for file in sorted(Path(folder).rglob("*.py"))
        ]
        return package[0], f"{package[1]} {source_digest(files or [Path(top_module.__file__ or '')])}"
    body = hashlib.sha256(repr(code_fingerprint(method.function.__code__)).encode())
    return f"{method.verb}.{method.name}", body.hexdigest()[:12]
