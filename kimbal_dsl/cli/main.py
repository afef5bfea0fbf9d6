"""Parses the command line, runs the command, and turns errors into exit statuses."""

import argparse
import gc
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from kimbal_dsl.cli import commands
from kimbal_dsl.cli.arguments import in_terminal
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import printable
from kimbal_dsl.core.thread_limits import SINGLE_THREAD_ENV
from kimbal_dsl.core.version import VERSION

# The order of commands in the help; others follow.
_COMMAND_ORDER = (
    "run",
    "new",
    "inspect",
    "check",
    "help",
    "open",
    "rules",
    "predict",
    "drift",
    "export",
    "report",
)
# Far above Python's default, so that collections do not walk the libraries' objects as they load.
_GC_THRESHOLD = 300_000


def command_names() -> list[str]:
    """The modules of `cli/commands`, in the help's order."""
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    return sorted(
        names, key=lambda name: _COMMAND_ORDER.index(name) if name in _COMMAND_ORDER else len(_COMMAND_ORDER)
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kimbal",
        description="Honest scores and readable rules for rare outcomes and linked data.",
        epilog='Try: kimbal run -e "resample ksi | mine car | eval gmean, auc"',
    )
    parser.add_argument("--version", action="version", version=f"kimbal {VERSION}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in command_names():
        command = import_module(f"{commands.__name__}.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(execute=command.execute)
        command.configure(subparser)
    return parser


def _start_screen(parser: argparse.ArgumentParser) -> int:
    """With no command: open the dashboard in a terminal, else print the help."""
    if not in_terminal():
        parser.print_help()
        return 0
    from kimbal_dsl.cli.outcome import print_outcome
    from kimbal_dsl.tui.launch import open_start_screen

    folder = open_start_screen()
    return print_outcome(folder) if folder else 0


def execute(argv: Sequence[str]) -> int:
    """Run a command line and give its exit status."""
    parser = build_parser()
    status = 0
    try:
        arguments = parser.parse_args(argv)
        status = arguments.execute(arguments) if "execute" in arguments else _start_screen(parser)
        sys.stdout.flush()
        return status
    except KimbalError as error:
        print(printable(error.message()), file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return status
    except MemoryError:
        print("error: out of memory\n  fix: use fewer rows or columns", file=sys.stderr)
        return 1
    except OSError as error:
        subject = f"`{error.filename}`: " if error.filename else ""
        print(printable(f"error: {subject}{error.strerror or error}"), file=sys.stderr)
        return 2


def main() -> NoReturn:
    """The entry point of the `kimbal` program."""
    os.environ.update(SINGLE_THREAD_ENV)
    gc.set_threshold(_GC_THRESHOLD)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    status = execute(sys.argv[1:])
    gc.freeze()  # Spares the exit a walk through every object that the libraries made.
    sys.exit(status)
