"""Hands a file to the reader for its format, and gives its columns whole or batch by batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io.arff import is_arff, read_arff
from kimbal_dsl.io.delimited import read_delimited
from kimbal_dsl.io.limits import check_shape
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.paths import COMPANION_ENDINGS, PARQUET_ENDINGS, TEXT_ENDINGS, WORKBOOK_ENDINGS, ending
from kimbal_dsl.io.raw import Batches, RawTable
from kimbal_dsl.io.rows import without_footer
from kimbal_dsl.io.text import unreadable, whole_text
from kimbal_dsl.parsing.distinct import tidy_texts
from kimbal_dsl.parsing.spelling import Mark


def read(path: Path, options: DataOptions, *, footer: bool = True) -> RawTable:
    """A file's raw columns. Unless it may have a `footer`, its last rows stay whatever they look like."""
    with _blaming(path):
        source = _open(path, options, every_row=False)
        columns = source.at_once() or _gathered(source)
        raw = replace(source.start, columns=columns, rows=max(map(len, columns.values()), default=0))
        if footer and source.has_footer:
            raw = without_footer(raw)
    empty = {name for name in source.unnamed & raw.columns.keys() if _is_empty(raw.columns[name])}
    return replace(raw, columns={name: cells for name, cells in raw.columns.items() if name not in empty})


def _gathered(source: Batches) -> dict[str, pa.ChunkedArray]:
    batches, rows = [], 0
    for batch in source.batches:
        batches.append(batch)
        check_shape(source.start.title, rows := rows + len(batch), batch.num_columns)
    return _columns(batches)


def _columns(batches: list[pa.RecordBatch]) -> dict[str, pa.ChunkedArray]:
    table = pa.Table.from_batches(batches)
    return dict(zip(table.column_names, table.columns, strict=True))


def read_batches(path: Path, options: DataOptions, trained: Mark | None = None) -> Iterator[RawTable]:
    """Every row of a file, a few at a time. `places` counts rows from the start of the file.

    `trained` is the decimal mark for a text file whose numbers show none.
    """
    with _blaming(path):
        source, done = _open(path, options, every_row=True, trained=trained), 0
        for batch, following in pairwise(chain(source.batches, [None])):
            raw = replace(source.start, columns=_columns([batch]), rows=len(batch or ()))
            yield without_footer(raw, done) if following is None and source.has_footer else raw
            done += raw.rows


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
        from kimbal_dsl.io.workbook import read_workbook

        return read_workbook(path, options, every_row)
    if kind in PARQUET_ENDINGS:
        from kimbal_dsl.io.parquet import read_parquet

        return read_parquet(path, options, every_row)
    if ending(path) not in (*TEXT_ENDINGS, *COMPANION_ENDINGS):
        raise KimbalError(
            f"`{path.name}` is not in a format that kimbal reads",
            "save it as .csv, .tsv, .arff, .xlsx or .parquet; text may be gzipped",
        )
    if is_arff(path, options) or ending(path) == ".arff":
        return read_arff(path, options, every_row)
    whole = None if every_row else whole_text(path, options.encoding)
    return read_delimited(path, options, whole, trained)


def unsuited_options(path: Path) -> tuple[str, ...]:
    """The reading options that mean nothing for a file of this format."""
    if ending(path) in WORKBOOK_ENDINGS:
        return "delimiter", "encoding"
    if ending(path) in PARQUET_ENDINGS:
        return "sheet", "delimiter", "encoding", "header", "names", "skip"
    return ("sheet", "delimiter", "header", "names", "skip") if ending(path) == ".arff" else ("sheet",)


def _is_empty(column: pa.ChunkedArray) -> bool:
    return column.null_count == len(column) or not any(tidy_texts(column.unique()))
