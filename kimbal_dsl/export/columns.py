"""Blocks of columns as lines of text, joined by Arrow so that millions of rows take seconds."""

import json
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kimbal_dsl.core.text import printable, quote_csv_cell

_TEXT = pa.large_string()


def large_strings(values: Iterable[str]) -> pa.Array:
    return pa.array(values, _TEXT)


def format_numbers(values: np.ndarray, null: str = "") -> pa.Array:
    """Each number's shortest exact text, and `null` for NaN."""
    return pa.array(values, from_pandas=True).cast(_TEXT).fill_null(null)


def concatenate(parts: Sequence[pa.Array | str]) -> pa.Array:
    """Row by row, the columns and fixed strings laid end to end."""
    pieces = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*pieces)


def join_lines(columns: Sequence[pa.Array], separator: str, prefix: str = "", suffix: str = "\n") -> str:
    """All the rows as one string, each with its cells separated, between `prefix` and `suffix`."""
    parts = [part for column in columns for part in (separator, column)]
    rows = concatenate([prefix, *parts[1:], suffix])
    whole = pa.LargeListArray.from_arrays([0, len(rows)], rows)
    return str(pc.binary_join(whole, pa.scalar("", _TEXT))[0].as_py())


def escape_texts(values: Sequence[str], escape: Callable[[str], str]) -> pa.Array:
    """Each distinct text is escaped once."""
    escaped = {text: escape(text) for text in set(values)}
    return large_strings([escaped[text] for text in values])


def csv_cell(text: str) -> str:
    """Quoted where needed, and harmless in a terminal or a spreadsheet."""
    return quote_csv_cell(printable(text))


def json_escape(text: str) -> str:
    """A JSON string without its quotes."""
    return json.dumps(text)[1:-1]
