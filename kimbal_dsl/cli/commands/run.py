"""Run a spec."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kimbal_dsl.cli.arguments import add_data, add_spec, positive_int, prepared


def configure(parser: ArgumentParser) -> None:
    add_spec(parser)
    add_data(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="the run folder; a run resumes what it holds")
    parser.add_argument(
        "--jobs", type=positive_int, metavar="N", help="processes to use; else one a core, if it pays"
    )
    parser.add_argument("--plain", action="store_true", help="a progress bar instead of the dashboard")
    parser.add_argument("--json", action="store_true", help="print the results as one JSON object")


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.outcome import print_outcome
    from kimbal_dsl.cli.plain import PlainProgress
    from kimbal_dsl.engine.run import run_study
    from kimbal_dsl.engine.schedule import Workers
    from kimbal_dsl.runs.writer import fresh_folder

    study = prepared(arguments)
    folder = arguments.out or fresh_folder(arguments.spec.stem if arguments.spec else "run")
    workers = Workers(arguments.jobs)
    if arguments.plain or arguments.json or not (sys.stdout.isatty() and sys.stdin.isatty()):
        with PlainProgress() as progress:
            run_study(study, folder, progress, workers)
    else:
        from kimbal_dsl.tui.launch import watch

        folder = watch(study, folder, workers)
    return print_outcome(folder, as_json=arguments.json)
