"""The abstract syntax tree (AST) of a spec. Equality ignores spans, and `str` gives source text."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from kimbal_dsl.core.params import Percent, parse_number
from kimbal_dsl.expressions.tree import RowStep, quote_text

_BARE_NAME = re.compile(r"(?!let$)[^\W\d][\w.\-]*")


class Span(NamedTuple):
    """Character offsets into the spec's text."""

    start: int
    end: int


@dataclass(frozen=True)
class Node:
    """An AST node. `span` is None for one that was not parsed from text."""

    span: Span | None = field(default=None, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Number(Node):
    """A numeric literal. `lexeme` keeps its digits and any `%`."""

    value: float
    lexeme: str = field(compare=False)

    @classmethod
    def read(cls, written: str, span: Span | None = None) -> "Number":
        """Parse a literal: an int, a float, or a `Percent` holding the fraction."""
        written = "".join(written.split())
        value = parse_number(written)
        if written.endswith("%"):
            value = Percent(value)
        elif written.lstrip("+-").isdigit() and len(written) < 100:
            value = int(written)
        return cls(value, written, span=span)

    def __str__(self) -> str:
        return self.lexeme


@dataclass(frozen=True)
class Word(Node):
    """An identifier or a string literal."""

    text: str
    quoted: bool = False

    @classmethod
    def of(cls, text: str) -> "Word":
        """The word for this text, quoted only if it has to be."""
        return cls(text, quoted=not _BARE_NAME.fullmatch(text))

    def __str__(self) -> str:
        return quote_text(self.text) if self.quoted else self.text


@dataclass(frozen=True)
class List(Node):
    items: tuple["Value", ...]

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.items))}]"


@dataclass(frozen=True)
class Argument(Node):
    """`key` is None for a positional argument, as in `cost(9)`."""

    key: Word | None
    value: "Value"

    def __str__(self) -> str:
        return str(self.value) if self.key is None else f"{self.key}={self.value}"


@dataclass(frozen=True)
class Call(Node):
    name: Word
    arguments: tuple[Argument, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.arguments))})" if self.arguments else str(self.name)


Value = Number | Word | List | Call


@dataclass(frozen=True)
class Comparison(Node):
    """An item of `expect`, such as `gmean >= 0.8`."""

    metric: Word
    operator: str
    bound: Number

    def __str__(self) -> str:
        return f"{self.metric} {self.operator} {self.bound}"


@dataclass(frozen=True)
class Stage(Node):
    """What stands between two bars: `verb item, item option=value`.

    The items of `where` and `derive` are row steps.
    """

    verb: Word
    items: tuple[Call | Comparison | RowStep, ...] = ()
    options: tuple[Argument, ...] = ()

    def __str__(self) -> str:
        parts = [str(self.verb), ", ".join(map(str, self.items)), *map(str, self.options)]
        return " ".join(part for part in parts if part)


@dataclass(frozen=True)
class Statement(Node):
    """An experiment or, with a name, a `let`. `is_complete` is false if error recovery dropped a stage."""

    stages: tuple[Stage, ...]
    name: Word | None = None
    is_complete: bool = True

    def __str__(self) -> str:
        return (f"let {self.name} = " if self.name else "") + " | ".join(map(str, self.stages))


@dataclass(frozen=True)
class SpecNode:
    """The root of the AST."""

    statements: tuple[Statement, ...]

    def __str__(self) -> str:
        return "\n".join(map(str, self.statements))
