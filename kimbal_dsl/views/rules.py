"""A rule table as text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.rules.table import RuleTable

RULE_HEADER = ("#", "conditions", "class", "count", "support", "confidence", "lift")
RULE_NUMERIC_COLUMNS = frozenset({0, 3, 4, 5, 6})
DECIDED_HEADER = ("decides", "right")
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


@dataclass(frozen=True, eq=False)
class DecidedRows:
    """For each rule of a list, the labelled `rows` that it matches first, and those it gets `right`."""

    rules: RuleTable
    rows: np.ndarray
    right: np.ndarray
    total: int

    @classmethod
    def of(cls, rules: RuleTable, first_rule: np.ndarray, y: np.ndarray) -> Self:
        """From each row's first matching rule, or -1, and its class, or -1."""
        is_decided = (first_rule >= 0) & (y >= 0)
        rule, label = first_rule[is_decided], y[is_decided]
        rows, right = (np.bincount(r, minlength=len(rules)) for r in (rule, rule[rules.label[rule] == label]))
        return cls(rules, rows, right, int(np.count_nonzero(y >= 0)))

    def busiest(self, max_rules: int) -> list[int]:
        """In rank order, the rules that decide the most rows. The classes take turns."""
        deciding = np.flatnonzero(self.rows)
        deciding = deciding[np.argsort(-self.rows[deciding], kind="stable")]
        labels = self.rules.label[deciding]
        turns = sorted(
            (turn, i)
            for label in np.unique(labels)
            for turn, i in enumerate(deciding[labels == label].tolist())
        )
        return sorted(i for _, i in turns[:max_rules])

    def cells(self, i: int) -> tuple[str, ...]:
        """The rule's row under DECIDED_HEADER."""
        return f"{self.rows[i]:,}", f"{self.right[i] / self.rows[i]:.1%}" if self.rows[i] else ""

    def sentence(self, shown: Sequence[int]) -> str:
        n_deciding, share = int(np.count_nonzero(self.rows)), self.rows[list(shown)].sum() / self.total
        return (
            f"The first rule that matches a row decides it. The data's {pluralize(self.total, 'row')} "
            f"need {pluralize(n_deciding, 'rule')}, and those shown decide {share:.0%}."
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
