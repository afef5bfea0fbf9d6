"""A table of text, ready to be drawn anywhere."""

from dataclasses import dataclass

from rich import box
from rich.table import Table
from rich.text import Text

from kimbal_dsl.core.text import one_line


@dataclass(frozen=True)
class Grid:
    """Cells are users' text, never markup. The columns in `figures` hold numbers and align right."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    figures: frozenset[int] = frozenset()
    title: str = ""

    def __rich__(self) -> Table:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for at, name in enumerate(self.header):
            table.add_column(
                Text(one_line(name)), justify="right" if at in self.figures else "left", overflow="fold"
            )
        for row in self.rows:
            table.add_row(*(Text(one_line(cell)) for cell in row))
        return table
