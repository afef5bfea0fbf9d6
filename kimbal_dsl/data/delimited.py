"""Reads CSV, plain or gzipped, as columns of text.

Arrow is given no Python stream, codec or callback: its threads outlive a failed read, and would hang or
abort the interpreter on its way out.
"""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import counted, one_line
from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.raw import LARGEST_EXACT, RawTable, column_names, missing_words, to_numpy

_BLOCK_BYTES = 1 << 19
_LONGEST_ROW = 1 << 24
_PARSING = csv.ParseOptions(newlines_in_values=True)
_LINE_OF_SPACES = re.compile(r"\n[ \t]+(?=[\r\n]|\Z)")
_RAGGED = re.compile(r"Row #(\d+): Expected (\d+) columns, got (\d+): (.{0,60})")


def read_csv(path: Path, options: DataOptions) -> RawTable:
    title, table = f"`{path.name}`", None
    if options.encoding is None:
        with suppress(UnicodeError, pa.ArrowInvalid):
            table = _read_clean(path, options)
    if table is None:
        table = _read_with_care(path, options)
    # Arrow lets a quote that never closes swallow the rest of the file as one cell.
    last = table.columns[-1][-1].as_py() if table.num_rows else None
    if isinstance(last, str) and "\n" in last.strip() and last.endswith("\n"):
        raise KimbalError(
            f"a quote in row {table.num_rows:,} of {title} is never closed", "close the quote or remove it"
        )
    columns = {
        name: column
        for name, written, column in zip(
            column_names(table.column_names), table.column_names, table.columns, strict=True
        )
        if written.strip() or column.null_count < len(column)
    }
    return RawTable(title, columns, table.num_rows)


def _read_clean(path: Path, options: DataOptions) -> pa.Table:
    """Columns of decimals are parsed at once, as their text would take several times the memory."""
    reading = csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES)
    with csv.open_csv(_open(path), reading, _PARSING, _converting(options, {})) as start:
        header, first = start.schema.names, next(iter(start), None)
    types = dict.fromkeys(header, pa.string())
    names, copies = column_names(header), Counter(header)
    spelled = {options.target or names[-1], *options.categorical}
    for name, written, column in zip(names, header, first.columns if first else (), strict=False):
        if name not in spelled and _holds_decimals(column) and copies[written] == 1:
            types[written] = pa.float64()
    return csv.read_csv(_open(path), reading, _PARSING, _converting(options, types))


def _read_with_care(path: Path, options: DataOptions) -> pa.Table:
    """Every cell as text, with long rows and lines of spaces allowed; or what is wrong with the file."""
    text = _utf8(path, options.encoding or "utf-8")
    reading = csv.ReadOptions(use_threads=False, block_size=_LONGEST_ROW)
    try:
        with csv.open_csv(text, reading, _PARSING) as start:
            types = dict.fromkeys(start.schema.names, pa.string())
        return csv.read_csv(text, reading, _PARSING, _converting(options, types))
    except pa.ArrowInvalid as error:
        raise _refusal(f"`{path.name}`", str(error)) from None


def _utf8(path: Path, encoding: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    try:
        with _open(path) as stream:
            sink.write(_LINE_OF_SPACES.sub("\n", stream.read().decode(encoding)).encode())
    except UnicodeError:
        raise KimbalError(
            f"`{path.name}` is not {encoding} text",
            'save it as UTF-8, or name its encoding, such as `encoding="cp1252"` or `encoding="utf-16"`',
        ) from None
    except (LookupError, ValueError):
        raise KimbalError(
            f"`{encoding}` is not a text encoding", 'write, for example, `encoding="cp1252"`'
        ) from None
    return sink.getvalue()


def _refusal(title: str, failure: str) -> KimbalError:
    if ragged := _RAGGED.search(failure):
        row, expected, actual = map(int, ragged.group(1, 2, 3))
        return KimbalError(
            f"row {row - 1:,} of {title} has {counted(actual, 'cell')}, "
            f"but the header has {expected:,}: {one_line(ragged[4])}",
            "separate cells with commas, and put double quotes round a cell that holds one",
        )
    if "Empty CSV" in failure:
        return KimbalError(f"{title} has no rows", "give a header line, then a line for each row")
    return KimbalError(
        f"{title} has a row of over {_LONGEST_ROW >> 20} MB", "look for a quote that is never closed"
    )


def _open(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, "gzip" if path.suffix.lower() == ".gz" else None)


def _converting(options: DataOptions, types: dict[str, pa.DataType]) -> csv.ConvertOptions:
    missing = list(missing_words(options.missing))
    return csv.ConvertOptions(column_types=types, null_values=missing, strings_can_be_null=True)


def _holds_decimals(column: pa.Array) -> bool:
    if column.type != pa.float64():
        return False
    return not (np.abs(to_numpy(column, np.float64, 0)) >= LARGEST_EXACT).any()
