"""Reads text whose cells are parted by commas, semicolons, tabs, bars or runs of spaces.

`plain` reads a large regular file, and Arrow any other regular one. Python's `csv` reads the rest, and finds
the line that a message names.

Arrow is given no Python stream, buffer or callback: its threads outlive a failed read, and would hang or
abort the interpreter on its way out.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow

from kimbal_dsl.io.dialect import (
    DELIMITERS,
    SPACES,
    find_delimiter,
    find_mark,
    given_delimiter,
    head_lines,
    head_rows,
    holds_rows,
    split_rows,
)
from kimbal_dsl.io.layout import Layout, find_layout
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import (
    Batches,
    Irregular,
    RawTable,
    Row,
    Style,
    match_columns,
    row_places,
    text_batches,
)
from kimbal_dsl.io.rows import repeats_header, table_rows
from kimbal_dsl.io.text import below, byte_stream, count_byte, lines_of
from kimbal_dsl.parsing.arrow import letters_of
from kimbal_dsl.parsing.codes import always_codes
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.parsing.spelling import Mark

_BLOCK_BYTES = 1 << 20
_TAIL_BYTES = 1 << 12
# Bytes. Loading Numba costs more than the kernel saves on a smaller file, but a run has loaded it already.
_WORTH_A_KERNEL, _WORTH_NUMBA = 1 << 20, 1 << 25


def read_delimited(
    path: Path, options: DataOptions, whole: pa.Buffer | None, trained: Mark | None
) -> Batches:
    """`whole` is all of its text, unless it is to be streamed."""
    title, skip = f"`{path.name}`", options.skip or 0
    head = head_lines(lines_of(path, options.encoding), skip)
    delimiter = given_delimiter(options) or find_delimiter(head, skip)
    rows = head_rows(head, delimiter, skip) or list(split_rows(head[skip:], delimiter, skip, title))
    layout = find_layout(rows, options, title, every_row=whole is None)
    body = [cells for line, cells in rows if line >= layout.start]
    style = Style.of(options, find_mark(body, delimiter, trained))
    file = _File(path, title, options, delimiter, layout, style)
    start = RawTable(title, {}, 0, style=style, notes=layout.notes, places=file.places, header=layout.written)
    return Batches(
        start, file.batches(whole is None), layout.unnamed, True, partial(file.at_once, whole, body)
    )


def arrow_options(names: list[str], delimiter: str, quote: str, block: int, skip: int = 0) -> dict[str, Any]:
    """For Arrow to read every cell as text, which is all that keeps its spelling."""
    return {
        "read_options": arrow.ReadOptions(
            use_threads=False, block_size=max(block, 1024 * len(names)), skip_rows=skip, column_names=names
        ),
        "parse_options": arrow.ParseOptions(
            delimiter=delimiter, quote_char=quote or False, newlines_in_values=bool(quote)
        ),
        "convert_options": arrow.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    }


@dataclass
class _File:
    path: Path
    title: str
    options: DataOptions
    delimiter: str
    layout: Layout
    style: Style
    has_a_line_a_row: bool = False

    def at_once(self, whole: pa.Buffer, head: list[list[str]]) -> dict[str, pa.ChunkedArray] | None:
        if len(self.layout.names) < 2:
            return None
        body = self._without_footnotes(below(whole, self.layout.start - 1))
        for read in (partial(self._by_kernel, head=head), self._by_arrow):
            with suppress(pa.ArrowInvalid, Irregular):
                columns = read(body)
                if repeats_header(columns, self.layout, self.title):
                    return None
                self.has_a_line_a_row = read != self._by_arrow
                return dict(zip(self.layout.names, columns, strict=True))
        return None

    def _without_footnotes(self, body: pa.Buffer) -> pa.Buffer:
        """Nor the end of its last line."""
        tail = body[max(len(body) - _TAIL_BYTES, 0) :].to_pybytes()
        lines = tail.splitlines(keepends=True)
        marks = {ord(self.delimiter), ord('"')}
        while lines[1:] and (
            not (last := lines[-1].strip(b"\r\n")) or (last.split()[1:] and marks.isdisjoint(last))
        ):
            lines.pop()
        return body[: len(body) - len(tail) + len(b"".join(lines).rstrip(b"\r\n"))]

    def _by_kernel(self, body: pa.Buffer, head: list[list[str]]) -> list[pa.ChunkedArray]:
        options, names = self.options, self.layout.names
        if len(body) < (_WORTH_A_KERNEL if "numba" in sys.modules else _WORTH_NUMBA):
            raise Irregular
        if self.delimiter not in DELIMITERS and (self.delimiter != SPACES or count_byte(body, "\t")):
            raise Irregular
        from kimbal_dsl.io.plain import read_plain

        named = (options.target or names[-1], options.id or "", *options.categorical, *options.text)
        spelled = set(match_columns(named, names, self.title).values())
        may_be_numbers = [name not in spelled and not always_codes(name) for name in names]
        head = [cells for cells in head if len(cells) == len(names)]
        missing = missing_words(options.missing)
        return read_plain(body, self.title, head, may_be_numbers, self.delimiter, self.style.mark, missing)

    def _by_arrow(self, body: pa.Buffer) -> list[pa.ChunkedArray]:
        if self.delimiter == SPACES:
            raise Irregular
        quote = '"' if count_byte(body, '"') else ""
        options = arrow_options(self.layout.names, self.delimiter, quote, 8 * _BLOCK_BYTES)
        table = arrow.read_csv(pa.BufferReader(body), **options)
        return self._as_csv_reads(table).columns if quote else table.columns

    def _as_csv_reads(self, table: Any) -> Any:
        """Arrow takes a quote after a space for text, and lets a stray quote swallow rows."""
        from pyarrow import compute

        for at, column in enumerate(table.columns):
            data = b"".join(letters_of(chunk)[0].tobytes() for chunk in getattr(column, "chunks", [column]))
            if b'"' in data and compute.any(compute.match_substring_regex(column, '^ +"')).as_py():
                raise Irregular
            if b"\r" in data:
                column = compute.replace_substring_regex(column, "\r\n?", "\n")
                table = table.set_column(at, table.schema.names[at], column)
            if b"\n" in data or b"\r" in data:
                broken = column.filter(compute.match_substring(column, "\n")).to_pylist()
                may_be_open = at == table.num_columns - 1 and "\n" in (column[-1].as_py() or "")
                if may_be_open or any(holds_rows(cell, self.delimiter, table.num_columns) for cell in broken):
                    raise Irregular
        return table

    def batches(self, try_arrow: bool) -> Iterator[pa.RecordBatch]:
        """`csv` takes over where Arrow gives up."""
        done, names = 0, self.layout.names
        if try_arrow and self.options.encoding is None and self.delimiter != SPACES and names[1:]:
            options = arrow_options(names, self.delimiter, '"', _BLOCK_BYTES, self.layout.start - 1)
            with (
                suppress(pa.ArrowInvalid, Irregular),
                arrow.open_csv(byte_stream(self.path), **options) as file,
            ):
                for batch in map(self._as_csv_reads, file):
                    if repeats_header(batch.columns, self.layout, self.title):
                        raise Irregular
                    yield batch
                    done += len(batch)
                if done:
                    return
        yield from text_batches(islice(self._rows(), done, None), names)

    def places(self, rows: Sequence[int]) -> list[str]:
        if self.has_a_line_a_row:
            return [f"line {self.layout.start + row:,}" for row in rows]
        return row_places(self._rows(), rows, "line")

    def _rows(self) -> Iterator[Row]:
        skip = self.layout.start - 1
        lines = islice(lines_of(self.path, self.options.encoding), skip, None)
        rows = split_rows(lines, self.delimiter, skip, self.title, len(self.layout.names))
        return table_rows(rows, self.layout, self.title)
