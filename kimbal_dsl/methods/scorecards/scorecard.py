"""The fitted model: whole points for each rule, and what their totals mean."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.display import Calibrate, Display, risk_text
from kimbal_dsl.methods.model import Model, Prediction, softmax
from kimbal_dsl.methods.scorecards.blocks import MAX_POINTS, Block, Fallback
from kimbal_dsl.methods.scorecards.card import Card, CardRule, RiskBand, display_card
from kimbal_dsl.methods.scorecards.terms import Terms
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression
from kimbal_dsl.table import Schema

# The totals seen in training are cut into about this many rows of the risk table.
_MAX_BANDS = 8
# A cut-off that is one total's own risk includes that total, however it was rounded on the way.
_RISK_TOLERANCE = 1e-12


def round_intercepts(intercepts: np.ndarray, positive: int) -> np.ndarray:
    """Intercepts in whole points that decide as these fractional ones do; with two classes, exactly."""
    if len(intercepts) != 2:
        return np.rint(intercepts - np.median(intercepts)).astype(np.int64)
    return intercept_for(math.ceil(intercepts[1 - positive] - intercepts[positive]), positive)


def intercept_for(threshold: int, positive: int) -> np.ndarray:
    """The intercepts of two classes with which the positive one wins from this total up."""
    # Class 1 loses a tie, so as the positive class it needs a point more.
    return (np.arange(2) == positive).astype(np.int64) * (positive - threshold)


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

    The first rules are the bins of `blocks`, in order. The rest are free rules, which may have `fallbacks`.
    Where rows were weighted, `class_weights` (rules × classes) has the weight that each rule matched.
    """

    calibrates_itself = True
    neutralizes_gaps = True

    rules: RuleTable
    points: np.ndarray
    intercept: np.ndarray
    base_logits: np.ndarray
    scale: float
    decision_basis: str
    training_totals: np.ndarray
    blocks: tuple[Block, ...] = ()
    fallbacks: tuple[Fallback, ...] = ()
    class_weights: np.ndarray | None = None

    @cached_property
    def terms(self) -> Terms:
        return Terms(self.rules, self.points, self.blocks, self.fallbacks)

    @property
    def free_rules(self) -> range:
        """The positions of the rules that are in no block."""
        return range(self.blocks[-1].stop if self.blocks else 0, len(self.rules))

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

    def totals(self, X: np.ndarray) -> np.ndarray:
        """Each class's total of points, as classes × rows."""
        totals, points = np.empty((len(self.intercept), len(X))), self.terms.points.T.astype(np.float64)
        for rows, fired in self.terms.chunks(X):
            totals[:, rows] = points @ fired.astype(np.float64)
        return totals

    def predict(self, X: np.ndarray) -> Prediction:
        """A row's `rule` is the one with the most points, for or against, of those that it matches."""
        totals, points = np.empty((len(self.intercept), len(X))), self.terms.points.T.astype(np.float64)
        weakest_first = np.argsort(-np.ptp(self.points, axis=1), kind="stable")[::-1]
        rank, strongest = (weakest_first.argsort() + 1).astype(np.int16)[:, None], np.empty(len(X), np.int16)
        for rows, fired in self.terms.chunks(X):
            totals[:, rows] = points @ fired.astype(np.float64)
            strongest[rows] = (fired[: len(rank)] * rank).max(0, initial=0)
        rule = np.append(-1, weakest_first).astype(np.int32)[strongest]
        return Prediction(self._labels(totals), self.probabilities(totals), rule)

    def recalibrated(self, slope: float, offsets: np.ndarray) -> "Scorecard | None":
        if not slope >= 0:
            return None
        return replace(self, base_logits=slope * self.base_logits + offsets, scale=float(slope * self.scale))

    def with_cutoff(self, risk: float, basis: str) -> "Scorecard | None":
        """Its threshold is the least total with that risk. None with many classes."""
        if not self.is_binary:
            return None
        positive, (lowest, highest) = self.rules.schema.positive, self.total_range

        def reaches(total: int) -> bool:
            return bool(self.risks(np.array([total]))[0] >= risk * (1 - _RISK_TOLERANCE))

        threshold = lowest + bisect_left(range(lowest, highest + 1), True, key=reaches)
        return replace(self, intercept=intercept_for(threshold, positive), decision_basis=basis)

    def risks(self, totals: np.ndarray) -> np.ndarray:
        """With two classes, the probability of the positive one at each total."""
        positive = self.rules.schema.positive
        return self.probabilities(np.outer(np.arange(2) == positive, totals))[:, positive]

    @cached_property
    def total_range(self) -> tuple[int, int]:
        """With two classes, bounds on the total: the sums of each block's and rule's least and most."""
        positive = self.rules.schema.positive
        points = self.points[:, positive].tolist()
        choices = [[*points[block.start : block.stop], block.otherwise[positive]] for block in self.blocks]
        choices += [[0, points[rule]] for rule in self.free_rules]
        return sum(map(min, choices)), sum(map(max, choices))

    def input_columns(self) -> list[int]:
        return self.rules.tested_columns()

    def rule_table(self) -> RuleTable:
        return self.rules

    def explain(self, X: np.ndarray) -> list[str]:
        """The total, then each rule that fired with its points."""
        if not len(X):
            return []
        fired, classes = np.hstack([fired for _, fired in self.terms.chunks(X)]), self.rules.schema.classes
        # Rows that match the same rules share one text.
        keys = np.ascontiguousarray(np.packbits(np.vstack([fired, np.ones(len(X), np.bool_)]), axis=0).T)
        _, first, pattern_of_row = np.unique(
            keys.view(f"V{keys.shape[1]}"), return_index=True, return_inverse=True
        )
        totals = self.terms.points.T @ fired[:, first]
        labels, texts, reasons = self._labels(totals), self.terms.texts, []
        for pattern, (row, label) in enumerate(zip(first.tolist(), labels.tolist(), strict=True)):
            scored = self.rules.schema.positive if self.is_binary else label
            points, total = self.terms.points[:, scored].tolist(), int(totals[scored, pattern])
            parts = [f"{texts[i]} ({points[i]:+d})" for i in np.flatnonzero(fired[:, row]).tolist()]
            if self.is_binary:
                verdict = f"total {total} {'>=' if label == scored else '<'} {self.threshold}"
            else:
                verdict = f"total {total + self.intercept[label]}, the highest"
            reasons.append(f"{verdict} → {classes[label]}: {'; '.join(parts) or 'no rule matched'}")
        return [reasons[pattern] for pattern in pattern_of_row.ravel().tolist()]

    def to_sql(self, sql: SqlBuilder) -> SqlExpression:
        """With two classes, it adds the columns `points` and `risk`."""
        if not self.is_binary:
            totals = [
                sql.add([sql.number(intercept), self.terms.total_sql(sql, label)])
                for label, intercept in enumerate(self.intercept)
            ]
            return sql.argmax(totals, [sql.label(label) for label in range(len(totals))])
        positive = self.rules.schema.positive
        total = sql.add_column("points", self.terms.total_sql(sql, positive))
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
        threshold, (lowest, highest) = self.threshold, self.total_range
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

    def _labels(self, totals: np.ndarray) -> np.ndarray:
        if not self.is_binary:
            return (totals + self.intercept[:, None]).argmax(0).astype(np.int32)
        positive = self.rules.schema.positive
        return ((totals[positive] >= self.threshold) == bool(positive)).astype(np.int32)

    def check(self) -> None:
        require(isinstance(self.rules, RuleTable) and len(self.rules) < 1 << 15, "rules")
        n_classes = len(self.rules.totals)
        require_array(self.points, np.int64, (len(self.rules), n_classes), "points")
        require_array(self.intercept, np.int64, (n_classes,), "head starts")
        require_array(self.training_totals, np.int64, (None, 3), "training totals")
        for array in (self.points, self.intercept, self.training_totals):
            require(((array > -MAX_POINTS) & (array < MAX_POINTS)).all(), "points")
        require_array(self.base_logits, np.float64, (n_classes,), "base rates")
        require(np.isfinite(self.base_logits).all() and isinstance(self.scale, float), "base rates")
        require(0 <= self.scale < MAX_POINTS and isinstance(self.decision_basis, str), "scale")
        require(not self.is_binary or not self.points[:, 1 - self.rules.schema.positive].any(), "points")
        if self.class_weights is not None:
            require_array(self.class_weights, np.float64, self.points.shape, "class weights")
        self._check_parts()

    def _check_parts(self) -> None:
        start, other = 0, 1 - self.rules.schema.positive
        for block in self.blocks:
            require(
                isinstance(block, Block) and block.start == start and block.stop <= len(self.rules), "block"
            )
            require(len(block.otherwise) == len(self.intercept), "block")
            require(not self.is_binary or block.otherwise[other] == 0, "block")
            for rule in range(block.start, block.stop):
                require(
                    self.rules.conditions.column[self.rules.items_of(rule)].tolist() == [block.column],
                    "block",
                )
            start = block.stop
        for fallback in self.fallbacks:
            require(isinstance(fallback, Fallback) and fallback.rule in self.free_rules, "fallback")
            require(fallback.column in self.terms.items_by_column(fallback.rule), "fallback")

    def check_input(self, schema: Schema) -> None:
        """Validate the stored fields against the schema of the rows that it will be given."""
        self.rules.check_input(schema)
