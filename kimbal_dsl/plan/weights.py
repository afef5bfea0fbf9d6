"""Checks that each method of a pipeline can honour sample weights."""

from collections.abc import Iterator

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.methods.declare import Method, Step
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plan.model import Pipeline, StageChoice

_PREVALENCE_FIX = "if the weights only undo sampling by class, give `prevalence=` on `data` instead"


def weight_faults(
    pipeline: Pipeline, *, is_linked: bool = False, option: str = "`weight=`"
) -> list[tuple[StageChoice, KimbalError]]:
    """Each written stage that would ignore weights, with its error. No method weighs a graph's nodes.

    An implied stage is reported only if no written one is, and at the stage that brought it in. Before a
    vote that takes weights, `mine` and `prune` only propose rules, and so may count rows.
    """
    faults = []
    vote_weighs = any(c.step.verb == "vote" and c.step.method.takes_weights for c in pipeline.choices)
    for choice in pipeline.choices:
        methods = (method for step in choice.candidates for method in _methods(step))
        for method in methods:
            name = f"{'the implied ' if choice.implied else ''}`{method.verb} {method.name}`"
            if is_linked and "graph" in method.takes:
                error = KimbalError(
                    f"{name} cannot use {option} on linked data", f"remove it; or, {_PREVALENCE_FIX}"
                )
            elif not (method.takes_weights or (vote_weighs and method.gives == "rules")):
                error = KimbalError(f"{name} cannot use {option}", _fix(method))
            else:
                continue
            faults.append((choice, error))
            break
    written = [(choice, error) for choice, error in faults if not choice.implied]
    learner = next(
        (choice for choice in pipeline.choices if choice.step.verb in ("mine", "fit")), pipeline.choices[0]
    )
    return written or [(learner, error) for _, error in faults]


def _methods(step: Step) -> Iterator[Method]:
    """The step's method, and those nested in its arguments."""
    yield step.method
    for _, value in step.values:
        if isinstance(value, Step):
            yield from _methods(value)


def _fix(method: Method) -> str:
    verbs = ("mine", "fit") if method.verb in ("mine", "prune", "vote", "fit") else (method.verb,)
    able = [
        f"{verb} {other.name}"
        for verb in verbs
        for other in registry()[verb].values()
        if other.takes_weights and other.name != "saved"
    ]
    other = f"choose from {format_names(able)}" if able else "remove this stage"
    return f"{other}; or, {_PREVALENCE_FIX}"
