"""Joins batches into whole columns."""

import numpy as np
import pyarrow as pa

from kimbal_dsl.data.raw import to_numpy

_LEAST_ROWS = 1024


class Gathered:
    """Long columns of numbers go straight into one array each, so that Arrow can reuse a batch's memory.

    Touching fresh memory costs as much as parsing, and this spares a whole copy of the table.
    """

    def __init__(self, expected_rows: int = 0) -> None:
        self.rows, self._room = 0, expected_rows
        self._numbers: dict[str, np.ndarray] = {}
        self._chunks: dict[str, list[pa.Array]] = {}

    def add(self, batch: pa.RecordBatch) -> None:
        names, end = batch.schema.names, self.rows + len(batch)
        if not self._chunks:
            self._chunks = {name: [] for name in names}
            floats = (
                name for name, kind in zip(names, batch.schema.types, strict=True) if kind == pa.float64()
            )
            self._numbers = {name: np.empty(self._room) for name in floats if self._room >= _LEAST_ROWS}
        if end > self._room:
            self._room = 2 * end
            for name, cells in self._numbers.items():
                self._numbers[name] = np.empty(self._room)
                self._numbers[name][: self.rows] = cells[: self.rows]
        for name, column in zip(names, batch.columns, strict=True):
            if name in self._numbers:
                to_numpy(column, np.float64, np.nan, self._numbers[name][self.rows : end])
            else:
                self._chunks[name].append(column)
        self.rows = end

    def columns(self) -> dict[str, pa.ChunkedArray]:
        return {
            name: pa.chunked_array(chunks or [wrapped(self._numbers[name][: self.rows])])
            for name, chunks in self._chunks.items()
        }


def wrapped(cells: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """Numbers in Arrow's form, without a copy. Unless `present` says otherwise, NaN is null."""
    valid = np.packbits(cells == cells if present is None else present, bitorder="little")
    buffers = [pa.py_buffer(valid), pa.py_buffer(cells)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(cells.dtype), len(cells), buffers)
