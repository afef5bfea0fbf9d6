"""The foot of a card: how each column is read, and the histograms that `drift` compares new rows with."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, get_type_hints

import numpy as np
from lark import Token, Tree

from kimbal_dsl.core.errors import suggest
from kimbal_dsl.language.cards.literals import (
    name_literal,
    option_values,
    options_literal,
    text_value,
    value_literal,
)
from kimbal_dsl.language.cards.syntax import CardFault
from kimbal_dsl.methods.training_summary import ColumnSummary
from kimbal_dsl.table import Column, ColumnFormat, Schema

_KINDS = ("number", "date", "categories", "order")
_FORMAT_TYPES = get_type_hints(ColumnFormat)
_RECORD_TYPES = {"unit": str, "written": str, **_FORMAT_TYPES}
# The options of the `data` line, which are the schema's fields of the same names.
SOURCE_TYPES = {name: get_type_hints(Schema)[name] for name in ("missing", "decimal", "dates", "prevalence")}
_HISTOGRAM_TYPES = {
    "cuts": list[float],
    "groups": list[int],
    "rows": list[float],
    "range": tuple[float, float],
    "sizes": tuple[float, float],
    "novelty": float,
    "complete": bool,
}
# Digits of a histogram's numbers: enough to keep a cut between two values, and to drop a float's noise.
_DIGITS = 13


def record_text(column: Column, schema: Schema) -> str:
    """`grade as order [A, B]`, then whatever in its format is not the default."""
    kind = "order" if column.order else "date" if column.is_date else "number"
    kind = kind if column.categories is None else "categories"
    names = column.order or column.categories
    options: list[tuple[str, Any]] = [("unit", column.unit)] if column.unit else []
    if column.written not in ("", column.name):
        options.append(("written", column.written))
    if column.format is not None:
        given = [
            (field.name, getattr(column.format, field.name), field.default) for field in fields(ColumnFormat)
        ]
        changed = [(name, value) for name, value, default in given if value != default]
        # Without any, it would be read as a column that has no format of its own.
        is_told_apart = names is None or any(
            getattr(schema, name) for name in ("missing", "decimal", "dates")
        )
        options += changed or [("storage", column.format.storage)] * is_told_apart
    text = f"{name_literal(column.name)} as {kind}{'' if names is None else f' {value_literal(names)}'}"
    return f"{text}, {options_literal(options)}" if options else text


def read_record(parts: Sequence[Any]) -> Column:
    """The column of a `read` or `input` line. Its `categories` are empty if the line lists none."""
    name, kind, listed, options = parts
    if kind not in _KINDS:
        raise CardFault(kind, f"a column cannot be read as `{kind}`", suggest(kind, _KINDS))
    if listed is not None and kind in ("number", "date"):
        raise CardFault(listed, f"a {kind} has no categories", "remove the list, or write `as categories`")
    tokens = listed.children if listed else []
    if kind == "order" and not tokens:
        raise CardFault(
            kind, "the order is missing", "list the categories from least to greatest: `[A, B, C]`"
        )
    names = distinct_names(tokens)
    values = option_values(options, _RECORD_TYPES)
    column = Column(
        text_value(name),
        names if kind == "categories" else None,
        kind == "date",
        values.pop("unit", ""),
        values.pop("written", ""),
        names if kind == "order" else None,
    )
    if not values:
        return column
    try:
        (record := ColumnFormat(**values)).check()
    except ValueError as error:
        raise CardFault(options, f"these options make a {error}", "mend or remove them") from None
    return replace(column, format=record)


def distinct_names(tokens: Sequence[Token | Tree[Any]]) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for token in tokens:
        if isinstance(token, Tree):
            raise CardFault(token, "a list cannot stand here", "remove its brackets")
        if (name := text_value(token)) in names:
            raise CardFault(token, f"`{name}` is listed twice", "keep one")
        names[name] = None
    return tuple(names)


def histogram_text(histogram: ColumnSummary, had_gaps: bool) -> str:
    def rounded(numbers: Any) -> list[float] | None:
        return None if numbers is None else [float(f"{number:.{_DIGITS}g}") for number in numbers]

    options = {
        "cuts": rounded(histogram.edges),
        "groups": rounded(histogram.groups),
        "rows": rounded(histogram.counts),
        "range": histogram.extent,
        "sizes": None if histogram.magnitudes == histogram.extent else histogram.magnitudes,
        "novelty": histogram.novelty or None,
        "complete": False if had_gaps and not histogram.counts[-1] else None,
    }
    return options_literal((key, value) for key, value in options.items() if value is not None)


def read_histogram(options: Tree[Any], position: int, column: Column) -> tuple[ColumnSummary, bool]:
    """A column's histogram, and whether training had no gap in it."""
    values = option_values(options, _HISTOGRAM_TYPES)
    groups, extent = values.get("groups"), values.get("range")
    if groups and column.categories:  # A category that was added by hand joins the rarest.
        groups += [max(groups)] * (len(column.categories) - len(groups))
    try:
        histogram = ColumnSummary(
            position,
            np.array(values.get("rows", ()), np.float64),
            np.array(values["cuts"], np.float64) if "cuts" in values else None,
            None if groups is None else np.array(groups, np.int64),
            extent,
            values.get("sizes", extent if extent and extent[0] > 0 else None),
            values.get("novelty", 0.0),
        )
        histogram.check()
        is_sound = len(groups or ()) == len(column.categories or ())
    except ValueError:
        is_sound = False
    if not is_sound:
        raise CardFault(
            options, f"this histogram does not fit `{column.name}`", "delete the line: only `drift` needs it"
        )
    return histogram, values.get("complete", not histogram.counts[-1])
