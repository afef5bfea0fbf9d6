"""Predict the rows of a file, as CSV with each class's probability and the reason."""

import shutil
import sys
from argparse import ArgumentParser, Namespace
from tempfile import SpooledTemporaryFile

from kimbal_dsl.cli.arguments import positive_int
from kimbal_dsl.cli.new_rows import add_model_and_data_arguments, model_and_data, new_batches
from kimbal_dsl.cli.reading import split_commas

# Answers beyond this size wait on disk, and not in memory, until the whole file has been checked.
_MAX_HELD_BYTES = 1 << 22


def configure(parser: ArgumentParser) -> None:
    add_model_and_data_arguments(parser)
    parser.add_argument(
        "--keep",
        dest="kept_columns",
        action="extend",
        type=split_commas,
        default=[],
        metavar="COLUMNS",
        help="copy these columns of DATA, such as an id, to the start of each row",
    )
    parser.add_argument(
        "--reasons",
        type=positive_int,
        default=0,
        metavar="N",
        help="add the N columns that moved each row furthest toward its prediction, and a scorecard's total",
    )
    parser.add_argument("--force", action="store_true", help="score a file that would be refused as broken")


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import print_message
    from kimbal_dsl.export.predictions import PredictionWriter
    from kimbal_dsl.monitoring.feed import FeedCheck, describe_faults, refusal

    notes: list[str] = []
    with (
        model_and_data("predict", arguments) as (pipeline, path),
        SpooledTemporaryFile(_MAX_HELD_BYTES, "w+", encoding="utf-8", newline="") as answers,
    ):
        kept = arguments.kept_columns
        writer, feed = PredictionWriter(pipeline, kept, arguments.reasons), FeedCheck.of(pipeline)
        answers.write(writer.header)
        for X, raw, examples in new_batches(pipeline, path, arguments, notes, kept):
            feed.add(X)
            for text in writer.lines(X, raw, examples):
                answers.write(text)
        if faults := feed.faults():
            if not arguments.force:
                raise refusal(faults, f"`{path.name}`", "add `--force`")
            notes.insert(0, f"Scored as `--force` asks, but {describe_faults(faults, f'`{path.name}`')}.")
        answers.seek(0)
        shutil.copyfileobj(answers, sys.stdout)
    for note in (*notes, *feed.gap_notes()):
        print_message(note)
    return 0
