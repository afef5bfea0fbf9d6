"""A table of text, ready to be drawn anywhere."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grid:
    """A table of formatted cells, which are plain text and never markup.

    `figures` holds the indices of the numeric columns, which align right and are never cut. `strong` holds
    the (row, column) of each bold cell. `spare` lists the optional columns, in the order in which they are
    dropped where room is short. `note` goes under the table.
    """

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    figures: frozenset[int] = frozenset()
    title: str = ""
    note: str = ""
    strong: frozenset[tuple[int, int]] = frozenset()
    spare: tuple[int, ...] = ()
