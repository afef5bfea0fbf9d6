"""Decides what a raw column holds, and turns it into numbers, dates or category codes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.io.raw import USUAL, Style
from kimbal_dsl.parsing import codes, dates
from kimbal_dsl.parsing.arrow import floats_of, is_text, looked_up
from kimbal_dsl.parsing.distinct import Distinct
from kimbal_dsl.parsing.numerals import MANY_NUMBERS, Numerals, plain_numbers
from kimbal_dsl.parsing.spelling import CLOCK, LARGEST_EXACT, measure_in, number_in, text_of
from kimbal_dsl.table import ColumnFormat

NUMERIC, CATEGORICAL, DATE = "numeric", "categorical", "date"


@dataclass(frozen=True)
class Stray:
    """The first of `count` cells that were read as missing, being no number or date."""

    row: int
    text: str
    count: int

    def note(self, name: str, kind: str, place: str) -> str:
        held = "dates" if kind == DATE else "numbers"
        return (
            f"`{name}` holds {held}, but {place} has `{self.text[:40]}`: "
            f"{pluralize(self.count, 'such cell')} read as missing. "
            "If it means a value, write that instead."
        )


@dataclass(frozen=True, eq=False)
class Field:
    """One column. `cells` are numbers, days since 1970, or positions in `categories`, and NaN if missing.

    `merged` holds spellings that were read as another. `doubt` is the cause and the fix where the cells could
    be read in two ways, which matters only if the column is used. `remarks` tell of choices that were made.
    `order` is that of day, month and year, where the dates show it.
    """

    name: str
    kind: str
    cells: np.ndarray
    categories: tuple[str, ...] | None = None
    stray: Stray | None = None
    merged: tuple[tuple[str, str], ...] = ()
    doubt: tuple[str, str] | None = None
    unit: str = ""
    remarks: tuple[str, ...] = ()
    order: str | None = None
    ordered: bool = False
    format: ColumnFormat | None = None

    def require_one_reading(self) -> None:
        if self.doubt:
            raise KimbalError(*self.doubt)

    @cached_property
    def missing(self) -> int:
        return int(np.count_nonzero(np.isnan(self.cells)))

    def take(self, rows: np.ndarray) -> Self:
        """These rows, with only the categories that they hold."""
        cells = self.cells[rows]
        if self.categories is None:
            return replace(self, cells=cells)
        present = ~np.isnan(cells)
        held, cells[present] = np.unique(cells[present], return_inverse=True)
        return replace(self, cells=cells, categories=tuple(self.categories[int(code)] for code in held))


def read_field(
    name: str, column: pa.ChunkedArray, missing: frozenset[str], typed: bool = False, style: Style = USUAL
) -> Field:
    """The column as whatever it turns out to hold. See `RawTable` for `typed`."""
    field = None if typed and is_text(column) else _read_directly(name, column, missing, style, padded=False)
    if field and (pa.types.is_floating(column.type) or not _too_long(field.cells)):
        return field
    cells = Distinct.of(column)
    if not (is_text(column) or (pa.types.is_dictionary(column.type) and not typed)):
        return _categorical(name, cells, missing)
    if not re.search(r"\d", "".join(cells.sample)):
        return _categorical(name, cells, missing)
    if field := _as_dates(name, cells, missing, style):
        return field
    if 10 * sum(map(bool, map(measure_in, cells.sample))) <= len(set(cells.sample) - missing):
        return _categorical(name, cells, missing)
    numerals = Numerals(cells, missing)
    is_code, remarks = _are_codes(name, cells, numerals, typed)
    if not is_code and numerals.are_measurements():
        field = _as_numbers(name, cells, numerals, missing, style)
        return replace(field, remarks=(*remarks, *field.remarks))
    if not is_code:
        remarks = _unreadable(name, numerals)
    return replace(_categorical(name, cells, missing), remarks=remarks)


def read_categories(
    name: str, column: pa.ChunkedArray, missing: frozenset[str], *, exact: bool = False
) -> Field:
    """The column as categories. Unless `exact`, those that differ only in letter case are one."""
    return _categorical(name, Distinct.of(column), missing, exact)


def read_numbers(
    name: str,
    column: pa.ChunkedArray,
    missing: frozenset[str],
    style: Style = USUAL,
    unit: str | None = "",
    *,
    insist: bool = False,
) -> Field:
    """A column that is known to hold numbers or dates. Unless `insist`, plain text stays categorical.

    Numbers may have the `unit`, or their commonest if that is None.
    """
    if field := _read_directly(name, column, missing, style, padded=True):
        return field
    cells = Distinct.of(column)
    if field := _as_dates(name, cells, missing, style):
        return field
    numerals = Numerals(cells, missing, unit)
    if insist or numerals.are_readable():
        return _as_numbers(name, cells, numerals, missing, style)
    return replace(_categorical(name, cells, missing), stray=_stray(cells, numerals.is_word))


def numbers_as_dates(field: Field, order: str | None) -> Field | None:
    """A field of numbers such as 20240331, or of a spreadsheet's day numbers, as the dates that they are."""
    if not (found := dates.numbered(field.name, field.cells, order)):
        return None
    return replace(field, kind=DATE, cells=found.days, doubt=found.doubt, remarks=(), order=found.order)


