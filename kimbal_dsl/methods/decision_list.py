"""Decision lists, and what they share with other rule models that have a default class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.core.serialization import require, require_array
from kimbal_dsl.methods.display import Calibrate, Display
from kimbal_dsl.methods.model import Decider, Model, Prediction
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression
from kimbal_dsl.table import Schema, Table

# The m of the m-estimate: smoothing adds this many rows, in the training mix of classes, to a rule's own.
PRIOR_ROWS = 2.0


@dataclass(frozen=True, eq=False)
class RulesWithDefault(Model):
    """`default` is the class where no rule matches, chosen from the class counts in `default_counts`."""

    rules: RuleTable
    default: int
    default_counts: np.ndarray

    def rule_table(self) -> RuleTable:
        return self.rules

    def display(self, schema: Schema, calibrate: Calibrate) -> Display:
        sentence = f"A row that matches no rule is given `{schema.classes[self.default]}`."
        return Display(unmatched=sentence, decision=sentence)

    @property
    def default_reason(self) -> str:
        """The explanation of a row that matches no rule."""
        return f"no rule matched → {self.rules.schema.classes[self.default]}"

    def check(self) -> None:
        require(isinstance(self.rules, RuleTable) and self.rules.totals.sum() > 0, "rules")
        n_classes = len(self.rules.totals)
        require(isinstance(self.default, int) and 0 <= self.default < n_classes, "default class")
        require_array(self.default_counts, np.int64, (n_classes,), "default counts")
        require((self.default_counts >= 0).all(), "default counts")

    def check_input(self, schema: Schema) -> None:
        self.rules.check_input(schema)


@dataclass(frozen=True, eq=False)
class DecisionList(RulesWithDefault):
    """The first rule that a row matches gives its class. A subclass needs only a `@stored` tag."""

    @classmethod
    def from_rules(cls, rules: RuleTable, table: Table) -> Self:
        """With the commonest class of the unmatched training rows as the default; of all, if none is left."""
        unmatched = table.y[rules.first_match(table.X) < 0]
        counts = np.bincount(unmatched, minlength=len(rules.totals)) if len(unmatched) else table.class_counts
        return cls(rules, int(counts.argmax()), counts)

    def predict(self, X: np.ndarray) -> Prediction:
        """The probabilities are the m-estimate from the deciding rule's class counts."""
        rules = self.rules
        rule = rules.first_match(X)
        matched = np.flatnonzero(rule >= 0)
        labels = np.full(len(X), self.default, np.int32)
        labels[matched] = rules.label[rule[matched]]
        return Prediction(labels, self._proba(rule), rule)

    def _proba(self, rule: np.ndarray) -> np.ndarray:
        counts = self.class_counts(rule)
        counts += self.rules.totals * (PRIOR_ROWS / self.rules.totals.sum())
        return counts / counts.sum(axis=1, keepdims=True)

    def rule_proba(self) -> np.ndarray | None:
        if type(self).predict is not DecisionList.predict:
            return None
        return self._proba(np.append(np.arange(len(self.rules)), -1))

    def input_columns(self) -> list[int] | None:
        """The columns that the rules test; all, in a subclass that reads the rows in a way of its own."""
        readers = ("predict", "explain", "explain_with_schema")
        is_overridden = any(getattr(type(self), name) is not getattr(DecisionList, name) for name in readers)
        return None if is_overridden else self.rules.tested_columns()

    def class_counts(self, rule: np.ndarray) -> np.ndarray:
        """The training rows of each class that these rules match, as len(rule) × classes; -1 is the default.

        A rule's errors are shared among the other classes by their size, which is exact for two classes.
        """
        rules = self.rules
        matched = np.flatnonzero(rule >= 0)
        fired = rule[matched]
        label = rules.label[fired]
        counts = np.empty((len(rule), len(rules.totals)))
        counts[:] = self.default_counts
        other_rows = np.maximum(rules.totals.sum() - rules.totals[label], 1)
        counts[matched] = np.outer((rules.covered[fired] - rules.count[fired]) / other_rows, rules.totals)
        counts[matched, label] = rules.count[fired]
        return counts

    def explain(self, X: np.ndarray) -> list[str]:
        return self.rules.texts_at(self.rules.first_match(X), self.default_reason)

    def to_sql(self, sql: SqlBuilder) -> SqlExpression:
        return self._labels_sql(sql, [*self.rules.label.tolist(), self.default])

    def decision_sql(self, sql: SqlBuilder, decider: Decider) -> SqlExpression:
        if (proba := self.rule_proba()) is None:
            return super().decision_sql(sql, decider)
        return self._labels_sql(sql, decider.labels(proba).tolist())

    def _labels_sql(self, sql: SqlBuilder, labels: list[int]) -> SqlExpression:
        """`labels` has the class of each rule, and then the default."""
        *outcomes, default = map(sql.label, labels)
        return sql.case(list(zip(sql.rule_tests(self.rules), outcomes, strict=True)), default)
