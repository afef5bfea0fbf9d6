"""Applies a column's record to raw cells: those of training, of a test file, or of rows to predict.

A cell's value depends on that cell and the record alone, never on the cells round it.
"""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.parsing.arrow import take_or_nan
from kimbal_dsl.parsing.categories import category_codes
from kimbal_dsl.parsing.cells import Cells
from kimbal_dsl.parsing.dates import SECONDS_PER_DAY
from kimbal_dsl.parsing.distinct import Distinct
from kimbal_dsl.parsing.numerals import currencies_in
from kimbal_dsl.parsing.precision import restore_decimals
from kimbal_dsl.parsing.spelling import BOOLEAN_WORDS, CLOCK, DecimalMark, parse_plain_number, text_of
from kimbal_dsl.schema.fields import Field, UnreadCells
from kimbal_dsl.table import Column, ColumnFormat

# As pandas and Python write a duration: `2 days 01:30:00` or `1:30:00`.
_DURATION = re.compile(r"(?=.)(?:(-?\d+(?:\.\d+)?) days?,? ?)?(?:\+?(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
_TYPE_NAMES = {"timestamp": "dates", "duration": "durations", "time": "times of day", "boolean": "booleans"}
# float32 holds codes up to this exactly, in half the memory.
_MAX_FLOAT32_CODE = 2**24
_DEFAULT_FORMAT = ColumnFormat()


def parse_column(column: Column, array: pa.ChunkedArray) -> Field:
    """An Arrow column as `column`'s record says, for a source with no dialect of its own."""
    return parse_cells(column, Cells(array, missing_words_of(column)))


def missing_words_of(column: Column) -> frozenset[str]:
    """The words that are missing in this column. None of its categories is one."""
    words = frozenset((column.format or _DEFAULT_FORMAT).missing)
    return words.difference(column.order or column.categories or ()) | {""}


def parse_cells(column: Column, cells: Cells, source: str = "the rows", plain_first: bool = False) -> Field:
    """The cells as floats. What cannot be read alike is counted in the Field, or is its `error`.

    With `plain_first`, a plain number such as `1.125` has a decimal point, whatever the record's mark.
    """
    format = column.format or _DEFAULT_FORMAT
    if categories := column.order or column.categories:
        return _parse_categories(column, categories, cells)
    if cells.array.null_count == len(cells):
        return Field(column, np.full(len(cells), np.nan))
    if column.is_date:
        return _parse_dates(column, format.date_order, cells, source)
    if format.storage == "duration":
        return _parse_durations(column, cells, source)
    if cells.type != "text":
        field = _parse_typed_numbers(column, cells, source)
    elif (plain := cells.plain_numbers) and plain.mark in (None, format.decimal):
        field = Field(column, cells.mask_missing_numbers(plain.values, plain.mark))
    else:
        field = _parse_formatted_numbers(column, format, cells, source, plain_first)
    if column.unit == "%" and not field.error and (example := _bare_percentage(field, cells)):
        fix = "write the % sign, or a fraction such as 0.12"
        return replace(field, error=mismatch(column, source, f"`{example}`", fix))
    restored = restore_decimals(field.cells, format.decimals)
    return field if restored is field.cells else replace(field, cells=restored)


def mismatch(
    column: Column, source: str, found: str, fix: str = "write those there, or leave the cells empty"
) -> tuple[str, str]:
    """The cause and the fix where new cells are of another kind than training's."""
    if column.is_date:
        held = "dates"
    elif column.format and column.format.storage == "duration":
        held = "durations"
    else:
        held = {"": "numbers", "%": "percentages"}.get(column.unit, f"numbers in {column.unit}")
    return f"`{column.name}` held {held} in training, but in {source} it has {found}", fix


def _unread(distinct: Distinct, is_unread: np.ndarray) -> UnreadCells | None:
    if not is_unread.any():
        return None
    rows = np.flatnonzero(np.append(is_unread, False)[distinct.codes])
    return UnreadCells(int(rows[0]), distinct.texts_at(distinct.codes[rows[:1]])[0], len(rows))


def _refused(column: Column, cells: Cells, error: tuple[str, str]) -> Field:
    return Field(column, np.full(len(cells), np.nan), error=error)


def _parse_categories(column: Column, categories: tuple[str, ...], cells: Cells) -> Field:
    spellings = dict(column.format.spellings if column.format else ())
    codes = category_codes(cells.distinct, categories, spellings, cells.missing)
    unseen = _unread(cells.distinct, codes < 0)
    if column.order:
        codes[codes < 0] = np.nan
    dtype = np.float32 if len(categories) < _MAX_FLOAT32_CODE else np.float64
    return Field(column, take_or_nan(codes, cells.distinct.codes, dtype), unseen=unseen)


def _parse_typed_numbers(column: Column, cells: Cells, source: str) -> Field:
    values = cells.typed_values
    if cells.type == "number":
        return Field(column, cells.mask_missing_numbers(values))
    if cells.type == "boolean":
        return Field(column, values, notes=(_flag_note(column),))
    if cells.type == "time" and column.unit == CLOCK:
        return Field(column, values, notes=(_clock_note(column),))
    if cells.type == "duration" and column.unit.startswith("day"):
        return Field(column, values)
    return _refused(column, cells, mismatch(column, source, _TYPE_NAMES[cells.type]))


def _parse_formatted_numbers(
    column: Column, format: ColumnFormat, cells: Cells, source: str, plain_first: bool
) -> Field:
    distinct, numerals, name = cells.distinct, cells.numerals, column.name
    values, is_number = numerals.values(column.unit, format.decimal), numerals.is_number(column.unit)
    if plain_first:
        values = np.where(numerals.is_plain(), numerals.point, values)
    is_word, notes = ~is_number & ~cells.is_missing, []
    if (is_limit := numerals.is_limit & is_number).any():
        notes.append(f"In `{name}`, a limit such as `{distinct.example(is_limit)}` is read as its number.")
    for is_reinterpreted in (numerals.is_multiplied(column.unit), _has_other_mark(cells, format.decimal)):
        if (shown := is_reinterpreted & is_number).any():
            notes.append(f"In `{name}`, `{distinct.example(shown)}` is read as {text_of(values[shown][0])}.")
    if column.unit == CLOCK:
        notes.append(_clock_note(column))
    if format.is_flag and is_word.any():
        words = np.flatnonzero(is_word)
        values[words] = [float(BOOLEAN_WORDS.get(text.lower(), "nan")) for text in distinct.texts_at(words)]
        is_word[words] = np.isnan(values[words])
        notes += [] if is_word[words].all() else [_flag_note(column)]
    values = take_or_nan(cells.mask_missing_numbers(values, format.decimal), distinct.codes)
    error = _number_error(column, format, cells, source)
    return Field(column, values, _unread(distinct, is_word), error=error, notes=tuple(notes))


def _has_other_mark(cells: Cells, mark: DecimalMark | None) -> np.ndarray:
    """The mask of the values that cannot be read with `mark`, leaving plain numbers aside."""
    numerals = cells.numerals
    return np.isnan(numerals.comma if mark == "," else numerals.point) & ~numerals.is_plain() & bool(mark)


def _number_error(column: Column, format: ColumnFormat, cells: Cells, source: str) -> tuple[str, str] | None:
    numerals = cells.numerals
    if column.unit != "%" and numerals.is_percent.any():
        fix = "write them as in training, without the % sign: 12% as either 12 or 0.12"
        return mismatch(column, source, "percentages", fix)
    trained = currencies_in(dict(format.notations).get("currency", ""))
    if len(currencies := numerals.currencies | trained) > 1:
        cause = f"`{column.name}` mixes the currencies {format_names(sorted(currencies))}"
        return cause + (f" in training and {source}" if trained - numerals.currencies else ""), (
            "convert them all to one"
        )
    if format.decimal is None and (is_ambiguous := numerals.is_ambiguous(column.unit)).any():
        readings = " or ".join(
            text_of(reading[is_ambiguous][0]) for reading in (numerals.point, numerals.comma)
        )
        return (
            f"`{cells.distinct.example(is_ambiguous)}` in `{column.name}` could be {readings}",
            "name the decimal mark with `decimal=point` or `decimal=comma`; in a frame, use a numeric type",
        )
    return None


def _bare_percentage(field: Field, cells: Cells) -> str | None:
    """A number such as 12 among percentages, which may mean 12% or 1200%."""
    is_large = np.abs(field.cells) > 1
    if is_large.any() and cells.type == "text":
        is_large &= ~np.append(cells.numerals.is_percent, False)[cells.distinct.codes]
    return text_of(field.cells[is_large.argmax()]) if is_large.any() else None


def _flag_note(column: Column) -> str:
    return f"In `{column.name}`, yes and true are read as 1, and no and false as 0."


def _clock_note(column: Column) -> str:
    return f"In `{column.name}`, times are read as hours: `08:30` is 8.5."


def _parse_durations(column: Column, cells: Cells, source: str) -> Field:
    """Durations in days. A bare number is refused, since it may count seconds as well as days."""
    if cells.type == "duration":
        return Field(column, cells.typed_values)
    distinct = cells.distinct
    if any(parse_plain_number(text) is not None for text in distinct.texts if text not in cells.missing):
        fix = "give it a duration type, or write text such as `2 days 01:30:00`"
        return _refused(column, cells, mismatch(column, source, "numbers without a unit", fix))
    days = np.full(len(distinct.texts), np.nan)
    for position, text in enumerate(distinct.texts):
        if text not in cells.missing and (found := _DURATION.fullmatch(text)):
            whole_days, hours, minutes, seconds = map(float, found.groups("0"))
            seconds += SECONDS_PER_DAY * whole_days + 3600 * hours + 60 * minutes
            days[position] = round(seconds, 9) / SECONDS_PER_DAY
    unparseable = _unread(distinct, np.isnan(days) & ~cells.is_missing)
    return Field(column, take_or_nan(days, distinct.codes), unparseable)


def _parse_dates(column: Column, order: str | None, cells: Cells, source: str) -> Field:
    if cells.type not in ("text", "number", "timestamp"):
        return _refused(column, cells, mismatch(column, source, _TYPE_NAMES[cells.type]))
    if (days := cells.typed_values if cells.type == "timestamp" else cells.iso_days) is not None:
        return Field(column, cells.mask_missing_days(days))
    distinct, dates, error = cells.distinct, cells.dates, None
    days = dates.values(order)
    if not order and dates.is_ambiguous.any():
        error = (
            f"the dates in `{column.name}`, such as `{distinct.example(dates.is_ambiguous)}`, "
            "could have the day or the month first",
            "say which with `dates=dmy` or `dates=mdy`, or `dates=ymd` if the year is first; "
            "in a frame, give the column a date type",
        )
    elif (in_other_order := dates.is_date & np.isnan(days)).any():
        error = (
            f"the dates in `{column.name}` are read as {order}, "
            f"but {source} has `{distinct.example(in_other_order)}`",
            "write them all in one form, such as 2024-03-31, or name their order with `dates=`",
        )
    unparseable = _unread(distinct, ~dates.is_date & ~dates.is_missing)
    return Field(column, take_or_nan(cells.mask_missing_days(days), distinct.codes), unparseable, error=error)
