"""The named dialects: each engine's own functions for what `Dialect` asks."""

import re
from collections.abc import Sequence

from kimbal_dsl.core.errors import KimbalError, suggest
from kimbal_dsl.sql.dialect import TABLE_ALIAS, Dialect, select_list

# These patterns hold no backslash, which engines escape differently.
_PLAIN_NUMBER = "'^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$'"
_UTC_OFFSET = "':.*[Z+-]'"
# Tab, line feed, carriage return, space and no-break space.
_WHITE_SPACE = (9, 10, 13, 32, 160)
_WHITE_SPACE_BY_CHR = " || ".join(f"CHR({code})" for code in _WHITE_SPACE)


class SQLite(Dialect):
    name = grammar = "sqlite"

    def string(self, text: str) -> str:
        return self._quote(text)

    def text(self, cell: str) -> str:
        return f"TRIM(CAST({cell} AS TEXT), CHAR{_WHITE_SPACE})"

    def has_digit(self, text: str) -> str:
        return f"{text} GLOB '*[0-9]*'"

    def is_text(self, cell: str) -> str:
        return f"TYPEOF({cell}) = 'text'"

    def stored_number(self, cell: str) -> tuple[str, str]:
        # Zero times infinity is NULL.
        return f"TYPEOF({cell}) IN ('integer', 'real')", f"{self.double(cell)} + 0 * {cell}"

    def plain_number(self, cell: str, text: str) -> tuple[str, str]:
        # Compared with a number, text becomes one only if all of it is one. Text of a REAL has 15 digits.
        value = self.double(f"CASE WHEN {self.is_text(cell)} THEN {text} ELSE {cell} END")
        return f"{self.double(text)} = {text}", value

    def epoch_seconds(self, text: str) -> str:
        fraction = f"CASE WHEN SUBSTR({text}, 20, 1) = '.' THEN CAST(SUBSTR({text}, 20) AS REAL) ELSE 0 END"
        # SQLite would round the fraction, and take 30 February for a day in March.
        whole = f"SUBSTR({text}, 1, 19) || LTRIM(SUBSTR({text}, 20), '.0123456789')"
        is_valid = f"DATE(SUBSTR({text}, 1, 10), '+0 days') = SUBSTR({text}, 1, 10)"
        return f"CASE WHEN {is_valid} THEN STRFTIME('%s', {whole}) + {fraction} END"

    def fail(self, message: str, text: str) -> str:
        # The error for a bad JSON path quotes the path.
        return f"JSON_EXTRACT('0', {self.concat(self.string(message), text)})"

    def integer_join(self, value: str, alias: str) -> str:
        return f"CROSS JOIN JSON_EACH({value}) AS {alias}"

    def joined_integer(self, alias: str) -> str:
        return f"{alias}.value"


class _RegexDialect(Dialect):
    """An engine with regular expressions and lateral joins."""

    layout = "lateral"

    def string(self, text: str) -> str:
        return self._quote(text)

    def untrimmed_text(self, cell: str) -> str:
        return self.transpile("CAST(arg0 AS TEXT)", cell)

    def text(self, cell: str) -> str:
        return self.transpile(f"TRIM(CAST(arg0 AS TEXT), {_WHITE_SPACE_BY_CHR})", cell)

    def matches(self, text: str, pattern: str) -> str:
        """Whether a part of `text` matches the regular expression."""
        return self.transpile("REGEXP_MATCHES(arg0, arg1)", text, pattern)

    def has_digit(self, text: str) -> str:
        return self.matches(text, "'[0-9]'")

    def plain_number(self, cell: str, text: str) -> tuple[str, str]:
        return self.matches(text, _PLAIN_NUMBER), self._stored_double(cell, text)

    def _stored_double(self, cell: str, text: str) -> str:
        """The double of a plain number. A float32 keeps its exact value, which its text rounds."""
        return self.double(text)

    def fail(self, message: str, text: str) -> str:
        return self.double(self.concat(self.string(message), text))


