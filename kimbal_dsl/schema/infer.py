"""Type inference: decides once what a raw column holds, as a Column with its format."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kimbal_dsl.io.raw import DEFAULT_STYLE, CellDialect
from kimbal_dsl.parsing import codes
from kimbal_dsl.parsing.cells import Cells
from kimbal_dsl.parsing.dates import MAX_SERIAL, is_date
from kimbal_dsl.parsing.spelling import CLOCK, LARGEST_EXACT, parse_measure
from kimbal_dsl.schema.apply import missing_words_of, parse_cells
from kimbal_dsl.schema.fields import Field
from kimbal_dsl.schema.hints import Hints
from kimbal_dsl.schema.infer_categories import infer_categories
from kimbal_dsl.schema.infer_numbers import NumberProfile, infer_plain_numbers, infer_typed_numbers
from kimbal_dsl.schema.inference import Inference, base_format, stray_words
from kimbal_dsl.table import Column, DateForm

# A spreadsheet's day number for 1950. Smaller numbers under a date's name are taken for counts of days.
_MIN_LATEST_SERIAL = 18_264
# Smaller numbers under a postcode's name are flags and counts, as in `has_zip`.
_MIN_LARGEST_POSTCODE = 100
# Years of two digits run from 1969 to 2068. These are the days on which 1979 and 2059 begin.
_FIRST_DECADE_END = 3_287
_LAST_DECADE_START = 32_507
_ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?")


def read_field(name: str, array: pa.ChunkedArray, missing: frozenset[str], hints: Hints) -> Field:
    """Infer a column's record, and apply it to the same cells."""
    cells = Cells(array, missing)
    return _applied(infer_column(name, cells, hints), cells)


def read_categories(name: str, array: pa.ChunkedArray, missing: frozenset[str]) -> Field:
    """A column that is known to hold categories, in sorted order."""
    return read_field(name, array, missing, Hints("target"))


def read_numbers(
    name: str, array: pa.ChunkedArray, missing: frozenset[str], style: CellDialect = DEFAULT_STYLE
) -> Field:
    """A column that should hold numbers or dates. It is categorical if it holds much other text."""
    cells = Cells(array, missing)
    inference = infer_column(name, cells, Hints("numeric", style=style))
    is_text = inference.column.format and inference.column.format.stray_words and not inference.column.is_date
    if is_text and not NumberProfile(cells).is_readable():
        inference = infer_categories(name, cells, Hints("categorical"))
    return _applied(inference, cells)


def _applied(inference: Inference, cells: Cells) -> Field:
    column = inference.column
    if column.categories or column.order:
        cells = cells.with_missing(missing_words_of(column))
    field = parse_cells(column, cells)
    if not (inference.error or inference.notes or inference.declared):
        return field
    error, notes = inference.error or field.error, inference.notes + field.notes
    return replace(field, error=error, notes=notes, declared=inference.declared)


def infer_column(name: str, cells: Cells, hints: Hints) -> Inference:
    """A column's kind and format. What the user asks for wins, then a declared type, then the values."""
    if hints.kind not in (None, "numeric"):
        return infer_categories(name, cells, hints)
    inference = _infer_by_values(name, cells, hints)
    column = inference.column
    is_bare_number = not (column.categories or column.order or column.is_date or column.unit)
    if hints.use_name and not hints.kind and is_bare_number and cells.type in ("text", "number"):
        return _infer_by_name(column, cells, hints) or inference
    return inference


def _infer_by_values(name: str, cells: Cells, hints: Hints) -> Inference:
    is_numeric, is_dictionary = hints.kind == "numeric", pa.types.is_dictionary(cells.array.type)
    if cells.type == "timestamp":
        return Inference(Column(name, is_date=True, format=base_format(cells)))
    if cells.type in ("duration", "time"):
        return Inference(Column(name, unit=CLOCK if cells.type == "time" else "", format=base_format(cells)))
    if cells.type == "number":
        are_keys = pa.types.is_integer(cells.array.type) or pa.types.is_decimal(cells.array.type)
        if is_numeric or not (are_keys and _too_long(cells.typed_values)):
            return infer_typed_numbers(name, cells)
    if cells.type == "boolean" and is_numeric:
        return infer_typed_numbers(name, cells)
    if not is_numeric and (cells.type != "text" or (is_dictionary and hints.typed)):
        return infer_categories(name, cells, hints)

    plain = cells.plain_numbers if is_numeric or not hints.typed else None
    if plain and plain.mark in (None, hints.style.mark):
        is_doubtful = plain.may_be_codes or _too_long(plain.values)
        if is_numeric or not is_doubtful:
            return infer_plain_numbers(name, cells, plain, hints.style)
    if inference := _infer_dates(name, cells, hints.style):
        return inference
    if is_numeric:
        return NumberProfile(cells).infer(name, hints.style, forced=True)
    sample = set(cells.distinct.sample) - cells.missing
    if 10 * sum(bool(re.search(r"\d", text) and parse_measure(text)) for text in sample) <= len(sample):
        return infer_categories(name, cells, hints)
    profile = NumberProfile(cells)
    are_codes, notes = profile.judge_codes(name, hints.typed)
    if not are_codes and profile.are_measurements():
        return profile.infer(name, hints.style).with_notes(notes)
    inference = infer_categories(name, cells, hints)
    if inference.column.order:
        return inference
    return inference.with_notes(notes if are_codes else profile.unreadable_notes(name))


