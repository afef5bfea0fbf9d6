"""`vote first`: the best-ranked rule that matches decides."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.association.default import choose_default, unmatched_row_labels
from kimbal_dsl.methods.association.mined_rules import MinedRules
from kimbal_dsl.methods.decision_list import DecisionList
from kimbal_dsl.methods.declare import Context, method


@stored("first-rule", exact_rules="tallied", exact_counts="tallies")
@dataclass(frozen=True, eq=False)
class FirstRule(DecisionList):
    """A decision list of mined rules.

    With over two classes, a rule's statistics do not say which classes it gets wrong. `exact_counts` does,
    for the rules at the rising positions in `exact_rules`.
    """

    has_mined_rules = True

    exact_rules: np.ndarray
    exact_counts: np.ndarray

    def class_counts(self, rule: np.ndarray) -> np.ndarray:
        counts = super().class_counts(rule)
        if len(self.exact_rules):
            positions = self.exact_rules.searchsorted(rule).clip(max=len(self.exact_rules) - 1)
            is_exact = self.exact_rules[positions] == rule
            counts[is_exact] = self.exact_counts[positions[is_exact]]
        return counts

    def check(self) -> None:
        super().check()
        require_array(self.exact_rules, np.int32, (None,), "tallied rules")
        shape = len(self.exact_rules), len(self.rules.totals)
        require_array(self.exact_counts, np.int32, shape, "class counts")
        require((self.exact_counts >= 0).all(), "class counts")


@method("vote")
def first(mined: MinedRules, context: Context) -> FirstRule:
    """Give each row the class of the best-ranked rule that it matches.

    A row that matches none gets the commonest class among the training rows that matched none, or among
    all of them if every one matched. After `balance=true`, it is the class with the greatest share of its
    rows unmatched. The scores are ours: the deciding rule's class counts, plus two rows in the training mix
    of classes. With over two classes, a rule that decided no training row has its mistakes shared among the
    other classes by their size.
    """
    rules, table = mined.rules, mined.table
    n_classes = len(table.class_counts)
    exact_rules, exact_counts = np.empty(0, np.int32), np.empty((0, n_classes), np.int32)
    if n_classes == 2:
        unmatched = unmatched_row_labels(mined)
    else:
        rule = mined.first_match()
        unmatched, fired = table.y[rule < 0], np.flatnonzero(np.bincount(rule + 1)[1:]).astype(np.int32)
        exact_rules = fired[rules.count[fired] < rules.covered[fired]]
        exact_counts = mined.bitset_index.class_counts(*rules.gather_items(exact_rules))
    return FirstRule(rules, *choose_default(mined, unmatched, context), exact_rules, exact_counts)
