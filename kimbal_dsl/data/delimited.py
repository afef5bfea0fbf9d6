"""Reads CSV, plain or gzipped, as columns of text."""

from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import counted
from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.raw import RawTable, column_names, missing_words

_BLOCK_BYTES = 1 << 22


def read_csv(path: Path, options: DataOptions) -> RawTable:
    title, encoding = f"`{path.name}`", options.encoding or "utf-8"
    try:
        table = _parse(path, encoding, missing_words(options.missing))
        header = table.column_names
    except LookupError:
        raise KimbalError(
            f"`{encoding}` is not a text encoding", 'write, for example, `encoding="cp1252"`'
        ) from None
    except (UnicodeError, pa.ArrowInvalid) as error:
        raise _refusal(title, encoding, error) from None
    # Arrow lets a quote that never closes swallow the rest of the file as one cell.
    if table.num_rows and "\n" in (last := table.columns[-1][-1].as_py() or "").strip() and last[-1] == "\n":
        raise KimbalError(
            f"a quote in row {table.num_rows:,} of {title} is never closed", "close the quote or remove it"
        )
    return RawTable(title, dict(zip(column_names(header), table.columns, strict=True)), table.num_rows)


def _parse(path: Path, encoding: str, missing: frozenset[str]) -> pa.Table:
    ragged: list[csv.InvalidRow] = []

    def stop(row: csv.InvalidRow) -> str:
        ragged.append(row)
        return "error"

    reading = csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, encoding=encoding)
    parsing = csv.ParseOptions(newlines_in_values=True, invalid_row_handler=stop)
    try:
        with csv.open_csv(path, reading, parsing) as start:
            types = dict.fromkeys(start.schema.names, pa.string())
        as_text = csv.ConvertOptions(column_types=types, null_values=list(missing), strings_can_be_null=True)
        return csv.read_csv(path, reading, parsing, as_text)
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise KimbalError(
            f"row {row.number - 1:,} of `{path.name}` has {counted(row.actual_columns, 'cell')}, "
            f"but the header has {row.expected_columns:,}: {row.text[:60]}",
            "separate cells with commas, and put double quotes round a cell that holds one",
        ) from None


def _refusal(title: str, encoding: str, error: Exception) -> KimbalError:
    if isinstance(error, UnicodeError) or "UTF8" in str(error):
        return KimbalError(
            f"{title} is not {encoding} text",
            'save it as UTF-8, or name its encoding, such as `encoding="cp1252"` or `encoding="utf-16"`',
        )
    if "Empty CSV" in str(error):
        return KimbalError(f"{title} has no rows", "give a header line, then a line for each row")
    return KimbalError(
        f"{title} has a row of over {_BLOCK_BYTES >> 20} MB", "look for a quote that is never closed"
    )
