"""Encodes raw columns as a Table with a schema of their own."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError, suggest
from kimbal_dsl.core.thread_pool import parallel_map
from kimbal_dsl.datasets import notes
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.datasets.preparation import Prepared, column_names_with_derived, prepare
from kimbal_dsl.datasets.row_selection import select_rows
from kimbal_dsl.io.limits import check_shape
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import RawTable, find_column, match_columns, no_rows, tidy_name
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.profiling.report import DataReport, Role
from kimbal_dsl.profiling.roles import describe_columns
from kimbal_dsl.profiling.sentinels import sentinel_notes
from kimbal_dsl.profiling.structure import find_structure, with_roles
from kimbal_dsl.profiling.target import minority_class, require_classes, review_default_target
from kimbal_dsl.schema.fields import Field
from kimbal_dsl.schema.hints import Hints, MissingValues, ordered_columns
from kimbal_dsl.schema.infer import read_field
from kimbal_dsl.schema.labels import read_labels
from kimbal_dsl.schema.matrix import stack_columns
from kimbal_dsl.schema.notes import column_notes, unparseable_notes
from kimbal_dsl.schema.ranks import ColumnRanker
from kimbal_dsl.schema.weights import read_weights, require_weighted_classes
from kimbal_dsl.table import Column, Schema, Table

# The options that list columns by name.
_LISTS = ("use", "drop", "keep", "categorical", "numeric")
# Pairs of options that cannot both name a column.
_CONFLICTS = (
    ("drop", "keep"),
    ("drop", "use"),
    ("weight", "use"),
    ("weight", "keep"),
    ("weight", "categorical"),
    ("weight", "ordered"),
    ("categorical", "numeric"),
    ("categorical", "ordered"),
    ("numeric", "ordered"),
)


def encode(
    raw: RawTable, options: DataOptions, *, keep_unlabelled: bool = False, linked_by: Collection[str] = ()
) -> Dataset:
    """Encode the labelled rows. This empties `raw`, so that a large file's text is freed as it goes.

    With `keep_unlabelled`, a row that fails `where` stays too, and loses its class. The rows are then the
    nodes of a graph, whose structure is not judged, unless it is only a table that is `linked_by` some of its
    columns. Those columns are never taken for its subjects.
    """
    options, target = _resolve_names(raw, options, allow_one_column=keep_unlabelled)
    reader = _FieldReader(raw, options)
    prepared = reader.prepare()
    labels = reader.read_target(target)
    all_rows = reader.read_features(target)
    inputs = [field for field in all_rows if not _is_left_out(field.name, options)]
    is_default = not (options.target or raw.target or keep_unlabelled or target in options.categorical)
    guess = review_default_target(labels, inputs) if is_default else None
    known_roles = prepared.leaking_columns(target)
    if prepared.conditions and _counts_rows(all_rows, options, reader.orders):
        known_roles[all_rows[0].name] = Role.ROW_NUMBER
    selection = select_rows(labels, all_rows, prepared, keep_unlabelled)
    labels, rows = selection.labels, selection.rows
    require_classes(labels, inputs, forced=target in options.categorical)
    if target not in (*options.categorical, *prepared.values) and not raw.typed and selection.has_last_row:
        _require_whole_last_label(labels, raw.title)
    fields = all_rows if rows is None else parallel_map(lambda field: field.take(rows), all_rows, raw.rows)

    columns = describe_columns(fields, options, raw.not_inputs, reader.orders, known_roles)
    columns = [
        replace(column, missing=selection.count_missing(whole, field), formula=prepared.formula(column.name))
        for column, whole, field in zip(columns, all_rows, fields, strict=True)
    ]
    y = np.fmax(labels.cells, -1).astype(np.int32)
    structure = None
    if options.guards is not False:
        named = {*options.use, *options.keep, *options.categorical, *options.numeric, *reader.orders}
        # The date of a default, say, must not order the folds.
        judged = [j for j, c in enumerate(columns) if c.role not in (Role.TARGET_SOURCE, Role.FROM_TARGET)]
        judged = [j for j in judged if columns[j].name not in linked_by]
        known = np.flatnonzero(y >= 0) if linked_by else None
        structure = find_structure(
            [fields[j] if known is None else fields[j].take(known) for j in judged],
            [columns[j] for j in judged],
            y if known is None else y[known],
            named,
            linked=keep_unlabelled and not linked_by,
            is_benchmark=raw.declares_inputs,
        )
        columns = with_roles(columns, structure)
    used = [field for field, column in zip(fields, columns, strict=True) if column.used]
    prepared.require_no_target_input(target, (field.name for field in used))
    if not used and not keep_unlabelled:
        reasons = "; ".join(f"`{column.name}` is {column.reason}" for column in columns[:5])
        raise KimbalError(
            f"{raw.title} has no column to learn from: {reasons}",
            "bring one back with `keep=`, or add columns",
        )

    classes = labels.categories or ()
    if options.positive is None:
        positive = minority_class(y[y >= 0] if keep_unlabelled else y)
    else:
        positive = _class_position(options.positive, classes, target)
    schema = _schema(raw, options, used, labels, positive, reader.missing)
    preparation = replace(prepared.preparation, inputs=_with_headers(prepared.preparation.inputs, raw))
    schema = preparation.stored_in(schema)
    weight = None
    if options.weight:
        weight = read_weights(next(field for field in fields if field.name == options.weight), y, raw, rows)
        require_weighted_classes(options.weight, weight, y, classes)
    table = Table.of(stack_columns(used, len(y), raw, rows), y, schema, weight)

    unlabelled = selection.n_rows - len(y)
    report = DataReport(
        rows=selection.n_rows,
        target=target,
        classes=table.rows_by_class_name,
        columns=tuple(columns),
        positive=classes[positive],
        rows_without_target=unlabelled,
        structure=structure,
        notes=(
            *raw.notes,
            *([guess.note] if guess else []),
            *prepared.notes("node" if keep_unlabelled else "row"),
            *prepared.idle_notes(columns),
            *notes.tiny_class_notes(table),
            *notes.unused_data_notes(columns, unlabelled),
            *unparseable_notes(({field.name: field for field in used} | reader.inputs).values(), raw),
            *column_notes(
                field
                for field in (*fields, labels)
                if field is labels or not _is_left_out(field.name, options)
            ),
            *sentinel_notes(table),
            *notes.merge_notes([labels, *used]),
        ),
    )
    ranker = ColumnRanker(raw.title, _detached(fields, table) | {labels.name: labels})
    return Dataset(table, report, ranker, source_rows=rows, target_guess=guess, preparation=preparation)


def _schema(
    raw: RawTable,
    options: DataOptions,
    used: list[Field],
    labels: Field,
    positive: int,
    missing: MissingValues,
) -> Schema:
    """The schema of the `used` columns, with the source's own way of writing gaps, numbers and dates."""
    decimal = raw.style.mark if raw.style.mark_given or raw.style.mark == "," else None
    orders = {field.column.format.date_order for field in used if field.column.format} - {None}
    date_order = options.dates or (orders.pop() if len(orders) == 1 else None)
    columns, classes = _with_headers([field.column for field in used], raw), labels.categories or ()
    return Schema(
        columns, labels.name, classes, positive, missing.general, decimal, date_order, options.prevalence
    )


