"""The fitted model: whole points for each rule, and what their totals mean."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.display import Calibrate, Display, risk_text
from kimbal_dsl.methods.model import Model, Prediction, softmax
from kimbal_dsl.methods.scorecards.card import Card, CardRule, RiskBand, display_card
from kimbal_dsl.rules.bitsets import unpack_bits
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression
from kimbal_dsl.table import Schema

# Rules × rows matched at once, which bounds the memory of `predict`.
_BLOCK_CELLS = 1 << 18
# A file with more points than this is damaged: totals must stay exact in a float64.
_MAX_POINTS = 1 << 40
# The totals seen in training are cut into about this many rows of the risk table.
_MAX_BANDS = 8


@stored(
    "scorecard", intercept="head_start", base_logits="base", decision_basis="basis", training_totals="seen"
)
@dataclass(frozen=True, eq=False)
class Scorecard(Model):
    """An additive rule model. A class's total is the sum of its column of `points` over the matching rules.

    The greatest `intercept + total` wins, and the first class wins a tie; `decision_basis` says how the
    intercepts were chosen. The probabilities are the softmax of `base_logits + scale * total`. With two
    classes only the positive one has points, and `training_totals` has a row for each total in training:
    the total, then the rows of each class.
    """

    calibrates_itself = True

    rules: RuleTable
    points: np.ndarray
    intercept: np.ndarray
    base_logits: np.ndarray
    scale: float
    decision_basis: str
    training_totals: np.ndarray

    @cached_property
    def is_binary(self) -> bool:
        return len(self.base_logits) == 2

    @cached_property
    def threshold(self) -> int:
        """With two classes, the least total that predicts the positive one."""
        positive = self.rules.schema.positive
        return int(self.intercept[1 - positive] - self.intercept[positive]) + positive

    def probabilities(self, totals: np.ndarray) -> np.ndarray:
        """From totals as classes × rows, to rows × classes."""
        return np.ascontiguousarray(softmax(self.base_logits[:, None] + self.scale * totals, axis=0).T)

    def predict(self, X: np.ndarray) -> Prediction:
        step = max(_BLOCK_CELLS // (len(self.rules) + 1), 64)
        blocks = [self._decide(self._match_rules(X[i : i + step])) for i in range(0, max(len(X), 1), step)]
        labels, totals, strongest = (np.concatenate(parts, -1) for parts in zip(*blocks, strict=True))
        return Prediction(labels, self.probabilities(totals), strongest)

    def input_columns(self) -> list[int]:
        return self.rules.tested_columns()

    def rule_table(self) -> RuleTable:
        return self.rules

    def explain(self, X: np.ndarray) -> list[str]:
        """The total, then each rule that fired with its points."""
        fired, classes = self._match_rules(X), self.rules.schema.classes
        # Rows that match the same rules share one text.
        keys = np.ascontiguousarray(np.packbits(np.vstack([fired, np.ones(len(X), np.bool_)]), axis=0).T)
        _, first, pattern_of_row = np.unique(
            keys.view(f"V{keys.shape[1]}"), return_index=True, return_inverse=True
        )
        labels, totals, _ = self._decide(fired[:, first])
        texts, reasons = [self.rules.conditions_text(i) for i in range(len(self.rules))], []
        for pattern, (row, label) in enumerate(zip(first.tolist(), labels.tolist(), strict=True)):
            scored = self.rules.schema.positive if self.is_binary else label
            points, total = self.points[:, scored].tolist(), int(totals[scored, pattern])
            parts = [f"{texts[i]} ({points[i]:+d})" for i in np.flatnonzero(fired[:, row]).tolist()]
            if self.is_binary:
                verdict = f"total {total} {'>=' if label == scored else '<'} {self.threshold}"
            else:
                verdict = f"total {total + self.intercept[label]}, the highest"
            reasons.append(f"{verdict} → {classes[label]}: {'; '.join(parts) or 'no rule matched'}")
        return [reasons[pattern] for pattern in pattern_of_row.ravel().tolist()]

    def to_sql(self, sql: SqlBuilder) -> SqlExpression:
        """With two classes, it adds the columns `points` and `risk`."""
        tests = sql.rule_tests(self.rules)
        if not self.is_binary:
            totals = [
                sql.add([sql.number(intercept), sql.sum_where(tests, points)])
                for intercept, points in zip(self.intercept, self.points.T, strict=True)
            ]
            return sql.argmax(totals, [sql.label(label) for label in range(len(totals))])
        positive = self.rules.schema.positive
        total = sql.add_column("points", sql.sum_where(tests, self.points[:, positive]))
        base_log_odds = self.base_logits[positive] - self.base_logits[1 - positive]
        sql.add_risk(total, self.scale, base_log_odds, bounded=True)
        is_positive = sql.at_least(total, sql.number(self.threshold))
        return sql.case([(is_positive, sql.label(positive))], sql.label(1 - positive))

    def display(self, schema: Schema, calibrate: Calibrate) -> Display:
        return display_card(self.card(calibrate))

    def card(self, calibrate: Calibrate) -> Card:
        """The points, the decision and, with two classes, the risk of every total."""
        classes, positive = self.rules.schema.classes, self.rules.schema.positive
        scored = [positive] if self.is_binary else list(range(len(classes)))
        rules = tuple(
            CardRule(self.rules.conditions_text(i), tuple(points), int(self.rules.covered[i]))
            for i, points in enumerate(self.points[:, scored].tolist())
        )
        if not self.is_binary:
            decision = f"The class with the highest total wins ({self.decision_basis})."
            return Card(classes, rules, decision, tuple(self.intercept.tolist()))
        points, threshold = self.points[:, positive], self.threshold
        lowest, highest = int(points.clip(max=0).sum()), int(points.clip(min=0).sum())
        totals = [*range(lowest, highest + 1), threshold]
        proba = calibrate(self.probabilities(np.outer(np.arange(2) == positive, totals)))
        risk = dict(zip(totals, proba[:, positive].tolist(), strict=True))
        bands, observed = [], self.training_totals[:, 0]
        for low, stop in pairwise(self._band_edges(lowest, highest)):
            counts = self.training_totals[(observed >= low) & (observed < stop), 1:].sum(0).tolist()
            label = classes[positive if low >= threshold else 1 - positive]
            bands.append(
                RiskBand(low, stop - 1, risk[low], risk[stop - 1], label, sum(counts), counts[positive])
            )
        decision = (
            f"Predict {classes[positive]} from a total of {threshold}, "
            f"a risk of {risk_text(risk[threshold])} ({self.decision_basis})."
        )
        curve = tuple((total, risk[total]) for total in range(lowest, highest + 1))
        return Card((classes[positive],), rules, decision, (), threshold, tuple(bands), curve)

    def _band_edges(self, lowest: int, highest: int) -> list[int]:
        """The edges of equal-width bins over the totals seen in training, with the threshold as one."""
        observed = self.training_totals[:, 0]
        first, last = int(observed.min(initial=highest)), int(observed.max(initial=lowest))
        width = max(math.ceil((last - first) / _MAX_BANDS), 1)
        width = width if width < 4 else 5 * math.ceil(width / 5)
        inner = {edge for edge in range(first + 1, last + 1) if (edge - self.threshold) % width == 0}
        return [lowest, *sorted(e for e in {*inner, self.threshold} if lowest < e <= highest), highest + 1]

    def _match_rules(self, X: np.ndarray) -> np.ndarray:
        """Whether each rule matches each row, as rules × rows."""
        return unpack_bits(self.rules.bits(X), len(X))

    def _decide(self, fired: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's class, its totals, and its strongest rule, which is the first that fired."""
        totals = self.points.T.astype(np.float64) @ fired.astype(np.float64)
        labels = (totals + self.intercept[:, None]).argmax(0).astype(np.int32)
        countdown = np.arange(len(fired), 0, -1, dtype=np.int16)[:, None]
        from_end = (fired * countdown).max(0, initial=0).astype(np.int32)
        return labels, totals, np.where(from_end > 0, len(fired) - from_end, -1).astype(np.int32)

    def check(self) -> None:
        require(isinstance(self.rules, RuleTable) and len(self.rules) < 1 << 15, "rules")
        n_classes = len(self.rules.totals)
        require_array(self.points, np.int64, (len(self.rules), n_classes), "points")
        require_array(self.intercept, np.int64, (n_classes,), "head starts")
        require_array(self.training_totals, np.int64, (None, 3), "training totals")
        for array in (self.points, self.intercept, self.training_totals):
            require(((array > -_MAX_POINTS) & (array < _MAX_POINTS)).all(), "points")
        require_array(self.base_logits, np.float64, (n_classes,), "base rates")
        require(np.isfinite(self.base_logits).all() and isinstance(self.scale, float), "base rates")
        require(0 <= self.scale < _MAX_POINTS and isinstance(self.decision_basis, str), "scale")
        require(not self.is_binary or not self.points[:, 1 - self.rules.schema.positive].any(), "points")

    def check_input(self, schema: Schema) -> None:
        """Validate the stored fields against the schema of the rows that it will be given."""
        self.rules.check_input(schema)
