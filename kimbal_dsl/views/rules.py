"""A rule table as text."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import counted
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.store.folder import is_tree
from kimbal_dsl.store.record import Result

RULE_HEADER = ("#", "conditions", "class", "count", "support", "confidence", "lift")
_MOST_SCANNED = 2000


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
    leaves = ", one for each leaf of the tree," * is_tree(result)
    return f"{counted(len(rules), 'rule')}{leaves} from the final fit on all rows{resampled}"


def rules_grid(result: Result, rules: RuleTable, positions: Iterable[int]) -> Grid:
    rows = tuple(rule_cells(rules, at) for at in positions)
    return Grid(RULE_HEADER, rows, frozenset({0, 3, 4, 5, 6}), rules_title(result, rules), spare=(4, 6))


def with_figures(grid: Grid, header: Sequence[str], cells: Iterable[tuple[str, ...]]) -> Grid:
    """The grid with more columns of figures on its right."""
    rows = tuple(row + more for row, more in zip(grid.rows, cells, strict=True))
    added = range(len(grid.header), len(grid.header) + len(header))
    return replace(grid, header=(*grid.header, *header), rows=rows, figures=grid.figures | set(added))


def leading_rules(rules: RuleTable, most: int) -> list[int]:
    """Each class's first rules, in rank order, without those that only narrow one that is shown.

    The very top is often one class alone, and the rare class is the one that readers came for.
    """
    if len(rules) <= most:
        return list(range(len(rules)))
    turns = []
    for label in range(len(rules.schema.classes)):
        shown: list[set[int]] = []
        for at in np.flatnonzero(rules.label == label)[: _MOST_SCANNED + most].tolist():
            items = set(rules.items_of(at).tolist())
            if not any(earlier <= items for earlier in shown):
                turns.append((len(shown), at))
                shown.append(items)
            if len(shown) == most:
                break
    return sorted(at for _, at in sorted(turns)[:most])


def default_text(result: Result) -> str:
    """What becomes of a row that no rule matches, if the model has a default."""
    if is_tree(result):
        return "Each row matches one rule. A missing cell meets only the conditions marked `(or missing)`."
    for facts in result.final.facts if result.final else ():
        match facts.get("default"):
            case {"class": str(name)}:
                return f"A row that matches no rule is given `{name}`."
    return ""
