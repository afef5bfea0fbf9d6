"""Decides what a raw column holds, and turns it into numbers, dates or category codes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.text import counted
from kimbal_dsl.data.dates import SECONDS_A_DAY, date_readings
from kimbal_dsl.data.raw import LARGEST_EXACT, to_numpy

NUMERIC, CATEGORICAL, DATE = "numeric", "categorical", "date"
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_WHOLE = re.compile(r"[+-]?\d+", re.ASCII)
_MANY_NUMBERS = 20
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True, eq=False)
class Field:
    """One column. `cells` are numbers, days since 1970, or positions in `categories`, and NaN if missing.

    `note` tells the user of cells that could not be read. `ambiguous` marks dates whose day and month
    could be swapped.
    """

    name: str
    kind: str
    cells: np.ndarray
    categories: tuple[str, ...] | None = None
    note: str = ""
    ambiguous: bool = False

    @property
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


def number_in(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) else None


def text_of(value: object) -> str:
    """A value as a category's name. `2.0` is `2`, since a gap turns a column of integers into floats."""
    if isinstance(value, float | np.floating):
        return str(value + 0).removesuffix(".0")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def read_field(name: str, column: pa.ChunkedArray, missing: frozenset[str], typed: bool = False) -> Field:
    """The column as whatever it turns out to hold."""
    field = None if typed and is_text(column) else _read_directly(name, column, missing)
    if field and (pa.types.is_floating(column.type) or not (np.abs(field.cells) >= LARGEST_EXACT).any()):
        return field
    codes, texts = _distinct(column)
    words = _categorical(name, codes, texts, missing)
    found = words.categories or ()
    if not is_text(column) or not found:
        return words
    if all(map(_WHOLE.fullmatch, found)):
        too_long = max(abs(float(found[0])), abs(float(found[-1]))) >= LARGEST_EXACT
        if too_long or (typed and missing.isdisjoint(texts)):
            return words
    return as_dates(words) or (as_numbers(words) if _holds_numbers(words) else words)


def read_categories(name: str, column: pa.ChunkedArray, missing: frozenset[str]) -> Field:
    """The column as categories, spelled as in the source."""
    return _categorical(name, *_distinct(column), missing)


def read_numbers(name: str, column: pa.ChunkedArray, missing: frozenset[str]) -> Field:
    """A column that is known to hold numbers or dates. It comes back categorical if it plainly does not."""
    if field := _read_directly(name, column, missing):
        return field
    words = read_categories(name, column, missing)
    if dates := as_dates(words):
        return dates
    is_number, counts = _tally(words)
    readable = not len(counts) or (is_number.any() and _only_strays(words, is_number, counts))
    return as_numbers(words) if readable else words


def as_dates(words: Field) -> Field | None:
    readings = date_readings(words.categories or ())
    if not readings:
        return None
    return Field(words.name, DATE, recode(words.cells, readings[0]), ambiguous=len(readings) > 1)


def as_numbers(words: Field) -> Field:
    """Categories read as numbers. Those that are not become missing, and the note says so."""
    texts = words.categories or ()
    numbers = [number_in(text) for text in texts]
    cells = recode(words.cells, [np.nan if number is None else number for number in numbers])
    strays = np.flatnonzero(recode(words.cells, [number is None for number in numbers]) == 1)
    if not len(strays):
        return Field(words.name, NUMERIC, cells)
    note = (
        f"`{words.name}` holds numbers, but row {strays[0] + 1:,} has "
        f"`{texts[int(words.cells[strays[0]])][:40]}`: {counted(len(strays), 'such cell')} read as missing."
    )
    return Field(words.name, NUMERIC, cells, note=note)


def recode(cells: np.ndarray, values: Sequence[float]) -> np.ndarray:
    """The value for each category code, with NaN left as it is."""
    return np.array([*values, np.nan]).take(np.fmin(cells, len(values)).astype(np.intp))


def _read_directly(name: str, column: pa.ChunkedArray, missing: frozenset[str]) -> Field | None:
    """Numbers or dates that Arrow converts unaided."""
    kind, types = column.type, pa.types
    if types.is_timestamp(kind) or types.is_date(kind):
        column = column.cast(pa.timestamp("ms")) if types.is_date(kind) else column
        cells = _days(column)
        for [[day]] in filter(None, (date_readings([word])[:1] for word in missing)):
            cells[cells == day] = np.nan
        return Field(name, DATE, cells)
    if types.is_duration(kind):
        return Field(name, NUMERIC, _days(column))
    if not (is_text(column) or types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)):
        return None
    if is_text(column):
        parsed = _parsed(column, pa.float64()) or _parsed(column, pa.timestamp("us"))
        return None if parsed is None else _read_directly(name, parsed, missing)
    cells = _floats(column)
    for number in map(number_in, missing):
        if number is not None:
            cells[cells == number] = np.nan
    return Field(name, NUMERIC, cells)


def _parsed(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        column.slice(0, 16).cast(kind)  # A cast is slow to fail, so try a few cells first.
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def _floats(column: pa.ChunkedArray) -> np.ndarray:
    return to_numpy(
        column if column.type == pa.float64() else column.cast(pa.float64(), safe=False), np.float64, np.nan
    )


def _days(column: pa.ChunkedArray) -> np.ndarray:
    return _floats(column.cast(pa.int64())) / _TICKS_A_SECOND[column.type.unit] / SECONDS_A_DAY


def _distinct(column: pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    """Each cell's position among the column's distinct texts, or -1 for a null."""
    if not len(column) or column.null_count == len(column):
        return np.full(len(column), -1), []
    declared = pa.types.is_dictionary(column.type)
    coded = (column if declared else column.dictionary_encode()).combine_chunks()
    indices = coded.indices if coded.indices.type == pa.int32() else coded.indices.cast(pa.int32())
    codes = to_numpy(indices, np.int32, -1)
    texts = [
        "" if value is None or value != value else text_of(value).strip()
        for value in coded.dictionary.to_pylist()
    ]
    if declared:
        held = np.zeros(len(texts) + 1, np.bool_)
        held[codes] = True
        texts = [text if is_held else "" for text, is_held in zip(texts, held, strict=False)]
    return codes, texts


def _categorical(name: str, codes: np.ndarray, texts: list[str], missing: frozenset[str]) -> Field:
    categories = sorted(set(texts) - missing)
    if all(map(_NUMBER.fullmatch, categories)):
        categories = sorted((text for text in categories if float(text) == float(text)), key=float)
    position = {text: code for code, text in enumerate(categories)}
    dtype = np.float32 if len(categories) < 2**24 else np.float64
    lookup = np.array([*(position.get(text, np.nan) for text in texts), np.nan], dtype)
    return Field(name, CATEGORICAL, lookup.take(codes), tuple(categories))


def _tally(words: Field) -> tuple[np.ndarray, np.ndarray]:
    """For each category, whether it is a number, and its count of cells."""
    is_number = np.array([bool(_NUMBER.fullmatch(text)) for text in words.categories or ()], np.bool_)
    return is_number, np.bincount(words.cells[~np.isnan(words.cells)].astype(np.intp))


def _holds_numbers(words: Field) -> bool:
    """Whether text is a column of measurements, as against categories such as 1, 2, 3 and `4+`."""
    if not any(map(_NUMBER.fullmatch, words.categories or ())):
        return False
    is_number, counts = _tally(words)
    if is_number.all():
        return True
    one_slip = counts[~is_number].sum() == 1 and is_number.sum() >= 5
    return bool(one_slip or is_number.sum() > _MANY_NUMBERS) and _only_strays(words, is_number, counts)


def _only_strays(words: Field, is_number: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the cells that are not numbers are rare, or are a word or two that stand for a gap."""
    others = [text for text, number in zip(words.categories or (), is_number, strict=True) if not number]
    stand_for_gaps = len(others) <= 2 and not re.search(r"\d", "".join(others))
    return stand_for_gaps or bool(counts[~is_number].sum() <= 0.1 * counts.sum())
