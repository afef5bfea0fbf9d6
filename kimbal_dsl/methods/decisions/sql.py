"""A decision rule on calibrated probabilities, as SQL."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.arithmetic import to_log_odds
from kimbal_dsl.methods.calibration import Calibration
from kimbal_dsl.methods.decisions.decision import Decision
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression

# Each step halves the range of a threshold, so these reach the last bit of any that is not tiny.
_BISECTION_STEPS = 100
# Keeps the logarithm of a probability or a weight of 0 finite.
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class SqlDecision:
    """The `Decider` of a pipeline: its calibration, then its decision."""

    sql: SqlBuilder
    calibration: Calibration
    decision: Decision

    def labels(self, proba: np.ndarray) -> np.ndarray:
        return self.decision.labels(self.calibration.apply(proba), self.sql.schema.positive)

    def from_log_odds(self, log_odds: SqlExpression, shift: float) -> SqlExpression:
        assert self.decision.cutoff is not None and not self.calibration.floor
        slope, intercept = self.calibration.log_odds_map(self.sql.schema.positive)
        return self._threshold(log_odds, (to_log_odds(self.decision.cutoff) - intercept) / slope - shift)

    def from_logits(self, logits: Sequence[SqlExpression], labels: Sequence[int]) -> SqlExpression:
        assert not self.calibration.floor
        return self._from_scores(logits, labels)

    def from_proba(self, proba: Sequence[SqlExpression]) -> SqlExpression:
        sql, floor, tail = self.sql, self.calibration.floor, self.calibration.tail
        if len(proba) == 2:
            return self._threshold(proba[sql.schema.positive], self._uncalibrated_cutoff())
        scores = [
            sql.add([sql.log(p, max(floor, _TINY)), sql.scale(sql.log(p, _TINY), tail)])
            for p in sql.define_numbers("share", proba)
        ]
        return self._from_scores(scores, range(len(scores)))

    def _threshold(self, score: SqlExpression, cutoff: float) -> SqlExpression:
        sql, positive = self.sql, self.sql.schema.positive
        is_flagged = sql.at_least(score, sql.number(float(cutoff)))
        return sql.case([(is_flagged, sql.label(positive))], sql.label(1 - positive))

    def _uncalibrated_cutoff(self) -> float:
        """With two classes, the model's own least probability that is flagged, by bisection."""
        positive, low, high = self.sql.schema.positive, 0.0, 1.0
        for _ in range(_BISECTION_STEPS):
            middle = (low + high) / 2
            proba = np.where(np.arange(2) == positive, middle, 1 - middle)
            low, high = (low, middle) if self.labels(proba[None])[0] == positive else (middle, high)
        return high

    def _from_scores(self, scores: Sequence[SqlExpression], labels: Sequence[int]) -> SqlExpression:
        """The class, from the scores of the classes `labels` as `Calibration.scores` has them."""
        sql, positive, cutoff = self.sql, self.sql.schema.positive, self.decision.cutoff
        offsets = self.calibration.offsets
        if self.decision.class_weights is not None:
            offsets = offsets + np.log(self.decision.class_weights + _TINY)
        logits = [
            sql.add([sql.scale(score, self.calibration.slope), sql.number(float(offsets[label]))])
            for score, label in zip(scores, labels, strict=True)
        ]
        if cutoff is None or positive not in labels:
            return sql.argmax(logits, [sql.label(label) for label in labels])
        others = dict(zip(labels, sql.define_numbers("logit", logits), strict=True))
        against = sql.scale(others.pop(positive), -1.0)
        odds_against = sql.add([sql.exp(sql.add([logit, against])) for logit in others.values()])
        is_flagged = sql.at_least(sql.number(float(np.exp(-to_log_odds(cutoff)))), odds_against)
        likeliest = sql.argmax(list(others.values()), [sql.label(label) for label in others])
        return sql.case([(is_flagged, sql.label(positive))], likeliest)
