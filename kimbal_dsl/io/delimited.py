"""Reads text whose cells are parted by commas, semicolons, tabs, bars or runs of spaces.

A whole read and a stream are the same pass over the same blocks of lines.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa

from kimbal_dsl.io import limits
from kimbal_dsl.io.csv_parser import count_cells, normalize, parse_columns, parse_rows, unclosed_quote
from kimbal_dsl.io.dialect import given_delimiter, sniff_decimal, sniff_delimiter
from kimbal_dsl.io.layout import HEAD_ROWS, Layout, find_layout, modal_width
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import Batches, RawTable, Row, Style, text_batch
from kimbal_dsl.io.rows import RowFilter
from kimbal_dsl.io.text import check_unpacked_size, is_packed, lines_of, text_blocks
from kimbal_dsl.parsing.spelling import Mark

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


def read_delimited(path: Path, options: DataOptions, streaming: bool, trained: Mark | None) -> Batches:
    """Open a text table. `trained` is the decimal mark for a file whose numbers show none."""
    title, skip = f"`{path.name}`", options.skip or 0
    head = _read_head(path, options.encoding, skip)
    delimiter = given_delimiter(options) or sniff_delimiter(head, skip)
    text = normalize("".join(head[skip:]), delimiter)
    limits.check_shape(title, 0, modal_width(count_cells(text, delimiter))[0])
    rows, unfinished = parse_rows(text, delimiter, skip + 1, title)
    if unfinished and not rows:
        raise unclosed_quote(skip + 1, title)
    layout = find_layout(rows, options, title, streaming)
    body = [cells for line, cells in rows if line >= layout.start]
    style = Style.of(options, sniff_decimal(body, delimiter, trained))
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
    for line in lines_of(path, encoding):
        head.append(line)
        size += len(line)
        if len(head) - skip >= (_MIN_HEAD_LINES if size > _MAX_HEAD_SIZE else HEAD_ROWS):
            break
    return head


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
    ) -> Iterator[tuple[pa.RecordBatch, Sequence[int]]]:
        """Each block's rows, with the line on which each starts. There is at least one batch."""
        names, first_line, unfinished, size = self.layout.names, self.layout.start, "", 0
        for block in self._blocks():
            size += len(block)
            if check_size and size > min(_UNCHECKED_SIZE, limits.MOST_UNPACKED_BYTES):
                self._check_size()
                check_size = False
            text = normalize(unfinished + block, self.delimiter)
            batch, lines = parse_columns(text, names, self.delimiter), _line_numbers(text, first_line)
            first_line, start = lines.stop, lines.start
            if (
                batch is not None
                and (row_lines := _row_lines(batch, text, lines))
                and row_filter.keeps(batch)
            ):
                unfinished = ""
                if row_lines[-1] < lines[-1]:
                    row_filter.blank_line = lines[-1]
                yield batch, row_lines
                continue
            rows, unfinished = parse_rows(text, self.delimiter, start, self.title, len(names))
            first_line -= unfinished.count("\n")
            if len(unfinished) > limits.LONGEST_LINE:
                break
            if kept := list(row_filter.filter(rows)):
                yield _to_batch(kept, names)
        if unfinished:
            raise unclosed_quote(first_line, self.title)
        row_filter.finish()
        if not row_filter.last_row:
            yield _to_batch([], names)

    def places(self, rows: Sequence[int]) -> list[str]:
        """For `RawTable.places`. It reads the file again, so that a stream need keep no line numbers."""
        wanted, found = set(rows), {}
        lines = (line for _, lines in self.read(RowFilter(self.layout, self.title)) for line in lines)
        for row, line in enumerate(islice(lines, max(wanted, default=-1) + 1)):
            if row in wanted:
                found[row] = f"line {line:,}"
        return [found.get(row, f"row {row + 1:,}") for row in rows]

    def _blocks(self) -> Iterator[str]:
        size = max(_BLOCK_SIZE, _BLOCK_SIZE_PER_COLUMN * len(self.layout.names))
        return text_blocks(self.path, self.encoding, size, skip=self.layout.start - 1)

    def _check_size(self) -> None:
        """Refuse a file that is past a limit, by counting its lines and delimiters without keeping them."""
        if not is_packed(self.path) and self.path.stat().st_size <= limits.MOST_CELLS:
            return
        check_unpacked_size(self.path)
        n_lines, n_delimiters, n_columns = 0, 0, len(self.layout.names)
        for block in self._blocks():
            n_lines += block.count("\n")
            n_delimiters += block.count(self.delimiter)
            # Blank lines inflate one count, and quoted delimiters the other.
            n_rows = min(n_lines, n_delimiters // (n_columns - 1)) if n_columns > 1 else n_lines
            limits.check_shape(self.title, n_rows, n_columns)


def _line_numbers(text: str, first_line: int) -> range:
    return range(first_line, first_line + text.count("\n"))


def _row_lines(batch: pa.RecordBatch, text: str, lines: range) -> Sequence[int]:
    """The line of each of the batch's rows. Empty unless each row has exactly one line."""
    if "\n" in (batch.column(batch.num_columns - 1)[-1].as_py() or ""):
        return ()
    if len(batch) == len(lines):
        return lines
    if batch.num_columns == 1:  # There an empty line is a missing cell.
        return ()
    filled = [number for number, line in zip(lines, text.split("\n"), strict=False) if line]
    return filled if len(filled) == len(batch) else ()


def _to_batch(rows: list[Row], names: list[str]) -> tuple[pa.RecordBatch, list[int]]:
    return text_batch([cells for _, cells in rows], names), [line for line, _ in rows]
