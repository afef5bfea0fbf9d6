"""The model of `mine scorecard` and `mine boost`: it explains, displays and writes itself as SQL."""

import math
from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.serialization import stored
from kimbal_dsl.methods.display import Calibrate, Display
from kimbal_dsl.methods.model import Decider, Reasons
from kimbal_dsl.methods.scorecards.attribution import card_reasons, matched_lines
from kimbal_dsl.methods.scorecards.card import Card
from kimbal_dsl.methods.scorecards.points_model import PointsModel, intercept_for
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression
from kimbal_dsl.table import Schema

# Past these log odds, SQL must guard its exponential against overflow.
_MAX_LOG_ODDS = 300


def round_intercepts(intercepts: np.ndarray, positive: int) -> np.ndarray:
    """Intercepts in whole points that decide as these fractional ones do; with two classes, exactly."""
    if len(intercepts) != 2:
        return np.rint(intercepts - np.median(intercepts)).astype(np.int64)
    return intercept_for(math.ceil(intercepts[1 - positive] - intercepts[positive]), positive)


@stored(
    "scorecard", intercept="head_start", base_logits="base", decision_basis="basis", training_totals="seen"
)
@dataclass(frozen=True, eq=False)
class Scorecard(PointsModel):
    """`PointsModel` has its fields and predictions."""

    def explain(self, X: np.ndarray) -> list[str]:
        """The total, then each line that gave points."""
        totals, schema = self.totals(X).astype(np.int64), self.rules.schema
        labels = self._labels(totals)
        if self.is_binary:
            shown = totals[schema.positive]
            verdicts = [f" {'>=' if k == schema.positive else '<'} {self.threshold}" for k in range(2)]
        else:
            shown = totals[labels, np.arange(len(X))] + self.intercept[labels]
            verdicts = [", the highest"] * len(totals)
        middles = [f"{verdict} → {name}: " for verdict, name in zip(verdicts, schema.classes, strict=True)]
        rows = zip(shown.tolist(), labels.tolist(), matched_lines(self, X, labels), strict=True)
        return [f"total {total}{middles[label]}{lines}" for total, label, lines in rows]

    def evidence(self, X: np.ndarray, schema: Schema, labels: np.ndarray) -> list[str]:
        return matched_lines(self, X, labels)

    def reasons(self, X: np.ndarray, schema: Schema, labels: np.ndarray, count: int) -> Reasons:
        return card_reasons(self, X, labels, count)

    def to_sql(self, sql: SqlBuilder) -> SqlExpression:
        """With two classes, it adds the column `points`, and `risk` if it has risks."""
        if not self.is_binary:
            totals = [
                sql.add([sql.number(intercept), self.terms.total_sql(sql, label)])
                for label, intercept in enumerate(self.intercept)
            ]
            return sql.argmax(totals, [sql.label(label) for label in range(len(totals))])
        positive = self.rules.schema.positive
        is_positive = sql.at_least(self._add_outputs(sql), sql.number(self.threshold))
        return sql.case([(is_positive, sql.label(positive))], sql.label(1 - positive))

    def decision_sql(self, sql: SqlBuilder, decider: Decider) -> SqlExpression:
        if self.risk_table:
            proba = self.probabilities(self._as_totals([total for total, _ in self.risk_table]))
            labels = [sql.label(label) for label in decider.labels(proba)]
            return self._look_up(sql, self._add_outputs(sql), labels)
        if self.is_binary:
            return decider.from_log_odds(sql.scale(self._add_outputs(sql), self.scale), self.base_log_odds)
        logits = [
            sql.add([sql.number(base), sql.scale(self.terms.total_sql(sql, label), self.scale)])
            for label, base in enumerate(self.base_logits)
        ]
        return decider.from_logits(logits, range(len(logits)))

    def _add_outputs(self, sql: SqlBuilder) -> SqlExpression:
        """Add `points` and any `risk`, and give the former."""
        total = sql.add_column("points", self.terms.total_sql(sql, self.rules.schema.positive))
        if self.risk_table:
            sql.add_risk_column(self._look_up(sql, total, [sql.number(risk) for _, risk in self.risk_table]))
        elif self.gives_risks:
            is_bounded = (
                abs(self.base_log_odds) + self.scale * max(map(abs, self.total_range)) < _MAX_LOG_ODDS
            )
            sql.add_risk(total, self.scale, self.base_log_odds, bounded=is_bounded)
        return total

    def _look_up(self, sql: SqlBuilder, total: SqlExpression, outcomes: list[SqlExpression]) -> SqlExpression:
        """The outcome for the total's row of `risk_table`."""
        tests = [sql.at_least(total, sql.number(least)) for least, _ in self.risk_table]
        return sql.case(list(zip(tests, outcomes, strict=True))[:0:-1], outcomes[0])

    def display(self, schema: Schema, calibrate: Calibrate) -> Display:
        return self.card(calibrate).display()

    def card(self, calibrate: Calibrate) -> Card:
        return Card(self, calibrate)
