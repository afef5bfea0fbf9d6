"""Conditions as SQL that reads a cell as `predict` does, even in a table loaded raw from a CSV file."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.parsing.matching import positions
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, MISSING, NOT_EQUAL
from kimbal_dsl.sql.syntax import float_literal, identifier, string_list, string_literal
from kimbal_dsl.table import Column

TABLE_ALIAS = "t"
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?", re.ASCII)
_COMPARISONS = {
    AT_MOST: ("<=", float.__le__),
    ABOVE: (">", float.__gt__),
    EQUAL: ("=", float.__eq__),
    NOT_EQUAL: ("<>", float.__ne__),
}
# A table may keep yes and no as booleans or, as SQLite does, as numbers.
_BOOLEAN_SPELLINGS = ("true", "false", "1", "0", "1.0", "0.0")


@dataclass(frozen=True, eq=False)
class SqlCell:
    """A column's cell. `missing` are the words that mean no value.

    Tests hold no CASE or NULLIF: with them, DuckDB takes minutes to plan 10,000 rules.
    """

    column: Column
    missing: Collection[str]

    def condition(self, operator: int, value: float = 0.0, upper: float = 0.0) -> str:
        """The test of one condition. It is never true of a missing cell, but for MISSING."""
        if operator == MISSING:
            return f"({self._reference} IS NULL OR NOT ({self.is_present()}))"
        self._require_plain()
        if (categories := self.column.categories) is not None:
            if self._has_numeric_categories:
                equal = f"{self._reference} = {string_literal(categories[int(value)])}"
                return equal if operator == EQUAL else f"NOT ({equal}) AND {self.is_present()}"
            spellings = self._spellings[int(value)]
            if operator == EQUAL:
                return f"{self._as_text} IN {string_list(spellings)}"
            return f"{self._as_text} NOT IN {string_list((*spellings, *self._missing_words))}"
        bounds = [(ABOVE, value), (AT_MOST, upper)] if operator == BETWEEN else [(operator, value)]
        tests = [
            f"{self._as_number} {_COMPARISONS[side][0]} {float_literal(bound)}" for side, bound in bounds
        ]
        for sentinel, is_not_sentinel in self._missing_sentinels():
            if all(_COMPARISONS[side][1](sentinel, float(bound)) for side, bound in bounds):
                tests.append(is_not_sentinel)
        return " AND ".join(tests)

    def is_present(self) -> str:
        if self.column.categories is not None or self.column.is_date:
            return f"{self._as_text} NOT IN {string_list(self._missing_words)}"
        return " AND ".join(is_not_sentinel for _, is_not_sentinel in self._missing_sentinels())

    def numeric_value(self) -> str:
        """The cell as a double; meaningful only where it `is_present`."""
        self._require_plain()
        return self._as_number

    def _require_plain(self) -> None:
        """Refuse dates and numbers with a unit."""
        if self.column.is_date:
            raise KimbalError(
                f"the model tests the dates in `{self.column.name}`, "
                "which SQL cannot do alike in every database",
                "replace them with a number, such as an age in days, and run again; "
                "or use `--to model` with `kimbal predict`",
            )
        if self.column.unit:
            raise KimbalError(
                f"the model tests `{self.column.name}`, which was written with `{self.column.unit}`, "
                "and SQL cannot tell how a table holds such numbers",
                "write them as plain numbers, and run again; or use `--to model` with `kimbal predict`",
            )

    @property
    def _reference(self) -> str:
        # Without the table's alias, SQLite would take an absent column's name for a string.
        return f"{TABLE_ALIAS}.{identifier(self.column.written or self.column.name)}"

    @property
    def _as_number(self) -> str:
        return f"CAST({self._reference} AS DOUBLE PRECISION)"

    @property
    def _as_text(self) -> str:
        return f"TRIM(CAST({self._reference} AS VARCHAR))"

    def _missing_sentinels(self) -> list[tuple[float, str]]:
        """Each number that a missing cell may read as, and the test that the cell is not such a one.

        SQLite casts a word or an empty text to 0, and then finds the two unequal. Others refuse the cast.
        """
        codes = sorted({float(word) for word in self.missing if _NUMBER.fullmatch(word)})
        is_not_word = f"({self._as_number} <> 0 OR {self._as_number} = {self._reference})"
        return [
            (0.0, is_not_word),
            *((code, f"{self._as_number} <> {float_literal(code)}") for code in codes),
        ]

    @cached_property
    def _missing_words(self) -> list[str]:
        """The words for a missing cell that are not also categories."""
        return sorted(set(self.missing).difference(self.column.categories or ()))

    @cached_property
    def _has_numeric_categories(self) -> bool:
        """Categories that are numbers are not compared as text, as the table may hold 1 as 1.0."""
        return all(map(_NUMBER.fullmatch, self.column.categories or ()))

    @cached_property
    def _spellings(self) -> dict[int, list[str]]:
        """Each category's letter cases, written out because SQLite's LOWER knows only ASCII."""
        categories = self.column.categories or ()
        forms = [form for c in categories for form in (c, c.lower(), c.upper(), c.capitalize(), c.title())]
        forms += _BOOLEAN_SPELLINGS
        spellings: dict[int, list[str]] = defaultdict(list)
        for form, category in zip(forms, positions(forms, categories), strict=True):
            spellings[category].append(form)
        return spellings
