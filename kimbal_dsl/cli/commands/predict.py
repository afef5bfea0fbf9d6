"""Predict the rows of a file, as CSV with each class's probability and the reason."""

import sys
from argparse import ArgumentParser, Namespace

from kimbal_dsl.cli.models import add_model, found_model
from kimbal_dsl.cli.reading import add_reading, data_path, reading_options
from kimbal_dsl.core.errors import KimbalError


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("data", metavar="DATA", help="a file with the columns that the model was trained on")
    add_reading(parser)


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import tell
    from kimbal_dsl.data.source import stream_rows
    from kimbal_dsl.export.predictions import prediction_csv

    found = found_model(arguments)
    if found.labels_nodes:
        raise KimbalError(
            "this pipeline labels the nodes of its own graph, and cannot predict rows apart from it",
            "`kimbal export RUN --to nodes` gives its predictions; for new nodes, add them to the data with "
            "empty labels and run the spec again",
        )
    notes: list[str] = []
    rows = stream_rows(data_path(arguments.data), reading_options(arguments), found.pipeline.schema, notes)
    sys.stdout.writelines(prediction_csv(found.pipeline, rows))
    for note in notes:
        tell(note)
    return 0
