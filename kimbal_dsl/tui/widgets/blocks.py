"""Small tables and paragraphs as Rich renderables, one under another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from rich.console import Console, ConsoleOptions, Group, JustifyMethod, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import one_line
from kimbal_dsl.render.column_widths import GAP, Widths, fit_columns, wrap_cell
from kimbal_dsl.render.styles import MUTED, styled_line, styled_prose

Block = Grid | Text | str | None
# Every row is rendered, in view or not. Longer tables belong in a `LineTable`.
_MAX_ROWS = 200


@dataclass(frozen=True)
class _GridRenderable:
    """A grid that is fitted to the available width each time it is rendered."""

    grid: Grid

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for index, widths in enumerate(fit_columns(self.grid, options.max_width, compact=True)):
            if index:
                yield Text()
            yield _rich_table(self.grid, widths)


def _rich_table(grid: Grid, widths: Widths) -> Table:
    def cell(text: str, column: int, style: str) -> Text:
        return Text("\n").join(styled_line(part, style) for part in wrap_cell(one_line(text), widths[column]))

    table = Table(box=None, padding=(0, GAP, 0, 0), pad_edge=False, show_header=any(grid.header))
    for column, width in widths.items():
        numeric = column in grid.numeric_columns
        justify: JustifyMethod = "right" if numeric else "left"
        # In a box too narrow for even one panel, Rich shrinks the columns that may wrap first.
        header = cell(grid.header[column], column, MUTED)
        table.add_column(header, justify=justify, width=width, no_wrap=numeric)
    for row, cells in enumerate(grid.rows):
        table.add_row(
            *(
                cell(cells[column], column, "bold" if (row, column) in grid.bold_cells else "")
                for column in widths
            )
        )
    return table


def _grid_renderables(grid: Grid) -> Iterator[RenderableType]:
    """The title, the first rows, a count of the rest, and the note."""
    if grid.title:
        yield styled_prose(grid.title, "bold")
    yield _GridRenderable(replace(grid, rows=grid.rows[:_MAX_ROWS]))
    if len(grid.rows) > _MAX_ROWS:
        yield styled_line(f"and {len(grid.rows) - _MAX_ROWS:,} more", MUTED)
    if grid.note:
        yield styled_prose(grid.note, MUTED)


def render_blocks(blocks: Iterable[Block]) -> Group:
    """Stack the blocks with a blank line between them, skipping empty ones."""
    parts: list[RenderableType] = []
    for block in filter(None, blocks):
        if parts:
            parts.append(Text())
        if isinstance(block, Grid):
            parts += _grid_renderables(block)
        else:
            parts.append(styled_prose(block) if isinstance(block, str) else block)
    return Group(*parts)