class DuckDB(_RegexDialect):
    name = grammar = "duckdb"
    # A lateral join would be planned as a hash join, which is slower and reorders rows.
    layout = "nested"

    def is_text(self, cell: str) -> str:
        return f"(TYPEOF({cell}) = 'VARCHAR' OR TYPEOF({cell}) LIKE 'ENUM%')"

    def stored_number(self, cell: str) -> tuple[str, str]:
        number = f"TRY_CAST({cell} AS DOUBLE)"
        is_number = f"TYPEOF({cell}) IN ('TINYINT', 'SMALLINT', 'INTEGER', 'BIGINT', 'FLOAT', 'DOUBLE')"
        return is_number, f"CASE WHEN ISFINITE({number}) THEN {number} END"

    def _stored_double(self, cell: str, text: str) -> str:
        is_float = f"TYPEOF({cell}) IN ('FLOAT', 'DOUBLE')"
        return f"CASE WHEN {is_float} THEN TRY_CAST({cell} AS DOUBLE) ELSE {self.double(text)} END"

    def epoch_seconds(self, text: str) -> str:
        return (
            f"CASE WHEN {self.matches(text, _UTC_OFFSET)} THEN EPOCH_US(CAST({text} AS TIMESTAMPTZ))"
            f" ELSE EPOCH_US(CAST({text} AS TIMESTAMP)) END / 1e6"
        )

    def interval_seconds(self, cell: str, text: str) -> tuple[str, str]:
        return f"TYPEOF({cell}) = 'INTERVAL'", f"EPOCH(TRY_CAST({cell} AS INTERVAL))"

    def fail(self, message: str, text: str) -> str:
        return f"ERROR({self.concat(self.string(message), text)})"


class Postgres(_RegexDialect):
    name = grammar = "postgres"

    def string(self, text: str) -> str:
        # An escape string means the same whatever `standard_conforming_strings` is.
        return "E" + self._quote(text).replace("\\", "\\\\") if "\\" in text else self._quote(text)

    def is_text(self, cell: str) -> str:
        return f"CAST(PG_TYPEOF({cell}) AS TEXT) NOT IN ('real', 'double precision', 'numeric')"

    def _stored_double(self, cell: str, text: str) -> str:
        # By way of text, as a cast of the cell itself would not compile for a boolean.
        is_real = f"PG_TYPEOF({cell}) = PG_TYPEOF(CAST(0 AS REAL))"
        return f"CASE WHEN {is_real} THEN CAST({text} AS REAL) ELSE {self.double(text)} END"

    def epoch_seconds(self, text: str) -> str:
        zoned, naive = (
            f"EXTRACT(EPOCH FROM CAST({text} AS {kind}))" for kind in ("TIMESTAMPTZ", "TIMESTAMP")
        )
        return self.double(f"CASE WHEN {self.matches(text, _UTC_OFFSET)} THEN {zoned} ELSE {naive} END")

    def interval_seconds(self, cell: str, text: str) -> tuple[str, str]:
        seconds = self.double(f"EXTRACT(EPOCH FROM CAST({text} AS INTERVAL))")
        return f"CAST(PG_TYPEOF({cell}) AS TEXT) = 'interval'", seconds

    def source_column(self, name: str) -> str:
        is_folded = _ascii_lower(name) == name
        return f"{TABLE_ALIAS if is_folded else 'any_case'}.{self.identifier(name)}"

    def source_joins(self, names: Sequence[str]) -> list[str]:
        """Finds `Age` if the table has it, else `age`, as a table made without quotes names it.

        A name that a subquery lacks is looked up in the ones before it, and the planner drops those unused.
        """
        errors, folded, exact = {}, {}, {}
        for name in names:
            written, lower = self.identifier(name), self.identifier(_ascii_lower(name))
            if written != lower:
                message = self.string(f"the table has no column {name}")
                errors[lower] = f"CAST(CAST({message} AS TEXT) AS INTEGER)"
                folded[written], exact[written] = lower, written
        row = f"(SELECT {TABLE_ALIAS}.*) AS r"
        join = (
            f"CROSS JOIN LATERAL (SELECT as_written.* FROM (SELECT{select_list(errors)}) AS if_absent,"
            f"\nLATERAL (SELECT{select_list(folded)} FROM {row}) AS lower_case,"
            f"\nLATERAL (SELECT{select_list(exact)} FROM {row}) AS as_written) AS any_case"
        )
        return [join] if exact else []

    def lateral_join(self, values: dict[str, str], alias: str) -> str:
        # OFFSET keeps the planner from copying each expression to every place that uses it.
        # A point has no hash, which keeps it from caching the join: its key would have a column for each
        # reference to a value, and fail past 1,664 of them.
        return (
            f"CROSS JOIN (SELECT POINT(0, 0) AS p OFFSET 0) AS {alias}_no_cache"
            f"\nCROSS JOIN LATERAL (SELECT{select_list(values)}"
            f"\n  WHERE {alias}_no_cache.p IS NOT NULL OFFSET 0) AS {alias}"
        )


