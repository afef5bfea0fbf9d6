"""Blocks of columns as lines of text, joined by Arrow so that millions of rows take seconds."""

import json
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kimbal_dsl.core.text import printable, spreadsheet_cell

TEXT = pa.large_string()


def texts(values: Iterable[str]) -> pa.Array:
    return pa.array(values, TEXT)


def figures(values: np.ndarray, none: str = "") -> pa.Array:
    """Each number's shortest exact text, and `none` for NaN."""
    return pa.array(values, from_pandas=True).cast(TEXT).fill_null(none)


def joined(parts: Sequence[pa.Array | str]) -> pa.Array:
    """Row by row, the columns and fixed strings laid end to end."""
    pieces = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*pieces)


def lines(columns: Sequence[pa.Array], between: str, before: str = "", after: str = "\n") -> str:
    parts = [part for column in columns for part in (between, column)]
    rows = joined([before, *parts[1:], after])
    whole = pa.LargeListArray.from_arrays([0, len(rows)], rows)
    return str(pc.binary_join(whole, pa.scalar("", TEXT))[0].as_py())


def escaped(values: Sequence[str], escape: Callable[[str], str]) -> pa.Array:
    """Each distinct text is escaped once."""
    known = {text: escape(text) for text in set(values)}
    return texts([known[text] for text in values])


def csv_cell(text: str) -> str:
    return spreadsheet_cell(printable(text))


def json_inside(text: str) -> str:
    """A JSON string without its quotes."""
    return json.dumps(text)[1:-1]
