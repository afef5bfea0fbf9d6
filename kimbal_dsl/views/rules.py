"""A rule table as text."""

from collections.abc import Iterable

from kimbal_dsl.core.text import counted
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.runs.record import Result
from kimbal_dsl.views.grid import Grid

RULE_HEADER = ("#", "conditions", "class", "count", "support", "confidence", "lift")


def rule_cells(rules: RuleTable, at: int) -> tuple[str, ...]:
    return (
        str(at + 1),
        rules.conditions_text(at),
        rules.schema.classes[rules.label[at]],
        f"{rules.count[at]:,}",
        f"{rules.support[at]:.1%}",
        f"{rules.confidence[at]:.1%}",
        f"{rules.lift[at]:.2f}",
    )


def rules_title(result: Result, rules: RuleTable) -> str:
    """Says that these rules are not those of any one fold."""
    resampled = ", counted on the resampled rows" if result.final and result.final.resampled else ""
    return f"{counted(len(rules), 'rule')} from the final fit on all rows{resampled}"


def rules_grid(result: Result, rules: RuleTable, positions: Iterable[int]) -> Grid:
    rows = tuple(rule_cells(rules, at) for at in positions)
    return Grid(RULE_HEADER, rows, frozenset({0, 3, 4, 5, 6}), rules_title(result, rules))
