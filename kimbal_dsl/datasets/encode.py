"""From raw columns to a Table with a schema of their own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError, suggest
from kimbal_dsl.core.thread_pool import parallel_map
from kimbal_dsl.datasets import notes
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.io.limits import check_shape
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import RawTable, find_column, match_columns, no_rows, tidy_name
from kimbal_dsl.parsing.codes import always_codes
from kimbal_dsl.parsing.matching import positions
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.profiling.report import DataReport
from kimbal_dsl.profiling.roles import (
    describe_columns,
    is_date_name,
    mask_missing_labels,
    merge_equal_numbers,
)
from kimbal_dsl.profiling.sentinels import sentinel_notes
from kimbal_dsl.profiling.target import minority_class, require_classes, review_default_target
from kimbal_dsl.schema.fields import (
    DATE,
    NUMERIC,
    Field,
    numbers_as_dates,
    read_categories,
    read_field,
    read_numbers,
)
from kimbal_dsl.schema.matrix import count_empty_rows, matrix
from kimbal_dsl.schema.notes import remarks_on, stray_notes
from kimbal_dsl.schema.ranks import ColumnRanker
from kimbal_dsl.schema.record import with_format
from kimbal_dsl.table import Column, Schema, Table

_SHEET_DAYS_TO_1950 = 18_264


def encode(raw: RawTable, options: DataOptions, *, keep_unlabelled: bool = False) -> Dataset:
    """Encode the labelled rows. This empties `raw`, so that a large file's text is freed as it goes."""
    options, target = _as_spelled(raw, options, keep_unlabelled)
    labels = read_categories(target, raw.columns.pop(target), missing_words(options.missing))
    merged, labels = [labels], merge_equal_numbers(labels)
    if options.missing is None:
        labels = mask_missing_labels(labels)
    whole = _read_fields(raw, options)
    rows = np.flatnonzero(~np.isnan(labels.cells)) if labels.missing and not keep_unlabelled else None
    empty = 0 if rows is None else count_empty_rows([labels, *whole])
    inputs = [field for field in whole if field.name not in options.drop]
    is_default = not (options.target or raw.target or keep_unlabelled or target in options.categorical)
    guess = review_default_target(labels, inputs) if is_default else None
    labels = labels if rows is None else labels.take(rows)
    require_classes(labels, inputs, forced=target in options.categorical)
    fields = whole if rows is None else [field.take(rows) for field in whole]

    columns = describe_columns(fields, options, raw.not_inputs)
    if rows is not None:
        columns = [
            replace(one, missing=field.missing - empty) for one, field in zip(columns, whole, strict=True)
        ]
    used = [field for field, column in zip(fields, columns, strict=True) if column.used]
    if not used and not keep_unlabelled:
        reasons = "; ".join(f"`{column.name}` is {column.reason}" for column in columns[:5])
        raise KimbalError(
            f"{raw.title} has no column to learn from: {reasons}",
            "bring one back with `keep=`, or add columns",
        )
    y = np.fmax(labels.cells, -1).astype(np.int32)
    classes = labels.categories or ()
    positive = (
        minority_class(y[y >= 0] if keep_unlabelled else y)
        if options.positive is None
        else _class_position(options.positive, classes, target)
    )
    decimal = raw.style.mark if raw.style.mark_given or raw.style.mark == "," else None
    orders = {field.order for field in used} - {None}
    order = options.dates or (orders.pop() if len(orders) == 1 else None)
    schema = Schema(columns_of(used, raw), target, classes, positive, options.missing, decimal, order)
    table = Table.of(matrix(used, len(y), raw, rows), y, schema)

    unlabelled = raw.rows - empty - len(y)
    report = DataReport(
        rows=raw.rows - empty,
        target=target,
        classes=table.rows_by_class_name,
        columns=tuple(columns),
        positive=classes[positive],
        rows_without_target=unlabelled,
        notes=(
            *raw.notes,
            *([guess.note] if guess else []),
            *notes.tiny_class_notes(table),
            *notes.unused_data_notes(columns, options, unlabelled),
            *stray_notes(used, raw),
            *remarks_on(field for field in fields if field.name not in options.drop),
            *sentinel_notes(table),
            *notes.merge_notes([*merged, *used]),
        ),
    )
    # A column left as it is could keep the memory of the whole raw table alive.
    in_table = {field.name: table.X[:, j] for j, field in enumerate(used)}
    every = {
        field.name: Field(
            field.name,
            field.kind,
            in_table[field.name] if field.name in in_table else field.cells.copy(),
            field.categories,
            doubt=field.doubt,
        )
        for field in fields
    } | {labels.name: labels}
    return Dataset(table, report, ColumnRanker(raw.title, every), source_rows=rows, target_guess=guess)


