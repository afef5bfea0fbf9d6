"""Arrow's columns as NumPy's arrays, with as few passes and copies as may be."""

import re

import numpy as np
import pyarrow as pa

from kimbal_dsl.data.dates import SECONDS_A_DAY
from kimbal_dsl.data.raw import text_of, to_numpy
from kimbal_dsl.data.spelling import PLAIN_NUMBER, tidy

_CODES_TRIED = 2000
_KEYS_TRIED = 500
_CODES_A_BLOCK = 1 << 15
_CODE_TYPES: dict[pa.DataType, type[np.generic]] = {
    pa.int8(): np.int8,
    pa.int16(): np.int16,
    pa.int32(): np.int32,
}
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def floats_of(column: pa.ChunkedArray) -> np.ndarray:
    """This may be the column's own memory."""
    floats = column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)
    return _cells(floats, np.float64, np.nan)


def _cells(column: pa.ChunkedArray, dtype: type[np.generic], null: float) -> np.ndarray:
    """The column's own memory, if that is in one piece and holds `null` wherever a cell is; else a copy."""
    if column.num_chunks == 1 and len(column) and not (whole := column.chunk(0)).offset:
        valid, data = whole.buffers()
        cells = np.frombuffer(data, dtype, len(whole))
        if not whole.null_count:
            return cells
        present = np.packbits(cells != null if null == null else cells == cells, bitorder="little")
        if np.array_equal(present, np.frombuffer(valid, np.uint8, len(present))):
            return cells
    return to_numpy(column, dtype, null)


def days_of(column: pa.ChunkedArray) -> np.ndarray:
    return floats_of(column.cast(pa.int64())) / _TICKS_A_SECOND[column.type.unit] / SECONDS_A_DAY


def coded(column: pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    """Each cell's position among the column's distinct texts, or -1 for a null."""
    if not len(column) or column.null_count == len(column):
        return np.full(len(column), -1), []
    if (letters := _single_letters(column)) is not None:
        return letters, [
            tidy(chr(at)) if count else "" for at, count in enumerate(np.bincount(letters).tolist())
        ]
    declared = pa.types.is_dictionary(column.type)
    whole = column if declared else column.dictionary_encode()
    whole = whole.chunk(0) if whole.num_chunks == 1 else whole.combine_chunks()
    indices = whole.indices if whole.indices.type in _CODE_TYPES else whole.indices.cast(pa.int32())
    codes = _cells(pa.chunked_array([indices]), _CODE_TYPES[indices.type], -1)
    texts = [
        "" if value is None or value != value else tidy(text_of(value))
        for value in whole.dictionary.to_pylist()
    ]
    if declared:
        held = np.zeros(len(texts) + 1, np.bool_)
        held[codes[:: 1 + len(codes) // _CODES_TRIED]] = True
        if not held[:-1].all():
            held[codes] = True
        texts = [text if is_held else "" for text, is_held in zip(texts, held, strict=False)]
    return codes, texts


def _single_letters(column: pa.ChunkedArray) -> np.ndarray | None:
    """A long column of one-letter codes is its own encoding."""
    if not is_text(column) or column.null_count or len(column) < _CODES_TRIED:
        return None
    parts = []
    for chunk in filter(len, column.chunks):
        _, ends, letters = chunk.buffers()
        ends = np.frombuffer(
            ends, np.int32 if column.type == pa.string() else np.int64, chunk.offset + len(chunk) + 1
        )
        ends = ends[chunk.offset :]
        if ends[-1] - ends[0] != len(chunk) or (ends[1:] == ends[:-1]).any():
            return None
        parts.append(np.frombuffer(letters, np.int8, len(chunk), ends[0]))
    return np.concatenate(parts)


def sorted_keys(
    column: pa.ChunkedArray, missing: frozenset[str]
) -> tuple[np.ndarray, tuple[str, ...]] | None:
    """A long column of keys such as `P00017`, as positions among its sorted values, and those values.

    None unless it is certain that no cell needs tidying or merging, which is slow for so many.
    """
    if not is_text(column) or len(column) < _CODES_TRIED:
        return None
    first = column.slice(0, _KEYS_TRIED).drop_null().unique().to_pylist()
    if len(first) < _KEYS_TRIED // 5 or all(map(PLAIN_NUMBER.fullmatch, first)):
        return None
    from pyarrow import compute

    pattern = r"^[\w-]+$"
    if not all(re.fullmatch(pattern, text) for text in first):
        return None
    whole = column.dictionary_encode().combine_chunks()
    keys, lower = whole.dictionary, compute.ascii_lower(whole.dictionary)
    order = compute.sort_indices(lower)
    lower, texts = lower.take(order), tuple(keys.take(order).to_pylist())
    is_plain = compute.all(compute.match_substring_regex(keys, pattern)).as_py()  # Here `\w` is ASCII.
    if (
        not is_plain
        or compute.any(compute.equal(lower[1:], lower[:-1])).as_py()
        or not missing.isdisjoint(texts)
    ):
        return None
    places = np.full(len(keys) + 1, np.nan)
    places[to_numpy(order, np.uint64, 0) + 1] = np.arange(len(keys))
    return looked_up(places, to_numpy(whole.indices, np.int32, -1)), texts


def looked_up(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`values[codes + 1]`, in blocks, as NumPy first makes a wider copy of the codes."""
    found = np.empty(len(codes), values.dtype)
    for start in range(0, len(codes), _CODES_A_BLOCK):
        block = slice(start, start + _CODES_A_BLOCK)
        values.take(np.add(codes[block], 1, dtype=np.intp), out=found[block], mode="clip")
    return found
