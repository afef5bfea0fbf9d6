"""Python values as the language's, and specs that join with `|`."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Kind, Name, Nested, Share
from kimbal_dsl.language import parser, tree
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.reference import to_value
from kimbal_dsl.language.tree import Argument, Call, List, Number, Statement, Value, Word


class Spec(tree.Spec):
    """A spec as a value: `a | b` joins stages, `str(spec)` is its text, and equal specs say the same."""

    def __or__(self, other: "tree.Spec | str") -> "Spec":
        if not isinstance(other, tree.Spec | str):
            return _uncalled(other)
        (lets, left), (more_lets, right) = split(self), split(as_spec(other))
        if len(left) != 1 or len(right) != 1:
            raise KimbalError("`|` joins one row of stages to another", "run a `let` with `kim.try_(…)`")
        return assemble([*lets, *more_lets, Statement(left[0].stages + right[0].stages)])

    def __ror__(self, other: str) -> "Spec":
        return as_spec(other) | self if isinstance(other, str) else _uncalled(other)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tree.Spec) and self.statements == other.statements

    def __hash__(self) -> int:
        return hash(self.statements)

    def __repr__(self) -> str:
        return f"kim.parse({str(self)!r})"


def _uncalled(other: object) -> Any:
    if callable(other):
        raise KimbalError("a stage beside `|` has not been called", "add `()`, as in `kim.fit.tree()`")
    return NotImplemented


def parse(text: str) -> Spec:
    """The spec that a text says; `str(spec)` writes it again. Names are checked when it runs."""
    return Spec(parser.parse(SpecText(text)).statements)


def as_spec(given: Any) -> Spec:
    if not isinstance(given, tree.Spec | str):
        _uncalled(given)
        raise KimbalError(f"a spec cannot be a {type(given).__name__}", "give its text, or build it")
    return Spec(given.statements) if isinstance(given, tree.Spec) else parse(given)


def split(spec: tree.Spec) -> tuple[list[Statement], list[Statement]]:
    """Its `let`s and its experiments."""
    return [s for s in spec.statements if s.name], [s for s in spec.statements if not s.name]


def assemble(statements: Iterable[Statement]) -> Spec:
    """A `let` that several parts bring stands once. Parsing the text proves that the text says the same."""
    kept: list[Statement] = []
    for statement in statements:
        if not (statement.name and statement in kept):
            kept.append(statement)
    return parse(str(tree.Spec(tuple(kept))))


@dataclass(frozen=True)
class Tune:
    values: tuple[Any, ...]


def tune(*values: Any) -> Tune:
    """Candidates for a parameter, chosen by cross-validation inside each training fold."""
    return Tune(values)


def word(text: str, *, quoted: bool = False) -> Word:
    if "\n" in text or "\r" in text:
        raise KimbalError(f"{text!r} holds a line break, which a spec cannot", "rename it")
    return Word(text, quoted=True) if quoted else Word.of(text)


def single_call(given: Any, verb: str) -> Call:
    """The call in `"smote(k=3)"`, `kim.resample.smote(k=3)` or `kim.resample.smote`."""
    spec = (
        parse(f"{verb} {given}") if isinstance(given, str) else as_spec(given() if callable(given) else given)
    )
    match spec.statements:
        case (Statement(stages=(tree.Stage(verb=found, items=(Call() as call,), options=()),), name=None),):
            if found.text == verb:
                return call
    raise KimbalError(f"`{spec}` is not one `{verb}` call", f"give each as in `kim.{verb}.NAME(…)`")


def value_of(given: Any, kind: Kind | None) -> Value:
    if isinstance(given, np.generic):
        given = given.item()
    if isinstance(given, Tune):
        return Call(Word("tune"), tuple(Argument(None, value_of(item, kind)) for item in given.values))
    if isinstance(given, os.PathLike):
        return word(os.fspath(given), quoted=True)
    if isinstance(kind, Nested) and (isinstance(given, tree.Spec | str) or callable(given)):
        call = single_call(given, kind.verb)
        return call if call.arguments else call.name
    if isinstance(given, str):
        is_percent = not isinstance(kind, Name) and re.fullmatch(r"[0-9]+(\.[0-9]+)?%", given)
        return Number.read(given) if is_percent else word(given)
    if isinstance(given, bool) and isinstance(kind, Name):
        return Word(str(given))
    if isinstance(given, int) or (isinstance(given, float) and isfinite(given)):
        # Only a fraction becomes a percentage: `minsup=10` must be refused as it is in text.
        return to_value(
            given, kind if isinstance(kind, Share) and isinstance(given, float) and given <= 1 else None
        )
    if isinstance(given, Iterable) and not isinstance(given, Mapping | bytes):
        items = sorted(given, key=str) if isinstance(given, set | frozenset) else given
        return List(tuple(value_of(item, kind) for item in items))
    raise KimbalError(f"a spec cannot hold `{given!r}`", "give a number, a name, a list or `kim.tune(…)`")
