"""The fitted model: whole points for each rule, and what their totals mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.model import Model, Prediction, softmax
from kimbal_dsl.rules.bitsets import unpack
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Schema

_BLOCK_CELLS = 1 << 18
_MOST_POINTS = 1 << 40


@stored("scorecard")
@dataclass(frozen=True, eq=False)
class Scorecard(Model):
    """A class's total is the sum of its column of `points` over the rules that a row matches.

    The greatest `head_start + total` wins, and the first class wins a tie; `basis` says how the head starts
    were chosen. The probabilities are the softmax of `base + scale * total`. With two classes only the
    positive one has points, and `seen` has a row for each total in training: the total, then the rows of
    each class.
    """

    calibrates_itself = True

    rules: RuleTable
    points: np.ndarray
    head_start: np.ndarray
    base: np.ndarray
    scale: float
    basis: str
    seen: np.ndarray

    @cached_property
    def binary(self) -> bool:
        return len(self.base) == 2

    @cached_property
    def threshold(self) -> int:
        """With two classes, the least total that predicts the positive one."""
        positive = self.rules.schema.positive
        return int(self.head_start[1 - positive] - self.head_start[positive]) + positive

    def probabilities(self, totals: np.ndarray) -> np.ndarray:
        """From totals as classes × rows, to rows × classes."""
        return np.ascontiguousarray(softmax(self.base[:, None] + self.scale * totals, axis=0).T)

    def predict(self, X: np.ndarray) -> Prediction:
        step = max(_BLOCK_CELLS // (len(self.rules) + 1), 64)
        blocks = [self._decide(self._fired(X[at : at + step])) for at in range(0, max(len(X), 1), step)]
        labels, totals, strongest = (np.concatenate(parts, -1) for parts in zip(*blocks, strict=True))
        return Prediction(labels, self.probabilities(totals), strongest)

    def rule_table(self) -> RuleTable:
        return self.rules

    def explain(self, X: np.ndarray) -> list[str]:
        """The total, then each rule that fired with its points."""
        fired, classes = self._fired(X), self.rules.schema.classes
        keys = np.ascontiguousarray(np.packbits(np.vstack([fired, np.ones(len(X), np.bool_)]), axis=0).T)
        _, first, which = np.unique(keys.view(f"V{keys.shape[1]}"), return_index=True, return_inverse=True)
        labels, totals, _ = self._decide(fired[:, first])
        texts, reasons = [self.rules.conditions_text(i) for i in range(len(self.rules))], []
        for at, (row, label) in enumerate(zip(first.tolist(), labels.tolist(), strict=True)):
            scored = self.rules.schema.positive if self.binary else label
            points, total = self.points[:, scored].tolist(), int(totals[scored, at])
            parts = [f"{texts[i]} ({points[i]:+d})" for i in np.flatnonzero(fired[:, row]).tolist()]
            if self.binary:
                verdict = f"total {total} {'>=' if label == scored else '<'} {self.threshold}"
            else:
                verdict = f"total {total + self.head_start[label]}, the highest"
            reasons.append(f"{verdict} → {classes[label]}: {'; '.join(parts) or 'no rule matched'}")
        return [reasons[at] for at in which.ravel().tolist()]

    def _fired(self, X: np.ndarray) -> np.ndarray:
        return unpack(self.rules.bits(X), len(X))

    def _decide(self, fired: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's class, its totals, and its strongest rule, which is the first that fired."""
        totals = self.points.T.astype(np.float64) @ fired.astype(np.float64)
        labels = (totals + self.head_start[:, None]).argmax(0).astype(np.int32)
        countdown = np.arange(len(fired), 0, -1, dtype=np.int16)[:, None]
        left = (fired * countdown).max(0, initial=0).astype(np.int32)
        return labels, totals, np.where(left > 0, len(fired) - left, -1).astype(np.int32)

    def check(self) -> None:
        require(isinstance(self.rules, RuleTable) and len(self.rules) < 1 << 15, "rules")
        classes = len(self.rules.totals)
        require_array(self.points, np.int64, (len(self.rules), classes), "points")
        require_array(self.head_start, np.int64, (classes,), "head starts")
        require_array(self.seen, np.int64, (None, 3), "training totals")
        for figures in (self.points, self.head_start, self.seen):
            require(((figures > -_MOST_POINTS) & (figures < _MOST_POINTS)).all(), "points")
        require_array(self.base, np.float64, (classes,), "base rates")
        require(np.isfinite(self.base).all() and isinstance(self.scale, float), "base rates")
        require(0 <= self.scale < _MOST_POINTS and isinstance(self.basis, str), "scale")
        require(not self.binary or not self.points[:, 1 - self.rules.schema.positive].any(), "points")

    def check_input(self, schema: Schema) -> None:
        self.rules.check_input(schema)
