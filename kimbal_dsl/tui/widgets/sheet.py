"""Small tables and sentences, one under another."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, JustifyMethod, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.tui.look import MUTED, line, prose

Block = Grid | Text | str | None
_GAP = 2
_MOST_ROWS = 200
_LEAST_TEXT, _LEAST_NAME = 16, 10


@dataclass(frozen=True)
class _Fitted:
    """Where room is short, spare columns go, then headings fold, then long text. Figures stay whole."""

    grid: Grid

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        grid = self.grid
        cells = [max((cell_len(row[at]) for row in grid.rows), default=1) for at in range(len(grid.header))]
        widths = {at: max(cells[at], cell_len(name)) for at, name in enumerate(grid.header)}

        def excess() -> int:
            return max(sum(widths.values()) + _GAP * (len(widths) - 1) - options.max_width, 0)

        for at in grid.spare:
            if excess():
                del widths[at]
        for at in sorted(widths, key=lambda at: cells[at] - widths[at]):
            words = map(cell_len, grid.header[at].replace("/", "/ ").split())
            widths[at] = max(widths[at] - excess(), cells[at], *words)
        for at in sorted(widths.keys() - grid.figures, key=widths.__getitem__, reverse=True):
            widths[at] = max(widths[at] - excess(), min(widths[at], _LEAST_TEXT if at else _LEAST_NAME))
        gap = 1 if excess() else _GAP
        table = Table(box=None, padding=(0, gap, 0, 0), pad_edge=False, show_header=any(grid.header))
        for at, width in widths.items():
            side: JustifyMethod = "right" if at in grid.figures else "left"
            table.add_column(line(grid.header[at], MUTED), justify=side, width=width)
        for number, row in enumerate(grid.rows):
            texts = [line(row[at], "bold" * ((number, at) in grid.strong)) for at in widths]
            texts[0].no_wrap = True  # It names the row, and is better cut than folded.
            table.add_row(*texts)
        yield table


def sheet(blocks: Iterable[Block]) -> Group:
    parts: list[RenderableType] = []
    for block in filter(None, blocks):
        parts += [Text()] * bool(parts)
        if isinstance(block, Grid):
            parts += [prose(block.title, "bold")] * bool(block.title)
            parts.append(_Fitted(replace(block, rows=block.rows[:_MOST_ROWS])))
            if more := len(block.rows[_MOST_ROWS:]):
                parts.append(line(f"and {more:,} more", MUTED))
            parts += [prose(block.note, MUTED)] * bool(block.note)
        else:
            parts.append(prose(block) if isinstance(block, str) else block)
    return Group(*parts)
