"""Printing: results on standard output, everything else on standard error."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.text import Text

from kimbal_dsl.core.text import printable
from kimbal_dsl.views.grid import Grid

_UNBOUNDED = 10_000


def console(*, errors: bool = False) -> Console:
    """In a pipe or a file, lines are never wrapped."""
    stream = sys.stderr if errors else sys.stdout
    return Console(
        file=stream, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else _UNBOUNDED
    )


def show(blocks: Iterable[Grid | str]) -> None:
    out = console()
    for at, block in enumerate(blocks):
        if at:
            out.print()
        if isinstance(block, str):
            out.print(printable(block), soft_wrap=True)
            continue
        if block.title:
            out.print(Text(printable(block.title), style="bold"))
        out.print(block)


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr)
