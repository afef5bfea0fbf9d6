"""Predict the rows of a file, as CSV with each class's probability and the reason."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kimbal_dsl.cli.models import add_model, found_model, is_model_file
from kimbal_dsl.cli.reading import add_reading, data_path, reading_options
from kimbal_dsl.core.errors import KimbalError

if TYPE_CHECKING:
    from kimbal_dsl.methods.pipeline import FittedPipeline
    from kimbal_dsl.store.folder import RunFolder
    from kimbal_dsl.store.record import Result


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("data", metavar="DATA", help="a file with the columns that the model was trained on")
    add_reading(parser)


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import tell
    from kimbal_dsl.datasets.loading import stream_rows
    from kimbal_dsl.export.predictions import prediction_csv

    _require_order(arguments.run, Path(arguments.data))
    found = found_model(arguments, narrow=partial(_suiting, arguments))
    if found.labels_nodes:
        raise KimbalError(
            "this pipeline labels the nodes of its own graph, and cannot predict rows apart from it",
            "`kimbal export RUN --to nodes` gives its predictions; for new nodes, add them to the data with "
            "empty labels and run the spec again",
        )
    notes: list[str] = []
    path, options = data_path(arguments.data), reading_options(arguments)
    rows = stream_rows(path, options, found.pipeline.schema, notes, _needed(found.pipeline))
    sys.stdout.writelines(prediction_csv(found.pipeline, rows))
    for note in notes:
        tell(note)
    return 0


def _needed(pipeline: "FittedPipeline") -> list[int] | None:
    """The positions of the columns that `reduce select` kept, if it comes first."""
    from kimbal_dsl.methods.preprocessing.feature_selection import Selection

    first = next(iter(pipeline.transforms), None)
    return first.kept.tolist() if isinstance(first, Selection) else None


def _require_order(run: Path, data: Path) -> None:
    from kimbal_dsl.store.folder import is_run_folder

    if (is_run_folder(data) or is_model_file(data)) and not (is_run_folder(run) or is_model_file(run)):
        raise KimbalError(
            "the run comes first, and then the data",
            f"write `kimbal predict {shlex.join([str(data), str(run)])}`",
        )


def _suiting(arguments: Namespace, folder: "RunFolder", results: list["Result"]) -> list["Result"]:
    """Those whose columns the file has; if none, those that come nearest, whose refusal helps most."""
    from kimbal_dsl.cli.output import tell
    from kimbal_dsl.io.formats import read_batches
    from kimbal_dsl.io.raw import match_columns

    reports = {result.dataset: folder.record.datasets[result.dataset].report for result in results}
    if len(reports) == 1 or not (path := data_path(arguments.data)).is_file():  # A pipe is read only once.
        return results
    shares = dict.fromkeys(reports, 0.0)
    for at, report in reports.items():
        names = tuple(column.name for column in report.columns if column.used)
        options = replace(reading_options(arguments), target=report.target, keep=names)
        if names and (raw := next(read_batches(path, options), None)) is not None:
            shares[at] = len(match_columns(names, raw.columns, raw.title)) / len(names)
    most = max(shares.values())
    kept = [result for result in results if shares[result.dataset] == most]
    if most == 1 and len(kept) < len(results):
        tell(f"`{path.name}` has the columns for {len(kept)} of the {len(results)} possible pipelines.")
    return kept
