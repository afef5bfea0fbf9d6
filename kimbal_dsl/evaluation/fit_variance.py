"""How much of a cross-validated score's error comes from the fits, and not from the test rows."""

from dataclasses import dataclass
from math import sqrt
from typing import Self

import numpy as np

# Cross-validation's errors are not independent, as each row also trains the other folds' models. Their
# variance is then up to twice that of fresh rows; this factor gave 95% coverage on synthetic tables.
_CV_VARIANCE_INFLATION = 1.5
# Each of a few rare rows sways every fit, so the factor grows by this over their number.
_FEW_ROWS_INFLATION = 6.0
# Fewer rare rows count as this many, or one stray class would leave the others' rows worth nothing.
_MIN_RARE_ROWS = 6.0
# The normal distribution's 95% quantile: folds count as overdispersed on a one-sided test at the 5% level.
_Z_ONE_SIDED = 1.645
# The correlation is at most this over the rare rows. More is due to the folds' rows, as with drift in time.
_MAX_CORRELATION_ROWS = 2.0
# The same bound for the squared coefficient of variation of the fits' risks.
_MAX_VARIATION_ROWS = 8.0
# The correlation is at least this over the rare rows squared: with few of them, folds often miss an excess.
_MIN_CORRELATION_ROWS = 1.5
# An excess that fails the test still counts, up to this over the rare rows squared, as the test is weak.
_UNPROVEN_CORRELATION_ROWS = 8.0


@dataclass(frozen=True)
class FitVariance:
    """What the fits add to the sampling variance of the test rows. For a single split, nothing.

    `inflation` is the variance of a score, over that of a score on as many fresh rows. `correlation` is the
    intraclass correlation of the rows that one fit decides: the variance of a class's recall from fit to
    fit, over p(1 - p). More test rows do not lessen that part. `influence` is the share of the rare class's
    evidence that one row holds, and so how far the final fit may be from one that lacks a test row.
    """

    inflation: float = 1.0
    correlation: float = 0.0
    influence: float = 0.0

    @classmethod
    def of_folds(cls, recalls: np.ndarray, sizes: np.ndarray, rare_rows: float) -> Self:
        """From one class's `recalls` [folds], each on `sizes` [folds] independent rows.

        Where fits differ, as after undersampling, the recall varies by more than its rows explain, and the
        final fit will differ as much.
        """
        rare_rows = max(rare_rows, _MIN_RARE_ROWS)
        observed, is_significant = _overdispersion(recalls[sizes > 0], sizes[sizes > 0])
        if not is_significant:
            observed = min(observed, _UNPROVEN_CORRELATION_ROWS / rare_rows**2)
        correlation = min(
            max(observed, _MIN_CORRELATION_ROWS / rare_rows**2), _MAX_CORRELATION_ROWS / rare_rows
        )
        return cls(_CV_VARIANCE_INFLATION + _FEW_ROWS_INFLATION / rare_rows, correlation, 1 / rare_rows)


def between_fold_variation(
    values: np.ndarray, weight: np.ndarray, fold_sizes: np.ndarray, rare_rows: float
) -> float:
    """The variance of the folds' means that their rows do not explain, over the squared mean (one-way ANOVA).

    `values` and `weight` [rows] hold the folds one after another. Values are not negative.
    """
    fold_ids = np.repeat(np.arange(len(fold_sizes)), fold_sizes)
    totals, mean = np.bincount(fold_ids, weight), np.average(values, weights=weight)
    counted = totals > 0
    if counted.sum() < 2 or not mean > 0:
        return 0.0
    means = np.bincount(fold_ids, weight * values) / np.where(counted, totals, 1)
    within = np.bincount(fold_ids, (weight * (values - means[fold_ids])) ** 2)[counted] / totals[counted] ** 2
    excess = (means[counted].var(ddof=1) - within.mean()) / mean**2
    return float(np.clip(excess, 0, _MAX_VARIATION_ROWS / max(rare_rows, _MIN_RARE_ROWS)))


def _overdispersion(rates: np.ndarray, sizes: np.ndarray) -> tuple[float, bool]:
    """The beta-binomial correlation, by moments, and whether Pearson's chi-squared test finds it."""
    freedom = len(rates) - 1
    if freedom < 1 or sizes.mean() <= 1 or not np.ptp(rates):
        return 0.0, False
    mean = np.average(rates, weights=sizes)
    dispersion = sizes @ (rates - mean) ** 2 / (mean * (1 - mean) * freedom)
    spread = 2 / (9 * freedom)  # Wilson and Hilferty's approximation of the chi-squared quantile.
    is_significant = bool(dispersion >= (1 - spread + _Z_ONE_SIDED * sqrt(spread)) ** 3)
    # As in a prediction interval by Student's t: the mean and the variance are both estimates.
    widening = (1 + 1 / len(rates)) * (1 + 3 / freedom)
    return float(widening * (dispersion - 1) / (sizes.mean() - 1)), is_significant
