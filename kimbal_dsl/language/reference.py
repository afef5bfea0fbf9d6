"""Help on verbs, methods and metrics, derived from their declarations."""

from dataclasses import dataclass
from typing import Any

from kimbal_dsl.core.errors import KimbalError, did_you_mean
from kimbal_dsl.core.params import Parameter, ParameterKind, Share, format_percent
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.expressions.operators import FUNCTIONS
from kimbal_dsl.language.synonyms import resolve_metric
from kimbal_dsl.language.syntax_tree import Argument, Call, List, Number, Value, Word
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.declare import Step
from kimbal_dsl.methods.registry import registry

_SYNTAX = (
    "An expression has `+ - * / ^`, `== != < <= > >=`, `and`, `or`, `not`, `in [a, b]` and `is missing`. "
    "Text and dates go in quotes, and an awkward column name in backticks. "
    "A missing cell makes the result missing"
)
_EXPRESSION_HELP = {
    "where": f"{_SYNTAX}, and such a row is left out. `kimbal help derive` lists the functions.",
    "derive": f"{_SYNTAX}, as dividing by zero does.",
}


@dataclass(frozen=True)
class Topic:
    """A help topic. `members` holds a verb's methods or metrics, each with its summary."""

    title: str
    text: str
    example: str
    parameters: tuple[Parameter, ...] = ()
    members: tuple[tuple[str, str], ...] = ()


def to_literal(value: Any, kind: ParameterKind | None = None) -> Value:
    """A parameter's Python value as an AST node."""
    if isinstance(value, Step):
        return step_call(value)
    if isinstance(value, bool):
        return Word(str(value).lower())
    if isinstance(value, int | float):
        return Number.read(format_percent(value) if isinstance(kind, Share) else repr(value))
    if isinstance(value, tuple | list):
        return List(tuple(to_literal(item, kind) for item in value))
    return Word.of(str(value))


def explicit_arguments(values: dict[str, Any], parameters: dict[str, Parameter]) -> tuple[Argument, ...]:
    """Keyword arguments for every value that is set, less those that another one overrides."""
    set_values = {name: value for name, value in values.items() if value is not None}
    overridden = {parameters[name].kind.excludes for name in set_values}
    return tuple(
        Argument(Word(name), to_literal(value, parameters[name].kind))
        for name, value in set_values.items()
        if name not in overridden and not (value == () == parameters[name].default)
    )


def step_call(step: Step) -> Call:
    """The step as an AST call, with every default explicit."""
    return Call(Word(step.name), explicit_arguments(dict(step.values), step.method.parameters))


def default_text(parameter: Parameter) -> str:
    """The default as a spec writes it; empty if there is none."""
    return "" if parameter.default in (None, ()) else str(to_literal(parameter.default, parameter.kind))


def verb_topic(name: str) -> Topic:
    verb = VERBS[name]
    members = {method.name: method.summary for method in registry().get(name, {}).values()}
    if name == "eval":
        members = {metric.name: metric.description for metric in METRICS.values()}
    if name == "derive":
        members = {name: f"`{function.usage}`: {function.help}" for name, function in FUNCTIONS.items()}
    text = f"{verb.text}\n\n{_EXPRESSION_HELP[name]}" if name in _EXPRESSION_HELP else verb.text
    return Topic(name, text, verb.example, tuple(verb.parameters.values()), tuple(sorted(members.items())))


def method_topic(verb: str, name: str) -> Topic:
    method = registry()[verb][name]
    return Topic(f"{verb} {name}", method.text, method.example, tuple(method.parameters.values()))


def all_topics() -> dict[str, Topic]:
    """Every help topic, by title."""
    topics = [
        *(verb_topic(name) for name in VERBS),
        *(method_topic(verb, name) for verb, methods in registry().items() for name in sorted(methods)),
        *(
            Topic(f"eval {metric.name}", metric.description, f"eval {metric.name}")
            for metric in METRICS.values()
        ),
        *(
            Topic(f"derive {name}", f"{function.help}.", f"derive new = {function.usage}")
            for name, function in FUNCTIONS.items()
        ),
        Topic("let", "Names a pipeline, for `try` to run.", "let paper = resample kmeans | mine car"),
        Topic(
            "tune",
            "Picks a value by cross-validation inside each training fold, on the first metric.",
            "mine car(minsup=tune(1%, 5%, 10%))",
        ),
    ]
    return {topic.title: topic for topic in topics}


def find_topics(name: str) -> list[Topic]:
    """The topics called `name`, with or without their verb; else those that have such a parameter."""
    topics = all_topics()
    matches = [topic for title, topic in topics.items() if name in (title, title.split()[-1])]
    matches = matches or [topic for topic in topics.values() if any(p.name == name for p in topic.parameters)]
    if not matches and (metric := resolve_metric(name.removeprefix("eval "))):
        return [topics[f"eval {metric}"]]
    if not matches:
        near = did_you_mean(name, (title.split()[-1] for title in topics))
        raise KimbalError(f"there is no help on `{name}`", near or "`kimbal help` lists the names")
    return matches
