"""Binds a call's arguments to their declared parameters, and expands sweeps and `tune`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from math import prod
from typing import Any

from kimbal_dsl.core.errors import KimbalError, suggest
from kimbal_dsl.core.params import Name, Names, Nested, Parameter, ParameterKind, positional_parameter
from kimbal_dsl.language.diagnostics import DiagnosticCollector
from kimbal_dsl.language.syntax_tree import Argument, Call, List, Number, Value, Word
from kimbal_dsl.methods.declare import Method, Step
from kimbal_dsl.methods.registry import registry

# Stops a runaway sweep before it is expanded.
MAX_ALTERNATIVES = 10_000
Parameters = dict[str, Parameter]


def name_argument(argument: Argument, parameters: Parameters) -> Argument:
    """The argument with its parameter's name, where that may be left out and was."""
    if argument.key is None and (parameter := positional_parameter(parameters)):
        return replace(argument, key=Word(parameter.name, span=argument.value.span))
    return argument


def expand_call(
    call: Call, parameters: Parameters, diagnostics: DiagnosticCollector, *, tuning: bool = False
) -> list[Call]:
    """One call for each combination of the swept values or, if `tuning`, of the values in `tune(…)`."""
    choices = []
    for argument in call.arguments:
        key = name_argument(argument, parameters).key
        parameter = parameters.get(key.text) if key else None
        values = (
            _expand_value(argument.value, parameter.kind, diagnostics, tuning)
            if parameter
            else iter([argument.value])
        )
        choices.append([replace(argument, value=value) for value in islice(values, MAX_ALTERNATIVES + 1)])
    if prod(map(len, choices)) > MAX_ALTERNATIVES:
        diagnostics.add(
            call, f"this has more than {MAX_ALTERNATIVES:,} combinations, the limit", "use fewer values"
        )
        return []
    return [replace(call, arguments=arguments) for arguments in product(*choices)]


def _expand_value(
    value: Value, kind: ParameterKind, diagnostics: DiagnosticCollector, tuning: bool
) -> Iterator[Value]:
    """The alternatives that one value stands for; itself, if it is no sweep or `tune`."""
    if _is_tune(value):
        assert isinstance(value, Call)
        if not tuning:
            yield value
            return
        for argument in value.arguments:
            if argument.key:
                diagnostics.add(argument.key, "`tune` takes values without names", "write `tune(a, b, c)`")
            yield from _expand_value(argument.value, kind, diagnostics, tuning)
    elif isinstance(value, List) and not tuning and _is_sweep(value, kind):
        if not value.items:
            diagnostics.add(value, "this sweep is empty", "give at least one value")
        for item in value.items:
            yield from _expand_value(item, kind, diagnostics, tuning)
    elif isinstance(value, Call) and isinstance(kind, Nested) and value.name.text in registry()[kind.verb]:
        yield from expand_call(
            value, registry()[kind.verb][value.name.text].parameters, diagnostics, tuning=tuning
        )
    else:
        yield value


def _is_tune(value: Value) -> bool:
    return isinstance(value, Call) and value.name.text == "tune"


def _is_sweep(value: List, kind: ParameterKind) -> bool:
    """A list is a sweep, except that a parameter which takes a list needs a list of lists."""
    return not isinstance(kind, Names) or any(isinstance(item, List) for item in value.items)


def find_method(verb: str, name: Word, diagnostics: DiagnosticCollector) -> Method | None:
    """The declared method, or None after a diagnostic."""
    methods = registry()
    if name.text in methods[verb]:
        return methods[verb][name.text]
    other_verbs = [other for other in methods if name.text in methods[other]]
    fix = f"write `{other_verbs[0]} {name.text}`" if other_verbs else suggest(name.text, methods[verb])
    diagnostics.add(name, no_method_reason(verb, name.text), fix)
    return None


def no_method_reason(verb: str, name: str) -> str:
    return f"`{verb}` has no method `{name}`"


