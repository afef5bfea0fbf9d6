"""`vote first`: the best-ranked rule that matches decides."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.errors import listed
from kimbal_dsl.core.stored import require, require_array, stored
from kimbal_dsl.data.table import Schema
from kimbal_dsl.methods.associative.mined import Mined
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Model, Prediction
from kimbal_dsl.rules.table import RuleTable

# Smoothing adds this many rows, in the training mix of classes, to a rule's own.
_PRIOR_ROWS = 2.0
_MANY_RULES = 2_000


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
        counts += rules.totals * (_PRIOR_ROWS / rules.totals.sum())
        return Prediction(labels, counts / counts.sum(axis=1, keepdims=True), rule)

    def rule_table(self) -> RuleTable:
        return self.rules

    def explain(self, X: np.ndarray) -> list[str]:
        fired = self.rules.first_match(X).tolist()
        default = f"no rule matched → {self.rules.schema.classes[self.default]}"
        texts = {rule: self.rules.text(rule) if rule >= 0 else default for rule in set(fired)}
        return [texts[rule] for rule in fired]

    def check(self) -> None:
        require(isinstance(self.rules, RuleTable) and self.rules.totals.sum() > 0, "rules")
        classes = len(self.rules.totals)
        require(isinstance(self.default, int) and 0 <= self.default < classes, "default class")
        require_array(self.default_counts, np.int64, (classes,), "default counts")
        require_array(self.tallied, np.int32, (None,), "tallied rules")
        require_array(self.tallies, np.int32, (len(self.tallied), classes), "class counts")
        require((self.tallies >= 0).all(), "class counts")
        require((self.default_counts >= 0).all(), "default counts")

    def check_input(self, schema: Schema) -> None:
        self.rules.check_input(schema)


@method("vote")
def first(mined: Mined, context: Context) -> FirstRule:
    """Give each row the class of the best-ranked rule that it matches.

    A row that matches none gets the commonest class among the training rows that matched none, or among
    all of them if every one matched. The scores are ours: the deciding rule's class counts, plus two rows
    in the training mix of classes. With over two classes, a rule that decided no training row has its
    mistakes shared among the other classes by their size.
    """
    rules, table = mined.rules, mined.table
    totals, classes = table.class_counts, len(table.class_counts)
    tallied, tallies = np.empty(0, np.int32), np.empty((0, classes), np.int32)
    if classes == 2:
        unmatched = _unmatched(mined)
    else:
        rule = mined.training.first_match(rules.starts, rules.items, table.X)
        unmatched, fired = table.y[rule < 0], np.flatnonzero(np.bincount(rule + 1)[1:]).astype(np.int32)
        tallied = fired[rules.count[fired] < rules.covered[fired]]
        imperfect = rules.take(tallied)
        tallies = mined.training.class_counts(imperfect.starts, imperfect.items)
    counts = np.bincount(unmatched, minlength=classes) if len(unmatched) else totals
    default = int((counts / np.maximum(totals, 1) if mined.balanced and len(unmatched) else counts).argmax())
    name = table.schema.classes[default]
    context.facts["default"] = {"class": name, "count": int(counts[default]), "rows": int(counts.sum())}
    _note_gaps(mined, context)
    return FirstRule(rules, default, counts, tallied, tallies)


def _unmatched(mined: Mined) -> np.ndarray:
    """The classes of the training rows that match no rule."""
    rules, table = mined.rules, mined.table
    # The short rules leave few rows for the long ones.
    early = rules.take(np.flatnonzero(np.diff(rules.starts) <= 2)) if len(rules) > _MANY_RULES else rules
    left = np.flatnonzero(mined.training.first_match(early.starts, early.items, table.X) < 0)
    return table.y[left if early is rules else left[rules.first_match(table.X[left]) < 0]]


def _note_gaps(mined: Mined, context: Context) -> None:
    rules, names = mined.rules, mined.table.schema.classes
    if len(rules) == 0:
        context.note(
            "No rule was found, so every row gets the same class. Try a lower `minsup` or `minconf`."
        )
        return
    sought = mined.sought or range(len(names))
    if lacking := [names[label] for label in sought if rules.totals[label] and label not in rules.label]:
        remedy = "a lower `minsup` or `minconf`"
        if not mined.balanced:
            remedy = "`mine car(balance=true)`, a `resample` stage such as `ksi`, or a lower `minsup`"
        context.note(f"No rule predicts {listed(lacking)}. Try {remedy}.")
