"""Conditions on a cell that is parsed once, into the number that `predict` would give the model."""

import re

from kimbal_dsl.parsing.precision import stored_range
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, MISSING
from kimbal_dsl.sql.categories import category_code
from kimbal_dsl.sql.numbers import number_value
from kimbal_dsl.sql.source import SourceColumn
from kimbal_dsl.sql.statement import CELL_LAYER
from kimbal_dsl.sql.syntax import float_literal
from kimbal_dsl.sql.times import date_value, duration_value

# PostgreSQL cuts a name at 63 bytes.
_MAX_NAME_LENGTH = 40


class SqlCell:
    """A column's parsed cell: a number, a category's code, or NULL if it is missing."""

    def __init__(self, source: SourceColumn) -> None:
        self._source = source
        words = re.findall(r"[a-z0-9]+", source.column.name.lower())
        self._name = "_".join([f"c{source.position}", *words])[:_MAX_NAME_LENGTH]
        self._is_used = False
        self._tested_values: set[float] = set()

    def value(self) -> str:
        self._is_used = True
        return self._source.statement.reference(CELL_LAYER, self._name)

    def condition(self, operator: int, value: float = 0.0, upper: float = 0.0) -> str:
        """The test of one condition. It is never true of a missing cell, but for MISSING."""
        cell = self.value()
        if operator == MISSING:
            return f"{cell} IS NULL"
        if operator == BETWEEN:
            return f"{self.condition(ABOVE, value)} AND {self.condition(AT_MOST, upper)}"
        self._tested_values.add(float(value))
        if self._source.column.categories is not None:
            return f"{cell} {'=' if operator == EQUAL else '<>'} {int(value)}"
        low, high = map(float_literal, stored_range(float(value), self._source.format.decimals))
        if operator in (AT_MOST, ABOVE):
            return f"{cell} {'<=' if operator == AT_MOST else '>'} {high}"
        if low == high:
            return f"{cell} {'=' if operator == EQUAL else '<>'} {low}"
        return f"{cell} {'BETWEEN' if operator == EQUAL else 'NOT BETWEEN'} {low} AND {high}"

    def define(self) -> None:
        """Add the parsing to the statement, if the cell is used. Call it after the last condition."""
        if self._is_used:
            self._source.statement.define(CELL_LAYER, self._name, self._parse(), is_number=True)

    def _parse(self) -> str:
        source, column, record = self._source, self._source.column, self._source.format
        if column.order:
            return category_code(source, range(len(column.order)))
        if column.categories is not None:
            return category_code(source, set(map(int, self._tested_values)))
        if column.is_date:
            return date_value(source)
        if record.storage == "duration":
            return duration_value(source)
        may_be_whole = record.decimals == 0 or column.format is None
        is_flag = may_be_whole and all(0 <= value <= 1 for value in self._tested_values)
        return number_value(source, is_flag=is_flag)
