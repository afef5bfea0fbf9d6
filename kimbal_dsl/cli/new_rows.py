"""What `predict` and `drift` have in common: a model, and a file of new rows for it."""

import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from kimbal_dsl.cli.models import add_model_arguments, find_model, is_model_file
from kimbal_dsl.cli.reading import add_link_flags, add_reading_flags, data_path, reading_options
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.shell import shell_quote

if TYPE_CHECKING:
    import numpy as np

    from kimbal_dsl.graph.aggregation.examples import NeighborExamples
    from kimbal_dsl.io.raw import RawTable
    from kimbal_dsl.methods.pipeline import FittedPipeline
    from kimbal_dsl.store.folder import RunFolder
    from kimbal_dsl.store.record import Result


def add_model_and_data_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "data", metavar="DATA", help="a file with the columns that the model tests, or - for standard input"
    )
    add_link_flags(parser)
    add_reading_flags(parser)


@contextmanager
def model_and_data(command: str, arguments: Namespace) -> Iterator[tuple["FittedPipeline", Path]]:
    """The model that the arguments name, and the path of their data, which lasts as long as the block."""
    from kimbal_dsl.cli.output import print_message

    _check_argument_order(command, arguments.run, Path(arguments.data))
    with _as_file(arguments.data) as path:
        loaded = find_model(arguments, keep=partial(_match_file_columns, arguments, path))
        if loaded.is_transductive:
            raise KimbalError(
                "this pipeline labels the nodes of its own graph, and cannot predict rows apart from it",
                "`kimbal export RUN --to nodes` gives its predictions; for new nodes, add them to the data "
                "with empty labels and run the spec again",
            )
        if caveat := loaded.pipeline.model.caveat:
            print_message(caveat)
        yield loaded.pipeline, path


def new_batches(
    pipeline: "FittedPipeline", path: Path, arguments: Namespace, notes: list[str], kept: Sequence[str] = ()
) -> "Iterator[tuple[np.ndarray, RawTable, NeighborExamples | None]]":
    """The file's rows as the pipeline takes them, and as written. A graph is one batch."""
    from kimbal_dsl.datasets.loading import stream_batches

    options, needed = reading_options(arguments), pipeline.input_columns()
    if pipeline.aggregation is not None:
        from kimbal_dsl.datasets.graphs.new_nodes import read_new_nodes

        yield read_new_nodes(path, options, pipeline.aggregation, notes, needed, kept)
        return
    if options.edges is not None or options.id is not None:
        flag = "`--id`" if options.edges is None else "`--edges`"
        raise KimbalError(
            f"{flag} is for a model that uses `aggregate`, and this one does not", "leave it out"
        )
    for X, raw in stream_batches(path, options, pipeline.schema, notes, needed, kept):
        yield X, raw, None


@contextmanager
def _as_file(text: str) -> Iterator[Path]:
    """DATA as a file. A pipe is copied to one, as readers look at a file more than once."""
    if text != "-" and not Path(text).is_fifo():
        yield data_path(text)
        return
    with TemporaryDirectory(prefix="kimbal-") as folder:
        path = Path(folder, "stdin" if text == "-" else Path(text).name)
        with (
            nullcontext(sys.stdin.buffer) if text == "-" else open(text, "rb") as pipe,
            path.open("wb") as file,
        ):
            shutil.copyfileobj(pipe, file)
        yield path


def _check_argument_order(command: str, run: Path, data: Path) -> None:
    """Refuse the two arguments the wrong way round."""
    from kimbal_dsl.store.folder import is_run_folder

    if (is_run_folder(data) or is_model_file(data)) and not (is_run_folder(run) or is_model_file(run)):
        raise KimbalError(
            "the run comes first, and then the data",
            f"write `kimbal {command} {shell_quote(data)} {shell_quote(run)}`",
        )


def _match_file_columns(
    arguments: Namespace, path: Path, folder: "RunFolder", results: list["Result"]
) -> list["Result"]:
    """Of the results on several data sets, those on the data sets that the file fits.

    It fits those whose every column it has. Failing that, of those that it shares most columns with, it fits
    those whose best model tests no other. If it fits none, the nearest are kept, whose refusal helps most.
    """
    from kimbal_dsl.cli.output import print_message
    from kimbal_dsl.store.ranking import best_result

    reports = {result.dataset: folder.record.datasets[result.dataset].report for result in results}
    if len(reports) == 1:
        return results
    found, absent = {}, {}
    for dataset, report in reports.items():
        names = tuple(column.name for column in report.columns if column.used and not column.formula)
        found[dataset] = _columns_in_file(arguments, path, names, report.target)
        absent[dataset] = set(names) - found[dataset]
    fitting = [dataset for dataset in reports if found[dataset] and not absent[dataset]]
    most_found = max(map(len, found.values()))
    nearest = [dataset for dataset in reports if len(found[dataset]) == most_found]
    if not fitting:
        for dataset in nearest:
            model = folder.model(best_result([result for result in results if result.dataset == dataset]))
            if found[dataset].issuperset(
                column.name for column in model.schema.source_columns(model.input_columns())
            ):
                fitting.append(dataset)
    kept = [result for result in results if result.dataset in (fitting or nearest)]
    if fitting and len(kept) < len(results):
        print_message(
            f"`{path.name}` has the columns for {len(kept)} of the {len(results)} possible pipelines."
        )
    return kept


def _columns_in_file(arguments: Namespace, path: Path, names: tuple[str, ...], target: str) -> set[str]:
    """Those of a data set's column names that the file has."""
    from kimbal_dsl.io.formats import read_batches
    from kimbal_dsl.io.raw import match_columns

    options = replace(reading_options(arguments), target=target, keep=names)
    raw = next(read_batches(path, options), None) if names else None
    return set() if raw is None else set(match_columns(names, raw.columns, raw.title))
