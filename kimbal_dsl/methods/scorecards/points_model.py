"""The arithmetic of a scorecard: whole points for each line, and what their totals mean."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from kimbal_dsl.core.serialization import require, require_array
from kimbal_dsl.methods.model import Model, Prediction, softmax
from kimbal_dsl.methods.scorecards.blocks import MAX_POINTS, Block, Fallback
from kimbal_dsl.methods.scorecards.terms import Terms
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Schema

_EDITED = (
    "This card was edited after it was fitted, so its counts, risks and threshold may no longer hold. "
    "`fit saved` scores it on labelled rows."
)
# Lines are ranked in 16 bits.
MAX_LINES = 1 << 15
# A cut-off that is one total's own risk includes that total, however it was rounded on the way.
_RISK_TOLERANCE = 1e-12


def intercept_for(threshold: int, positive: int) -> np.ndarray:
    """The intercepts of two classes with which the positive one wins from this total up."""
    # Class 1 loses a tie, so as the positive class it needs a point more.
    return (np.arange(2) == positive).astype(np.int64) * (positive - threshold)


@dataclass(frozen=True, eq=False)
class PointsModel(Model):
    """An additive rule model. A class's total is the sum of its column of `points` over the matching rules.

    The greatest `intercept + total` wins, and the first class wins a tie; `decision_basis` says how the
    intercepts were chosen. The probabilities are the softmax of `base_logits + scale * total`. With two
    classes only the positive one has points, and `training_totals` has a row for each total in training:
    the total, then the rows of each class.

    The first rules are the bins of `blocks`, in order. The rest are free rules, which may have `fallbacks`.
    Where rows were weighted, `class_weights` (rules × classes) has the weight that each rule matched.

    A card that was typed in may have a `risk_table` in place of the softmax: rising (least total, risk)
    pairs. Unless it `gives_risks`, its probabilities only rank rows. `is_edited` marks one that was changed
    by hand since its counts were taken.
    """

    calibrates_itself = True
    neutralizes_gaps = True
    is_log_linear = True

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
    risk_table: tuple[tuple[int, float], ...] = ()
    gives_risks: bool = True
    is_edited: bool = False

    @property
    def has_probabilities(self) -> bool:
        return self.gives_risks

    @property
    def caveat(self) -> str:
        return _EDITED if self.is_edited else ""

    @property
    def base_log_odds(self) -> float:
        """With two classes, the log odds of the positive one at a total of 0."""
        positive = self.rules.schema.positive
        return float(self.base_logits[positive] - self.base_logits[1 - positive])

    @cached_property
    def line_weights(self) -> np.ndarray:
        """The training rows that each rule matched, or their weight."""
        return (
            self.rules.covered.astype(np.float64) if self.class_weights is None else self.class_weights.sum(1)
        )

    @cached_property
    def event_rates(self) -> np.ndarray:
        """With two classes, the positive one's share of `line_weights`; NaN where there are none."""
        rules, positive, weights = self.rules, self.rules.schema.positive, self.line_weights
        events = np.where(rules.label == positive, rules.count, rules.covered - rules.count)
        events = events if self.class_weights is None else self.class_weights[:, positive]
        return np.divide(events, weights, out=np.full(len(rules), np.nan), where=weights > 0)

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
        if self.risk_table:
            positive, (least, risks) = self.rules.schema.positive, np.array(self.risk_table).T
            risk = risks[least[1:].searchsorted(totals[positive], "right")]
            return np.column_stack([1 - risk, risk] if positive else [risk, 1 - risk])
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

    def recalibrated(self, slope: float, offsets: np.ndarray) -> Self | None:
        if not slope >= 0 or self.risk_table:
            return None
        return replace(self, base_logits=slope * self.base_logits + offsets, scale=float(slope * self.scale))

    def with_cutoff(self, risk: float, basis: str) -> Self | None:
        """Its threshold is the least total with that risk. None with many classes, or risks that fall."""
        if not self.is_binary or any(a > b for (_, a), (_, b) in pairwise(self.risk_table)):
            return None
        positive, (lowest, highest) = self.rules.schema.positive, self.total_range

        def reaches(total: int) -> bool:
            return bool(self.risks(np.array([total]))[0] >= risk * (1 - _RISK_TOLERANCE))

        threshold = lowest + bisect_left(range(lowest, highest + 1), True, key=reaches)
        return replace(self, intercept=intercept_for(threshold, positive), decision_basis=basis)

    def risks(self, totals: np.ndarray) -> np.ndarray:
        """With two classes, the probability of the positive one at each total."""
        return self.probabilities(self._as_totals(totals))[:, self.rules.schema.positive]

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

    def _as_totals(self, totals: np.ndarray | list[int]) -> np.ndarray:
        """The positive class's totals as classes × rows."""
        return np.outer(np.arange(2) == self.rules.schema.positive, totals)

    def _labels(self, totals: np.ndarray) -> np.ndarray:
        if not self.is_binary:
            return (totals + self.intercept[:, None]).argmax(0).astype(np.int32)
        positive = self.rules.schema.positive
        return ((totals[positive] >= self.threshold) == bool(positive)).astype(np.int32)

    def check(self) -> None:
        require(isinstance(self.rules, RuleTable) and len(self.rules) < MAX_LINES, "rules")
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
        require(isinstance(self.gives_risks, bool) and isinstance(self.is_edited, bool), "flags")
        for total, risk in self.risk_table:
            require(self.is_binary and isinstance(total, int) and abs(total) < MAX_POINTS, "risk table")
            require(isinstance(risk, float) and 0 <= risk <= 1, "risk table")
        require(all(a < b for (a, _), (b, _) in pairwise(self.risk_table)), "risk table")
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
