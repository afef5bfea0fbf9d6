"""Predict the rows of a file, as CSV with each class's probability and the reason."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kimbal_dsl.cli.models import add_model_arguments, find_model, is_model_file
from kimbal_dsl.cli.reading import add_reading_flags, data_path, reading_options
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.shell import shell_quote

if TYPE_CHECKING:
    from kimbal_dsl.store.folder import RunFolder
    from kimbal_dsl.store.record import Result


def configure(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("data", metavar="DATA", help="a file with the columns that the model tests")
    add_reading_flags(parser)


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import print_message
    from kimbal_dsl.datasets.loading import stream_rows
    from kimbal_dsl.export.predictions import prediction_csv

    _check_argument_order(arguments.run, Path(arguments.data))
    loaded = find_model(arguments, keep=partial(_match_file_columns, arguments))
    if loaded.is_transductive:
        raise KimbalError(
            "this pipeline labels the nodes of its own graph, and cannot predict rows apart from it",
            "`kimbal export RUN --to nodes` gives its predictions; for new nodes, add them to the data with "
            "empty labels and run the spec again",
        )
    notes: list[str] = []
    path, options = data_path(arguments.data), reading_options(arguments)
    rows = stream_rows(path, options, loaded.pipeline.schema, notes, loaded.pipeline.input_columns())
    sys.stdout.writelines(prediction_csv(loaded.pipeline, rows))
    for note in notes:
        print_message(note)
    return 0


def _check_argument_order(run: Path, data: Path) -> None:
    """Refuse the two arguments the wrong way round."""
    from kimbal_dsl.store.folder import is_run_folder

    if (is_run_folder(data) or is_model_file(data)) and not (is_run_folder(run) or is_model_file(run)):
        raise KimbalError(
            "the run comes first, and then the data",
            f"write `kimbal predict {shell_quote(data)} {shell_quote(run)}`",
        )


def _match_file_columns(arguments: Namespace, folder: "RunFolder", results: list["Result"]) -> list["Result"]:
    """Of the results on several data sets, those on the data sets that the file fits.

    It fits those whose every column it has. Failing that, of those that it shares most columns with, it fits
    those whose best model tests no other. If it fits none, the nearest are kept, whose refusal helps most.
    """
    from kimbal_dsl.cli.output import print_message
    from kimbal_dsl.store.ranking import best_result

    reports = {result.dataset: folder.record.datasets[result.dataset].report for result in results}
    path = data_path(arguments.data)
    if len(reports) == 1 or not (path.is_file() or path.is_dir()):  # A pipe is read only once.
        return results
    found, absent = {}, {}
    for dataset, report in reports.items():
        names = tuple(column.name for column in report.columns if column.used)
        found[dataset] = _columns_in_file(arguments, names, report.target)
        absent[dataset] = set(names) - found[dataset]
    fitting = [dataset for dataset in reports if found[dataset] and not absent[dataset]]
    most_found = max(map(len, found.values()))
    nearest = [dataset for dataset in reports if len(found[dataset]) == most_found]
    if not fitting:
        for dataset in nearest:
            model = folder.model(best_result([result for result in results if result.dataset == dataset]))
            if found[dataset].issuperset(model.schema.columns[i].name for i in model.input_columns()):
                fitting.append(dataset)
    kept = [result for result in results if result.dataset in (fitting or nearest)]
    if fitting and len(kept) < len(results):
        print_message(
            f"`{path.name}` has the columns for {len(kept)} of the {len(results)} possible pipelines."
        )
    return kept


def _columns_in_file(arguments: Namespace, names: tuple[str, ...], target: str) -> set[str]:
    """Those of a data set's column names that the file has."""
    from kimbal_dsl.io.formats import read_batches
    from kimbal_dsl.io.raw import match_columns

    options = replace(reading_options(arguments), target=target, keep=names)
    raw = next(read_batches(data_path(arguments.data), options), None) if names else None
    return set() if raw is None else set(match_columns(names, raw.columns, raw.title))
