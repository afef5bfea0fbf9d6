"""Conditions as SQL that reads a cell as `predict` does, even in a table loaded raw from a CSV file."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.export.sql_text import name, number, string, strings
from kimbal_dsl.io.raw import positions
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, MISSING, NOT_EQUAL
from kimbal_dsl.table import Column

ROW = "t"
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?", re.ASCII)
_COMPARISONS = {
    AT_MOST: ("<=", float.__le__),
    ABOVE: (">", float.__gt__),
    EQUAL: ("=", float.__eq__),
    NOT_EQUAL: ("<>", float.__ne__),
}
# A table may keep yes and no as booleans or, as SQLite does, as numbers.
_FLAGS = ("true", "false", "1", "0", "1.0", "0.0")


@dataclass(frozen=True, eq=False)
class Cell:
    """A column's cell. `missing` are the words that mean no value.

    Tests hold no CASE or NULLIF: with them, DuckDB takes minutes to plan 10,000 rules.
    """

    column: Column
    missing: Collection[str]

    def test(self, operator: int, value: float = 0.0, upper: float = 0.0) -> str:
        """Never true of a missing cell, but for MISSING."""
        if operator == MISSING:
            return f"({self._stored} IS NULL OR NOT ({self.is_filled()}))"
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
        if (categories := self.column.categories) is not None:
            if self._has_codes:
                equal = f"{self._stored} = {string(categories[int(value)])}"
                return equal if operator == EQUAL else f"NOT ({equal}) AND {self.is_filled()}"
            spellings = self._spellings[int(value)]
            if operator == EQUAL:
                return f"{self._text} IN {strings(spellings)}"
            return f"{self._text} NOT IN {strings((*spellings, *self._gaps))}"
        bounds = [(ABOVE, value), (AT_MOST, upper)] if operator == BETWEEN else [(operator, value)]
        tests = [f"{self._number} {_COMPARISONS[side][0]} {number(bound)}" for side, bound in bounds]
        for stand_in, is_real in self._stand_ins():
            if all(_COMPARISONS[side][1](stand_in, float(bound)) for side, bound in bounds):
                tests.append(is_real)
        return " AND ".join(tests)

    def is_filled(self) -> str:
        if self.column.categories is not None or self.column.is_date:
            return f"{self._text} NOT IN {strings(self._gaps)}"
        return " AND ".join(is_real for _, is_real in self._stand_ins())

    @property
    def _stored(self) -> str:
        # Without the table's alias, SQLite would take an absent column's name for a string.
        return f"{ROW}.{name(self.column.written or self.column.name)}"

    @property
    def _number(self) -> str:
        return f"CAST({self._stored} AS DOUBLE PRECISION)"

    @property
    def _text(self) -> str:
        return f"TRIM(CAST({self._stored} AS VARCHAR))"

    def _stand_ins(self) -> list[tuple[float, str]]:
        """Each number that a missing cell may read as, and the test that the cell is not such a one.

        SQLite casts a word or an empty text to 0, and then finds the two unequal. Others refuse the cast.
        """
        codes = sorted({float(word) for word in self.missing if _NUMBER.fullmatch(word)})
        no_word = f"({self._number} <> 0 OR {self._number} = {self._stored})"
        return [(0.0, no_word), *((code, f"{self._number} <> {number(code)}") for code in codes)]

    @cached_property
    def _gaps(self) -> list[str]:
        return sorted(set(self.missing).difference(self.column.categories or ()))

    @cached_property
    def _has_codes(self) -> bool:
        """Categories that are numbers are not compared as text, as the table may hold 1 as 1.0."""
        return all(map(_NUMBER.fullmatch, self.column.categories or ()))

    @cached_property
    def _spellings(self) -> dict[int, list[str]]:
        """Each category's letter cases, written out because SQLite's LOWER knows only ASCII."""
        categories = self.column.categories or ()
        forms = [form for c in categories for form in (c, c.lower(), c.upper(), c.capitalize(), c.title())]
        forms += _FLAGS
        spellings: dict[int, list[str]] = defaultdict(list)
        for form, at in zip(forms, positions(forms, categories), strict=True):
            spellings[at].append(form)
        return spellings
