"""Grids and paragraphs as lines of text, for printing.

The cells are padded here because `rich.Table` takes 0.33 ms a row against 0.015 ms, which would add 0.6 s to
a list of 2,000 rules.
"""

from collections.abc import Iterator
from itertools import zip_longest
from textwrap import wrap

from rich.cells import cell_len

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import one_line, printable
from kimbal_dsl.render.column_widths import GAP, Widths, fit_columns, total_width, unwrapped_widths, wrap_cell


def grid_lines(grid: Grid, width: int | None, styled: bool = False) -> Iterator[str]:
    """The title, table and note. With no `width`, a row is one line; `styled` allows ANSI bold."""
    for line in wrap_paragraphs(grid.title, width):
        yield _bold(line) if styled else line
    panels = [unwrapped_widths(grid)] if width is None else fit_columns(grid, width)
    for index, widths in enumerate(panels):
        if index:
            yield ""
        yield from _row_lines(grid, None, widths, styled, wraps=width is not None)
        yield "─" * total_width(widths)
        for row in range(len(grid.rows)):
            yield from _row_lines(grid, row, widths, styled, wraps=width is not None)
    yield from wrap_paragraphs(grid.note, width)


def _row_lines(grid: Grid, row: int | None, widths: Widths, styled: bool, *, wraps: bool) -> Iterator[str]:
    """The wrapped and padded lines of one row, or of the header if `row` is None."""
    cells = grid.header if row is None else grid.rows[row]
    texts = [(one_line(cells[column]), width) for column, width in widths.items()]
    wrapped = [wrap_cell(text, width) if wraps else [text] for text, width in texts]
    for parts in zip_longest(*wrapped, fillvalue=""):
        padded = []
        for part, (column, width) in zip(parts, widths.items(), strict=True):
            padding = " " * (width - cell_len(part))
            text = _bold(part) if styled and (row, column) in grid.bold_cells else part
            padded.append(padding + text if column in grid.numeric_columns else text + padding)
        yield (" " * GAP).join(padded).rstrip()


def _bold(text: str) -> str:
    return f"\x1b[1m{text}\x1b[0m" if text else text


def wrap_paragraphs(text: str, width: int | None, indent: str = "") -> Iterator[str]:
    """Wrap only at spaces, so that a path can still be copied. `indent` starts each continuation line."""
    for line in printable(text).splitlines():
        if width is None or len(line) <= width:
            yield line
        else:
            yield from wrap(
                line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )
