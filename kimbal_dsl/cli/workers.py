"""The arguments that say where a run's work is done."""

import logging
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from kimbal_dsl.cli.arguments import positive_int

if TYPE_CHECKING:
    from kimbal_dsl.engine.executors.scheduler import ExecutorOptions


def add_executor_arguments(parser: ArgumentParser) -> None:
    """Add the `--jobs` and `--scheduler` arguments."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--jobs", type=positive_int, metavar="N", help="processes to use; else one a core, if it pays"
    )
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask scheduler's address or file, to run on its workers"
    )


def executor_options_from(arguments: Namespace) -> "ExecutorOptions":
    """The executor options that `--jobs` and `--scheduler` ask for."""
    from kimbal_dsl.engine.executors.cluster import resolve_executor_options

    if arguments.scheduler is not None:
        logging.disable()  # Dask logs a traceback for each fault that kimbal reports in a sentence.
    return resolve_executor_options(arguments.jobs, arguments.scheduler)
