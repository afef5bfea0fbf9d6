"""Tests on the cells of an encoded table, in the user's own names and units."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.parsing.dates import date_text
from kimbal_dsl.parsing.spelling import text_of
from kimbal_dsl.table import Column, Schema

# Operators. Their numbers are part of the file format, and positions in SYMBOLS.
AT_MOST = 0
ABOVE = 1
BETWEEN = 2
EQUAL = 3
NOT_EQUAL = 4
MISSING = 5
SYMBOLS = ("<=", ">", "between", "=", "!=", "is missing")


def number_text(number: float) -> str:
    """The shortest text that reads back as exactly this number."""
    return text_of(float(number))


def condition_text(column: Column, operator: int, value: float, upper: float) -> str:
    """`glucose > 127`, `28 < age <= 41`, `odor = foul` or `insulin is missing`."""
    if operator == MISSING:
        return f"{column.name} is missing"
    if column.categories is not None:
        return f"{column.name} {SYMBOLS[operator]} {column.categories[int(value)]}"
    to_text = date_text if column.is_date else number_text
    if operator == BETWEEN:
        return f"{to_text(value)} < {column.name} <= {to_text(upper)}"
    return f"{column.name} {SYMBOLS[operator]} {to_text(value)}"


@stored("conditions")
@dataclass(frozen=True, eq=False)
class Conditions:
    """Conditions in parallel arrays. Each compares `column` with `value`, a number or a category's code.

    BETWEEN is `value < x <= upper`; the other operators ignore `upper`. A missing cell matches only
    MISSING, and a category unseen in training matches only NOT_EQUAL.
    """

    column: np.ndarray
    operator: np.ndarray
    value: np.ndarray
    upper: np.ndarray

    @classmethod
    def from_tuples(cls, tests: Iterable[tuple[float, ...]]) -> Self:
        """From `(column, operator, value)`, with a fourth number for BETWEEN and no value for MISSING."""
        padded = np.array([(*test, 0, 0)[:4] for test in tests], np.float64).reshape(-1, 4)
        return cls.from_rows(padded)

    @classmethod
    def from_rows(cls, tests: np.ndarray) -> Self:
        """From an array whose rows are column, operator, value and upper."""
        column, operator, value, upper = tests.T
        return cls(column.astype(np.int32), operator.astype(np.int8), value.copy(), upper.copy())

    def __len__(self) -> int:
        return len(self.column)

    def take(self, positions: np.ndarray) -> Self:
        return type(self)(
            self.column[positions], self.operator[positions], self.value[positions], self.upper[positions]
        )

    @cached_property
    def inclusive_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest number that each condition names, both inclusive."""
        operator, value = self.operator, self.value
        low = np.where(operator >= EQUAL, value, np.nextafter(value, np.inf))
        low[operator == AT_MOST] = -np.inf
        high = np.where(operator == BETWEEN, self.upper, value)
        high[operator == ABOVE] = np.inf
        return low, high

    def text(self, i: int, schema: Schema) -> str:
        return condition_text(schema.columns[self.column[i]], self.operator[i], self.value[i], self.upper[i])

    def check(self) -> None:
        require_array(self.column, np.int32, (None,), "condition columns")
        require_array(self.operator, np.int8, (len(self),), "operators")
        require(((self.operator >= AT_MOST) & (self.operator <= MISSING)).all(), "operators")
        for numbers in (self.value, self.upper):
            require_array(numbers, np.float64, (len(self),), "thresholds")
            require(not np.isnan(numbers).any(), "thresholds")

    def check_input(self, schema: Schema) -> None:
        require(((self.column >= 0) & (self.column < len(schema.columns))).all(), "condition columns")
        named = schema.categorical[self.column] & (self.operator != MISSING)
        codes, levels = self.value[named], schema.levels[self.column[named]]
        require((self.operator[named] >= EQUAL).all(), "operators")
        require(((codes >= 0) & (codes < levels) & (codes == np.floor(codes))).all(), "categories")
