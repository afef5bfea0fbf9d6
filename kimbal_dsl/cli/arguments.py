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

_MAX_LISTED_MATCHES = 12


def positive_int(text: str) -> int:
    """An argparse type for whole numbers from 1."""
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"`{one_line(text)}` is not a whole number of 1 or more")
    return int(text)


def in_terminal() -> bool:
    """Whether all three streams are terminals: the dashboard draws on stderr, and prints on stdout."""
    return all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def add_spec_argument(parser: ArgumentParser) -> None:
    spec = parser.add_mutually_exclusive_group(required=True)
    spec.add_argument("spec", nargs="?", type=Path, metavar="SPEC", help="a .kim file")
    spec.add_argument("-e", dest="text", metavar="TEXT", help="the spec itself")


def add_data_override_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--data", help="a file or a sample's name, in place of the spec's data")
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict, in place of the spec's")


def read_spec(arguments: Namespace) -> "SpecText":
    """The spec's text, from its file or from `-e`."""
    from kimbal_dsl.language.diagnostics import SpecText

    return SpecText(arguments.text) if arguments.spec is None else SpecText.read(arguments.spec)


def prepare_study(arguments: Namespace) -> "Study":
    """Check the spec and load its data, for a command with the spec argument and the data flags."""
    from kimbal_dsl.plan.study import prepare_study
    from kimbal_dsl.reproduce.pinned_files import resolve_pinned_files

    return prepare_study(resolve_pinned_files(read_spec(arguments)), arguments.data, arguments.target)


def add_force_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace the file, whatever it holds")


def add_pipeline_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--pipeline", help="its number in the results, its name or part of its text; else the best"
    )


def report_selected_pipeline(
    folder: "RunFolder", result: "Result", candidates: list["Result"], query: str | None
) -> None:
    """Say on standard error which result was selected, and which other `candidates` `--pipeline` matched.

    The best of several is given with its bias-corrected score, and any result with its warnings.
    """
    from kimbal_dsl.store.ranking import select_best
    from kimbal_dsl.views.verdicts import result_warnings, selection_text

    results, reason = folder.record.results, ""
    if len(candidates) > 1:
        metric = next(iter(candidates[0].metrics), None)
        reason = f", the best on {metric}" if metric in result.metrics else ", the first"
        if len({candidate.data for candidate in candidates}) > 1:
            reason += " across different data sets"
        if query is not None:
            numbers = ", ".join(
                str(results.index(candidate) + 1) for candidate in candidates[:_MAX_LISTED_MATCHES]
            )
            more = ", …" if len(candidates) > _MAX_LISTED_MATCHES else ""
            print(
                one_line(f"`{query}` matches pipelines {numbers}{more}; a number picks one."),
                file=sys.stderr,
            )
    if len(results) > 1:
        print(
            one_line(f"Using pipeline {results.index(result) + 1}{reason}: {result.data}: {result.pipeline}"),
            file=sys.stderr,
        )
    selection = select_best(candidates)
    for sentence in (*([selection_text(selection)] if selection else []), *result_warnings(result)):
        print(one_line(sentence), file=sys.stderr)
