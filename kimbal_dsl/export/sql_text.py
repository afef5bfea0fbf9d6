"""Names, values and conditions as SQL that SQLite, DuckDB and PostgreSQL read alike."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.data.raw import positions
from kimbal_dsl.data.table import Column
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, MISSING

ROW = "t"
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?", re.ASCII)
# SQLite refuses an expression over 1,000 deep, and `a + b + c` is as deep as it is long.
_CHAIN = 16
# A table may keep these as text, as booleans or, as SQLite does, as numbers.
_TRUTHS = (("true", "false"), ("yes", "no"), ("t", "f"), ("y", "n"))
_KEPT_AS = (("true", "1", "1.0"), ("false", "0", "0.0"))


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


def _listed(texts: Iterable[str]) -> str:
    return f"({', '.join(map(string, dict.fromkeys(texts)))})"


def _when(test: str, value: str) -> str:
    return f"CASE WHEN {test} THEN {value} END"


def _as_number(cell: str, missing: Collection[str]) -> str:
    # SQLite casts any word to 0, and then finds the two unequal. Other databases refuse the cast.
    cast = f"CAST({cell} AS DOUBLE PRECISION)"
    sql = f"NULLIF({cast}, {_when(f'{cast} <> {cell}', '0')})"
    for word in sorted(filter(_NUMBER.fullmatch, missing)):
        sql = f"NULLIF({sql}, {number(float(word))})"
    return sql


def _spellings(categories: Sequence[str], at: int) -> list[str]:
    """The letter cases in which `predict` knows a category. SQLite's LOWER knows only ASCII."""
    text = categories[at]
    forms = [text, text.lower(), text.upper(), text.capitalize(), text.title()]
    return [form for form, found in zip(forms, positions(forms, categories), strict=True) if found == at]


@dataclass(frozen=True, eq=False)
class Cell:
    """A column as the model sees it. `category(i)` is the test for its category i, NULL on a NULL.

    `date` is its name if it holds dates, which each database keeps in a way of its own.
    """

    sql: str
    category: Callable[[int], str] | None = None
    date: str | None = None

    @classmethod
    def of(cls, column: Column, missing: Collection[str]) -> "Cell":
        """`missing` are the words that mean no value. Loading a CSV file leaves them in a table as text."""
        # Without the table's alias, SQLite would take an absent column's name for a string.
        cell, categories = f"{ROW}.{name(column.name)}", column.categories
        if categories is None:
            return cls(_as_number(cell, missing), date=column.name if column.is_date else None)
        text = f"TRIM(CAST({cell} AS VARCHAR))"
        known = f"{text} NOT IN {_listed(sorted(set(missing) - set(categories)))}"
        if all(map(_NUMBER.fullmatch, categories)):  # The table may hold 1 as 1.0.
            return cls(_when(known, cell), lambda at: _when(known, f"{cell} = {string(categories[at])}"))
        sql, lowered = _when(known, text), [category.lower() for category in categories]
        if truths := next((pair for pair in _TRUTHS if {*pair} >= {*lowered}), None):
            kept_as = dict(zip(truths, _KEPT_AS, strict=True))
            return cls(sql, lambda at: f"LOWER({sql}) IN {_listed((lowered[at], *kept_as[lowered[at]]))}")
        return cls(sql, lambda at: f"{sql} IN {_listed(_spellings(categories, at))}")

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
            return f"{self.sql} {'<=' if operator == AT_MOST else '>'} {number(value)}"
        equal = self.category(int(value)) if self.category else f"{self.sql} = {number(value)}"
        return equal if operator == EQUAL else f"NOT ({equal})"
