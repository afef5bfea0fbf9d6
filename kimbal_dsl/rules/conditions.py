"""Tests on the cells of an encoded table, in the user's own names and units."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from kimbal_dsl.core.params import format_percent
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.parsing.dates import date_text
from kimbal_dsl.parsing.spelling import text_of
from kimbal_dsl.table import SHARE_UNIT, Column, Schema

# Operators. Their numbers are part of the file format, and positions in SYMBOLS.
AT_MOST = 0
ABOVE = 1
BETWEEN = 2
EQUAL = 3
NOT_EQUAL = 4
MISSING = 5
SYMBOLS = ("<=", ">", "between", "=", "!=", "is missing")
# One of a group of categories. It has no single value, and so no symbol.
IN = 6
# Digits that a cut saves by moving to the next float, from which it is taken for an inclusive bound.
_SHORTER_BY = 4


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
    if column.unit == SHARE_UNIT:
        return format_percent(value)
    return date_text(value) if column.is_date else number_text(value)


def ordinal_span(order: tuple[str, ...], above: float, at_most: float) -> range:
    """The positions in `order` with `above < position <= at_most`. Either bound may be infinite."""
    start, stop = (math.floor(min(max(bound, -1), len(order) - 1)) + 1 for bound in (above, at_most))
    return range(start, stop)


def range_test(column: int, above: float, at_most: float) -> tuple[float, ...]:
    """`above < x <= at_most` as `Conditions.from_tuples` takes it. Either bound may be infinite."""
    if above == -math.inf:
        return column, AT_MOST, at_most
    return (column, ABOVE, above) if at_most == math.inf else (column, BETWEEN, above, at_most)


def readable_cut(cut: float) -> tuple[float, bool]:
    """The number to show for a cut, and whether that number itself lies above the cut.

    `x >= 65` is held as x above the float just below 65.
    """
    following = math.nextafter(cut, math.inf)
    is_inclusive = len(repr(following + 0.0)) + _SHORTER_BY <= len(repr(float(cut))) or cut == -math.ulp(0)
    return (following + 0.0, True) if is_inclusive else (cut, False)


def condition_text(column: Column, operator: int, value: float, upper: float) -> str:
    """`glucose > 127`, `28 < age <= 41`, `odor = foul`, `grade <= C` or `insulin is missing`."""
    if operator == MISSING:
        return f"{column.name} is missing"
    if column.order is not None and operator in (AT_MOST, ABOVE, BETWEEN):
        above, at_most = (-math.inf, value) if operator == AT_MOST else (value, upper)
        span = ordinal_span(column.order, above, math.inf if operator == ABOVE else at_most)
        return _ordinal_condition_text(column.name, column.order, span)
    if operator >= EQUAL:
        return f"{column.name} {SYMBOLS[operator]} {value_text(column, value)}"
    if operator == AT_MOST and value == math.inf:
        return f"{column.name} is not missing"
    (low, has_low), (high, lacks_high) = (
        readable_cut(value),
        readable_cut(upper if operator == BETWEEN else value),
    )
    below = f"{column.name} {'<' if lacks_high else '<='} {value_text(column, high)}"
    if operator == BETWEEN:
        return f"{value_text(column, low)} {'<=' if has_low else '<'} {below}"
    return (
        below
        if operator == AT_MOST
        else f"{column.name} {'>=' if has_low else '>'} {value_text(column, low)}"
    )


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
    MISSING, and a category unseen in training matches only NOT_EQUAL. `members` has each condition's
    categories for IN, which ignores `value`; it is None if no condition has any.
    """

    column: np.ndarray
    operator: np.ndarray
    value: np.ndarray
    upper: np.ndarray
    members: tuple[tuple[int, ...], ...] | None = field(default=None, kw_only=True)

    @classmethod
    def from_tuples(cls, tests: Iterable[tuple[Any, ...]]) -> Self:
        """From `(column, operator, value)`, with a fourth number for BETWEEN and no value for MISSING.

        For IN the value is a sequence of categories' positions; a group of one becomes EQUAL.
        """
        tests = [(t[0], EQUAL, t[2][0]) if t[1] == IN and len(t[2]) == 1 else t for t in tests]
        members = tuple(tuple(sorted(map(int, test[2]))) if test[1] == IN else () for test in tests)
        padded = [(*(test[:2] if test[1] == IN else test), 0, 0)[:4] for test in tests]
        conditions = cls.from_rows(np.array(padded, np.float64).reshape(-1, 4))
        return replace(conditions, members=members) if any(members) else conditions

    @classmethod
    def concatenate(cls, parts: Sequence["Conditions"]) -> Self:
        column, operator, value, upper = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("column", "operator", "value", "upper")
        )
        members = tuple(group for part in parts for group in part.members or ((),) * len(part))
        return cls(column, operator, value, upper, members=members if any(members) else None)

    @classmethod
    def from_rows(cls, tests: np.ndarray) -> Self:
        """From an array whose rows are column, operator, value and upper."""
        column, operator, value, upper = tests.T
        return cls(column.astype(np.int32), operator.astype(np.int8), value.copy(), upper.copy())

    def __len__(self) -> int:
        return len(self.column)

    def take(self, positions: np.ndarray) -> Self:
        arrays = (
            self.column[positions],
            self.operator[positions],
            self.value[positions],
            self.upper[positions],
        )
        if not self.members:
            return type(self)(*arrays)
        return type(self)(*arrays, members=tuple(self.members[i] for i in np.arange(len(self))[positions]))

    @cached_property
    def ungrouped(self) -> tuple["Conditions", np.ndarray]:
        """These conditions with each IN as an EQUAL for each member, and where each one's run begins."""
        assert self.members
        sizes = np.array([len(group) or 1 for group in self.members])
        column, operator, value, upper = (
            array.repeat(sizes) for array in (self.column, self.operator, self.value, self.upper)
        )
        value[operator == IN] = [code for group in self.members for code in group]
        operator[operator == IN] = EQUAL
        return Conditions(column, operator, value, upper), sizes.cumsum() - sizes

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
        column = schema.columns[self.column[i]]
        if self.members and self.members[i]:
            return f"{column.name} in [{', '.join(value_text(column, code) for code in self.members[i])}]"
        return condition_text(column, self.operator[i], self.value[i], self.upper[i])

    def check(self) -> None:
        require_array(self.column, np.int32, (None,), "condition columns")
        require_array(self.operator, np.int8, (len(self),), "operators")
        require(((self.operator >= AT_MOST) & (self.operator <= IN)).all(), "operators")
        members = self.members or ((),) * len(self)
        require([bool(group) for group in members] == (self.operator == IN).tolist(), "groups of categories")
        require(all(isinstance(code, int) for group in members for code in group), "groups of categories")
        for numbers in (self.value, self.upper):
            require_array(numbers, np.float64, (len(self),), "thresholds")
            require(not np.isnan(numbers).any(), "thresholds")

    def check_input(self, schema: Schema) -> None:
        require(((self.column >= 0) & (self.column < len(schema.columns))).all(), "condition columns")
        if self.members:
            require(schema.categorical[self.column[self.operator == IN]].all(), "operators")
            self.ungrouped[0].check_input(schema)
        named = schema.categorical[self.column] & (self.operator != MISSING)
        codes, levels = self.value[named], schema.levels[self.column[named]]
        require((self.operator[named] >= EQUAL).all(), "operators")
        require(((codes >= 0) & (codes < levels) & (codes == np.floor(codes))).all(), "categories")
