"""Finds every declared method: a new file in this package needs no other change."""

import pkgutil
from functools import cache
from importlib import import_module

from kimbal_dsl import methods
from kimbal_dsl.methods.declare import DECLARED, Method


@cache
def registry() -> dict[str, dict[str, Method]]:
    """Methods by verb, then by name."""
    for module in pkgutil.walk_packages(methods.__path__, f"{methods.__name__}."):
        import_module(module.name)
    return DECLARED
