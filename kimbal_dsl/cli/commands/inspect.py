"""Show how a data file is read: its columns, its classes, and what could spoil a score."""

from argparse import ArgumentParser, Namespace
from functools import partial

from kimbal_dsl.cli.reading import add_source_flags, data_path, load_dataset, reading_options


def configure(parser: ArgumentParser) -> None:
    add_source_flags(parser)
    parser.add_argument("--json", action="store_true", help="print it as one JSON object")


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import print_blocks, print_json
    from kimbal_dsl.datasets.encode import describe_without_target
    from kimbal_dsl.datasets.loading import is_linked
    from kimbal_dsl.datasets.target_guess import load_or_guess, review_target
    from kimbal_dsl.io.formats import read
    from kimbal_dsl.profiling.target import NoClassesError
    from kimbal_dsl.views.inspection import Inspection

    options = reading_options(arguments)
    load = partial(load_dataset, arguments.data)
    try:
        inspection = Inspection.of(*review_target(load(options), load, options))
    except NoClassesError as error:
        if options.target:
            raise
        path = data_path(arguments.data)
        if is_linked(path, options):  # A graph's statistics need labels, so they are for the likeliest ones.
            inspection = Inspection.of(*load_or_guess(load, options))
        else:
            inspection = Inspection.without_target(
                *describe_without_target(read(path, options), options), error.likely
            )
    if arguments.json:
        print_json(inspection.as_json())
    else:
        print_blocks(inspection.blocks())
    return 0
