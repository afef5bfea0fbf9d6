"""Encodes new rows in a schema that was fitted before."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from kimbal_dsl.core.errors import KimbalError, format_names, suggest
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.expressions.operators import TRUE
from kimbal_dsl.io.raw import RawTable, find_column, match_columns
from kimbal_dsl.parsing.arrow import from_numpy
from kimbal_dsl.parsing.cells import Cells
from kimbal_dsl.parsing.dates import is_date
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.parsing.spelling import BOOLEAN_WORDS, is_missing_marker, parse_plain_number
from kimbal_dsl.schema.apply import mismatch, missing_words_of, parse_cells, parse_column
from kimbal_dsl.schema.decimal_mark import DecimalEvidence
from kimbal_dsl.schema.derived import Preparation, conform_derived
from kimbal_dsl.schema.fields import Field, UnreadCells, find_empty_rows
from kimbal_dsl.schema.hints import MissingValues
from kimbal_dsl.schema.infer import read_numbers
from kimbal_dsl.schema.infer_numbers import are_stray
from kimbal_dsl.schema.inference import MAX_STRAY_WORDS
from kimbal_dsl.schema.labels import means_no_label
from kimbal_dsl.schema.matrix import stack_columns
from kimbal_dsl.schema.notes import column_notes, unparseable_notes, unseen_notes
from kimbal_dsl.schema.weights import read_weights
from kimbal_dsl.table import OTHER_CATEGORY, Column, ColumnFormat, Schema, Table


def encode_rows(
    raw: RawTable, schema: Schema, missing: Sequence[str] | None = None
) -> tuple[np.ndarray, list[str]]:
    """Every row in `schema`'s columns, found by name, and notes on cells that could not be read.

    `missing` replaces the missing words of training.
    """
    fields = _RowParser(raw, schema, missing).parse(raw)
    return stack_columns(fields[: len(schema.columns)], raw.rows, raw), _row_notes(fields, raw)


def _row_notes(fields: list[Field], raw: RawTable) -> list[str]:
    ordered = (field for field in fields if field.ordered)
    return [*unparseable_notes(fields, raw), *column_notes(fields), *unseen_notes(ordered, raw.rows)]


def encode_batches(
    batches: Iterable[RawTable], schema: Schema, missing: Sequence[str] | None, notes: list[str]
) -> Iterator[np.ndarray]:
    """As `encode_rows`, batch by batch. The notes are added at the end, one for each column."""
    parser, totals = None, list[Field]()
    raw, n_done, n_empty = None, 0, 0
    for raw in batches:
        parser = parser or _RowParser(raw, schema, missing)
        fields = parser.parse(raw)
        totals = [_add(*pair, n_done) for pair in zip(totals, fields, strict=True)] if totals else fields
        n_empty += len(find_empty_rows([field for field in fields if field.name not in parser.derived]))
        if raw.rows:
            yield stack_columns(
                fields[: len(schema.columns)], raw.rows, raw, range(n_done, n_done + raw.rows)
            )
        n_done += raw.rows
    if raw:
        notes += [*raw.notes, *unparseable_notes(totals, raw), *column_notes(totals)]
        notes += unseen_notes(totals, n_done)
    if n_empty:
        notes.append(
            f"Predicted {pluralize(n_empty, 'row')} with no value in any column that the model uses."
        )


def _add(total: Field, batch: Field, first_row: int) -> Field:
    """A column's counts and notes so far, with those of another batch."""

    def add(earlier: UnreadCells | None, later: UnreadCells | None) -> UnreadCells | None:
        if earlier and later:
            return replace(earlier, count=earlier.count + later.count)
        return earlier or (later and replace(later, row=first_row + later.row))

    unparseable, unseen = add(total.unparseable, batch.unparseable), add(total.unseen, batch.unseen)
    return Field(total.column, batch.cells, unparseable, unseen, notes=total.notes or batch.notes)


