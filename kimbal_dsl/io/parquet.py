"""Reads a Parquet file, or a folder of them, with the types that its writer declared."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.io import limits
from kimbal_dsl.io.arrow_types import PANDAS_INDEX, as_flat_type
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.parquet_folder import list_files, partition_columns
from kimbal_dsl.io.raw import CELLS_PER_BATCH, Batches, CellDialect, RawTable, column_names, no_rows
from kimbal_dsl.io.text import damaged
from kimbal_dsl.parsing.arrow import from_numpy, text_array

# Rows in a batch of a table that is read whole. Fewer and larger chunks are quicker to encode.
_WHOLE_BATCH_ROWS = 1 << 18
# The fewest rows in a streamed batch, since each batch costs a call for every column.
_MIN_BATCH_ROWS = 1024


def read_parquet(path: Path, options: DataOptions, streaming: bool) -> Batches:
    """Open a file or a folder. The limits on its size apply unless it is for `streaming`.

    A pandas index and hive partitions come first: in the last place, they would be taken for the target.
    """
    title, notes = f"`{path.name}`", []
    files, others = list_files(path) if path.is_dir() else ([path], [])
    if not files:
        raise no_rows(title)
    if others:
        notes.append(f"Read the Parquet files of {title}, and not {format_names(f.name for f in others)}.")
    schema = _common_schema(files, title, streaming)
    partitions = partition_columns(path, files) if path.is_dir() else {}
    partitions = {key: values for key, values in partitions.items() if key not in schema.names}
    with _reading(files[0]):
        index = (schema.pandas_metadata or {}).get("index_columns", ())
    header = [*partitions, *schema.names]
    kept = [position for position, name in enumerate(header) if not PANDAS_INDEX.fullmatch(name)]
    kept.sort(key=lambda position: header[position] not in index)
    names = column_names(header[position] for position in kept)
    orders = {} if streaming else _category_orders(files, schema)
    if lost := [name for name, order in orders.items() if order is None]:
        notes.append(
            f"{title} does not record one order for the categories of {format_names(lost)}. "
            "`ordered=` gives them one."
        )
    size = max(_MIN_BATCH_ROWS, CELLS_PER_BATCH // max(1, len(header))) if streaming else _WHOLE_BATCH_ROWS

    def batches() -> Iterator[pa.RecordBatch]:
        is_empty = True
        for number, file in enumerate(files):
            with _open(file) as parquet:
                for batch in parquet.iter_batches(size, use_threads=False):
                    batch.validate(full=True)
                    if batch.schema.names != schema.names:
                        batch = batch.select(schema.names)
                    file_of_row = from_numpy(np.full(len(batch) if partitions else 0, number))
                    columns = [values.take(file_of_row) for values in partitions.values()]
                    for cells, field in zip(batch.columns, schema, strict=True):
                        if pa.types.is_dictionary(field.type):
                            columns.append(
                                _as_categories(cells, field.type.value_type, orders.get(field.name))
                            )
                        else:
                            columns.append(as_flat_type(cells, field))
                    yield pa.RecordBatch.from_arrays([columns[position] for position in kept], names)
                    is_empty = False
        if is_empty:
            yield pa.RecordBatch.from_arrays([text_array([])] * len(names), names)

    start = RawTable(
        title, {}, 0, typed=True, style=CellDialect.of(options, "."), notes=tuple(notes), header=header
    )
    return Batches(start, batches())


def _common_schema(files: list[Path], title: str, streaming: bool) -> pa.Schema:
    """The schema that holds every file's columns. Only footers are read, and they show a table too large."""
    schemas, rows, size = [], 0, 0
    for file in files:
        with _open(file) as parquet:
            metadata = parquet.metadata
            limits.check_shape(title, 0, len(parquet.schema_arrow))
            schemas.append(_declared_schema(parquet))
            if not streaming:
                rows += metadata.num_rows
                size += sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
        limits.check_shape(title, rows, len(schemas[0]))
        limits.check_unpacked(title, size)
        if differing := sorted(set(schemas[0].names) ^ set(schemas[-1].names)):
            raise KimbalError(
                f"only one of `{files[0].name}` and `{file.name}` in {title} has {format_names(differing)}",
                "name one file, or keep only the files of one table in the folder",
            )
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise KimbalError(
            f"the files in {title} differ in a column's type ({error})", "write them all with the same types"
        ) from None


def _declared_schema(parquet: Any) -> pa.Schema:
    """The file's schema, with the unordered categories of numbers that Arrow would read as bare numbers."""
    schema = parquet.schema_arrow
    if not (encoded := (parquet.metadata.metadata or {}).get(b"ARROW:schema")):
        return schema
    stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))
    categorical = {f.name for f in stored if pa.types.is_dictionary(f.type) and not f.type.ordered}
    fields = [
        field.with_type(pa.dictionary(pa.int32(), field.type))
        if field.name in categorical and (pa.types.is_integer(field.type) or pa.types.is_floating(field.type))
        else field
        for field in schema
    ]
    return pa.schema(fields, schema.metadata)


def _category_orders(files: list[Path], schema: pa.Schema) -> dict[str, pa.Array | None]:
    """The categories of each ordered column, least first, or None if the files do not record one order.

    Each row group has a dictionary of its own. One must hold all the others, in their order. Without a
    dictionary page, Arrow lists categories as they first appear, which is no order.
    """
    names = [field.name for field in schema if pa.types.is_dictionary(field.type) and field.type.ordered]
    found: dict[str, dict[tuple[object, ...], pa.Array]] = {name: {} for name in names}
    unrecorded = set()
    for file in files if names else ():
        with _open(file) as parquet:
            paths = [column.path for column in parquet.schema]
            for number in range(parquet.num_row_groups):
                group = parquet.read_row_group(number, names, use_threads=False)
                for name, cells in zip(group.column_names, group.columns, strict=True):
                    if name not in found or cells.null_count == len(cells):
                        continue
                    if not parquet.metadata.row_group(number).column(paths.index(name)).has_dictionary_page:
                        unrecorded.add(name)
                    for chunk in cells.chunks:
                        found[name][tuple(chunk.dictionary.to_pylist())] = chunk.dictionary
    orders = {}
    for name, dictionaries in found.items():
        if dictionaries:
            longest = max(dictionaries, key=len)
            agree = all(tuple(filter(set(part).__contains__, longest)) == part for part in dictionaries)
            orders[name] = dictionaries[longest] if agree and name not in unrecorded else None
    return orders


def _as_categories(cells: pa.Array, value_type: pa.DataType, order: pa.Array | None) -> pa.Array:
    """A batch's cells in the dictionary type that all batches share. `order` lists ordered categories."""
    if not pa.types.is_dictionary(cells.type):
        cells = cells.cast(value_type).dictionary_encode()
    codes, values = cells.indices.cast(pa.int32()), cells.dictionary.cast(value_type)
    if order is None:
        return pa.DictionaryArray.from_arrays(codes, values)
    from pyarrow import compute

    order = order.cast(value_type)
    return pa.DictionaryArray.from_arrays(compute.index_in(values, order).take(codes), order, ordered=True)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with _reading(path), ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as parquet:
        yield parquet


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn Arrow's errors into one that names the file."""
    try:
        yield
    except KimbalError:
        raise
    except (pa.ArrowException, ValueError, KeyError):
        raise damaged(path) from None