def _too_long(numbers: np.ndarray) -> bool:
    """Whether floats would merge some of these whole numbers."""
    return bool(max(np.fmax.reduce(numbers, initial=0), -np.fmin.reduce(numbers, initial=0)) >= LARGEST_EXACT)


def _infer_by_name(column: Column, cells: Cells, hints: Hints) -> Inference | None:
    """Numbers that are postcodes or dates, which only their column's name can show."""
    name = column.name
    is_postcode = codes.is_postcode_name(name)
    if not is_postcode and not codes.is_date_name(name):
        return None
    numbers = parse_cells(column, cells).cells
    largest, fix = np.fmax.reduce(numbers), "If they are numbers, name it in `numeric=`."
    if is_postcode and largest >= _MIN_LARGEST_POSTCODE:
        note = f"`{name}` is read as codes, because of its name. {fix}"
        return infer_categories(name, cells, hints).with_notes((note,))
    if is_postcode or not largest > _MIN_LATEST_SERIAL:
        return None
    is_serial = largest < MAX_SERIAL
    all_dates = cells.distinct.counts[cells.dates.is_date].sum() >= np.count_nonzero(~np.isnan(numbers))
    if not all_dates or is_serial != (np.fmin.reduce(numbers) < MAX_SERIAL):
        return None
    note = f"`{name}` is read as dates, because of its name. {fix}"
    return _dates(name, cells, hints.style, "serial" if is_serial else "digits").with_notes((note,))


def _infer_dates(name: str, cells: Cells, style: CellDialect) -> Inference | None:
    """A date column, if all but a few cells are dates written as text."""
    if cells.iso_days is not None and not np.isnan(cells.iso_days).all():
        format = base_format(cells, date_form="iso", date_order=style.dates)
        return Inference(Column(name, is_date=True, format=format))
    distinct = cells.distinct
    if not any(is_date(text) for text in distinct.sample if text not in cells.missing):
        return None
    dates = cells.dates
    is_other = ~dates.is_date & ~dates.is_missing
    rows = distinct.counts[~dates.is_missing].sum()
    if distinct.counts[is_other].sum() > max(0.1 * rows, rows > 4):
        return None
    texts = distinct.texts_at(np.flatnonzero(dates.is_date))
    if 2 * sum(text.isdigit() for text in texts) > len(texts):
        return None
    return _dates(name, cells, style, "iso" if all(map(_ISO_TIMESTAMP.fullmatch, texts)) else "text")


def _dates(name: str, cells: Cells, style: CellDialect, form: DateForm) -> Inference:
    distinct, dates, error = cells.distinct, cells.dates, None
    order = dates.infer_order(style.dates)
    if not dates.fitting_orders():
        examples = [distinct.example(dates.is_date & np.isnan(dates.values(key))) for key in ("mdy", "dmy")]
        error = (
            f"the dates in `{name}` are in several orders, as in `{examples[0]}` and `{examples[1]}`",
            "write them all in one form, such as 2024-03-31",
        )
    elif form == "digits" and "ymd" in dates.fitting_orders():
        order = "ymd"  # Digits with the year first read alike in every order.
    error = error or _century_error(name, cells, order)
    words = stray_words(distinct, ~dates.is_date & ~cells.is_missing)
    format = base_format(cells, date_form=form, date_order=order, stray_words=words)
    return Inference(Column(name, is_date=True, format=format), error=error)


def _century_error(name: str, cells: Cells, order: str | None) -> tuple[str, str] | None:
    """Years of two digits at both ends of their range, as dates of birth have, are out of order."""
    days = cells.dates.values(order)
    is_late = days >= _LAST_DECADE_START
    if not is_late.any() or not (days < _FIRST_DECADE_END).any():
        return None
    if re.search(r"\d{4}", example := cells.distinct.example(is_late)):
        return None
    return f"the dates in `{name}`, such as `{example}`, do not show their century", "write years in full"