def encode_labelled(
    raw: RawTable,
    schema: Schema,
    missing: Sequence[str] | None,
    weight_name: str | None = None,
    preparation: Preparation | None = None,
) -> tuple[Table, list[str]]:
    """The labelled rows of a second source in the first one's schema, and notes on how it was read.

    It goes through the first one's `preparation`, which may derive its target and weight, and filter it.
    """
    if not raw.rows:
        raise _no_labelled_rows(raw, schema)
    preparation = preparation or Preparation()
    if schema.target not in preparation.program.derived:
        find_column(schema.target, raw.columns, raw.title)
    # A saved model's own derivations come first: the spec that scores it need not repeat them.
    prepared = preparation.program.derived.keys() - schema.program.derived.keys()
    own = replace(schema, columns=tuple(c for c in schema.columns if c.name not in prepared))
    others = replace(schema, columns=tuple(c for c in schema.columns if c.name in prepared))
    names = [schema.target, weight_name or "", *(column.name for column in others.columns)]
    parser = _RowParser(raw, others, None, preparation.needed_for(names))
    parsed = {field.name: field for field in (*parser.parse(raw), *_RowParser(raw, own, None).parse(raw))}
    fields = [*(parsed.pop(column.name) for column in schema.columns), *parsed.values()]
    passes = np.ones(raw.rows, np.bool_)
    for truth in parser.conditions:
        passes &= truth == TRUE
    if not passes.any():
        raise KimbalError(f"`where` leaves no rows of {raw.title}", "loosen it, or test on other rows")
    y = np.where(passes, _read_classes(raw, schema, missing, parser, passes), np.nan)
    if not (known := ~np.isnan(y)).any():
        raise _no_labelled_rows(raw, schema)
    rows, notes = np.flatnonzero(known), _row_notes(fields, raw)
    X = stack_columns(
        [replace(f, cells=f.cells[rows]) for f in fields[: len(schema.columns)]], len(rows), raw, rows
    )
    if parser.conditions:
        notes.append(f"`where` keeps {np.count_nonzero(passes):,} of {pluralize(raw.rows, 'row')}.")
    derived = prepared | schema.program.derived.keys()
    passes[find_empty_rows([field for field in fields if field.name not in derived])] = False
    if unlabelled := np.count_nonzero(passes & ~known):
        notes.append(f"Left out {pluralize(int(unlabelled), 'row')} with no class.")
    weight = None
    if weight_name:
        is_derived = weight_name in parser.derived
        field = parser.derive(Column(weight_name)) if is_derived else _weight_field(raw, weight_name, missing)
        weight = read_weights(field, np.fmax(y, -1), raw, None)[known]
    return Table.of(X, y[known], schema, weight), [f"In {raw.title}: {note}" for note in (*raw.notes, *notes)]


def read_known_classes(raw: RawTable, schema: Schema, missing: Sequence[str] | None) -> np.ndarray:
    """Each row's class as int32, or -1 if it has none; all -1 if the source lacks the target."""
    if not match_columns([schema.target], raw.columns, raw.title):
        return np.full(raw.rows, -1, np.int32)
    labels = replace(schema, columns=(), derivations=(), inputs=())
    y = _read_classes(raw, labels, missing, _RowParser(raw, labels, None), np.ones(raw.rows, np.bool_))
    return np.nan_to_num(y, nan=-1).astype(np.int32)


def _no_labelled_rows(raw: RawTable, schema: Schema) -> KimbalError:
    return KimbalError(
        f"{raw.title} has no row with a `{schema.target}`", "test on rows whose class is known"
    )


def _read_classes(
    raw: RawTable, schema: Schema, missing: Sequence[str] | None, parser: "_RowParser", passes: np.ndarray
) -> np.ndarray:
    """Each row's class, or NaN. One that training lacked is an error in the rows that `passes` marks."""
    if schema.target in parser.derived:
        target = Column(schema.target, schema.classes)
        labels = parser.derive(target)
        unseen = parser.derive(target, passes).unseen if labels.unseen else None
    else:
        array = raw.columns[name := find_column(schema.target, raw.columns, raw.title)]
        words = missing_words(schema.missing) | MissingValues(missing, raw.columns, raw.title).given(name)
        if schema.missing is None:
            words |= set(filter(means_no_label, Cells(array, words).distinct.texts))
        target = Column(schema.target, schema.classes, format=ColumnFormat(missing=tuple(words)))
        labels = parse_column(target, array)
        unseen = (
            parse_column(target, array.take(from_numpy(np.flatnonzero(passes)))).unseen
            if labels.unseen
            else None
        )
    if unseen:
        raise KimbalError(
            f"{raw.title} has the class `{unseen.text}`, which the training data lacks",
            suggest(unseen.text, schema.classes, "leave the cell empty if the class is not known yet"),
        )
    return labels.cells