class MySQL(_RegexDialect):
    """MySQL 8 and MariaDB 10.6, in any `sql_mode`."""

    name = grammar = "mysql"
    layout = "json"
    can_compare_names = False

    def string(self, text: str) -> str:
        if "\\" in text or not text.isprintable():
            return f"_utf8mb4 X'{text.encode().hex()}'"
        return self._quote(text) if text.isascii() else f"_utf8mb4 {self._quote(text)}"

    def untrimmed_text(self, cell: str) -> str:
        # The text of a BIT(1) is a raw byte.
        bits = f"CASE HEX(CONCAT({cell})) WHEN '00' THEN '0' WHEN '01' THEN '1'"
        text = f"{bits} ELSE CONVERT({cell} USING utf8mb4) END"
        return f"CONVERT({text} USING utf8mb4) COLLATE utf8mb4_bin"

    def text(self, cell: str) -> str:
        exact, spaces = self.untrimmed_text(cell), f"[{''.join(map(chr, _WHITE_SPACE))}]+"
        return f"REGEXP_REPLACE({exact}, {self.string(f'^{spaces}|{spaces}$')}, '')"

    def concat(self, *parts: str) -> str:
        return f"CONCAT({', '.join(parts)})"

    def matches(self, text: str, pattern: str) -> str:
        return f"{text} REGEXP {pattern}"

    def is_text(self, cell: str) -> str:
        return f"CHARSET({cell}) <> 'binary'"

    def _stored_double(self, cell: str, text: str) -> str:
        return f"CASE WHEN {self.is_text(cell)} THEN {self.double(text)} ELSE {self.double(cell)} END"

    def epoch_seconds(self, text: str) -> str:
        # MariaDB would drop an offset without a word.
        return (
            f"CASE WHEN NOT ({self.matches(text, _UTC_OFFSET)})"
            f" THEN TIMESTAMPDIFF(MICROSECOND, '1970-01-01', CAST({text} AS DATETIME(6))) / 1e6 END"
        )

    def fail(self, message: str, text: str) -> str:
        # A SELECT has no way to raise an error but overflow, whose message quotes the expression.
        return f"EXP(1000 + LENGTH({self.concat(self.string(message), text)}))"

    def lateral_join(self, values: dict[str, str], alias: str) -> str:
        # JSON_TABLE is the only lateral join that MariaDB has.
        items = ",".join(f"\n  {value}" for value in values.values())
        columns = ",".join(f"\n  {name} DOUBLE PATH '$[{i}]'" for i, name in enumerate(values))
        return f"CROSS JOIN JSON_TABLE(JSON_ARRAY({items}), '$' COLUMNS ({columns})) AS {alias}"


class Spark(_RegexDialect):
    name = grammar = "spark"

    def identifier(self, name: str) -> str:
        _refuse_in_name(name, ("${",), "Spark")
        return super().identifier(name)

    def string(self, text: str) -> str:
        # Spark substitutes `${name}` before it parses, even within quotes.
        return self._quote(text).replace("${", "$\\u007B")

    def is_text(self, cell: str) -> str:
        return f"TYPEOF({cell}) = 'string'"

    def _stored_double(self, cell: str, text: str) -> str:
        return f"CASE WHEN TYPEOF({cell}) = 'float' THEN CAST({text} AS FLOAT) ELSE {self.double(text)} END"

    def epoch_seconds(self, text: str) -> str:
        in_utc = f"CASE WHEN {self.matches(text, _UTC_OFFSET)} THEN {text} WHEN {text} LIKE '%:%'"
        in_utc += f" THEN {text} || 'Z' ELSE {text} || ' 00:00:00Z' END"
        return f"UNIX_MICROS(CAST({in_utc} AS TIMESTAMP)) / 1e6"

    def fail(self, message: str, text: str) -> str:
        return f"RAISE_ERROR({self.concat(self.string(message), text)})"

    def lateral_join(self, values: dict[str, str], alias: str) -> str:
        return f"LATERAL VIEW INLINE(ARRAY(STRUCT({select_list(values)}))) {alias} AS {', '.join(values)}"


class BigQuery(_RegexDialect):
    name = grammar = "bigquery"

    def identifier(self, name: str) -> str:
        _refuse_in_name(name, ("`", "\\", "\n", "\r"), "BigQuery")
        return super().identifier(name)

    def is_text(self, cell: str) -> str:
        return f"TYPEOF({cell}) = 'STRING'"

    def epoch_seconds(self, text: str) -> str:
        return f"UNIX_MICROS(CAST({text} AS TIMESTAMP)) / 1e6"

    def fail(self, message: str, text: str) -> str:
        return f"ERROR({self.concat(self.string(message), text)})"

    def lateral_join(self, values: dict[str, str], alias: str) -> str:
        return f"CROSS JOIN UNNEST([STRUCT({select_list(values)})]) AS {alias}"


