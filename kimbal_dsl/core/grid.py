"""A table of text, ready to be drawn anywhere."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grid:
    """A table of formatted cells, which are plain text and never markup.

    `numeric_columns` align right and are never cut. `bold_cells` holds (row, column) pairs.
    `optional_columns` are dropped, in that order, where room is short. `note` goes under the table.
    `bar_column` holds bars drawn in text. If it `is_grouped`, a row with a blank first cell continues the
    group above it.
    """

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    numeric_columns: frozenset[int] = frozenset()
    title: str = ""
    note: str = ""
    bold_cells: frozenset[tuple[int, int]] = frozenset()
    optional_columns: tuple[int, ...] = ()
    bar_column: int | None = None
    is_grouped: bool = False
