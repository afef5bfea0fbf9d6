"""Arrow's CSV reader, and the normalising that lets it read loosely written text.

Every `text` here is whole lines, each ending in a line feed.

Arrow is given no Python stream, buffer or callback: its threads outlive a failed read, and would hang or
abort the interpreter on its way out.
"""

import re
from collections.abc import Iterable
from itertools import chain, islice, zip_longest

import pyarrow as pa
from pyarrow import csv

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io.raw import Row

# As a delimiter, it stands for any run of spaces and tabs.
WHITESPACE = " "
# Stands for a quoted cell in masked text. `normalize` has removed the text's own.
_MASK = "\0"


def normalize(text: str, delimiter: str) -> str:
    """Remove what Arrow would misread: spaces before an opening quote, runs of whitespace, NULs and BOMs."""
    if _MASK in text or "\ufeff" in text:
        text = text.replace(_MASK, "").replace("\ufeff", "")
    if delimiter == WHITESPACE:
        masked, quoted = _mask_quoted(text.replace("\t", " "), delimiter)
        while "  " in masked:
            masked = masked.replace("  ", " ")
        return _unmask(masked.replace("\n ", "\n").replace(" \n", "\n").lstrip(" "), quoted)
    return _unmask(*_mask_quoted(text, delimiter)) if '"' in text and ' "' in text else text


def parse_columns(text: str, names: list[str], delimiter: str) -> pa.RecordBatch | None:
    """Parse rectangular text into string columns, or give None if it is ragged or has no row.

    Empty lines are skipped, and empty cells are null. Cells stay text, to keep their spelling.
    """
    dialect = csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
    try:
        batches = _read_csv(text, names, dialect, null_values=[""]).combine_chunks().to_batches()
    except pa.ArrowInvalid:
        return None
    return batches[0] if batches else None


def count_cells(text: str, delimiter: str) -> list[int]:
    """The number of cells in each row that is not blank, up to any quote that is left open."""
    lines = _mask_quoted(text, delimiter)[0].split("\n")[:-1]
    return [line.count(delimiter) + 1 for line in lines if line.strip(f"{delimiter} \t")]


def parse_rows(
    text: str, delimiter: str, first_line: int, title: str, n_columns: int = 0
) -> tuple[list[Row], str]:
    """Parse ragged text into rows, and give with them the text of a last row whose quote is still open.

    Arrow reads only rectangles, so it is given the cells as one column. An empty line has no cells.
    `n_columns` is the table's width, where it is known.
    """
    masked, quoted = _mask_quoted(text, delimiter)
    *lines, unfinished = masked.split("\n")
    one_column = re.sub(f"{re.escape(delimiter)} *", "\n", masked[: len(masked) - len(unfinished)])
    n_closed = len(quoted) - unfinished.count(_MASK)
    dialect = csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False)
    table = _read_csv(_unmask(one_column, quoted[:n_closed]) or "\n", ["cell"], dialect, null_values=[])
    cells, quoted_cells = iter(table.column(0).to_pylist()), iter(quoted)
    rows, number = [], first_line
    for line in lines:
        row = list(islice(cells, line.count(delimiter) + 1))
        rows.append((number, row if line else []))
        row_quoted = list(islice(quoted_cells, line.count(_MASK)))
        n_breaks = "".join(row_quoted).count("\n")
        if n_breaks and _has_stray_quote(line, row_quoted, delimiter, n_columns):
            raise unclosed_quote(number, title)
        number += 1 + n_breaks
    return rows, _unmask(unfinished, quoted_cells)


def unclosed_quote(line: int, title: str) -> KimbalError:
    return KimbalError(
        f"a quote on line {line:,} of {title} is not closed in its row", "close the quote or remove it"
    )


def _has_stray_quote(masked: str, quoted: list[str], delimiter: str, n_columns: int) -> bool:
    """Whether a row of several lines is really several rows, joined by two quotes that are no pair.

    It is if the closing quote stands inside a cell, or if each of three or more lines is a full row.
    """
    after_quotes = (text.partition(delimiter)[0].strip() for text in masked.split(_MASK)[1:])
    if any("\n" in cell and after for cell, after in zip(quoted, after_quotes, strict=True)):
        return True
    text = _unmask(masked, (cell if "\n" in cell else "" for cell in quoted))
    if f"{delimiter} " not in masked:
        text = text.replace(f"{delimiter} ", "")  # Punctuation, since this file's delimiters have no space.
    lines = text.split("\n")
    return n_columns > 2 and len(lines) > 2 and all(line.count(delimiter) == n_columns - 1 for line in lines)


def _mask_quoted(text: str, delimiter: str) -> tuple[str, list[str]]:
    """The text with `_MASK` for each quoted cell and the spaces before it, and those cells.

    A quote that is never closed takes the rest of the text.
    """
    if '"' not in text:
        return text, []
    parts = re.split(rf'(?<![^{re.escape(delimiter)}\n]) *+("[^"]*+(?:""[^"]*+)*+"?)', text)
    return _MASK.join(parts[::2]), parts[1::2]


def _unmask(masked: str, quoted: Iterable[str]) -> str:
    return "".join(chain.from_iterable(zip_longest(masked.split(_MASK), quoted, fillvalue="")))


def _read_csv(text: str, names: list[str], dialect: csv.ParseOptions, null_values: list[str]) -> pa.Table:
    encoded = text.encode(errors="replace")
    buffer = pa.allocate_buffer(len(encoded))
    memoryview(buffer).cast("B")[:] = encoded
    return csv.read_csv(
        pa.BufferReader(buffer),
        csv.ReadOptions(use_threads=False, block_size=len(encoded) + 1, column_names=names),
        dialect,
        csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=null_values,
            strings_can_be_null=True,
        ),
    )
