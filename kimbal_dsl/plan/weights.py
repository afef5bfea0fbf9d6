"""Checks that each method of a pipeline can honour sample weights."""

from collections.abc import Iterator

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.language.diagnostics import DiagnosticCollector
from kimbal_dsl.methods.declare import Method, Step
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plan.model import Pipeline


def check_takes_weights(pipeline: Pipeline, diagnostics: DiagnosticCollector) -> None:
    """Report each written stage that would ignore `weight=`."""
    for choice in pipeline.choices:
        methods = (method for step in choice.candidates for method in _methods(step))
        method = next((method for method in methods if not method.takes_weights), None)
        if method and not choice.implied:
            diagnostics.add(choice.call, f"`{method.verb} {method.name}` cannot use `weight=`", _fix(method))


def _methods(step: Step) -> Iterator[Method]:
    """The step's method, and those nested in its arguments."""
    yield step.method
    for _, value in step.values:
        if isinstance(value, Step):
            yield from _methods(value)


def _fix(method: Method) -> str:
    verbs = ("mine", "fit") if method.verb in ("mine", "fit") else (method.verb,)
    able = [f"{verb} {m.name}" for verb in verbs for m in registry()[verb].values() if m.takes_weights]
    other = f"choose from {format_names(able)}" if able else "remove this stage"
    return f"{other}; or, if the weights only undo sampling by class, give `prevalence=` instead"