def _weight_field(raw: RawTable, name: str, missing: Sequence[str] | None) -> Field:
    if not (found := match_columns([name], raw.columns, raw.title).get(name)):
        raise KimbalError(f"{raw.title} lacks the weight `{name}`", "add it, with 1 where rows count alike")
    words = MissingValues(missing, raw.columns, raw.title).words(found)
    return read_numbers(found, raw.columns[found], words, raw.style)


class _RowParser:
    """Parses one source's batches as a schema's columns, and computes the derived ones.

    After `parse`, `conditions` holds the batch's result for each `where` of the `preparation`.
    """

    def __init__(
        self,
        raw: RawTable,
        schema: Schema,
        missing: Sequence[str] | None,
        preparation: Preparation | None = None,
    ) -> None:
        self._columns, self._preparation = schema.columns, preparation or Preparation.of(schema)
        self.derived = self._preparation.program.derived
        plain = [column for column in schema.columns if column.name not in self.derived]
        # An input is parsed a second time only if its categories are not those of the feature.
        inputs = [column for column in self._preparation.widened_inputs if column not in plain]
        self._n_plain = len(plain)
        self._parsers = _parsers(raw, replace(schema, columns=(*plain, *inputs)), missing)
        self._values: dict[str, np.ndarray] = {}
        self.conditions: list[np.ndarray] = []

    def parse(self, raw: RawTable) -> list[Field]:
        """The schema's columns and then, for their notes, the other columns that were read."""
        parsed = [parser.parse(raw) for parser in self._parsers]
        if not self._preparation.steps:
            return parsed
        arrays = {parser.column.name: raw.columns[parser.name] for parser in self._parsers}
        self._values, self.conditions = self._preparation.run({f.name: f for f in parsed}, arrays, raw.rows)
        plain = {field.name: field for field in parsed[: self._n_plain]}
        others = [
            replace(field, unseen=None) if OTHER_CATEGORY in (field.categories or ()) else field
            for field in parsed[self._n_plain :]
            if field.name not in plain
        ]
        return [*(plain.get(column.name) or self.derive(column) for column in self._columns), *others]

    def derive(self, column: Column, rows: np.ndarray | slice = slice(None)) -> Field:
        """A derived column of the last batch."""
        return conform_derived(column, self.derived[column.name], self._values[column.name][rows])


def _parsers(raw: RawTable, schema: Schema, missing: Sequence[str] | None) -> list["_ColumnParser"]:
    found = match_columns((column.name for column in schema.columns), raw.columns, raw.title)
    if absent := list(dict.fromkeys(column.name for column in schema.columns if column.name not in found)):
        raise KimbalError(
            f"{raw.title} lacks {pluralize(len(absent), 'column')} that the model uses: "
            f"{format_names(absent)}",
            "give the columns that it was trained on, under the same names; a cell may be empty",
        )
    given = MissingValues(missing, raw.columns, raw.title)
    return [
        _ColumnParser(column, format, found[column.name], raw, schema, given)
        for column, format in zip(schema.columns, schema.formats, strict=True)
    ]


