"""Conversion of Python values to AST nodes, and the public `Spec`, which joins with `|`."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Name, Nested, ParameterKind, Share
from kimbal_dsl.language import parser, syntax_tree
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.reference import to_literal
from kimbal_dsl.language.syntax_tree import Argument, Call, List, Number, Statement, Value, Word


class Spec(syntax_tree.SpecNode):
    """A spec as a value: `a | b` joins stages, `str(spec)` is its text, and equal specs say the same."""

    def __or__(self, other: "syntax_tree.SpecNode | str") -> "Spec":
        if not isinstance(other, syntax_tree.SpecNode | str):
            return _reject_uncalled(other)
        (lets, left), (more_lets, right) = split_statements(self), split_statements(as_spec(other))
        if len(left) != 1 or len(right) != 1:
            raise KimbalError("`|` joins one row of stages to another", "run a `let` with `kim.try_(…)`")
        return assemble([*lets, *more_lets, Statement(left[0].stages + right[0].stages)])

    def __ror__(self, other: str) -> "Spec":
        return as_spec(other) | self if isinstance(other, str) else _reject_uncalled(other)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, syntax_tree.SpecNode) and self.statements == other.statements

    def __hash__(self) -> int:
        return hash(self.statements)

    def __repr__(self) -> str:
        return f"kim.parse({str(self)!r})"


def _reject_uncalled(other: object) -> Any:
    """Raise for a builder function that lacks its `()`; give NotImplemented for anything else."""
    if callable(other):
        raise KimbalError("a stage beside `|` has not been called", "add `()`, as in `kim.fit.tree()`")
    return NotImplemented


def parse(text: str) -> Spec:
    """The spec that a text says; `str(spec)` writes it again. Names are checked when it runs."""
    return Spec(parser.parse(SpecText(text)).statements)


def as_spec(value: Any) -> Spec:
    """Coerce text or an AST to a `Spec`."""
    if not isinstance(value, syntax_tree.SpecNode | str):
        _reject_uncalled(value)
        raise KimbalError(f"a spec cannot be a {type(value).__name__}", "give its text, or build it")
    return Spec(value.statements) if isinstance(value, syntax_tree.SpecNode) else parse(value)


def split_statements(spec: syntax_tree.SpecNode) -> tuple[list[Statement], list[Statement]]:
    """The spec's `let`s, and its experiments."""
    return [s for s in spec.statements if s.name], [s for s in spec.statements if not s.name]


def assemble(statements: Iterable[Statement]) -> Spec:
    """A spec of these statements, with duplicate `let`s dropped. It is parsed anew, to validate its text."""
    kept: list[Statement] = []
    for statement in statements:
        if not (statement.name and statement in kept):
            kept.append(statement)
    return parse(str(syntax_tree.SpecNode(tuple(kept))))


@dataclass(frozen=True)
class Tune:
    """The candidates that `kim.tune` was given."""

    values: tuple[Any, ...]


def tune(*values: Any) -> Tune:
    """Candidates for a parameter, chosen by cross-validation inside each training fold."""
    return Tune(values)


def make_word(text: str, *, quoted: bool = False) -> Word:
    """An AST word for the text, which may hold no line break."""
    if "\n" in text or "\r" in text:
        raise KimbalError(f"{text!r} holds a line break, which a spec cannot", "rename it")
    return Word(text, quoted=True) if quoted else Word.of(text)


def single_call(value: Any, verb: str) -> Call:
    """The call in `"smote(k=3)"`, `kim.resample.smote(k=3)` or `kim.resample.smote`."""
    spec = (
        parse(f"{verb} {value}") if isinstance(value, str) else as_spec(value() if callable(value) else value)
    )
    match spec.statements:
        case (
            Statement(
                stages=(syntax_tree.Stage(verb=stage_verb, items=(Call() as call,), options=()),), name=None
            ),
        ):
            if stage_verb.text == verb:
                return call
    raise KimbalError(f"`{spec}` is not one `{verb}` call", f"give each as in `kim.{verb}.NAME(…)`")


def python_to_ast(value: Any, kind: ParameterKind | None) -> Value:
    """The AST node for a Python argument. `kind` is its parameter's type, if that is known."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Tune):
        return Call(Word("tune"), tuple(Argument(None, python_to_ast(item, kind)) for item in value.values))
    if isinstance(value, os.PathLike):
        return make_word(os.fspath(value), quoted=True)
    if isinstance(kind, Nested) and (isinstance(value, syntax_tree.SpecNode | str) or callable(value)):
        call = single_call(value, kind.verb)
        return call if call.arguments else call.name
    if isinstance(value, str):
        is_percent = not isinstance(kind, Name) and re.fullmatch(r"[0-9]+(\.[0-9]+)?%", value)
        return Number.read(value) if is_percent else make_word(value)
    if isinstance(value, bool) and isinstance(kind, Name):
        return Word(str(value))
    if isinstance(value, int) or (isinstance(value, float) and isfinite(value)):
        # Only a fraction becomes a percentage: `minsup=10` must be refused as it is in text.
        return to_literal(
            value, kind if isinstance(kind, Share) and isinstance(value, float) and value <= 1 else None
        )
    if isinstance(value, Iterable) and not isinstance(value, Mapping | bytes):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return List(tuple(python_to_ast(item, kind) for item in items))
    raise KimbalError(f"a spec cannot hold `{value!r}`", "give a number, a name, a list or `kim.tune(…)`")
