"""Derived columns in SQL: the terms that the evaluator runs, written by their operators' templates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isnan

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.expressions.operators import CONDITION, FALSE, OPERATORS, TRUE
from kimbal_dsl.expressions.terms import CONSTANT, DERIVED, SPELLING, Term
from kimbal_dsl.parsing.spelling import parse_plain_number
from kimbal_dsl.schema.derived import category_positions
from kimbal_dsl.sql import INSTEAD_OF_SQL
from kimbal_dsl.sql.categories import UNSEEN, category_value
from kimbal_dsl.sql.cells import SqlCell, cell_names
from kimbal_dsl.sql.source import SourceColumn
from kimbal_dsl.sql.statement import CELL_LAYER, SelectStatement
from kimbal_dsl.sql.syntax import case_of, comment, float_literal
from kimbal_dsl.table import Column, ColumnFormat, Schema

# An operand is named if repeating it would take more characters than this.
_MAX_REPEATED_LENGTH = 160
# It is also named past this nesting, which SQLite's parser and SQL Server's CASE limit.
_MAX_NESTING = 10
# A function or a CASE takes about this many times a bracket's room in a parser's stack.
_CALL_NESTING = 3
# MySQL joins up to 61 tables, and each layer is one.
_MAX_LAYERS = 50
# Engines' logarithms and powers differ by far less than this share, and a data set's values by far more.
_INEXACT_TOLERANCE = 1e-13
_MAX_COMMENT_LENGTH = 300
_FINITE = "CASE WHEN ABS({0}) <= 1.7976931348623157e308 THEN {0} END"
# `restore_decimals`, where {1} is ten to their power. Veltkamp's splitting gives the float32 image {3}.
_RESTORE_DECIMALS = (
    "(FLOOR({0} * {1} + 0.5e0) / {1})",
    "({2} * 536870913 - ({2} * 536870913 - {2}))",
    "CASE WHEN ({0} BETWEEN {2} AND {3} OR {0} BETWEEN {3} AND {2}) AND ABS({3} - {2}) * {1} < 0.49e0"
    " THEN {2} ELSE {0} END",
)


@dataclass(frozen=True)
class _Sql:
    """An expression, the last layer that it refers to, and how deep it nests."""

    text: str
    layer: int = CELL_LAYER
    nesting: int = 0
    is_condition: bool = False


class CellFactory:
    """Makes the cells of a schema's columns, and writes the derivations of those that a model uses."""

    def __init__(self, schema: Schema, statement: SelectStatement) -> None:
        self._schema, self._statement, self.program = schema, statement, schema.program
        self._inputs = {column.name: column for column in schema.inputs}
        names = list(dict.fromkeys([*(c.name for c in schema.columns), *self._inputs, *self.program.derived]))
        self._aliases = dict(zip(names, cell_names(names), strict=True))
        self._parsed: dict[str, SqlCell] = {}
        self._leaves: dict[str, _Sql] = {}
        self._named: dict[str, _Sql] = {}

    def cell(self, column: Column, format: ColumnFormat) -> SqlCell:
        source = SourceColumn(column, format, self._aliases[column.name], self._statement)
        if column.name in self.program.derived:
            return _DerivedCell(source, self)
        return self._parsed.setdefault(source.name, SqlCell(source))

    def define_parsed_cells(self) -> None:
        """Add the parsing of each cell that was used. Call it after the last condition."""
        for cell in self._parsed.values():
            cell.define()

    def derived(self, name: str) -> _Sql:
        """The reference to a derived column's value, which is defined on first use."""
        if name not in self._leaves:
            for earlier in self._schema.derivations_behind([name]):  # In order, so as not to recurse.
                if earlier.name not in self._leaves:
                    self._leaves[earlier.name] = self._derive(earlier.name, _formula_comment(str(earlier)))
        return self._leaves[name]

    def name(self, value: _Sql, alias: str = "", remark: str = "") -> _Sql:
        """Define a value in the first layer that can hold it, and return the reference."""
        if value.is_condition:
            number = self.name(_Sql(OPERATORS["as number"].templates[0].format(value.text), value.layer))
            return _Sql(f"({number.text} = 1)", number.layer, 1, is_condition=True)
        if value.layer >= CELL_LAYER + _MAX_LAYERS:
            raise KimbalError(
                f"a derived column takes more than {_MAX_LAYERS} steps in SQL, the limit",
                f"derive it in fewer, or {INSTEAD_OF_SQL}",
            )
        if alias or value.text not in self._named:
            alias, layer = alias or f"step__{len(self._named) + 1}_", value.layer + 1
            self._named[value.text] = _Sql(
                self._statement.define_derived(layer, alias, remark + value.text), layer
            )
        return self._named[value.text]

    def _derive(self, name: str, remark: str) -> _Sql:
        term = self.program.derived[name].term
        value = self._write(term)
        may_overflow = any(part.operands and OPERATORS[part.operator].may_overflow for part in term.walk())
        if may_overflow and self.program.derived[name].texts is None:
            value = self._fill([_FINITE], [value])
        return self.name(value, f"{self._aliases[name]}__derived", f"{remark}\n  ")

    def _write(self, term: Term) -> _Sql:
        if term.operator == CONSTANT:
            return self._constant(term)
        if term.operator == DERIVED:
            return self._leaves[term.name]
        if not term.operands:
            return self._input(term)
        operator = OPERATORS[term.operator]
        value = self._fill(operator.templates, list(map(self._write, term.operands)))
        # Where every outcome is a literal, PostgreSQL would go on in decimals, and others in integers.
        text = (
            self._statement.dialect.double(value.text) if term.operator in ("if", "as number") else value.text
        )
        return _Sql(text, value.layer, value.nesting, term.type is CONDITION)

    def _constant(self, term: Term) -> _Sql:
        null = self._statement.dialect.double("NULL")
        if term.type is CONDITION:
            return _Sql(f"({ {TRUE: '1', FALSE: '0'}.get(int(term.value), null) } = 1)", is_condition=True)
        text = null if isnan(term.value) else float_literal(term.value)
        return _Sql(f"({text})" if text.startswith("-") else text)

    def _fill(self, templates: Sequence[str], operands: list[_Sql]) -> _Sql:
        """The last template's result. An operand is named where writing it out would cost too much."""
        values, all_text = list[_Sql](), "".join(templates)

        def add(value: _Sql) -> None:
            repeats = all_text.count(f"{{{len(values)}}}") - 1
            is_costly = value.nesting > _MAX_NESTING or repeats * len(value.text) > _MAX_REPEATED_LENGTH
            values.append(self.name(value) if is_costly and value.nesting else value)

        for operand in operands:
            add(operand)
        for position, template in enumerate(templates, 1):
            used = [value for i, value in enumerate(values) if f"{{{i}}}" in template]
            texts = [value.text for value in values]
            own = template.replace("LN(", f"{self._statement.dialect.natural_log}(")
            is_bracket = template.startswith("(") and template.count("(") == 1
            result = _Sql(
                own.format(*texts, rest=", ".join(texts[1:])),
                max(value.layer for value in used),
                max(value.nesting for value in used) + (1 if is_bracket else _CALL_NESTING),
            )
            if position < len(templates):
                add(result)
        return result

    def _input(self, leaf: Term) -> _Sql:
        """A source column's cell. It is parsed apart from a feature's, which an imputer may fill."""
        column = self._inputs[leaf.name].widened(self.program.vocabulary)
        alias = f"{self._aliases[leaf.name]}__input"
        source = SourceColumn(column, column.format or ColumnFormat(), alias, self._statement)
        if leaf.name not in self._leaves:
            is_text = column.categories or column.order
            self._leaves[leaf.name] = self._codes(source) if is_text else self._number(source)
        cell = self._leaves[leaf.name]
        if leaf.operator != SPELLING:
            return cell
        return _Sql(f"CASE WHEN {cell.text} IS NOT NULL THEN LOWER({source.dialect.text(source.cell)}) END")

    def _codes(self, source: SourceColumn) -> _Sql:
        column, vocabulary = source.column, self.program.vocabulary
        codes = range(len(column.order or column.categories or ()))
        tested = codes if column.order or column.name in vocabulary.copied else vocabulary.tested[column.name]
        literals = {code: str(code) for code in codes} | {UNSEEN: "NULL" if column.order else str(UNSEEN)}
        value = category_value(source, literals, tested)
        return _Sql(self._statement.define(CELL_LAYER, source.name, value, is_number=True))

    def _number(self, source: SourceColumn) -> _Sql:
        cell = self._parsed[source.name] = SqlCell(source)
        value = _Sql(cell.value())
        if not source.format.decimals:
            return value
        restored = self._fill(_RESTORE_DECIMALS, [value, _Sql(f"1e{source.format.decimals}")])
        remark = comment(f"{source.column.name}, also if it is stored in 32 bits")
        return self.name(restored, f"{source.name}_exact", f"{remark}\n  ")


