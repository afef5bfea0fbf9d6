"""Works out a card's schema: its columns as the `read` lines declare them, or else as they are used."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from lark import Token

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.expressions.operators import Type
from kimbal_dsl.expressions.tree import MAX_STEPS, Derivation, ExpressionError
from kimbal_dsl.language.cards.literals import text_value
from kimbal_dsl.language.cards.points import condition_parts
from kimbal_dsl.language.cards.records import read_record
from kimbal_dsl.language.cards.syntax import CardFault, CardLine
from kimbal_dsl.language.diagnostics import DiagnosticCollector
from kimbal_dsl.language.expression_parser import parse_derivations
from kimbal_dsl.language.syntax_tree import Span
from kimbal_dsl.table import OTHER_CATEGORY, Column, Schema

# The forms of a bin or a condition that only numbers, dates and ordered categories can take.
_ORDERED_FORMS = ("bounds", "through", "compared", "between", "present")
# A flag that a card names by one word alone has the other too, so that `true` and `1` are read as `yes`.
_OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true", "1": "0", "0": "1"}


def with_columns(schema: Schema, lines: Sequence[CardLine], faults: DiagnosticCollector) -> Schema:
    """`schema` with the columns that the lines test, in the order of first use, and their derivations."""
    records, inputs = _records(lines, "read", faults), _records(lines, "input", faults)
    schema = _with_derivations(schema, lines, records, inputs, faults)
    uses: dict[str, list[tuple[str, list[Token]]]] = {}
    for name, form, values in _uses(lines):
        uses.setdefault(name, []).append((form, values))
    columns = []
    for name, its_uses in uses.items():
        derived = schema.program.derived.get(name)
        column = _column(name, its_uses, records.get(name), derived.type if derived else None)
        columns.append(column)
    used = {name.casefold(): name for name in uses}
    for line in lines:
        if (
            line.kind == "read"
            and (name := text_value(line.parts[0])) not in uses
            and name.casefold() in used
        ):
            faults.add(
                line.span(line.parts[0]), f"no line tests `{name}`", f"write `{used[name.casefold()]}`"
            )
    return replace(schema, columns=tuple(columns)).trimmed()


def _records(lines: Sequence[CardLine], kind: str, faults: DiagnosticCollector) -> dict[str, Column]:
    records: dict[str, Column] = {}
    for line in (line for line in lines if line.kind == kind):
        with line.reporting(faults):
            column = read_record(line.parts)
            if records.setdefault(column.name, column) is not column:
                raise CardFault(line.parts[0], f"`{column.name}` has two `{kind}` lines", "keep one")
    return records


def _uses(lines: Sequence[CardLine]) -> Iterator[tuple[str, str, list[Any]]]:
    """Each mention of a column: its name, the form of the bin or condition, and the values in it."""
    name = None
    for line in lines:
        if line.kind == "bin" and name is not None:
            values = line.parts[0]
            yield name, values.data, list(values.scan_values(lambda token: token.type != "COMPARISON"))
        elif line.kind == "column":
            yield (name := text_value(line.parts[0])), "column", []
        elif line.kind == "risk":
            name = None
        for condition in line.parts[0].children if line.kind == "rule" else ():
            column, named = condition_parts(condition)
            yield text_value(column), condition.data, named


def _column(
    name: str, uses: Sequence[tuple[str, list[Token]]], declared: Column | None, derived: Type | None
) -> Column:
    """Undeclared, a column that is ever compared holds numbers or dates, and any other holds categories."""
    if declared is not None and declared.categories != ():
        return declared
    tokens = [token for _, values in uses for token in values]
    is_ordered = not tokens or any(form in _ORDERED_FORMS for form, _ in uses)
    if declared is None and (is_ordered if derived is None else derived in (Type.NUMBER, Type.DATE)):
        is_date = derived is Type.DATE or any(token.type == "DATE" for token in tokens)
        is_percent = derived is None and any(token.endswith("%") for token in tokens)
        return Column(name, is_date=is_date, unit="%" if is_percent else "")
    names = list(dict.fromkeys(map(text_value, tokens))) or [OTHER_CATEGORY]
    if len(names) == 1 and (opposite := _OPPOSITES.get(names[0].lower())):
        names.append(opposite)
    return replace(declared or Column(name), categories=tuple(names))


def _with_derivations(
    schema: Schema,
    lines: Sequence[CardLine],
    records: dict[str, Column],
    inputs: dict[str, Column],
    faults: DiagnosticCollector,
) -> Schema:
    """Each `derive` line is checked with those before it. An undeclared input is a number."""
    for line in (line for line in lines if line.kind == "derive"):
        try:
            steps = parse_derivations(line.code[len("derive ") :])
            if len(schema.derivations) + len(steps) > MAX_STEPS:
                raise KimbalError(f"a card may derive up to {MAX_STEPS} columns", "derive fewer")
            extended = replace(schema, derivations=(*schema.derivations, *steps))
            names = _raw_names(extended.derivations)
            read = tuple(inputs.get(name) or records.get(name) or Column(name) for name in names)
            read = tuple(replace(c, categories=(OTHER_CATEGORY,)) if c.categories == () else c for c in read)
            extended = replace(extended, inputs=read)
            assert extended.program is not None
            schema = extended
        except KimbalError as error:
            span = error.span if isinstance(error, ExpressionError) else None
            place = Span(line.start + span[0], line.start + span[1]) if span else line.span()
            hint = "; a column of text or dates needs a line such as `read sex as categories`"
            is_undeclared = "number" in error.cause
            faults.add(place, error.cause, error.fix + hint * is_undeclared)
    return schema


def _raw_names(derivations: Sequence[Derivation]) -> list[str]:
    """The columns that are read before any derivation makes them."""
    made, raw = set[str](), dict[str, None]()
    for derivation in derivations:
        raw |= dict.fromkeys(name for name in derivation.expression.column_names() if name not in made)
        made.add(derivation.name)
    return list(raw)
