"""Arguments that several commands share."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from kimbal_dsl.core.text import one_line

if TYPE_CHECKING:
    from kimbal_dsl.language.diagnostics import SpecText
    from kimbal_dsl.plan.study import Study
    from kimbal_dsl.store.folder import RunFolder
    from kimbal_dsl.store.record import Result

_MOST_NUMBERS = 12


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
    from kimbal_dsl.reproduce.pinned_files import located

    return prepare(located(spec_text(arguments)), arguments.data, arguments.target)


def add_force(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace the file, whatever it holds")


def add_pipeline(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--pipeline", help="its number in the results, its name or part of its text; else the best"
    )


def name_choice(folder: "RunFolder", result: "Result", among: list["Result"], wanted: str | None) -> None:
    """Say on standard error which result was taken, and what else `--pipeline` matched."""
    results, why = folder.record.results, ""
    if among[1:]:
        metric = next(iter(among[0].metrics), None)
        why = f", the best on {metric}" if metric in result.metrics else ", the first"
        if len({one.data for one in among}) > 1:
            why += " across different data sets"
        if wanted is not None:
            numbers = ", ".join(str(results.index(one) + 1) for one in among[:_MOST_NUMBERS])
            more = ", …" * (len(among) > _MOST_NUMBERS)
            print(
                one_line(f"`{wanted}` matches pipelines {numbers}{more}; a number picks one."),
                file=sys.stderr,
            )
    if results[1:]:
        print(
            one_line(f"Using pipeline {results.index(result) + 1}{why}: {result.data}: {result.pipeline}"),
            file=sys.stderr,
        )
