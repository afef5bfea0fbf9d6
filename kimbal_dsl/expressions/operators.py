"""Every operator and function, declared once: its types, its NumPy form and its SQL.

Missing cells follow SQL's three-valued logic. A result is missing if an operand is, or if it is not a finite
number; only `and`, `or`, `is missing`, `coalesce` and the branch that `if` does not take are exempt.

In NumPy a number or a date is float64 with NaN for missing, and a condition is int8: FALSE, UNKNOWN or TRUE.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

# In this order, `and` is the minimum and `or` the maximum.
FALSE = 0
UNKNOWN = 1
TRUE = 2

# A double with these bits set is NaN, whatever its others.
_NAN_BITS = 0x7FF8 << 48
# Up to this many items, comparing with each is quicker than `np.isin`.
_MAX_COMPARED_ITEMS = 16
# Calendar fields are looked up in a table of the days, unless those span more than this.
_MAX_TABLE_DAYS = 100_000
# The days since 1970 of the first of January in the years 1 and 10000. Dates outside have no calendar fields.
_FIRST_DAY = -719_162
_END_DAY = 2_932_897


class Type(Enum):
    """The type of a value, with its name in messages. `missing` alone is of type ANY."""

    NUMBER = "a number"
    DATE = "a date"
    TEXT = "text"
    CONDITION = "a condition"
    ANY = "`missing`"


NUMBER, DATE, TEXT, CONDITION = Type.NUMBER, Type.DATE, Type.TEXT, Type.CONDITION
Signatures = Mapping[tuple[Type, ...], Type]


@dataclass(frozen=True)
class Operator:
    """An operator or function. `signatures` maps the operands' types to the result's.

    `sql` is a template with `{0}`, `{1}` and so on for the operands, or a series of them, in which each
    result takes the next number. `{rest}` stands for all operands but the first. A function has a `usage`
    and `help`; one that `folds` takes more operands, two at a time. `is_exact` is false where engines may
    differ in the last bit, and `may_overflow` true where SQL does not guard against that.
    """

    signatures: Signatures
    compute: Callable[..., Any]
    sql: str | tuple[str, ...]
    usage: str = ""
    help: str = ""
    folds: bool = False
    is_exact: bool = True
    may_overflow: bool = False

    @property
    def templates(self) -> tuple[str, ...]:
        return (self.sql,) if isinstance(self.sql, str) else self.sql

    def __call__(self, *operands: Any, out: np.ndarray | None = None) -> Any:
        """The result for arrays or scalars, in `out` if that is given, with NaN in place of an infinity."""
        faults: list[str] = []
        # The processor's flags tell of an infinity, which spares a pass over the result to look for one.
        with np.errstate(all="ignore", divide="call", over="call", call=lambda kind, _: faults.append(kind)):
            is_ufunc = isinstance(self.compute, np.ufunc)
            result = self.compute(*operands, out=out) if is_ufunc else self.compute(*operands)
        if out is not None and not is_ufunc:
            out[:], result = result, out
        if faults:
            result = np.asarray(result)
            np.copyto(result, np.nan, where=np.isinf(result))
        return result


def _truth(holds: Any, is_known: Any) -> Any:
    """A condition from two masks, of which the first is false wherever the second is."""
    return np.add(holds, holds | ~is_known, dtype=np.int8)


def _comparison(holds: np.ufunc, fails: np.ufunc, sql: str) -> Operator:
    """`holds` and `fails` are both false of NaN."""
    signatures: Signatures = {(NUMBER, NUMBER): CONDITION, (DATE, DATE): CONDITION}
    return Operator(signatures, lambda a, b: np.add(holds(a, b), ~fails(a, b), dtype=np.int8), sql)


def _is_in(value: Any, *items: Any) -> Any:
    if len(items) > _MAX_COMPARED_ITEMS:
        return _truth(np.isin(value, items), value == value)
    holds = value == items[0]
    for item in items[1:]:
        holds |= value == item
    return _truth(holds, value == value)


def _equal(a: Any, b: Any) -> Any:
    return _truth(a == b, (a == a) & (b == b) if np.ndim(b) or b != b else a == a)


def _choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Selects by masks of bits, as `np.where` loses most of its time to mispredicted branches."""
    bits_true, bits_false = (np.asarray(value).view(np.int64) for value in (if_true, if_false))
    chosen = (bits_true ^ bits_false) & -(condition >> 1).astype(np.int64)
    chosen ^= bits_false
    chosen |= -(condition & 1).astype(np.int64) & _NAN_BITS
    return chosen.view(np.float64)


