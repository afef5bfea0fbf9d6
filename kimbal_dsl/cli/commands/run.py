"""Run a spec."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kimbal_dsl.cli.arguments import add_data_override_flags, add_spec_argument, in_terminal, prepare_study
from kimbal_dsl.cli.workers import add_executor_arguments, executor_options_from


def configure(parser: ArgumentParser) -> None:
    add_spec_argument(parser)
    add_data_override_flags(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="the run folder; a run resumes what it holds")
    add_executor_arguments(parser)
    parser.add_argument("--plain", action="store_true", help="a progress bar instead of the dashboard")
    parser.add_argument("--json", action="store_true", help="print the results as one JSON object")


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.outcome import print_outcome
    from kimbal_dsl.engine.run import run_study
    from kimbal_dsl.store.folder import RunFolder
    from kimbal_dsl.store.writer import create_run_folder

    study = prepare_study(arguments)
    worker_options = executor_options_from(arguments)
    folder = arguments.out or create_run_folder(arguments.spec.stem if arguments.spec else "run")
    if arguments.plain or arguments.json or not in_terminal():
        from kimbal_dsl.cli.plain import PlainProgress

        with PlainProgress() as progress:
            run_study(study, folder, progress, worker_options)
    else:
        from kimbal_dsl.tui.launch import watch_run

        folder = watch_run(study, folder, worker_options)
    try:
        return print_outcome(folder, as_json=arguments.json)
    except BrokenPipeError:  # A failed `expect` still counts when the reader has left early.
        return RunFolder(folder).record.exit_status
