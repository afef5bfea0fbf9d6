"""The `%%kimbal` cell magic."""

from argparse import ArgumentParser
from typing import Any, NoReturn

from kimbal_dsl.api.running import Run, run
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.shell import shell_split
from kimbal_dsl.core.text import printable
from kimbal_dsl.engine.events import Event, Progressed

_USAGE = "write `%%kimbal [DATA] [--target COLUMN] [--as NAME] [--out DIR] [--jobs N] [--scheduler ADDRESS]`"


class _MagicArgumentParser(ArgumentParser):
    """Raises where argparse would exit."""

    def error(self, message: str) -> NoReturn:
        raise KimbalError(message, _USAGE)


def register(shell: Any) -> None:
    """Add the magic to an IPython shell."""

    def kimbal(line: str, cell: str) -> Run:
        """Run the cell as a spec: `%%kimbal [DATA] [--target COLUMN] [--as NAME] [--out DIR] [--jobs N]`.

        DATA is a variable that holds a frame of any library or a graph; else a path or a sample's name.
        `--as` keeps the Run in a variable.
        """
        from IPython.core.error import UsageError

        try:
            return _run_cell(shell, line, cell)
        except KimbalError as error:  # IPython shows this kind without a traceback.
            raise UsageError(printable(str(error))) from None

    shell.register_magic_function(kimbal, "cell")


def _run_cell(shell: Any, line: str, cell: str) -> Run:
    from IPython.display import display

    parser = _MagicArgumentParser(add_help=False)
    parser.add_argument("source", nargs="?")
    parser.add_argument("--as", dest="name")
    parser.add_argument("--jobs", type=int)
    for flag in ("--data", "--target", "--out", "--scheduler"):
        parser.add_argument(flag)
    try:
        words = shell_split(line)
    except ValueError:
        raise KimbalError("a quote is left open", _USAGE) from None
    options = parser.parse_args(words)
    source = options.data or options.source
    bar = display({"text/plain": ""}, raw=True, display_id=True) if hasattr(shell, "kernel") else None

    def show_progress(event: Event) -> None:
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
        on_event=show_progress,
    )
    if options.name:
        shell.user_ns[options.name] = result
    return result
