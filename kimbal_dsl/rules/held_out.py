"""How a fold's rules did on the rows held out from it."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.rules.table import RuleTable


@dataclass
class FoldRules:
    """The rules that decided a test row, in rank order: how many they decided, and how many rightly.

    `label` is a class's position. `signature` is `RuleTable.signature`, by which a rule finds its
    counterparts in the final fit when their thresholds differ.
    """

    conditions: list[str]
    signature: list[str]
    label: list[int]
    rows: list[int]
    correct: list[int]


def fold_rules(rules: RuleTable, X: np.ndarray, y: np.ndarray, decided_by: np.ndarray) -> FoldRules:
    """Sum up the test rows `X`, of classes `y`, by the rule that decided each (-1 for none)."""
    matched = decided_by >= 0
    fired, which, rows = np.unique(decided_by[matched], return_inverse=True, return_counts=True)
    label = rules.label[fired]
    correct = np.bincount(which[label[which] == y[matched]], minlength=len(fired))
    positions = fired.tolist()
    return FoldRules(
        [rules.conditions_text(i) for i in positions],
        [rules.signature(i) for i in positions],
        label.tolist(),
        rows.tolist(),
        correct.tolist(),
    )