def _formula_comment(text: str) -> str:
    """As `comment`, but with an expression's own signs. No star touches a slash."""
    shown = re.sub(r"[^\w .,<>=!+*/^()\[\]-]", "", text)[:_MAX_COMMENT_LENGTH]
    return f"/* {re.sub(r'(?<=[*/])(?=[*/])', ' ', shown)} */"


class _DerivedCell(SqlCell):
    """A derived column as a model tests it. Its categories are codes."""

    def __init__(self, source: SourceColumn, factory: CellFactory) -> None:
        super().__init__(source)
        self._factory, self._derived = factory, factory.program.derived[source.column.name]

    @cached_property
    def _literals(self) -> dict[int, str]:
        return {code: str(code) for code in range(UNSEEN, len(self._source.column.categories or ()))}

    def value(self) -> str:
        return self._reference

    @cached_property
    def _reference(self) -> str:
        """Defined at once, so that the layers of the model's scores come after it."""
        value, text = self._factory.derived(self._source.column.name), self._filled()
        return (
            text
            if text == value.text
            else self._factory.name(_Sql(text, value.layer), self._source.name).text
        )

    def _parse(self) -> str:
        column, texts = self._source.column, self._derived.texts
        value = self._factory.derived(column.name).text
        if not (names := column.order or column.categories):
            return value
        if texts is None:
            numbers = {parse_plain_number(name): position for position, name in enumerate(names)}
            positions = {number: position for number, position in numbers.items() if number is not None}
        else:
            found = category_positions(column, list(texts.values())).tolist()
            positions = {
                code: int(position) for code, position in zip(texts, found, strict=True) if position >= 0
            }
        if self._derived.type is CONDITION and positions == {0: 0, 1: 1}:
            return value
        other = "NULL" if column.order else f"CASE WHEN {value} IS NOT NULL THEN {UNSEEN} END"
        return case_of(
            value, [([float_literal(key)], str(position)) for key, position in positions.items()], other
        )

    def _bounds(self, value: float) -> tuple[float, float]:
        """A threshold may be a training row's very value, which must fall on the same side in any engine."""
        is_exact = self._derived.is_exact or self._source.column.order
        margin = 0 if is_exact else abs(value) * _INEXACT_TOLERANCE
        return value - margin, value + margin
