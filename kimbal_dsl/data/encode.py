"""From raw columns to a Table: with a schema of their own, or with one that was fitted before."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kimbal_dsl.core.errors import KimbalError, listed, suggest
from kimbal_dsl.core.text import counted
from kimbal_dsl.data.dataset import ColumnReport, DataReport, Dataset
from kimbal_dsl.data.fields import Field, number_in, read_categories, read_field, read_numbers, recode
from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.raw import LARGEST_EXACT, RawTable, missing_words, require_column
from kimbal_dsl.data.roles import describe_columns, merge_equal_numbers, rarest, require_classes
from kimbal_dsl.data.table import Column, Schema, Table

_CELLS_A_BLOCK = 1 << 16


def encode(raw: RawTable, options: DataOptions, *, keep_unlabelled: bool = False) -> Dataset:
    """Encode the labelled rows. This empties `raw`, so that a large file's text is freed as it goes."""
    target = _target_name(raw, options, keep_unlabelled)
    missing = missing_words(options.missing)
    labels = merge_equal_numbers(read_categories(target, raw.columns.pop(target), missing))
    whole = [
        read_categories(name, raw.columns.pop(name), missing)
        if name in options.categorical
        else read_field(name, raw.columns.pop(name), missing, raw.typed)
        for name in list(raw.columns)
    ]
    rows = np.flatnonzero(~np.isnan(labels.cells)) if labels.missing and not keep_unlabelled else None
    labels = labels if rows is None else labels.take(rows)
    require_classes(labels, whole, forced=target in options.categorical)
    fields = whole if rows is None else [field.take(rows) for field in whole]

    columns = describe_columns(fields, options)
    if rows is not None:
        columns = [replace(one, missing=field.missing) for one, field in zip(columns, whole, strict=True)]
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
        rarest(y[y >= 0]) if options.positive is None else _class_position(options.positive, classes, target)
    )
    schema = Schema(columns_of(used), target, classes, positive)
    table = Table.of(matrix(used, len(y), rows), y, schema)

    unlabelled = raw.rows - len(y)
    report = DataReport(
        rows=raw.rows,
        target=target,
        classes=dict(zip(classes, table.class_counts.tolist(), strict=True)),
        columns=tuple(columns),
        positive=classes[positive],
        rows_without_target=unlabelled,
        notes=(*_left_out(columns, options, unlabelled), *(field.note for field in used if field.note)),
    )
    every = {field.name: field for field in (*fields, labels)}
    every |= {field.name: replace(field, cells=table.X[:, j]) for j, field in enumerate(used)}
    return Dataset(table, report, _Ranks(raw.title, every), source_rows=rows)


def encode_rows(
    raw: RawTable, schema: Schema, missing: Sequence[str] | None = None
) -> tuple[np.ndarray, list[str]]:
    """Every row in `schema`'s columns, found by name, and notes on cells that could not be read."""
    if absent := [column.name for column in schema.columns if column.name not in raw.columns]:
        raise KimbalError(
            f"{raw.title} lacks {counted(len(absent), 'column')} that the model uses: {listed(absent)}",
            "give the columns that it was trained on, under the same names; a cell may be empty",
        )
    words = missing_words(missing)
    fields = [_conform(raw, column, words) for column in schema.columns]
    return matrix(fields, raw.rows), [field.note for field in fields if field.note]


def encode_labelled(raw: RawTable, schema: Schema, missing: Sequence[str] | None = None) -> Table:
    """The labelled rows of a second source, in the first one's schema."""
    require_column(schema.target, raw.columns, raw.title)
    labels = read_categories(schema.target, raw.columns[schema.target], missing_words(missing))
    if not labels.categories:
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
    return Table.of(encode_rows(raw, schema, missing)[0][known], y[known], schema)


def columns_of(fields: Sequence[Field]) -> tuple[Column, ...]:
    """A text column with no values gets one blank category, so that it accepts any text at prediction."""
    return tuple(Column(one.name, ("",) if one.categories == () else one.categories) for one in fields)


