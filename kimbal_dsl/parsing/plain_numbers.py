"""Casts a text column of plain numbers with Arrow: the usual case, and the quickest."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.arrow import from_numpy, is_valid, text_buffers, text_from_buffers, to_float64
from kimbal_dsl.parsing.distinct import tidy_texts
from kimbal_dsl.parsing.spelling import DecimalMark

_ZERO, _POINT, _SPACE = b"0. "
# A cast is slow to fail, so a longer column is first tried on this many cells.
_TRIAL_ROWS = 256
# Cells are cast so many at a time, which keeps the temporary arrays in the processor's cache.
_BLOCK_ROWS = 1 << 16


@dataclass(frozen=True, eq=False)
class PlainNumbers:
    """A column's numbers, NaN where missing. `mark` is the point or comma in them, read as a decimal mark.

    `may_be_codes` says that some are written as codes can be: `007`, `12E3`, or `1.10` beside `1.9`.
    """

    values: np.ndarray
    mark: DecimalMark | None
    may_be_codes: bool


def cast_plain_numbers(column: pa.ChunkedArray, missing: frozenset[str]) -> PlainNumbers | None:
    """The column's numbers, or None unless every cell is a plain number or one of the `missing` words."""
    values, signs = np.empty(len(column)), set[str]()
    is_long = len(column) > 16 * _TRIAL_ROWS
    starts = [0, *range(_TRIAL_ROWS, len(column), _BLOCK_ROWS)] if is_long else [0]
    for start, end in pairwise([*starts, len(column)]):
        block = column.slice(start, end - start) if is_long else column
        texts = block.chunk(0) if block.num_chunks == 1 else block.combine_chunks()
        if (numbers := _cast_block(texts, missing, signs)) is None or {".", ","} <= signs:
            return None
        values[start:end] = numbers
    mark: DecimalMark | None = "," if "," in signs else "." if "." in signs else None
    may_be_codes = "007" in signs or {"1.10", "1.9"} <= signs or ("12E3" in signs and not mark)
    return PlainNumbers(values, mark, may_be_codes)


def _cast_block(texts: pa.Array, missing: frozenset[str], signs: set[str]) -> np.ndarray | float | None:
    """Cast some cells, or give None. Their decimal marks and their `_code_signs` are added to `signs`."""
    if texts.null_count == len(texts):
        return np.nan
    data, offsets = text_buffers(texts)
    if len(data) and data.min() <= _SPACE:
        from pyarrow import compute

        data, offsets = text_buffers(texts := compute.ascii_trim_whitespace(texts))
    if not len(data):
        return np.nan
    last = data.take(offsets[1:] - 1)
    is_number = (last - _ZERO < 10) & (offsets[1:] > offsets[:-1])
    if texts.null_count:
        is_number &= is_valid(texts)
    n_numbers = np.count_nonzero(is_number)
    if n_numbers < len(texts) - texts.null_count:
        words = texts.take(from_numpy(np.flatnonzero(~is_number))).unique()
        if len(words) > 4 * len(missing) or not missing.issuperset(tidy_texts(words)):
            return None
    written = data.tobytes()
    signs.update(mark for mark in ".," if mark.encode() in written)
    if b"e" in written or b"E" in written:
        signs.add("12E3")
    signs.update(_code_signs(data, offsets, last, "." in signs))
    if "," in signs:
        data = np.frombuffer(written.replace(b",", b"."), np.uint8)
    try:
        return to_float64(text_from_buffers(data, offsets, is_number if n_numbers < len(texts) else None))
    except pa.ArrowInvalid:
        return None


def _code_signs(data: np.ndarray, offsets: np.ndarray, last: np.ndarray, has_point: bool) -> Iterator[str]:
    """Which of these forms some cell has: a leading zero (`007`), or an ending like `1.10` or `1.9`."""
    starts, ends = offsets[:-1], offsets[1:]
    rows = (data.take(starts, mode="clip") == _ZERO).nonzero()[0]
    second = starts.take(rows) + 1
    if ((data.take(second, mode="clip") - _ZERO < 10) & (second < ends.take(rows))).any():
        yield "007"
    if has_point and (data.take(ends[last == _ZERO] - 3, mode="clip") == _POINT).any():
        yield "1.10"
    if has_point and (data.take(ends - 2, mode="clip") == _POINT).any():
        yield "1.9"
