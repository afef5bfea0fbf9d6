"""What every reader gives: named Arrow columns whose kinds are not yet decided."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError, suggest

MISSING_WORDS = ("?", "NA", "<null>")
ROW_NAMES = "row_names"
LARGEST_EXACT = 2**53  # Beyond this, floats merge neighbouring integers.


@dataclass(frozen=True, eq=False)
class RawTable:
    """`title` names the source in messages, and `target` is the column that it declares, if any.

    A column of strings may turn out to be numbers, dates or categories. Any other type is taken at its
    word, and a dictionary is categorical. `typed` says that the source could have held numbers as such,
    so that whole numbers kept as text are codes.
    """

    title: str
    columns: dict[str, pa.ChunkedArray]
    rows: int
    target: str | None = None
    typed: bool = False


def column_names(header: Iterable[object]) -> list[str]:
    """A distinct name for each column: blanks are named by position, and repeats are numbered."""
    written = [str(name).strip() for name in header]
    reserved, names, copies = set(written), dict[str, None](), Counter[str]()
    for position, name in enumerate(written):
        stem = name or (f"column_{position + 1}" if position else ROW_NAMES)
        unique = stem
        while unique in names or (unique != name and unique in reserved):
            copies[stem] += 1
            unique = f"{stem}_{copies[stem] + 1}"
        names[unique] = None
    return list(names)


def require_column(name: str, names: Iterable[str], title: str) -> None:
    if name not in names:
        raise KimbalError(f"{title} has no column `{name}`", suggest(name, names))


def missing_words(given: Iterable[str] | None) -> frozenset[str]:
    """The user's words or the usual ones. An empty cell is always missing."""
    return frozenset(("", *(word.strip() for word in (MISSING_WORDS if given is None else given))))


def to_numpy(column: pa.Array | pa.ChunkedArray, dtype: type[np.generic], null: float) -> np.ndarray:
    """A copy of a column of that very type. Arrow's own conversion would import pandas."""
    cells, start = np.empty(len(column), dtype), 0
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        if not len(chunk):
            continue
        valid, data = chunk.buffers()
        part, end = cells[start : start + len(chunk)], chunk.offset + len(chunk)
        part[:] = np.frombuffer(data, dtype, end)[chunk.offset :]
        if chunk.null_count:
            bits = np.unpackbits(np.frombuffer(valid, np.uint8), count=end, bitorder="little")
            part[bits[chunk.offset :] == 0] = null
        start += len(chunk)
    return cells
