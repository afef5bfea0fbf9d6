"""Kinds of parameter. A function declares each of its own as `Annotated[type, Count(...)] = default`."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from math import isfinite
from typing import Any, get_type_hints

from kimbal_dsl.core.errors import KimbalError, did_you_mean, format_names, suggest


class Percent(float):
    """A number that was written with `%`, already divided by 100."""


def parse_number(written: str) -> float:
    """A number literal's value; with `%`, its share."""
    value = float(digits := written.removesuffix("%"))
    if digits == written or not value or not isfinite(value):
        return value
    # Dividing the digits themselves rounds once, so `7%` is the very float that `0.07` is.
    return float(Decimal(digits).scaleb(-2))


def format_percent(share: float) -> str:
    """`0.1` as `10%`, with no rounding."""
    return f"{(Decimal(repr(float(share))) * 100).normalize():f}%"


@dataclass(frozen=True)
class ParameterKind:
    """A parameter constraint: what it accepts, with `text` as its help.

    `words` are names such as `auto` that it takes beside its own values. `excludes` names a parameter that
    cannot be given with it. A `positional` parameter's name may be left out, as in `cost(9)`.
    """

    text: str
    _: KW_ONLY
    words: tuple[str, ...] = ()
    excludes: str = ""
    positional: bool = False

    def describe(self) -> str:
        """The accepted values, in words."""
        return " or ".join([self._describe_values(), *(f"`{word}`" for word in self.words)])

    def help_text(self) -> str:
        """What the parameter means, then the values that it takes."""
        return f"{self.text.rstrip('.')}. Takes {self.describe()}."

    def convert(self, name: str, value: object) -> Any:
        """The value as the function takes it, or a KimbalError."""
        if isinstance(value, str) and value in self.words:
            return value
        return self._convert(name, value)

    def _describe_values(self) -> str:
        raise NotImplementedError

    def _convert(self, name: str, value: object) -> Any:
        raise NotImplementedError

    def _invalid_value(self, name: str, value: object, example: object) -> KimbalError:
        """The error for a value that is not accepted, with a near word or else the example as its fix."""
        near = did_you_mean(value, self.words) if isinstance(value, str) else ""
        fix = near or f"write, for example, `{name}={example}`"
        return KimbalError(f"`{name}` takes {self.describe()}", fix)


@dataclass(frozen=True)
class Share(ParameterKind):
    """A fraction, written `10%` or `0.1`. `zero` admits 0%, and `whole` admits 100%.

    `count` names the parameter that takes a number of rows instead.
    """

    zero: bool = False
    whole: bool = True
    count: str = ""

    def _describe_values(self) -> str:
        return f"a share {'from' if self.zero else 'above'} 0% and {'up to' if self.whole else 'below'} 100%"

    def _convert(self, name: str, value: object) -> float:
        if not isinstance(value, int | float):
            raise self._invalid_value(name, value, "10%")
        reads_as_rows = bool(self.count) and isinstance(value, int) and value >= 1
        if not isinstance(value, Percent) and (reads_as_rows or 1 < value <= 100):
            alternatives = [f"`{name}={value}%` for a share"] if value <= 100 else []
            if reads_as_rows:
                alternatives.append(f"`{self.count}={value}` for a number of rows")
            raise KimbalError(f"`{name}={value}` is not a share", "write " + ", or ".join(alternatives))
        if not 0 <= value <= 1 or (value == 0 and not self.zero) or (value == 1 and not self.whole):
            raise self._invalid_value(name, value, "10%")
        return float(value)


@dataclass(frozen=True)
class Count(ParameterKind):
    """An integer from `least` to `most`, inclusive."""

    least: int = 1
    most: int = 1_000_000_000

    def _describe_values(self) -> str:
        return f"a whole number from {self.least:,} to {self.most:,}"

    def _convert(self, name: str, value: object) -> int:
        is_number = isinstance(value, int | float) and not isinstance(value, Percent)
        if is_number and self.least <= value <= self.most and value == int(value):  # type: ignore[operator,call-overload]
            return int(value)  # type: ignore[call-overload]
        raise self._invalid_value(name, value, min(max(self.least, 5), self.most))


@dataclass(frozen=True)
class Real(ParameterKind):
    """A number above `above`, or from it where `inclusive`, and up to `most`."""

    above: float = 0.0
    most: float = 1e12
    inclusive: bool = False

    def _describe_values(self) -> str:
        return f"a number {'from' if self.inclusive else 'above'} {self.above:g} and up to {self.most:g}"

    def _convert(self, name: str, value: object) -> float:
        if isinstance(value, int | float) and (
            self.above < value <= self.most or (self.inclusive and value == self.above)
        ):
            return float(value)
        raise self._invalid_value(name, value, f"{min(self.above + 1, self.most):g}")


@dataclass(frozen=True)
class Flag(ParameterKind):
    """A boolean, written `true` or `false`."""

    def _describe_values(self) -> str:
        return "`true` or `false`"

    def _convert(self, name: str, value: object) -> bool:
        if isinstance(value, str) and value.lower() in ("true", "false"):
            return value.lower() == "true"
        raise self._invalid_value(name, value, "true")


@dataclass(frozen=True)
class Choice(ParameterKind):
    """One of a fixed set of names."""

    choices: tuple[str, ...] = ()

    def _describe_values(self) -> str:
        return f"one of {format_names(self.choices)}"

    def _convert(self, name: str, value: object) -> str:
        if value in self.choices:
            return str(value)
        raise KimbalError(f"`{name}` cannot be `{value}`", suggest(str(value), self.choices))


@dataclass(frozen=True)
class Name(ParameterKind):
    """A name or quoted text; a number arrives as it was written. `of` guides completion."""

    of: str = "name"

    def _describe_values(self) -> str:
        return f"a {self.of}"

    def _convert(self, name: str, value: object) -> Any:
        return str(value)


@dataclass(frozen=True)
class Names(Name):
    """One name or a list of them, as a tuple. A list here is not a sweep."""

    def _describe_values(self) -> str:
        return f"a {self.of} or a list of them"


@dataclass(frozen=True)
class Nested(ParameterKind):
    """A call of another method of `verb`, which arrives as a Step. Its default is the method's name.

    `takes`, where given, admits only the methods that take that kind of input.
    """

    verb: str = "fit"
    takes: str = ""

    def _describe_values(self) -> str:
        return f"a `{self.verb}` method"


@dataclass(frozen=True)
class Parameter:
    """A declared parameter. `name` is the language's; `keyword` is Python's, which may be `class_`."""

    name: str
    keyword: str
    kind: ParameterKind
    default: Any


def positional_parameter(parameters: dict[str, Parameter]) -> Parameter | None:
    """The parameter that a value without a name is for, if there is one."""
    return next((parameter for parameter in parameters.values() if parameter.kind.positional), None)


def declared_parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    """The annotated parameters of a function or a dataclass, by name. A default of None means unset."""
    hints = get_type_hints(function, include_extras=True)
    parameters = {}
    for keyword, parameter in inspect.signature(function).parameters.items():
        for kind in getattr(hints.get(keyword), "__metadata__", ()):
            name = keyword.removesuffix("_")
            parameters[name] = Parameter(name, keyword, kind, parameter.default)
    return parameters
