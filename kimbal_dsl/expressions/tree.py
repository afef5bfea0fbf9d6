"""The syntax tree of an expression, which model files store. `str` gives source text."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import parse_number
from kimbal_dsl.core.serialization import require, stored

Kind = Literal["column", "number", "text", "constant", "operator", "function"]
Place = tuple[int, int] | None

# Keeps the recursive passes over a tree, saving included, far from Python's recursion limit.
MAX_DEPTH = 64
# Names, numbers and operators in one expression. A list of postcodes fits.
MAX_NODES = 5_000
# The `where` conditions and derived columns of one experiment.
MAX_STEPS = 200

CONSTANTS = ("true", "false", "missing")
KEYWORDS = ("and", "or", "not", "in", "is", *CONSTANTS)
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
MEMBERSHIPS = ("in", "not in")
MISSING_TESTS = ("is missing", "is not missing")
# How tightly each operator binds, as in grammar/expression.lark.
_PRECEDENCE = {
    "or": 1,
    "and": 2,
    "not": 3,
    **dict.fromkeys((*COMPARISONS, *MEMBERSHIPS, *MISSING_TESTS), 4),
    **dict.fromkeys("+-", 5),
    **dict.fromkeys("*/", 6),
    "negative": 7,
    "^": 8,
}
_ATOM_PRECEDENCE = 9
_BARE_NAME = re.compile(r"[^\W\d][\w.]*")
_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?%?")


class ExpressionError(KimbalError):
    """A fault at `span` in the spec's text. `others` are those of later expressions."""

    def __init__(self, cause: str, fix: str = "", span: Place = None) -> None:
        super().__init__(cause, fix)
        self.span = span
        self.others: list[ExpressionError] = []


class Fragment(NamedTuple):
    """Source text that no line break may split, and its offset in the spec. A space joins fragments."""

    text: str
    start: int


@stored("expression")
@dataclass(frozen=True)
class Expression:
    """A node. `text` is a column's name, a number as written, quoted text, or what joins the `operands`.

    The operands of `in` are its subject, then the list's items. Equality ignores brackets and `span`.
    """

    kind: Kind
    text: str
    operands: tuple["Expression", ...] = ()
    bracketed: bool = field(default=False, compare=False, repr=False)
    span: Place = field(default=None, compare=False, repr=False)

    @property
    def number(self) -> float:
        """The value of a number."""
        return parse_number(self.text)

    def walk(self) -> Iterator[tuple["Expression", int]]:
        """Every node with its depth from 1, left to right, without recursion."""
        stack = [(self, 1)]
        while stack:
            node, depth = stack.pop()
            yield node, depth
            stack += [(operand, depth + 1) for operand in reversed(node.operands)]

    def column_names(self) -> list[str]:
        """The distinct columns that it names."""
        return list(dict.fromkeys(node.text for node, _ in self.walk() if node.kind == "column"))

    def respelled(self, names: Mapping[str, str], keep_spans: bool) -> "Expression":
        """The tree with its columns spelled as `names` says. A model keeps it without spans."""
        text = names[self.text] if self.kind == "column" else self.text
        operands = tuple([operand.respelled(names, keep_spans) for operand in self.operands])
        return replace(self, text=text, operands=operands, span=self.span if keep_spans else None)

    def fragments(self, least_precedence: int = 0) -> list[Fragment]:
        """The source text, in brackets if it binds less tightly than `least_precedence`."""
        own = _PRECEDENCE[self.text] if self.kind == "operator" else _ATOM_PRECEDENCE
        inner = self._operator_fragments(own) if self.kind == "operator" else self._atom_fragments()
        return _enclose("(", inner, ")") if self.bracketed or own < least_precedence else inner

    def _atom_fragments(self) -> list[Fragment]:
        start = self.span[0] if self.span else 0
        if self.kind == "function":
            return _enclose(f"{self.text}(", _comma_separated(self.operands) or [Fragment("", start)], ")")
        if self.kind == "text":
            return [Fragment(quote_text(self.text), start)]
        return [Fragment(quote_name(self.text) if self.kind == "column" else self.text, start)]

    def _operator_fragments(self, own: int) -> list[Fragment]:
        operator, (first, *rest) = self.text, self.operands
        if operator in ("not", "negative"):
            return _enclose("not " if operator == "not" else "-", first.fragments(own), "")
        is_left_associative = operator in ("or", "and", "+", "-", "*", "/")
        left = first.fragments(own if is_left_associative else own + 1)
        if operator in MISSING_TESTS:
            return _enclose("", left, f" {operator}")
        if operator in MEMBERSHIPS:
            right = _enclose("[", _comma_separated(rest), "]")
        else:
            right = rest[0].fragments(_PRECEDENCE["negative"] if operator == "^" else own + 1)
        if is_left_associative:
            return [*left, *_enclose(f"{operator} ", right, "")]
        return [*_enclose("", left, f" {operator} {right[0].text}"), *right[1:]]

    def __str__(self) -> str:
        return " ".join(fragment.text for fragment in self.fragments())

    def check(self) -> None:
        require(isinstance(self.text, str) and isinstance(self.operands, tuple), "expression")
        require(all(isinstance(operand, Expression) for operand in self.operands), "expression")
        require(self._is_well_formed(), "expression")

    def _is_well_formed(self) -> bool:
        count = len(self.operands)
        if self.kind == "operator":
            is_unary = self.text in ("not", "negative", *MISSING_TESTS)
            has_arity = count > 1 if self.text in MEMBERSHIPS else count == (1 if is_unary else 2)
            return self.text in _PRECEDENCE and has_arity
        is_leaf = {"number": bool(_NUMBER.fullmatch(self.text)), "constant": self.text in CONSTANTS}
        return self.kind == "function" or (
            not count and is_leaf.get(self.kind, self.kind in ("column", "text"))
        )


