"""A table of text, ready to be drawn anywhere."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grid:
    """Cells are users' text, never markup. The columns in `figures` hold numbers and align right.

    `note` goes under the table. `strong` holds the row and column of cells to stress. Where room is short,
    the `spare` columns are left out, in that order.
    """

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    figures: frozenset[int] = frozenset()
    title: str = ""
    note: str = ""
    strong: frozenset[tuple[int, int]] = frozenset()
    spare: tuple[int, ...] = ()
