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


@stored("first-rule")
@dataclass(frozen=True, eq=False)
class FirstRule(Model):
    """`default` is the class where no rule matches, chosen from the class counts in `default_counts`.

    Row c of `mistakes` shares out, among the other classes, the rows that a rule for class c gets wrong.
    """

    rules: RuleTable
    default: int
    default_counts: np.ndarray
    mistakes: np.ndarray

    def predict(self, X: np.ndarray) -> Prediction:
        rules = self.rules
        rule = rules.first_match(X)
        matched = np.flatnonzero(rule >= 0)
        fired = rule[matched]
        labels = np.full(len(X), self.default, np.int32)
        labels[matched] = label = rules.label[fired]
        counts = np.empty((len(X), len(rules.totals)))
        counts[:] = self.default_counts
        counts[matched] = self.mistakes[label] * (rules.covered[fired] - rules.count[fired])[:, None]
        counts[matched, label] = rules.count[fired]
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
        require_array(self.mistakes, np.float64, (classes, classes), "class shares")
        require(
            (self.default_counts >= 0).all() and ((self.mistakes >= 0) & (self.mistakes <= 1)).all(), "scores"
        )

    def check_input(self, schema: Schema) -> None:
        self.rules.check_input(schema)


@method("vote")
def first(mined: Mined, context: Context) -> FirstRule:
    """Give each row the class of the best-ranked rule that it matches.

    A row that matches none gets the commonest class among the training rows that matched none, or among
    all of them if every one matched. The scores are ours: the deciding rule's class counts, plus two rows
    in the training mix of classes. With over two classes, the rows that a rule gets wrong are shared out
    as the training mistakes of all rules for its class were.
    """
    rules, table = mined.rules, mined.table
    totals, classes = table.class_counts, len(table.class_counts)
    rule = rules.first_match(table.X)
    predicted = np.full(len(table), classes)
    predicted[rule >= 0] = rules.label[rule[rule >= 0]]
    outcomes = np.bincount(predicted * classes + table.y, minlength=(classes + 1) * classes).reshape(
        -1, classes
    )
    counts = outcomes[-1].copy() if outcomes[-1].any() else totals
    even = mined.balanced and outcomes[-1].any()
    default = int((counts / np.maximum(totals, 1) if even else counts).argmax())
    mistakes = outcomes[:-1] + totals * (_PRIOR_ROWS / len(table))
    np.fill_diagonal(mistakes, 0)
    mistakes /= np.maximum(mistakes.sum(axis=1, keepdims=True), 1e-300)
    name = table.schema.classes[default]
    context.facts["default"] = {"class": name, "count": int(counts[default]), "rows": int(counts.sum())}
    _note_gaps(mined, context)
    return FirstRule(rules, default, counts, mistakes)


def _note_gaps(mined: Mined, context: Context) -> None:
    rules, names = mined.rules, mined.table.schema.classes
    if len(rules) == 0:
        context.note(
            "No rule was found, so every row gets the same class. Try a lower `minsup` or `minconf`."
        )
        return
    has_rule = np.bincount(rules.label, minlength=len(names))
    sought = mined.sought or range(len(names))
    if lacking := [names[label] for label in sought if rules.totals[label] and not has_rule[label]]:
        remedy = "a lower `minsup` or `minconf`"
        if not mined.balanced:
            remedy = "`mine car(balance=true)`, a `resample` stage such as `ksi`, or a lower `minsup`"
        context.note(f"No rule predicts {listed(lacking)}. Try {remedy}.")