def encode_features(raw: RawTable) -> tuple[tuple[Column, ...], np.ndarray, list[str]]:
    """Infer and encode every column, as the estimator does: the columns, their matrix, and warnings."""
    missing = missing_words(None)
    fields = [
        with_format(read_field(name, column, missing, raw.typed), column, missing, raw.style)
        for name, column in raw.columns.items()
    ]
    remarks = remarks_on(field for field in fields if field.categories is None)
    return columns_of(fields, raw), matrix(fields, raw.rows, raw), [*stray_notes(fields, raw), *remarks]


def describe_without_target(raw: RawTable, options: DataOptions) -> DataReport:
    """The report on a table that has no classes."""
    options, _ = _as_spelled(raw, replace(options, target=None), alone=True)
    fields = _read_fields(raw, options)
    columns = describe_columns(fields, options, raw.not_inputs)
    return DataReport(raw.rows, "", {}, tuple(columns), notes=(*raw.notes, *stray_notes(fields, raw)))


def _read_fields(raw: RawTable, options: DataOptions) -> list[Field]:
    missing, categorical, numeric = missing_words(options.missing), {*options.categorical}, {*options.numeric}

    def read(name: str) -> Field:
        column = raw.columns.pop(name)
        return with_format(infer(name, column), column, missing, raw.style)

    def infer(name: str, column: Any) -> Field:
        if name in numeric or (name in raw.numeric and name not in categorical):
            return read_numbers(name, column, missing, raw.style, None, insist=True)
        if name in categorical:
            return read_categories(name, column, missing)
        field = read_field(name, column, missing, raw.typed, raw.style)
        if field.kind != NUMERIC:
            return field
        # Small numbers under such names are flags and counts, as in `has_zip`.
        if always_codes(name) and np.fmax.reduce(field.cells) >= 100:
            return read_categories(name, column, missing)
        may_be_dates = is_date_name(name) and np.fmax.reduce(field.cells) > _SHEET_DAYS_TO_1950
        return (may_be_dates and numbers_as_dates(field, raw.style.dates)) or field

    return parallel_map(read, list(raw.columns), raw.rows)


def columns_of(fields: Sequence[Field], raw: RawTable) -> tuple[Column, ...]:
    """A text column with no values gets one blank category, so that it accepts any text at prediction."""
    written = {name: own for own in map(str.strip, map(str, raw.header)) if (name := tidy_name(own)) != own}
    return tuple(
        Column(
            one.name,
            None if one.ordered else ("",) if one.categories == () else one.categories,
            one.kind == DATE,
            one.unit,
            written.get(one.name, ""),
            one.categories if one.ordered else None,
            one.format,
        )
        for one in fields
    )


def _as_spelled(raw: RawTable, options: DataOptions, alone: bool) -> tuple[DataOptions, str]:
    """The options with columns named as the source spells them, and the target."""
    if not raw.rows or not raw.columns:
        raise no_rows(raw.title)
    check_shape(raw.title, raw.rows, len(raw.columns))
    if len(raw.columns) == 1 and not alone:
        raise KimbalError(
            f"{raw.title} has only one column, `{next(iter(raw.columns))[:60]}`",
            "give columns to learn from and one of classes; `delimiter=` names a file's separator",
        )

    def spelled(names: tuple[str, ...]) -> tuple[str, ...]:
        found = match_columns(names, raw.columns, raw.title)
        return tuple(found.get(name) or find_column(name, raw.columns, raw.title) for name in names)

    named = raw.target if options.target is None else options.target
    target = list(raw.columns)[-1] if named is None else find_column(named, raw.columns, raw.title)
    lists: dict[str, Any] = {
        name: spelled(getattr(options, name)) for name in ("drop", "keep", "categorical", "numeric")
    }
    for one, other in (("drop", "keep"), ("categorical", "numeric")):
        if both := [name for name in lists[other] if name in lists[one]]:
            raise KimbalError(f"`{both[0]}` is in both `{one}=` and `{other}=`", "remove it from one of them")
    if target in lists["drop"]:
        raise KimbalError(
            f"`drop=` names the target, `{target}`",
            "name the column to predict with `target=`, and drop others",
        )
    return replace(options, **lists), target


def _class_position(name: str, classes: tuple[str, ...], target: str) -> int:
    [position] = positions([name], classes)
    if position < 0:
        raise KimbalError(f"the target `{target}` has no class `{name}`", suggest(name, classes))
    return position
