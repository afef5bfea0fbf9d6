"""List a final fit's rules, leaves or coefficients, with how the rules did on held-out rows."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from kimbal_dsl.cli.arguments import positive_int
from kimbal_dsl.cli.models import add_model_arguments, find_model
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import parse_number
from kimbal_dsl.core.text import one_line, pluralize

if TYPE_CHECKING:
    import numpy as np

    from kimbal_dsl.rules.table import RuleTable
    from kimbal_dsl.store.folder import RunFolder
    from kimbal_dsl.store.record import Result
    from kimbal_dsl.views.model import ModelView

# Past this, the text table is streamed, and not fitted to the terminal.
_MAX_FITTED_RULES = 2000
_READABLE_STAGES = "use a pipeline with a `mine`, `fit tree` or `fit logistic` stage"


def _parse_share(text: str) -> float:
    share = parse_number(text)
    if not 0 <= share <= 1:
        raise ArgumentTypeError(f"`{one_line(text)}` is not a share; write, for example, 80% or 0.8")
    return share


_parse_share.__name__ = "share"  # argparse words its own refusal with this.


def configure(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--format", choices=("text", "csv", "json", "md"), default="text")
    add = parser.add_argument_group("filters").add_argument
    add("--class", dest="classes", action="append", default=[], metavar="CLASS", help="rules for this class")
    add("--column", action="append", default=[], help="rules that test this column; repeat to require more")
    add("--min-confidence", type=_parse_share, default=0.0, metavar="SHARE", help="such as 80%% or 0.8")
    add("--min-lift", type=float, default=0.0, metavar="NUMBER")
    add("--search", default="", metavar="TEXT", help="rules whose conditions or class hold this text")
    add("--top", type=positive_int, metavar="N", help="only the first N that pass")


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import print_blocks, print_message
    from kimbal_dsl.export.rule_list import rule_lines
    from kimbal_dsl.views.model import ModelView

    loaded = find_model(arguments, partial(_keep_interpretable_results, arguments.pipeline))
    view = ModelView(loaded.pipeline, loaded.run)
    if not view.is_readable:
        raise KimbalError("this model has no rules", _READABLE_STAGES)
    if (rules := view.rules) is None:
        _print_model_without_rules(view, arguments)
        return 0
    positions = rules.filter(
        classes=arguments.classes,
        columns=arguments.column,
        min_confidence=arguments.min_confidence,
        min_lift=arguments.min_lift,
        search=arguments.search,
    )[: arguments.top]
    held_out, display = view.held_out, view.display
    if (
        arguments.format == "text"
        and len(positions) == len(rules)
        and (display.replaces_rules or display.empty)
    ):
        print_blocks([display.table or display.empty, *display.details])
        return 0
    if arguments.format == "text" and len(positions) <= _MAX_FITTED_RULES:
        _print_rules(view, rules, positions)
    else:
        sys.stdout.writelines(
            rule_lines(rules, positions, arguments.format, held_out.columns() if held_out else {})
        )
    if len(positions) < len(rules):
        print_message(f"Listed {len(positions):,} of {pluralize(len(rules), 'rule')}.")
    for note in held_out.notes if held_out else ():
        print_message(note)
    return 0


def _keep_interpretable_results(
    wanted: str | None, folder: "RunFolder", results: list["Result"]
) -> list["Result"]:
    """The results whose models have rules, leaves or coefficients; an error if there is none."""
    from kimbal_dsl.views.model import interpretable_results

    if readable := interpretable_results(folder, results):
        return readable
    folder.model(results[0])  # If it cannot be loaded, that is the cause.
    subject = "no pipeline of this run has" if wanted is None else f"`{wanted}` has no"
    raise KimbalError(f"{subject} rules", f"{_READABLE_STAGES} that ran to its end")


def _print_rules(view: "ModelView", rules: "RuleTable", positions: "np.ndarray") -> None:
    """The rules with all their statistics; before them, if none is left out, what else the model shows."""
    from kimbal_dsl.cli.output import print_blocks
    from kimbal_dsl.views.held_out import HELD_OUT_HEADER
    from kimbal_dsl.views.rules import append_columns

    grid = view.rules_grid(positions.tolist())
    if rules.weight is not None:
        grid = append_columns(grid, ["weight"], ((f"{weight:g}",) for weight in rules.weight[positions]))
    if view.held_out:
        grid = append_columns(grid, HELD_OUT_HEADER, map(view.held_out.cells, positions.tolist()))
    blocks = [view.display.table, *view.display.details] if len(positions) == len(rules) else []
    print_blocks([*filter(None, blocks), grid])


def _print_model_without_rules(view: "ModelView", arguments: Namespace) -> None:
    """A model without rules. In CSV, JSON and Markdown, its table alone."""
    from kimbal_dsl.cli.output import print_blocks, print_json
    from kimbal_dsl.render.markup import csv_text, markdown_lines

    filters = "classes", "column", "min_confidence", "min_lift", "search"
    if any(getattr(arguments, name) for name in filters):
        raise KimbalError("this model has no rules to filter", "leave out every filter but `--top`")
    table, records = view.display.table, view.records()[: arguments.top]
    if table is not None:
        table = replace(table, rows=table.rows[: arguments.top])
    if arguments.format == "text":
        print_blocks(filter(None, [table, *view.display.details]))
    elif table is None:
        raise KimbalError("this model has no table to list", "leave out `--format`")
    elif arguments.format == "md":
        print("\n".join(markdown_lines(table)))
    elif arguments.format == "json":
        print_json(records)
    else:
        header = list(records[0] if records else table.header)
        sys.stdout.write(csv_text(header, ([record.get(name) for name in header] for record in records)))