def bind_step(method: Method, call: Call, diagnostics: DiagnosticCollector) -> Step:
    """The step of an expanded call. An invalid argument is reported, and left at its default."""
    values = bind_arguments(call.arguments, method.parameters, f"{method.verb} {method.name}", diagnostics)
    return Step.of(method.verb, method.name, **values)


def bind_arguments(
    arguments: tuple[Argument, ...], parameters: Parameters, owner: str, diagnostics: DiagnosticCollector
) -> dict[str, Any]:
    """The valid arguments' Python values, by name. `owner` names the call in diagnostics."""
    values: dict[str, Any] = {}
    keys: dict[str, Word] = {}
    for argument in arguments:
        key = name_argument(argument, parameters).key
        if not parameters:
            diagnostics.add(argument, f"`{owner}` takes no parameters", "remove it")
        elif key is None:
            example = f"{next(iter(parameters))}={argument.value}"
            diagnostics.add(argument, "this value has no name", f"name its parameter, as in `{example}`")
        elif key.text not in parameters:
            diagnostics.add(key, f"`{owner}` has no parameter `{key.text}`", suggest(key.text, parameters))
        elif key.text in keys:
            diagnostics.add(
                key, f"`{key.text}` is given twice", "remove one; a list such as `[a, b]` tries both"
            )
        else:
            keys[key.text] = key
            try:
                values[key.text] = _convert_value(argument.value, parameters[key.text], diagnostics)
            except KimbalError as error:
                diagnostics.add(argument.value, error.cause, error.fix)
    for name, key in keys.items():
        if (excluded := parameters[name].kind.excludes) in keys:
            diagnostics.add(key, f"`{name}` and `{excluded}` cannot both be given", "remove one")
    return {name: value for name, value in values.items() if value is not None}


def _convert_value(value: Value, parameter: Parameter, diagnostics: DiagnosticCollector) -> Any:
    """An AST value as the parameter's Python value, or KimbalError if it has the wrong type."""
    name, kind = parameter.name, parameter.kind
    if value == Word("tune") and not isinstance(kind, Name):
        raise KimbalError("`tune` has no values to choose from", "write `tune(a, b, c)`")
    if _is_tune(value):
        raise KimbalError(
            f"`{name}` cannot be tuned", "`tune` is for methods; write a list to try each value"
        )
    if isinstance(kind, Nested) and isinstance(value, Word | Call) and str(value) not in kind.words:
        return _bind_nested_step(value if isinstance(value, Call) else Call(value), name, kind, diagnostics)
    if isinstance(kind, Names):
        items = value.items if isinstance(value, List) else (value,)
        return tuple(kind.convert(name, _scalar(item, name, kind)) for item in items)
    if isinstance(kind, Name) and kind.of == "pipeline" and isinstance(value, Call):
        return str(value)
    return kind.convert(name, _scalar(value, name, kind))


def _scalar(value: Value, name: str, kind: ParameterKind) -> str | float:
    """The text or number in a literal."""
    if isinstance(value, Word):
        return value.text
    if isinstance(value, Number) and not isinstance(kind, Nested):
        return value.lexeme if isinstance(kind, Name) else value.value
    raise KimbalError(f"`{name}` takes {kind.describe()}", f"replace `{value}`, or quote it if it is a name")


def _bind_nested_step(call: Call, name: str, kind: Nested, diagnostics: DiagnosticCollector) -> Step | None:
    """The step of a method that is given as another's argument."""
    method = find_method(kind.verb, call.name, diagnostics)
    if method is None:
        return None
    if kind.takes and kind.takes not in method.takes:
        suitable = (other.name for other in registry()[kind.verb].values() if kind.takes in other.takes)
        raise KimbalError(f"`{name}` cannot be `{method.name}`", suggest("", suitable))
    return bind_step(method, call, diagnostics)