class _ColumnParser:
    """A column's record under one source's dialect and flags, for all of that source's batches."""

    def __init__(
        self,
        column: Column,
        format: ColumnFormat,
        name: str,
        raw: RawTable,
        schema: Schema,
        given: MissingValues,
    ) -> None:
        self.name, self.is_first_batch, self.has_record = name, True, column.format is not None
        style, self.trained = raw.style, format if self.has_record else ColumnFormat()
        has_other_dialect = not raw.typed and style.mark not in (None, schema.decimal or ".")
        mark = style.mark if style.mark_given or has_other_dialect else format.decimal or style.mark
        self.dialect_mark, self.is_mark_settled = style.mark and mark, style.mark_given
        # Programs that write decimal commas separate cells in another way.
        self.is_dialect_sure = style.is_comma_separated and mark == "."
        order = style.dates or format.date_order or schema.dates
        if (mark, order) != (format.decimal, format.date_order):
            format = replace(format, decimal=mark, date_order=order)
        self.format = format
        self.column = column if format is column.format else replace(column, format=format)
        self.plain_first = mark == "," and style.mark == "." and "thousands" not in dict(format.notations)
        self.missing = missing_words_of(self.column)
        if given.general is not None:
            self.missing = self.missing - missing_words(schema.missing) | {""}
        self.missing |= given.given(name)

    def parse(self, raw: RawTable) -> Field:
        cells, notes = Cells(raw.columns[self.name], self.missing), list[str]()
        is_numeric = not (self.column.categories or self.column.order or self.column.is_date)
        if self.is_first_batch and self.column.is_date and not (raw.typed and self.format.date_order):
            notes = self._take_date_order(cells, raw.title)
        if is_numeric and not self.is_mark_settled and cells.type == "text":
            notes = self._take_decimal_mark(cells, raw.title)
        column = self.column
        if is_numeric and not self.has_record:
            column = replace(column, format=self._format_without_record(cells))
        field = parse_cells(column, cells, raw.title, self.plain_first)
        field.require_one_reading()
        if self.is_first_batch and field.unparseable:
            self._require_same_kind(field, cells, raw.title)
        self.is_first_batch &= not raw.rows
        return replace(field, notes=(*notes, *field.notes)) if notes else field

    def _take_decimal_mark(self, cells: Cells, title: str) -> list[str]:
        """Settle the column's mark on the first batch that has one. None refuses ambiguous cells."""
        plain = cells.plain_numbers
        if plain and (plain.mark is None or plain.mark == self.dialect_mark == self.trained.decimal):
            return []
        evidence = DecimalEvidence(cells, self.column.unit)
        if not evidence.lead and not evidence.is_ambiguous.any():
            return []
        mark = evidence.choose(self.trained, self.dialect_mark, self.is_dialect_sure)
        self.is_mark_settled, self.format = True, replace(self.format, decimal=mark)
        self.column = replace(self.column, format=self.format)
        if mark is None or self.trained.decimal in (None, mark) or not evidence.is_ambiguous.any():
            return []
        example, name = cells.distinct.example(evidence.is_ambiguous), "point" if mark == "." else "comma"
        return [
            f"In `{self.column.name}` of {title}, cells such as `{example}` are read with a decimal {name}, "
            "unlike training's. `decimal=` names the mark."
        ]

    def _take_date_order(self, cells: Cells, title: str) -> list[str]:
        """The order of dates is part of a file's dialect: its first rows may show another than training's."""
        if cells.type not in ("text", "number") or cells.iso_days is not None:
            return []
        trained, order = self.format.date_order, cells.dates.infer_order(self.format.date_order)
        if order in (None, trained):
            return []
        self.column = replace(self.column, format=replace(self.format, date_order=order))
        note = (
            f"The dates in `{self.column.name}` of {title} are read as {order}, since {trained} does not fit."
        )
        return [note] if trained else []

    def _format_without_record(self, cells: Cells) -> ColumnFormat:
        """Release 0.1.0 kept no record of flags and durations, and knew them by the new cells."""
        if cells.type == "duration":
            return replace(self.format, storage="duration")
        if cells.type != "text" or cells.plain_numbers:
            return self.format
        words = {text.lower() for text in cells.distinct.texts if text not in cells.missing}
        return replace(self.format, is_flag=words <= {*BOOLEAN_WORDS, "0", "1"})

    def _require_same_kind(self, field: Field, cells: Cells, title: str) -> None:
        """Refuse a column that starts with mostly other things than training had, such as another unit."""
        distinct, known = cells.distinct, self.format.stray_words
        n_parsed = len(cells) - field.missing
        if n_parsed and len(known) == MAX_STRAY_WORDS:
            return  # Training had more words than its record holds.
        is_parsed = np.zeros(len(distinct.values) + 1, np.bool_)
        is_parsed[distinct.codes[~np.isnan(field.cells)]] = True
        unread = np.flatnonzero(~is_parsed[:-1] & ~cells.is_missing)
        missing_numbers = {parse_plain_number(word) for word in cells.missing} - {None}
        counts = {
            text: count
            for text, count in zip(distinct.texts_at(unread), distinct.counts[unread], strict=True)
            if not (text in known or is_missing_marker(text) or parse_plain_number(text) in missing_numbers)
        }
        n_unread = sum(counts.values())
        if not counts or (n_parsed and are_stray(list(counts), n_unread / (n_unread + n_parsed))):
            return
        example = next(iter(counts))
        found = "dates" if is_date(example) else f"`{example[:40]}`"
        raise KimbalError(*mismatch(self.column, title, found))
