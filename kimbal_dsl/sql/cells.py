"""Conditions on a cell that is parsed once, into the value that `predict` would give the model."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from kimbal_dsl.parsing.precision import stored_range
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, MISSING
from kimbal_dsl.sql.categories import category_literals, category_value
from kimbal_dsl.sql.numbers import number_value
from kimbal_dsl.sql.source import SourceColumn
from kimbal_dsl.sql.statement import CELL_LAYER
from kimbal_dsl.sql.syntax import comment, comparison_literal, float_literal
from kimbal_dsl.sql.times import date_value, duration_value

# PostgreSQL cuts a name at 63 bytes.
_MAX_NAME_LENGTH = 40


def cell_names(column_names: Sequence[str]) -> list[str]:
    """A distinct lower-case name for each column's parsed cell, with its position only where two would clash.

    Only the position follows a double underscore, which leaves such names free for other values.
    """
    names = []
    for column_name in column_names:
        letters = unicodedata.normalize("NFKD", column_name).lower()
        words = re.findall(r"[a-z0-9]+", "".join(c for c in letters if not unicodedata.combining(c)))
        name = "_".join(words)[:_MAX_NAME_LENGTH].rstrip("_")
        # SQLite renames a derived table's column called true or false.
        names.append(name if name[:1].isalpha() and name not in ("true", "false") else f"c{name}")
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}__{position}" for position, name in enumerate(names)]


class SqlCell:
    """A column's parsed cell: a number, a category's name or code, or if it is missing, `fill` or NULL."""

    def __init__(self, source: SourceColumn) -> None:
        self._source = source
        self.fill: float | None = None
        self._is_used = False
        self._tested_values: set[float] = set()

    @cached_property
    def _literals(self) -> dict[int, str]:
        return category_literals(self._source)

    def value(self) -> str:
        self._is_used = True
        return self._source.statement.reference(CELL_LAYER, self._source.name)

    def condition(self, operator: int, value: float = 0.0, upper: float = 0.0) -> str:
        """The test of one condition. It is never true of a missing cell, but for MISSING."""
        cell = self.value()
        if operator == MISSING:
            return f"{cell} IS NULL"
        if operator == BETWEEN:
            return f"{self.condition(ABOVE, value)} AND {self.condition(AT_MOST, upper)}"
        self._tested_values.add(float(value))
        column = self._source.column
        if column.categories is not None:
            literal = self._literals[int(value)]
            name = f" {comment(column.categories[int(value)])}" if literal.isdecimal() else ""
            return f"{cell} {'=' if operator == EQUAL else '<>'} {literal}{name}"
        test = self._compare_number(cell, operator, float(value))
        if column.order and 0 <= value < len(column.order):
            return f"{test} {comment(column.order[int(value)])}"
        return test

    def _compare_number(self, cell: str, operator: int, value: float) -> str:
        low, high = map(comparison_literal, self._bounds(value))
        if operator in (AT_MOST, ABOVE):
            return f"{cell} {'<=' if operator == AT_MOST else '>'} {high}"
        if low == high:
            return f"{cell} {'=' if operator == EQUAL else '<>'} {low}"
        return f"{cell} {'BETWEEN' if operator == EQUAL else 'NOT BETWEEN'} {low} AND {high}"

    def _bounds(self, value: float) -> tuple[float, float]:
        """The least and the greatest stored number that read as `value`."""
        return stored_range(value, self._source.format.decimals)

    def define(self) -> None:
        """Add the parsing to the statement, if the cell is used. Call it after the last condition."""
        if self._is_used:
            self._source.statement.define(CELL_LAYER, self._source.name, self._filled(), is_number=True)

    def _filled(self) -> str:
        if self.fill is None:
            return self._parse()
        is_category = self._source.column.categories is not None
        fill = self._literals[int(self.fill)] if is_category else float_literal(self.fill)
        return f"COALESCE({self._parse()}, {fill})"

    def _parse(self) -> str:
        source, column, record = self._source, self._source.column, self._source.format
        if column.order:
            return category_value(source, self._literals, range(len(column.order)))
        if column.categories is not None:
            return category_value(source, self._literals, set(map(int, self._tested_values)))
        if column.is_date:
            return date_value(source)
        if record.storage == "duration":
            return duration_value(source)
        return number_value(source, is_flag=self._is_flag())

    def _is_flag(self) -> bool:
        """A model of release 0.1.0 has no record of flags, so its thresholds must tell."""
        record = self._source.column.format
        return record.is_flag if record else all(0 <= value <= 1 for value in self._tested_values)
