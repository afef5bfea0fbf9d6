"""Hands a file to the reader for its format, and gives its columns whole or batch by batch."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.data.limits import check_shape
from kimbal_dsl.data.names import COMPANION_ENDINGS, PARQUET_ENDINGS, TEXT_ENDINGS, WORKBOOK_ENDINGS, ending
from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.raw import Batches, RawTable, text_of
from kimbal_dsl.data.readers.arff import is_arff, read_arff
from kimbal_dsl.data.readers.delimited import read_delimited
from kimbal_dsl.data.readers.gather import Gathered
from kimbal_dsl.data.readers.text import check_unpacked_size, damaged
from kimbal_dsl.data.spelling import Mark, number_readings, tidy

_TOTAL = re.compile(
    r"((grand|sub) ?)?totals?|sum|average|mean|tổng( cộng| số)?|cộng"
    r"|trung bình|summe|gesamt|totale|итого|合计|合計",
    re.IGNORECASE,
)
_FOOTER_ROWS = 20


def read(path: Path, options: DataOptions) -> RawTable:
    """A file's raw columns."""
    with _blaming(path):
        check_unpacked_size(path)
        source = _open(path, options, every_row=False)
        columns = source.at_once() or _gathered(source)
        raw = replace(source.start, columns=columns, rows=max(map(len, columns.values()), default=0))
        if source.has_footer:
            raw = _without_footer(raw)
    empty = {name for name in source.unnamed & raw.columns.keys() if _is_empty(raw.columns[name])}
    return replace(raw, columns={name: cells for name, cells in raw.columns.items() if name not in empty})


def _gathered(source: Batches) -> dict[str, pa.ChunkedArray]:
    gathered = Gathered(source.expected_rows)
    for batch in source.batches:
        if batch is None:
            gathered = Gathered()
            continue
        gathered.add(batch)
        check_shape(source.start.title, gathered.rows, batch.num_columns)
    return gathered.columns()


def read_batches(path: Path, options: DataOptions, trained: Mark | None = None) -> Iterator[RawTable]:
    """Every row of a file, a few at a time. `places` counts rows from the start of the file.

    `trained` is the decimal mark for a text file whose numbers show none.
    """
    with _blaming(path):
        source = _open(path, options, every_row=True, trained=trained)
        for batch in source.batches:
            assert batch is not None
            columns = {name: pa.chunked_array([batch[name]]) for name in batch.schema.names}
            yield replace(source.start, columns=columns, rows=len(batch))


def unreadable(path: Path, error: OSError) -> KimbalError:
    if error.errno:
        return KimbalError(
            f"`{path}` cannot be read: {os.strerror(error.errno)}", "check the path and its permissions"
        )
    return damaged(path)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unreadable(path, error) from None


def _open(path: Path, options: DataOptions, every_row: bool, trained: Mark | None = None) -> Batches:
    if path.is_dir():
        raise KimbalError(f"`{path}` is a folder", "name a file in it")
    for name in unsuited_options(path):
        if getattr(options, name) not in (None, ()):
            raise KimbalError(f"`{name}=` does not apply to `{path.name}`", f"remove `{name}=`")
    kind = path.suffix.lower()
    if kind in WORKBOOK_ENDINGS:
        from kimbal_dsl.data.readers.workbook import read_workbook

        return read_workbook(path, options, every_row)
    if kind in PARQUET_ENDINGS:
        from kimbal_dsl.data.readers.parquet import read_parquet

        return read_parquet(path, options, every_row)
    if ending(path) not in (*TEXT_ENDINGS, *COMPANION_ENDINGS):
        raise KimbalError(
            f"`{path.name}` is not in a format that kimbal reads",
            "save it as .csv, .tsv, .arff, .xlsx or .parquet; text may be gzipped",
        )
    if is_arff(path, options) or ending(path) == ".arff":
        return read_arff(path, options, every_row)
    return read_delimited(path, options, every_row, trained)


def unsuited_options(path: Path) -> tuple[str, ...]:
    """The reading options that mean nothing for a file of this format."""
    if ending(path) in WORKBOOK_ENDINGS:
        return "delimiter", "encoding"
    if ending(path) in PARQUET_ENDINGS:
        return "sheet", "delimiter", "encoding", "header", "names", "skip"
    return ("sheet", "delimiter", "header", "names", "skip") if ending(path) == ".arff" else ("sheet",)


def _is_empty(column: pa.ChunkedArray) -> bool:
    return column.null_count == len(column) or not any(map(_text, column.unique().to_pylist()))


def _text(cell: object) -> str:
    return "" if cell is None else tidy(text_of(cell))


def _without_footer(raw: RawTable) -> RawTable:
    """Leave out the totals and footnotes under a table, which would be taken for cases."""
    end, skipped = raw.rows, []
    for row in range(raw.rows - 1, max(raw.rows - _FOOTER_ROWS, 1), -1):
        cells = ((column, text) for column in raw.columns.values() if (text := _text(column[row].as_py())))
        if (first := next(cells, None)) is None:
            continue
        column, word = first
        if _TOTAL.fullmatch(word.rstrip(": ")):
            is_footer = all(number_readings(text) != (None, None) for _, text in cells)
        else:
            is_footer = word.count(" ") > 2 and len(raw.columns) > 2 and next(cells, None) is None
        if not is_footer or word in map(_text, column.slice(0, row).unique().to_pylist()):
            break
        end = row
        skipped.append(word[:40])
    if not skipped:
        return raw
    note = f"Skipped `{skipped[-1]}` on {raw.places([end])[0]} and anything below it, as totals or footnotes."
    columns = {name: column.slice(0, end) for name, column in raw.columns.items()}
    return replace(raw, columns=columns, rows=end, notes=(*raw.notes, note))
