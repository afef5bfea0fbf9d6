"""Show a finished run in the dashboard."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kimbal_dsl.cli.arguments import in_terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder")


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.outcome import print_outcome

    folder = arguments.run
    if in_terminal():
        from kimbal_dsl.tui.launch import open_run

        folder = open_run(folder)
    return print_outcome(folder)
