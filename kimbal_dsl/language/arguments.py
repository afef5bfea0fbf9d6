"""Checks a call's arguments against their declarations, and unfolds sweeps and `tune`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from math import prod
from typing import Any

from kimbal_dsl.core.errors import KimbalError, suggest
from kimbal_dsl.core.params import Kind, Name, Names, Nested, Parameter
from kimbal_dsl.language.diagnostics import Faults
from kimbal_dsl.language.tree import Argument, Call, List, Number, Value, Word
from kimbal_dsl.methods.declare import Method, Step
from kimbal_dsl.methods.registry import registry

MOST_ALTERNATIVES = 10_000
Parameters = dict[str, Parameter]


def unfold(call: Call, parameters: Parameters, faults: Faults, *, tuning: bool = False) -> list[Call]:
    """One call for each combination of the swept values or, if `tuning`, of the values in `tune(…)`."""
    choices = []
    for argument in call.arguments:
        parameter = parameters.get(argument.key.text) if argument.key else None
        values = (
            _choices(argument.value, parameter.kind, faults, tuning) if parameter else iter([argument.value])
        )
        choices.append([replace(argument, value=value) for value in islice(values, MOST_ALTERNATIVES + 1)])
    if prod(map(len, choices)) > MOST_ALTERNATIVES:
        faults.add(
            call, f"this has more than {MOST_ALTERNATIVES:,} combinations, the limit", "use fewer values"
        )
        return []
    return [replace(call, arguments=arguments) for arguments in product(*choices)]


def _choices(value: Value, kind: Kind, faults: Faults, tuning: bool) -> Iterator[Value]:
    if _is_tune(value):
        assert isinstance(value, Call)
        if not tuning:
            yield value
            return
        for argument in value.arguments:
            if argument.key:
                faults.add(argument.key, "`tune` takes values without names", "write `tune(a, b, c)`")
            yield from _choices(argument.value, kind, faults, tuning)
    elif isinstance(value, List) and not tuning and _is_sweep(value, kind):
        if not value.items:
            faults.add(value, "this sweep is empty", "give at least one value")
        for item in value.items:
            yield from _choices(item, kind, faults, tuning)
    elif isinstance(value, Call) and isinstance(kind, Nested) and value.name.text in registry()[kind.verb]:
        yield from unfold(value, registry()[kind.verb][value.name.text].parameters, faults, tuning=tuning)
    else:
        yield value


def _is_tune(value: Value) -> bool:
    return isinstance(value, Call) and value.name.text == "tune"


def _is_sweep(value: List, kind: Kind) -> bool:
    return not isinstance(kind, Names) or any(isinstance(item, List) for item in value.items)


def find_method(verb: str, name: Word, faults: Faults) -> Method | None:
    methods = registry()
    if name.text in methods[verb]:
        return methods[verb][name.text]
    homes = [other for other in methods if name.text in methods[other]]
    fix = f"write `{homes[0]} {name.text}`" if homes else suggest(name.text, methods[verb])
    faults.add(name, f"`{verb}` has no method `{name.text}`", fix)
    return None


def to_step(method: Method, call: Call, faults: Faults) -> Step:
    """The step of a call whose sweeps and `tune` are unfolded. A faulty argument is left at its default."""
    values = bind(call.arguments, method.parameters, f"{method.verb} {method.name}", faults)
    return Step.of(method.verb, method.name, **values)


def bind(
    arguments: tuple[Argument, ...], parameters: Parameters, owner: str, faults: Faults
) -> dict[str, Any]:
    """The sound arguments' values, by name."""
    values: dict[str, Any] = {}
    keys: dict[str, Word] = {}
    for argument in arguments:
        key = argument.key
        if not parameters:
            faults.add(argument, f"`{owner}` takes no parameters", "remove it")
        elif key is None:
            example = f"{next(iter(parameters))}={argument.value}"
            faults.add(argument, "this value has no name", f"name its parameter, as in `{example}`")
        elif key.text not in parameters:
            faults.add(key, f"`{owner}` has no parameter `{key.text}`", suggest(key.text, parameters))
        elif key.text in keys:
            faults.add(key, f"`{key.text}` is given twice", "remove one; a list such as `[a, b]` tries both")
        else:
            keys[key.text] = key
            try:
                values[key.text] = _convert(argument.value, parameters[key.text], faults)
            except KimbalError as error:
                faults.add(argument.value, error.cause, error.fix)
    for name, key in keys.items():
        if (rival := parameters[name].kind.excludes) in keys:
            faults.add(key, f"`{name}` and `{rival}` cannot both be given", "remove one")
    return {name: value for name, value in values.items() if value is not None}


def _convert(value: Value, parameter: Parameter, faults: Faults) -> Any:
    name, kind = parameter.name, parameter.kind
    if value == Word("tune") and not isinstance(kind, Name):
        raise KimbalError("`tune` has no values to choose from", "write `tune(a, b, c)`")
    if _is_tune(value):
        raise KimbalError(
            f"`{name}` cannot be tuned", "`tune` is for methods; write a list to try each value"
        )
    if isinstance(kind, Nested) and isinstance(value, Word | Call) and str(value) not in kind.words:
        return _nested_step(value if isinstance(value, Call) else Call(value), name, kind, faults)
    if isinstance(kind, Names):
        items = value.items if isinstance(value, List) else (value,)
        return tuple(kind.convert(name, _plain(item, name, kind)) for item in items)
    if isinstance(kind, Name) and kind.of == "pipeline" and isinstance(value, Call):
        return str(value)
    return kind.convert(name, _plain(value, name, kind))


def _plain(value: Value, name: str, kind: Kind) -> str | float:
    if isinstance(value, Word):
        return value.text
    if isinstance(value, Number) and not isinstance(kind, Nested):
        return value.written if isinstance(kind, Name) else value.value
    raise KimbalError(f"`{name}` takes {kind.describe()}", f"replace `{value}`, or quote it if it is a name")


def _nested_step(call: Call, name: str, kind: Nested, faults: Faults) -> Step | None:
    method = find_method(kind.verb, call.name, faults)
    if method is None:
        return None
    if kind.takes and kind.takes not in method.takes:
        suitable = (other.name for other in registry()[kind.verb].values() if kind.takes in other.takes)
        raise KimbalError(f"`{name}` cannot be `{method.name}`", suggest("", suitable))
    return to_step(method, call, faults)
