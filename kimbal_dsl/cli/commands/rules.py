"""List the rules of a run's final fit."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kimbal_dsl.cli.arguments import add_pipeline, chosen


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    add_pipeline(parser)


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import show
    from kimbal_dsl.runs.folder import RunFolder
    from kimbal_dsl.views.rules import rules_grid

    folder = RunFolder(arguments.run)
    result = chosen(folder, arguments.pipeline, with_rules=True)
    rules = folder.model(result).model.rule_table()
    assert rules is not None
    show([rules_grid(result, rules, range(len(rules)))])
    return 0
