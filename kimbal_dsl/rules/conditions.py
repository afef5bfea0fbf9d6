"""Tests on the cells of an encoded table, in the user's own names and units."""

import math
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


def value_text(column: Column, value: float) -> str:
    """An encoded cell as the user would write it: a category's name, a date or a number; "" if missing."""
    if math.isnan(value):
        return ""
    if column.categories is not None:
        return column.categories[int(value)]
    if column.order is not None:
        return column.order[round(min(max(value, 0), len(column.order) - 1))]
    return date_text(value) if column.is_date else number_text(value)


def ordinal_span(order: tuple[str, ...], above: float, at_most: float) -> range:
    """The positions in `order` with `above < position <= at_most`. Either bound may be infinite."""
    start, stop = (math.floor(min(max(bound, -1), len(order) - 1)) + 1 for bound in (above, at_most))
    return range(start, stop)


def condition_text(column: Column, operator: int, value: float, upper: float) -> str:
    """`glucose > 127`, `28 < age <= 41`, `odor = foul`, `grade <= C` or `insulin is missing`."""
    if operator == MISSING:
        return f"{column.name} is missing"
    if column.order is not None and operator in (AT_MOST, ABOVE, BETWEEN):
        above, at_most = (-math.inf, value) if operator == AT_MOST else (value, upper)
        span = ordinal_span(column.order, above, math.inf if operator == ABOVE else at_most)
        return _ordinal_condition_text(column.name, column.order, span)
    if operator == BETWEEN:
        return f"{value_text(column, value)} < {column.name} <= {value_text(column, upper)}"
    return f"{column.name} {SYMBOLS[operator]} {value_text(column, value)}"


def _ordinal_condition_text(name: str, order: tuple[str, ...], span: range) -> str:
    """The shortest comparison that holds for exactly the categories at `span`."""

    def bound(position: int) -> str:
        """Quoted where its own sign would run into the comparison's, as in `age > "<20"`."""
        category = order[position]
        return f'"{category}"' if any(sign in category for sign in "<>=≤≥") else category

    if not span:
        return f"{name} > {bound(-1)}"
    if len(span) == 1:
        return f"{name} = {order[span.start]}"
    if span.start == 0:
        return f"{name} <= {bound(span[-1])}"
    if span.stop == len(order):
        return f"{name} > {bound(span.start - 1)}"
    return f"{bound(span.start - 1)} < {name} <= {bound(span[-1])}"


@stored("conditions")
@dataclass(frozen=True, eq=False)
class Conditions:
    """Conditions in parallel arrays. Each compares `column` with `value`, a number or a category's position.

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