def _power(base: Any, exponent: Any) -> Any:
    result = np.square(base) if np.ndim(exponent) == 0 and exponent == 2 else np.power(base, exponent)
    if np.ndim(exponent) == 0 and abs(exponent) > 0:
        return result
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, result)  # To NumPy, NaN ^ 0 is 1.


def _round(value: Any, scale: Any) -> Any:
    """The checker has turned the decimals into `scale`, a power of ten."""
    return np.copysign(np.floor(np.abs(value) * scale + 0.5) / scale, value)


def _calendar(field: Callable[[np.ndarray], np.ndarray], days: Any) -> np.ndarray:
    """A field of each date. `field` takes `datetime64` days."""
    is_valid = (days >= _FIRST_DAY) & (days < _END_DAY)
    first = np.min(days, where=is_valid, initial=_END_DAY) // 1
    last = np.max(days, where=is_valid, initial=first) // 1
    offsets = np.where(is_valid, np.floor(days) - first, -1).astype(np.intp)
    if last - first > _MAX_TABLE_DAYS:
        return np.where(is_valid, field((offsets + int(first)).astype("M8[D]")), np.nan)
    table = field(np.arange(int(first), int(last) + 1).astype("M8[D]"))
    return np.append(table, np.nan).take(offsets)


def _date_field(
    field: Callable[[np.ndarray], np.ndarray], sql: tuple[str, ...], usage: str, help: str
) -> Operator:
    whole_days = f"CASE WHEN {{0}} >= {_FIRST_DAY} AND {{0}} < {_END_DAY} THEN FLOOR({{0}}) END"
    return Operator({(DATE,): NUMBER}, partial(_calendar, field), (whole_days, *sql), usage, help)


# Hinnant's `civil_from_days` on the days {1}, in arithmetic that all engines have. Years start in March.
_CIVIL = (
    "FLOOR((4 * {1} + 2877875) / 146097e0)",  # {2}: the century
    "({1} + 719468 + FLOOR((3 * {2} + 3) / 4e0))",  # {3}: the day, as if every fourth year were a leap year
    "FLOOR((4 * {3} + 3) / 1461e0)",  # {4}: the year
    "({3} - FLOOR(1461 * {4} / 4e0))",  # {5}: the day of the year, from 0
    "FLOOR((5 * {5} + 2) / 153e0)",  # {6}: the month, from 0
)
# The logarithms of the greatest double and of the least normal one. Past them, some engines raise an error.
_GUARDED_EXPONENT = "WHEN {x} < -708 THEN 0 WHEN {x} < 709.78"

_UNARY: Signatures = {(NUMBER,): NUMBER}
_BINARY: Signatures = {(NUMBER, NUMBER): NUMBER}
_ORDERED: Signatures = {(NUMBER, NUMBER): NUMBER, (DATE, DATE): DATE}
_LOGICAL: Signatures = {(CONDITION, CONDITION): CONDITION}
_VALUE_TYPES = (CONDITION, NUMBER, DATE, TEXT)

