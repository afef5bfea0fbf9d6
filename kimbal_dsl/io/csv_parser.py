"""Arrow's CSV reader, and the normalising that lets it read loosely written text.

Every `text` here is whole lines, each ending in a line feed, and has been through `normalize`.

Arrow is given no Python stream, buffer or callback: its threads outlive a failed read, and would hang or
abort the interpreter on its way out.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest

import pyarrow as pa
from pyarrow import csv

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io.raw import Row

# As a delimiter, it stands for any run of spaces and tabs.
WHITESPACE = " "
# Stands for a quoted cell in masked text. `normalize` has removed the text's own.
_MASK = "\0"
# The pattern of a quoted cell after its opening quote, in which `""` is a quote.
_QUOTED_REST = r'[^"]*+(?:""[^"]*+)*+"?'


def normalize(text: str, delimiter: str) -> str:
    """Remove what Arrow would misread: spaces before an opening quote, runs of whitespace, NULs and BOMs."""
    if _MASK in text or "\ufeff" in text:
        text = text.replace(_MASK, "").replace("\ufeff", "")
    if delimiter == WHITESPACE:
        masked, quoted = _mask_quoted(text.replace("\t", " "), delimiter)
        while "  " in masked:
            masked = masked.replace("  ", " ")
        return _unmask(masked.replace("\n ", "\n").replace(" \n", "\n").lstrip(" "), quoted)
    cell_start = rf"[{re.escape(delimiter)}\n]"
    if '"' in text and ' "' in text and re.search(f'{cell_start} +"', f"\n{text}"):
        return "".join(re.split(f'({cell_start}) *+("{_QUOTED_REST})', f"\n{text}"))[1:]
    return text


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
    one_column = re.sub(f"{re.escape(delimiter)} +", "\n", masked.removesuffix(unfinished))
    one_column = one_column.replace(delimiter, "\n")
    n_closed = len(quoted) - unfinished.count(_MASK)
    dialect = csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False)
    table = _read_csv(_unmask(one_column, quoted[:n_closed]) or "\n", ["cell"], dialect, null_values=[])
    cells, rows = iter(table.column(0).to_pylist()), []
    for number, line in _number_rows(lines, quoted, delimiter, first_line, n_columns, title):
        row = list(islice(cells, line.count(delimiter) + 1))
        rows.append((number, row if line else []))
    return rows, _unmask(unfinished, quoted[n_closed:])


def find_row_lines(text: str, delimiter: str, n_columns: int) -> list[int]:
    """The line, from 0, on which each row starts that is not empty. There are none if a quote is stray."""
    masked, quoted = _mask_quoted(text, delimiter)
    rows = _number_rows(masked.split("\n")[:-1], quoted, delimiter, 0, n_columns, "")
    try:
        return [number for number, line in rows if line]
    except KimbalError:
        return []


def _number_rows(
    masked_rows: list[str], quoted: list[str], delimiter: str, first_line: int, n_columns: int, title: str
) -> Iterator[tuple[int, str]]:
    """Each masked row after the number of its first line. A stray quote is an error."""
    number, quoted_cells = first_line, iter(quoted)
    for masked in masked_rows:
        yield number, masked
        if _MASK in masked:
            cells = list(islice(quoted_cells, masked.count(_MASK)))
            n_breaks = "".join(cells).count("\n")
            if n_breaks and _has_stray_quote(masked, cells, delimiter, n_columns):
                raise unclosed_quote(number, title)
            number += n_breaks
        number += 1


def unclosed_quote(line: int, title: str) -> KimbalError:
    return KimbalError(
        f"a quote on line {line:,} of {title} is not closed in its row", "close the quote or remove it"
    )


def _has_stray_quote(masked: str, quoted: list[str], delimiter: str, n_columns: int) -> bool:
    """Whether a row of several lines is really several rows, joined by two quotes that are no pair.

    It is if the closing quote stands inside a cell, or if each of three or more lines is a full row.
    """
    for cell, after in zip(quoted, masked.split(_MASK)[1:], strict=True):
        if "\n" in cell and after.partition(delimiter)[0].strip():
            return True
    if n_columns <= 2 or delimiter not in "".join(quoted):
        return False
    text = _unmask(masked, (cell if "\n" in cell else "" for cell in quoted))
    if f"{delimiter} " not in masked:
        text = text.replace(f"{delimiter} ", "")  # Punctuation, since this file's delimiters have no space.
    lines = text.split("\n")
    return len(lines) > 2 and all(line.count(delimiter) == n_columns - 1 for line in lines)


def _mask_quoted(text: str, delimiter: str) -> tuple[str, list[str]]:
    """The text with `_MASK` for each quoted cell, and those cells.

    A quote that is never closed takes the rest of the text.
    """
    if '"' not in text:
        return text, []
    # The quote comes before the lookbehind, since `re` finds a literal prefix far faster.
    parts = re.split(rf'("(?<![^{re.escape(delimiter)}\n]"){_QUOTED_REST})', text)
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
