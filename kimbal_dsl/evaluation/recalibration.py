"""Cox's logistic recalibration of held-out risks: the calibration slope and calibration-in-the-large."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.evaluation.predictions import HeldOutPredictions
from kimbal_dsl.methods.calibration import fit_platt_scaling
from kimbal_dsl.methods.model import softmax
from kimbal_dsl.methods.weighting import effective_class_sizes

# Probabilities are kept this far from 0 and 1, as in scikit-learn's `log_loss`.
PROBA_FLOOR = float(np.finfo(np.float64).eps)
# The slope has no value if rows without signal would give it a larger standard error than this. Pooling
# folds biases it by up to minus that error squared: a fold with more positives was trained on fewer.
_MAX_SLOPE_ERROR = 1.0
# A step moves a coefficient by 1 at most, and log odds reach 36.
_MAX_STEPS = 200
# Keeps the leverage correction finite for a row that fixes a coefficient alone.
_MAX_LEVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class Recalibration:
    """A logistic regression of the positive class on the risks' log odds, by weighted maximum likelihood.

    `value` is the coefficient of the last column of `design` [rows, coefficients]. `fitted` [rows] holds the
    recalibrated risks.
    """

    value: float
    design: np.ndarray
    fitted: np.ndarray
    predictions: HeldOutPredictions

    @classmethod
    def fit_intercept(cls, predictions: HeldOutPredictions) -> Self | None:
        """The intercept with the log odds as an offset; None without both positive and other rows."""
        if not _binary_sizes(predictions).all():
            return None
        _, intercept, fitted = _fit(_log_odds(predictions.risk), predictions, (1.0, 1.0))
        return cls(intercept, np.ones((len(fitted), 1)), fitted, predictions)

    @classmethod
    def fit_slope(cls, predictions: HeldOutPredictions) -> Self | None:
        """The slope, with a free intercept; None if the risks hardly vary, or separate the classes."""
        log_odds, is_positive = _log_odds(predictions.risk), predictions.is_positive
        counted = predictions.sample_weight > 0
        positives, negatives = log_odds[counted & is_positive], log_odds[counted & ~is_positive]
        if not (len(positives) and len(negatives)):
            return None
        if positives.min() >= negatives.max() or positives.max() <= negatives.min():
            return None
        centered = log_odds - predictions.average(log_odds)
        spread = np.sqrt(predictions.average(centered**2))
        if np.sqrt((1 / _binary_sizes(predictions)).sum()) > _MAX_SLOPE_ERROR * spread:
            return None
        slope, _, fitted = _fit(centered / spread, predictions, (-np.inf, np.inf))
        return cls(
            float(slope / spread), np.column_stack([np.ones(len(fitted)), centered]), fitted, predictions
        )

    def variance(self) -> float:
        """The variance of `value`: the sandwich estimate (HC3) or, if that is less, the model-based one.

        The sandwich allows for a miscalibrated curve, but is too small with few positives.
        """
        weight, row_variance = self.predictions.sample_weight, self.fitted * (1 - self.fitted)
        information = self.design.T @ (self.design * (weight * row_variance)[:, None])
        influence = self.design @ np.linalg.pinv(information) * weight[:, None]
        leverage = np.minimum((influence * self.design).sum(1) * row_variance, _MAX_LEVERAGE)
        residuals = (self.predictions.is_positive - self.fitted) / (1 - leverage)
        squares = influence[:, -1] ** 2
        # Weights that depend on the class, as under `prevalence=`, leave the model-based one no meaning.
        is_self_weighting = not np.ptp(weight[weight > 0])
        return float(max(squares @ residuals**2, squares @ row_variance if is_self_weighting else 0.0))


def _log_odds(risk: np.ndarray) -> np.ndarray:
    risk = risk.astype(np.float64).clip(PROBA_FLOOR, 1 - PROBA_FLOOR)
    return np.log(risk) - np.log1p(-risk)


def _binary_sizes(predictions: HeldOutPredictions) -> np.ndarray:
    """The effective numbers of other and of positive rows."""
    return effective_class_sizes(predictions.is_positive, predictions.sample_weight, 2)


def _fit(
    scores: np.ndarray, predictions: HeldOutPredictions, slope_bounds: tuple[float, float]
) -> tuple[float, float, np.ndarray]:
    """The slope, the intercept and the fitted probabilities of unpenalized Platt scaling."""
    by_class, y = np.column_stack([np.zeros(len(scores)), scores]), predictions.is_positive.astype(np.int64)
    weight = predictions.sample_weight * (len(y) / predictions.total_weight)
    slope, offsets = max(slope_bounds[0], 0.0), np.zeros(2)
    for _ in range(2):  # The solver stops early for a metric; a second call adds the missing digits.
        slope, offsets = fit_platt_scaling(
            by_class, y, slope_bounds, sample_weight=weight, start=(slope, offsets), max_steps=_MAX_STEPS
        )
    return slope, float(offsets[1] - offsets[0]), softmax(slope * by_class + offsets)[:, 1]
