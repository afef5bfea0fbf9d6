"""Finds every declared method: a new file in this package, or another package's entry point, is enough."""

import logging
import pkgutil
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from inspect import Parameter

from kimbal_dsl import methods
from kimbal_dsl.core.text import one_line
from kimbal_dsl.methods.declare import DECLARED, Method

ENTRY_POINT_GROUP = "kimbal.methods"
_PROVIDERS: dict[Method, tuple[str, str]] = {}


@cache
def registry() -> dict[str, dict[str, Method]]:
    """Methods by verb, then by name."""
    import_built_ins()
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        _load_plugin(entry)
    return DECLARED


@cache
def import_built_ins() -> None:
    """Declare kimbal's own methods."""
    for module in pkgutil.walk_packages(methods.__path__, f"{methods.__name__}."):
        import_module(module.name)


def is_built_in(method: Method) -> bool:
    return method.function.__module__.startswith(f"{methods.__name__}.")


def providing_package(method: Method) -> tuple[str, str] | None:
    """The name and version of the package whose entry point added this method."""
    return _PROVIDERS.get(method)


def _load_plugin(entry: EntryPoint) -> None:
    """Import one entry point. A plugin that fails is rolled back whole, and never stops the others."""
    package = (entry.dist.name, entry.dist.version) if entry.dist else (entry.name, "unknown")
    before = {verb: dict(declared) for verb, declared in DECLARED.items()}
    try:
        entry.load()
        for verb, declared in DECLARED.items():
            for name, method in declared.items():
                earlier = before[verb].get(name)
                if earlier not in (None, method):
                    raise ValueError(f"`{verb} {name}` is taken")
                # The user's own code may have imported the plugin before kimbal looked for it.
                if not earlier or method.function.__module__.split(".")[0] == entry.module.split(".")[0]:
                    if any(parameter.default is Parameter.empty for parameter in method.parameters.values()):
                        raise ValueError(f"a parameter of `{verb} {name}` has no default")
                    _PROVIDERS[method] = package
    except (Exception, SystemExit) as error:
        for verb, declared in DECLARED.items():
            declared.clear()
            declared.update(before[verb])
        cause = one_line(f"{type(error).__name__}: {error}")
        logging.getLogger("kimbal").warning("note: the plugin `%s` is left out (%s)", package[0], cause)
