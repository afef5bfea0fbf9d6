"""A date as days since 1970, and a duration as days."""

import re

from kimbal_dsl.parsing.dates import readings
from kimbal_dsl.sql.source import SourceColumn
from kimbal_dsl.sql.statement import PARTS_LAYER
from kimbal_dsl.sql.syntax import case_when, float_literal

_SECONDS_A_DAY = "86400e0"
_OTHER_DATE_FORMS = {
    "text": "text such as `31/03/2024`",
    "serial": "a spreadsheet's day numbers, such as `45382`",
    "digits": "digits such as `20240331`",
}


def date_value(source: SourceColumn) -> str:
    """The days of a date, a timestamp or ISO 8601 text. Other text with a digit stops the query."""
    name, dialect, text = source.column.name, source.dialect, source.text
    if form := _OTHER_DATE_FORMS.get(source.format.date_form or ""):
        raise source.refusal(
            f"the dates in `{name}`, which were written as {form}, and SQL reads only ISO 8601",
            "write them as 2024-03-31, and run again",
        )
    source.require_named_dialect(f"the dates in `{name}`")
    is_missing = [*source.text_in(_with_digits(source.missing), "NULL"), (f"{text} LIKE '0000-00%'", "NULL")]
    iso = (f"{text} LIKE '____-__-__%'", f"({dialect.epoch_seconds(text)}) / {_SECONDS_A_DAY}")
    days = source.define(PARTS_LAYER, "days", case_when([*is_missing, iso]))
    for word in _with_digits(source.missing):
        is_missing += [(f"{days} = {float_literal(day)}", "NULL") for [day] in readings([word]).values()]
    return case_when([*is_missing, (f"{days} IS NOT NULL", days), (dialect.has_digit(text), source.fail())])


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
        [(is_interval, f"{seconds} / {_SECONDS_A_DAY}"), (dialect.has_digit(source.text), source.fail())]
    )


def _with_digits(words: list[str]) -> list[str]:
    return [word for word in words if re.search(r"\d", word)]
