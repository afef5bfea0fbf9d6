"""Reads Parquet."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from kimbal_dsl.io import limits
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.paths import PARQUET_ENDINGS
from kimbal_dsl.io.raw import CELLS_A_BATCH, Batches, RawTable, Style, column_names
from kimbal_dsl.io.text import damaged
from kimbal_dsl.parsing.arrow import strings
from kimbal_dsl.parsing.spelling import text_of

_ROWS_AT_ONCE = 1 << 18
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def is_parquet_folder(path: Path) -> bool:
    """Whether it is a folder that holds one table in Parquet files, as Spark and Dask write."""
    return path.is_dir() and any(file.suffix.lower() in PARQUET_ENDINGS for file in path.rglob("*"))


def read_parquet(path: Path, options: DataOptions, every_row: bool) -> Batches:
    from pyarrow.parquet import ParquetFile

    title = f"`{path.name}`"
    with _blaming(path):
        file = ParquetFile(path, pre_buffer=False, buffer_size=1 << 16)
        about, written = file.metadata, file.schema_arrow.names
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    limits.check_shape(title, 0 if every_row else about.num_rows, len(written))
    if not every_row:
        limits.check_unpacked(
            title, sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        )
    # pandas saves its index last, where it would be taken for the target.
    kept = [at for at, name in enumerate(written) if not _PANDAS_INDEX.fullmatch(name)]
    kept.sort(key=lambda at: written[at] not in index)
    names = column_names(written[at] for at in kept)

    def batches() -> Iterator[pa.RecordBatch]:
        with _blaming(path), file:
            if not about.num_rows:
                yield pa.RecordBatch.from_arrays([strings([])] * len(names), names)
            size = max(1024, CELLS_A_BATCH // max(1, len(written))) if every_row else _ROWS_AT_ONCE
            for batch in file.iter_batches(size, use_threads=False):
                batch.validate(full=True)
                yield pa.RecordBatch.from_arrays([_flat(batch.column(at)) for at in kept], names)

    return Batches(
        RawTable(title, {}, 0, typed=True, style=Style.of(options, "."), header=written), batches()
    )


def _flat(column: pa.Array) -> pa.Array:
    """Lists, records and the like are read by their text."""
    if pa.types.is_string_view(column.type):
        return column.cast(pa.string())
    if not pa.types.is_nested(column.type) and not isinstance(column.type, pa.BaseExtensionType):
        return column
    return strings(["" if value is None else text_of(value) for value in column.to_pylist()])


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, ValueError):
        raise damaged(path) from None
