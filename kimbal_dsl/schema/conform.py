"""New rows in a schema that was fitted before."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from kimbal_dsl.core.errors import KimbalError, format_names, suggest
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.io.raw import RawTable, find_column, match_columns
from kimbal_dsl.parsing.matching import positions
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.parsing.precision import restore_decimals
from kimbal_dsl.parsing.spelling import TRUTHS, text_of
from kimbal_dsl.schema.fields import (
    DATE,
    NUMERIC,
    Field,
    numbers_as_dates,
    read_categories,
    read_numbers,
    recode,
)
from kimbal_dsl.schema.matrix import count_empty_rows, matrix
from kimbal_dsl.schema.notes import remarks_on, stray_notes
from kimbal_dsl.table import Column, Schema, Table


def encode_rows(
    raw: RawTable, schema: Schema, missing: Sequence[str] | None = None
) -> tuple[np.ndarray, list[str]]:
    """Every row in `schema`'s columns, found by name, and notes on cells that could not be read."""
    fields = _conform(raw, schema, missing_words(missing), insist=False)
    return matrix(fields, raw.rows, raw), [*stray_notes(fields, raw), *remarks_on(fields)]


def encode_batches(
    batches: Iterable[RawTable], schema: Schema, missing: Sequence[str] | None, notes: list[str]
) -> Iterator[np.ndarray]:
    """As `encode_rows`, batch by batch. The notes are added at the end, one for each column."""
    strays: dict[str, Field] = {}
    unseen: Counter[str] = Counter()
    remarked: dict[str, Field] = {}
    raw, done, empty = None, 0, 0
    for raw in batches:
        fields = _conform(raw, schema, missing_words(missing), insist=done > 0)
        unseen += _count_unseen(fields)
        empty += count_empty_rows(fields)
        remarked = {field.name: field for field in fields if field.remarks} | remarked
        for field in fields:
            if field.stray:
                earlier = strays.get(field.name, replace(field, stray=None)).stray
                stray = earlier or replace(field.stray, row=done + field.stray.row, count=0)
                strays[field.name] = replace(
                    field, stray=replace(stray, count=stray.count + field.stray.count)
                )
        if raw.rows:
            yield matrix(fields, raw.rows, raw, range(done, done + raw.rows))
        done += raw.rows
    if raw:
        notes += [*raw.notes, *stray_notes(list(strays.values()), raw), *remarks_on(remarked.values())]
        notes += _unseen_notes(unseen, done, schema)
    if empty:
        notes.append(f"Predicted {pluralize(empty, 'row')} with no value in any column that the model uses.")


def _count_unseen(fields: list[Field]) -> Counter[str]:
    return Counter({one.name: int((one.cells == -1).sum()) for one in fields if one.categories is not None})


def _unseen_notes(unseen: Counter[str], rows: int, schema: Schema) -> list[str]:
    return [
        f"`{column.name}` has a value that training lacked in {unseen[column.name]:,} of "
        f"{pluralize(rows, 'row')}. The model knows {format_names(column.categories or ())}."
        for column in schema.columns
        if unseen[column.name]
    ]


def encode_labelled(raw: RawTable, schema: Schema, missing: Sequence[str] | None) -> tuple[Table, list[str]]:
    """The labelled rows of a second source in the first one's schema, and notes on how it was read."""
    column = raw.columns[find_column(schema.target, raw.columns, raw.title)] if raw.rows else None
    labels = None if column is None else read_categories(schema.target, column, missing_words(missing))
    if not labels or not labels.categories:
        raise KimbalError(
            f"{raw.title} has no row with a `{schema.target}`", "test on rows whose class is known"
        )
    codes = positions(labels.categories, schema.classes)
    if -1 in codes:
        unknown = labels.categories[codes.index(-1)]
        raise KimbalError(
            f"{raw.title} has the class `{unknown}`, which the training data lacks",
            suggest(unknown, schema.classes),
        )
    y = recode(labels.cells, codes)
    known = ~np.isnan(y)
    X, notes = encode_rows(raw, schema, missing)
    if unlabelled := np.count_nonzero(~np.isnan(X[~known]).all(axis=1)):
        notes.append(f"Left out {pluralize(int(unlabelled), 'row')} with no class.")
    return Table.of(X[known], y[known], schema), [f"In {raw.title}: {note}" for note in (*raw.notes, *notes)]


def _conform(raw: RawTable, schema: Schema, missing: frozenset[str], insist: bool) -> list[Field]:
    found = match_columns((column.name for column in schema.columns), raw.columns, raw.title)
    if absent := [column.name for column in schema.columns if column.name not in found]:
        raise KimbalError(
            f"{raw.title} lacks {pluralize(len(absent), 'column')} that the model uses: "
            f"{format_names(absent)}",
            "give the columns that it was trained on, under the same names; a cell may be empty",
        )
    return [_like(column, raw, found[column.name], missing, insist) for column in schema.columns]


def _like(column: Column, raw: RawTable, name: str, missing: frozenset[str], insist: bool) -> Field:
    cells = raw.columns[name]
    if column.order:
        field = read_categories(column.name, cells, missing, exact=True)
        ranks = [np.nan if code < 0 else code for code in positions(field.categories or (), column.order)]
        return Field(column.name, NUMERIC, recode(field.cells, ranks))
    if column.categories is not None:
        field = read_categories(column.name, cells, missing, exact=True)
        codes = positions(field.categories or (), column.categories)
        return replace(field, cells=recode(field.cells, codes), categories=column.categories)
    field = read_numbers(column.name, cells, missing, raw.style, column.unit)
    if field.categories and all(
        text.lower() in TRUTHS for text in field.categories if text not in ("0", "1")
    ):
        ones = [float(TRUTHS.get(text.lower(), text)) for text in field.categories]
        remark = f"In `{column.name}`, yes and true are read as 1, and no and false as 0."
        field = Field(column.name, NUMERIC, recode(field.cells, ones), remarks=(remark,))
    elif field.categories and insist:
        field = read_numbers(column.name, cells, missing, raw.style, column.unit, insist=True)
    if column.is_date and field.kind == NUMERIC:
        field = numbers_as_dates(field, raw.style.dates) or field
    if column.format:
        field = replace(field, cells=restore_decimals(field.cells, column.format.decimals))
    unit = "" if column.unit == "%" else column.unit
    held, fix = f"numbers in {unit}" if unit else "numbers", "write those there, or leave the cells empty"
    if field.categories and field.stray:
        found = f"`{field.stray.text[:40]}`"
    elif column.is_date != (field.kind == DATE):
        found = "dates" if field.kind == DATE else "numbers"
    elif field.unit == "%" != column.unit:
        found, fix = "percentages", "write them as in training, without the % sign: 12% as either 12 or 0.12"
    elif column.unit == "%" != field.unit and (large := np.abs(field.cells) > 1).any():
        held, found = "percentages", f"`{text_of(field.cells[large.argmax()])}`"
        fix = "write the % sign, or a fraction such as 0.12"
    else:
        return field
    held = "dates" if column.is_date else held
    raise KimbalError(f"`{column.name}` held {held} in training, but in {raw.title} it has {found}", fix)
