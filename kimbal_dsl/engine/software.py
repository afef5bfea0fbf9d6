"""What computes the figures: kimbal's own code, the libraries under it, and methods from elsewhere."""

import hashlib
import platform
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import CodeType

from kimbal_dsl.core.version import VERSION
from kimbal_dsl.methods.declare import Method, Step
from kimbal_dsl.methods.registry import is_built_in, provider, registry
from kimbal_dsl.plan.model import Pipeline

_PRESENTING = ("api", "cli", "export", "language", "render", "report", "tui", "views")


@cache
def own_versions() -> dict[str, str]:
    """Installs from git share a version number, so `kimbal-code` is a digest of the code that computes."""
    root = Path(__file__).parents[1]
    code = _source_digest(
        file for file in sorted(root.rglob("*.py")) if file.relative_to(root).parts[0] not in _PRESENTING
    )
    libraries = {name: version(name) for name in ("numpy", "numba", "scipy", "scikit-learn")}
    return {"kimbal": VERSION, "kimbal-code": code, "python": platform.python_version(), **libraries}


def _source_digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


def foreign_methods(pipelines: Iterable[Pipeline]) -> list[Method]:
    """Those that the pipelines use and kimbal itself does not hold."""

    def within(step: Step) -> Iterator[Method]:
        yield step.method
        yield from (m for _, value in step.values if isinstance(value, Step) for m in within(value))

    steps = (step for pipeline in pipelines for choice in pipeline.choices for step in choice.candidates)
    return [
        method for method in dict.fromkeys(m for s in steps for m in within(s)) if not is_built_in(method)
    ]


def versions(foreign: Iterable[Method]) -> dict[str, str]:
    """Kimbal's and its libraries', and those of the packages that these methods come from."""
    return own_versions() | dict(map(_origin, foreign))


def installed_versions() -> dict[str, str]:
    """The same, with every plugin that is installed."""
    return versions(
        method for methods in registry().values() for method in methods.values() if provider(method)
    )


@cache
def _origin(method: Method) -> tuple[str, str]:
    """A plugin changes under one version number while it is being written, so its source counts too."""
    if package := provider(method):
        top = sys.modules[method.function.__module__.partition(".")[0]]
        files = [
            file for folder in getattr(top, "__path__", ()) for file in sorted(Path(folder).rglob("*.py"))
        ]
        return package[0], f"{package[1]} {_source_digest(files or [Path(top.__file__ or '')])}"
    body = hashlib.sha256(repr(_contents(method.function.__code__)).encode())
    return f"{method.verb}.{method.name}", body.hexdigest()[:12]


def _contents(value: object) -> object:
    """A function's code and constants, in a form whose text is the same in every process."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_contents(constant) for constant in value.co_consts]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
