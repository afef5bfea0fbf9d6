"""What every reader gives: named Arrow columns whose kinds are not yet decided."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError, listed, suggest
from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.spelling import Mark, folded, number_in, tidy

MISSING_WORDS = ("?", "NA", "<null>")
ROW_NAMES = "row_names"
LARGEST_EXACT = 2**53  # Beyond this, floats merge neighbouring integers.
CELLS_A_BATCH = 1 << 17
_MARKS: dict[str, Mark] = {"point": ".", ".": ".", "comma": ",", ",": ","}

Row = tuple[int, list[str]]  # The number of its first line, and its cells.


@dataclass(frozen=True)
class Style:
    """How a source writes numbers and dates. A `mark` that the user did not give yields to a column's own."""

    mark: Mark | None = "."
    mark_given: bool = False
    dates: str | None = None

    @classmethod
    def of(cls, options: DataOptions, found: Mark | None) -> Self:
        if options.decimal is None:
            return cls(found, False, options.dates)
        if options.decimal not in _MARKS:
            raise KimbalError(
                f"`{options.decimal}` cannot be a decimal mark", "write `decimal=point` or `decimal=comma`"
            )
        return cls(_MARKS[options.decimal], True, options.dates)


USUAL = Style()


def numbered(rows: Sequence[int]) -> list[str]:
    return [f"row {row + 1:,}" for row in rows]


@dataclass(frozen=True, eq=False)
class RawTable:
    """`title` names the source in messages, and `target` is the column that it declares, if any.

    A column of strings, or a dictionary of them, may turn out to be numbers, dates or categories. Any other
    type is taken at its word. `typed` says that the source could have held numbers and categories as such,
    so that a dictionary is categorical and whole numbers kept as text are codes, unless declared `numeric`.
    `places(rows)` says where rows stand in the source, such as `line 12`; it may read the file again.
    """

    title: str
    columns: dict[str, pa.ChunkedArray]
    rows: int
    target: str | None = None
    typed: bool = False
    style: Style = USUAL
    notes: tuple[str, ...] = ()
    places: Callable[[Sequence[int]], list[str]] = numbered
    numeric: frozenset[str] = frozenset()
    not_inputs: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Batches:
    """An opened file. `start` is its table without columns, and None among `batches` starts them afresh.

    `at_once()` gives the whole columns, where there is a quicker way to them than through the batches.
    """

    start: RawTable
    batches: Iterable[pa.RecordBatch | None]
    unnamed: frozenset[str] = frozenset()
    has_footer: bool = False
    expected_rows: int = 0
    at_once: Callable[[], dict[str, pa.ChunkedArray] | None] = lambda: None


class Irregular(Exception):
    """A quick reader would not read this as `csv` does."""


def column_names(header: Iterable[object]) -> list[str]:
    """A distinct name for each column: blanks are named by position, and repeats are numbered."""
    written = [" ".join(tidy(str(name)).split()) for name in header]
    reserved, names, copies = set(written), dict[str, None](), Counter[str]()
    for position, name in enumerate(written):
        stem = name or (f"column_{position + 1}" if position else ROW_NAMES)
        unique = stem
        while unique in names or (unique != name and unique in reserved):
            copies[stem] += 1
            unique = f"{stem}_{copies[stem] + 1}"
        names[unique] = None
    return list(names)


def match_columns(wanted: Iterable[str], names: Collection[str], title: str) -> dict[str, str]:
    """The source's own spelling of each wanted name that it has, whatever its letter case or spacing."""
    exact, alike, found = dict.fromkeys(wanted), dict[str, list[str]](), {}
    present = set(names)
    if not present.issuperset(exact):
        for name in names:
            alike.setdefault(_name_key(name), []).append(name)
    for name in exact:
        matches = (
            [name] if name in present else [one for one in alike.get(_name_key(name), ()) if one not in exact]
        )
        if matches[1:]:
            raise KimbalError(f"`{name}` could be any of {listed(matches)} in {title}", "spell it exactly")
        if matches:
            found[name] = matches[0]
    return found


def _name_key(name: str) -> str:
    return " ".join(tidy(name).casefold().split())


def find_column(name: str, names: Collection[str], title: str) -> str:
    if (found := match_columns([name], names, title).get(name)) is None:
        raise KimbalError(f"{title} has no column `{name}`", suggest(name, names))
    return found


def no_rows(title: str) -> KimbalError:
    return KimbalError(f"{title} has no rows", "give the columns' names, then a row for each case")


def positions(texts: Sequence[str], known: Sequence[str]) -> list[int]:
    """Each text's place in `known`, or -1. If need be, `1.0` finds `1` and `YES` finds `Yes`."""
    exact = {text: position for position, text in enumerate(known)}
    if all(text in exact for text in texts):
        return [exact[text] for text in texts]
    loose = {_meaning(text): position for text, position in exact.items()}
    return [exact[text] if text in exact else loose.get(_meaning(text), -1) for text in texts]


def _meaning(text: str) -> float | str:
    number = number_in(text)
    return number if number is not None and abs(number) < LARGEST_EXACT else folded(tidy(text))


def missing_words(given: Iterable[str] | None) -> frozenset[str]:
    """The user's words or the usual ones. An empty cell is always missing."""
    return frozenset(("", *map(tidy, MISSING_WORDS if given is None else given)))


def text_of(value: object) -> str:
    """A value as a category's name. `2.0` is `2`, since a gap turns a column of integers into floats."""
    if isinstance(value, float | np.floating):
        return str(value + 0).removesuffix(".0")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def text_batches(rows: Iterator[Row], names: list[str]) -> Iterator[pa.RecordBatch]:
    """Rows of text as Arrow's columns. There is always a first batch, to carry the names."""
    size, first = max(64, CELLS_A_BATCH // len(names)), True
    while (some := [cells for _, cells in islice(rows, size)]) or first:
        columns = zip(*some, strict=True) if some else [()] * len(names)
        yield pa.RecordBatch.from_arrays(list(map(strings, columns)), names)
        first = False


def strings(cells: Sequence[str]) -> pa.Array:
    """Text in Arrow's form, with null for an empty cell. Arrow's own conversion would import pandas."""
    joined = "".join(cells)
    sizes = map(len, cells) if joined.isascii() else (len(cell.encode(errors="replace")) for cell in cells)
    ends = np.zeros(len(cells) + 1, np.int32)
    np.cumsum(lengths := np.fromiter(sizes, np.int32, len(cells)), out=ends[1:])
    buffers = np.packbits(lengths > 0, bitorder="little"), ends, joined.encode(errors="replace")
    return pa.Array.from_buffers(pa.string(), len(cells), list(map(pa.py_buffer, buffers)))


def to_numpy(
    column: pa.Array | pa.ChunkedArray, dtype: type[np.generic], null: float, out: np.ndarray | None = None
) -> np.ndarray:
    """A copy of a column of that very type. Arrow's own conversion would import pandas."""
    cells, start = np.empty(len(column), dtype) if out is None else out, 0
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        if not len(chunk):
            continue
        valid, data = chunk.buffers()
        part, end = cells[start : start + len(chunk)], chunk.offset + len(chunk)
        part[:] = np.frombuffer(data, dtype, end)[chunk.offset :]
        if chunk.null_count:
            bits = np.unpackbits(np.frombuffer(valid, np.uint8), count=end, bitorder="little")
            part[np.flatnonzero(bits[chunk.offset :] == 0)] = null
        start += len(chunk)
    return cells
