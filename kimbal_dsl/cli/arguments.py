"""Arguments that several commands share."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from kimbal_dsl.core.text import one_line

if TYPE_CHECKING:
    from kimbal_dsl.language.diagnostics import SpecText
    from kimbal_dsl.plan.study import Study
    from kimbal_dsl.runs.folder import RunFolder
    from kimbal_dsl.runs.record import Result


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"`{one_line(text)}` is not a whole number of 1 or more")
    return int(text)


def in_terminal() -> bool:
    """The dashboard draws on standard error, and leaves its results on standard output."""
    return all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def add_spec(parser: ArgumentParser) -> None:
    spec = parser.add_mutually_exclusive_group(required=True)
    spec.add_argument("spec", nargs="?", type=Path, metavar="SPEC", help="a .kim file")
    spec.add_argument("-e", dest="text", metavar="TEXT", help="the spec itself")


def add_data(parser: ArgumentParser) -> None:
    parser.add_argument("--data", help="a file or a sample's name, in place of the spec's data")
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict, in place of the spec's")


def spec_text(arguments: Namespace) -> "SpecText":
    from kimbal_dsl.language.diagnostics import SpecText

    return SpecText(arguments.text) if arguments.spec is None else SpecText.read(arguments.spec)


def prepared(arguments: Namespace) -> "Study":
    """The study of a command that called `add_spec` and `add_data`."""
    from kimbal_dsl.plan.study import prepare
    from kimbal_dsl.runs.pinned_files import located

    return prepare(located(spec_text(arguments)), arguments.data, arguments.target)


def add_pipeline(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--pipeline", help="its number in the results, its name or part of its text; else the best"
    )


def chosen(folder: "RunFolder", wanted: str | None, *, with_rules: bool = False) -> "Result":
    """The result that `--pipeline` means, named on standard error where there was a choice."""
    result = folder.choose(wanted, with_rules=with_rules)
    results = folder.record.results
    if results[1:]:
        why = f", the best on {next(iter(result.metrics))}" if wanted is None and result.metrics else ""
        print(
            one_line(f"Using pipeline {results.index(result) + 1}{why}: {result.data}: {result.pipeline}"),
            file=sys.stderr,
        )
    return result
