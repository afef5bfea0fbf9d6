"""Show a finished run in the dashboard."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder")


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.outcome import print_outcome

    folder = arguments.run
    if all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        from kimbal_dsl.tui.launch import show

        folder = show(folder)
    return print_outcome(folder)
