"""What reading a cell needs from an engine, written in the SQL that SQLite, DuckDB and PostgreSQL share.

`engines.py` has a subclass for each `--dialect`. Arguments are SQL expressions unless a docstring says
otherwise. `cell` is a column of the user's table, of any type, and `text` is `Dialect.text(cell)`.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import product
from typing import ClassVar

from kimbal_dsl.core.errors import KimbalError

Replacements = Sequence[tuple[str, str]]

TABLE_ALIAS = "t"
# These two turn lower-case text into its shape: each digit becomes 0, then each run of zeros becomes one.
MASK_DIGITS = [(digit, "0") for digit in "123456789"]
COLLAPSE_ZEROS = [("0", "AB"), ("BA", ""), ("AB", "0")]
_PLAIN_SHAPES = ["".join(parts) for parts in product(("", "-"), ("0", "0.0", ".0", "0."), ("", "e0", "e-0"))]
_PLACEHOLDER = re.compile(r"\barg(\d)\b")


@cache
def _transpile(template: str, dialect: str) -> str:
    import sqlglot

    return sqlglot.transpile(template, read="duckdb", write=dialect)[0]


@lru_cache(maxsize=1024)  # Each column's cell is read with the same few dozen.
def _string_literal(text: str, dialect: str) -> str:
    from sqlglot import exp

    return exp.Literal.string(text).sql(dialect)


class Dialect:
    """The portable dialect, which has no regular expressions, type tests, dates or LATERAL."""

    name: ClassVar[str | None] = None
    # sqlglot's name for the grammar.
    grammar: ClassVar[str] = "postgres"
    # How `SelectStatement` computes a value once for each row; see there.
    layout: ClassVar[str] = "subquery"
    can_nest_case: ClassVar[bool] = True
    # False where the usual collation takes different texts for equal, so that categories need codes.
    can_compare_names: ClassVar[bool] = True
    natural_log: ClassVar[str] = "LN"

    def transpile(self, template: str, *arguments: str) -> str:
        """`template`, in DuckDB's SQL, for this engine and with `arg0`, `arg1` and so on filled in."""
        return _PLACEHOLDER.sub(lambda found: arguments[int(found[1])], _transpile(template, self.grammar))

    # Names and literals. Their arguments are the user's own text.

    def identifier(self, name: str) -> str:
        from sqlglot import exp

        _require_no_nul(name)
        return exp.Identifier(this=name, quoted=True).sql(self.grammar)

    def string(self, text: str) -> str:
        """A literal that means the same whether or not the server takes a backslash for an escape."""
        first, *others = map(self._quote, text.split("\\"))
        parts = [first, *(part for other in others for part in (r"SUBSTR('\\', 1, 1)", other))]
        return self.concat(*(part for part in parts if part != "''")) if others else first

    def strings(self, texts: Iterable[str]) -> str:
        """The right side of IN: the distinct texts, in brackets."""
        return f"({', '.join(map(self.string, dict.fromkeys(texts)))})"

    def _quote(self, text: str) -> str:
        _require_no_nul(text)
        return _string_literal(text, self.grammar)

    # Text

    def untrimmed_text(self, cell: str) -> str:
        """The cell as text that compares by its exact characters. It costs less than `text`."""
        # In SQLite, a bare cast would keep the column's collation.
        return f"CAST({cell} AS TEXT) || ''"

    def text(self, cell: str) -> str:
        """The cell as text without white space round it, which compares by its exact characters."""
        return f"TRIM(CAST({cell} AS TEXT), ' \t')"

    def concat(self, *parts: str) -> str:
        return f"({' || '.join(parts)})"

    def replace(self, text: str, replacements: Replacements) -> str:
        """`text` after each (old, new) pair of Python strings in turn."""
        for old, new in replacements:
            text = f"REPLACE({text}, {self.string(old)}, {self.string(new)})"
        return text

    def has_digit(self, text: str) -> str:
        return f"{self.replace(text, MASK_DIGITS)} LIKE '%0%'"

    def is_text(self, cell: str) -> str:
        """Whether the table stores the cell as text. Only named dialects can tell."""
        raise NotImplementedError

    # Numbers and times

    def double(self, value: str) -> str:
        return self.transpile("CAST(arg0 AS DOUBLE)", value)

    def stored_number(self, cell: str) -> tuple[str, str] | None:
        """The test that the cell's type is numeric, and then its double, or NULL unless it is finite.

        It is a shortcut past the cell's text. None where the dialect has none.
        """
        return None

    def plain_number(self, cell: str, text: str) -> tuple[str, str]:
        """The test that the cell is a number as a program writes it, but not NaN; and then its double."""
        # Most numbers are digits round a point, which is much quicker to see than a shape.
        unsigned = f"CASE WHEN {text} LIKE '-%' THEN SUBSTR({text}, 2) ELSE {text} END"
        is_simple = f"TRIM({unsigned}, '0123456789') IN ('', '.') AND {text} NOT IN ('', '.', '-', '-.')"
        return f"({is_simple} OR {self.has_plain_shape(text)})", self.double(cell)

    def has_plain_shape(self, text: str) -> str:
        """Whether `text` is digits with any sign, decimal point and exponent."""
        shape = self.replace(f"LOWER({text})", [*MASK_DIGITS, *COLLAPSE_ZEROS, ("+", "-")])
        return f"{shape} IN {self.strings(_PLAIN_SHAPES)}"

    def epoch_seconds(self, text: str) -> str | None:
        """An ISO 8601 date or time in seconds since 1970, in UTC unless it has an offset.

        It is NULL or an error for an invalid date. None if the dialect cannot read dates.
        """
        return None

    def interval_seconds(self, cell: str, text: str) -> tuple[str, str] | None:
        """The test that the cell is an interval, and then its seconds. None without such a type."""
        return None

    def fail(self, message: str, text: str) -> str:
        """A number whose evaluation stops the query, showing the Python string `message` if it can.

        It depends on `text`, so that no planner evaluates it early.
        """
        # SQLite casts any text without complaint, but refuses to negate the least integer.
        overflow = f"ABS(0 * LENGTH({text}) - 9223372036854775807 - 1)"
        return f"{self.double(self.concat(self.string(message), text))} + {overflow}"

    # Joins

    def source_column(self, name: str) -> str:
        """A reference to the table's column with this name, a Python string."""
        # Without the table's alias, SQLite would take an absent column's name for a string.
        return f"{TABLE_ALIAS}.{self.identifier(name)}"

    def source_joins(self, names: Sequence[str]) -> list[str]:
        """The joins that `source_column` needs for these names."""
        return []

    def lateral_join(self, values: dict[str, str], alias: str) -> str:
        """A join that gives each row these named values."""
        return f"CROSS JOIN LATERAL (SELECT{select_list(values)}) AS {alias}"

    def integer_join(self, value: str, alias: str) -> str:
        """A lateral join of one integer, by the only table function that the three engines share."""
        return f"""CROSS JOIN JSON_EACH(JSON('{{"n":' || {value} || '}}')) AS {alias}"""

    def joined_integer(self, alias: str) -> str:
        """The value of an `integer_join`."""
        return f"CAST(CAST({alias}.value AS TEXT) AS BIGINT)"


def select_list(values: dict[str, str]) -> str:
    return ",".join(f"\n  {value} AS {name}" for name, value in values.items())


def _require_no_nul(text: str) -> None:
    if "\0" in text:
        raise KimbalError(
            "a name or value holds a NUL character, which SQL cannot", "remove it and run again"
        )