def _detached(fields: list[Field], table: Table) -> dict[str, Field]:
    """The fields by name, in `table`'s memory or their own, so that none keeps the raw table alive."""
    in_table = {column.name: table.X[:, j] for j, column in enumerate(table.schema.columns)}
    return {
        field.name: replace(
            field, cells=in_table[field.name] if field.name in in_table else field.cells.copy()
        )
        for field in fields
    }


def encode_features(raw: RawTable) -> tuple[tuple[Column, ...], np.ndarray, list[str]]:
    """Infer and encode every column, as the estimator does: the columns, their matrix, and warnings."""
    missing, hints = missing_words(None), Hints(typed=raw.typed, style=raw.style)
    fields = [read_field(name, array, missing, hints) for name, array in raw.columns.items()]
    warnings = [*unparseable_notes(fields, raw), *column_notes(f for f in fields if f.categories is None)]
    return (
        _with_headers([field.column for field in fields], raw),
        stack_columns(fields, raw.rows, raw),
        warnings,
    )


def describe_without_target(raw: RawTable, options: DataOptions) -> tuple[DataReport, list[Field]]:
    """The report on a table that has no classes, and its columns."""
    options, _ = _resolve_names(raw, replace(options, target=None), allow_one_column=True)
    reader = _FieldReader(raw, options)
    fields = reader.read_features()
    columns = describe_columns(fields, options, raw.not_inputs, reader.orders)
    notes = (*raw.notes, *unparseable_notes(fields, raw))
    return DataReport(raw.rows, "", {}, tuple(columns), notes=notes), fields


