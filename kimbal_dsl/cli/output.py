"""Printing: results on standard output, everything else on standard error."""

import json
import sys
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from textwrap import wrap
from typing import Any

from rich.cells import cell_len
from rich.console import Console

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import one_line, printable
from kimbal_dsl.render.column_widths import GAP, panels, wrapped

_UNBOUNDED = 10_000


def console(*, errors: bool = False) -> Console:
    """In a pipe or a file, lines are never wrapped."""
    stream = sys.stderr if errors else sys.stdout
    return Console(
        file=stream, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else _UNBOUNDED
    )


def show(blocks: Iterable[Grid | str]) -> None:
    """In a pipe or a file, a row of a table is one line, with every column."""
    out = console()
    width = out.width if sys.stdout.isatty() else None
    styled = width is not None and out.color_system is not None and not out.legacy_windows
    for at, block in enumerate(blocks):
        lines = _prose(block, width) if isinstance(block, str) else grid_lines(block, width, styled)
        sys.stdout.write("\n" * bool(at))
        sys.stdout.writelines(f"{line}\n" for line in lines)


def grid_lines(grid: Grid, width: int | None, styled: bool = False) -> Iterator[str]:
    def bold(text: str) -> str:
        return f"\x1b[1m{text}\x1b[0m" if styled and text else text

    def row_lines(place: int, row: tuple[str, ...], widths: dict[int, int]) -> Iterator[str]:
        cells = [wrapped(one_line(row[at]), size) for at, size in widths.items()]
        for parts in zip_longest(*cells, fillvalue=""):
            padded = []
            for part, (at, size) in zip(parts, widths.items(), strict=True):
                padding, text = (
                    " " * (size - cell_len(part)),
                    bold(part) if (place, at) in grid.strong else part,
                )
                padded.append(padding + text if at in grid.figures else text + padding)
            yield (" " * GAP).join(padded).rstrip()

    yield from map(bold, _prose(grid.title, width))
    for at, widths in enumerate(panels(grid, width)):
        yield from [""] * bool(at)
        yield from row_lines(-1, grid.header, widths)
        yield "─" * (sum(widths.values()) + GAP * (len(widths) - 1))
        for place, row in enumerate(grid.rows):
            yield from row_lines(place, row, widths)
    yield from _prose(grid.note, width)


def _prose(text: str, width: int | None, indent: str = "") -> Iterator[str]:
    """Breaks only at spaces, so that a path can still be copied."""
    for line in printable(text).splitlines():
        if width is None or len(line) <= width:
            yield line
        else:
            yield from wrap(
                line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def tell(text: str) -> None:
    sys.stdout.flush()  # Both streams may be going to one file.
    width = console(errors=True).width if sys.stderr.isatty() else None
    print("\n".join(_prose(text, width, "  ")), file=sys.stderr)
