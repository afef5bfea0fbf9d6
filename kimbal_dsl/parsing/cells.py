"""A raw column with its parses, each made at most once, so that inference and application share them."""

import re
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.arrow import is_text, to_float64
from kimbal_dsl.parsing.dates import SECONDS_PER_DAY, DateReadings, days_by_order
from kimbal_dsl.parsing.distinct import Distinct, mask_missing_words
from kimbal_dsl.parsing.numerals import Numerals
from kimbal_dsl.parsing.plain_numbers import PlainNumbers, cast_plain_numbers
from kimbal_dsl.parsing.spelling import DecimalMark, parse_plain_number

CellType = Literal["text", "number", "boolean", "timestamp", "duration", "time"]

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Cells:
    """One raw column, and the words that are `missing` in it.

    `type` is what its Arrow type declares. A dictionary is text here, whatever its values are.
    """

    def __init__(self, array: pa.ChunkedArray, missing: frozenset[str]) -> None:
        self.array, self.missing, self.type = array, missing, cell_type(array.type)

    def __len__(self) -> int:
        return len(self.array)

    def with_missing(self, missing: frozenset[str]) -> "Cells":
        """The same cells with other missing words."""
        if missing == self.missing:
            return self
        cells = Cells(self.array, missing)
        if "distinct" in vars(self):
            cells.distinct = self.distinct
        return cells

    @cached_property
    def distinct(self) -> Distinct:
        return Distinct.of(self.array)

    @cached_property
    def is_missing(self) -> np.ndarray:
        """The mask of the distinct values that are missing words."""
        return self.distinct.is_in(self.missing)

    @cached_property
    def numerals(self) -> Numerals:
        return Numerals(self.distinct, self.is_missing)

    @cached_property
    def dates(self) -> DateReadings:
        is_missing = self.is_missing
        if missing_numbers := _missing_numbers(self.missing, "."):
            is_missing = is_missing | [
                parse_plain_number(text) in missing_numbers for text in self.distinct.texts
            ]
        return DateReadings(self.distinct, is_missing)

    @cached_property
    def plain_numbers(self) -> PlainNumbers | None:
        return cast_plain_numbers(self.array, self.missing) if is_text(self.array) else None

    @cached_property
    def typed_values(self) -> np.ndarray:
        """Each cell of a column that is not text: a number, days, days since 1970, or the hour of the day."""
        array = self.array
        if pa.types.is_decimal(array.type):
            array = array.cast(pa.string())  # The direct cast is not always correctly rounded.
        elif self.type == "time":
            microseconds = to_float64(array.cast(pa.time64("us"), safe=False).cast(pa.int64()))
            minutes, seconds = np.divmod(microseconds / 1e6, 60)
            return minutes // 60 + minutes % 60 / 60 + seconds / 3600  # As `parse_measure` sums them.
        elif self.type in ("timestamp", "duration"):
            return _days(array)
        return to_float64(array)

    @cached_property
    def iso_days(self) -> np.ndarray | None:
        """Each cell's day, if all are ISO 8601 dates without a time zone, which Arrow casts."""
        if not is_text(self.array):
            return None
        first_cells = filter(None, self.array.slice(0, 16).to_pylist())
        if not all(text in self.missing or _ISO_DATE.match(text) for text in first_cells):
            return None
        texts = pa.chunked_array(
            [mask_missing_words(chunk, self.missing) for chunk in self.array.chunks], self.array.type
        )
        with suppress(pa.ArrowInvalid):
            return _days(texts.cast(pa.timestamp("us")))
        return None

    def mask_missing_numbers(self, values: np.ndarray, mark: DecimalMark | None = ".") -> np.ndarray:
        """The values with NaN for those that a missing word spells, as `-999` does -999.0."""
        for number in _missing_numbers(self.missing, mark):
            stored = float(np.float32(number)) if self.array.type == pa.float32() else number
            values = np.where(values == stored, np.nan, values)
        return values

    def mask_missing_days(self, days: np.ndarray) -> np.ndarray:
        """The days with NaN for those that a missing word spells, such as `1900-01-01`."""
        missing_days = _missing_days(self.missing)
        return np.where(np.isin(days, missing_days), np.nan, days) if missing_days else days


@lru_cache(maxsize=64)
def cell_type(arrow_type: pa.DataType) -> CellType:
    """What an Arrow type declares its cells to be."""
    types = pa.types
    if types.is_floating(arrow_type) or types.is_integer(arrow_type) or types.is_decimal(arrow_type):
        return "number"
    if types.is_timestamp(arrow_type) or types.is_date(arrow_type):
        return "timestamp"
    if types.is_duration(arrow_type):
        return "duration"
    if types.is_time(arrow_type):
        return "time"
    return "boolean" if types.is_boolean(arrow_type) else "text"


def _days(array: pa.ChunkedArray) -> np.ndarray:
    array = array.cast(pa.timestamp("ms")) if pa.types.is_date(array.type) else array
    return to_float64(array.cast(pa.int64())) / _TICKS_PER_SECOND[array.type.unit] / SECONDS_PER_DAY


@lru_cache(maxsize=64)
def _missing_numbers(missing: frozenset[str], mark: DecimalMark | None) -> list[float]:
    numbers = (parse_plain_number(word.replace(",", ".") if mark == "," else word) for word in missing)
    return [number for number in numbers if number is not None and number == number]


@lru_cache(maxsize=64)
def _missing_days(missing: frozenset[str]) -> list[float]:
    return [day for word in missing for day in days_by_order(word) if day == day]
