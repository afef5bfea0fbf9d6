"""Streams a file of new rows in a fitted schema."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kimbal_dsl.datasets.loading import _for_schema
from kimbal_dsl.io.formats import read_batches
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import RawTable, find_column
from kimbal_dsl.schema.conform import encode_batches
from kimbal_dsl.table import Schema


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
    wanted = schema if needed is None else replace(schema, columns=tuple(schema.columns[j] for j in needed))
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
