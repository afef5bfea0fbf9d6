"""A date as days since 1970, and a duration as days."""

import re
from itertools import product

from kimbal_dsl.parsing.dates import SECONDS_PER_DAY, days_by_order
from kimbal_dsl.sql.source import SourceColumn
from kimbal_dsl.sql.statement import CLEANED_LAYER, PARTS_LAYER
from kimbal_dsl.sql.syntax import case_when, float_literal

_DAY_LITERAL = f"{SECONDS_PER_DAY}e0"
# SQL Server's SUBSTRING needs a length. This is more than any time with its offset has.
_MAX_TIME_LENGTH = 40
_OTHER_DATE_FORMS = {
    "text": "text such as `31 Mar 2024`",
    "serial": "a spreadsheet's day numbers, such as `45382`",
    "digits": "digits such as `20240331`",
}


def date_value(source: SourceColumn) -> str:
    """The days of a date, a timestamp, ISO 8601 text, or text such as `31/03/2024` in training's order.

    Other text with a digit stops the query.
    """
    name, record, dialect, text = source.column.name, source.format, source.dialect, source.text
    is_year_last = record.date_form == "text" and record.date_order in ("dmy", "mdy")
    if not is_year_last and (form := _OTHER_DATE_FORMS.get(record.date_form or "")):
        raise source.refusal(
            f"the dates in `{name}`, which SQL cannot read as they were written: {form}",
            "write them as 2024-03-31, and run again",
        )
    source.require_named_dialect(f"the dates in `{name}`")
    iso = source.define(CLEANED_LAYER, "iso", _year_first(source)) if is_year_last else text
    is_missing = [*source.text_in(_with_digits(source.missing), "NULL"), (f"{text} LIKE '0000-00%'", "NULL")]
    # MySQL would drop `pm` without a word.
    is_iso = f"{iso} LIKE '____-__-__%' AND LOWER({iso}) NOT LIKE '%m%'"
    parsed = f"({dialect.epoch_seconds(iso)}) / {_DAY_LITERAL}"
    days = source.define(PARTS_LAYER, "days", case_when([*is_missing, (is_iso, parsed)]))
    for word in _with_digits(source.missing):
        missing_days = sorted({day for day in days_by_order(word) if day == day})
        is_missing += [(f"{days} = {float_literal(day)}", "NULL") for day in missing_days]
    return case_when([*is_missing, (f"{days} IS NOT NULL", days), (dialect.has_digit(text), source.fail())])


def _year_first(source: SourceColumn) -> str:
    """The cell's text, with a date that ends in its year rewritten as ISO 8601."""
    dialect, text = source.dialect, source.text
    slashed = dialect.concat(dialect.replace(text, [("-", "/"), (".", "/")]), "' '")

    def part(start: int, length: int) -> str:
        return dialect.transpile("SUBSTRING(arg0, arg1, arg2)", text, str(start), str(length))

    def padded(start: int, length: int) -> str:
        return part(start, 2) if length == 2 else dialect.concat("'0'", part(start, 1))

    branches = []
    for first, second, year_length in product((2, 1), (2, 1), (4, 2)):
        test = f"{slashed} LIKE '{'/'.join(''.ljust(n, '_') for n in (first, second, year_length))} %'"
        day, month = padded(1, first), padded(first + 2, second)
        if source.format.date_order == "mdy":
            day, month = month, day
        year = part(year_start := first + second + 3, year_length)
        if year_length == 2:
            year = dialect.concat(f"CASE WHEN {year} >= '69' THEN '19' ELSE '20' END", year)
            if first + second < 4:
                test += f" AND {text} NOT LIKE '%.%'"  # To `predict`, `1.2.10` is a version.
        time = part(year_start + year_length, _MAX_TIME_LENGTH)
        branches.append((test, dialect.concat(year, "'-'", month, "'-'", day, time)))
    return case_when(branches, text)


def duration_value(source: SourceColumn) -> str:
    """The days of an interval. A bare number stops the query, as its unit is unknown."""
    dialect, what = source.dialect, f"the durations in `{source.column.name}`"
    source.require_named_dialect(what)
    if (interval := dialect.interval_seconds(source.cell, source.text)) is None:
        raise source.refusal(
            f"{what}, which only `--dialect duckdb` and `--dialect postgres` read",
            "replace them with a number, such as seconds, and run again",
        )
    is_interval, seconds = interval
    return case_when(
        [(is_interval, f"{seconds} / {_DAY_LITERAL}"), (dialect.has_digit(source.text), source.fail())]
    )


def _with_digits(words: list[str]) -> list[str]:
    return [word for word in words if re.search(r"\d", word)]