def recode(cells: np.ndarray, values: Sequence[float] | np.ndarray) -> np.ndarray:
    """The value for each category code, with NaN left as it is."""
    return looked_up(values, np.fmax(cells, -1).astype(np.intp))


def _categorical(name: str, cells: Distinct, missing: frozenset[str], exact: bool = False) -> Field:
    places, categories, merged = cells.categories(missing, exact)
    return Field(name, CATEGORICAL, places, categories, merged=tuple(merged.items()))


def _too_long(numbers: np.ndarray) -> bool:
    return bool((np.abs(numbers) >= LARGEST_EXACT).any())


def _are_codes(name: str, cells: Distinct, numerals: Numerals, typed: bool) -> tuple[bool, tuple[str, ...]]:
    """Whether digits are codes, and a remark if neither their form nor the column's name settled that."""
    digits, padded, named = numerals.is_digits, numerals.is_padded, codes.named_as_codes(name)
    whole = np.array_equal(digits, numerals.is_number)
    if whole and _too_long(numerals.point[digits]):
        return True, ()
    as_text = typed and whole and not numerals.words
    if named and (as_text or padded.any() or re.search(r"\d", "".join(numerals.words))):
        return True, ()
    if as_text and not padded.any() and not numerals.are_many:
        return not any(cells.texts_at(np.flatnonzero(~digits))), ()  # A `?` explains why it is text.
    if named is not None or not whole or not (as_text or padded.any()):
        return False, ()
    is_code = codes.look_like_codes(numerals.point[digits], numerals.counts[digits], padded[digits])
    if not (is_code or padded.any()):
        return False, ()
    example = _first(cells, padded if padded.any() else digits)
    told = f"`{name}` has values such as `{example}`, which are read as"
    if is_code:
        return True, (f"{told} codes. If they are numbers, name it in `numeric=`.",)
    fix = "name it in `categorical=`"
    if typed:
        fix += ", or give it the dtype `category`"
    return False, (f"{told} numbers. If they are codes, {fix}.",)


def _unreadable(name: str, numerals: Numerals) -> tuple[str, ...]:
    if numerals.have_digits <= MANY_NUMBERS or numerals.word_share > 0.75:
        return ()
    examples = format_names(word[:20] for word in numerals.words[:3])
    return (
        f"`{name}` is not read as numbers, since {numerals.word_share:.0%} of it is text such as {examples}. "
        "If it holds numbers, write them in one form, or let `numeric=` read such text as missing.",
    )


