"""Reads text whose cells are parted by commas, semicolons, tabs, bars or runs of spaces.

A whole read and a stream are the same pass over the same blocks of lines.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.thread_pool import prefetch_map
from kimbal_dsl.io import limits
from kimbal_dsl.io.csv_parser import (
    count_cells,
    find_row_lines,
    normalize,
    parse_columns,
    parse_rows,
    unclosed_quote,
)
from kimbal_dsl.io.dialect import given_delimiter, sniff_decimal, sniff_delimiter
from kimbal_dsl.io.layout import HEAD_ROWS, Layout, find_layout, modal_width
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import Batches, CellDialect, RawTable, Row, text_batch
from kimbal_dsl.io.rows import RowFilter
from kimbal_dsl.io.text import check_unpacked_size, is_gzipped, read_lines, text_blocks
from kimbal_dsl.parsing.spelling import DecimalMark

# Characters that are parsed at a time, which bounds a stream's memory.
_BLOCK_SIZE = 1 << 20
# A wide table gets larger blocks, since Arrow has a fixed cost for each column of each block.
_BLOCK_SIZE_PER_COLUMN = 1 << 10
# Characters after which the head ends, once it has `_MIN_HEAD_LINES`.
_MAX_HEAD_SIZE = 1 << 20
# Enough for a title, a header and some rows to compare them with.
_MIN_HEAD_LINES = 10
# Characters that a whole read takes before it measures the file, so that smaller files are read only once.
_UNCHECKED_SIZE = 1 << 26


def read_delimited(path: Path, options: DataOptions, streaming: bool, trained: DecimalMark | None) -> Batches:
    """Open a text table. `trained` is the decimal mark for a file whose numbers show none."""
    title, skip = f"`{path.name}`", options.skip or 0
    head = _read_head(path, options.encoding, skip)
    delimiter = given_delimiter(options) or sniff_delimiter(head, skip)
    text = normalize("".join(head[skip:]), delimiter)
    if len(text) > limits.MAX_COLUMNS:
        limits.check_shape(title, 0, modal_width(count_cells(text, delimiter))[0])
    rows, unfinished = parse_rows(text, delimiter, skip + 1, title)
    if unfinished and not rows:
        raise unclosed_quote(skip + 1, title)
    layout = find_layout(rows, options, title, streaming)
    body = [cells for line, cells in rows if line >= layout.start]
    style = CellDialect.of(options, sniff_decimal(body, delimiter, trained))
    style = replace(style, is_comma_separated=delimiter == ",")
    reader = _BodyReader(path, title, options.encoding, delimiter, layout)
    row_filter = RowFilter(layout, title)
    start = RawTable(
        title, {}, 0, style=style, notes=layout.notes, places=reader.places, header=layout.written
    )
    batches = (batch for batch, _ in reader.read(row_filter, check_size=not streaming))
    return Batches(start, batches, layout.unnamed, has_footer=True, final_notes=row_filter.notes)


def _read_head(path: Path, encoding: str | None, skip: int) -> list[str]:
    """The first lines, from which the dialect and the layout are inferred."""
    head, size = list[str](), 0
    for line in read_lines(path, encoding):
        head.append(line)
        size += len(line)
        if len(head) - skip >= (_MIN_HEAD_LINES if size > _MAX_HEAD_SIZE else HEAD_ROWS):
            break
    return head


class _Block(NamedTuple):
    """Whole lines of text. `batch` holds their cells if they are full rows and empty lines.

    `row_lines` then gives each row's first line, from 0.
    """

    text: str
    n_lines: int
    batch: pa.RecordBatch | None
    row_lines: np.ndarray
    ends_blank: bool


@dataclass(frozen=True)
class _BodyReader:
    """Reads the rows under the header."""

    path: Path
    title: str
    encoding: str | None
    delimiter: str
    layout: Layout

    def read(
        self, row_filter: RowFilter, check_size: bool = False
    ) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        """Each block's rows, with the line on which each starts. There is at least one batch."""
        names, next_line, unfinished, size = self.layout.names, self.layout.start, "", 0
        for block in prefetch_map(self._parse_block, _align_to_rows(self._blocks())):
            size += len(block.text)
            if check_size and size > min(_UNCHECKED_SIZE, limits.MAX_UNPACKED_BYTES):
                self._check_size()
                check_size = False
            first_line, next_line = next_line - unfinished.count("\n"), next_line + block.n_lines
            if block.batch is not None and not unfinished and row_filter.keeps(block.batch):
                if block.ends_blank:
                    row_filter.blank_line = next_line - 1
                yield block.batch, first_line + block.row_lines
                continue
            text = normalize(unfinished + block.text, self.delimiter)
            rows, unfinished = parse_rows(text, self.delimiter, first_line, self.title, len(names))
            if kept := list(row_filter.filter(rows)):
                yield _to_batch(kept, names)
            if len(unfinished) > limits.MAX_LINE_LENGTH:
                break
        if unfinished:
            raise unclosed_quote(next_line - unfinished.count("\n"), self.title)
        row_filter.finish()
        if not row_filter.last_row:
            yield _to_batch([], names)

    def places(self, rows: Sequence[int]) -> list[str]:
        """For `RawTable.places`. It reads the file again, so that a stream need keep no line numbers."""
        found, offset = dict[int, str](), 0
        for _, lines in self.read(RowFilter(self.layout, self.title)) if len(rows) else ():
            found |= {row: f"line {lines[row - offset]:,}" for row in rows if 0 <= row - offset < len(lines)}
            offset += len(lines)
            if offset > max(rows):
                break
        return [found.get(row, f"row {row + 1:,}") for row in rows]

    def _parse_block(self, text: str) -> _Block:
        normalized = normalize(text, self.delimiter)
        batch, n_lines = parse_columns(normalized, self.layout.names, self.delimiter), text.count("\n")
        row_lines = np.arange(n_lines)
        if batch is not None and (len(batch) < n_lines or _ends_in_line_break(batch)):
            row_lines = np.array(find_row_lines(normalized, self.delimiter, batch.num_columns))
            # In a single column, an empty line is a missing cell, which Arrow has skipped.
            if len(batch) != len(row_lines) or batch.num_columns == 1:
                batch = None
        return _Block(text, n_lines, batch, row_lines, normalized.endswith("\n\n"))

    def _blocks(self) -> Iterator[str]:
        size = max(_BLOCK_SIZE, _BLOCK_SIZE_PER_COLUMN * len(self.layout.names))
        return text_blocks(self.path, self.encoding, size, skip=self.layout.start - 1)

    def _check_size(self) -> None:
        """Refuse a file that is past a limit, by counting its lines and delimiters without keeping them."""
        if not is_gzipped(self.path) and self.path.stat().st_size <= limits.MAX_CELLS:
            return
        check_unpacked_size(self.path)
        n_lines, n_delimiters, n_columns = 0, 0, len(self.layout.names)
        for block in self._blocks():
            n_lines += block.count("\n")
            n_delimiters += block.count(self.delimiter)
            # Blank lines inflate one count, and quoted delimiters the other.
            n_rows = min(n_lines, n_delimiters // (n_columns - 1)) if n_columns > 1 else n_lines
            limits.check_shape(self.title, n_rows, n_columns)


def _align_to_rows(blocks: Iterator[str]) -> Iterator[str]:
    """Move a block's last lines to the next if a quote seems open there. A wrong guess costs only time."""
    carried = ""
    for block in blocks:
        text = carried + block
        end, n_quotes = len(text), text.count('"') if '"' in text else 0
        while n_quotes % 2:
            start = text.rfind("\n", 0, text.rfind('"', 0, end)) + 1
            end, n_quotes = start, n_quotes - text.count('"', start, end)
        end = end if 2 * end > len(text) else len(text)
        yield text[:end]
        carried = text[end:]
    if carried:
        yield carried


def _ends_in_line_break(batch: pa.RecordBatch) -> bool:
    """As it does where the last quote is still open, which Arrow lets pass."""
    return (batch.column(batch.num_columns - 1)[-1].as_py() or "").endswith("\n")


def _to_batch(rows: list[Row], names: list[str]) -> tuple[pa.RecordBatch, np.ndarray]:
    return text_batch([cells for _, cells in rows], names), np.array([line for line, _ in rows])
