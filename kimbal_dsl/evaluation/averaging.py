"""Per-class counts, and the averages over classes that the metrics share."""

from collections.abc import Callable

import numpy as np

from kimbal_dsl.core.arithmetic import safe_divide
from kimbal_dsl.evaluation.predictions import HeldOutPredictions, curve_counts


def confusion_totals(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each class: true positives, actual rows (the support), and rows predicted as it."""
    return np.diagonal(confusion, axis1=-2, axis2=-1), confusion.sum(-1), confusion.sum(-2)


def macro_average(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The mean over the classes (the last axis) that are `present`."""
    return safe_divide((values * present).sum(-1), present.sum(-1))


def binary_or_macro(values: np.ndarray, confusion: np.ndarray, positive: int) -> np.ndarray:
    """The positive class's value or, with many classes, the macro average over those that occur."""
    if confusion.shape[-1] == 2:
        return values[..., positive]
    return macro_average(values, confusion.sum(-1) + confusion.sum(-2) > 0)


def one_vs_rest(predictions: HeldOutPredictions, area: Callable[[np.ndarray, np.ndarray], float]) -> float:
    """The macro average of a function of `curve_counts`, over the classes that have a curve."""
    classes = predictions.proba.shape[1]
    areas = []
    for label in [predictions.positive] if classes == 2 else range(classes):
        tp, fp = curve_counts(predictions.y == label, predictions.proba[:, label], predictions.weight)
        if tp[-1] and fp[-1]:
            areas.append(area(tp, fp))
    return sum(areas) / len(areas) if areas else np.nan
