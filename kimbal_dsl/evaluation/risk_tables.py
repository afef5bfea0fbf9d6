"""Tables of held-out risks: the calibration curve, cumulative gains and the decision curve.

All read the positive class against the rest, and counts are sums of the rows' weights.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.evaluation.predictions import HeldOutPredictions, curve_counts
from kimbal_dsl.methods.weighting import effective_class_sizes

DECILES = 10
# A calibration curve has a bin for every so many rows of the rarer class, from 2 bins up to deciles.
_EVENTS_PER_BIN = 5
# The probability beyond each end of a 95% interval.
_TAIL = 0.025
# Sums of weights are rounded, and must still reach a share that they meet exactly.
_SUM_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class ThresholdCurve:
    """Cumulative true and false positives [k + 1] as the threshold falls through the `risks` [k].

    `risks` are distinct and falling. Point 0 flags no row, and point i those of `risks[i - 1]` and above.
    """

    risks: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray

    @classmethod
    def of(cls, rows: HeldOutPredictions) -> Self:
        """Every row must have a positive weight."""
        return cls(np.unique(rows.risk)[::-1], *curve_counts(rows.is_positive, rows.risk, rows.weight))

    @property
    def flagged(self) -> np.ndarray:
        return self.true_positives + self.false_positives

    @property
    def positives(self) -> float:
        return float(self.true_positives[-1])

    @property
    def total(self) -> float:
        return self.positives + float(self.false_positives[-1])

    @property
    def prevalence(self) -> float:
        return self.positives / self.total

    def points_at(self, thresholds: np.ndarray | float) -> np.ndarray:
        """The points that flag the rows with `risk >= threshold`."""
        return np.asarray(len(self.risks) - np.searchsorted(self.risks[::-1], thresholds))

    def points_reaching(self, shares: np.ndarray | float) -> np.ndarray:
        """The first points, from 1, that flag at least these shares of the rows."""
        points = np.searchsorted(self.flagged, (shares - _SUM_TOLERANCE) * self.total)
        return np.asarray(np.clip(points, 1, len(self.risks)))

    def gains(self, shares: np.ndarray) -> np.ndarray:
        """The true positives in the riskiest `shares` of the rows. Ties at an edge count in proportion."""
        return np.interp(shares * self.total, self.flagged, self.true_positives)

    def net_benefit(self, thresholds: np.ndarray) -> np.ndarray:
        """Vickers and Elkin's net benefit of treating from each threshold probability, in [0, 1)."""
        points = self.points_at(thresholds)
        odds = thresholds / (1 - thresholds)
        return (self.true_positives[points] - odds * self.false_positives[points]) / self.total

    def net_benefit_of_all(self, thresholds: np.ndarray) -> np.ndarray:
        """The net benefit of treating every row."""
        return self.prevalence - (1 - self.prevalence) * thresholds / (1 - thresholds)


def gains_table(curve: ThresholdCurve) -> dict[str, np.ndarray]:
    """Gains and lift, as columns with an entry for each decile of risk, the riskiest first."""
    edges = np.arange(DECILES + 1) / DECILES
    found = curve.gains(edges)
    rate = np.diff(found) * DECILES / curve.total
    return {
        "decile": np.arange(1, DECILES + 1),
        "risk_low": curve.risks[curve.points_reaching(edges[1:]) - 1],
        "risk_high": curve.risks[curve.points_reaching(edges[:-1] + 2 * _SUM_TOLERANCE) - 1],
        "rows": np.full(DECILES, curve.total / DECILES),
        "positives": np.diff(found),
        "rate": rate,
        "lift": rate / curve.prevalence,
        "gain": found[1:] / curve.positives,
        "cumulative_lift": found[1:] / curve.positives / edges[1:],
    }


def calibration_table(rows: HeldOutPredictions, curve: ThresholdCurve) -> dict[str, np.ndarray]:
    """The calibration curve, as columns with an entry for each quantile bin of risk, the lowest first.

    Rows of equal risk share a bin. `rows` and `positives` count rows; the other columns are weighted.
    """
    is_positive, weight = rows.is_positive, rows.sample_weight
    n_bins = np.clip(np.bincount(is_positive, minlength=2).min() // _EVENTS_PER_BIN, 2, DECILES)
    shares, flagged = np.arange(1, n_bins) / n_bins, curve.flagged / curve.total
    above = curve.points_reaching(shares)
    nearest = above - (shares - flagged[above - 1] < flagged[above] - shares)
    # An edge moves to the nearest end of a run of ties; in the first and last runs, inwards.
    points = np.unique(nearest.clip(1, len(curve.risks) - 1)) if len(curve.risks) > 1 else above[:0]
    bins = np.searchsorted(curve.risks[points[::-1] - 1], rows.risk, "right")
    cells, n_cells = 2 * bins + is_positive, 2 * (len(points) + 1)
    counts, totals = (np.bincount(cells, values, n_cells).reshape(-1, 2) for values in (None, weight))
    sizes = effective_class_sizes(cells, weight, n_cells).reshape(-1, 2)
    low, high = _binomial_interval(totals, sizes)
    return {
        "bin": np.arange(1, len(counts) + 1),
        "rows": counts.sum(1),
        "positives": counts[:, 1],
        "predicted": np.bincount(bins, weight * rows.risk) / totals.sum(1),
        "observed": totals[:, 1] / totals.sum(1),
        "observed_low": low,
        "observed_high": high,
    }


def _binomial_interval(totals: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clopper-Pearson intervals of the positive share, from weights and effective sizes [bins, 2].

    They are found on the effective sizes, and their odds rescaled by what a row of each class weighs.
    So they stay exact where the weights depend on the class alone, as under `prevalence=`.
    """
    from scipy.special import betaincinv

    negatives, positives = sizes.T
    low = np.where(positives > 0, betaincinv(positives, negatives + 1, _TAIL), 0.0)
    high = np.where(negatives > 0, betaincinv(positives + 1, negatives, 1 - _TAIL), 1.0)
    typical = np.tile(totals.sum(0) / sizes.sum(0), (len(sizes), 1))
    negative_weight, positive_weight = np.divide(totals, sizes, out=typical, where=sizes > 0).T
    low, high = (p * positive_weight / (p * positive_weight + (1 - p) * negative_weight) for p in (low, high))
    return low, high
