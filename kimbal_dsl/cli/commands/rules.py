"""List the rules or the tree's leaves of a run's final fit, with how they did on held-out rows."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from kimbal_dsl.cli.arguments import positive_int
from kimbal_dsl.cli.models import Found, add_model, found_model
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import counted, one_line

if TYPE_CHECKING:
    import numpy as np

    from kimbal_dsl.rules.table import RuleTable
    from kimbal_dsl.views.held_out import HeldOut

# Past this, the text table is streamed, and not fitted to the terminal.
_MOST_FITTED = 2000


def _share(text: str) -> float:
    share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= share <= 1:
        raise ArgumentTypeError(f"`{one_line(text)}` is not a share; write, for example, 80% or 0.8")
    return share


_share.__name__ = "share"  # argparse words its own refusal with this.


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--format", choices=("text", "csv", "json", "md"), default="text")
    add = parser.add_argument_group("filters").add_argument
    add("--class", dest="classes", action="append", default=[], metavar="CLASS", help="rules for this class")
    add("--column", action="append", default=[], help="rules that test this column; repeat to require more")
    add("--min-confidence", type=_share, default=0.0, metavar="SHARE", help="such as 80%% or 0.8")
    add("--min-lift", type=float, default=0.0, metavar="NUMBER")
    add("--search", default="", metavar="TEXT", help="rules whose conditions or class hold this text")
    add("--top", type=positive_int, metavar="N", help="only the first N that pass")


def execute(arguments: Namespace) -> int:
    from kimbal_dsl.cli.output import tell
    from kimbal_dsl.export.rule_list import rule_lines
    from kimbal_dsl.views.held_out import held_out
    from kimbal_dsl.views.leaves import readable_rules

    found = found_model(arguments, with_rules=True)
    if (rules := readable_rules(found.pipeline)) is None:
        raise KimbalError("this model has no rules", "use a pipeline with a `mine` or `fit tree` stage")
    positions = rules.filter(
        classes=arguments.classes,
        columns=arguments.column,
        min_confidence=arguments.min_confidence,
        min_lift=arguments.min_lift,
        search=arguments.search,
    )[: arguments.top]
    held = held_out(*found.run, found.pipeline) if found.run else None
    if arguments.format == "text" and len(positions) <= _MOST_FITTED:
        _show(found, rules, positions, held)
    else:
        sys.stdout.writelines(rule_lines(rules, positions, arguments.format, held.columns() if held else {}))
    if len(positions) < len(rules):
        tell(f"Listed {len(positions):,} of {counted(len(rules), 'rule')}.")
    for note in held.notes if held else ():
        tell(note)
    return 0


def _show(found: Found, rules: "RuleTable", positions: "np.ndarray", held: "HeldOut | None") -> None:
    from kimbal_dsl.cli.output import show
    from kimbal_dsl.core.grid import Grid
    from kimbal_dsl.views.held_out import HEADER
    from kimbal_dsl.views.rules import RULE_HEADER, default_text, rule_cells, rules_title
    from kimbal_dsl.views.scorecard import scorecard, scorecard_blocks

    weight, card = rules.weight, scorecard(found.pipeline)
    header = (
        *RULE_HEADER,
        *(() if weight is None else ("weight",)),
        *(HEADER if held else ()),
    )
    rows = tuple(
        (
            *rule_cells(rules, at),
            *(() if weight is None else (f"{weight[at]:g}",)),
            *(held.cells(at) if held else ()),
        )
        for at in positions.tolist()
    )
    title, note = (rules_title(found.run[1], rules), default_text(found.run[1])) if found.run else ("", "")
    grid = Grid(header, rows, frozenset({0, *range(3, len(header))}), title, note=note)
    show([*(scorecard_blocks(card) if card and len(positions) == len(rules) else ()), grid])
