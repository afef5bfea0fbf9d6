"""Casts a text column of plain numbers with Arrow: the usual case, and the quickest."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.arrow import floats_of, letters_of, spelled, wrapped
from kimbal_dsl.parsing.distinct import tidy_texts
from kimbal_dsl.parsing.spelling import Mark

_ZERO, _POINT, _SPACE = b"0. "
# A cast is slow to fail, so a longer column is first tried on this many cells.
_TRIAL_ROWS = 256
# The offsets of an Arrow `string` array are 32-bit.
_MAX_STRING_BYTES = 2**31 - 1


@dataclass(frozen=True, eq=False)
class PlainNumbers:
    """A column's numbers, NaN where missing. `mark` is the point or comma in them, read as a decimal mark.

    `may_be_codes` says that some are written as codes can be: `007`, `12E3`, or `1.10` beside `1.9`.
    """

    values: np.ndarray
    mark: Mark | None
    may_be_codes: bool


def cast_plain_numbers(column: pa.ChunkedArray, missing: frozenset[str]) -> PlainNumbers | None:
    """The column's numbers, or None unless every cell is a plain number or one of the `missing` words."""
    if column.null_count == len(column):
        return PlainNumbers(np.full(len(column), np.nan), None, False)
    if len(column) > 4 * _TRIAL_ROWS and not cast_plain_numbers(column.slice(0, _TRIAL_ROWS), missing):
        return None
    if column.num_chunks > 1 and column.nbytes > _MAX_STRING_BYTES:
        column = column.cast(pa.large_string())
    texts = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    data, offsets = letters_of(texts)
    if len(data) and data.min() <= _SPACE:
        from pyarrow import compute

        data, offsets = letters_of(texts := compute.ascii_trim_whitespace(texts))
    if not len(data):
        return PlainNumbers(np.full(len(column), np.nan), None, False)
    lengths, last = offsets[1:] - offsets[:-1], data.take(offsets[1:] - 1)
    is_number = (last - _ZERO < 10) & (lengths > 0)
    if texts.null_count:
        is_number &= _validity(texts)
    if np.count_nonzero(is_number) < len(texts) - texts.null_count:
        words = texts.take(wrapped(np.flatnonzero(~is_number))).unique()
        if len(words) > 4 * len(missing) or not missing.issuperset(tidy_texts(words)):
            return None
    written = data.tobytes()
    mark: Mark | None = "," if b"," in written else "." if b"." in written else None
    if mark == "," and b"." in written:
        return None
    may_be_codes = _may_be_codes(data, offsets, last, mark) or (not mark and b"e" in written.lower())
    if mark == ",":
        data = np.frombuffer(written.replace(b",", b"."), np.uint8)
    try:
        return PlainNumbers(floats_of(spelled(data, offsets, is_number)), mark, may_be_codes)
    except pa.ArrowInvalid:
        return None


def _validity(array: pa.Array) -> np.ndarray:
    bitmap = np.frombuffer(array.buffers()[0], np.uint8)
    bits = np.unpackbits(bitmap, count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(np.bool_)


def _may_be_codes(data: np.ndarray, offsets: np.ndarray, last: np.ndarray, mark: Mark | None) -> bool:
    """Whether a cell has a leading zero, or one ends like `1.10` and another like `1.9`."""
    starts, ends = offsets[:-1], offsets[1:]
    rows = (data.take(starts, mode="clip") == _ZERO).nonzero()[0]
    second = starts.take(rows) + 1
    if ((data.take(second, mode="clip") - _ZERO < 10) & (second < ends.take(rows))).any():
        return True
    if mark != ".":
        return False
    ends_in_zero = ends[last == _ZERO]
    if not (data.take(ends_in_zero - 3, mode="clip") == _POINT).any():
        return False
    return bool((data.take(ends - 2, mode="clip") == _POINT).any())
