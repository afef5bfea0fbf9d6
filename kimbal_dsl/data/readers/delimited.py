"""Reads text whose cells are parted by commas, semicolons, tabs, bars or runs of spaces.

Arrow reads a regular file at speed, and `plain` a large one. Python's `csv` reads the rest, and finds the
line that a message names.

Arrow is given no Python stream, codec or callback: its threads outlive a failed read, and would hang or
abort the interpreter on its way out.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow

from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.raw import (
    LARGEST_EXACT,
    Batches,
    Irregular,
    RawTable,
    Row,
    Style,
    missing_words,
    text_batches,
    to_numpy,
)
from kimbal_dsl.data.readers.dialect import (
    DELIMITERS,
    SPACES,
    find_delimiter,
    find_mark,
    given_delimiter,
    head_lines,
    head_rows,
    split_rows,
)
from kimbal_dsl.data.readers.layout import Layout, find_layout, table_rows
from kimbal_dsl.data.readers.text import byte_stream, is_packed, lines_of, not_text
from kimbal_dsl.data.spelling import Mark, tidy

_BLOCK_BYTES = 1 << 20
_BYTES_JUDGED = 1 << 17
_WORTH_A_KERNEL = 1 << 24  # Bytes. Below this, loading Numba costs more than it saves.
_CATEGORY = pa.dictionary(pa.int32(), pa.string())


def read_delimited(path: Path, options: DataOptions, every_row: bool, trained: Mark | None = None) -> Batches:
    title, skip = f"`{path.name}`", options.skip or 0
    head = head_lines(lines_of(path, options.encoding), skip)
    if head and head[0].count("\0") > len(head[0]) // 4:
        raise not_text(path, options.encoding)
    delimiter = given_delimiter(options) or find_delimiter(head, skip)
    rows = head_rows(head, delimiter, skip) or list(split_rows(head[skip:], delimiter, skip, title))
    layout = find_layout(rows, options, title, every_row)
    body = [cells for line, cells in rows if line >= layout.start]
    style = Style.of(options, find_mark(body, delimiter, trained))
    file = _File(path, options, delimiter, layout, style, every_row)
    start = RawTable(title, {}, 0, style=style, notes=layout.notes, places=file.places)
    expected = int(1.25 * path.stat().st_size * len(head) / sum(map(len, head)))
    return Batches(start, file.batches(), layout.unnamed, True, expected, file.at_once)


@dataclass(frozen=True)
class _File:
    path: Path
    options: DataOptions
    delimiter: str
    layout: Layout
    style: Style
    every_row: bool

    @property
    def _may_be_regular(self) -> bool:
        return self.options.encoding is None and self.delimiter != SPACES and len(self.layout.names) > 1

    def at_once(self) -> dict[str, pa.ChunkedArray] | None:
        if not self._may_be_regular or is_packed(self.path) or self.path.stat().st_size < _WORTH_A_KERNEL:
            return None
        if self.delimiter not in DELIMITERS:
            return None
        from kimbal_dsl.data.readers.plain import read_plain

        mark = self.style.mark and self._decimal_point
        with suppress(pa.ArrowInvalid, Irregular):
            gaps = missing_words(self.options.missing)
            columns = read_plain(self.path, self.layout.start - 1, self._types(), self.delimiter, mark, gaps)
            if not self._repeats_header(column.chunks for column in columns.values()):
                return columns
        return None

    @property
    def _decimal_point(self) -> Mark:
        return "," if self.style.mark == "," != self.delimiter else "."

    def batches(self) -> Iterator[pa.RecordBatch | None]:
        """Each way of reading takes over where a quicker one gave up. None takes back all earlier batches."""
        done = 0
        if self._may_be_regular:
            for typed in (True, False):
                with suppress(pa.ArrowInvalid, Irregular):
                    seen = 0
                    for batch in self._regular(typed):
                        seen += len(batch)
                        if seen > done:
                            yield batch.slice(len(batch) - (seen - done))
                            done = seen
                    return
                if not self.every_row:  # A whole table needs one type for each column.
                    done = 0
                    yield None
        yield from text_batches(islice(self._rows(), done, None), self.layout.names)

    def places(self, rows: Sequence[int]) -> list[str]:
        wanted = set(rows)
        reached = islice(self._rows(), max(rows, default=-1) + 1)
        lines = {row: line for row, (line, _) in enumerate(reached) if row in wanted}
        return [f"line {lines[row]:,}" if row in lines else f"row {row + 1:,}" for row in rows]

    def _rows(self) -> Iterator[Row]:
        title, skip = f"`{self.path.name}`", self.layout.start - 1
        lines = islice(lines_of(self.path, self.options.encoding), skip, None)
        rows = split_rows(lines, self.delimiter, skip, title, len(self.layout.names))
        return table_rows(rows, self.layout, title, every_row=self.every_row)

    def _regular(self, typed: bool) -> Iterator[pa.RecordBatch]:
        types = self._types() if typed else dict.fromkeys(self.layout.names, pa.string())
        with self._open(types) as reader:
            for batch in reader:
                if any(map(_is_irregular, batch.columns)) or self._repeats_header(zip(batch.columns)):
                    raise Irregular
                yield batch

    def _types(self) -> dict[str, pa.DataType]:
        """Numbers and categories are converted at once: their text would take several times the memory."""
        options, names = self.options, self.layout.names
        with self._open({}, _BYTES_JUDGED) as reader:
            first = next(iter(reader), None)
        verbatim = {tidy(name).casefold() for name in (options.id or "", *options.text)}
        spelled = {tidy(name).casefold() for name in (options.target or names[-1], *options.categorical)}
        types = dict.fromkeys(names, pa.string())
        for name, column in zip(names, first.columns if first else (), strict=False):
            if name.casefold() in verbatim:
                continue
            if column.type == pa.int64() or (column.type == pa.float64() and self.style.mark):
                exact = not _is_irregular(column.cast(pa.float64(), safe=False))
                if exact and name.casefold() not in spelled:
                    types[name] = pa.float64() if self.style.mark else pa.int64()
            elif column.type == pa.string() and len(column) > 200 and 4 * len(column.unique()) < len(column):
                types[name] = _CATEGORY
        return types

    def _open(self, types: dict[str, pa.DataType], block: int = _BLOCK_BYTES) -> arrow.CSVStreamingReader:
        names = self.layout.names
        return arrow.open_csv(
            byte_stream(self.path),
            arrow.ReadOptions(
                use_threads=False,
                block_size=max(block, 256 * len(names)),
                skip_rows=self.layout.start - 1,
                column_names=names,
            ),
            arrow.ParseOptions(delimiter=self.delimiter),
            arrow.ConvertOptions(
                column_types=types,
                null_values=list(missing_words(self.options.missing)),
                strings_can_be_null=True,
                decimal_point=self._decimal_point,
            ),
        )

    def _repeats_header(self, columns: Iterable[Sequence[pa.Array]]) -> bool:
        return bool(self.layout.written) and all(
            any(cell.encode() in _text_bytes(chunk) for chunk in chunks)
            for cell, chunks in zip(self.layout.written, columns, strict=True)
        )


def _text_bytes(column: pa.Array) -> bytes:
    column = column.dictionary if pa.types.is_dictionary(column.type) else column
    data = column.buffers()[2] if column.type == pa.string() else None
    return data.to_pybytes() if data else b""


def _is_irregular(column: pa.Array) -> bool:
    """A line break or a late quote in a cell needs a closer look, and a long whole number its digits."""
    if column.type == pa.float64():
        cells = np.frombuffer(column.buffers()[1], np.float64, len(column))
        if np.einsum("i,i", cells, cells) < LARGEST_EXACT**2:
            return False
        size = np.abs(to_numpy(column, np.float64, 0))
        return bool(((size >= LARGEST_EXACT) & (size < 1e30)).any())
    data = _text_bytes(column)
    return b"\n" in data or b"\r" in data or (b'"' in data and b' "' in data)
