"""Between Arrow's columns and NumPy's arrays, with few copies. Arrow's own conversions import pandas."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

_CODES_PER_BLOCK = 1 << 15


def is_text(column: pa.Array | pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def text_array(cells: Sequence[str]) -> pa.Array:
    """Text in Arrow's form, with null for an empty cell."""
    joined = "".join(cells)
    sizes = map(len, cells) if joined.isascii() else (len(cell.encode(errors="replace")) for cell in cells)
    ends = np.zeros(len(cells) + 1, np.int32)
    np.cumsum(lengths := np.fromiter(sizes, np.int32, len(cells)), out=ends[1:])
    return text_from_buffers(np.frombuffer(joined.encode(errors="replace"), np.uint8), ends, lengths > 0)


def text_from_buffers(letters: np.ndarray, ends: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """The text between each of `ends` and the next, without a copy."""
    valid = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    kind = pa.string() if ends.dtype == np.int32 else pa.large_string()
    return pa.Array.from_buffers(kind, len(ends) - 1, [valid, pa.py_buffer(ends), pa.py_buffer(letters)])


def text_buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of all the texts, and the offsets at which each starts and the last one ends."""
    _, offsets, data = texts.buffers()
    dtype = np.int32 if texts.type == pa.string() else np.int64
    ends = np.frombuffer(offsets, dtype, texts.offset + len(texts) + 1)[texts.offset :]
    return np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]], ends - ends[0] if ends[0] else ends


def from_numpy(cells: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """Numbers in Arrow's form, without a copy. Unless `present` says otherwise, NaN is null."""
    valid = np.packbits(cells == cells if present is None else present, bitorder="little")
    buffers = [pa.py_buffer(valid), pa.py_buffer(cells)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(cells.dtype), len(cells), buffers)


def is_valid(array: pa.Array) -> np.ndarray:
    """The mask of the cells that are not null, in an array that has some nulls."""
    bitmap = np.frombuffer(array.buffers()[0], np.uint8)
    bits = np.unpackbits(bitmap, count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(np.bool_)


def to_numpy(column: pa.Array | pa.ChunkedArray, dtype: type[np.generic], null: float) -> np.ndarray:
    """A copy of a column of that very type."""
    cells, start = np.empty(len(column), dtype), 0
    for chunk in filter(len, column.chunks if isinstance(column, pa.ChunkedArray) else [column]):
        part, end = cells[start : start + len(chunk)], chunk.offset + len(chunk)
        part[:] = np.frombuffer(chunk.buffers()[1], dtype, end)[chunk.offset :]
        if chunk.null_count:
            part[np.flatnonzero(~is_valid(chunk))] = null
        start += len(chunk)
    return cells


def _view_or_copy(column: pa.Array | pa.ChunkedArray, dtype: type[np.generic], null: float) -> np.ndarray:
    """The column's own memory, if that is in one piece and holds `null` wherever a cell is; else a copy."""
    whole = column.chunk(0) if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1 else column
    if isinstance(whole, pa.Array) and len(whole) and not whole.offset:
        valid, data = whole.buffers()
        cells = np.frombuffer(data, dtype, len(whole))
        if not whole.null_count:
            return cells
        present = np.packbits(cells != null if null == null else cells == cells, bitorder="little")
        if np.array_equal(present, np.frombuffer(valid, np.uint8, len(present))):
            return cells
    return to_numpy(column, dtype, null)


def to_float64(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """This may be the column's own memory."""
    floats = column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)
    return _view_or_copy(floats, np.float64, np.nan)


def take_or_nan(
    values: Sequence[float] | np.ndarray, codes: np.ndarray, dtype: type = np.float64
) -> np.ndarray:
    """`values[codes]` with NaN for -1, in blocks, as NumPy first makes a wider copy of the codes."""
    table: np.ndarray = np.append(np.nan, values).astype(dtype, copy=False)
    found: np.ndarray = np.empty(len(codes), dtype)
    for start in range(0, len(codes), _CODES_PER_BLOCK):
        block = slice(start, start + _CODES_PER_BLOCK)
        table.take(np.add(codes[block], 1, dtype=np.intp), out=found[block], mode="clip")
    return found
