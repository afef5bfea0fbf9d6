"""Decides what a raw column holds, and turns it into numbers, dates or category codes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import counted
from kimbal_dsl.data.arrays import coded, days_of, floats_of, is_text, looked_up, sorted_keys
from kimbal_dsl.data.dates import date_readings, is_date
from kimbal_dsl.data.raw import LARGEST_EXACT, USUAL, Style, text_of
from kimbal_dsl.data.spelling import PLAIN_NUMBER, decimal_mark, folded, number_in, number_readings

NUMERIC, CATEGORICAL, DATE = "numeric", "categorical", "date"
_WHOLE = re.compile(r"[+-]?\d+", re.ASCII)
_GAP = re.compile(r"n[/.]?a\.?|null|[-–—.]+|#[a-z/0]+[!?]?", re.IGNORECASE)
_MANY_NUMBERS = 20
_CELLS_TRIED = 200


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
            f"{counted(self.count, 'such cell')} read as missing."
        )


@dataclass(frozen=True, eq=False)
class Field:
    """One column. `cells` are numbers, days since 1970, or positions in `categories`, and NaN if missing.

    `merged` holds spellings that were read as another. `doubt` is the cause and the fix where the cells could
    be read in two ways, which matters only if the column is used.
    """

    name: str
    kind: str
    cells: np.ndarray
    categories: tuple[str, ...] | None = None
    stray: Stray | None = None
    merged: tuple[tuple[str, str], ...] = ()
    doubt: tuple[str, str] | None = None

    @property
    def note(self) -> str:
        return self.stray.note(self.name, self.kind, f"row {self.stray.row + 1:,}") if self.stray else ""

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
    """The column as whatever it turns out to hold."""
    field = None if typed and is_text(column) else _read_directly(name, column, missing, style)
    if field and (pa.types.is_floating(column.type) or not (np.abs(field.cells) >= LARGEST_EXACT).any()):
        return field
    if keys := sorted_keys(column, missing):
        words, texts = Field(name, CATEGORICAL, *keys), list[str]()
    else:
        codes, texts = coded(column)
        words = _categorical(name, codes, texts, missing)
    found = words.categories or ()
    if not found or not (is_text(column) or (pa.types.is_dictionary(column.type) and not typed)):
        return words
    if all(map(_WHOLE.fullmatch, found)):
        too_long = max(abs(float(found[0])), abs(float(found[-1]))) >= LARGEST_EXACT
        if too_long or (typed and missing.isdisjoint(texts)):
            return words
    if dates := _as_dates(words, missing, style):
        return dates
    tried = found[:: max(1, len(found) // _CELLS_TRIED)]
    if all(number_readings(text) == (None, None) for text in tried):
        return words
    numbers = _Numbers(words)
    return numbers.field(missing, style) if numbers.are_measurements() else words


def read_categories(
    name: str, column: pa.ChunkedArray, missing: frozenset[str], *, exact: bool = False
) -> Field:
    """The column as categories. Unless `exact`, those that differ only in letter case are one."""
    return _categorical(name, *coded(column), missing, exact)


def read_numbers(
    name: str, column: pa.ChunkedArray, missing: frozenset[str], style: Style = USUAL, *, insist: bool = False
) -> Field:
    """A column that is known to hold numbers or dates. Unless `insist`, plain text stays categorical."""
    if field := _read_directly(name, column, missing, style):
        return field
    words = read_categories(name, column, missing)
    if dates := _as_dates(words, missing, style):
        return dates
    numbers = _Numbers(words)
    return numbers.field(missing, style) if insist or numbers.are_readable() else words


def _as_dates(words: Field, missing: frozenset[str], style: Style) -> Field | None:
    texts = words.categories or ()
    tried = texts[:: max(1, len(texts) // _CELLS_TRIED)]
    if not any(map(is_date, tried)):
        return None
    dated = np.ones(len(texts), np.bool_)
    if not (readings := date_readings(texts, style.dates)):
        dated, counts = np.array(list(map(is_date, texts))), _counts(words)
        if counts[~dated].sum() > max(0.1 * counts.sum(), counts.sum() > 4):
            return None
        if not (readings := date_readings(list(compress(texts, dated)), style.dates)):
            return None
    days = np.full(len(texts), np.nan)
    days[dated] = readings[0]
    doubt = None
    if readings[1:]:
        example = next(
            text
            for text, one, other in zip(compress(texts, dated), *readings[:2], strict=True)
            if one != other
        )
        doubt = (
            f"the dates in `{words.name}`, such as `{example}`, could have the day or the month first",
            "say which with `dates=dmy` or `dates=mdy`, or `dates=ymd` if the year is first",
        )
    cells = _without_missing_days(recode(words.cells, days), missing)
    return Field(words.name, DATE, cells, stray=_stray(words, ~dated), doubt=doubt)


class _Numbers:
    """Categories tried as numbers."""

    def __init__(self, words: Field) -> None:
        self._words, self._texts, self._counts = words, words.categories or (), _counts(words)
        self._readings = list(map(number_readings, self._texts))
        self._is_word = np.array([reading == (None, None) for reading in self._readings], np.bool_)
        self._others = list(compress(self._texts, self._is_word))

    def are_measurements(self) -> bool:
        """As against categories such as 1, 2, 3 and `4+`."""
        numbers = len(self._texts) - len(self._others)
        if numbers and all(map(_GAP.fullmatch, self._others)):
            return True
        one_slip = self._counts[self._is_word].sum() == 1 and (numbers >= 5 or self._counts.sum() > 20)
        return bool(one_slip or numbers > _MANY_NUMBERS) and self.are_readable()

    def are_readable(self) -> bool:
        """Whether the cells that are not numbers are rare, or are a word or two that stand for a gap."""
        words = [text for text in self._others if not _GAP.fullmatch(text)]
        if len(self._others) == len(self._texts):
            return not words
        stand_for_gaps = len(words) <= 2 and not re.search(r"\d", "".join(words))
        return stand_for_gaps or bool(self._counts[self._is_word].sum() <= 0.1 * self._counts.sum())

    def field(self, missing: frozenset[str], style: Style) -> Field:
        """Words become missing."""
        name = self._words.name
        mark = style.mark if style.mark_given else decimal_mark(self._readings) or style.mark
        point, comma = np.array(self._readings, np.float64).reshape(-1, 2).T
        first, second = (comma, point) if mark == "," else (point, comma)
        doubt = None
        if mark is None and (unclear := (point < comma) | (point > comma)).any():
            at = int(unclear.argmax())
            doubt = (
                f"`{self._texts[at]}` in `{name}` could be {text_of(point[at])} or {text_of(comma[at])}",
                "name the decimal mark with `decimal=point` or `decimal=comma`",
            )
        cells = recode(self._words.cells, np.where(np.isnan(first), second, first))
        stray = _stray(self._words, self._is_word)
        return Field(name, NUMERIC, _without_missing_numbers(cells, missing), stray=stray, doubt=doubt)


def _stray(words: Field, is_stray: np.ndarray) -> Stray | None:
    if not words.categories or not is_stray.any():
        return None
    rows = np.flatnonzero(recode(words.cells, is_stray) == 1)
    return Stray(int(rows[0]), words.categories[int(words.cells[rows[0]])], len(rows))


def _counts(words: Field) -> np.ndarray:
    return np.bincount(words.cells[~np.isnan(words.cells)].astype(np.intp))


def _without_missing_numbers(cells: np.ndarray, missing: frozenset[str]) -> np.ndarray:
    for number in map(number_in, missing):
        if number is not None:
            cells = np.where(cells == number, np.nan, cells)
    return cells


def _without_missing_days(cells: np.ndarray, missing: frozenset[str]) -> np.ndarray:
    for [[day]] in filter(None, (date_readings([word])[:1] for word in missing)):
        cells[cells == day] = np.nan
    return cells


def recode(cells: np.ndarray, values: Sequence[float] | np.ndarray) -> np.ndarray:
    """The value for each category code, with NaN left as it is."""
    return np.append(np.asarray(values, np.float64), np.nan).take(np.fmin(cells, len(values)).astype(np.intp))


def _read_directly(name: str, column: pa.ChunkedArray, missing: frozenset[str], style: Style) -> Field | None:
    """Numbers or dates that Arrow converts unaided."""
    kind, types = column.type, pa.types
    if types.is_timestamp(kind) or types.is_date(kind):
        column = column.cast(pa.timestamp("ms")) if types.is_date(kind) else column
        return Field(name, DATE, _without_missing_days(days_of(column), missing))
    if types.is_duration(kind):
        return Field(name, NUMERIC, days_of(column))
    if is_text(column):
        number = pa.float64() if style.mark == "." else pa.int64()
        parsed = _parsed(column, number) or _parsed(column, pa.timestamp("us"))
        return None if parsed is None else _read_directly(name, parsed, missing, style)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return Field(name, NUMERIC, _without_missing_numbers(floats_of(column), missing))
    return None


def _parsed(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        column.slice(0, 16).cast(kind)  # A cast is slow to fail, so try a few cells first.
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def _categorical(
    name: str, codes: np.ndarray, texts: list[str], missing: frozenset[str], exact: bool = False
) -> Field:
    distinct = set(texts) - missing
    merged: dict[str, str] = {}
    if all(map(PLAIN_NUMBER.fullmatch, distinct)):
        categories = sorted((text for text in sorted(distinct) if float(text) == float(text)), key=float)
    else:
        if not exact and len(set(map(folded, distinct))) < len(distinct):
            merged = _other_spellings(codes, texts, missing)
        categories = sorted(sorted(distinct - merged.keys()), key=str.casefold)
    position = {text: code for code, text in enumerate(categories)}
    position |= {text: position[usual] for text, usual in merged.items()}
    dtype = np.float32 if len(categories) < 2**24 else np.float64
    lookup = np.array([np.nan, *(position.get(text, np.nan) for text in texts)], dtype)
    return Field(name, CATEGORICAL, looked_up(lookup, codes), tuple(categories), merged=tuple(merged.items()))


def _other_spellings(codes: np.ndarray, texts: list[str], missing: frozenset[str]) -> dict[str, str]:
    """For each text that is a rarer spelling of another, the commonest one."""
    counts = Counter[str]()
    for text, count in zip(texts, np.bincount(codes[codes >= 0], minlength=len(texts)).tolist(), strict=True):
        counts[text] += count
    usual: dict[str, str] = {}
    by_use = sorted(counts.keys() - missing, key=lambda text: (counts[text], text), reverse=True)
    return {text: first for text in by_use if (first := usual.setdefault(folded(text), text)) != text}
