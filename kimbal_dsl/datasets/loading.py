"""Finds the file that a spec names, checks its hash and hands it to the reader for its format."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.datasets.encode import encode
from kimbal_dsl.datasets.graphs.loading import load_linked
from kimbal_dsl.io import downloads
from kimbal_dsl.io.checksums import check_hashes
from kimbal_dsl.io.formats import read, read_batches, unsuited_options
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.parquet_folder import is_parquet_folder
from kimbal_dsl.io.paths import SAMPLES, ending, locate, locate_test
from kimbal_dsl.io.raw import RawTable, find_column, match_columns
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.schema.apply import missing_words_of
from kimbal_dsl.schema.conform import encode_batches, encode_labelled
from kimbal_dsl.schema.fields import Field
from kimbal_dsl.schema.infer import read_categories
from kimbal_dsl.table import Column, Schema, Table

_LINKED_ENDINGS = (".content", ".cites", ".graphml")
_FOR_LINKS = ("id", "text", "edges", "site", "ignore", "shared_by")


def load(name: str, options: DataOptions, base: Path, *, quoted: bool) -> Dataset:
    """Read and encode a source. A quoted name is a path from `base`; see `locate` for a bare one."""
    path = locate(name, base, quoted=quoted)
    options = downloads.apply_archive_hash(name, path, options)
    if is_linked(path, options):
        return load_linked(path, options, base)
    check_hashes((path,), options.sha256)
    raw = read(path, options)
    if path.parent == SAMPLES:
        raw = replace(raw, declares_inputs=True)
    return replace(encode(raw, options), files=(path,), reread=partial(read, path, options))


def is_linked(path: Path, options: DataOptions) -> bool:
    """Whether the source is a graph, as against one table."""
    is_graph_folder = path.is_dir() and not is_parquet_folder(path)
    return is_graph_folder or ending(path) in _LINKED_ENDINGS or any(getattr(options, n) for n in _FOR_LINKS)


def load_test(
    name: str, options: DataOptions, base: Path, like: Dataset, notes: list[str] | None = None
) -> Table:
    """A second file's labelled rows in `like`'s schema. What the user should know is added to `notes`."""
    schema = like.table.schema
    raw = _read_test(name, options, base, like)
    table, found = encode_labelled(raw, schema, options.missing, options.weight, like.preparation)
    if notes is not None:
        notes += [note for note in found if note not in notes]
    return table


def stream_batches(
    path: Path,
    options: DataOptions,
    schema: Schema,
    notes: list[str],
    needed: Sequence[int] | None = None,
    kept: Sequence[str] = (),
) -> Iterator[tuple[np.ndarray, RawTable]]:
    """A file's rows in `schema`'s columns, batch by batch, each with its cells as written.

    Columns whose positions are not among the `needed` are left missing, so the file may lack them. It must
    have the `kept` ones. `notes` is filled in by the end.
    """
    wanted = schema if needed is None else schema.select(needed)
    reading, latest = _for_schema(options, wanted), list[RawTable]()

    def batches() -> Iterator[RawTable]:
        for raw in read_batches(path, replace(reading, keep=(*reading.keep, *kept)), schema.decimal):
            for name in kept:
                find_column(name, raw.columns, raw.title)
            latest[:] = [raw]
            yield raw

    for cells in encode_batches(batches(), wanted, options.missing, notes):
        if needed is not None:
            cells, parsed = np.full((len(cells), len(schema.columns)), np.nan), cells
            cells[:, needed] = parsed
        yield cells, latest[0]


def load_test_fields(
    name: str, options: DataOptions, base: Path, like: Dataset, columns: Sequence[Column]
) -> list[Field]:
    """Some of `like`'s columns, used or not, in the rows that `load_test` gives; with any new categories."""
    raw = _read_test(name, options, base, like)
    found = match_columns((column.name for column in columns), raw.columns, raw.title)

    def with_new_categories(column: Column) -> Column:
        if column.categories is None or column.name not in found:
            return column
        own = read_categories(column.name, raw.columns[found[column.name]], missing_words_of(column))
        texts = own.categories or ()
        new = (
            text for text, at in zip(texts, match_categories(texts, column.categories), strict=True) if at < 0
        )
        return replace(column, categories=(*column.categories, *new))

    schema = replace(like.table.schema, columns=tuple(map(with_new_categories, columns)))
    table, _ = encode_labelled(raw, schema, options.missing, options.weight, like.preparation)
    return [
        Field(column, np.where((cells < 0) & is_category, np.nan, cells))
        for column, cells, is_category in zip(schema.columns, table.X.T, schema.categorical, strict=True)
    ]


def _read_test(name: str, options: DataOptions, base: Path, like: Dataset) -> RawTable:
    path = locate_test(name, base)
    options = options if path in like.files else _for_other_file(path, options)
    return read(path, _for_schema(options, like.table.schema))


def _for_schema(options: DataOptions, schema: Schema) -> DataOptions:
    """Options that look for `schema`'s names in the header."""
    names = tuple(column.name for column in schema.source_columns())
    missing = schema.missing if options.missing is None else options.missing
    return replace(options, missing=missing, target=schema.target, categorical=(), keep=names, drop=())


def _for_other_file(path: Path, options: DataOptions) -> DataOptions:
    """The options that carry over to a second file, which may be in another format."""
    return replace(options, **{name: getattr(DataOptions, name) for name in unsuited_options(path)})
