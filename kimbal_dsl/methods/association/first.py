"""`vote first`: the best-ranked rule that matches decides."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.association.default import (
    PRIOR_ROWS,
    check_default,
    choose_default,
    default_text,
    unmatched_classes,
)
from kimbal_dsl.methods.association.mined import Mined
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Model, Prediction
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Schema


@stored("first-rule")
@dataclass(frozen=True, eq=False)
class FirstRule(Model):
    """`default` is the class where no rule matches, chosen from the class counts in `default_counts`.

    With over two classes, a rule's figures do not say which classes it gets wrong. `tallies` does, for the
    rules at `tallied`; the mistakes of the rest are shared out by class size.
    """

    rules: RuleTable
    default: int
    default_counts: np.ndarray
    tallied: np.ndarray
    tallies: np.ndarray

    def predict(self, X: np.ndarray) -> Prediction:
        rules = self.rules
        rule = rules.first_match(X)
        matched = np.flatnonzero(rule >= 0)
        fired = rule[matched]
        labels = np.full(len(X), self.default, np.int32)
        labels[matched] = label = rules.label[fired]
        counts = np.empty((len(X), len(rules.totals)))
        counts[:] = self.default_counts
        others = np.maximum(rules.totals.sum() - rules.totals[label], 1)
        counts[matched] = np.outer((rules.covered[fired] - rules.count[fired]) / others, rules.totals)
        counts[matched, label] = rules.count[fired]
        if len(self.tallied):
            places = self.tallied.searchsorted(rule).clip(max=len(self.tallied) - 1)
            known = self.tallied[places] == rule
            counts[known] = self.tallies[places[known]]
        counts += rules.totals * (PRIOR_ROWS / rules.totals.sum())
        return Prediction(labels, counts / counts.sum(axis=1, keepdims=True), rule)

    def rule_table(self) -> RuleTable:
        return self.rules

    def explain(self, X: np.ndarray) -> list[str]:
        fired = self.rules.first_match(X).tolist()
        default = default_text(self.rules, self.default)
        texts = {rule: self.rules.text(rule) if rule >= 0 else default for rule in set(fired)}
        return [texts[rule] for rule in fired]

    def check(self) -> None:
        check_default(self.rules, self.default, self.default_counts)
        classes = len(self.rules.totals)
        require_array(self.tallied, np.int32, (None,), "tallied rules")
        require_array(self.tallies, np.int32, (len(self.tallied), classes), "class counts")
        require((self.tallies >= 0).all(), "class counts")

    def check_input(self, schema: Schema) -> None:
        self.rules.check_input(schema)


@method("vote")
def first(mined: Mined, context: Context) -> FirstRule:
    """Give each row the class of the best-ranked rule that it matches.

    A row that matches none gets the commonest class among the training rows that matched none, or among
    all of them if every one matched. After `balance=true`, it is the class with the greatest share of its
    rows unmatched. The scores are ours: the deciding rule's class counts, plus two rows in the training mix
    of classes. With over two classes, a rule that decided no training row has its mistakes shared among the
    other classes by their size.
    """
    rules, table = mined.rules, mined.table
    classes = len(table.class_counts)
    tallied, tallies = np.empty(0, np.int32), np.empty((0, classes), np.int32)
    if classes == 2:
        unmatched = unmatched_classes(mined)
    else:
        rule = mined.first_match()
        unmatched, fired = table.y[rule < 0], np.flatnonzero(np.bincount(rule + 1)[1:]).astype(np.int32)
        tallied = fired[rules.count[fired] < rules.covered[fired]]
        tallies = mined.training.class_counts(*rules.runs(tallied))
    return FirstRule(rules, *choose_default(mined, unmatched, context), tallied, tallies)
