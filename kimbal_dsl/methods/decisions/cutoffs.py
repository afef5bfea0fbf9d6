"""Decision thresholds on a score, where a row is flagged if `score >= cutoff`.

`scores`, `is_positive` and `weight` have an entry for each row. Rows with equal scores are flagged together,
and a cut-off lies midway between two scores, so that rounding cannot move a row across it. The scores are
risks unless `bounds` gives another range for them.
"""

from typing import NamedTuple

import numpy as np

# Scores that differ by less than this share of their size are tied: only rounding tells them apart.
_TIE_TOLERANCE = 1e-12
# Sums of weights are rounded, and must still reach an aim that they meet exactly.
_SUM_TOLERANCE = 1e-9
# A precision counts only once this many rows are flagged, or half as many as are positive if that is fewer.
_MIN_FLAGGED_ROWS = 10
_RISK_BOUNDS = (0.0, 1.0)


class OperatingPoint(NamedTuple):
    """A cut-off, and the recall, precision or flagged share that it gives on the rows that chose it."""

    cutoff: float
    achieved: float


def cutoff_for_cost(cost: float) -> float:
    """The Bayes threshold on a calibrated risk, where a miss costs as much as `cost` false alarms."""
    return 1 / (1 + cost)


def cutoff_for_recall(
    scores: np.ndarray,
    is_positive: np.ndarray,
    recall: float,
    weight: np.ndarray | None = None,
    bounds: tuple[float, float] = _RISK_BOUNDS,
) -> OperatingPoint:
    """The highest cut-off that finds at least this share of the positive rows. There must be one."""
    curve = _Curve.of(scores, is_positive, weight, bounds)
    recalls = curve.found / curve.found[-1]
    return curve.point(int(np.argmax(recalls >= recall - _SUM_TOLERANCE)), recalls)


def cutoff_for_precision(
    scores: np.ndarray,
    is_positive: np.ndarray,
    precision: float,
    weight: np.ndarray | None = None,
    bounds: tuple[float, float] = _RISK_BOUNDS,
) -> OperatingPoint:
    """The lowest cut-off with at least this precision or, if none has it, with the best precision.

    The few highest rows may all be positive by chance, so a cut-off that flags only those is passed over.
    """
    curve = _Curve.of(scores, is_positive, weight, bounds)
    precisions = curve.found / np.maximum(curve.flagged, np.finfo(float).tiny)
    eligible = curve.rows >= min(_MIN_FLAGGED_ROWS, np.count_nonzero(is_positive) / 2)
    aim = min(precision, precisions[eligible].max())
    return curve.point(int(np.flatnonzero(eligible & (precisions >= aim - _SUM_TOLERANCE))[-1]), precisions)


def cutoff_for_top(
    scores: np.ndarray,
    share: float,
    weight: np.ndarray | None = None,
    bounds: tuple[float, float] = _RISK_BOUNDS,
) -> OperatingPoint:
    """The cut-off whose flagged share of the rows is nearest to `share`. With ties, that may be no row."""
    curve = _Curve.of(scores, np.zeros(len(scores), np.bool_), weight, bounds)
    shares = curve.flagged / curve.flagged[-1]
    nearest = int(np.abs(shares - share).argmin())
    if abs(shares[nearest] - share) > share:
        return OperatingPoint((float(scores.max()) + bounds[1]) / 2, 0.0)
    return curve.point(nearest, shares)


class _Curve(NamedTuple):
    """For each distinct score, falling: its cut-off, and the rows, weight and positive weight it flags."""

    cutoffs: np.ndarray
    rows: np.ndarray
    flagged: np.ndarray
    found: np.ndarray

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        is_positive: np.ndarray,
        weight: np.ndarray | None,
        bounds: tuple[float, float],
    ) -> "_Curve":
        order = np.argsort(scores)[::-1]
        falling = scores[order]
        lower = np.append(falling[1:], bounds[0])
        ends_tie = falling - lower > _TIE_TOLERANCE * np.abs(falling)
        ends_tie[-1] = True
        ends = np.flatnonzero(ends_tie)
        weight = np.ones(len(order)) if weight is None else weight[order]
        found = np.cumsum(weight * is_positive[order])
        return cls((falling + lower)[ends] / 2, ends + 1, np.cumsum(weight)[ends], found[ends])

    def point(self, position: int, figures: np.ndarray) -> OperatingPoint:
        return OperatingPoint(float(self.cutoffs[position]), float(figures[position]))
