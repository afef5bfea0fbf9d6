"""Say how far new rows have moved from a model's training rows; exit status 1 if enough to act on."""

from argparse import ArgumentParser, Namespace

from kimbal_dsl.cli.new_rows import add_model_and_data_arguments, model_and_data, new_batches
from kimbal_dsl.cli.reading import reading_options
from kimbal_dsl.core.errors import KimbalError


def configure(parser: ArgumentParser) -> None:
    add_model_and_data_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print every figure and bin as JSON")
    parser.add_argument(
        "--all-rows",
        action="store_true",
        help="also count the rows that fail the `where` of the model",
    )


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import print_blocks, print_json, print_message
    from kimbal_dsl.io.raw import no_rows
    from kimbal_dsl.monitoring.drift import DriftMonitor
    from kimbal_dsl.monitoring.eligibility import Eligibility
    from kimbal_dsl.views.drift import drift_blocks, drift_json

    notes: list[str] = []
    with model_and_data("drift", arguments) as (pipeline, path):
        filters, eligibility = pipeline.summary and pipeline.summary.filters, None
        if filters and not arguments.all_rows:
            batches = (raw for _, raw, _ in new_batches(pipeline, path, arguments, []))
            eligibility = Eligibility.of(filters, batches, reading_options(arguments).missing)
        monitor, title = DriftMonitor(pipeline, eligibility), f"`{path.name}`"
        for X, raw, _ in new_batches(pipeline, path, arguments, notes):
            monitor.add(X, raw)
    if eligibility and not monitor.rows:
        raise KimbalError(f"`where {eligibility.text}` leaves no rows of {title}", "add `--all-rows`")
    if not monitor.rows:
        raise no_rows(title)
    drift = monitor.result()
    if arguments.json:
        print_json(drift_json(drift, pipeline.schema))
    else:
        print_blocks(drift_blocks(drift, pipeline.schema, title))
    for note in notes:
        print_message(f"note: {note}")
    return int(drift.needs_action)