def matrix(fields: Sequence[Field], rows: int, source_rows: np.ndarray | None = None) -> np.ndarray:
    """The fields side by side, filled in blocks that stay in the processor's cache."""
    for field in fields:
        _require_order(field)
        if field.categories is None:
            require_finite(field.name, field.cells, source_rows)
    X = np.empty((rows, len(fields)))
    step = max(2048, _CELLS_A_BLOCK // max(1, len(fields)))
    for start in range(0, rows, step):
        for j, field in enumerate(fields):
            X[start : start + step, j] = field.cells[start : start + step]
    return X


def require_finite(name: str, cells: np.ndarray, source_rows: np.ndarray | None = None) -> None:
    if (infinite := np.isinf(cells)).any():
        row = infinite.argmax() if source_rows is None else source_rows[infinite.argmax()]
        raise KimbalError(
            f"`{name}` has an infinite value (inf) in row {row + 1:,}",
            "replace it with a number or leave the cell empty",
        )


def positions(texts: Sequence[str], known: Sequence[str]) -> list[int]:
    """Each text's place in `known`, or -1. If need be, `1.0` finds `1` and `TRUE` finds `True`."""
    exact = {text: position for position, text in enumerate(known)}
    if all(text in exact for text in texts):
        return [exact[text] for text in texts]
    loose = {_meaning(text): position for text, position in exact.items()}
    return [exact[text] if text in exact else loose.get(_meaning(text), -1) for text in texts]


def _meaning(text: str) -> float | str:
    number = number_in(text)
    if number is not None and abs(number) < LARGEST_EXACT:
        return number
    return text.lower() if text.lower() in ("true", "false") else text


def _conform(raw: RawTable, column: Column, missing: frozenset[str]) -> Field:
    if column.categories is not None:
        field = read_categories(column.name, raw.columns[column.name], missing)
        codes = positions(field.categories or (), column.categories)
        return replace(field, cells=recode(field.cells, codes), categories=column.categories)
    field = read_numbers(column.name, raw.columns[column.name], missing)
    if field.categories:
        word = next(text for text in field.categories if number_in(text) is None)
        raise KimbalError(
            f"`{column.name}` held numbers in training, but in {raw.title} it has `{word[:40]}`",
            "write numbers there, or leave the cells empty",
        )
    return field


def _target_name(raw: RawTable, options: DataOptions, alone: bool) -> str:
    if not raw.rows or not raw.columns:
        raise KimbalError(f"{raw.title} has no rows", "give named columns with a row for each case")
    if len(raw.columns) == 1 and not alone:
        raise KimbalError(
            f"{raw.title} has only one column, `{next(iter(raw.columns))[:60]}`",
            "give columns to learn from and a column of classes; in a file, separate them with commas",
        )
    target = raw.target if options.target is None else options.target
    for name in (*options.drop, *options.keep, *options.categorical, *([] if target is None else [target])):
        require_column(name, raw.columns, raw.title)
    if both := [name for name in options.drop if name in options.keep]:
        raise KimbalError(f"`{both[0]}` is in both `drop=` and `keep=`", "remove it from one of them")
    target = list(raw.columns)[-1] if target is None else target
    if target in options.drop:
        raise KimbalError(
            f"`drop=` names the target, `{target}`",
            "name the column to predict with `target=`, and drop others",
        )
    return target


def _class_position(name: str, classes: tuple[str, ...], target: str) -> int:
    [position] = positions([name], classes)
    if position < 0:
        raise KimbalError(f"the target `{target}` has no class `{name}`", suggest(name, classes))
    return position


def _left_out(columns: list[ColumnReport], options: DataOptions, unlabelled: int) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for column in columns:
        if not column.used and column.name not in options.drop:
            by_reason.setdefault(column.reason, []).append(column.name)
    notes = [
        f"Left out as {why}: {listed(names)}. `keep=` brings a column back."
        for why, names in by_reason.items()
    ]
    return [*notes, f"Left out {counted(unlabelled, 'row')} with no class."] if unlabelled else notes


def _require_order(field: Field) -> None:
    if field.ambiguous:
        raise KimbalError(
            f"the dates in `{field.name}` could have the day or the month first",
            "write them year first, such as 2024-03-01",
        )


class _Ranks:
    """`Dataset.ranks`, as an object so that a data set can be sent to a worker."""

    def __init__(self, title: str, fields: dict[str, Field]) -> None:
        self.title, self.fields = title, fields

    def __call__(self, name: str) -> np.ndarray:
        require_column(name, self.fields, self.title)
        field = self.fields[name]
        _require_order(field)
        present = ~np.isnan(field.cells)
        ranks = np.full(len(present), -1, np.int64)
        ranks[present] = np.unique(field.cells[present], return_inverse=True)[1]
        return ranks