@stored("derivation")
@dataclass(frozen=True)
class Derivation:
    """One `name = expression` of `derive`. `span` is the name's."""

    name: str
    expression: Expression
    span: Place = field(default=None, compare=False, repr=False)

    def fragments(self) -> list[Fragment]:
        first, *rest = self.expression.fragments()
        return [Fragment(f"{quote_name(self.name)} = {first.text}", self.span[0] if self.span else 0), *rest]

    def __str__(self) -> str:
        return f"{quote_name(self.name)} = {self.expression}"

    def check(self) -> None:
        require(isinstance(self.name, str) and isinstance(self.expression, Expression), "derived column")
        require(size_fault(self.expression) is None, "size of an expression")


# What prepares rows: a derived column, or a condition of `where`.
RowStep = Derivation | Expression


def expression_of(step: RowStep) -> Expression:
    return step.expression if isinstance(step, Derivation) else step


def derived_names(steps: Iterable[RowStep]) -> list[str]:
    return [step.name for step in steps if isinstance(step, Derivation)]


def dependencies(names: Iterable[str], steps: Iterable[RowStep]) -> set[str]:
    """The names, with every column from which one of them is derived, directly or not."""
    found = set(names)
    for step in reversed(list(steps)):
        if isinstance(step, Derivation) and step.name in found:
            found.update(step.expression.column_names())
    return found


def size_fault(expression: Expression) -> ExpressionError | None:
    """The error for an expression past a limit."""
    fix = "derive its parts as columns of their own"
    for count, (_, depth) in enumerate(expression.walk(), 1):
        if depth > MAX_DEPTH:
            cause = f"this expression is more than {MAX_DEPTH} operations deep, the limit"
            return ExpressionError(cause, f"group long sums with brackets, or {fix}", expression.span)
        if count > MAX_NODES:
            cause = f"this expression has more than {MAX_NODES:,} parts, the limit"
            return ExpressionError(cause, fix, expression.span)
    return None


def quote_name(name: str) -> str:
    """A column's name as an expression writes it: in backticks only if it has to be."""
    is_bare = _BARE_NAME.fullmatch(name) and name.lower() not in KEYWORDS
    return name if is_bare else f"`{name.replace('`', '``')}`"


def quote_text(text: str) -> str:
    """Text in double quotes. A backslash is escaped only where it would be taken for an escape."""
    return '"' + re.sub(r'\\(?=[\\"]|$)|"', r"\\\g<0>", text) + '"'


def _enclose(before: str, fragments: list[Fragment], after: str) -> list[Fragment]:
    fragments = [fragments[0]._replace(text=before + fragments[0].text), *fragments[1:]]
    return [*fragments[:-1], fragments[-1]._replace(text=fragments[-1].text + after)]


def _comma_separated(items: Iterable[Expression]) -> list[Fragment]:
    parts = [item.fragments() for item in items]
    parts = [*(_enclose("", part, ",") for part in parts[:-1]), *parts[-1:]]
    return [fragment for part in parts for fragment in part]