def _as_numbers(
    name: str, cells: Distinct, numerals: Numerals, missing: frozenset[str], style: Style
) -> Field:
    """Words become missing."""
    point, comma = numerals.point, numerals.comma
    lead = np.count_nonzero(np.isnan(comma)) - np.count_nonzero(np.isnan(point))
    mark = style.mark if style.mark_given or not lead else "." if lead > 0 else ","
    first, second = (comma, point) if mark == "," else (point, comma)
    values = _without_missing_numbers(np.where(np.isnan(first), second, first), missing)
    unit, doubt, remarks = "%" if numerals.is_percent.any() else numerals.unit, None, []
    if mark is None and (unclear := (point < comma) | (point > comma)).any():
        at = int(unclear.argmax())
        doubt = (
            f"`{_first(cells, unclear)}` in `{name}` could be {text_of(point[at])} or {text_of(comma[at])}",
            "name the decimal mark with `decimal=point` or `decimal=comma`",
        )
    if numerals.is_percent.any() and (bare := ~numerals.is_percent & (np.abs(values) > 1)).any():
        doubt = (
            f"`{name}` mixes percentages such as `{_first(cells, numerals.is_percent)}` "
            f"with plain numbers such as `{_first(cells, bare)}`",
            "write the % sign in all of its cells, or in none",
        )
    if numerals.currencies[1:]:
        doubt = (
            f"`{name}` mixes the currencies {format_names(numerals.currencies)}",
            "convert them all to one",
        )
    if numerals.is_bound.any():
        remarks.append(
            f"In `{name}`, a limit such as `{_first(cells, numerals.is_bound)}` is read as its number."
        )
    if unit == CLOCK:
        remarks.append(f"In `{name}`, times are read as hours: `08:30` is 8.5.")
    stray = _stray(cells, numerals.is_word)
    return Field(name, NUMERIC, looked_up(values, cells.codes), None, stray, (), doubt, unit, tuple(remarks))


def _as_dates(name: str, cells: Distinct, missing: frozenset[str], style: Style) -> Field | None:
    if not (found := dates.written(name, cells, missing, style.dates)):
        return None
    unread, is_word = np.flatnonzero(np.isnan(found.days)), np.zeros(len(found.days), np.bool_)
    is_word[unread] = [text not in missing for text in cells.texts_at(unread)]
    days = _without_missing_days(looked_up(found.days, cells.codes), missing)
    return Field(name, DATE, days, stray=_stray(cells, is_word), doubt=found.doubt, order=found.order)


def _first(cells: Distinct, marked: np.ndarray) -> str:
    return cells.texts_at(np.flatnonzero(marked)[:1])[0][:40]


def _stray(cells: Distinct, is_stray: np.ndarray) -> Stray | None:
    if not is_stray.any():
        return None
    rows = np.flatnonzero(np.append(is_stray, False)[cells.codes])
    return Stray(int(rows[0]), cells.texts_at(cells.codes[rows[:1]])[0], len(rows))


def _without_missing_numbers(cells: np.ndarray, missing: frozenset[str]) -> np.ndarray:
    for word in _with_digits(missing):
        if (number := number_in(word)) is not None:
            cells = np.where(cells == number, np.nan, cells)
    return cells


def _without_missing_days(cells: np.ndarray, missing: frozenset[str]) -> np.ndarray:
    for word in _with_digits(missing):
        for [day] in dates.readings([word]).values():
            cells[cells == day] = np.nan
    return cells


@lru_cache(maxsize=8)
def _with_digits(missing: frozenset[str]) -> list[str]:
    return [word for word in missing if re.search(r"\d|inf", word, re.IGNORECASE)]


def _read_directly(
    name: str, column: pa.ChunkedArray, missing: frozenset[str], style: Style, padded: bool
) -> Field | None:
    """Numbers or dates that Arrow converts unaided."""
    kind, types = column.type, pa.types
    if types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind):
        return Field(name, NUMERIC, _without_missing_numbers(floats_of(column), missing))
    if types.is_timestamp(kind) or types.is_date(kind):
        return Field(name, DATE, _without_missing_days(dates.days_of(column), missing))
    if types.is_duration(kind):
        return Field(name, NUMERIC, dates.days_of(column))
    if not is_text(column):
        return None
    if (numbers := plain_numbers(column, missing, style.mark, padded)) is not None:
        return Field(name, NUMERIC, _without_missing_numbers(numbers, missing))
    with suppress(pa.ArrowInvalid):
        column.slice(0, 16).cast(pa.timestamp("us"))  # A cast is slow to fail, so try a few cells first.
        return _read_directly(name, column.cast(pa.timestamp("us")), missing, style, padded)
    return None
