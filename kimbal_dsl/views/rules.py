"""A rule table as text."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.rules.table import RuleTable

RULE_HEADER = ("#", "conditions", "class", "count", "support", "confidence", "lift")
RULE_NUMERIC_COLUMNS = frozenset({0, 3, 4, 5, 6})
# How far down each class's rules `leading_rules` looks, which bounds its time.
_MAX_SCANNED = 2000


def rule_cells(rules: RuleTable, i: int) -> tuple[str, ...]:
    """The rule's row under RULE_HEADER."""
    return (
        str(i + 1),
        rules.conditions_text(i),
        rules.schema.classes[rules.label[i]],
        f"{rules.count[i]:,}",
        f"{rules.support[i]:.1%}",
        f"{rules.confidence[i]:.1%}",
        f"{rules.lift[i]:.2f}",
    )


def append_columns(grid: Grid, header: Sequence[str], cells: Iterable[tuple[str, ...]]) -> Grid:
    """The grid with more numeric columns on its right."""
    rows = tuple(row + more for row, more in zip(grid.rows, cells, strict=True))
    added = range(len(grid.header), len(grid.header) + len(header))
    return replace(
        grid, header=(*grid.header, *header), rows=rows, numeric_columns=grid.numeric_columns | set(added)
    )


def leading_rules(rules: RuleTable, max_rules: int) -> list[int]:
    """Each class's first rules, in rank order, without those that only narrow one that is shown.

    The very top is often one class alone, and the rare class is the one that readers came for.
    """
    if len(rules) <= max_rules:
        return list(range(len(rules)))
    ranked = []
    for label in range(len(rules.schema.classes)):
        shown: list[set[int]] = []
        for i in np.flatnonzero(rules.label == label)[: _MAX_SCANNED + max_rules].tolist():
            items = set(rules.items_of(i).tolist())
            if not any(earlier <= items for earlier in shown):
                ranked.append((len(shown), i))
                shown.append(items)
            if len(shown) == max_rules:
                break
    return sorted(i for _, i in sorted(ranked)[:max_rules])