class Snowflake(_RegexDialect):
    name = grammar = "snowflake"

    def identifier(self, name: str) -> str:
        """A name that needs no quotes is in upper case, as a table made without them has it."""
        return super().identifier(name.upper() if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else name)

    def matches(self, text: str, pattern: str) -> str:
        return f"REGEXP_INSTR({text}, {pattern}) > 0"

    def is_text(self, cell: str) -> str:
        return f"IS_VARCHAR(TO_VARIANT({cell}))"

    def _stored_double(self, cell: str, text: str) -> str:
        return f"COALESCE(AS_DOUBLE(TO_VARIANT({cell})), TRY_TO_DOUBLE({text}))"

    def epoch_seconds(self, text: str) -> str:
        moments = f"TRY_TO_TIMESTAMP_TZ({text})", f"TRY_TO_TIMESTAMP_NTZ({text})"
        zoned, naive = (self.double(f"DATE_PART(EPOCH_MICROSECOND, {moment})") for moment in moments)
        return f"CASE WHEN {self.matches(text, _UTC_OFFSET)} THEN {zoned} ELSE {naive} END / 1e6"

    def lateral_join(self, values: dict[str, str], alias: str) -> str:
        return f", LATERAL (SELECT{select_list(values)}) AS {alias}"


class TransactSQL(Dialect):
    """SQL Server 2017 or later."""

    name = grammar = "tsql"
    layout = "lateral"
    # It allows ten levels.
    can_nest_case = False
    natural_log = "LOG"
    can_compare_names = False

    def string(self, text: str) -> str:
        # A backslash before a line break would be taken for a continuation, and both dropped.
        parts = [f"N{self._quote(part)}" for part in re.split(r"(?<=\\)(?=[\r\n])", text)]
        return self.concat(*parts) if parts[1:] else parts[0]

    def untrimmed_text(self, cell: str) -> str:
        return f"CONVERT(NVARCHAR(4000), {cell}, 126) COLLATE Latin1_General_BIN2"

    def text(self, cell: str) -> str:
        spaces = " + ".join(f"NCHAR({code})" for code in _WHITE_SPACE)
        # Style 126 writes dates in ISO 8601, and floats with 16 digits rather than 6.
        return f"TRIM({spaces} FROM CONVERT(NVARCHAR(4000), {cell}, 126)) COLLATE Latin1_General_BIN2"

    def concat(self, *parts: str) -> str:
        return f"CONCAT({', '.join(parts)})"

    def has_digit(self, text: str) -> str:
        return f"{text} LIKE '%[0-9]%'"

    def is_text(self, cell: str) -> str:
        return f"CAST(SQL_VARIANT_PROPERTY({cell}, 'BaseType') AS VARCHAR(20)) LIKE '%char'"

    def plain_number(self, cell: str, text: str) -> tuple[str, str]:
        return self.has_plain_shape(text), f"COALESCE(TRY_CAST({cell} AS FLOAT), TRY_CAST({text} AS FLOAT))"

    def epoch_seconds(self, text: str) -> str:
        return f"DATEDIFF_BIG(MICROSECOND, '1970-01-01', TRY_CAST({text} AS DATETIMEOFFSET)) / 1e6"

    def fail(self, message: str, text: str) -> str:
        # Unlike a cast to FLOAT, this one quotes the text in its error.
        return f"CAST({self.concat(self.string(message), text)} AS INT)"

    def lateral_join(self, values: dict[str, str], alias: str) -> str:
        return f"CROSS APPLY (SELECT{select_list(values)}) AS {alias}"


_DIALECTS = {
    dialect.name: dialect
    for dialect in (Dialect, SQLite, DuckDB, Postgres, MySQL, Spark, BigQuery, Snowflake, TransactSQL)
}


def find_dialect(name: str | None) -> Dialect:
    """The dialect of this name, or the portable one for None."""
    if name not in _DIALECTS:
        raise KimbalError(f"there is no SQL dialect `{name}`", suggest(str(name), [*filter(None, _DIALECTS)]))
    return _DIALECTS[name]()


def _ascii_lower(name: str) -> str:
    """A name as PostgreSQL folds it."""
    return name.encode().lower().decode()


def _refuse_in_name(name: str, marks: tuple[str, ...], engine: str) -> None:
    if mark := next((mark for mark in marks if mark in name), None):
        raise KimbalError(f"{engine} cannot have {mark!r} in the name `{name}`", "rename it and run again")
