"""What every reader gives: named Arrow columns whose kinds are not yet decided."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError, format_names, suggest
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.parsing.arrow import from_numpy, text_array
from kimbal_dsl.parsing.spelling import DecimalMark, tidy

# The name of an unnamed first column, where R and pandas write their index.
ROW_NAMES = "row_names"
# Cells in a streamed batch, which bounds its memory.
CELLS_PER_BATCH = 1 << 17
_MARKS: dict[str, DecimalMark] = {"point": ".", ".": ".", "comma": ",", ",": ","}

Row = tuple[int, list[str]]  # The number of its first line, and its cells.


@dataclass(frozen=True)
class CellDialect:
    """How a source writes numbers and dates. A `mark` that the user did not give yields to a column's own."""

    mark: DecimalMark | None = "."
    mark_given: bool = False
    dates: str | None = None
    is_comma_separated: bool = False

    @classmethod
    def of(cls, options: DataOptions, found: DecimalMark | None) -> Self:
        if options.decimal is None:
            return cls(found, False, options.dates)
        if options.decimal not in _MARKS:
            raise KimbalError(
                f"`{options.decimal}` cannot be a decimal mark", "write `decimal=point` or `decimal=comma`"
            )
        return cls(_MARKS[options.decimal], True, options.dates)


DEFAULT_STYLE = CellDialect()


def row_numbers(rows: Sequence[int]) -> list[str]:
    """`RawTable.places` for a source that has no lines."""
    return [f"row {row + 1:,}" for row in rows]


@dataclass(frozen=True, eq=False)
class RawTable:
    """A source's columns as read. `title` names it in messages, and `target` is the one that it declares.

    A column of strings, or a dictionary of them, may turn out to be numbers, dates or categories. Any other
    type is taken at its word. `typed` says that the source could have held numbers and categories as such,
    so that a dictionary is categorical and whole numbers kept as text are codes, unless declared `numeric`.
    Such a dictionary's values are declared categories: none is a missing word or another's spelling, and if
    its type is `ordered` they stand in their order.
    `places(rows)` says where rows stand in the source, such as `line 12`; it may read the file again.
    `header` holds the names as they were written. `declares_inputs` says that the source vouches for its
    features, so that no guard leaves one out.
    """

    title: str
    columns: dict[str, pa.ChunkedArray]
    rows: int
    target: str | None = None
    typed: bool = False
    style: CellDialect = DEFAULT_STYLE
    notes: tuple[str, ...] = ()
    places: Callable[[Sequence[int]], list[str]] = row_numbers
    numeric: frozenset[str] = frozenset()
    not_inputs: frozenset[str] = frozenset()
    header: Sequence[object] = ()
    declares_inputs: bool = False

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these positions, which keep their `places` in the source."""
        columns, places = (
            {name: cells.take(from_numpy(rows)) for name, cells in self.columns.items()},
            self.places,
        )
        return replace(
            self,
            columns=columns,
            rows=len(rows),
            places=lambda wanted: places([int(rows[i]) for i in wanted]),
        )


@dataclass(frozen=True, eq=False)
class Batches:
    """An opened file. `start` is its table without columns.

    `final_notes()` says what was skipped, once the batches have been read."""

    start: RawTable
    batches: Iterable[pa.RecordBatch]
    unnamed: frozenset[str] = frozenset()
    has_footer: bool = False
    final_notes: Callable[[], tuple[str, ...]] = tuple


def tidy_name(name: object) -> str:
    """A column's name with its whitespace and Unicode form normalised."""
    return " ".join(tidy(str(name)).split())


def column_names(header: Iterable[object]) -> list[str]:
    """A distinct name for each column: blanks are named by position, and repeats are numbered."""
    written = list(map(tidy_name, header))
    if all(written) and len(set(written)) == len(written):
        return written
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
            [name]
            if name in present
            else [other for other in alike.get(_name_key(name), ()) if other not in exact]
        )
        if matches[1:]:
            raise KimbalError(
                f"`{name}` could be any of {format_names(matches)} in {title}", "spell it exactly"
            )
        if matches:
            found[name] = matches[0]
    return found


def _name_key(name: str) -> str:
    """R and SQL exports write `blood pressure` as `blood.pressure` or `blood_pressure`."""
    return re.sub(r"[\s._]+", " ", tidy(name).casefold())


def find_column(name: str, names: Collection[str], title: str) -> str:
    """`match_columns` for one name, which the source must have."""
    if (found := match_columns([name], names, title).get(name)) is None:
        raise KimbalError(f"{title} has no column `{name}`", suggest(name, names))
    return found


def no_rows(title: str) -> KimbalError:
    return KimbalError(f"{title} has no rows", "give the columns' names, then a row for each case")


def row_places(rows: Iterable[tuple[int, object]], wanted: Sequence[int], unit: str) -> list[str]:
    """For `RawTable.places`. Each of `rows` has its number first."""
    numbers = [number for number, _ in islice(rows, max(wanted, default=-1) + 1)]
    return [f"{unit} {numbers[row]:,}" if row < len(numbers) else f"row {row + 1:,}" for row in wanted]


def text_batch(rows: list[list[str]], names: list[str]) -> pa.RecordBatch:
    """Rows of text as string columns, with null for an empty cell."""
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.RecordBatch.from_arrays(list(map(text_array, columns)), names)