class _FieldReader:
    """Takes columns out of a RawTable and infers them, under what the options say of each."""

    def __init__(self, raw: RawTable, options: DataOptions) -> None:
        self._raw, self._options, self._prepared = raw, options, Prepared()
        # The columns that expressions read.
        self.inputs: dict[str, Field] = {}
        self.missing = MissingValues(options.missing, raw.columns, raw.title)
        self.missing.require_known_columns(raw)
        self.orders = ordered_columns(options.ordered, column_names_with_derived(raw, options), raw.title)
        self._blank_rows = min(array.null_count for array in raw.columns.values())
        named = {"ordered": self.orders} | {kind: {*getattr(options, kind)} for kind in _LISTS}
        named["weight"] = {options.weight} if options.weight else set()
        for first, second in _CONFLICTS:
            if both := [name for name in named[second] if name in named[first]]:
                raise KimbalError(
                    f"`{min(both)}` is in both `{first}=` and `{second}=`", "remove it from one of them"
                )
        self._kinds: dict[str, Any] = dict.fromkeys(raw.numeric, "numeric")
        for kind in ("numeric", "categorical", "ordered"):
            self._kinds |= dict.fromkeys(named[kind], kind)

    def prepare(self) -> Prepared:
        """Run `where` and `derive`. Call it first: the derived columns are then read like the source's."""
        self._prepared = prepare(self._options.prepare, self._raw, self._infer)
        self.inputs = self._prepared.inputs
        return self._prepared

    def read_target(self, name: str) -> Field:
        """The target, as classes."""
        if name in self.orders:
            raise KimbalError(
                f"`ordered=` names the target, `{name}`, but classes have no order", "remove it"
            )
        if name in self._prepared.values:
            return self._prepared.derived_field(name, Hints("target"))
        array, uses_default_words = self._raw.columns.pop(name), self.missing.general is None
        return read_labels(name, array, self.missing.words(name), self._hints(name), uses_default_words)

    def read_features(self, target: str = "") -> list[Field]:
        """Every column that is left, then the derived ones but for the target."""
        derived = [name for name in self._prepared.values if name != target]
        return parallel_map(self._read, [*self._raw.columns, *derived], self._raw.rows)

    def _read(self, name: str) -> Field:
        if name in self._prepared.values:
            return self._prepared.derived_field(name, self._hints(name))
        field = self.inputs.get(name) or self._infer(name)
        del self._raw.columns[name]
        return field

    def _infer(self, name: str) -> Field:
        return read_field(name, self._raw.columns[name], self.missing.words(name), self._hints(name))

    def _hints(self, name: str) -> Hints:
        return Hints(
            kind=self._kinds.get(name),
            levels=self.orders.get(name, ()),
            given_missing=self.missing.given(name),
            typed=self._raw.typed,
            style=self._raw.style,
            use_name=True,
            blank_rows=self._blank_rows,
        )


def _is_left_out(name: str, options: DataOptions) -> bool:
    """Whether `drop=` or `use=` leaves the column out."""
    return name in options.drop or (bool(options.use) and name not in (*options.use, *options.keep))


def _counts_rows(fields: list[Field], options: DataOptions, ordered: Collection[str]) -> bool:
    """Whether the first column is the row number, which the gaps that `where` leaves would hide."""
    return (
        bool(fields)
        and describe_columns(fields[:3], options, frozenset(), ordered)[0].role is Role.ROW_NUMBER
    )


def _with_headers(columns: Sequence[Column], raw: RawTable) -> tuple[Column, ...]:
    """The columns, each with its header as written where its name has tidied that."""
    headers = map(str.strip, map(str, raw.header))
    written = {name: header for header in headers if (name := tidy_name(header)) != header}
    return tuple(
        replace(column, written=written[column.name]) if column.name in written else column
        for column in columns
    )


def _resolve_names(raw: RawTable, options: DataOptions, allow_one_column: bool) -> tuple[DataOptions, str]:
    """The options with columns named as the source spells them, and the target."""
    if not raw.rows or not raw.columns:
        raise no_rows(raw.title)
    check_shape(raw.title, raw.rows, len(raw.columns))
    known = column_names_with_derived(raw, options)
    if len(known) == 1 and not allow_one_column:
        raise KimbalError(
            f"{raw.title} has only one column, `{next(iter(raw.columns))[:60]}`",
            "give columns to learn from and one of classes; `delimiter=` names a file's separator",
        )

    def resolve(names: tuple[str, ...]) -> tuple[str, ...]:
        found = match_columns(names, known, raw.title)
        return tuple(found.get(name) or find_column(name, known, raw.title) for name in names)

    named = raw.target if options.target is None else options.target
    weight = options.weight and find_column(options.weight, known, raw.title)
    last = next((name for name in reversed(raw.columns) if name != weight), "")
    target = last if named is None else find_column(named, known, raw.title)
    lists: dict[str, Any] = {name: resolve(getattr(options, name)) for name in _LISTS}
    if target in lists["drop"]:
        raise KimbalError(
            f"`drop=` names the target, `{target}`",
            "name the column to predict with `target=`, and drop others",
        )
    if weight == target:
        raise KimbalError(
            f"`{target}` cannot be both the weight and the target",
            "name the column to predict with `target=`",
        )
    return replace(options, weight=weight, **lists), target


def _require_whole_last_label(labels: Field, title: str) -> None:
    """Refuse a class that only the last row has, and that begins another: the file was cut short in it."""
    classes, last = labels.categories or (), labels.cells[-1]
    if len(classes) < 3 or np.isnan(last) or np.count_nonzero(labels.cells == last) > 1:
        return
    text = classes[int(last)]
    longer = [name for name in classes if name.startswith(text) and name[len(text) :][:1].isalpha()]
    if longer and not text[-1:].isdigit():
        raise KimbalError(
            f"the last row of {title} has the class `{text}`, which looks like `{longer[0]}` cut short",
            f"copy the file again or mend that row; if it is a class, name `{labels.name}` in `categorical=`",
        )


def _class_position(name: str, classes: tuple[str, ...], target: str) -> int:
    [position] = match_categories([name], classes)
    if position < 0:
        raise KimbalError(f"the target `{target}` has no class `{name}`", suggest(name, classes))
    return position
