"""Runs in a notebook: their HTML, and the `%%kimbal` cell magic."""

import shlex
from argparse import ArgumentParser
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, Any, NoReturn

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import printable
from kimbal_dsl.engine.events import Event, Progressed

if TYPE_CHECKING:
    from kimbal_dsl.api.running import Run

_USAGE = "write `%%kimbal [DATA] [--target COLUMN] [--as NAME] [--out DIR] [--jobs N] [--scheduler ADDRESS]`"


def html_of(blocks: Iterable[Grid | str]) -> str:
    """Plain elements, which take the notebook's own style. The classes keep `$` from starting a formula."""
    body = "".join(f"<p>{_text(block)}</p>" if isinstance(block, str) else _table(block) for block in blocks)
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _text(text: str) -> str:
    return escape(printable(text))


def _table(grid: Grid) -> str:
    def row(tag: str, cells: tuple[str, ...]) -> str:
        sides = ("right" if at in grid.figures else "left" for at in range(len(cells)))
        joined = "".join(
            f'<{tag} style="text-align:{s}">{_text(c)}</{tag}>' for s, c in zip(sides, cells, strict=True)
        )
        return f"<tr>{joined}</tr>"

    title = f"<p><b>{_text(grid.title)}</b></p>" if grid.title else ""
    note = "".join(f"<p>{_text(line)}</p>" for line in grid.note.splitlines())
    body = "".join(row("td", cells) for cells in grid.rows)
    return f"{title}<table><thead>{row('th', grid.header)}</thead><tbody>{body}</tbody></table>{note}"


class _Line(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise KimbalError(message, _USAGE)


def register(shell: Any) -> None:
    def kimbal(line: str, cell: str) -> "Run":
        """Run the cell as a spec: `%%kimbal [DATA] [--target COLUMN] [--as NAME] [--out DIR] [--jobs N]`.

        DATA is a variable that holds a DataFrame or a graph; else a path or a sample's name.
        `--as` keeps the Run in a variable.
        """
        from IPython.core.error import UsageError

        try:
            return _run_cell(shell, line, cell)
        except KimbalError as error:  # IPython shows this kind without a traceback.
            raise UsageError(printable(str(error))) from None

    shell.register_magic_function(kimbal, "cell")


def _run_cell(shell: Any, line: str, cell: str) -> "Run":
    from IPython.display import display

    from kimbal_dsl.api.running import run

    parser = _Line(add_help=False)
    parser.add_argument("source", nargs="?")
    parser.add_argument("--as", dest="name")
    parser.add_argument("--jobs", type=int)
    for flag in ("--data", "--target", "--out", "--scheduler"):
        parser.add_argument(flag)
    try:
        words = shlex.split(line)
    except ValueError:
        raise KimbalError("a quote is left open", _USAGE) from None
    options = parser.parse_args(words)
    source = options.data or options.source
    bar = display({"text/plain": ""}, raw=True, display_id=True) if hasattr(shell, "kernel") else None

    def show(event: Event) -> None:
        if bar and isinstance(event, Progressed):
            text = f"{event.done:,} of {event.total:,} fits" if event.done < event.total else ""
            bar.update({"text/plain": text}, raw=True)

    result = run(
        cell,
        shell.user_ns.get(source, source),
        options.target,
        out=options.out,
        jobs=options.jobs,
        scheduler=options.scheduler,
        on_event=show,
    )
    if options.name:
        shell.user_ns[options.name] = result
    return result
