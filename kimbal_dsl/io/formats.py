"""Hands a file to the reader for its format, and gives its columns whole or batch by batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io.arff import is_arff, read_arff
from kimbal_dsl.io.delimited import read_delimited
from kimbal_dsl.io.footer import TAIL_ROWS, without_footer
from kimbal_dsl.io.limits import check_shape
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.parquet import read_parquet
from kimbal_dsl.io.parquet_folder import is_parquet_folder
from kimbal_dsl.io.paths import COMPANION_ENDINGS, PARQUET_ENDINGS, TEXT_ENDINGS, WORKBOOK_ENDINGS, ending
from kimbal_dsl.io.raw import Batches, RawTable
from kimbal_dsl.io.text import unreadable
from kimbal_dsl.parsing.distinct import tidy_texts
from kimbal_dsl.parsing.spelling import DecimalMark


def read(path: Path, options: DataOptions, *, footer: bool = True) -> RawTable:
    """A file's raw columns. Unless it may have a `footer`, its last rows stay whatever they look like."""
    with _translating_os_errors(path):
        source, batches, n_rows = _open(path, options, streaming=False), [], 0
        for batch in source.batches:
            batches.append(batch)
            n_rows += len(batch)
            check_shape(source.start.title, n_rows, batch.num_columns)
        raw = _to_table(source, batches)
        if footer and source.has_footer:
            raw = without_footer(raw)
    empty = {name for name in source.unnamed & raw.columns.keys() if _is_empty(raw.columns[name])}
    return replace(raw, columns={name: cells for name, cells in raw.columns.items() if name not in empty})


def read_batches(path: Path, options: DataOptions, trained: DecimalMark | None = None) -> Iterator[RawTable]:
    """Stream a file's rows. The last table has all the notes, and `places` counts from the file's first row.

    `trained` is the decimal mark for a text file whose numbers show none.
    """
    open_source = partial(_open, path, options, streaming=True, trained=trained)
    with _translating_os_errors(path):
        source, offset = open_source(), 0
        # One group of batches is held back, so that the last is long enough to find a footer in.
        held, following = list[pa.RecordBatch](), []
        for batch in source.batches:
            following.append(batch)
            if not source.has_footer or sum(map(len, following)) >= TAIL_ROWS:
                if held:
                    yield _to_table(source, held)
                    offset += sum(map(len, held))
                held, following = following, []
        raw = _to_table(source, held + following)
        yield without_footer(raw, offset, lambda: open_source().batches) if source.has_footer else raw


def _to_table(source: Batches, batches: list[pa.RecordBatch]) -> RawTable:
    table = pa.Table.from_batches(batches)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    notes = (*source.start.notes, *source.final_notes())
    return replace(source.start, columns=columns, rows=table.num_rows, notes=notes)


@contextmanager
def _translating_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unreadable(path, error) from None


def _open(path: Path, options: DataOptions, streaming: bool, trained: DecimalMark | None = None) -> Batches:
    if path.is_dir() and not is_parquet_folder(path):
        raise KimbalError(f"`{path}` is a folder", "name a file in it")
    for name in unsuited_options(path):
        if getattr(options, name) not in (None, ()):
            raise KimbalError(f"`{name}=` does not apply to `{path.name}`", f"remove `{name}=`")
    if _is_parquet(path):
        return read_parquet(path, options, streaming)
    if path.suffix.lower() in WORKBOOK_ENDINGS:
        from kimbal_dsl.io.workbook import read_workbook

        return read_workbook(path, options, streaming)
    if ending(path) not in (*TEXT_ENDINGS, *COMPANION_ENDINGS):
        raise KimbalError(
            f"`{path.name}` is not in a format that kimbal reads",
            "save it as .csv, .tsv, .arff, .xlsx or .parquet; text may be gzipped",
        )
    if ending(path) == ".arff" or is_arff(path, options):
        return read_arff(path, options, streaming)
    return read_delimited(path, options, streaming, trained)


def _is_parquet(path: Path) -> bool:
    return is_parquet_folder(path) if path.is_dir() else path.suffix.lower() in PARQUET_ENDINGS


def unsuited_options(path: Path) -> tuple[str, ...]:
    """The reading options that mean nothing for a file of this format."""
    if ending(path) in WORKBOOK_ENDINGS:
        return "delimiter", "encoding"
    if _is_parquet(path):
        return "sheet", "delimiter", "encoding", "header", "names", "skip"
    return ("sheet", "delimiter", "header", "names", "skip") if ending(path) == ".arff" else ("sheet",)


def _is_empty(column: pa.ChunkedArray) -> bool:
    return column.null_count == len(column) or not any(tidy_texts(column.unique()))
