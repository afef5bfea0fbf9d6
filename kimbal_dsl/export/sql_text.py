"""Names, values and conditions as SQL that SQLite and DuckDB read alike."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.data.table import Column
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, MISSING

ROW = "t"
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?", re.ASCII)
# SQLite refuses an expression over 1,000 deep, and `a + b + c` is as deep as it is long.
_CHAIN = 16
# A table may keep these as text, as booleans or, as SQLite does, as numbers.
_TRUTHS = {"true": "('true', '1', '1.0')", "false": "('false', '0', '0.0')"}


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise KimbalError(
            "a name or value holds a NUL character, which SQL cannot", "remove it and run again"
        )
    return mark + text.replace(mark, mark * 2) + mark


def name(text: str) -> str:
    return _quoted(text, '"')


def string(text: str) -> str:
    return _quoted(text, "'")


def number(value: float) -> str:
    """With an exponent, as DuckDB reads `0.1` as a decimal and may round it to another float."""
    text = repr(float(value)).replace("inf", "9e999")
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def chained(parts: Sequence[str], joint: str) -> str:
    """The parts joined by an operator, bracketed so that the expression stays shallow."""
    while len(parts) > _CHAIN:
        parts = [f"({joint.join(parts[at : at + _CHAIN])})" for at in range(0, len(parts), _CHAIN)]
    return joint.join(parts)


@dataclass(frozen=True, eq=False)
class Cell:
    """A column as the model sees it. `category(i)` is the test for its category i, NULL on a NULL.

    `date` is its name if it holds dates, which each database keeps in a way of its own.
    """

    sql: str
    category: Callable[[int], str] | None = None
    date: str | None = None

    @classmethod
    def of(cls, column: Column, missing: Sequence[str]) -> "Cell":
        """`missing` are the words of the data's `missing=`, of which numbers such as -999 count here."""
        # Without the table's alias, SQLite would take an absent column's name for a string.
        sql, categories = f"{ROW}.{name(column.name)}", column.categories
        if categories is None:
            for word in filter(_NUMBER.fullmatch, missing):
                sql = f"NULLIF(CAST({sql} AS DOUBLE), {number(float(word))})"
            return cls(sql, date=column.name if column.is_date else None)
        if _TRUTHS.keys() >= {text.lower() for text in categories}:
            return cls(sql, lambda at: f"LOWER(CAST({sql} AS VARCHAR)) IN {_TRUTHS[categories[at].lower()]}")
        return cls(sql, lambda at: f"{sql} = {string(categories[at])}")

    def binned(self, points: np.ndarray, exact: bool) -> "Cell":
        """The column after `discretize`, whose categories are its bins or its values."""

        def within(at: int) -> str:
            if exact:
                return self.test(EQUAL, points[at])
            sides = [self.test(ABOVE, low) for low in points[max(at - 1, 0) : at]]
            sides += [self.test(AT_MOST, high) for high in points[at : at + 1]]
            return " AND ".join(sides) or f"{self.sql} = {self.sql}"

        return Cell(self.sql, within)

    def test(self, operator: int, value: float, upper: float = 0.0) -> str:
        if operator == MISSING:
            return f"{self.sql} IS NULL"
        if self.date is not None:
            raise KimbalError(
                f"the model tests the dates in `{self.date}`, which SQL cannot do alike in every database",
                "replace them with a number, such as an age in days, and run again; "
                "or use `--to model` with `kimbal predict`",
            )
        if operator == BETWEEN:
            return f"{self.test(ABOVE, value)} AND {self.test(AT_MOST, upper)}"
        if operator in (AT_MOST, ABOVE):
            return f"CAST({self.sql} AS DOUBLE) {'<=' if operator == AT_MOST else '>'} {number(value)}"
        equal = (
            self.category(int(value)) if self.category else f"CAST({self.sql} AS DOUBLE) = {number(value)}"
        )
        return equal if operator == EQUAL else f"NOT ({equal})"