OPERATORS: dict[str, Operator] = {
    "+": Operator({**_BINARY, (DATE, NUMBER): DATE, (NUMBER, DATE): DATE}, np.add, "({0} + {1})"),
    "-": Operator({**_BINARY, (DATE, DATE): NUMBER, (DATE, NUMBER): DATE}, np.subtract, "({0} - {1})"),
    "*": Operator(_BINARY, np.multiply, "({0} * {1})", may_overflow=True),
    # The factor keeps two flags from being divided as integers.
    "/": Operator(_BINARY, np.divide, "(1e0 * {0} / NULLIF({1}, 0))", may_overflow=True),
    "^": Operator(
        _BINARY,
        _power,
        (
            "({1} * LN(NULLIF(ABS({0}), 0)))",
            "CASE WHEN {0} = 0 AND {1} > 0 THEN 0 WHEN {0} = 0 AND {1} = 0 THEN 1 "
            "WHEN {0} < 0 AND {1} <> FLOOR({1}) THEN NULL "
            f"{_GUARDED_EXPONENT.format(x='{2}')} THEN POWER({{0}}, {{1}}) END",
        ),
        is_exact=False,
    ),
    "negative": Operator(_UNARY, np.negative, "(-{0})"),
    "<": _comparison(np.less, np.greater_equal, "({0} < {1})"),
    "<=": _comparison(np.less_equal, np.greater, "({0} <= {1})"),
    ">": _comparison(np.greater, np.less_equal, "({0} > {1})"),
    ">=": _comparison(np.greater_equal, np.less, "({0} >= {1})"),
    "==": Operator({(NUMBER, NUMBER): CONDITION, (DATE, DATE): CONDITION}, _equal, "({0} = {1})"),
    "in": Operator({}, _is_in, "({0} IN ({rest}))"),
    "is missing": Operator({}, lambda a: np.isnan(a).view(np.int8) * np.int8(TRUE), "({0} IS NULL)"),
    "and": Operator(_LOGICAL, np.minimum, "({0} AND {1})"),
    "or": Operator(_LOGICAL, np.maximum, "({0} OR {1})"),
    "not": Operator({(CONDITION,): CONDITION}, lambda a: np.int8(TRUE) - a, "(NOT {0})"),
    # The checker inserts this one, where a condition stands for 1 or 0.
    "as number": Operator(
        {(CONDITION,): NUMBER},
        np.array([0.0, np.nan, 1.0]).take,
        "CASE WHEN {0} THEN 1 WHEN NOT {0} THEN 0 END",
    ),
    "if": Operator(
        {(CONDITION, kind, kind): kind for kind in _VALUE_TYPES},
        _choose,
        "CASE WHEN {0} THEN {1} WHEN NOT {0} THEN {2} END",
        "if(condition, a, b)",
        "`a` where the condition holds, `b` where it fails, and missing where it is missing",
    ),
    "coalesce": Operator(
        {(kind, kind): kind for kind in _VALUE_TYPES},
        lambda a, b: np.where(np.isnan(a), b, a),
        "COALESCE({0}, {1})",
        "coalesce(a, b, …)",
        "The first that is not missing",
        folds=True,
    ),
    "min": Operator(
        _ORDERED,
        np.minimum,
        "CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END",
        "min(a, b, …)",
        "The least of a row's numbers or dates",
        folds=True,
    ),
    "max": Operator(
        _ORDERED,
        np.maximum,
        "CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END",
        "max(a, b, …)",
        "The greatest of a row's numbers or dates",
        folds=True,
    ),
    "abs": Operator(_UNARY, np.abs, "ABS({0})", "abs(x)", "The number without its sign"),
    "floor": Operator(_UNARY, np.floor, "FLOOR({0})", "floor(x)", "The whole number at or below it"),
    "ceil": Operator(_UNARY, np.ceil, "(-FLOOR(-{0}))", "ceil(x)", "The whole number at or above it"),
    "round": Operator(
        {**_UNARY, **_BINARY},
        _round,
        "(SIGN({0}) * FLOOR(ABS({0}) * {1} + 0.5e0) / {1})",
        "round(x, decimals)",
        "The nearest number with these decimals, or with none; a half goes away from 0",
        may_overflow=True,
    ),
    "mod": Operator(
        _BINARY,
        lambda a, b: a - b * np.floor(a / b),
        "({0} - {1} * FLOOR(1e0 * {0} / NULLIF({1}, 0)))",
        "mod(x, y)",
        "The remainder of `x / y`, with the sign of `y`",
        may_overflow=True,
    ),
    "sqrt": Operator(_UNARY, np.sqrt, "SQRT(CASE WHEN {0} >= 0 THEN {0} END)", "sqrt(x)", "The square root"),
    "log": Operator(
        _UNARY,
        np.log,
        "LN(CASE WHEN {0} > 0 THEN {0} END)",
        "log(x)",
        "The natural logarithm",
        is_exact=False,
    ),
    "log10": Operator(
        _UNARY,
        np.log10,
        (  # Some engines have no such function, and others miss the powers of ten by a bit.
            "(LN(CASE WHEN {0} > 0 THEN {0} END) / 2.302585092994046e0)",
            "CASE WHEN POWER(10e0, FLOOR({1} + 0.5e0)) = {0} THEN FLOOR({1} + 0.5e0) ELSE {1} END",
        ),
        "log10(x)",
        "The logarithm to base 10",
        is_exact=False,
    ),
    "exp": Operator(
        _UNARY,
        np.exp,
        f"CASE {_GUARDED_EXPONENT.format(x='{0}')} THEN EXP({{0}}) END",
        "exp(x)",
        "e to this power",
        is_exact=False,
    ),
    "days": Operator(
        {(DATE, DATE): NUMBER},
        lambda start, end: end - start,
        "({1} - {0})",
        "days(from, to)",
        "The days from one date to another, which is also `to - from`",
    ),
    "year": _date_field(
        lambda days: days.astype("M8[Y]").astype(np.int64) + 1970,
        (*_CIVIL[:4], "({4} + FLOOR({5} / 306e0))"),
        "year(date)",
        "The year, such as 2024",
    ),
    "month": _date_field(
        lambda days: days.astype("M8[M]").astype(np.int64) % 12 + 1,
        (*_CIVIL, "({6} + 3 - 12 * FLOOR({6} / 10e0))"),
        "month(date)",
        "The month, from 1 to 12",
    ),
    "day": _date_field(
        lambda days: (days - days.astype("M8[M]")).astype(np.int64) + 1,
        (*_CIVIL, "({5} + 1 - FLOOR((153 * {6} + 2) / 5e0))"),
        "day(date)",
        "The day of the month, from 1",
    ),
    "weekday": _date_field(
        lambda days: (days.astype(np.int64) + 3) % 7 + 1,
        ("({1} + 4 - 7 * FLOOR(({1} + 3) / 7e0))",),
        "weekday(date)",
        "The day of the week, from 1 for Monday to 7 for Sunday",
    ),
    # The small term, some 40 microseconds, makes up for the rounding of a time to a fraction of a day.
    "hour": Operator(
        {(DATE,): NUMBER},
        lambda days: np.floor((days - np.floor(days)) * 24 + 1e-8),
        "FLOOR(({0} - FLOOR({0})) * 24 + 1e-8)",
        "hour(date)",
        "The hour of the day, from 0 to 23",
    ),
}
FUNCTIONS = {name: operator for name, operator in OPERATORS.items() if operator.usage}
# What other tools call these functions, for the fix in a message.
FUNCTION_SYNONYMS = {
    **dict.fromkeys(("ifelse", "iif", "if_else", "where", "case"), "if"),
    **dict.fromkeys(("fillna", "ifnull", "nvl", "fill"), "coalesce"),
    **dict.fromkeys(("datediff", "days_between", "date_diff"), "days"),
    **dict.fromkeys(("least", "pmin"), "min"),
    **dict.fromkeys(("greatest", "pmax"), "max"),
    **dict.fromkeys(("dayofweek", "wday"), "weekday"),
    "ln": "log",
}
