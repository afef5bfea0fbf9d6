"""Printing: results on standard output, everything else on standard error."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from rich.console import Console

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.render.text_table import grid_lines, wrap_paragraphs

# Rich needs a width; no line in a pipe comes near this one.
_UNBOUNDED_WIDTH = 10_000


def make_console(*, errors: bool = False) -> Console:
    """A Rich console for stdout or, with `errors`, stderr. It reads no markup, and never wraps in a pipe."""
    stream = sys.stderr if errors else sys.stdout
    width = None if stream.isatty() else _UNBOUNDED_WIDTH
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=width)


def print_blocks(blocks: Iterable[Grid | str]) -> None:
    """Print tables and paragraphs to stdout. In a pipe or a file, a row is one line, with every column."""
    stdout = make_console()
    width = stdout.width if sys.stdout.isatty() else None
    styled = width is not None and stdout.color_system is not None and not stdout.legacy_windows
    for index, block in enumerate(blocks):
        if index:
            sys.stdout.write("\n")
        lines = wrap_paragraphs(block, width) if isinstance(block, str) else grid_lines(block, width, styled)
        sys.stdout.writelines(f"{line}\n" for line in lines)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_message(text: str) -> None:
    """Print a message to stderr, wrapped to the terminal."""
    sys.stdout.flush()  # Both streams may be going to one file.
    width = make_console(errors=True).width if sys.stderr.isatty() else None
    print("\n".join(wrap_paragraphs(text, width, "  ")), file=sys.stderr)
